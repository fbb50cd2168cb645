"""Tables of cases that run real Paddle and real ONNX Runtime on the same inputs.

    test_activations = table(
        relu=case(F.relu, floats(2, 3)),
        leaky=case(lambda x: F.leaky_relu(x, 0.3), floats(2, 3), op="leaky_relu"),
    )

Each case is saved twice, with fixed and with unknown input sizes, and each file is converted at several opsets.
Under Paddle 2, the same cases are saved in its format.
"""

import contextlib
import json
import zlib
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import p2o
import paddle
import pytest

from support.running import assert_same, run

# A case must convert at the default opset and the newest. At these, it must be right or be refused for its opset.
OLD_OPSETS = (9, 11, 13)
IS_OLDEST_RUNTIME = onnxruntime.__version__.startswith("1.20.")
IS_PADDLE2 = paddle.__version__.startswith("2.")


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def floats(*shape, low=-2.0, high=2.0, dtype="float32", seed=0):
    return np.asarray(_generator(shape, low, high, seed).uniform(low, high, shape), dtype)


def ints(*shape, low=-5, high=6, dtype="int64", seed=0):
    return np.asarray(_generator(shape, low, high, seed).integers(low, high, shape), dtype)


def bools(*shape, seed=0):
    return np.asarray(ints(*shape, low=0, high=2, seed=seed), bool)


@dataclass
class Fixed:
    """An input whose sizes on these axes stay fixed when the others are unknown."""

    array: np.ndarray
    axes: tuple


def fixed(array, *axes):
    """Keep the sizes of `axes` known, or all sizes if none is named."""
    return Fixed(array, tuple(axis % array.ndim for axis in axes) or tuple(range(array.ndim)))


def weight(array):
    """Inside a case's function: a parameter, which is stored in the weights file."""
    initializer = paddle.nn.initializer.Assign(array)
    return paddle.create_parameter(list(array.shape), str(array.dtype), default_initializer=initializer)


@dataclass
class Case:
    function: object
    inputs: tuple
    op: str | None = None  # an op that the saved graph must contain, so that the case tests what it says
    dynamic: bool = True  # whether to save it with unknown sizes too
    more: tuple = ()  # further tuples of inputs, of other sizes, for the file with unknown sizes
    reference: object = None  # gives the truth in other Paddle ops, where this one has no CPU kernel
    refused: str | None = None  # a pattern for the message, if the case must be refused
    # Lower where ONNX Runtime lacks a kernel for the newest form of a node.
    newest_opset: int = 21 if IS_OLDEST_RUNTIME else 24
    options: dict | None = None  # for each conversion
    compare: object = None  # replaces `assert_same` on the lists of outputs
    varies_in_rank: bool = False  # whether the inputs decide the rank of an output, of which ONNX declares one

    @property
    def is_plain(self):
        """Whether a plain conversion and a plain comparison can judge it."""
        return not (self.refused or self.reference or self.compare or self.options)


def case(function, *inputs, **options):
    return Case(function, inputs, **options)


def table(**cases):
    """A pytest function that checks each named case."""
    rows = [
        pytest.param(one, dynamic, id=f"{name}-{'dynamic' if dynamic else 'static'}")
        for name, one in cases.items()
        for dynamic in (False, True)[: 1 + one.dynamic]
    ]

    @pytest.mark.parametrize(("one", "dynamic"), rows)
    def test(one, dynamic, tmp_path, request):
        if folder := request.config.getoption("--save-cases"):
            save_as_case(one, folder / f"{request.node.originalname[5:]}-{request.node.callspec.id}", dynamic)
            pytest.skip("saved, and not checked")
        check(one, tmp_path, dynamic=dynamic, **(one.options or {}))

    test.cases = cases  # tests/targets runs them too
    return test


@contextlib.contextmanager
def static_mode():
    paddle.enable_static()
    try:
        with paddle.static.scope_guard(paddle.static.Scope()), paddle.utils.unique_name.guard():
            yield
    finally:
        paddle.disable_static()


def _array(given):
    return given.array if isinstance(given, Fixed) else given


def _declare(position, given, dynamic):
    array, kept = _array(given), given.axes if isinstance(given, Fixed) else ()
    shape = [-1 if dynamic and axis not in kept else size for axis, size in enumerate(array.shape)]
    return paddle.static.data(f"x{position}", shape, str(array.dtype))


