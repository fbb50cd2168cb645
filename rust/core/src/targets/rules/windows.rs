//! Padding in its plainest form, and what the rules for convolutions and pools share.

use crate::legalize::padding::{fill_of, pad_by_concat, pad_by_gather};
use crate::lower::window::{Slide, falls_short, same_padding};
use crate::rewrite::prelude::*;

pub fn plain_pad(pad: Pad) -> Planned {
    let pads = pad.pads().as_ints().ok_or(Skip("the pads are computed at run time"))?;
    if pad.mode() != Mode::Constant {
        return plan(move || pad_by_gather(&pad));
    }
    let is_plain = pad.fill().is_none_or(|fill| fill.as_float() == Some(0.0)) && pads.iter().all(|&pad| pad >= 0);
    require(!is_plain, "it only adds zeros")?;
    plan(move || pad_by_concat(pad.x(), &pads, fill_of(&pad)))
}

/// The cells from each window's first to its last.
fn reaches(node: &Window) -> Vec<i64> {
    let dilations = node.dilations().into_iter().flatten().chain(std::iter::repeat(1));
    node.kernel_shape().into_iter().zip(dilations).map(|(size, step)| (size - 1) * step + 1).collect()
}

/// Whether the padding depends on the input's size, or must, to fill the kernel at any size.
pub fn pads_by_size(node: &Window) -> bool {
    let (Some(pads), reaches, strides) = (node.pads(), reaches(node), node.strides()) else { return true };
    (0..reaches.len()).any(|axis| {
        let spare = reaches[axis] - pads[axis] - pads[axis + reaches.len()];
        node.x().known_size(axis as i64 + 2).is_err() && falls_short(strides[axis], Some(spare))
    })
}

pub fn slides<'g>(node: &Window<'g>) -> Result<Vec<Slide<'g>>> {
    let (reaches, strides) = (reaches(node), node.strides());
    let one = |axis: usize| {
        let (size, kernel, stride) = (node.x().dim(axis as i64 + 2)?, reaches[axis].into(), strides[axis]);
        let stated = |pads: Vec<i64>| (pads[axis].into(), pads[axis + reaches.len()].into());
        let (before, after) = node.pads().map_or_else(|| same_padding(size, kernel, stride), stated);
        Ok(Slide { size, kernel, stride, before, after })
    };
    (0..reaches.len()).map(one).collect()
}

/// The node's attributes, for an input that is padded already.
pub fn unpadded(node: &Window) -> Attrs {
    node.attrs.clone().without(key::auto_pad).without(key::output_padding).pads(vec![0; 2 * node.strides().len()])
}

/// An `op` that gives the same as `node`.
pub fn in_place_of<'g>(
    node: &NodeRef<'g>,
    op: OpType,
    inputs: impl IntoIterator<Item = Val<'g>>,
    attrs: &Attrs,
) -> Val<'g> {
    node.g.node(op, inputs).attrs(attrs).typed([node.result().ty()]).emit()
}
