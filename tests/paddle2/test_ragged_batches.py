"""Each op on a LoD tensor, fed as one sequence and as a batch whose lengths the graph computes."""

import numpy as np
import p2o
import paddle
import pytest
from support.cases import assert_same, case, fixed, floats, ints, run, save, static_mode, table, weight
from support.paddle2 import old_op

WIDTH = 4
HIDDEN = 3


def pool(x, kind="SUM"):
    x.desc.set_lod_level(max(x.lod_level, 1))  # some ops give a LoD and do not declare it
    return old_op("sequence_pool", "Out MaxIndex:int32", X=x, pooltype=kind, pad_value=7.0, is_test=True)[0]


def convolution(x, start, size, learnt=False):
    borders = max(0, -start) + max(0, start + size - 1)
    return old_op(
        "sequence_conv",
        X=x,
        Filter=weight(floats(size * WIDTH, 2)),
        PaddingData=weight(floats(borders, WIDTH)) if learnt else None,
        paddingTrainable=learnt,
        contextStart=start,
        contextLength=size,
    )


def times(x, width):
    return old_op("mul", X=x, Y=weight(floats(WIDTH, width) / 2))


def tokens(x):
    return old_op("lod_reset", X=(times(x, 1) * 2).floor().abs().astype("int64"), Y=x)


def lstm(x, **options):
    outputs = "Hidden Cell BatchGate BatchCellPreAct"
    weights = dict(Weight=weight(floats(HIDDEN, 4 * HIDDEN)), Bias=weight(floats(1, 7 * HIDDEN)))
    return old_op("lstm", outputs, Input=times(x, 4 * HIDDEN), **weights, **options)[:2]


def gru(x, **options):
    outputs = "Hidden BatchGate BatchResetHiddenPrev BatchHidden"
    return old_op("gru", outputs, Input=times(x, 3 * HIDDEN), Weight=weight(floats(HIDDEN, 3 * HIDDEN)), **options)[0]


def pad(x, filler, length=-1):
    return old_op("sequence_pad", "Out Length:int64", X=x, PadValue=weight(filler), padded_length=length)


def with_sums(x):
    """The sums show that the lengths are right too."""
    return x, pool(x.astype("float32"))


