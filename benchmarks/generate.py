"""Save a generated model: python benchmarks/generate.py KIND FOLDER."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import paddle

MODELS = Path(__file__).parent.parent / "models"


def save(layers: list[paddle.nn.Layer], shape: list[int], folder: Path) -> None:
    net = paddle.nn.Sequential(*layers)
    net.eval()
    paddle.jit.save(net, str(folder / "model"), input_spec=[paddle.static.InputSpec(shape, name="x")])


def linear(folder: Path) -> None:
    """1 GiB of weights that are copied as they are."""
    save([paddle.nn.Linear(4096, 4096) for _ in range(16)], [1, 4096], folder)


def conv_norm(folder: Path) -> None:
    """1 GiB of weights, each of which is multiplied on the way."""
    pairs = [[paddle.nn.Conv2D(1024, 1024, 4, padding=2), paddle.nn.BatchNorm2D(1024)] for _ in range(16)]
    save([layer for pair in pairs for layer in pair], [1, 1024, 4, 4], folder)


def chain(ops: int, folder: Path) -> None:
    paddle.enable_static()
    program = paddle.static.Program()
    with paddle.static.program_guard(program):
        x, mix = paddle.static.data("x", [-1, 8, 8]), paddle.static.data("mix", [8, 8])
        for _ in range(ops // 8):
            x = paddle.nn.functional.softmax((x @ mix + x).tanh().transpose([0, 2, 1]) * 0.5).sin()
        if paddle.__version__.startswith("2."):
            paddle.static.io.prepend_feed_ops(program, ["x", "mix"])
            paddle.static.io.append_fetch_ops(program, [x.name])
            (folder / "model.pdmodel").write_bytes(program.desc.serialize_to_string())
            return
        paddle._pir_ops.fetch(x, "y", 0)
    paddle.base.core.serialize_pir_program(program, str(folder / "model.json"))


def dictionary(folder: Path) -> None:
    """A small model beside an inference.yml with an OCR dictionary of full size."""
    shutil.copytree(MODELS / "tiny_classifier", folder, dirs_exist_ok=True)
    entries = "".join(f"  - {chr(0x4E00 + at)}\n" for at in range(18_383))
    text = f"PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n{entries}"
    (folder / "inference.yml").write_text(text, encoding="utf-8")


KINDS: dict[str, Callable[[Path], None]] = {
    "linear": linear,
    "conv-norm": conv_norm,
    "20000-ops": lambda folder: chain(20_000, folder),
    "200000-ops": lambda folder: chain(200_000, folder),
    "dictionary": dictionary,
}

if __name__ == "__main__":
    kind, target = sys.argv[1], Path(sys.argv[2])
    target.mkdir(parents=True, exist_ok=True)
    KINDS[kind](target)
