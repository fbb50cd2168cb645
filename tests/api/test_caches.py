"""A decoder with a cache: its inputs in `verify`, and names for its many outputs."""

from pathlib import Path

import onnx
import p2o
import pytest
from support.usage import MODELS, cli, needs_paddle

DECODER = MODELS / "tiny_decoder"


@needs_paddle
@pytest.mark.parametrize("options", [{}, {"opset": 23}, {"int8_weights": True}, {"int4_weights": True}])
def test_verify_makes_up_a_cache_and_tries_an_empty_one(options):
    p2o.convert(DECODER, "out.onnx", **options)
    result = p2o.verify(DECODER, "out.onnx")
    assert (result.ok, result.notes) == (True, [])
    shapes = [output.input_shapes for output in result.outputs if output.name == "fetch_name_0"]
    lengths = [(one["past.1.value"][2], one["input_ids"][1], one["attention_mask"][1]) for one in shapes]
    assert lengths == [(5, 8, 13), (3, 13, 16), (0, 8, 8)]


def names(proto):
    return [value.name for value in [*proto.graph.input, *proto.graph.output]]


@needs_paddle
def test_patterns_rename_what_no_full_name_does():
    rename = {"fetch_name_*": "present.*", "fetch_name_0": "logits", "past.*.key": "k*", "past.*": "*"}
    found = names(p2o.to_onnx(DECODER, rename=rename, verify=True))
    assert found[3:] == ["k0", "0.value", "k1", "1.value", "logits", *(f"present.{at}" for at in range(1, 5))]


@pytest.mark.parametrize(
    ("rename", "message"),
    [({"future.*": "*"}, "future"), ({"past.*": "cache"}, "used twice"), ({"*.*": "*"}, "more than one")],
)
def test_a_bad_pattern(rename, message):
    with pytest.raises(p2o.ConversionError, match=message):
        p2o.to_onnx(DECODER, rename=rename)


def test_names_from_a_file():
    Path("names.txt").write_bytes("\ufefffetch_name_0 = logits\r\n\r\nfetch_name_*=new_*\r\n".encode())
    cli("convert", DECODER, "-o", "out.onnx", "--rename", "names.txt", "--rename", "input_ids=tokens")
    found = names(onnx.load("out.onnx"))
    assert [found[0], *found[7:9]] == ["tokens", "logits", "new_1"]
