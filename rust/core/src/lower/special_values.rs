//! Keeps Paddle's answer for NaN, infinities and empty axes, in the places where an analysis finds that they can occur.

use crate::analysis::{Emptiness, ValueRange, ValueRanges, unquantized};
use crate::rewrite::RuleSet;
use crate::rewrite::prelude::*;
use crate::rewrite::rule::{Rule, rules};

const EXACT_FORMS: &[Rule<ValueRanges>] = rules! {
    self::keep_exact_form(ranges),
    self::keep_plain_form,
};
const QUANTIZERS: &[Rule<ValueRanges>] = rules! {
    self::pass_nan_by_quantizer(ranges) for DequantizeLinear | Cast,
    self::pass_nan_by_product for MatMul | Gemm,
    self::pass_nan_by_convolution for Conv,
};
const MEANS: &[Rule<Emptiness>] = rules! { self::mean_of_nothing_is_nan(emptiness), };

/// Leaves no `Guard`. An input that is quantized has no NaN or infinity.
pub fn exact_forms<'c>(has_finite_inputs: bool) -> RuleSet<'c> {
    let inputs = if has_finite_inputs { ValueRange::FINITE.with(Hazards::RAW) } else { ValueRange::ANY };
    RuleSet::with_analysis(EXACT_FORMS, move |g, body| Ok(ValueRanges::assuming(g, body, inputs)))
}

/// Leaves no `Guard`, for a runtime whose own arithmetic would undo the exact forms.
pub fn plain_forms<'c>() -> RuleSet<'c> {
    const PLAIN_FORMS: &[Rule<()>] = rules! { self::keep_plain_form, };
    RuleSet::new(PLAIN_FORMS, ())
}

pub fn quantizers<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(QUANTIZERS, |g, body| Ok(ValueRanges::find(g, body)))
}

pub fn means<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(MEANS, |g, body| Ok(Emptiness::find(g, body)))
}

/// Replaces a guard by its exact form, if its subject may hold one of its hazards.
fn keep_exact_form<'g>(guard: Guard<'g>, ranges: &ValueRanges) -> Planned<'g> {
    require(ranges.may_hold(guard.subject(), guard.hazards()), "the plain form is exact for what the input may hold")?;
    plan(move || Ok(guard.exact()))
}

/// Replaces a guard by its plain form.
fn keep_plain_form(guard: Guard) -> Planned {
    plan(move || Ok(guard.plain()))
}

/// Adds back a NaN that was lost in integers.
fn pass_nan_by_quantizer<'g>(node: NodeRef<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let x = unquantized(&node).filter(|&x| ranges.may_hold(x, Hazards::NAN)).ok_or(Skip("no NaN was quantized"))?;
    plan(move || {
        let levels = node.rebuild(node.args()).emit();
        // `verify` looks for the quantizer's result, and a layer may read only this term.
        levels.take_label_of(node.result());
        Ok(levels + x.clip(0.0, 0.0).cast(levels.dtype()))
    })
}

/// Adds such a NaN to each row of a product instead, so that both factors stay integers.
fn pass_nan_by_product(product: NodeRef) -> Planned {
    let [levels, gaps] = quantized_with_gaps(product.x())?;
    require(product.arg(1).rank().ok() == Some(2), "the second factor is no matrix")?;
    plan(move || Ok(product.rebuild_on(levels).emit() + gaps.reduce(ReduceSum, &[-1], true)))
}

/// Adds such a NaN to each window of a convolution instead, so that its input stays integers.
fn pass_nan_by_convolution(conv: Convolution) -> Planned {
    let [levels, gaps] = quantized_with_gaps(conv.x())?;
    let kernel = conv.kernel_shape();
    let channels = [conv.x(), conv.result()].map(|map| map.known_size(1).ok());
    let has_plain_groups = conv.group() == 1 || channels == [Some(conv.group()); 2];
    let is_dense = conv.dilations().is_none_or(|steps| steps.iter().all(|&step| step == 1));
    let pads = conv.pads().filter(|pads| pads.iter().zip(kernel.iter().cycle()).all(|(pad, size)| pad < size));
    let pads = pads.filter(|_| has_plain_groups && is_dense).ok_or(Skip("no pool has the same windows"))?;
    plan(move || {
        let gaps = if conv.group() == 1 { gaps.reduce(ReduceSum, &[1], true) } else { gaps };
        let pool = conv.g.node(AveragePool, [gaps]).kernel_shape(kernel).strides(conv.strides()).pads(pads);
        Ok((conv.rebuild_on(levels).emit() + pool.emit()).assume_shape(conv.result().shape()?))
    })
}

