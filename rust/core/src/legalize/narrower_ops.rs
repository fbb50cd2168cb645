//! Rewrites the uses of an op that its older versions do not cover.

use super::decompositions;
use super::padding::{fill_of, pad_by_concat, pad_by_gather};
use super::runtime::Runtime;
use crate::ir::limits;
use crate::rewrite::prelude::*;

fn has_constant_settings(node: &NodeRef) -> bool {
    node.operands().skip(1).all(|setting| setting.as_constant().is_some())
}

/// Moves the axis of a softmax last.
///
/// Before opset 13, these ops flatten everything from their axis on.
pub fn softmax_on_last_axis<'g>(node: AnySoftmax<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(13)?;
    let x = node.x();
    let axis = node.axis();
    require(x.axis(axis).ok().is_none_or(|axis| x.rank().ok() != Some(axis + 1)), "the axis is the last")?;
    plan(move || node.rebuild([x.swap_axes(axis, -1)?]).axis(-1).emit().swap_axes(axis, -1))
}

/// Writes a `Split` into computed sizes as slices.
pub fn split_as_slices<'g>(node: Split<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported_or_before(&node, 13)?;
    require(!has_constant_settings(&node), "the old form can state the settings")?;
    plan(move || {
        let mut pieces = Vec::new();
        let mut start = Dim::Known(0);
        for (size, result) in node.sizes().elements()?.into_iter().zip(node.results()) {
            let end = start + size;
            pieces.push(node.x().slice(node.axis(), start, end).assume_shape(result.shape()?));
            start = end;
        }
        Ok(pieces)
    })
}

/// Writes a `Reshape` that may state a size of 0 without `allowzero`. The smallest size becomes a -1, any other 0
/// becomes a 1, and an `Expand` makes those 0 again.
pub fn reshape_without_allowzero<'g>(node: Reshape<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(14)?;
    require(node.allowzero(), "the target states no size of 0")?;
    let g = node.g;
    let target = node.target();
    let is_empty = |val: Val| val.shape().is_ok_and(|shape| shape.contains(&Extent::Known(0)));
    if is_empty(node.x()) || is_empty(node.result()) {
        return plan(move || Ok(g.fill(target, node.x().like(0))));
    }
    plan(move || {
        // The last element gives the shape of a scalar a minimum too.
        let sizes = g.concat(&[target, g.ints(&[i32::MAX.into()])], 0).cast(DType::F32);
        let smallest = g.node(ArgMin, [sizes]).axis(0).keepdims(true).emit();
        let is_rest = g.positions(target.dim(0)?).equal(smallest);
        let nonzero = is_rest.select(g.int(-1), target.max(1));
        let filled = node.x().with(Reshape, nonzero);
        Ok(g.node(Expand, [filled, target]).typed([node.result().ty()]).emit())
    })
}

/// Writes a `Clip` with computed bounds as `Max` and `Min`.
pub fn clip_as_max_and_min<'g>(node: Clip<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(11)?;
    require(!has_constant_settings(&node), "the old form can state the settings")?;
    plan(move || Ok(decompositions::clip(&node)))
}

/// Gives a power's exponent the type of its base.
pub fn cast_exponent<'g>(node: Pow<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(12)?;
    let base = node.a();
    let exponent = node.b();
    require(base.dtype().is_float() && base.dtype() != exponent.dtype(), "the base is no float of another type")?;
    plan(move || Ok(base.with(Pow, exponent.cast(base.dtype()))))
}

/// Writes a `DepthToSpace` as reshapes and a transpose.
///
/// The old form takes the channels of a block in another order.
pub fn depth_to_space_as_reshapes<'g>(node: DepthToSpace<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(11)?;
    require(node.mode().is_some(), "the old form has this order of channels")?;
    plan(move || {
        let x = node.x();
        let side = Dim::Known(node.blocksize());
        let [batch, channels, height, width] = [x.dim(0)?, x.dim(1)? / (side * side), x.dim(2)?, x.dim(3)?];
        let blocks = x.reshape_to(&[batch, channels, side, side, height, width]).transpose(&[0, 1, 4, 2, 5, 3]);
        Ok(blocks.reshape_to(&[batch, channels, height * side, width * side]))
    })
}

