//! Rewrites the uses of an op that its older versions do not cover.

use super::padding::{fill_of, pad_by_concat, pad_by_gather};
use super::{grid_sample, missing_ops};
use crate::graph::{Attrs, Change, Dim, Extent, NodeRef, Val};
use crate::limits;
use crate::problem::Result;
use crate::tensor::DType;

pub fn narrow<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    let is_constant = |position| node.optional(position).is_none_or(|val| val.as_constant().is_some());
    match (&*node.op, opset) {
        ("Softmax" | "LogSoftmax" | "Hardmax", ..13) => softmax_on_last_axis(node),
        ("Split", ..13) if !is_constant(1) => split_as_slices(node),
        ("Reshape", ..14) if node.attrs.flag("allowzero") => Ok(reshape_to_empty(node)),
        ("Clip", ..11) if !is_constant(1) || !is_constant(2) => Ok(missing_ops::clip(node).into()),
        ("Pow", ..12) if node.arg(0).dtype().is_float() && node.arg(0).dtype() != node.arg(1).dtype() => {
            Ok(node.arg(0).with("Pow", node.arg(1).cast(node.arg(0).dtype())).into())
        }
        ("Gemm", ..11) if node.optional(2).is_none() => {
            Ok(node.rebuild([node.arg(0), node.arg(1), node.arg(0).like(0)]).emit().into())
        }
        ("DepthToSpace", ..11) if node.attrs.text("mode") == Some("CRD") => depth_to_space(node),
        ("GridSample", _) if grid_sample::is_missing(node, opset) => grid_sample::spell_out(node).map(Change::from),
        ("Resize", ..11) => Ok(nearest_as_gather(node).map_or(Change::Keep, Change::from)),
        ("Slice", ..10) if node.optional(4).is_some() || !is_constant(1) || !is_constant(2) => slice_as_gather(node),
        ("Pad", ..11) if !is_constant(1) => pad_by_gather(node),
        ("Pad", ..11)
            if node.attrs.text("mode") == Some("constant") && !(is_constant(2) && node.arg(0).dtype().is_float()) =>
        {
            pad_by_concat(node, fill_of(node))
        }
        _ => Ok(Change::Keep),
    }
}

/// Before opset 13, these ops flatten everything from their axis on.
fn softmax_on_last_axis<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (x, axis) = (node.arg(0), node.attrs.needed("axis", Attrs::int)?);
    if x.axis(axis)? + 1 == x.rank()? {
        return Ok(Change::Keep);
    }
    Ok(node.rebuild([x.swap_axes(axis, -1)?]).attr("axis", -1).emit().swap_axes(axis, -1)?.into())
}

fn split_as_slices<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (axis, mut end) = (node.attrs.needed("axis", Attrs::int)?, Dim::Known(0));
    let piece = |(size, result): (Dim<'g>, Val<'g>)| {
        let start = end;
        end = start + size;
        Ok(node.arg(0).slice(axis, start, end).assume_shape(result.shape()?))
    };
    node.arg(1).elements()?.into_iter().zip(node.results()).map(piece).collect::<Result<_>>().map(Change::Replace)
}

/// Without `allowzero`, a size of 0 cannot be stated; but an empty tensor has no elements to keep.
fn reshape_to_empty<'g>(node: &NodeRef<'g>) -> Change<'g> {
    match node.result().ty().shape {
        Some(shape) if shape.contains(&Extent::Known(0)) => node.g.fill(node.arg(1), node.arg(0).like(0)).into(),
        _ => Change::Keep,
    }
}

fn depth_to_space<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (x, side) = (node.arg(0), Dim::Known(node.attrs.needed("blocksize", Attrs::int)?));
    let [batch, channels, height, width] = [x.dim(0)?, x.dim(1)? / (side * side), x.dim(2)?, x.dim(3)?];
    let blocks = x.reshape_to(&[batch, channels, side, side, height, width]).transpose(&[0, 1, 4, 2, 5, 3]);
    Ok(blocks.reshape_to(&[batch, channels, height * side, width * side]).into())
}

/// The old `Slice` has fixed bounds and no steps.
fn slice_as_gather<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let (g, mut x) = (node.g, node.arg(0));
    let Some(axes) = node.arg(3).as_ints() else { return Ok(Change::Keep) };
    let Some(steps) = node.optional(4).map_or(Some(vec![1; axes.len()]), Val::as_ints) else { return Ok(Change::Keep) };
    let bounds = node.arg(1).elements()?.into_iter().zip(node.arg(2).elements()?);
    for ((axis, step), (start, end)) in axes.into_iter().zip(steps).zip(bounds) {
        let (size, backwards) = (x.dim(axis)?, i64::from(step < 0));
        // A negative bound counts from the end.
        let from_front = |bound: Dim<'g>| bound.min(size - backwards) + size * (Dim::Known(0) - bound.min(0).max(-1));
        let (start, end) = (from_front(start).max(0).min(size - backwards), from_front(end).max(-backwards));
        // No axis is longer than the limit, and a larger divisor could overflow.
        let count = ((end - start) * step.signum()).max(0).div_ceil(step.unsigned_abs().min(limits::ELEMENTS) as i64);
        x = x.gather(axis, g.positions(count) * g.int(step) + start.scalar(g));
    }
    Ok(x.assume_shape(node.result().shape()?).into())
}

/// The old `nearest` picks the same cells only where it enlarges a whole number of times.
fn nearest_as_gather<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    let settings = ["mode", "coordinate_transformation_mode", "nearest_mode"].map(|name| node.attrs.text(name));
    let (from, to) = (node.arg(0).fixed_shape()?, node.result().fixed_shape()?);
    let scales: Vec<f32> = match node.optional(2) {
        Some(scales) => scales.as_constant()?.floats().map(|scale| scale as f32).collect(),
        None => from.iter().zip(&to).map(|(&from, &to)| to as f32 / from as f32).collect(),
    };
    if settings != ["nearest", "asymmetric", "floor"].map(Some) || scales.iter().all(|scale| scale.fract() == 0.0) {
        return None;
    }
    let along = |x: Val<'g>, (axis, scale): (usize, f32)| {
        let cell = |at: usize| f64::from((at as f32 / scale).floor()).min(from[axis] as f64 - 1.0);
        if scale == 1.0 { x } else { x.gather(axis as i64, node.g.generate(DType::I64, &[to[axis] as i64], cell)) }
    };
    Some(scales.into_iter().enumerate().fold(node.arg(0), along))
}
