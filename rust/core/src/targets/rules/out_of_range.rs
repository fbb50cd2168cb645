//! Steers round kernels that go wrong only on large numbers, or that pass their own bounds.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use crate::analysis::{Overshoot, ValueRanges, most_terms};
use crate::ir::sizes::spliced;
use crate::rewrite::prelude::*;

/// Float64 holds every integer up to this.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// Clips a `Tanh` or a `Sigmoid` to its own bounds.
pub fn clip_to_bounds<'g>(node: Unary<'g>, overshoot: &Overshoot) -> Planned<'g> {
    require(overshoot.matters_in(node.result()), "a last bit past the bounds does no harm")?;
    let low = if node.op == Tanh { -1.0 } else { 0.0 };
    plan(move || Ok(node.rebuild([node.x()]).emit().clip(low, 1.0)))
}

/// Brings far coordinates near the image, and gives Paddle's result where they or the pixels are not finite.
pub fn clip_far_grid<'g>(node: GridSample<'g>, ranges: &ValueRanges) -> Planned<'g> {
    /// Past this, a point is over a cell outside an image of any size. It is also the period of a reflection.
    const OUTSIDE: f64 = 4.0;
    const FAR: f64 = 1024.0;
    let grid = node.grid();
    let range = ranges.of(grid);
    let is_clamped = node.mode() == Mode::Linear && node.padding_mode() != PaddingMode::Zeros;
    let spreads_nan = is_clamped && ranges.may_hold(node.x(), Hazards::NOT_FINITE);
    let is_far = range.magnitude() > FAR || range.may_hold(Hazards::NAN);
    require(is_far || spreads_nan, "the coordinates are near the image")?;
    plan(move || {
        let near = match node.padding_mode() {
            PaddingMode::Reflection => grid - (grid / OUTSIDE).apply(Round) * OUTSIDE,
            _ => grid.clip(-OUTSIDE, OUTSIDE),
        };
        let sampled = node.rebuild([node.x(), if spreads_nan { from_first_pixel(&node, near)? } else { near }]).emit();
        if !range.may_hold(Hazards::NOT_FINITE) {
            return Ok(sampled);
        }
        // The border is a place for an infinite coordinate too.
        let coordinates = if node.padding_mode() == PaddingMode::Border { near } else { grid };
        let zero_or_nan = (coordinates * 0.0).reduce(ReduceSum, &[-1], false).unsqueeze(&[1]);
        if node.mode() == Mode::Nearest {
            return Ok(zero_or_nan.less(1.0).select(sampled, 0.0));
        }
        Ok(sampled + zero_or_nan)
    })
}

/// Paddle moves a point before the first pixel onto it, and then reads the second one too, with a weight of 0.
fn from_first_pixel<'g>(node: &GridSample<'g>, grid: Val<'g>) -> Result<Val<'g>> {
    let is_reflected = node.padding_mode() == PaddingMode::Reflection;
    let inside = if is_reflected { grid.clip(-1.0, 1.0) * 2.0 - grid } else { grid };
    if node.align_corners() {
        return Ok(inside.max(-1.0));
    }
    let sizes = Vec::from_iter(node.x().dims()?.into_iter().skip(2).rev());
    let last_place = if grid.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    Ok(inside.max(1.0 / node.g.sizes(&sizes).cast(grid.dtype()) + (last_place - 1.0)))
}

/// Sorts by keys that keep the order of the elements, but stay clear of the end of the floats that comes last.
pub fn sort_by_inner_keys<'g>(top: TopK<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let x = top.x();
    let last_infinity = if top.largest() { Hazards::NEG_INF } else { Hazards::POS_INF };
    let may_reach_end = x.dtype() == DType::F32 && ranges.may_hold(x, last_infinity | Hazards::EXTREME);
    require(may_reach_end, "no element lies at that end of float32")?;
    plan(move || {
        let beyond_halves = 0.75 * x.dtype().highest();
        let half = x * 0.5;
        let keys = if top.largest() { x.max(half).max(-beyond_halves) } else { x.min(half).min(beyond_halves) };
        let [best, positions] = top.rebuild_on(keys).emit_n();
        // Doubled, the key of an infinity overflows to it.
        let values = if top.largest() { best.min(best * 2.0) } else { best.max(best * 2.0) };
        Ok(vec![values, positions])
    })
}

