//! `Pad` in its plainest form.

use crate::legalize::padding::{fill_of, pad_by_concat, pad_by_gather};
use crate::rewrite::prelude::*;

/// Writes any `Pad` but one that adds zeros as joins or gathers.
pub fn plain_pad(pad: Pad) -> Planned {
    let pads = pad.pads().as_ints().ok_or(Skip("the pads are computed at run time"))?;
    if pad.mode() != Mode::Constant {
        return plan(move || pad_by_gather(&pad));
    }
    let is_plain = pad.fill().is_none_or(|fill| fill.as_float() == Some(0.0)) && pads.iter().all(|&pad| pad >= 0);
    require(!is_plain, "it only adds zeros")?;
    plan(move || pad_by_concat(pad.x(), &pads, fill_of(&pad)))
}

/// Writes negative padding as slices.
pub fn crop_by_slice(pad: Pad) -> Planned {
    let pads =
        pad.pads().as_ints().filter(|pads| pads.iter().any(|&pad| pad < 0)).ok_or(Skip("the Pad does not crop"))?;
    plan(move || {
        let (before, after) = pads.split_at(pads.len() / 2);
        let mut x = pad.x();
        for (axis, (&before, &after)) in (0..).zip(before.iter().zip(after)) {
            x = x.slice(axis, before.min(0).saturating_neg(), if after < 0 { after } else { i64::MAX });
        }
        let grown = pad.g.ints(&Vec::from_iter(pads.iter().map(|&pad| pad.max(0))));
        Ok(pad.rebuild([x, grown, fill_of(&pad)]).emit())
    })
}

/// Writes a `Pad` of the first axis as joins.
pub fn pad_batch_by_concat(pad: Pad) -> Planned {
    let pads_batch = |pads: &Vec<i64>| pads.len() > 2 && (pads[0] > 0 || pads[pads.len() / 2] > 0);
    let pads = pad.pads().as_ints().filter(|pads| pads_batch(pads) && pad.mode() == Mode::Constant);
    let pads = pads.ok_or(Skip("the first of several axes is not filled"))?;
    plan(move || pad_by_concat(pad.x(), &pads, fill_of(&pad)))
}
