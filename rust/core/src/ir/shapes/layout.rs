//! Shape rules of the ops that rearrange, join and extend tensors.

use super::sizes::{Inferred, marked, rank_extent, ranked, shape_of, sizes_in};
use crate::ir::ops::*;
use crate::ir::symbols::Extent;
use crate::ir::tensor::normalize_axis;
use crate::problem::{Problem, Result, ensure};

pub fn shape(node: &Shape) -> Inferred {
    Ok(Some(vec![rank_extent(node.x())]))
}

pub fn reshape(node: &Reshape) -> Inferred {
    let input = shape_of(node.x());
    let mut shape = ranked!(sizes_in(node.target()));
    let target = shape.clone();
    let mismatch = || {
        let input = input.as_deref().map_or_else(|| "a tensor".to_owned(), |input| node.g.describe(input));
        Problem::shape(format!("{input} cannot be reshaped to {}", node.g.describe(&target)))
    };
    let mut rest = None;
    for (axis, size) in shape.iter_mut().enumerate() {
        let is_size = node.g.symbols().is_size(*size);
        match (*size, &input) {
            (Extent::Known(-1), _) if rest.is_none() => rest = Some(axis),
            (Extent::Known(..0), _) => return Err(mismatch()),
            (Extent::Known(0), _) if node.allowzero() => {}
            (Extent::Known(0), Some(input)) => *size = *input.get(axis).ok_or_else(mismatch)?,
            (Extent::Known(0), None) => *size = node.g.fresh_size(),
            _ if !is_size => *size = node.g.fresh_size(),
            _ => {}
        }
    }
    let total = input.as_deref().map_or_else(|| node.g.fresh_size(), |input| node.g.symbols().product(input));
    if let Some(axis) = rest {
        shape[axis] = Extent::Known(1);
        let others = node.g.symbols().product(&shape);
        let quotient = node.g.symbols().exact_div(total, others);
        let is_fixed = total.known().is_some() && others.known().is_some();
        shape[axis] = quotient
            .or_else(|| (!is_fixed).then(|| node.g.symbols().opaque("/", total, others)))
            .ok_or_else(mismatch)?;
    } else {
        let wanted = node.g.symbols().product(&shape);
        node.g.unify(total, wanted).ok_or_else(mismatch)?;
    }
    Ok(Some(shape))
}

pub fn flatten(node: &Flatten) -> Inferred {
    let Some(shape) = shape_of(node.x()) else { return Ok(Some(node.g.fresh(2))) };
    let axis = node.axis();
    let axis = if axis == shape.len() as i64 { shape.len() } else { normalize_axis(axis, shape.len())? };
    let mut symbols = node.g.symbols();
    Ok(Some(vec![symbols.product(&shape[..axis]), symbols.product(&shape[axis..])]))
}

pub fn squeeze(node: &Squeeze) -> Inferred {
    let shape = ranked!(shape_of(node.x()));
    let axes = ranked!(node.axes().and_then(|axes| axes.as_ints()));
    let mut kept = Vec::new();
    for (&size, is_dropped) in shape.iter().zip(marked(&axes, shape.len())?) {
        let fits = !is_dropped || node.g.unify(size, Extent::Known(1)).is_some();
        ensure!(fits, shape, "the axes {axes:?} of {} are not of size 1", node.g.describe(&shape));
        kept.extend((!is_dropped).then_some(size));
    }
    Ok(Some(kept))
}

pub fn unsqueeze(node: &Unsqueeze) -> Inferred {
    let shape = ranked!(shape_of(node.x()));
    let axes = ranked!(node.axes().as_ints());
    let marks = marked(&axes, shape.len() + axes.len())?;
    let mut old_sizes = shape.into_iter();
    Ok(marks.into_iter().map(|is_new| if is_new { Some(Extent::Known(1)) } else { old_sizes.next() }).collect())
}

pub fn transpose(node: &Transpose) -> Inferred {
    let permutation = &node.perm();
    let shape = shape_of(node.x()).unwrap_or_else(|| node.g.fresh(permutation.len()));
    let is_complete = permutation.len() == shape.len() && permutation.iter().all(|&axis| axis >= 0);
    ensure!(is_complete, shape, "{permutation:?} does not permute {} axes", shape.len());
    marked(permutation, shape.len())?;
    Ok(Some(permutation.iter().map(|&axis| shape[axis as usize]).collect()))
}

pub fn concat(node: &Concat) -> Inferred {
    let mut shape = ranked!(shape_of(node.x()));
    let axis = node.x().axis(node.axis())?;
    for part in node.operands().skip(1) {
        let part = part.ty().shape.unwrap_or_else(|| node.g.fresh(shape.len()).into());
        let join = |at: usize| {
            if at == axis {
                return Some(node.g.symbols().add(shape[at], part[at]));
            }
            // A cache takes on the batch of its new part, so that the layers of a decoder keep one size for it.
            let size = node.g.unify(shape[at], part[at])?;
            Some(if size.known().is_none() && node.g.symbols().is_broadcast(part[at]) { part[at] } else { size })
        };
        let joined = (part.len() == shape.len()).then(|| (0..part.len()).map(join).collect::<Option<_>>()).flatten();
        shape = joined.ok_or_else(|| {
            Problem::shape(format!(
                "{} and {} cannot be joined along axis {axis}",
                node.g.describe(&shape),
                node.g.describe(&part)
            ))
        })?;
    }
    Ok(Some(shape))
}

