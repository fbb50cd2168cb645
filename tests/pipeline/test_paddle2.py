"""Models in Paddle 2's format."""

from pathlib import Path

import numpy as np
import p2o
from pipeline.helpers import names_in, noise, python, refused, run

SAVE_IN_THE_OLD_FORMAT = """
import numpy as np, paddle
paddle.enable_static()
image = paddle.static.data("image", [None, 3, None, None])
layers = paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.AvgPool2D(2))
layers.eval()
result = layers(image)
paddle.static.create_parameter([5, 2], "float32", name="unused")
executor = paddle.static.Executor(paddle.CPUPlace())
executor.run(paddle.static.default_startup_program())
program = paddle.static.default_main_program()
np.save("answer.npy", executor.run(program, {"image": np.load("image.npy")}, [result])[0])
paddle.static.save_inference_model("old/inference", [image], [result], executor, skip_prune_program=True)
"""


def test_a_pdmodel_converts_and_verifies(capfd):
    image = noise(2, 3, 10, 8)
    np.save("image.npy", image)
    saving = python("-c", SAVE_IN_THE_OLD_FORMAT, env={"FLAGS_enable_pir_api": "0"})
    assert saving.returncode == 0, saving.stderr
    Path("old/inference.yml").write_text("label_list: [a, b]")

    report = p2o.convert("old", verify=True)

    np.testing.assert_allclose(run(report.path, image=image)[0], np.load("answer.npy"), atol=1e-5)
    assert report.verification.ok and any("`labels`" in note for note in report.notes)
    assert names_in(Path("old")) == ["inference.pdiparams", "inference.pdmodel", "inference.yml"]
    assert capfd.readouterr() == ("", "")


def test_a_damaged_pdmodel():
    Path("cut.pdmodel").write_bytes(b"\x0a\xff\x7f\x08\x00\x10\xff\xff")
    problem = refused(p2o.convert, "cut.pdmodel")
    assert problem.code == "cannot-translate" and "cut.pdmodel is in Paddle 2's older format" in problem.message
    Path("other.pdmodel").write_bytes(b"something else")
    assert "does not start as a Paddle 2 model" in refused(p2o.convert, "other.pdmodel").message
