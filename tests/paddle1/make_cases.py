"""Writes cases.tar.xz: small models saved by Paddle 1.8.5, which needs Python 3.7, with its answers."""

import os
import tarfile
import tempfile

import numpy as np
from paddle import fluid
from paddle.fluid import layers as L
from paddle.fluid.contrib.slim.quantization import QuantizationFreezePass, QuantizationTransformPass
from paddle.fluid.framework import IrGraph
from paddle.fluid.proto.framework_pb2 import ProgramDesc

RANDOM = np.random.RandomState(0)
PLACE = fluid.CPUPlace()


def elementwise(x):
    row, column = L.create_parameter([3, 6], "float32"), L.create_parameter([8, 1, 1], "float32")
    return [
        L.elementwise_add(x, row, axis=1),
        L.elementwise_mul(x, column, axis=3),
        L.elementwise_floordiv(L.cast(x * 9, "int64"), L.fill_constant([1], "int64", 4)),
        L.hard_swish(x * 4, 5.0, 4.0, 2.0),
        L.relu6(x * 9, 3.0),
        L.swish(x, 0.5),
        L.brelu(x, -0.5, 0.7),
        L.hard_shrink(L.round(x * 4), 1.0),
        L.l2_normalize(x, 1),
    ]


def scalars(x):
    first = x[0, 0, 0][0]
    return [L.reduce_sum(x), L.mean(x), first, L.concat([L.reduce_max(x), first]), L.shape(x)[0], L.size(x)]


def shapes(x):
    ids = L.reshape(L.argmax(x, 3), [-1, 1])
    return [
        *(L.flatten(x, axis) for axis in (0, 1, 3)),
        L.expand(x[:, :1], [1, 2, 1, 2]),
        L.expand_as(x[:, :1], x),
        L.one_hot(ids, 8),
        L.embedding(ids, [8, 2], padding_idx=1),
        *L.topk(x, 2),
        L.strided_slice(x, [3], [6], [-1], [-2]),
        L.crop(x, [1, 2, 2, 2], [0, 1, 2, 3]),
        *L.split(x, [1, -1], 2),
    ]


def pads(x):
    computed = L.assign(np.int32([2, 0, 3, 1]))
    return [
        L.pad2d(x, amounts, mode, 2.0, layout)
        for mode in ("constant", "reflect", "edge")
        for layout, amounts in (("NCHW", computed), ("NHWC", [1, 2, 0, 1]))
    ]


def resizes(x):
    x = x[:, :1]
    return [
        resize(x, align_corners=corners, **size)
        for resize in (L.resize_nearest, L.resize_bilinear)
        for corners in (False, True)
        for size in (dict(scale=2), dict(scale=1.3), dict(out_shape=[L.shape(x)[3], 5]))
    ]


def classifier(x):
    x = L.batch_norm(L.conv2d(x, 4, 3, padding=1), "relu")
    x = L.pool2d(L.conv2d_transpose(L.lrn(x, 3), 2, filter_size=2, stride=2), 3, "avg", 2, ceil_mode=True)
    return [L.fc(L.dropout(L.adaptive_pool2d(x, 2, "avg"), 0.3), 5, act="softmax")]


def recogniser(x):
    rows = L.im2sequence(L.conv2d(x, 2, 3), [4, 1])
    both = [L.dynamic_lstm(L.fc(rows, 12), 12, use_peepholes=back, is_reverse=back)[0] for back in (False, True)]
    scores = L.fc([*both, L.dynamic_gru(L.fc(rows, 9), 3)], 4, act="softmax")
    return [L.ctc_greedy_decoder(scores, 3), scores]


def ragged(x):
    """Two sequences for each image, of lengths that its pixels decide."""
    padded = L.reshape(x, [-1, 9, 8])
    lengths = L.cast(L.reduce_sum(L.cast(padded[:, 1:, 0] > 0, "float32"), 1), "int64") + 1
    return L.sequence_unpad(padded, lengths)