/// Subtracts the mean before a layer, instance or group norm, which changes nothing but the rounding.
pub fn center_before_norm<'g>(norm: NodeRef<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let x = norm.x();
    require(x.dtype() != DType::F64 && ranges.may_hold(x, Hazards::RAW), "the mean is not far beyond the spread")?;
    let centered = |x: Val<'g>, first: usize| -> Result<Val<'g>> {
        Ok(x - x.reduce(ReduceMean, &Vec::from_iter(first as i64..x.rank()? as i64), true))
    };
    plan(move || {
        let deviations = if let Some(grouped) = norm.view::<GroupNorm>() {
            let sizes = x.dims()?;
            let groups = grouped.num_groups();
            let per_group = x.dim(1)? / groups;
            let by_group = x.reshape_to(&spliced(&sizes, 1, &[groups.into(), per_group]));
            centered(by_group, 2)?.reshape_to(&sizes).assume_shape(x.shape()?)
        } else {
            centered(x, norm.view::<LayerNormalization>().map_or(Ok(2), |layer| x.axis(layer.axis()))?)?
        };
        Ok(norm.rebuild_on(deviations).emit())
    })
}

/// Adds back a NaN after an `Erf`, unless it is that of a GELU, whose last factor does.
pub fn pass_nan_by_erf<'g>(erf: Erf<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let x = erf.x();
    require(ranges.may_hold(x, Hazards::NAN), "the input is never NaN")?;
    let is_root_of_two = |number: f64| [SQRT_2, FRAC_1_SQRT_2].iter().any(|root| (number - root).abs() < 1e-4);
    let scaled = x.producer().filter(|node| matches!(node.op, Mul | Div));
    require(
        !scaled.is_some_and(|node| node.operands().filter_map(Val::as_float).any(is_root_of_two)),
        "it is part of a GELU",
    )?;
    plan(move || Ok(erf.rebuild([x]).emit() + x.clip(0.0, 0.0)))
}

/// Writes a `PRelu` that may meet an infinity as a choice.
pub fn prelu_by_choice<'g>(node: PRelu<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let x = node.x();
    require(ranges.may_hold(x, Hazards::INFINITE), "the input is never infinite")?;
    plan(move || Ok(x.greater(0).select(x, x * node.slope())))
}

/// Writes the square in a spelled-out layer norm as a product, which is not fused.
pub fn block_raw_norm_fusion<'g>(square: Pow<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let deviation = square.a();
    let is_deviation = deviation.made_by::<Sub>().is_some_and(|difference| difference.b().is_made_by(ReduceMean));
    let is_square = square.b().as_float() == Some(2.0) && deviation.ty() == square.result().ty();
    require(is_deviation && is_square, "not the square of a deviation from a mean")?;
    require(ranges.may_hold(deviation, Hazards::RAW), "the mean is not far beyond the spread")?;
    plan(move || Ok(deviation * deviation))
}

fn require_large_integer(dtype: DType, largest_result: f64) -> Checked<()> {
    let is_large = matches!(dtype, DType::I32 | DType::I64) && largest_result > dtype.highest().min(EXACT_INTEGERS);
    require(is_large, "the result is no large integer")
}

