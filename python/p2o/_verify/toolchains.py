"""The programs that can run an ONNX file for `verify`. Each is one `Toolchain`; nothing else here knows them apart."""

from collections.abc import Callable
from dataclasses import dataclass

from .in_child import Array

Session = Callable[[list[str], dict[str, Array]], list[Array]]


@dataclass(frozen=True)
class Toolchain:
    """`load` runs in a child process. It takes the file and an empty folder, and gives a function from the names of the
    outputs and the inputs by name to the outputs. Either may raise or crash."""

    title: str
    modules: tuple[str, ...]  # that must be installed
    load: Callable[[str, str], Session]
    tolerance: float = 1e-4  # for a file in single precision
    shows_inner_values: bool = True  # whether any value of the file can be made an output


def _load_onnxruntime(path: str, _scratch: str) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Paddle needs the cores between runs
    session: Session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run
    return session


ONNX_RUNTIME = Toolchain("ONNX Runtime", ("onnxruntime",), _load_onnxruntime)
