//! Shape rules of the ops that take a part of a tensor, or reduce it.

use super::sizes::{Inferred, marked, rank_extent, ranked, shape_of, sizes_in};
use crate::ir::evaluate::SliceRange;
use crate::ir::node_ref::NodeRef;
use crate::ir::ops::*;
use crate::ir::symbols::Extent;
use crate::ir::val::Val;
use crate::problem::{Problem, ensure};

/// Paddle writes "to the end" as one of several huge numbers.
const PAST_ANY_END: i64 = i32::MAX as i64;

pub fn slice(node: &Slice) -> Inferred {
    let mut shape = ranked!(shape_of(node.x()));
    let Some(axes) = node.axes().as_ints() else { return Ok(Some(node.g.fresh(shape.len()))) };
    marked(&axes, shape.len())?;
    let bounds = |given: Option<Val>| -> Inferred {
        let Some(given) = given else { return Ok(Some(vec![Extent::Known(1); axes.len()])) };
        let bounds = ranked!(sizes_in(given));
        ensure!(bounds.len() == axes.len(), operand, "a slice has {} axes and {} bounds", axes.len(), bounds.len());
        Ok(Some(bounds))
    };
    let starts = bounds(Some(node.starts()))?;
    let ends = bounds(Some(node.ends()))?;
    let steps = bounds(node.steps())?;
    for (at, &axis) in axes.iter().enumerate() {
        let size = &mut shape[node.x().axis(axis)?];
        let (Some(starts), Some(ends), Some(steps)) = (&starts, &ends, &steps) else {
            *size = node.g.fresh_size();
            continue;
        };
        *size = match (*size, starts[at], ends[at], steps[at]) {
            (Extent::Known(size), Extent::Known(start), Extent::Known(end), Extent::Known(step)) => Extent::Known(
                SliceRange::new(size, start, end, step).ok_or_else(|| Problem::operand("a slice's step is 0"))?.count,
            ),
            (_, _, Extent::Known(0), Extent::Known(1..)) => Extent::Known(0),
            (size, Extent::Known(0), end, Extent::Known(1)) if end == size || end.known() >= Some(PAST_ANY_END) => size,
            (size, Extent::Known(-1 | PAST_ANY_END..), Extent::Known(end), Extent::Known(-1))
                if end <= -PAST_ANY_END =>
            {
                size
            }
            (size, start, end, step) => {
                let mut symbols = node.g.symbols();
                let span = symbols.opaque("span", start, end);
                let stepped = symbols.opaque("step", span, step);
                symbols.opaque("slice", size, stepped)
            }
        };
    }
    Ok(Some(shape))
}

pub fn gather(node: &Gather) -> Inferred {
    let x = node.x();
    let indices = node.indices();
    ensure!(indices.dtype().is_integer(), operand, "indices are {}, not integers", indices.dtype());
    let shape = ranked!(shape_of(node.x()));
    let axis = x.axis(node.axis())?;
    if let (Some(size), Some(indices)) = (shape[axis].known(), indices.as_constant()) {
        let outside = indices.ints().unwrap_or_default().iter().find(|&&index| index < -size || index >= size);
        ensure!(outside.is_none(), shape, "index {} is out of range for a size of {size}", outside.unwrap_or(&0));
    }
    Ok(Some([&shape[..axis], &ranked!(shape_of(node.indices())), &shape[axis + 1..]].concat()))
}

pub fn gather_nd(node: &GatherND) -> Inferred {
    let shape = ranked!(shape_of(node.x()));
    let mut indices = ranked!(shape_of(node.indices()));
    let depth = ranked!(indices.pop().ok_or_else(|| Problem::shape("indices have rank 0"))?.known());
    let rest = shape.get(depth as usize..);
    indices
        .extend(rest.ok_or_else(|| Problem::shape(format!("{depth} indices are too many for rank {}", shape.len())))?);
    Ok(Some(indices))
}

pub fn top_k(node: &TopK) -> Inferred {
    let mut shape = ranked!(shape_of(node.x()));
    let axis = node.x().axis(node.axis())?;
    let k = node.k().contents().and_then(|k| k.first().copied()).unwrap_or_else(|| node.g.fresh_size());
    if let (Some(k), Some(size)) = (k.known(), shape[axis].known()) {
        ensure!(k <= size, shape, "the top {k} are asked of only {size}");
    }
    shape[axis] = k;
    Ok(Some(shape))
}

pub fn gather_elements(node: &GatherElements) -> Inferred {
    Ok(shape_of(node.indices()))
}

pub fn non_zero(node: &NonZero) -> Inferred {
    Ok(Some(vec![rank_extent(node.x()), node.g.fresh_size()]))
}

pub fn kept_boxes(node: &NonMaxSuppression) -> Inferred {
    Ok(Some(vec![node.g.fresh_size(), Extent::Known(3)]))
}

pub fn reduce(node: &Reduce) -> Inferred {
    reduced(node, node.axes().as_ints(), node.keepdims())
}

pub fn arg_extreme(node: &ArgExtreme) -> Inferred {
    reduced(node, Some(vec![node.axis()]), node.keepdims())
}

fn reduced(node: &NodeRef, axes: Option<Vec<i64>>, keep: bool) -> Inferred {
    let shape = ranked!(shape_of(node.x()));
    let Some(axes) = axes else { return Ok(keep.then(|| node.g.fresh(shape.len()))) };
    let one =
        |(&size, is_reduced): (&Extent, bool)| if is_reduced { keep.then_some(Extent::Known(1)) } else { Some(size) };
    Ok(Some(shape.iter().zip(marked(&axes, shape.len())?).filter_map(one).collect()))
}
