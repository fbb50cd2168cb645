//! Shape rules of the ops that rearrange, join and extend tensors.

use super::{Inferred, Rule, normalize_axis, ranked};
use crate::graph::{Attrs, Extent};
use crate::problem::{Problem, Result, ensure};

pub fn reshape(rule: &Rule) -> Inferred {
    let (own, mut shape) = (rule.shape(0)?, ranked!(rule.sizes(rule.arg(1)?)));
    let target = shape.clone();
    let mismatch = || {
        let own = own.as_deref().map_or_else(|| "a tensor".to_owned(), |own| rule.describe(own));
        Problem::shape(format!("{own} cannot be reshaped to {}", rule.describe(&target)))
    };
    let mut rest = None;
    for (axis, size) in shape.iter_mut().enumerate() {
        let is_size = rule.symbols().is_size(*size);
        match (*size, &own) {
            (Extent::Known(-1), _) if rest.is_none() => rest = Some(axis),
            (Extent::Known(..0), _) => return Err(mismatch()),
            (Extent::Known(0), _) if rule.attrs.flag("allowzero") => {}
            (Extent::Known(0), Some(own)) => *size = *own.get(axis).ok_or_else(mismatch)?,
            (Extent::Known(0), None) => *size = rule.g.fresh_size(),
            _ if !is_size => *size = rule.g.fresh_size(),
            _ => {}
        }
    }
    let total = own.as_deref().map_or_else(|| rule.g.fresh_size(), |own| rule.symbols().product(own));
    if let Some(axis) = rest {
        shape[axis] = Extent::Known(1);
        let others = rule.symbols().product(&shape);
        let quotient = rule.symbols().exact_div(total, others);
        let is_fixed = total.known().is_some() && others.known().is_some();
        shape[axis] =
            quotient.or_else(|| (!is_fixed).then(|| rule.symbols().opaque("/", total, others))).ok_or_else(mismatch)?;
    } else {
        let wanted = rule.symbols().product(&shape);
        rule.unify(total, wanted).ok_or_else(mismatch)?;
    }
    Ok(Some(shape))
}

pub fn flatten(rule: &Rule) -> Inferred {
    let Some(shape) = rule.shape(0)? else { return Ok(Some(rule.fresh(2))) };
    let axis = rule.attrs.needed("axis", Attrs::int)?;
    let axis = if axis == shape.len() as i64 { shape.len() } else { normalize_axis(axis, shape.len())? };
    let mut symbols = rule.symbols();
    Ok(Some(vec![symbols.product(&shape[..axis]), symbols.product(&shape[axis..])]))
}

/// Marks the axes in a list, none of which may repeat.
pub fn marked(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut marks = vec![false; rank];
    for &axis in axes {
        ensure!(
            !std::mem::replace(&mut marks[normalize_axis(axis, rank)?], true),
            shape,
            "an axis repeats in {axes:?}"
        );
    }
    Ok(marks)
}

pub fn squeeze(rule: &Rule) -> Inferred {
    let (shape, axes) = (ranked!(rule.shape(0)?), ranked!(rule.arg(1)?.as_ints()));
    let mut kept = Vec::new();
    for (&size, is_dropped) in shape.iter().zip(marked(&axes, shape.len())?) {
        let fits = !is_dropped || rule.unify(size, Extent::Known(1)).is_some();
        ensure!(fits, shape, "the axes {axes:?} of {} are not of size 1", rule.describe(&shape));
        kept.extend((!is_dropped).then_some(size));
    }
    Ok(Some(kept))
}

pub fn unsqueeze(rule: &Rule) -> Inferred {
    let (shape, axes) = (ranked!(rule.shape(0)?), ranked!(rule.arg(1)?.as_ints()));
    let marks = marked(&axes, shape.len() + axes.len())?;
    let mut own = shape.into_iter();
    Ok(marks.into_iter().map(|is_new| if is_new { Some(Extent::Known(1)) } else { own.next() }).collect())
}

pub fn transpose(rule: &Rule) -> Inferred {
    let permutation = rule.attrs.needed("perm", Attrs::ints)?;
    let shape = rule.shape(0)?.unwrap_or_else(|| rule.fresh(permutation.len()));
    let is_complete = permutation.len() == shape.len() && permutation.iter().all(|&axis| axis >= 0);
    ensure!(is_complete, shape, "{permutation:?} does not permute {} axes", shape.len());
    marked(permutation, shape.len())?;
    Ok(Some(permutation.iter().map(|&axis| shape[axis as usize]).collect()))
}