def text_layers(x):
    rows = ragged(x)
    projected, cells = L.dynamic_lstmp(L.fc(rows, 12), 12, 2, cell_clip=0.5, proj_clip=0.2, proj_activation="identity")
    backwards, _ = L.dynamic_lstmp(L.fc(rows, 12), 12, 2, is_reverse=True, proj_activation="sigmoid")
    pooled = [fluid.nets.sequence_conv_pool(rows, 4, size, act="tanh", pool_type="sqrt") for size in (3, 4)]
    weighted = L.sequence_pool(rows * L.sequence_softmax(L.fc(rows, 1)), "sum")
    return [projected, cells, backwards, L.cos_sim(*pooled), L.cos_sim(pooled[0], pooled[1][:1]), weighted]


def dynamic_rnn(x):
    """A decoder that attends to other sequences."""
    source = ragged(-x)
    target = ragged(x)
    first_state = L.fc(L.sequence_last_step(source), 3)
    rnn = L.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(target)
        context = rnn.static_input(source)
        state = rnn.memory(init=first_state, need_reorder=True)
        cell = rnn.memory(shape=[3], value=0.5)
        shares = L.sequence_softmax(L.fc(L.tanh(L.fc(context, 3) + L.sequence_expand(state, context)), 1))
        attended = L.sequence_pool(L.elementwise_mul(context, shares, axis=0), "sum")
        gated, _, _ = L.gru_unit(L.fc([step, attended], 9), state, 9)
        next_state, next_cell = L.lstm_unit(step, gated, cell, forget_bias=0.5)
        rnn.update_memory(state, next_state)
        rnn.update_memory(cell, next_cell)
        rnn.output(next_state)
    states = rnn()
    return [states, L.sequence_last_step(states)]


def matching(x):
    """As MM-DNN, on one pair of sequences."""
    query = L.lod_reset(L.reshape(x[:1, 0], [6, 8]), target_lod=[0, 6])
    title = L.lod_reset(L.reshape(x[:1, 1, :3], [3, 8]), target_lod=[0, 3])
    matches, _ = fluid.contrib.layers.match_matrix_tensor(query, title, 2)
    return [fluid.contrib.layers.sequence_topk_avg_pooling(matches, query, title, [1, 2, 5], 2)]


def mask_rcnn(x):
    """As PaddleDetection 0's, which computes masks only if it has found something."""
    info = L.fill_constant_batch_size_like(x, [-1, 3], "float32", 1) * L.assign(np.float32([48, 64, 0.5]))
    anchors, variances = L.anchor_generator(x, [12.0], [0.5, 2.0], stride=[8.0, 8.0])
    rois, _ = L.generate_proposals(
        L.conv2d(x, 2, 1, act="sigmoid"), L.conv2d(x, 8, 1), info, anchors, variances, 30, 8, 0.6, 0.0
    )
    features = L.roi_align(x, rois, 2, 2, 0.125)
    unscaled = rois / L.sequence_expand(L.slice(info, [1], [2], [3]), rois)
    deltas = L.reshape(L.fc(features, 12), [-1, 3, 4])
    boxes = L.box_coder(unscaled, [0.1, 0.1, 0.2, 0.2], deltas, "decode_center_size", box_normalized=False, axis=1)
    scores = L.lod_reset(L.fc(features, 3, act="softmax"), rois)
    found = L.multiclass_nms(L.box_clip(boxes, info), scores, 0.1, -1, 5, 0.5, normalized=False)

    masks = L.create_global_var([1], 0.0, "float32", persistable=False, name="masks")
    size = L.reshape(L.reduce_prod(L.shape(found)), [1, 1])
    is_empty = L.less_than(size, L.fill_constant([1, 1], "int32", 6))

    def compute_masks():
        corners = L.slice(found, [1], [2], [6])
        regions = corners * L.sequence_expand(L.slice(info, [1], [2], [3]), corners)
        L.assign(L.conv2d(L.roi_align(x, regions, 2, 2, 0.125), 3, 1, act="sigmoid"), masks)

    def pass_on():
        L.assign(found, masks)

    L.cond(is_empty, pass_on, compute_masks)
    return [found, masks]


