//! Shape rules of the ops that take a part of a tensor, or reduce it.

use super::layout::marked;
use super::{Inferred, Rule, normalize_axis, ranked};
use crate::graph::evaluate::SliceRange;
use crate::graph::{Extent, Val};
use crate::problem::{Problem, ensure};

/// Paddle writes "to the end" as one of several huge numbers.
const PAST_ANY_END: i64 = i32::MAX as i64;

pub fn slice(rule: &Rule) -> Inferred {
    let mut shape = ranked!(rule.shape(0)?);
    let Some(axes) = rule.arg(3)?.as_ints() else { return Ok(Some(rule.fresh(shape.len()))) };
    marked(&axes, shape.len())?;
    let bounds = |position| -> Inferred {
        let Some(given) = rule.optional(position) else { return Ok(Some(vec![Extent::Known(1); axes.len()])) };
        let bounds = ranked!(rule.sizes(given));
        ensure!(bounds.len() == axes.len(), operand, "a slice has {} axes and {} bounds", axes.len(), bounds.len());
        Ok(Some(bounds))
    };
    let (starts, ends, steps) = (bounds(1)?, bounds(2)?, bounds(4)?);
    for (at, &axis) in axes.iter().enumerate() {
        let size = &mut shape[normalize_axis(axis, rule.arg(0)?.rank()?)?];
        let (Some(starts), Some(ends), Some(steps)) = (&starts, &ends, &steps) else {
            *size = rule.g.fresh_size();
            continue;
        };
        *size = match (*size, starts[at], ends[at], steps[at]) {
            (Extent::Known(size), Extent::Known(start), Extent::Known(end), Extent::Known(step)) => Extent::Known(
                SliceRange::new(size, start, end, step).ok_or_else(|| Problem::operand("a slice's step is 0"))?.count,
            ),
            (size, Extent::Known(0), end, Extent::Known(1)) if end == size || end.known() >= Some(PAST_ANY_END) => size,
            (size, Extent::Known(-1 | PAST_ANY_END..), Extent::Known(end), Extent::Known(-1))
                if end <= -PAST_ANY_END =>
            {
                size
            }
            (size, start, end, step) => {
                let mut symbols = rule.symbols();
                let span = symbols.opaque("span", start, end);
                let stepped = symbols.opaque("step", span, step);
                symbols.opaque("slice", size, stepped)
            }
        };
    }
    Ok(Some(shape))
}

pub fn gather(rule: &Rule) -> Inferred {
    let (x, indices) = (rule.arg(0)?, rule.arg(1)?);
    ensure!(indices.dtype().is_integer(), operand, "indices are {}, not integers", indices.dtype());
    let (shape, axis) = (ranked!(rule.shape(0)?), ranked!(rule.axis_of(x)?));
    if let (Some(size), Some(indices)) = (shape[axis].known(), indices.as_constant()) {
        let outside = indices.ints().unwrap_or_default().iter().find(|&&index| index < -size || index >= size);
        ensure!(outside.is_none(), shape, "index {} is out of range for a size of {size}", outside.unwrap_or(&0));
    }
    Ok(Some([&shape[..axis], &ranked!(rule.shape(1)?), &shape[axis + 1..]].concat()))
}

pub fn gather_nd(rule: &Rule) -> Inferred {
    let (shape, mut indices) = (ranked!(rule.shape(0)?), ranked!(rule.shape(1)?));
    let depth = ranked!(indices.pop().ok_or_else(|| Problem::shape("indices have rank 0"))?.known());
    let rest = shape.get((depth + rule.attrs.int("batch_dims").unwrap_or(0)) as usize..);
    indices
        .extend(rest.ok_or_else(|| Problem::shape(format!("{depth} indices are too many for rank {}", shape.len())))?);
    Ok(Some(indices))
}

pub fn compress(rule: &Rule) -> Inferred {
    if rule.attrs.get("axis").is_none() {
        return Ok(Some(rule.fresh(1)));
    }
    let mut shape = ranked!(rule.shape(0)?);
    shape[ranked!(rule.axis_of(rule.arg(0)?)?)] = rule.g.fresh_size();
    Ok(Some(shape))
}

pub fn top_k(rule: &Rule) -> Inferred {
    let (mut shape, axis) = (ranked!(rule.shape(0)?), ranked!(rule.axis_of(rule.arg(0)?)?));
    let k = rule
        .optional(1)
        .and_then(Val::contents)
        .and_then(|k| k.first().copied())
        .unwrap_or_else(|| rule.g.fresh_size());
    if let (Some(k), Some(size)) = (k.known(), shape[axis].known()) {
        ensure!(k <= size, shape, "the top {k} are asked of only {size}");
    }
    shape[axis] = k;
    Ok(Some(shape))
}

pub fn reduce(rule: &Rule, axes: Option<Vec<i64>>) -> Inferred {
    let shape = ranked!(rule.shape(0)?);
    let keep = rule.attrs.int("keepdims") != Some(0);
    let Some(axes) = axes else { return Ok(keep.then(|| rule.fresh(shape.len()))) };
    let one =
        |(&size, is_reduced): (&Extent, bool)| if is_reduced { keep.then_some(Extent::Known(1)) } else { Some(size) };
    Ok(Some(shape.iter().zip(marked(&axes, shape.len())?).filter_map(one).collect()))
}
