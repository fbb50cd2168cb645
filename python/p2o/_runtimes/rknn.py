"""The simulator in Rockchip's toolkit, which computes in float16."""

import os

from .runtime import Array, Runtime, Session, by_position


def load(path: str, scratch: str) -> Session:
    from rknn.api import RKNN

    path = os.path.abspath(path)
    os.chdir(scratch)  # it leaves files where it runs
    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    if toolkit.load_onnx(path) or toolkit.build(do_quantization=False) or toolkit.init_runtime():
        raise RuntimeError("the toolkit does not build it")

    def run(inputs: list[Array]) -> list[Array]:
        return [*toolkit.inference(inputs, data_format=["nchw"] * len(inputs))]

    return by_position(path, run, restores_types=True)


RUNTIME = Runtime("RKNN's simulator", modules=("rknn",), install="rknn-toolkit2", load=load, tolerance=0.03)