/// Splits integers into digits of a base so small that their sums are exact, and joins those sums.
pub fn sum_integers_by_digits<'g>(sum: Reduce<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let dtype = sum.x().dtype();
    let terms = most_terms(&sum);
    let mut largest = ranges.of(sum.x()).magnitude();
    require_large_integer(dtype, largest * terms)?;
    plan(move || {
        let base = 1i64 << libm::log2(EXACT_INTEGERS / terms).floor().max(1.0) as u32;
        let result_type = sum.result().ty().with_dtype(DType::I64);
        let total = |digits: Val<'g>| sum.rebuild_on(digits).typed([result_type.clone()]).emit();
        let mut rest = sum.x().cast(DType::I64);
        let mut lower_totals = Vec::new();
        while largest > base as f64 {
            let higher = rest / base;
            lower_totals.push(total(rest - higher * base));
            rest = higher;
            largest /= base as f64;
        }
        Ok(lower_totals.into_iter().rfold(total(rest), |higher, lower| higher * base + lower).cast(dtype))
    })
}

/// Multiplies the two halves of each axis by each other, until one element is left.
pub fn multiply_integers_by_halves<'g>(product: Reduce<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let x = product.x();
    let largest = if x.holds_sizes() { 0.0 } else { libm::pow(ranges.of(x).magnitude(), most_terms(&product)) };
    require_large_integer(x.dtype(), largest)?;
    let axes = product.axes().as_ints().ok_or(Skip("the axes are computed at run time"))?;
    plan(move || {
        let mut result = x;
        for &axis in &axes {
            result = product_along(result, x.axis(axis)?)?;
        }
        let result = if product.keepdims() { result } else { result.squeeze(&axes) };
        Ok(result.assume_shape(product.result().shape()?))
    })
}

