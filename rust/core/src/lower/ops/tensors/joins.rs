//! Ops that join tensors, or take one apart.

use super::operands::{Moved, positive, result_count};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "concat" => concat, "a constant axis";
    "stack" => stack;
    "split" => split, "a constant axis";
    "split_with_num" => split_with_num, "a constant axis";
    "unbind" => unbind;
    "unstack" => unbind;
};

fn concat<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [parts, axis] = op.operands()?;
    let (first, mut parts) = Moved::list(parts)?;
    let axis = first.axis(axis.int("the axis")?)?;
    parts.retain(|part| !matches!(part.extent(axis), Ok(Extent::Known(0))));
    Ok(first.result(if parts.is_empty() { first.val } else { op.g.concat(&parts, axis) }))
}

fn stack<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [parts] = op.operands()?;
    let (first, parts) = Moved::list(parts)?;
    Ok(first.result(op.g.stack(&parts, normalize_axis(op.attr("axis")?, first.rank()? + 1)? as i64)))
}

fn split<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, sections, axis] = op.operands()?;
    let x = Moved::new(x)?;
    let mut sections = sections.dims()?;
    let axis = x.axis(axis.int("the axis")?)?;
    limits::within(sections.len(), limits::PIECES, "the number of sections")?;
    if let Some(rest) = sections.iter().position(|section| section.is(-1)) {
        let given = sections.iter().filter(|section| !section.is(-1)).fold(Dim::Known(0), |sum, &size| sum + size);
        sections[rest] = x.val.dim(axis)? - given;
    } else if !sections.iter().all(|&section| is_size(section)) {
        // Any computed section may be the -1, which the sum then counts.
        let missing = x.val.dim(axis)? - sections.iter().fold(Dim::Known(0), |sum, &size| sum + size);
        for section in sections.iter_mut().filter(|section| !is_size(**section)) {
            *section = *section - section.min(0) * missing;
        }
    }
    Ok(x.results(x.val.split(axis, &sections)))
}

fn split_with_num<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, axis] = op.operands()?;
    let count = positive(op, "num")?;
    let x = Moved::new(x)?;
    let axis = x.axis(axis.int("the axis")?)?;
    let sections = vec![x.val.dim(axis)? / count; limits::within(count, limits::PIECES, "the number of sections")?];
    Ok(x.results(x.val.split(axis, &sections)))
}

fn unbind<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    op.ignore(&["num"]);
    let [x] = op.operands()?;
    let count = result_count(op)? as i64;
    let x = Moved::new(x)?;
    let axis = x.axis(op.attr("axis")?)?;
    let size = x.val.extent(axis)?.known().unwrap_or(count);
    ensure!(size == count, shape, "axis {axis} has the size {size}, and the op {count} results");
    Ok(x.results((0..count).map(|index| at(x.val, axis, index.into()))))
}

/// One position of an axis, which is dropped.
pub fn at<'g>(x: Val<'g>, axis: i64, index: Dim<'g>) -> Val<'g> {
    match index {
        // A weight folds through these two, and not through a Gather.
        Dim::Known(index) if x.is_stored() => {
            x.slice(axis, index, if index == -1 { i64::MAX } else { index.saturating_add(1) }).squeeze(&[axis])
        }
        _ => x.gather(axis, index.scalar(x.graph())),
    }
}
