//! `GridSample` as gathers: before opset 16 for images, and before 20 for volumes and float64.

use super::runtime::Runtime;
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// Writes a `GridSample` as gathers and weighted sums.
pub fn decompose_grid_sample<'g>(node: GridSample<'g>, runtime: &Runtime) -> Planned<'g> {
    let is_plain = matches!(node.x().rank(), Ok(4)) && node.x().dtype() != DType::F64;
    runtime.require_unsupported_or_before(&node, if is_plain { 16 } else { 20 })?;
    plan(move || by_gathers(&node))
}

/// All the cells around all the points are read by one node, and weighted.
fn by_gathers<'g>(node: &GridSample<'g>) -> Result<Val<'g>> {
    let g = node.g;
    let x = node.x();
    let grid = node.grid();
    let dims = x.dims()?;
    let points = grid.dims()?;
    let ([batch, channels, sizes @ ..], [_, places @ .., _]) = (&dims[..], &points[..]) else {
        return Err(Problem::shape("GridSample has no spatial axis"));
    };
    // A point lists its coordinates from the last axis on.
    let sizes: Vec<_> = sizes.iter().rev().copied().collect();
    let axes = sizes.len();
    let count = Dim::product(places);
    let dtype = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    let last = g.sizes(&sizes).cast(dtype) - 1.0;
    let points = grid.cast(dtype).reshape_to(&[*batch, 1.into(), 1.into(), count, (axes as i64).into()]);
    let sources = in_cells(node, points, last);

    let is_nearest = node.mode() == Mode::Nearest;
    let corners = g.generate(dtype, &[1 << axes, 1, axes as i64], |at| (((at / axes) >> (at % axes)) & 1) as f64);
    let cells = if is_nearest { sources.apply(Round) } else { sources.apply(Floor) + corners };
    // A NaN must not become an index.
    let inside = cells.greater(0.0).select(cells.min(last), 0.0);
    let strides: Vec<_> = (0..axes).map(|axis| Dim::product(&sizes[..axis])).collect();
    let positions = (inside.cast(DType::I64) * g.sizes(&strides)).reduce(ReduceSum, &[4], false);
    let flat = x.cast(dtype).reshape_to(&[*batch, *channels, 1.into(), Dim::product(&sizes)]);
    let taps = positions.dim(2)?;
    let positions = positions.reshape_to(&[*batch, 1.into(), 1.into(), taps * count]);
    let positions = positions.expand(g.sizes(&[*channels, 1.into(), 1.into()]));
    let values = g.node(GatherElements, [flat, positions]).axis(3).emit();
    let is_outside = (cells - inside).apply(Abs).reduce(ReduceSum, &[4], false).greater(0.0);
    let values = is_outside.select(values.like(0), values.reshape_to(&[*batch, *channels, taps, count]));
    let weights = (1.0 - (sources - cells).apply(Abs)).reduce(ReduceProd, &[4], false);
    let sampled = if is_nearest { values } else { (values * weights).reduce(ReduceSum, &[2], false) };
    Ok(sampled.reshape_to(&[&[*batch, *channels], places].concat()).cast(x.dtype()))
}

/// From -1 and 1 to the numbers of the cells, with the padding applied unless it is zeros.
fn in_cells<'g>(node: &GridSample<'g>, points: Val<'g>, last: Val<'g>) -> Val<'g> {
    let padding = node.padding_mode();
    let in_period = points - (points / 4.0).apply(Round) * 4.0;
    let points = if padding == PaddingMode::Reflection { in_period.clip(-1.0, 1.0) * 2.0 - in_period } else { points };
    let sources =
        if node.align_corners() { (points + 1.0) * (last * 0.5) } else { (points + 1.0) * ((last + 1.0) * 0.5) - 0.5 };
    if padding == PaddingMode::Zeros { sources } else { sources.max(0.0).min(last) }
}