def tails(x):
    lengths = pad(x, floats(1))[1].reshape([-1, 1])
    return old_op("sequence_slice", X=x, Offset=lengths // 2, Length=lengths - lengths // 2)


def scatter(x):
    rows = paddle.tile(pool(x), [1, 5])
    return old_op("sequence_scatter", X=rows, Ids=tokens(x), Updates=times(x, 1))


def embedding_sums(x):
    return old_op("fused_embedding_seq_pool", W=weight(floats(20, 3)), Ids=tokens(x))


LAYERS = dict(
    pool=lambda x: [pool(x, kind) for kind in ("SUM", "AVERAGE", "SQRT", "MAX", "FIRST", "LAST")],
    softmax=lambda x: old_op("sequence_softmax", X=times(x, 1)),
    convolution=lambda x: [convolution(x, -1, 3), convolution(x, -2, 4), convolution(x, 1, 2), convolution(x, 0, 1)],
    learnt_padding=lambda x: [convolution(x, -2, 5, True), convolution(x, 1, 3, True)],
    row_convolution=lambda x: old_op("row_conv", X=x, Filter=weight(floats(3, WIDTH))),
    positions=lambda x: old_op("add_position_encoding", X=x, alpha=0.5, beta=2.0),
    reverse=lambda x: with_sums(old_op("sequence_reverse", "Y", X=x)),
    concat=lambda x: with_sums(old_op("sequence_concat", X=[x, tails(x) * 2])),
    concat_batches=lambda x: with_sums(paddle.concat([x, tails(x)])),
    enumerate=lambda x: old_op("sequence_enumerate", X=tokens(x), win_size=3, pad_value=-1),
    erase=lambda x: with_sums(old_op("sequence_erase", X=tokens(x), tokens=[0, 3])),
    expand_rows=lambda x: old_op("sequence_expand", X=pool(x), Y=x),
    expand_sequences=lambda x: with_sums(old_op("sequence_expand", X=x * 2, Y=tails(x), ref_level=0)),
    expand_undeclared=lambda x: old_op("sequence_expand", X=tails(x), Y=x),
    expand_as=lambda x: with_sums(old_op("sequence_expand_as", X=pool(x), Y=x)),
    pad=lambda x: [pad(x, floats(1)), pad(x, floats(WIDTH), 9)],
    reshape=lambda x: with_sums(old_op("sequence_reshape", X=x, new_dim=2)),
    slice=lambda x: with_sums(tails(x)),
    scatter=scatter,
    embedding_sums=embedding_sums,
    lstm=lambda x: [lstm(x)[0], lstm(x, is_reverse=True, H0=times(pool(x), HIDDEN), C0=times(pool(x), HIDDEN))[0]],
    lstm_cells=lambda x: [lstm(x), lstm(x, is_reverse=True, cell_activation="identity")],
    gru=lambda x: [gru(x), pool(gru(x, is_reverse=True), "FIRST")],
    crf=lambda x: old_op("crf_decoding", "ViterbiPath:int64", Emission=x, Transition=weight(floats(6, WIDTH))),
    ctc=lambda x: with_sums(old_op("ctc_align", "Output", Input=tokens(x), blank=1, merge_repeated=True)),
)


def unpadded(padded, lengths):
    return old_op("sequence_unpad", X=padded, Length=lengths)


def on_batch(layer, lengths=(3, 1, 6, 2)):
    inputs = fixed(floats(len(lengths), 7, WIDTH), 2), np.int64(lengths)
    return case(lambda *given: layer(unpadded(*given)), *inputs, more=[(floats(1, 5, WIDTH), np.int64([4]))])


def reset(x, offsets):
    nested = old_op("lod_reset", X=old_op("lod_reset", X=x, target_lod=[0, 2, 3]), Y=offsets, append=True)
    return [pool(old_op("lod_reset", X=x, target_lod=[0, 1, 3])), pool(old_op("lod_reset", X=x, Y=offsets)), nested]


def matches(x, y):
    x, y = (old_op("lod_reset", X=rows, target_lod=[0, rows.shape[0]]) for rows in (x, y))
    return old_op("match_matrix_tensor", "Out Tmp", X=x, Y=y, W=weight(floats(WIDTH, 2, WIDTH)), dim_t=2)[0]


test_batches = table(
    **{name: on_batch(layer) for name, layer in LAYERS.items()},
    **{f"{name}_of_nothing": on_batch(LAYERS[name], (0, 3, 0, 2, 0)) for name in ("pool", "convolution", "expand_as")},
    unpad_numbers=case(unpadded, floats(3, 5), np.int64([2, 5, 1])),
    reset=case(reset, floats(3, WIDTH), np.int32([0, 1, 1, 3])),
    matches=case(matches, floats(3, WIDTH), floats(5, WIDTH), dynamic=False),
    padded_row_convolution=case(LAYERS["row_convolution"], fixed(floats(2, 5, WIDTH), 2)),
    padded_positions=case(LAYERS["positions"], fixed(floats(2, 5, WIDTH), 2)),
)


def convert_and_compare(layer, folder, depth=1):
    """Paddle gets each input as one sequence. Gives the file."""
    with static_mode():
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            x = paddle.static.data("x", [-1, WIDTH], lod_level=depth)
            outputs = paddle.utils.flatten(layer(x))
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        paddle.static.save_inference_model(str(folder / "model"), [x], outputs, executor, program=main)
        proto = p2o.to_onnx(folder / "model.pdmodel")
        for rows in (floats(6, WIDTH), floats(2, WIDTH)):
            fed = paddle.base.create_lod_tensor(rows, [[1]] * (depth - 1) + [[len(rows)]], paddle.CPUPlace())
            wanted = executor.run(main, {"x": fed}, outputs, return_numpy=False)
            assert_same(run(proto, {"x": rows}), [np.array(output) for output in wanted])
    return proto


@pytest.mark.parametrize("name", LAYERS)
def test_an_input_is_one_sequence_and_says_so(name, tmp_path):
    (given,) = convert_and_compare(LAYERS[name], tmp_path).graph.input
    assert given.type.tensor_type.shape.dim[0].dim_param == "x.rows_of_one_sequence"
    warnings = p2o.inspect(tmp_path / "model.pdmodel").warnings
    assert any("`x`" in warning and "one sequence at a time" in warning for warning in warnings)


def test_nested_sequences(tmp_path):
    def layer(x):
        return pool(pool(x, "MAX")), old_op("sequence_expand", X=pool(pool(x)), Y=x, ref_level=0)

    convert_and_compare(layer, tmp_path, depth=2)


def test_rows_that_no_op_groups_may_be_any_batch(tmp_path):
    (given,) = convert_and_compare(paddle.tanh, tmp_path).graph.input
    assert given.type.tensor_type.shape.dim[0].dim_param == "batch"
    assert p2o.inspect(tmp_path / "model.pdmodel").warnings == []


def test_lengths_that_a_branch_chooses_are_refused(tmp_path):
    def chosen(padded, lengths):
        sides = [lambda shift=shift: unpadded(padded, lengths - shift) for shift in (0, 1)]
        return pool(paddle.static.nn.cond(padded.sum() > 0, *sides))

    model, _ = save(chosen, [floats(2, 3, WIDTH), np.int64([2, 3])], tmp_path)
    with pytest.raises(p2o.ConversionError, match="depend on a branch"):
        p2o.to_onnx(model)


def normalised(x, **options):
    sums = dict(BatchSize=floats(6, low=5, high=9), BatchSum=floats(6), BatchSquareSum=floats(6, low=1))
    if options.get("enable_scale_and_shift"):
        sums |= dict(scale_w=floats(6, seed=1), bias=floats(6, seed=2))
    return old_op("data_norm", "Y Means Scales", X=x, **{name: weight(sum) for name, sum in sums.items()}, **options)[0]


def normalised_in_all_ways(x):
    return [normalised(x, slot_dim=size, enable_scale_and_shift=scales) for size in (-1, 3) for scales in (False, True)]


def partial(x, y):
    ranges = [dict(start_index=1, length=2), dict(start_index=2, length=-1)]
    return [old_op(kind, X=[x, y], **columns) for kind in ("partial_sum", "partial_concat") for columns in ranges]


COUNTS = fixed(floats(3, 5, low=0), 1)

test_click_models = table(
    cvm=case(lambda x: [old_op("cvm", "Y", X=x, CVM=x[:, :2], use_cvm=uses) for uses in (False, True)], COUNTS),
    data_norm=case(normalised_in_all_ways, fixed(ints(4, 6, low=-1, high=2).astype("float32"), 1)),
    partial=case(partial, COUNTS, fixed(floats(3, 5), 1)),
)
