"""A seeded minute of random programs, and proof that the generator reaches every op and notices a wrong file."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from p2o import _core
from programs import runners
from programs.draw import Drawing, Settings
from programs.recipes import FAMILIES
from programs.saving import paddle_ops
from programs.vocabulary import Unfit

RECIPES = [recipe for recipes in FAMILIES.values() for recipe in recipes]
TRIES = 12
HALVES = 2

# tests/ops has cases for these.
NOT_DRAWN = {
    "saving adds them to every program": "fetch",
    "only Paddle 2, a GPU build or Paddle's own passes write them": """
        conv2d_transpose_bias create_array_like depthwise_conv2d_bias depthwise_conv3d_bias feed flash_attn
        flash_attn_qkvpacked flash_attn_unpadded fused_gemm_epilogue fused_rms_norm_ext fused_rms_norm_quant
        fused_bias_act fused_bias_residual_layernorm fused_dropout_add fused_rotary_position_embedding
        fused_softmax_mask fused_softmax_mask_upper_triangle legacy_matmul legacy_reshape
        lookup_table lrn memcpy memcpy_d2h memcpy_h2d memory_efficient_attention moving_average_abs_max_scale rms_norm
        select_input shadow_output soft_relu sync_batch_norm
    """,
    "only the older format has them, and tests/paddle2 runs them": """
        anchor_generator crf_decoding ctc_align density_prior_box gru legacy_align legacy_around_axis legacy_digamma
        legacy_flatten legacy_maximum legacy_minimum
        legacy_hardshrink legacy_hardswish legacy_mark_empty legacy_nearest_cells legacy_round legacy_scaled_sizes
        legacy_slice_bounds legacy_swish legacy_weighted_cross_entropy lstm pad2d
        add_position_encoding box_clip box_decoder_and_assign cos_sim cvm data_norm fused_embedding_seq_pool
        legacy_even_lengths legacy_lengths legacy_lengths_between lod_reset lstmp match_matrix_tensor partial_concat
        partial_sum polygon_box_transform retinanet_detection_output row_conv sequence_concat sequence_conv
        sequence_enumerate sequence_erase sequence_expand sequence_expand_as sequence_pad sequence_pool sequence_reshape
        sequence_reverse sequence_scatter sequence_slice sequence_softmax sequence_topk_avg_pooling sequence_unpad
        array_to_lod_tensor gru_unit lod_rank_table lod_tensor_to_array lstm_unit max_sequence_len
        reorder_lod_tensor_by_rank shrink_rnn_memory
    """,
    "eager mode cannot run them to guide the drawing, or Python does not reach them": """
        dropout_grad linear_v2_grad mean_all_grad pad3d_double_grad rint_grad
    """,
    "Paddle runs them rightly only in eager mode": "as_strided dequantize_linear index_select_strided view_shape",
}


def run(tmp_path, *arguments):
    command = [sys.executable, Path(__file__).parent, "--json", tmp_path / "counts.json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (tmp_path / "counts.json").exists(), done.stderr
    return done, json.loads((tmp_path / "counts.json").read_text())["verdicts"]


@pytest.mark.parametrize("half", range(HALVES))
def test_a_program_that_starts_with_each_recipe(half, tmp_path):
    count = -(-len(RECIPES) // HALVES)
    done, verdicts = run(tmp_path, "--seed", half * count, "--count", count)
    assert done.returncode == 0, done.stdout
    assert verdicts["right"] > 0.8 * count


def ops_of(recipe, first_seed=0):
    settings = Settings(steps=(0, 0), unknown_sizes=0.3, empty=1, extremes=1)
    for seed in range(first_seed, first_seed + TRIES):
        program = Drawing(seed, settings).program(recipe)
        try:
            if program.steps and (ops := paddle_ops(program)):
                return ops
        except Unfit:
            continue
    pytest.fail(f"Paddle takes no program from {recipe.template}")


def test_the_recipes_reach_every_supported_op():
    supported = {op["name"].removeprefix("builtin.") for op in _core.supported_ops()}
    drawn = set().union(*map(ops_of, RECIPES))
    # Only some draws of a transposed convolution have a group for each channel.
    transposed = next(recipe for recipe in RECIPES if "conv2d_transpose" in recipe.template)
    drawn = drawn.union(*(ops_of(transposed, seed) for seed in range(60)))
    assert sorted(supported - drawn) == sorted(" ".join(NOT_DRAWN.values()).split())


def with_tanh_for_erf(path, feeds):
    model = onnx.load(path)
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Erf", "Tanh")
    return runners.unoptimised(model.SerializeToString(), feeds)


def test_a_wrong_op_is_found_and_shrunk_to_one_step(tmp_path):
    drawing = ["--draw", r"favour=paddle\.erf\(", "--draw", "steps=(12, 12)", "--draw", "dtypes=('float32',)"]
    done, verdicts = run(tmp_path, "--count", 2, "--opsets", "--runners", "test_programs:with_tanh_for_erf", *drawing)
    assert done.returncode == 1
    steps = [line for line in done.stdout.splitlines() if " = " in line and "  # " not in line]
    assert len(steps) == verdicts["wrong"] > 0
    assert all("paddle.erf(" in step for step in steps)
