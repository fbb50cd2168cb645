import json
import pickle
from pathlib import Path

import p2o
from support.usage import MODELS, cli

CLASSIFIER = MODELS / "tiny_classifier"


def test_the_record_counts_what_fired_and_why_the_rest_declined():
    report = p2o.convert(CLASSIFIER, "out.onnx", explain=True, target="ezkl", input_shapes=[1, 3, 32, 32])
    rules = {record.rule: record for record in report.rules}
    assert (rules["fold_into_convolution"].fired, rules["fold_into_convolution"].needed_for) == (3, None)
    assert rules["fold_pad"].declined == {"the input is not padded": 3}
    assert rules["plain_convolution"].declined == {"the convolution is plain": 2}
    assert "ezkl" in rules["plain_convolution"].needed_for
    assert pickle.loads(pickle.dumps(report)) == report


def test_explaining_changes_nothing():
    assert p2o.convert(MODELS / "tiny_tagger", "plain.onnx").rules == []
    p2o.convert(MODELS / "tiny_tagger", "explained.onnx", explain=True)
    assert Path("plain.onnx").read_bytes() == Path("explained.onnx").read_bytes()


def test_the_command_shows_the_targets_rules_last():
    call = ("convert", MODELS / "tiny_segmenter", "-o", "out.onnx", "--explain", "--target", "ezkl")
    call += ("--input-shape", "1,3,32,32")
    common, targets = cli(*call).stdout.split("Rules for this target")
    assert "fold_into_convolution" in common
    assert "pads a maximum with zeros" in targets
    assert "pool_without_padding" in [record["rule"] for record in json.loads(cli(*call, "--json").stdout)["rules"]]