pub fn concat(rule: &Rule) -> Inferred {
    let (mut shape, axis) = (ranked!(rule.shape(0)?), ranked!(rule.axis_of(rule.arg(0)?)?));
    for part in rule.args().skip(1) {
        let part = part.ty().shape.unwrap_or_else(|| rule.fresh(shape.len()).into());
        let join = |at: usize| {
            if at == axis { Some(rule.symbols().add(shape[at], part[at])) } else { rule.unify(shape[at], part[at]) }
        };
        let joined = (part.len() == shape.len()).then(|| (0..part.len()).map(join).collect::<Option<_>>()).flatten();
        shape = joined.ok_or_else(|| {
            Problem::shape(format!(
                "{} and {} cannot be joined along axis {axis}",
                rule.describe(&shape),
                rule.describe(&part)
            ))
        })?;
    }
    Ok(Some(shape))
}

pub fn split(rule: &Rule) -> Result<Vec<Option<Vec<Extent>>>> {
    let (x, sizes) = (rule.arg(0)?, rule.arg(1)?);
    let sizes = match (sizes.as_ints(), rule.sizes(sizes)) {
        (Some(known), _) => known.into_iter().map(Extent::Known).collect(),
        (None, Some(tracked)) => tracked,
        (None, None) => {
            rule.fresh(crate::limits::within(sizes.known_size(0)?, crate::limits::PIECES, "a split's count")?)
        }
    };
    let (Some(shape), Some(axis)) = (rule.shape(0)?, rule.axis_of(x)?) else { return Ok(vec![None; sizes.len()]) };
    let total = sizes.iter().fold(Extent::Known(0), |total, &size| rule.symbols().add(total, size));
    let fits = rule.unify(total, shape[axis]).is_some();
    ensure!(fits, shape, "axis {axis} of {} cannot be split into {}", rule.describe(&shape), rule.describe(&sizes));
    Ok(sizes.into_iter().map(|size| Some([&shape[..axis], &[size], &shape[axis + 1..]].concat())).collect())
}

pub fn expand(rule: &Rule) -> Inferred {
    rule.broadcast(&ranked!(rule.shape(0)?), &ranked!(rule.sizes(rule.arg(1)?))).map(Some)
}

pub fn tile(rule: &Rule) -> Inferred {
    let shape = ranked!(rule.shape(0)?);
    let repeats = rule.sizes(rule.arg(1)?).unwrap_or_else(|| rule.fresh(shape.len()));
    ensure!(repeats.len() == shape.len(), shape, "{} repeats do not suit rank {}", repeats.len(), shape.len());
    ensure!(
        repeats.iter().all(|times| times.known().is_none_or(|times| times >= 0)),
        shape,
        "a repeat count is negative"
    );
    Ok(Some(shape.into_iter().zip(repeats).map(|(size, times)| rule.symbols().mul(size, times)).collect()))
}

pub fn pad(rule: &Rule) -> Inferred {
    let shape = ranked!(rule.shape(0)?);
    let Some(pads) = rule.sizes(rule.arg(1)?) else { return Ok(Some(rule.fresh(shape.len()))) };
    ensure!(pads.len() == 2 * shape.len(), shape, "{} pads do not suit rank {}", pads.len(), shape.len());
    let mut symbols = rule.symbols();
    let one = |(axis, &size): (usize, &Extent)| {
        let both = symbols.add(pads[axis], pads[axis + shape.len()]);
        symbols.add(size, both)
    };
    Ok(Some(shape.iter().enumerate().map(one).collect()))
}

/// `DepthToSpace` and `SpaceToDepth`.
pub fn blocks(rule: &Rule) -> Inferred {
    let shape = rule.shape(0)?.unwrap_or_else(|| rule.fresh(4));
    let side = rule.attrs.needed("blocksize", Attrs::int)?;
    let mismatch = || Problem::shape(format!("{} does not divide into blocks of {side}", rule.describe(&shape)));
    let (&[batch, channels, height, width], 1..) = (shape.as_slice(), side) else { return Err(mismatch()) };
    let times = |size, factor| Ok(rule.symbols().mul(size, Extent::Known(factor)));
    let over = |size: Extent, factor| match size.known() {
        Some(known) if known % factor != 0 => Err(mismatch()),
        _ => Ok(rule.symbols().div(size, Extent::Known(factor))),
    };
    let area = side.saturating_mul(side);
    let sizes = match &*rule.node.op {
        "DepthToSpace" => [Ok(batch), over(channels, area), times(height, side), times(width, side)],
        _ => [Ok(batch), times(channels, area), over(height, side), over(width, side)],
    };
    sizes.into_iter().collect::<Result<_>>().map(Some)
}

pub fn range(rule: &Rule) -> Inferred {
    let [start, end, step] = [rule.arg(0)?, rule.arg(1)?, rule.arg(2)?];
    ensure!(step.as_float() != Some(0.0), operand, "a range's step is 0");
    let count = match (start.as_float(), end.as_float(), step.as_float(), end.contents().as_deref()) {
        (Some(start), Some(end), Some(step), _) => Extent::Known(((end - start) / step).ceil().max(0.0) as i64),
        (Some(0.0), _, Some(1.0), Some(&[end])) if rule.symbols().is_size(end) => end,
        _ => rule.g.fresh_size(),
    };
    Ok(Some(vec![count]))
}