/// The two terms that `pass_nan_by_quantizer` adds. The second is 0 or NaN.
fn quantized_with_gaps(x: Val) -> Checked<[Val; 2]> {
    let is_zero = |bound: Option<Val>| bound.and_then(Val::as_float) == Some(0.0);
    let is_gaps = |term: Val| term.made_by::<Clip>().is_some_and(|clip| is_zero(clip.low()) && is_zero(clip.high()));
    let sum = x.made_by::<Add>().filter(|sum| sum.a().is_made_by(DequantizeLinear) && is_gaps(sum.b()));
    sum.map(|sum| [sum.a(), sum.b()]).ok_or(Skip("the input is no quantized NaN"))
}

/// Divides a mean by 0 if it has no terms, and otherwise by 1. ONNX leaves such a mean open, and runtimes give 0.
fn mean_of_nothing_is_nan<'g>(mean: ReduceMean<'g>, emptiness: &Emptiness) -> Planned<'g> {
    let x = mean.x();
    let may_be_empty = |&axis: &i64| x.extent(axis).is_ok_and(|size| emptiness.may_be_zero(size));
    // Any empty axis will do where the axes are computed: the others leave no result.
    let axes = mean.axes().as_ints().unwrap_or_else(|| (0..x.rank().unwrap_or(0) as i64).collect());
    let axes = Vec::from_iter(axes.into_iter().filter(may_be_empty));
    require(x.dtype().is_float() && !axes.is_empty(), "it always has terms")?;
    plan(move || {
        let sizes = axes.iter().map(|&axis| x.dim(axis)).collect::<Result<Vec<_>>>()?;
        let has_terms = Dim::product(&sizes).scalar(mean.g).cast(DType::F32).min(1.0).cast(x.dtype());
        Ok(mean.rebuild(mean.args()).typed([mean.result().ty()]).emit() / has_terms)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Block, Graph};
    use crate::rewrite::testing::*;

    fn relu(x: Val) -> Val {
        x.guard(Hazards::NAN, x.apply(Relu), || x.graph().node(ThresholdedRelu, [x]).alpha(0.0).emit())
    }

    fn with_gaps(g: &Graph) -> Val<'_> {
        let x = image(g);
        quantized(x, [0.0; 2]) + x.clip(0.0, 0.0)
    }

    fn squashed(g: &Graph) -> Val<'_> {
        conv(g.input(image(g).ty().with_dtype(DType::U8)).cast(DType::F32)).apply(Tanh)
    }

    snapshots! {
        EXACT_FORMS, |g: &Graph, body: &mut Block, _| ValueRanges::find(g, body);

        keep_exact_form {
            first_of_two: |g| relu(conv(relu(conv(image(g)))));
            root_of_a_negative: |g| relu(squashed(g).apply(Sqrt));
            zero_by_zero: |g| relu(squashed(g) / squashed(g));
            root_of_a_magnitude: |g| relu(squashed(g).apply(Abs).apply(Sqrt))
                => "the plain form is exact for what the input may hold";
        }
        keep_plain_form {
            any: |g| relu(image(g));
        }
    }

    snapshots! {
        QUANTIZERS, |g: &Graph, body: &mut Block, _| ValueRanges::find(g, body);

        pass_nan_by_quantizer {
            of_an_input: |g| quantized(image(g), [0.0; 2]);
            after_a_relu: |g| quantized(relu(image(g)), [0.0; 2]) => "no NaN was quantized";
        }
        pass_nan_by_product {
            quantized: |g| with_gaps(g).matmul(weight(g, &[8, 3]));
            vector: |g| with_gaps(g).matmul(weight(g, &[8])) => "the second factor is no matrix";
            plain: |g| image(g).matmul(weight(g, &[8, 3])) => "the input is no quantized NaN";
        }
        pass_nan_by_convolution {
            dense: |g| conv(with_gaps(g));
            depthwise: |g| window(Conv, &[with_gaps(g), weight(g, &[4, 1, 3, 3])], 1).group(4).emit();
            dilated: |g| layer(with_gaps(g), 4, 3).dilations([2, 2]).emit() => "no pool has the same windows";
        }
    }

    snapshots! {
        MEANS, |g: &Graph, body: &mut Block, _| Emptiness::find(g, body);

        mean_of_nothing_is_nan {
            rows: |g| input(g, &[-1, 3]).reduce(ReduceMean, &[0], false);
            columns: |g| input(g, &[-1, 3]).reduce(ReduceMean, &[1], false) => "it always has terms";
            map: |g| conv(input(g, &[1, 4, -1, -1])).reduce(ReduceMean, &[2, 3], false) => "it always has terms";
        }
    }
}