def feed(arrays):
    return {f"x{position}": _array(array) for position, array in enumerate(arrays)}


def save(function, inputs, folder, *, dynamic=False, feeds=()):
    """Save `function` as a model in `folder`. Gives its path, and Paddle's outputs for each of `feeds`."""
    with static_mode():
        paddle.seed(0)
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            data = [_declare(position, given, dynamic) for position, given in enumerate(inputs)]
            outputs = paddle.utils.flatten(function(*data))
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        # Paddle 2 would drop some attributes and results that the program needs, such as a quantiser's rounding.
        whole = {"clip_extra": False} if IS_PADDLE2 else {}
        paddle.static.save_inference_model(str(folder / "model"), data, outputs, executor, program=main, **whole)
        copies = ({name: array.copy() for name, array in one.items()} for one in feeds)
        answers = [_answer(main, one, outputs) for one in copies]
    return folder / ("model.pdmodel" if IS_PADDLE2 else "model.json"), answers


def _answer(program, inputs, outputs):
    # An executor of Paddle 2 keeps its arrays from one run to the next, and makes no numpy array of a tensor with LoD.
    executor = paddle.static.Executor(paddle.CPUPlace())
    return [np.array(out) for out in executor.run(program, inputs, outputs, return_numpy=not IS_PADDLE2)]


def save_as_case(one, folder, dynamic):
    """Save the model with Paddle's answer, for `scripts/probe_target.py`, if a plain comparison can judge it."""
    if one.is_plain:
        inputs = feed(one.inputs)
        _, (answer,) = save(one.function, one.inputs, folder, dynamic=dynamic, feeds=[inputs])
        arrays = {f"in/{name}": array for name, array in inputs.items()}
        np.savez(folder / "ref.npz", **arrays, **{f"out/{i}": array for i, array in enumerate(answer)})


def saved_ops(model):
    def walk(holder):
        for region in holder.get("regions", []):
            for block in region["blocks"]:
                for op in block["ops"]:
                    yield op["#"].partition(".")[2].rstrip("_")
                    yield from walk(op)

    return set(walk(json.loads(model.read_text())["program"]))


def convert_if_possible(model, opset, **options):
    """None if the opset is too low; the refusal must then name a higher one."""
    try:
        return p2o.to_onnx(model, opset=opset, **options)
    except p2o.ConversionError as error:
        if all(problem.code == "opset-too-low" and problem.lowest_opset > opset for problem in error.problems):
            return None
        raise


def check(one, folder, *, dynamic=False, **options):
    """Assert that every conversion of a case gives Paddle's answer. Gives the one at the default opset."""
    feeds = [feed(arrays) for arrays in (one.inputs, *(one.more if dynamic else ()))]
    runs_itself = not (one.reference or one.refused)
    model, answers = save(one.function, one.inputs, folder, dynamic=dynamic, feeds=feeds if runs_itself else ())
    assert one.op is None or IS_PADDLE2 or one.op in saved_ops(model)
    if one.refused:
        with pytest.raises(p2o.ConversionError, match=one.refused):
            p2o.to_onnx(model, **options)
        return None
    if one.reference:
        _, answers = save(one.reference, one.inputs, folder / "reference", dynamic=dynamic, feeds=feeds)
    protos = {
        "the default opset": p2o.to_onnx(model, **options),
        "the newest opset, not optimized": p2o.to_onnx(model, opset=one.newest_opset, **{**options, "optimize": False}),
        **{f"opset {opset}": convert_if_possible(model, opset, **options) for opset in OLD_OPSETS},
    }
    if not options:
        lowest = p2o.inspect(model).lowest_opset
        promised = [opset for opset in OLD_OPSETS if opset >= lowest]
        assert all(protos[f"opset {opset}"] for opset in promised), "inspect names too low an opset"
    for description, proto in protos.items():
        for inputs, wanted in zip(feeds if proto else (), answers, strict=False):
            try:
                (one.compare or assert_same)(run(proto, inputs, one.varies_in_rank), wanted)
            except Exception as error:
                raise AssertionError(f"at {description}:\n{onnx.printer.to_text(proto)[:4000]}") from error
    return protos["the default opset"]
