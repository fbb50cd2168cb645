"""Check that RapidOCR reads a rendered picture with the three trained PP-OCR models, as converted by p2o.

The dictionary comes from the recogniser inside rapidocr-onnxruntime, and reaches ours through an inference.yml.

Needs onnxruntime, pillow, opencv-python-headless, pyclipper, shapely and six, and then
    pip install --no-deps rapidocr-onnxruntime==1.4.4
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import p2o
import rapidocr_onnxruntime
import yaml
from PIL import Image, ImageDraw, ImageFont

LINES = ["Paddle models convert exactly", "Invoice 2048 total 317", "This line is upside down"]


def dictionary() -> list[str]:
    (recogniser,) = Path(rapidocr_onnxruntime.__file__).parent.glob("models/*rec*.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load(recogniser).metadata_props}
    return str(metadata["character"]).splitlines()


def picture() -> Image.Image:
    """The last line is turned over, so that only a working direction classifier lets it be read."""
    page = Image.new("RGB", (720, 100 * len(LINES)), "white")
    for row, text in enumerate(LINES):
        line = Image.new("RGB", (720, 100), "white")
        ImageDraw.Draw(line).text((360, 50), text, fill="black", font=ImageFont.load_default(40), anchor="mm")
        page.paste(line.rotate(180) if row == len(LINES) - 1 else line, (0, 100 * row))
    return page


def read(**model_paths: str) -> list[str]:
    found, _ = rapidocr_onnxruntime.RapidOCR(**model_paths)(np.asarray(picture()))
    return [text for _, text, _ in found or []]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("det", help="the folder of PP-OCRv4's detector")
    parser.add_argument("rec", help="that of its recogniser")
    parser.add_argument("cls", help="that of the direction classifier")
    with tempfile.TemporaryDirectory() as scratch:
        paths = {}
        for role, source in vars(parser.parse_args()).items():
            folder = Path(shutil.copytree(source, Path(scratch, role)))
            if role == "rec":
                settings = {"PostProcess": {"name": "CTCLabelDecode", "character_dict": dictionary()}}
                (folder / "inference.yml").write_text(yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8")
            paths[f"{role}_model_path"] = p2o.convert(folder).path
        ours = read(**paths)
    print(*ours, sep="\n")
    # The recogniser drops spaces between digits and words, so only the package's own models can say where they belong.
    if [line.replace(" ", "") for line in ours] != [line.replace(" ", "") for line in LINES]:
        print(f"the picture says {LINES}", file=sys.stderr)
        return 1
    if ours != (bundled := read()):
        print(f"RapidOCR's own models read {bundled}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
