"""`p2o.export`, on live layers."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import p2o
import paddle
import pytest
from paddle import nn
from paddle.jit.dy2static import parameter_recorder
from paddle.static import InputSpec
from support.usage import names_in, noise, refused, run


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.Dropout(0.5))
        self.last_input = None

    def forward(self, image):
        self.last_input = image
        return self.body(image)


def in_eval_mode(layer, array):
    layer.eval()
    return layer(paddle.to_tensor(array)).numpy()


def paddles_state():
    framework = paddle.base.framework
    tracer = framework._dygraph_tracer()
    return (
        paddle.in_dynamic_mode(),
        paddle.is_grad_enabled(),
        tracer and tracer._train_mode,
        paddle.get_rng_state()[0].current_seed(),
        dict(paddle.base.unique_name.generator.ids),
        id(paddle.static.default_main_program()),
        paddle.pir.Block.args.__name__,
    )


def test_it_exports_in_eval_mode_and_changes_nothing():
    layer = Net()
    layer.body[1].eval()
    layer.body[2].train()
    attributes = [dict(vars(part)) for part in layer.sublayers(include_self=True)]
    weights = {name: weight.numpy() for name, weight in layer.state_dict().items()}
    paddle.seed(1)
    next_random = paddle.rand([3]).numpy()
    paddle.seed(1)
    state, spec = paddles_state(), InputSpec([None, 3, None, None])

    report = p2o.export(layer, "out.onnx", input_spec=[spec], opset=13, rename={"fetch_name_0": "y"})

    assert (report.opset, report.inputs[0].name, report.outputs[0].name) == (13, "image", "y")
    assert paddles_state() == state and spec.name is None and names_in(Path()) == ["out.onnx"]
    np.testing.assert_array_equal(paddle.rand([3]).numpy(), next_random)
    assert [vars(part) for part in layer.sublayers(include_self=True)] == attributes
    for name, weight in layer.state_dict().items():
        np.testing.assert_array_equal(weight.numpy(), weights[name])
    image = noise(2, 3, 9, 7)
    layer(paddle.to_tensor(image)).sum().backward()
    assert layer.body[0].weight.grad is not None
    np.testing.assert_allclose(run("out.onnx", image=image)[0], in_eval_mode(layer, image), atol=1e-5)


@pytest.mark.parametrize("example", [paddle.to_tensor, np.asarray])
def test_an_example_fixes_the_sizes(example):
    report = p2o.export(Net(), "out.onnx", [example(noise(2, 3, 8, 8))])
    assert report.inputs == [p2o.Tensor(name="image", dtype="float32", shape=[2, 3, 8, 8])]


def test_a_layer_that_is_already_static():
    layer = paddle.jit.to_static(Net(), input_spec=[InputSpec([None, 3, 8, 8], name="x")], full_graph=True)
    assert p2o.export(layer, "out.onnx").inputs[0].name == "x" and layer.training


def test_a_layer_typed_at_a_prompt():
    typed = {"nn": nn}
    exec("class Twice(nn.Layer):\n def forward(self, a, b):\n  return a * 2 - b", typed)
    a, b = noise(2, 3)
    p2o.export(typed["Twice"](), "out.onnx", [a, b])
    np.testing.assert_allclose(run("out.onnx", a=a, b=b)[0], a * 2 - b, atol=1e-6)


def test_an_input_that_no_output_needs_stays():
    class Detects(Net):
        def forward(self, inputs):
            return self.body(inputs["image"])

    layer, image, size = Detects(), noise(1, 3, 8, 8), noise(1, 2)
    specs = {"image": InputSpec([None, 3, 8, 8], name="image"), "size": InputSpec([None, 2], name="size")}
    report = p2o.export(layer, "out.onnx", [specs], verify=True)
    assert [given.name for given in report.inputs] == ["image", "size"] and layer.training
    np.testing.assert_allclose(run("out.onnx", image=image, size=size)[0], in_eval_mode(layer.body, image), atol=1e-5)


def test_in_static_mode():
    layer = Net()
    paddle.enable_static()
    try:
        p2o.export(layer, "out.onnx", [InputSpec([1, 3, 8, 8])])
        assert not paddle.in_dynamic_mode()
    finally:
        paddle.disable_static()
    assert run("out.onnx", image=noise(1, 3, 8, 8))[0].shape == (1, 4, 6, 6)


def test_from_several_threads():
    layers = [Net(), Net()] * 3

    def export(i):
        return Path(p2o.export(layers[i], f"{i}.onnx", [InputSpec([None, 3, 8, 8])]).path).read_bytes()

    with ThreadPoolExecutor(6) as pool:
        files = list(pool.map(export, range(6)))
    assert files == files[:2] * 3 and all(layer.training for layer in layers)
    image = noise(1, 3, 8, 8)
    for i in (0, 1):
        np.testing.assert_allclose(run(f"{i}.onnx", image=image)[0], in_eval_mode(layers[i], image), atol=1e-5)


def test_a_thread_that_starts_meanwhile_is_in_dynamic_mode():
    modes = []

    @paddle.jit.not_to_static
    def start_a_thread():
        thread = threading.Thread(target=lambda: modes.append(paddle.in_dynamic_mode()))
        thread.start()
        thread.join()

    class Starts(nn.Layer):
        def forward(self, x):
            start_a_thread()
            return x + 1

    p2o.export(Starts(), "out.onnx", [noise(2)])
    assert modes and all(modes)


def test_a_failure_says_why_and_changes_nothing():
    layer = Net()
    state = paddles_state()
    assert "4-D" in refused(p2o.export, layer, "out.onnx", [noise(3)]).message
    assert "give input_spec" in refused(p2o.export, layer, "out.onnx").help
    assert "p2o.convert" in refused(p2o.export, "model.json", "out.onnx").help
    assert layer.training and layer.last_input is None and paddles_state() == state and names_in(Path()) == []


def test_a_failure_leaves_paddle_no_freed_values_for_the_next_export():
    class FailsLate(Net):
        def forward(self, image):
            features = self.body(image)
            features[0] = 1
            raise RuntimeError("after the weights were used")

    def programs_on_file():
        recorder, changed = parameter_recorder._global_parameter_recorder, parameter_recorder._global_inplace_map
        return [set(table) for table in (recorder.params_dict, recorder.tensor2value, changed.params_dict)]

    before = programs_on_file()
    assert refused(p2o.export, FailsLate(), "out.onnx", [noise(1, 3, 8, 8)]).code == "cannot-export"
    assert programs_on_file() == before


def test_a_loop_is_traced_without_references_into_its_block():
    shared = []

    @paddle.jit.not_to_static
    def look_at_the_block(value):
        block = value.get_defining_op().get_parent_block()
        # The binding returns one object for one address, so references are the same object and copies are not.
        shared.extend(first is second for first, second in zip(block.args(), block.args(), strict=True))

    class Loops(nn.Layer):
        def forward(self, x):
            while x.sum() < 9:
                x = x * 2
                look_at_the_block(x)
            return x

    p2o.export(Loops(), "out.onnx", [noise(2)])
    assert shared and not any(shared)


class AddsInPlace(nn.Layer):
    def forward(self, x):
        y = x * 2
        y.add_(x)
        return y


class WritesToAView(nn.Layer):
    def forward(self, x):
        y = x * 2
        y[0][1] = 0
        return {"sum": x.sum(), "y": y}


class ReadsTheClock(nn.Layer):
    def forward(self, x):
        return x + time.perf_counter() % 0.01 * 100


def typed_at_a_prompt():
    typed = {"nn": nn}
    exec("class Blanks(nn.Layer):\n def forward(self, x):\n  y = x * 2\n  y[:, :2][0] = 0\n  return y", typed)
    return typed["Blanks"]()


@pytest.mark.parametrize(
    ("make", "spec"),
    [
        (AddsInPlace, InputSpec([None, 4])),
        (AddsInPlace, np.zeros((2, 4), "float32")),
        (lambda: paddle.jit.to_static(AddsInPlace(), [InputSpec([2, 4])], full_graph=True), None),
        (WritesToAView, InputSpec([2, 4])),
        (ReadsTheClock, InputSpec([2, 4])),
        (typed_at_a_prompt, InputSpec([2, 4])),
    ],
)
def test_a_trace_that_is_not_the_layer_is_refused(make, spec):
    problem = refused(p2o.export, make(), "out.onnx", spec)
    assert problem.code == "cannot-export" and re.search("differs from the layer|the trace loses", problem.message)
    assert ("add_()" in problem.message) == (make not in (WritesToAView, ReadsTheClock, typed_at_a_prompt))
    assert names_in(Path()) == []


@pytest.mark.parametrize("write", ["y[:, :2] = 0", "y[y > 0] = 1", "y += 1", "y[0] += 1"])
def test_a_write_in_a_layer_typed_at_a_prompt_is_kept_or_refused(write):
    typed = {"nn": nn}
    exec(f"class Writes(nn.Layer):\n def forward(self, x):\n  y = x * 2\n  {write}\n  return y + x", typed)
    x = noise(2, 4)
    try:
        p2o.export(typed["Writes"](), "out.onnx", [x])
    except p2o.ConversionError as error:
        assert "differs from the layer" in str(error)
    else:
        np.testing.assert_allclose(run("out.onnx", x=x)[0], in_eval_mode(typed["Writes"](), x), atol=1e-6)


class Clips(nn.Layer):
    """No made-up input reaches these bounds."""

    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return self.body(x * 2)


def clipped_in_place(y):
    y.clip_(-99, 99)
    return y


def masked_under_another_name(y):
    masked = paddle.masked_fill_(y, y > 99, 0)
    return masked + y


def clipped_beside_noise(y):
    y.clip_(-99, 99)
    return y + paddle.rand([4])


@pytest.mark.parametrize("body", [clipped_in_place, masked_under_another_name, clipped_beside_noise])
def test_a_lost_write_is_refused_though_it_changes_no_tried_input(body):
    problem = refused(p2o.export, Clips(body), "out.onnx", [InputSpec([None, 4])])
    assert problem.code == "cannot-export" and "reads a tensor after" in problem.message


def test_a_function_in_place_is_exported_if_only_its_result_is_read():
    clip = paddle.Tensor.clip_
    p2o.export(Clips(lambda y: nn.functional.relu_(y.clip_(-99, 99))), "out.onnx", [InputSpec([3], name="x")])
    np.testing.assert_array_equal(run("out.onnx", x=np.float32([-1, 1, 70]))[0], [0, 2, 99])
    assert paddle.Tensor.clip_ is clip


class Stateful(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", paddle.zeros([4]))
        self.calls, self.first = 0, None


class AssignsToABuffer(Stateful):
    def forward(self, x):
        y = x + self.last
        paddle.assign(x.mean(0), self.last)
        return y


class ReplacesABuffer(Stateful):
    def forward(self, x):
        y = x + self.last
        self.last = x.mean(0)
        return y


class CountsItsCalls(Stateful):
    def forward(self, x):
        self.calls += 1
        return x * self.calls


class KeepsItsFirstInput(Stateful):
    def forward(self, x):
        if self.first is None:
            self.first = x.mean(0)
        return x - self.first


@pytest.mark.parametrize("make", [AssignsToABuffer, ReplacesABuffer, CountsItsCalls, KeepsItsFirstInput])
def test_a_layer_that_keeps_a_state_is_refused(make):
    layer = make()
    problem = refused(p2o.export, layer, "out.onnx", [InputSpec([None, 4])])
    assert "keeps a state" in problem.message and "pass the state" in problem.help
    assert (layer.last.tolist(), layer.calls, layer.first) == ([0] * 4, 0, None)


def test_a_number_added_to_an_input_is_not_lost():
    class AddsOne(nn.Layer):
        def forward(self, x):
            return x + 1, x - 2

    x = noise(3)
    p2o.export(AddsOne(), "out.onnx", [x])
    np.testing.assert_allclose(run("out.onnx", x=x), [x + 1, x - 2])


def test_the_live_run_changes_no_buffer():
    class Counts(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", paddle.zeros([1]))

        def forward(self, x):
            self.calls.add_(paddle.ones([1]))
            return x + self.calls

    layer = Counts()
    refused(p2o.export, layer, "out.onnx", [noise(3)])
    assert layer.calls.tolist() == [0]


def test_outputs_that_are_no_tensors_or_are_random():
    class Assorted(nn.Layer):
        def forward(self, x):
            return x + 1, None, x.shape[0], x.shape[1], x + paddle.rand([3])

    assert p2o.export(Assorted(), "out.onnx", [InputSpec([None, 3])]).warnings == []


def test_a_layer_that_takes_no_made_up_input_gets_a_warning():
    class Strict(nn.Layer):
        def forward(self, x):
            return x + paddle.ones([1, 77])

    (warning,) = p2o.export(Strict(), "out.onnx", [InputSpec([1, None])]).warnings
    assert "could not be compared" in warning


def test_a_comprehension_over_an_unknown_size_is_refused_at_its_line():
    class Rows(nn.Layer):
        def forward(self, x):
            return paddle.stack([row * 2 for row in x])

    problem = refused(p2o.export, Rows(), "out.onnx", [InputSpec([None, 3])])
    assert "has no end" in problem.message and problem.file == __file__
    p2o.export(Rows(), "out.onnx", [InputSpec([2, 3])])


def test_paddles_error_keeps_its_file_and_line():
    class Fails(nn.Layer):
        def forward(self, x):
            y = x + 1
            return y.reshape([7])

    problem = refused(p2o.export, nn.Sequential(Fails()), "out.onnx", [noise(2, 3)])
    assert problem.file == __file__ and f"line {Fails.forward.__code__.co_firstlineno + 2}" in problem.message
