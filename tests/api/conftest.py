from support.fixtures import classifier, download, in_empty_folder, segmenter, tagger  # noqa: F401