pub fn split(node: &Split) -> Result<Vec<Option<Vec<Extent>>>> {
    let x = node.x();
    let sizes = node.sizes();
    let sizes = match (sizes.as_ints(), sizes_in(sizes)) {
        (Some(known), _) => known.into_iter().map(Extent::Known).collect(),
        (None, Some(tracked)) => tracked,
        (None, None) => {
            node.g.fresh(crate::ir::limits::within(sizes.known_size(0)?, crate::ir::limits::PIECES, "a split's count")?)
        }
    };
    let Some(shape) = shape_of(x) else { return Ok(vec![None; sizes.len()]) };
    let axis = x.axis(node.axis())?;
    let total = sizes.iter().fold(Extent::Known(0), |total, &size| node.g.symbols().add(total, size));
    let fits = node.g.unify(total, shape[axis]).is_some();
    ensure!(fits, shape, "axis {axis} of {} cannot be split into {}", node.g.describe(&shape), node.g.describe(&sizes));
    Ok(sizes.into_iter().map(|size| Some([&shape[..axis], &[size], &shape[axis + 1..]].concat())).collect())
}

pub fn expand(node: &Expand) -> Inferred {
    node.g.broadcast(&ranked!(shape_of(node.x())), &ranked!(sizes_in(node.sizes()))).map(Some)
}

pub fn tile(node: &Tile) -> Inferred {
    let shape = ranked!(shape_of(node.x()));
    let repeats = sizes_in(node.repeats()).unwrap_or_else(|| node.g.fresh(shape.len()));
    ensure!(repeats.len() == shape.len(), shape, "{} repeats do not suit rank {}", repeats.len(), shape.len());
    ensure!(
        repeats.iter().all(|times| times.known().is_none_or(|times| times >= 0)),
        shape,
        "a repeat count is negative"
    );
    Ok(Some(shape.into_iter().zip(repeats).map(|(size, times)| node.g.symbols().mul(size, times)).collect()))
}

pub fn pad(node: &Pad) -> Inferred {
    let shape = ranked!(shape_of(node.x()));
    let Some(pads) = sizes_in(node.pads()) else { return Ok(Some(node.g.fresh(shape.len()))) };
    ensure!(pads.len() == 2 * shape.len(), shape, "{} pads do not suit rank {}", pads.len(), shape.len());
    let mut symbols = node.g.symbols();
    let one = |(axis, &size): (usize, &Extent)| {
        let both = symbols.add(pads[axis], pads[axis + shape.len()]);
        symbols.add(size, both)
    };
    Ok(Some(shape.iter().enumerate().map(one).collect()))
}

/// `DepthToSpace` and `SpaceToDepth`.
pub fn blocks(node: &Blocks) -> Inferred {
    let shape = shape_of(node.x()).unwrap_or_else(|| node.g.fresh(4));
    let side = node.blocksize();
    let mismatch = || Problem::shape(format!("{} does not divide into blocks of {side}", node.g.describe(&shape)));
    let (&[batch, channels, height, width], 1..) = (shape.as_slice(), side) else { return Err(mismatch()) };
    let times = |size, factor| Ok(node.g.symbols().mul(size, Extent::Known(factor)));
    let over = |size: Extent, factor| match size.known() {
        Some(known) if known % factor != 0 => Err(mismatch()),
        _ => Ok(node.g.symbols().div(size, Extent::Known(factor))),
    };
    let area = side.saturating_mul(side);
    let sizes = match node.op {
        DepthToSpace => [Ok(batch), over(channels, area), times(height, side), times(width, side)],
        _ => [Ok(batch), times(channels, area), over(height, side), over(width, side)],
    };
    sizes.into_iter().collect::<Result<_>>().map(Some)
}

pub fn range(node: &Range) -> Inferred {
    let [start, end, step] = [node.start(), node.end(), node.step()];
    ensure!(step.as_float() != Some(0.0), operand, "a range's step is 0");
    let count = match (start.as_float(), end.as_float(), step.as_float(), end.contents().as_deref()) {
        (Some(start), Some(end), Some(step), _) => Extent::Known(((end - start) / step).ceil().max(0.0) as i64),
        (Some(0.0), _, Some(1.0), Some(&[end])) if node.g.symbols().is_size(end) => end,
        (_, _, Some(1.0), Some(&[end])) => {
            let length = start.contents().and_then(|start| node.g.symbols().sub(end, *start.first()?).known());
            length.map_or_else(|| node.g.fresh_size(), |length| Extent::Known(length.max(0)))
        }
        _ => node.g.fresh_size(),
    };
    Ok(Some(vec![count]))
}
