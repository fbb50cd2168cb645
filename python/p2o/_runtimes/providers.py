"""ONNX Runtime on one of its execution providers, with the CPU for what that provider leaves."""

import platform
from collections import Counter
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .._errors import bad_option, refusal
from . import onnxruntime as on_the_cpu
from .child import Child, ChildError
from .runtime import Runtime, Session, session_notes

_SUFFIX = "ExecutionProvider"
_CPU = "CPUExecutionProvider"
_PLUGINS = ("onnxruntime_ep_webgpu", "onnxruntime_qnn")  # providers that come as packages of their own
_ALIASES = {"directml": "dml"}
_SETTINGS = {"CUDAExecutionProvider": {"use_tf32": "0"}}  # TF32 keeps three digits
_EMULATED_SOC = "57"  # a Snapdragon 8 Gen 3, where there is no NPU to ask
_TOLERANCES = {"QNNExecutionProvider": 0.03}  # the NPU computes in half precision


def runtime_named(child: Child, given: object) -> Runtime:
    """Takes `cuda`, `CUDA` and `CUDAExecutionProvider` alike."""
    try:
        names = child.call(available)
    except ChildError as error:
        raise refusal("missing-package", f"ONNX Runtime cannot list its providers: {error}") from None
    by_short_name = {name.removesuffix(_SUFFIX).lower(): name for name in names}
    short_name = str(given).strip().lower().removesuffix(_SUFFIX.lower())
    name = by_short_name.get(_ALIASES.get(short_name, short_name))
    if name is None:
        fault = f"`{given}` is not among those installed: {', '.join(by_short_name)}"
        raise bad_option("--provider", fault, "install the build of ONNX Runtime that has it, such as onnxruntime-gpu")
    return replace(
        on_the_cpu.RUNTIME,
        title=f"ONNX Runtime on {name.removesuffix(_SUFFIX)}",
        load=on_the_cpu.load if name == _CPU else partial(load, name),
        tolerance=_TOLERANCES.get(name, on_the_cpu.RUNTIME.tolerance),
    )


def available() -> list[str]:
    import onnxruntime

    return [*dict.fromkeys([*onnxruntime.get_available_providers(), *_plugins()])]


def _plugins() -> dict[str, Any]:
    return {plugin.get_ep_name(): plugin for plugin in map(import_module, filter(find_spec, _PLUGINS))}


def load(name: str, path: str, _scratch: str) -> Session:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if plugin := _plugins().get(name):
        _add_plugin(options, plugin)
        session = onnxruntime.InferenceSession(path, options, enable_fallback=False)
    else:
        session = onnxruntime.InferenceSession(path, options, [(name, _SETTINGS.get(name, {}))], enable_fallback=False)
    if name not in session.get_providers():
        raise RuntimeError(f"{name} did not start, or took no part of the graph")
    session.disable_fallback()
    session_notes.append(_placement(session))
    run: Session = session.run
    return run


def _add_plugin(options: Any, plugin: Any) -> None:
    import onnxruntime

    name = plugin.get_ep_name()
    if all(device.ep_name != name for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(name, plugin.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == name]
    if not devices:
        raise RuntimeError(f"{name} finds no device")
    settings = {"backend_path": plugin.get_qnn_htp_path()} if name == "QNNExecutionProvider" else {}
    if settings and platform.machine().lower() in ("x86_64", "amd64"):
        settings["soc_model"] = _EMULATED_SOC
    options.add_provider_for_devices(devices[:1], settings)


def _placement(session: Any) -> str:
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return "this ONNX Runtime is too old to tell which nodes fell to the CPU"
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name == _CPU]
    ops = Counter(node.op_type for part in parts for node in part.get_nodes())
    if not ops:
        return "no node fell to the CPU"
    return "these nodes fell to the CPU: " + ", ".join(f"{count} {op}" for op, count in ops.most_common())
