//! What the rules for convolutions and pools share.

use crate::lower::window::{Slide, falls_short, same_padding};
use crate::rewrite::prelude::*;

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
    let reaches = reaches(node);
    let strides = node.strides();
    let one = |axis: usize| {
        let size = node.x().dim(axis as i64 + 2)?;
        let kernel = reaches[axis].into();
        let stride = strides[axis];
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
