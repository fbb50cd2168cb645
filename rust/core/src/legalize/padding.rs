//! `Pad` in other ops, for the opsets and runtimes that lack one of its forms.

use crate::graph::{Change, Dim, NodeRef, Val};
use crate::problem::Result;
use crate::window::Border;

/// What a constant `Pad` pads with.
pub fn fill_of<'g>(pad: &NodeRef<'g>) -> Val<'g> {
    pad.optional(2).unwrap_or_else(|| pad.arg(0).like(0))
}

/// A constant `Pad` as a `Concat` for each padded axis.
pub fn pad_by_concat<'g>(node: &NodeRef<'g>, fill: Val<'g>) -> Result<Change<'g>> {
    let (g, mut x) = (node.g, node.arg(0));
    let Some(pads) = node.arg(1).as_ints() else { return Ok(Change::Keep) };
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
    Ok(x.into())
}

/// A `Pad` of any mode and any amounts as a `Gather` for each padded axis.
pub fn pad_by_gather<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let pads = node.arg(1).elements()?;
    let (before, after) = pads.split_at(pads.len() / 2);
    let (mut x, mut frame) = (node.arg(0), vec![Dim::Known(0); before.len()]);
    let border = match node.attrs.text("mode") {
        Some("reflect") => Border::Reflect,
        Some("edge") => Border::Edge,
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
    Ok(x.assume_shape(node.result().shape()?).into())
}
