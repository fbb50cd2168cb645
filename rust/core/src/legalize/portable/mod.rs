//! The portable profile: windows and padding in forms that every known runtime computes rightly.

mod convolutions;
mod pools;

pub use pools::is_pool;

use super::padding::{fill_of, pad_by_concat, pad_by_gather};
use crate::graph::{Attrs, Change, NodeRef, Val};
use crate::problem::Result;
use crate::window::{Slide, same_padding};

pub fn rewrite<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    match &*node.op {
        "Conv" => convolutions::plain_conv(node),
        "ConvTranspose" => convolutions::plain_conv_transpose(node),
        "MaxPool" | "AveragePool" if node.outputs.len() == 1 => pools::without_padding(node),
        "Pad" => plain_pad(node),
        _ => Ok(Change::Keep),
    }
}

/// ezkl pads only with zeros, and only outwards.
fn plain_pad<'g>(node: &NodeRef<'g>) -> Result<Change<'g>> {
    let Some(pads) = node.arg(1).as_ints() else { return Ok(Change::Keep) };
    if matches!(node.attrs.text("mode"), Some("reflect" | "edge")) {
        return pad_by_gather(node);
    }
    let fill = fill_of(node);
    let is_plain = fill.as_float() == Some(0.0) && pads.iter().all(|&pad| pad >= 0);
    if is_plain { Ok(Change::Keep) } else { pad_by_concat(node, fill) }
}

/// The windows of a node. With dilation, a slide's kernel is the window's whole reach.
fn slides<'g>(node: &NodeRef<'g>) -> Result<Vec<Slide<'g>>> {
    let (kernel, strides) =
        (node.attrs.needed("kernel_shape", Attrs::ints)?, node.attrs.needed("strides", Attrs::ints)?);
    let one = |axis: usize| {
        let reach = (kernel[axis] - 1) * node.attrs.ints("dilations").map_or(1, |steps| steps[axis]) + 1;
        let (size, stride) = (node.arg(0).dim(axis as i64 + 2)?, strides[axis]);
        let stated = |pads: &[i64]| (pads[axis].into(), pads[axis + kernel.len()].into());
        let (before, after) = node.attrs.ints("pads").map_or_else(|| same_padding(size, reach.into(), stride), stated);
        Ok(Slide { size, kernel: reach.into(), stride, before, after })
    };
    (0..kernel.len()).map(one).collect()
}

/// The node's attributes, for an input that is padded already.
fn unpadded(node: &NodeRef, axes: usize) -> Attrs {
    let mut attrs = node.attrs.clone();
    attrs.remove("auto_pad");
    attrs.remove("output_padding");
    attrs.set("pads", vec![0i64; 2 * axes]);
    attrs
}

/// An `op` that gives the same as `node`.
fn in_place_of<'g>(node: &NodeRef<'g>, op: &'static str, inputs: &[Val<'g>], attrs: &Attrs) -> Val<'g> {
    let inputs = inputs.iter().copied().chain(node.optional(2));
    node.g.node(op, inputs).attrs(attrs).typed([node.result().ty()]).emit()
}
