from support.fixtures import classifier, download, in_empty_folder, scratch, segmenter, tagger  # noqa: F401