fn product_along<'g>(x: Val<'g>, axis: usize) -> Result<Val<'g>> {
    let g = x.graph();
    let at = axis as i64;
    let halved = |factors: Val<'g>| -> Result<Val<'g>> {
        let size = factors.dim(at)?;
        let half = size / 2;
        let products = factors.slice(at, 0, half) * factors.slice(at, half, half * 2);
        let is_even = size.known().is_some_and(|size| size % 2 == 0);
        Ok(if is_even { products } else { g.concat(&[products, factors.slice(at, half * 2, size)], at) })
    };
    if x.dim(at)?.known().is_some_and(|size| size > 0) {
        let mut factors = x;
        while !factors.dim(at)?.is(1) {
            factors = halved(factors)?;
        }
        return Ok(factors);
    }
    // The ones are the product of an empty axis.
    let mut sizes = x.dims()?;
    sizes[axis] = Dim::Known(1);
    let ones = g.fill(g.sizes(&sizes), x.like(1));
    let has_several = |factors: Val<'g>| factors.dim(at).map(|size| size.scalar(g).greater(1));
    let factors = g.concat(&[x, ones], at);
    let last = g.repeat(None, Some(has_several(factors)?), &[factors], |_, carried| {
        let next = halved(carried[0])?;
        Ok((Some(has_several(next)?), vec![next]))
    })?;
    Ok(last[0].assume_shape(ones.shape()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Block, Graph};
    use crate::rewrite::testing::*;
    use crate::targets::{BOUNDS, LARGE_NUMBERS};

    fn rows(g: &Graph) -> Val<'_> {
        input(g, &[2, 3])
    }

    fn mixed(g: &Graph) -> Val<'_> {
        rows(g).matmul(weight(g, &[3, 3]))
    }

    fn integers<'g>(g: &'g Graph, dtype: DType, shape: &[i64]) -> Val<'g> {
        g.input(input(g, shape).ty().with_dtype(dtype))
    }

    fn sampled(grid: Val, mode: Mode, padding: PaddingMode) -> Val {
        let node = grid.graph().node(GridSample, [image(grid.graph()), grid]);
        node.mode(mode).padding_mode(padding).align_corners(true).emit()
    }

    fn layer_norm(x: Val) -> Val {
        x.graph().node(LayerNormalization, [x, weight(x.graph(), &[3])]).axis(-1).epsilon(1e-5).emit()
    }

    fn best_two(x: Val, largest: bool) -> Vec<Val> {
        x.graph().node(TopK, [x, x.graph().ints(&[2])]).axis(1).largest(largest).emit_all(2)
    }

    fn deviation(x: Val) -> Val {
        x - x.reduce(ReduceMean, &[1], true)
    }

    snapshots! {
        BOUNDS, |g: &Graph, body: &mut Block, _| Overshoot::find(g, body);

        clip_to_bounds {
            gamma: |g| (rows(g).apply(Tanh) + 1.0).with(Pow, 2.2);
            angle: |g| rows(g).apply(Sigmoid).apply(Acos);
            threshold: |g| rows(g).apply(Sigmoid).greater(0.3) => "a last bit past the bounds does no harm";
        }
    }

    snapshots! {
        LARGE_NUMBERS, |g: &Graph, body: &mut Block, _| ValueRanges::find(g, body);

        sort_by_inner_keys {
            largest: |g| best_two(rows(g), true);
            smallest: |g| best_two(rows(g), false);
            of_a_layer: |g| best_two(mixed(g), true) => "no element lies at that end of float32";
        }
        clip_far_grid {
            border: |g| sampled(input(g, &[1, 2, 2, 2]), Mode::Linear, PaddingMode::Border);
            nearest: |g| sampled(input(g, &[1, 2, 2, 2]), Mode::Nearest, PaddingMode::Zeros);
            finite: |g| sampled(integers(g, DType::I32, &[1, 2, 2, 2]).cast(DType::F32), Mode::Linear, PaddingMode::Reflection);
            near: |g| sampled(integers(g, DType::I8, &[1, 2, 2, 2]).cast(DType::F32), Mode::Linear, PaddingMode::Zeros)
                => "the coordinates are near the image";
        }
        pass_nan_by_erf {
            of_an_input: |g| rows(g).apply(Erf);
            gelu: |g| (rows(g) / SQRT_2).apply(Erf) => "it is part of a GELU";
            of_integers: |g| integers(g, DType::I32, &[3]).cast(DType::F32).apply(Erf) => "the input is never NaN";
        }
        prelu_by_choice {
            of_an_input: |g| rows(g).with(PRelu, weight(g, &[3]));
            after_a_layer: |g| mixed(g).with(PRelu, weight(g, &[3])) => "the input is never infinite";
        }
        center_before_norm {
            instances: |g| g.node(InstanceNormalization, [image(g), weight(g, &[4]), weight(g, &[4])]).epsilon(1e-5).emit();
            groups: |g| g.node(GroupNorm, [image(g)]).num_groups(2).epsilon(1e-5).emit();
            of_an_input: |g| layer_norm(rows(g));
            after_a_layer: |g| layer_norm(mixed(g)) => "the mean is not far beyond the spread";
        }
        block_raw_norm_fusion {
            of_an_input: |g| deviation(rows(g)).with(Pow, 2.0);
            after_a_layer: |g| deviation(mixed(g)).with(Pow, 2.0) => "the mean is not far beyond the spread";
            cube: |g| deviation(rows(g)).with(Pow, 3.0) => "not the square of a deviation from a mean";
        }
        sum_integers_by_digits {
            few: |g| integers(g, DType::I64, &[4]).reduce(ReduceSum, &[0], false);
            any_number: |g| integers(g, DType::I64, &[-1]).reduce(ReduceSum, &[0], false);
            int32: |g| integers(g, DType::I32, &[4]).reduce(ReduceSum, &[0], false);
            count: |g| input(g, &[-1]).less(0).cast(DType::I32).reduce(ReduceSum, &[0], false) => "the result is no large integer";
        }
        multiply_integers_by_halves {
            three: |g| integers(g, DType::I64, &[2, 3]).reduce(ReduceProd, &[1], false);
            any_number: |g| integers(g, DType::I64, &[-1]).reduce(ReduceProd, &[0], true);
            sizes: |g| input(g, &[-1, -1]).shape_tensor().reduce(ReduceProd, &[0], false) => "the result is no large integer";
            computed_axes: |g| g.node(ReduceProd, [integers(g, DType::I64, &[2, 3]), sizes(g, 1)]).keepdims(true).emit()
                => "the axes are computed at run time";
        }
    }
}
