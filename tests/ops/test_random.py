"""Random ops, by shape, type and distribution."""

import json

import numpy as np
import onnxruntime
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from paddle import _C_ops
from support.cases import case, feed, fixed, floats, run, save, table

MANY = floats(200, 100)
WEIGHTS = np.tile(np.float32([1, 0, 6, 3]), (20000, 1))


def same_distribution(outputs, wanted):
    """Kolmogorov and Smirnov's test. At this bound, equal distributions fail less than once in 10^9 runs."""
    for got, want in zip(outputs, wanted, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        samples = [np.sort(one.ravel().astype("float64").round(5)) for one in (got, want)]
        got_below, want_below = (np.searchsorted(one, np.concatenate(samples), "right") for one in samples)
        assert np.abs(got_below - want_below).max() < 5 * got.size**0.5


def drawn(function, *inputs, **options):
    return case(function, *inputs, compare=same_distribution, **options)


test_distributions = table(
    gaussian=drawn(lambda x: paddle.normal(1.0, 3.0, paddle.shape(x)) + x * 0, MANY, op="gaussian"),
    gaussian_float64=drawn(lambda x: paddle.randn(paddle.shape(x), "float64") + x * 0, MANY.astype("float64")),
    two_draws_differ=drawn(lambda x: paddle.randn(paddle.shape(x)) - paddle.randn(paddle.shape(x)) + x * 0, MANY),
    rank_0=drawn(lambda x: paddle.rand([]) + x, floats()),
    uniform=drawn(lambda x: paddle.uniform(paddle.shape(x), min=-2.0, max=5.0) + x * 0, MANY, op="uniform"),
    inplace=drawn(lambda x: [_C_ops.gaussian_inplace(x, 1, 2, 0), _C_ops.uniform_inplace(x, 1, 3, 0, 0, 0, 1)], MANY),
    batch_size_like=drawn(
        lambda x: _C_ops.uniform_random_batch_size_like(x, [100, 1], 0, 1, 2, 3, 0, 0, 0, 1, paddle.float32), MANY
    ),
    randint=drawn(lambda x: paddle.randint(-2, 3, paddle.shape(x), "int32") + x.cast("int32") * 0, MANY),
    randperm=drawn(lambda x: paddle.randperm(20000) - x, np.arange(20000)),
    bernoulli=drawn(lambda x: paddle.bernoulli(x.abs() / 5), MANY),
    exponential=drawn(lambda x: _C_ops.exponential_(x.abs(), 3.0) * 2, MANY, op="exponential"),
    multinomial=drawn(lambda x: paddle.multinomial(x, 2, True), WEIGHTS, newest_opset=21),
    multinomial_vector=drawn(lambda x: paddle.multinomial(x, 20000, True), WEIGHTS[0], newest_opset=21),
    without_replacement=drawn(lambda x: paddle.multinomial(x, 2).unbind(1), fixed(WEIGHTS, 1)),
    gumbel_softmax=drawn(lambda x: [F.gumbel_softmax(x, 2.0, hard)[:, 2] for hard in (False, True)], WEIGHTS),
)


def back_to_training(model):
    """Saving for inference has switched the op off."""
    saved = json.loads(model.read_text())
    for op in saved["program"]["regions"][0]["blocks"][0]["ops"]:
        for attribute in op["A"]:
            if attribute["N"] == "is_test":
                attribute["AT"]["D"] = False
    model.write_text(json.dumps(saved))


@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
def test_dropout_in_training_mode(mode, tmp_path):
    ones = np.ones_like(MANY)
    model, _ = save(lambda x: F.dropout(x, 0.3, mode=mode), [ones], tmp_path, dynamic=True)
    back_to_training(model)
    same_distribution(
        run(p2o.to_onnx(model), feed([ones])), [F.dropout(paddle.to_tensor(ones), 0.3, mode=mode).numpy()]
    )


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("randint", lambda x: x[paddle.randint(0, 2, [3])]),
        ("dropout", lambda x: F.dropout(x, 0.5, training=True)),
        ("rrelu", lambda x: F.rrelu(x, training=True)),
        ("gaussian", lambda x: paddle.static.nn.cond(x.sum() > 0, lambda: paddle.randn([2, 3]), lambda: x)),
        (None, lambda x: F.dropout(x, 0.5, training=False)),
    ],
)
def test_a_random_op_gets_a_note(op, function, tmp_path):
    model, _ = save(function, [floats(2, 3)], tmp_path)
    if op:
        back_to_training(model)
    notes = p2o.convert(model, tmp_path / "out.onnx").notes
    assert [note.split("`")[1] for note in notes if "random" in note] == ([op] if op else [])


def test_numbers_drawn_by_dropout_are_independent_within_a_run_and_between_runs(tmp_path):
    model, _ = save(lambda x: paddle.rand(paddle.shape(x)) + x, [floats(16)], tmp_path, dynamic=True)
    session = onnxruntime.InferenceSession(p2o.to_onnx(model, opset=23).SerializeToString())
    runs = np.array([session.run(None, feed([np.zeros(16, "float32")]))[0] for _ in range(4001)])
    with_the_next_run = np.hstack([runs[:-1], runs[1:]])
    # Both bounds are over seven standard errors.
    assert np.abs(np.corrcoef(with_the_next_run.T) - np.eye(32)).max() < 0.12
    assert np.abs(runs.mean(axis=0) - 0.5).max() < 0.035
