//! `Pad` in other ops, for the opsets and runtimes that do not support one of its forms.

use crate::lower::window::Border;
use crate::rewrite::prelude::*;

/// What a constant `Pad` pads with.
pub fn fill_of<'g>(pad: &Pad<'g>) -> Val<'g> {
    pad.fill().unwrap_or_else(|| pad.x().like(0))
}

/// A constant `Pad` as a `Concat` for each padded axis.
pub fn pad_by_concat<'g>(mut x: Val<'g>, pads: &[i64], fill: Val<'g>) -> Result<Val<'g>> {
    let g = x.graph();
    let (before, after) = pads.split_at(pads.len() / 2);
    for (axis, (&before, &after)) in before.iter().zip(after).enumerate() {
        if before < 0 || after < 0 {
            x = x.slice(axis as i64, before.min(0).saturating_neg(), if after < 0 { after } else { i64::MAX });
        }
        let dims = x.dims()?;
        let border = |width: i64| {
            (width > 0).then(|| g.fill(g.sizes(&[&dims[..axis], &[width.into()], &dims[axis + 1..]].concat()), fill))
        };
        x = g.concat(&[border(before), Some(x), border(after)].into_iter().flatten().collect::<Vec<_>>(), axis as i64);
    }
    Ok(x)
}

/// A `Pad` of any mode and any amounts as a `Gather` for each padded axis.
pub fn pad_by_gather<'g>(node: &Pad<'g>) -> Result<Val<'g>> {
    let pads = node.pads().elements()?;
    let (before, after) = pads.split_at(pads.len() / 2);
    let mut x = node.x();
    let mut frame = vec![Dim::Known(0); before.len()];
    let border = match node.mode() {
        Mode::Reflect => Border::Reflect,
        Mode::Edge => Border::Edge,
        // Once one cell of the fill frames the input, the rest repeats the edge.
        _ => {
            frame =
                before.iter().zip(after).map(|(one, other)| i64::from(!(one.is(0) && other.is(0))).into()).collect();
            x = x.pad(&frame, &frame, fill_of(node));
            Border::Edge
        }
    };
    for (axis, &framed) in frame.iter().enumerate() {
        x = border.extend(x, axis as i64, before[axis] - framed, after[axis] - framed)?;
    }
    Ok(x.assume_shape(node.result().shape()?))
}
