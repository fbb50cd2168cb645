"""The dictionary and the labels in an `inference.yml`."""

import p2o
import pytest
import yaml
from pipeline.helpers import metadata_of, names_in


def convert_with(model, content, **options):
    (model / "inference.yml").write_bytes(content.encode() if isinstance(content, str) else content)
    return metadata_of(p2o.to_onnx(model, **options)), p2o.convert(model, **options).warnings


def test_a_full_dictionary_is_stored_as_strings(tagger):
    unquoted = ["n", "y", "1", "010", "1e3", "~", "null", "true", "\u3000", "=", "<<"]
    quoted = ["'", '"', "#", " ", "\\", "-", "*", "😀", *map(chr, range(0x4E00, 0x4E00 + 18_000))]
    text = "PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n" + "".join(f"  - {word}\n" for word in unquoted)
    text += "".join(f"  {line}\n" for line in yaml.safe_dump(quoted, allow_unicode=True).split("\n"))
    assert convert_with(tagger, text) == ({"character": "\n".join(unquoted + quoted)}, [])


@pytest.mark.parametrize(
    "text",
    [
        "label_list: [cat, 'no', 0]",
        "PostProcess:\n  Topk:\n    topk: 5\n    label_list:\n    - cat\n    - no\n    - 0\n",
        "names: &names [cat, no, 0]\nPostProcess:\n- Topk: {label_list: *names}",
        "\ufeffnote: label_list\r\nsizes: [1, 2]\r\nlabel_list: [cat, no, 0]\r\n",
    ],
)
def test_labels_wherever_they_are(classifier, text):
    assert convert_with(classifier, text) == ({"labels": "cat\nno\n0"}, [])


def test_the_users_metadata_wins(tagger):
    assert convert_with(tagger, "character_dict: [a]", metadata={"character": "b"}) == ({"character": "b"}, [])


def test_tags_do_not_run_and_aliases_do_not_expand(tagger, tmp_path):
    text = "a: !!python/object/apply:os.mkdir [ran]\nn0: &n0 [x, x]\n"
    text += "".join(f"n{i + 1}: &n{i + 1} [*n{i}, *n{i}]\n" for i in range(60)) + "label_list: *n60"
    assert convert_with(tagger, text) == ({}, [])
    assert "ran" not in names_in(tmp_path)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("character_dict: [a, b", "cannot read"),
        (b"character_dict: [\xff\xfe]", "cannot read"),
        ("[" * 100_000, "nest"),
        ('character_dict: [a, "b\\nc"]', "one to a line"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=["cut-short", "not-utf-8", "deep", "line-break", "lfs"],
)
def test_an_unreadable_file_is_only_a_warning(tagger, content, said):
    metadata, (warning,) = convert_with(tagger, content)
    assert metadata == {} and said in warning and "inference.yml" in warning
