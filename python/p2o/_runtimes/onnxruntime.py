"""ONNX Runtime, on its CPU provider."""

from .runtime import Runtime, Session


def load(path: str, _scratch: str) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Paddle needs the cores between runs
    session: Session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run
    return session


RUNTIME = Runtime("ONNX Runtime", modules=("onnxruntime",), install="onnxruntime", load=load)
