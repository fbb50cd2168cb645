"""Lets the op tests build their programs in Paddle 2.6, and adds its ops by their old names."""

import contextlib
from functools import partial

import paddle
from paddle import _C_ops

# Paddle 3's name: the old one, its input slots, its attributes, and its outputs, in the order of Paddle 3's arguments.
_SIGNATURES = {
    "affine_channel": ("affine_channel", "X Scale Bias", "data_layout", "Out"),
    "batch_norm": (
        "batch_norm",
        "X Mean Variance Scale Bias",
        "is_test momentum epsilon data_layout use_global_stats trainable_statistics",
        "Y MeanOut=Mean VarianceOut=Variance SavedMean SavedVariance",
    ),
    "box_coder": ("box_coder", "PriorBox PriorBoxVar TargetBox", "code_type box_normalized axis variance", "OutputBox"),
    "clip_by_norm": ("clip_by_norm", "X", "max_norm", "Out"),
    "collect_fpn_proposals": (
        "collect_fpn_proposals",
        "MultiLevelRois MultiLevelScores MultiLevelRoIsNum",
        "post_nms_topN",
        "FpnRois RoisNum:int32",
    ),
    "cumsum": ("cumsum", "X", "axis flatten exclusive reverse", "Out"),
    "dequantize_linear": (
        "dequantize_linear",
        "X Scale ZeroPoint - -",
        "quant_axis bit_length - - round_type is_test only_observer",
        "Y -",
    ),
    "exponential_": ("exponential", "X", "lambda", "Out"),
    "fake_channel_wise_dequantize_max_abs": (None, "X Scales", "quant_bits quant_axis x_num_col_dims", "Out"),
    "fake_channel_wise_quantize_abs_max": (None, "X", "bit_length round_type quant_axis is_test", "Out OutScale"),
    "fake_channel_wise_quantize_dequantize_abs_max": (None, "X", "bit_length round_type quant_axis", "Out OutScale"),
    "fake_dequantize_max_abs": (None, "X Scale", "max_range", "Out"),
    "fake_quantize_abs_max": (None, "X", "bit_length round_type", "Out OutScale"),
    "fake_quantize_dequantize_abs_max": (None, "X", "bit_length round_type", "Out OutScale"),
    **{
        f"fake_quantize{also}_moving_average_abs_max": (
            None,
            "X InScale - -",
            "moving_rate bit_length is_test round_type",
            "Out OutScale=InScale",
        )
        for also in ("", "_dequantize")
    },
    "fake_quantize_range_abs_max": (
        None,
        "X InScale -",
        "window_size bit_length is_test round_type",
        "Out OutScale=InScale",
    ),
    "fill": ("fill_any", "X", "value", "Out"),
    "fill_diagonal": (None, "X", "value offset wrap", "Out"),
    "fill_diagonal_tensor": (None, "X Y", "offset dim1 dim2", "Out"),
    "increment": (None, "X", "step", "Out"),
    "l1_norm": (None, "X", "", "Out"),
    "logcumsumexp": (None, "X", "axis flatten exclusive reverse", "Out"),
    "matmul_with_flatten": ("mul", "X Y", "x_num_col_dims y_num_col_dims", "Out"),
    "mean_all": ("mean", "X", "", "Out"),
    "mish": (None, "X", "threshold", "Out"),
    "multiclass_nms3": (
        None,
        "BBoxes Scores RoisNum",
        "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label",
        "Out Index:int32 NmsRoisNum:int32",
    ),
    "nearest_interp": (
        "nearest_interp_v2",
        "X OutSize SizeTensor Scale",
        "data_layout out_d out_h out_w scale interp_method align_corners align_mode",
        "Out",
    ),
    "norm": (None, "X", "axis epsilon is_test", "Out Norm"),
    "pool2d": (
        None,
        "X",
        "ksize strides paddings ceil_mode exclusive data_format pooling_type global_pooling adaptive padding_algorithm",
        "Out",
    ),
    "prelu": (None, "X Alpha", "data_format mode", "Out"),
    "put_along_axis": (None, "Input Index Value", "Axis Reduce Include_self", "Result"),
    "reverse": (None, "X", "axis", "Out"),
    "shuffle_channel": (None, "X", "group", "Out"),
    "sigmoid_cross_entropy_with_logits": (None, "X Label pos_weight", "normalize ignore_index", "Out"),
    "spectral_norm": (None, "Weight U V", "dim power_iters eps", "Out"),
    "squared_l2_norm": (None, "X", "", "Out"),
    "stft": (None, "X Window", "n_fft hop_length normalized onesided", "Out:complex64"),
}
_SIGNATURES["quantize_linear"] = ("quantize_linear", *_SIGNATURES["dequantize_linear"][1:])


def old_op(kind, outputs="Out", **given):
    """Adds an op. Variables are its inputs, and the rest its attributes.

    An output is `Slot`, `Slot:dtype`, or `Slot=Input` for one that is written in place. Gives one result or a list.
    """
    block = paddle.static.default_main_program().current_block()
    given = {name: value for name, value in given.items() if value is not None}
    inputs = {name: value for name, value in given.items() if _holds_variables(value)}
    attributes = {name: value for name, value in given.items() if name not in inputs}
    usual = paddle.utils.flatten([*inputs.values()])[0].dtype if inputs else "float32"
    results = {}
    for output in outputs.split():
        slot, _, overwritten = output.partition("=")
        slot, _, dtype = slot.partition(":")
        name = paddle.utils.unique_name.generate(kind)
        results[slot] = inputs[overwritten] if overwritten else block.create_var(name=name, dtype=dtype or usual)
    written = {slot: result for slot, result in results.items() if slot != "-"}
    block.append_op(type=kind, inputs=inputs, outputs=written, attrs=attributes)
    return [*results.values()] if len(results) > 1 else results.popitem()[1]


def _holds_variables(value):
    return any(isinstance(item, paddle.static.Variable) for item in paddle.utils.flatten(value))


def _by_position(name, *arguments):
    kind, inputs, attributes, outputs = _SIGNATURES[name]
    given = dict(zip(f"{inputs} {attributes}".split(), arguments, strict=True))
    return old_op(kind or name, outputs, **given | {"-": None})


def add_missing_ops():
    """In Paddle 2, `_C_ops` serves eager mode alone."""
    for name in _SIGNATURES:
        setattr(_C_ops, name, partial(_by_position, name))


def _missing(name):
    if name.startswith("_"):
        raise AttributeError(name)

    def call(*_, **__):
        raise NotImplementedError(f"it has no `{name}`")

    return call


@contextlib.contextmanager
def any_function_exists():
    """A table may name a function of Paddle 3, as long as it is not called."""
    modules = [paddle, paddle.linalg, paddle.nn.functional, paddle.incubate.nn.functional, _C_ops]
    for module in modules:
        module.__getattr__ = _missing
    try:
        yield
    finally:
        for module in modules:
            del module.__getattr__
