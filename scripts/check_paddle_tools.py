"""Check p2o and its stand-in against the real PaddleX, `paddle.onnx.export` and PaddleOCR.

Run it in a virtual environment of its own, made in the root of a clone:

    python3 -m venv /tmp/tools && . /tmp/tools/bin/activate
    pip install . ./compat/paddle2onnx paddlepaddle setuptools onnxruntime paddleocr
    pip install --no-deps rapidocr-onnxruntime==1.4.4

The trained PP-OCRv4 models get an inference.yml as PaddleX publishes it, with the dictionary from RapidOCR's package.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import p2o
import yaml
from check_rapidocr import LINES, dictionary, picture

README = Path(__file__).resolve().parents[1] / "README.md"
NAMES = ("PP-OCRv4_mobile_det", "PP-OCRv4_mobile_rec")


def settings(name: str) -> dict[str, Any]:
    steps: list[dict[str, Any]] = [{"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}]
    after: dict[str, Any]
    if name.endswith("det"):
        normalise = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225], "order": "hwc", "scale": "1./255."}
        steps += [{"DetResizeForTest": {"resize_long": 960}}, {"NormalizeImage": normalise}, {"ToCHWImage": None}]
        after = {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5}
    else:
        steps.append({"RecResizeImg": {"image_shape": [3, 48, 320]}})
        after = {"name": "CTCLabelDecode", "character_dict": dictionary()}
    return {"Global": {"model_name": name}, "PreProcess": {"transform_ops": steps}, "PostProcess": after}


def make_downloads(sources: list[Path]) -> None:
    for name, source in zip(NAMES, sources, strict=True):
        graph = Path(p2o.inspect(source).model)
        folder = Path("paddle", name)
        folder.mkdir(parents=True)
        for suffix in (graph.suffix, ".pdiparams"):
            shutil.copy(graph.with_suffix(suffix), folder / f"inference{suffix}")
        (folder / "inference.yml").write_text(yaml.safe_dump(settings(name), allow_unicode=True), encoding="utf-8")
        shutil.make_archive(f"{name}_infer", "tar", "paddle", name)


def paddlex_converts() -> bool:
    verdicts = []
    for name in NAMES:
        source = f"paddle/{name}"
        target = f"paddlex/{name}"
        subprocess.run(
            ["paddlex", "--paddle2onnx", "--paddle_model_dir", source, "--onnx_model_dir", target], check=True
        )
        verdicts.append(p2o.verify(source, target).ok and Path(target, "inference.yml").is_file())
    return all(verdicts)


def paddle_exports() -> bool:
    import paddle

    layer = paddle.vision.models.mobilenet_v3_small()
    layer.eval()
    paddle.onnx.export(layer, "exported/net", [paddle.static.InputSpec([None, 3, 64, 64], name="x")])
    x = np.random.default_rng(0).standard_normal((2, 3, 64, 64), np.float32)
    (got,) = onnxruntime.InferenceSession("exported/net.onnx").run(None, {"x": x})
    want = layer(paddle.to_tensor(x)).numpy()
    return bool(np.abs(got - want).max() < 1e-4 * np.abs(want).max())


def paddleocr_reads() -> bool:
    """Follows the README's example, from where it has downloaded the archives."""
    section = README.read_text(encoding="utf-8").partition("## Read text with PP-OCR")[2]
    shell, python = re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[:2]
    subprocess.run(shell[shell.index("p2o convert") :], shell=True, check=True)
    whole = picture()
    upright = whole.crop((0, 0, whole.width, whole.height - 100))  # no model here turns the last line over
    upright.save("page.png")
    printed = subprocess.check_output([sys.executable, "-c", python], text=True)
    print(printed, end="")
    return printed.replace(" ", "").splitlines() == [line.replace(" ", "") for line in LINES[:-1]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("det", type=Path, help="the folder of PP-OCRv4's detector")
    parser.add_argument("rec", type=Path, help="that of its recogniser")
    arguments = parser.parse_args()
    sources = [arguments.det.resolve(), arguments.rec.resolve()]
    os.environ["PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK"] = "True"  # or PaddleX calls its model hosts
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["PADDLE_PDX_CACHE_HOME"] = os.path.join(scratch, "cache")
        make_downloads(sources)
        verdicts = {check.__name__: check() for check in (paddlex_converts, paddle_exports, paddleocr_reads)}
    for name, ok in verdicts.items():
        print(f"{'ok' if ok else 'WRONG':6}{name.replace('_', ' ')}")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
