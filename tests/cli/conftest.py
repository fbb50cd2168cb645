from support.fixtures import classifier, in_empty_folder, segmenter, tagger  # noqa: F401