def loop(x):
    step, total, array = L.zeros([1], "int64"), L.assign(x), L.create_array("float32")
    count = L.cast(L.shape(x)[0], "int64") + 1
    goes_on = L.less_than(step, count)
    with L.While(goes_on).block():
        L.assign(total * 0.5 + x, total)
        L.array_write(L.reduce_mean(total, [2, 3]), step, array)
        L.increment(step)
        L.less_than(step, count, cond=goes_on)
    return [total, L.tensor_array_to_tensor(array, 0)[0], L.array_read(array, step - 1)]


def branches(x):
    size, rate = L.cast(L.shape(x)[0], "float32"), L.zeros([1], "float32")
    with L.Switch() as switch:
        with switch.case(size > 1):
            L.assign(size * 3, rate)
        with switch.default():
            L.assign(size - 7, rate)
    return [L.cond(size > 1, lambda: x * 2, lambda: x - 1), rate]


def quantized(x):
    return [L.fc(L.conv2d(L.conv2d(x, 4, 3, act="relu"), 4, 3, groups=4, use_cudnn=False), 5)]


def frozen(main, scope, weights, activations):
    """Learns the scales in one step of training."""
    graph = IrGraph(fluid.core.Graph(main.desc), for_test=False)
    test_graph = IrGraph(fluid.core.Graph(main.desc), for_test=True)
    transform = QuantizationTransformPass(
        scope, PLACE, weight_quantize_type=weights, activation_quantize_type=activations
    )
    transform.apply(graph)
    transform.apply(test_graph)
    fluid.Executor(PLACE).run(graph.to_program(), {"x": RANDOM.randn(4, 3, 6, 8).astype("float32")})
    QuantizationFreezePass(scope, PLACE, weight_quantize_type=weights).apply(test_graph)
    return test_graph.to_program()


def write_case(folder, build, *quantisation, params="__params__"):
    main, startup, scope, executor = fluid.Program(), fluid.Program(), fluid.Scope(), fluid.Executor(PLACE)
    startup.random_seed = 1
    with fluid.scope_guard(scope), fluid.unique_name.guard():
        with fluid.program_guard(main, startup):
            names = [output.name for output in build(fluid.data("x", [-1, 3, 6, 8]))]
        executor.run(startup)
        main = frozen(main, scope, *quantisation) if quantisation else main
        outputs = [main.global_block().var(name) for name in names]
        fluid.io.save_inference_model(folder, ["x"], outputs, executor, main, params_filename=params)
        params = params if main.all_parameters() or quantisation else None  # without weights there is no file
        program, _, outputs = fluid.io.load_inference_model(folder, executor, params_filename=params)
        for batch in (1, 2):
            x = RANDOM.randn(batch, 3, 6, 8).astype("float32")
            answers = fluid.Executor(PLACE).run(program, {"x": x}, outputs, return_numpy=False)
            np.savez(os.path.join(folder, f"batch{batch}.npz"), *map(np.array, answers), x=x)
    blank_call_stacks(os.path.join(folder, "__model__"))


def blank_call_stacks(path):
    """They hold the paths of the machine that saved the model."""
    with open(path, "rb") as file:
        program = ProgramDesc.FromString(file.read())
    for attribute in (attribute for block in program.blocks for op in block.ops for attribute in op.attrs):
        if attribute.name == "op_callstack":
            del attribute.strings[:]
    with open(path, "wb") as file:
        file.write(program.SerializeToString())


def main():
    with tempfile.TemporaryDirectory() as root:
        for build in (
            elementwise,
            scalars,
            shapes,
            pads,
            resizes,
            recogniser,
            loop,
            branches,
            text_layers,
            dynamic_rnn,
            matching,
            mask_rcnn,
        ):
            write_case(os.path.join(root, build.__name__), build)
        write_case(os.path.join(root, "classifier"), classifier, params=None)
        write_case(os.path.join(root, "frozen_whole"), quantized, "abs_max", "range_abs_max")
        write_case(os.path.join(root, "frozen_channels"), quantized, "channel_wise_abs_max", "moving_average_abs_max")
        with tarfile.open(os.path.join(os.path.dirname(__file__), "cases.tar.xz"), "w:xz") as archive:
            archive.add(root, ".")


if __name__ == "__main__":
    main()
