"""OpenVINO, on the CPU and in float32."""

from .runtime import Runtime, Session, by_position


def load(path: str, _scratch: str) -> Session:
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return by_position(path, lambda inputs: compiled(inputs).to_tuple())


RUNTIME = Runtime("OpenVINO", modules=("openvino",), install="openvino", load=load)