/// Writes a `Slice` as a gather for each axis.
///
/// The old `Slice` has fixed bounds and no steps.
pub fn slice_as_gather<'g>(node: Slice<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported_or_before(&node, 10)?;
    require(node.steps().is_some() || !has_constant_settings(&node), "the old form can state the settings")?;
    let axes = node.axes().as_ints();
    let steps = node.steps().map_or(axes.as_ref().map(|axes| vec![1; axes.len()]), Val::as_ints);
    let (axes, steps) = axes.zip(steps).ok_or(Skip("the axes or steps are computed at run time"))?;
    plan(move || {
        let g = node.g;
        let mut x = node.x();
        let bounds = node.starts().elements()?.into_iter().zip(node.ends().elements()?);
        for ((axis, step), (start, end)) in axes.into_iter().zip(steps).zip(bounds) {
            let size = x.dim(axis)?;
            let backwards = i64::from(step < 0);
            // A negative bound counts from the end.
            let from_front =
                |bound: Dim<'g>| bound.min(size - backwards) + size * (Dim::Known(0) - bound.min(0).max(-1));
            let start = from_front(start).max(0).min(size - backwards);
            let end = from_front(end).max(-backwards);
            // No axis is longer than the limit, and a larger divisor could overflow.
            let count =
                ((end - start) * step.signum()).max(0).div_ceil(step.unsigned_abs().min(limits::ELEMENTS) as i64);
            x = x.gather(axis, g.positions(count) * g.int(step) + start.scalar(g));
        }
        Ok(x.assume_shape(node.result().shape()?))
    })
}

/// Writes a `Pad` as joins or gathers.
///
/// The old `Pad` has fixed amounts, and fills only floats, with a fixed value.
pub fn pad_without_operands<'g>(node: Pad<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported_or_before(&node, 11)?;
    let Some(pads) = node.pads().as_ints() else { return plan(move || pad_by_gather(&node)) };
    let can_fill = has_constant_settings(&node) && node.x().dtype().is_float();
    require(node.mode() == Mode::Constant && !can_fill, "the old form can state the settings")?;
    plan(move || pad_by_concat(node.x(), &pads, fill_of(&node)))
}

/// Writes a nearest resize as a gather for each axis.
///
/// The old `nearest` picks the same cells only where it enlarges a whole number of times.
pub fn nearest_as_gather<'g>(node: Resize<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(11)?;
    let is_plain = (node.coordinates(), node.nearest_mode()) == (Coordinates::Asymmetric, Some(NearestMode::Floor));
    require(is_plain, "the resize does not take the cell below")?;
    let (from, to) = node.x().fixed_shape().zip(node.result().fixed_shape()).ok_or(Skip("a size is unknown"))?;
    let scales: Vec<f32> = match node.scales().and_then(Val::as_constant) {
        Some(scales) => scales.floats().map(|scale| scale as f32).collect(),
        None => from.iter().zip(&to).map(|(&from, &to)| to as f32 / from as f32).collect(),
    };
    require(scales.iter().any(|scale| scale.fract() != 0.0), "the scales are whole numbers")?;
    plan(move || {
        let along = |x: Val<'g>, (axis, scale): (usize, f32)| {
            let cell = |at: usize| f64::from((at as f32 / scale).floor()).min(from[axis] as f64 - 1.0);
            if scale == 1.0 { x } else { x.gather(axis as i64, node.g.generate(DType::I64, &[to[axis] as i64], cell)) }
        };
        Ok(scales.into_iter().enumerate().fold(node.x(), along))
    })
}
