"""Time the suppression of rotated boxes at PP-YOLOE-R's size, against a whole detector on a 1024x1024 image.

Each scene runs in a process of its own, which gives its peak memory, and its detections are compared with Paddle's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import p2o
from timing import fastest_seconds, in_onnxruntime

SIDE, BOXES, CLASSES = 1024, 21_504, 15
SETTINGS = dict(score_threshold=0.1, nms_top_k=2000, keep_top_k=-1, nms_threshold=0.1, normalized=False, eta=1.0)
# How many objects the boxes gather round, the longest side, and the share of the scores that pass the threshold.
SCENES = {
    "300 objects": (300, 80, 0.02),
    "small boxes, every class full": (BOXES, 30, 0.9),
    "large boxes, every class full": (BOXES, 300, 0.9),
}


def scene(objects: int, longest: float, passing: float) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    places = rng.uniform([0, 0, longest / 4, longest / 8, 0], [SIDE, SIDE, longest, longest / 2, np.pi], (objects, 5))
    jittered = places[np.arange(BOXES) % objects] + rng.normal(0, [2, 2, 1, 1, 0.05], (BOXES, 5))
    x, y, width, height, angle = jittered.T[..., None]
    corners = (width * [-1, 1, 1, -1] + 1j * height * [-1, -1, 1, 1]) / 2 * np.exp(1j * angle) + x + 1j * y
    scores = rng.uniform(0.1, 1, (1, CLASSES, BOXES)) * (rng.random((1, CLASSES, BOXES)) < passing)
    boxes = np.stack([corners.real, corners.imag], -1).reshape(1, BOXES, 8)
    return {"boxes": boxes.astype("float32"), "scores": scores.astype("float32")}


def save_with_answers(folder: Path) -> None:
    import paddle

    def suppress(boxes: Any, scores: Any) -> Any:
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, *SETTINGS.values(), -1)[1]

    specs = [paddle.static.InputSpec([None, BOXES, 8], name="boxes")]
    specs.append(paddle.static.InputSpec([None, CLASSES, BOXES], name="scores"))
    paddle.jit.save(paddle.jit.to_static(suppress, specs, full_graph=True), str(folder / "nms"))
    for name, shape in SCENES.items():
        start = time.process_time()
        kept = suppress(*map(paddle.to_tensor, scene(*shape).values())).numpy()
        np.savez(folder / name, kept=kept, seconds=time.process_time() - start)


def peak_megabytes() -> float:
    """Unlike `getrusage`, this forgets the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(folder: Path, name: str) -> dict[str, float]:
    feeds, suppress = scene(*SCENES[name]), in_onnxruntime(folder / "nms.onnx")
    before = peak_megabytes()
    (kept,) = suppress(feeds)
    megabytes = peak_megabytes() - before
    detect = in_onnxruntime(folder / "detector.onnx")
    # The zoo's model takes only 128x128, so it gets as many pixels in a batch.
    tiles = (SIDE // 128) ** 2
    image = {"image": np.zeros((tiles, 3, 128, 128), "float32"), "scale_factor": np.ones((tiles, 2), "float32")}
    times = fastest_seconds({"nms": suppress, "detector": lambda _: detect(image)}, feeds, 0)
    paddle = np.load(folder / f"{name}.npz")
    differing = len(np.setxor1d(kept, paddle["kept"]))
    return {
        **times,
        "Paddle": float(paddle["seconds"]),
        "MB": megabytes,
        "kept": len(kept),
        "not as in Paddle": differing,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path, help="the zoo's det-ppyoloe-plus-s, unpacked")
    parser.add_argument("--scene", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.scene:
        print(json.dumps({key: round(value, 3) for key, value in measure(arguments.detector, arguments.scene).items()}))
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_with_answers(folder)
        p2o.convert(folder / "nms.json", folder / "nms.onnx")
        p2o.convert(arguments.detector, folder / "detector.onnx")
        for name in SCENES:
            print(name, end=": ", flush=True)
            subprocess.run([sys.executable, __file__, folder, "--scene", name], check=True)


if __name__ == "__main__":
    main()
