"""Folders of config.json and safetensors, written from PaddleX's own classes. Those tests need `paddlex`."""

import json
import os
import struct
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import p2o
import paddle
import pytest
import yaml
from p2o import _paddlex
from support.cases import floats, run
from support.usage import names_in, refused

needs_paddlex = pytest.mark.skipif(not find_spec("paddlex"), reason="PaddleX is not installed")

EMPTY_SAFETENSORS = struct.pack("<Q", 2) + b"{}"
SMALL_BACKBONE = {
    "stage_in_channels": [8, 16, 24, 32],
    "stage_mid_channels": [8, 8, 8, 8],
    "stage_out_channels": [16, 24, 32, 40],
    "hidden_sizes": [16, 24, 32, 40],
    "stage_num_blocks": [1, 1, 1, 1],
    "stage_numb_of_layers": [1, 1, 1, 1],
    "stem_channels": [3, 8, 8],
}
SMALL_DETECTOR = {
    "backbone_config": SMALL_BACKBONE,
    "encoder_in_channels": [24, 32, 40],
    "decoder_layers": 1,
    "hidden_expansion": 0.125,
    "num_queries": 6,
}
SMALL_FORMULAS = {
    "vision_config": {"image_size": 64, "num_hidden_layers": 1, "global_attn_indexes": [0], "mlp_dim": 16},
    "text_config": {"decoder_layers": 1, "decoder_ffn_dim": 16, "vocab_size": 30, "max_position_embeddings": 7},
}


def changed(config, changes):
    merged = {key: changed(config[key], new) if isinstance(new, dict) else new for key, new in changes.items()}
    return config | merged


def write_folder(name, changes=None, image=None, without=None):
    """The official model of this name, made smaller and with random weights. Gives its layer."""
    os.environ["PADDLE_PDX_CACHE_HOME"] = os.path.abspath("cache")
    from paddlex.modules.base.utils.pdparams2safetensors.model_config import MODEL_CONFIGS
    from safetensors.numpy import save_file

    config = changed(MODEL_CONFIGS[name], changes or {})
    settings = {"Global": {"model_name": name}}
    if image:
        settings["Hpi"] = {"backend_configs": {"paddle_infer": {"trt_dynamic_shapes": {"image": [[1, *image]] * 3}}}}
    os.mkdir(name)
    Path(name, "config.json").write_text(json.dumps(config))
    Path(name, "inference.yml").write_text(yaml.safe_dump(settings))
    family = _paddlex.FAMILIES[config["model_type"]]
    layer_class = getattr(import_module(f"paddlex.inference.models.{family.task}.modeling"), family.class_name)
    paddle.seed(0)
    layer = layer_class(layer_class.config_class.from_pretrained(name))
    layer.eval()
    transposed = []
    with suppress(NotImplementedError):  # a model without linear layers
        transposed = layer.get_transpose_weight_keys()
    weights = {key: tensor.numpy() for key, tensor in layer.get_hf_state_dict().items() if key != without}
    weights = {key: np.ascontiguousarray(array.T if key in transposed else array) for key, array in weights.items()}
    save_file(weights, f"{name}/model.safetensors")
    return layer


DETECTOR_INPUTS = {
    "im_shape": np.float32([[64, 64], [64, 64]]),
    "image": floats(2, 3, 64, 64),
    "scale_factor": np.float32([[1, 1], [0.5, 2]]),
}
FOLDERS = {
    "PP-OCRv6_tiny_rec": ({}, None, {"x": floats(2, 3, 48, 72)}),
    "PP-OCRv6_tiny_det": ({}, None, {"x": floats(2, 3, 32, 96)}),
    "PP-DocBlockLayout": (SMALL_DETECTOR, [3, 64, 64], DETECTOR_INPUTS),
    "SLANet_plus": ({"max_text_length": 5}, None, {"x": floats(2, 3, 64, 96)}),
    "PP-FormulaNet-L": (SMALL_FORMULAS, [1, 64, 64], {"x": floats(2, 1, 64, 64)}),
}


@needs_paddlex
@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_gives_paddlexs_answer(name):
    changes, image, inputs = FOLDERS[name]
    layer = write_folder(name, changes, image)
    report = p2o.convert(name, "out/")
    assert report.warnings == []
    assert names_in(Path("out")) == ["config.json", "inference.onnx", "inference.yml"]
    assert names_in(Path(name)) == ["config.json", "inference.yml", "model.safetensors"]
    for got, wanted in zip(run(onnx.load(report.path), inputs), layer([*inputs.values()]), strict=True):
        np.testing.assert_allclose(got, np.array(wanted), rtol=1e-4, atol=1e-6)


@needs_paddlex
def test_a_missing_weight_is_not_left_at_random():
    first = next(iter(write_folder("PP-LCNet_x0_25_textline_ori").get_hf_state_dict()))
    os.rename("PP-LCNet_x0_25_textline_ori", "whole")
    write_folder("PP-LCNet_x0_25_textline_ori", without=first)
    problem = refused(p2o.convert, "PP-LCNet_x0_25_textline_ori")
    assert problem.code == "bad-weights" and first in problem.message


def write_stub(config, folder="download/rec"):
    os.makedirs(folder)
    Path(folder, "config.json").write_text(json.dumps(config))
    Path(folder, "model.safetensors").write_bytes(EMPTY_SAFETENSORS)


@pytest.mark.parametrize(
    "named", ["download", "download/rec", "download/rec/config.json", "download/rec/model.safetensors"]
)
def test_without_paddlex_it_says_what_to_install(named, monkeypatch):
    write_stub({"model_type": "pp_ocrv5_mobile_rec"})
    monkeypatch.setattr(_paddlex, "find_spec", lambda name: name != "paddlex")
    problem = refused(p2o.convert, named)
    assert problem.code == "missing-package" and "pip install" in problem.help and "paddlex" in problem.help


@pytest.mark.parametrize(
    "config", [{"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}, [], {"model_type": []}]
)
def test_no_code_of_the_folder_is_run(config):
    write_stub(config)
    Path("download/rec/own.py").write_text("open('ran', 'w')")
    assert "p2o.export" in refused(p2o.convert, "download/rec").help
    assert names_in(Path()) == ["download"]


def test_a_saved_graph_beside_the_safetensors_comes_first(classifier):
    (classifier / "config.json").write_text('{"model_type": "pp_lcnet"}')
    (classifier / "model.safetensors").write_bytes(EMPTY_SAFETENSORS)
    assert p2o.convert(classifier).inputs[0].name == "image"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("weights.safetensors", struct.pack("<Q", 0x0280) + b"{}".ljust(0x0280), "safetensors"),
        ("model.json", b'{"chunkNum": 1, "dataLayout": "nhwc", "ops": [], "vars": {}}', "Paddle.js"),
        ("model.json", b'{"ops": [{"attrs": {}, "inputs": {"X": ["feed"]}, "type": "feed"}], "vars": []}', "Paddle.js"),
    ],
)
def test_other_formats_are_named(name, content, said):
    os.mkdir("web")
    Path("web", name).write_bytes(content)
    for named in ("web", f"web/{name}"):
        assert said in refused(p2o.convert, named).message


def test_a_checkpoint_gets_each_suites_export_command():
    Path("best.pdparams").write_bytes(b"\x80\x04}.")
    advice = refused(p2o.convert, "best.pdparams").help
    assert all(
        f"{suite}: `python " in advice
        for suite in ("PaddleOCR", "PaddleClas", "PaddleDetection", "PaddleSeg", "PaddleX")
    )
