"""The dictionary and the labels in an `inference.yml`."""

import onnx
import p2o
import pytest
import yaml
from support.usage import metadata_of, names_in


def convert_with(model, content, **options):
    (model / "inference.yml").write_bytes(content.encode() if isinstance(content, str) else content)
    report = p2o.convert(model, **options)
    return metadata_of(onnx.load(report.path)), report.warnings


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
    text += "\nm0: &m0 {a: 1}\n" + "".join(f"m{i + 1}: &m{i + 1} {{<<: [*m{i}, *m{i}]}}\n" for i in range(60))
    metadata, (warning,) = convert_with(tagger, text + "NormalizeImage: *m60")
    assert metadata == {} and "label_list" in warning
    assert "ran" not in names_in(tmp_path)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("character_dict: [a, b", "cannot read"),
        (b"character_dict: [\xff\xfe]", "cannot read"),
        ("[" * 100_000, "nest"),
        ('character_dict: [a, "b\\nc"]', "one to a line"),
        ("character_dict:\n- '\n- a\n- '\n- z", "line 2 needs quotes"),
        ("character_dict:\n- a\n  - b\n- z", "line 2 needs quotes"),
        ("character_dict:\n- a\n- \n- z", "line 3 needs quotes"),
        ("character_dict: [a, [UNK], z]", "line 1 needs quotes"),
        ("character_dict:\n- a\n- *\n- z", "line 3"),
        ("label_list: {0: cat}", "does not start a list"),
        ("", "empty"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_file_is_only_a_warning(tagger, content, said):
    metadata, (warning,) = convert_with(tagger, content)
    assert metadata == {} and said in warning and "inference.yml" in warning


@pytest.mark.parametrize("entry", ["-", "?", "#", "!", "|", ">", "&a", "!x", "[UNK]", "{}", "note: other", "- a"])
@pytest.mark.parametrize("after", ["\n  - z\n", "\r\n\r\n  - z"])
def test_an_entry_without_its_quotes_is_taken_as_written(tagger, entry, after):
    assert convert_with(tagger, f"character_dict:\n  - a\n  - {entry}{after}") == ({"character": f"a\n{entry}\nz"}, [])


def test_a_long_label_may_be_folded(classifier):
    labels = ["great white shark, white shark, man-eater, " * 3 + "Carcharodon", "cat"]
    assert convert_with(classifier, yaml.safe_dump({"label_list": labels})) == ({"labels": "\n".join(labels)}, [])


@pytest.mark.parametrize("text", ["label_list: ~", "label_list: []", "character_dict: {fast_tokenizer_file: {}}"])
def test_no_list_is_no_fault(classifier, text):
    assert convert_with(classifier, text) == ({}, [])


def test_to_onnx_has_no_report_so_it_warns(tagger):
    (tagger / "inference.yml").write_text("character_dict: [a, b")
    with pytest.warns(UserWarning, match="inference.yml"):
        p2o.to_onnx(tagger)
