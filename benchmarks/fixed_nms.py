"""Time `--fixed-nms` against the usual NMS at PP-YOLOE+'s settings, as a share of that detector at 640x640."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import p2o
from timing import fastest_seconds, in_onnxruntime

SIDE = 640
BOXES = 8400
CLASSES = 80
SETTINGS = dict(score_threshold=0.01, nms_top_k=1000, keep_top_k=300, nms_threshold=0.7, normalized=True, eta=1.0)
PASSING_SHARES = (0.002, 0.5)  # of the scores, in a usual picture and in a crowded one


def save_nms(prefix: Path) -> None:
    import paddle

    def suppress(boxes: Any, scores: Any) -> Any:
        detections, _, counts = paddle._C_ops.multiclass_nms3(boxes, scores, None, *SETTINGS.values(), -1)
        return detections, counts

    shapes = {"boxes": [1, BOXES, 4], "scores": [1, CLASSES, BOXES]}
    specs = [paddle.static.InputSpec(shape, name=name) for name, shape in shapes.items()]
    paddle.jit.save(paddle.jit.to_static(suppress, input_spec=specs, full_graph=True), str(prefix))


def scene(passing: float) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, SIDE, (1, BOXES, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(10, 200, corners.shape)], -1)
    scores = rng.uniform(0.01, 1, (1, CLASSES, BOXES))
    scores = np.where(rng.random(scores.shape) < passing, scores, scores / 101)
    return {"boxes": boxes.astype("float32"), "scores": scores.astype("float32")}


def detector_seconds(case: Path, out: Path) -> float:
    """Its anchors are fixed, so it runs a batch with as many pixels as the large image."""
    reference = np.load(case / "ref.npz")
    batch = SIDE**2 // reference["in/image"][0, 0].size
    feeds = {key[3:]: np.repeat(reference[key][:1], batch, 0) for key in reference if key.startswith("in/")}
    p2o.convert(case, out, no_nms=True)
    return fastest_seconds({"detector": in_onnxruntime(out)}, feeds, 2)["detector"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path, help="a folder with PP-YOLOE+ s and its ref.npz")
    detector = parser.parse_args().detector
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        whole = detector_seconds(detector, folder / "detector.onnx")
        save_nms(folder / "nms")
        p2o.convert(folder / "nms.json", folder / "usual.onnx")
        p2o.convert(folder / "nms.json", folder / "fixed.onnx", fixed_nms=True)
        runs = {kind: in_onnxruntime(folder / f"{kind}.onnx") for kind in ("usual", "fixed")}
        print(f"the detector without its NMS: {whole * 1000:.0f} ms")
        for passing in PASSING_SHARES:
            seconds = fastest_seconds(runs, scene(passing), 1)
            added = (seconds["fixed"] - seconds["usual"]) / (whole + seconds["usual"])
            times = ", ".join(f"{kind} {taken * 1000:.1f} ms" for kind, taken in seconds.items())
            print(f"{passing:.1%} of the scores pass: {times}; it adds {added:.1%}")


if __name__ == "__main__":
    main()
