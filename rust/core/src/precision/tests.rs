//! Each rule's snapshot.

use super::*;
use crate::ir::tensor::DType::{F16, F32, I8};
use crate::ir::tensor::Statistics;
use crate::ir::{Block, Graph, Type, Val};
use crate::rewrite::testing::*;

/// No opset is 0, so here it stands for keeping every layer.
fn mixed_precision(g: &Graph, body: &mut Block, opset: u32) -> MixedPrecision {
    let mut plan = PrecisionPlan { default: Precision::Float16, ..PrecisionPlan::default() };
    if opset == 0 {
        plan.overrides.insert(g.location(g.current_location()).label(0), Precision::Float32);
    }
    MixedPrecision::measure(g, body, &plan, &|| false).unwrap()
}

fn from_f16(g: &Graph) -> Val<'_> {
    g.input(Type::fixed(F16, &[2])).cast(F32)
}

/// A weight that can be read without a file.
fn numbers<'g>(g: &'g Graph, shape: &[i64]) -> Val<'g> {
    g.generate(F32, shape, |at| at as f64 / 4.0 - 1.0)
}

fn quantize(x: Val, qmax: i64) -> crate::ir::NodeBuilder {
    x.graph().node(Quantize, [x, x.like(12.7)]).qmax(qmax).rounding(Rounding::TiesToEven)
}

fn quantized_filter(g: &Graph) -> Val<'_> {
    g.node(DequantizeLinear, [numbers(g, &[2, 4, 1, 1]).cast(I8), g.scalar(F32, 0.5), g.scalar(I8, 0.0)]).emit()
}

fn quantized_layer(g: &Graph) -> Val<'_> {
    let conv = window(Conv, &[fake_quantized(image(g)), quantized_filter(g), numbers(g, &[2])], 0).kernel_shape([1, 1]);
    fake_quantized(fake_quantized(conv.emit()).apply(Relu))
}

fn stripped(g: &Graph, body: &mut Block, _: u32) -> QdqLayout {
    let plan = PrecisionPlan { default: Precision::Int8, ranges: collect_ranges(g, body), ..PrecisionPlan::default() };
    run_to_fixpoint(g, body, &[super::strip_fake_quant()]).unwrap();
    propagate_ranges(g, body, &plan, UNSIGNED)
}

const UNSIGNED: QuantScheme = QuantScheme { is_unsigned: true, has_zero_points: true, weight_qmax: 64 };

/// Every result of a node, as if it had held numbers up to `largest`.
fn all_observed(g: &Graph, body: &Block, largest: f64) -> PrecisionPlan {
    let results = body.nodes.iter().map(|&id| g.node_at(id).outputs[0]);
    let seen = |id| {
        let shape = g.val(id).fixed_shape().unwrap();
        let each = |number: f64| vec![number; shape[1]];
        let elements = shape.iter().product::<usize>() as f64;
        (id, Statistics { elements, low: each(-1.0), high: each(largest), mean: each(0.5), ..Statistics::default() })
    };
    let observed = body.inputs.iter().copied().chain(results).map(seen).collect();
    PrecisionPlan { default: Precision::Int8, observed, ..PrecisionPlan::default() }
}

fn calibrated(g: &Graph, body: &mut Block, _: u32) -> IntegerLayout {
    let plan = all_observed(g, body, 9.0);
    IntegerLayout::new(g, body, &plan, UNSIGNED)
}

fn shrinking(g: &Graph, body: &mut Block, opset: u32) -> Shrinking {
    let default = if opset == 0 { Precision::Float32 } else { Precision::Int8 };
    Shrinking::new(g, body, &PrecisionPlan { default, ..PrecisionPlan::default() }, UNSIGNED)
}

fn overflows(g: &Graph, body: &mut Block, opset: u32) -> Overflows {
    let mut observed = all_observed(g, body, if opset == 0 { 1.0 } else { 1e5 }).observed;
    observed.retain(|&id, _| !g.val(id).is_input());
    Overflows::find(&observed)
}

fn wide_layer(x: Val) -> Val {
    window(Conv, &[x, numbers(x.graph(), &[32, 32, 3, 3])], 1).emit()
}

snapshots! {
    [FP16, FP16_WEIGHTS].concat(), mixed_precision;

    to_fp16 {
        as_far_as_is_safe: |g| (from_f16(g) + 1.5).apply(Relu).apply(Exp);
        coordinates: |g| image(g) + 1.0 => "an input is computed in float32";
        square: |g| { let x = from_f16(g); x * x } => "a square may overflow";
        large_constant: |g| from_f16(g) + 1e9 => "a weight would overflow";
        tiny_constant: |g| from_f16(g) + 1e-9 => "a weight would lose its digits";
        kept @ 0: |g| from_f16(g) + 1.5 => "the layer is kept in float32";
    }

    weights_to_fp16 {
        matrix: |g| input(g, &[1, 16]).matmul(numbers(g, &[16, 8]));
        small: |g| input(g, &[1, 2]).matmul(numbers(g, &[2, 2])) => "it has no large weight";
    }
}

snapshots! {
    [DECOMPOSITIONS, UNFREEZING, STRIPPING].concat(), |_, _, _| ();

    decompose_fake_quant {
        ties_away: |g| fake_quantized(image(g));
        ties_to_even: |g| quantize(image(g), 127).emit();
    }

    unfreeze_layer {
        frozen: |g| window(Conv, &[quantize(image(g), 127).emit().cast(F32), numbers(g, &[4, 4, 3, 3]).apply(Round)], 0).emit();
        floats: |g| conv(image(g)) => "not a product of quantised values and a weight";
    }

    strip_fake_quant {
        of_a_layer: quantized_layer;
        integers: |g| quantize(image(g), 127).emit() => "its result is read as integers";
        four_bits: |g| g.node(FakeQuant, [image(g), g.scalar(F32, 1.0)]).qmax(7).rounding(Rounding::TiesAway).emit() => "it has no known range of eight bits";
    }

    dequantize_weight {
        filter: quantized_filter;
        activation: |g| quantized(image(g), [0.0; 2]) => "the input is computed at run time";
    }
}

snapshots! {
    QDQ, stripped;

    insert_qdq {
        a_layer: quantized_layer;
        floats: |g| conv(image(g)) => "its result and its weights stay floats";
    }
}

snapshots! {
    INTEGERS, calibrated;

    run_in_integers {
        hard_swish: |g| wide_layer(wide_layer(input(g, &[1, 32, 32, 32])).apply(HardSwish) * 2.0 + 0.3);
        relu: |g| wide_layer(wide_layer(input(g, &[1, 32, 32, 32])).apply(Relu));
        lone_activation: |g| image(g).apply(Sigmoid) => "it is no faster in integers";
    }
}

snapshots! {
    SHRINKING, shrinking;

    shrink_weight {
        matrix: |g| input(g, &[1, 64]).matmul(weight(g, &[64, 64]));
        small: |g| input(g, &[1, 2]).matmul(weight(g, &[2, 2])) => "it has no large weight";
        kept @ 0: |g| input(g, &[1, 64]).matmul(weight(g, &[64, 64])) => "the layer is kept in float32";
    }
}

snapshots! {
    SCALING, overflows;

    scale_down {
        between_layers: |g| conv(conv(image(g)).apply(HardSwish));
        exponential: |g| image(g).apply(Exp) => "a factor does not pass through it";
        in_range @ 0: |g| conv(image(g)) => "nothing at it overflows";
    }
}
