//! Replaces a new node by a value that exists or can be computed now. Always on: old opsets need the constants.

use std::sync::Arc;

use super::constants::TINY;
use super::evaluate::{Call, evaluate};
use super::node::Type;
use super::node_ref::NodeRef;
use super::ops::*;
use super::symbols::Extent;
use super::val::Val;
use super::weight::Weight;
use crate::ir::limits;
use crate::ir::tensor::Tensor;

/// A larger result stays a node, so that the file does not swell.
const LARGEST_RESULT: usize = 1 << 18;

pub fn fold<'g>(node: &NodeRef<'g>, ty: &Type, contents: Option<&[Extent]>) -> Option<Val<'g>> {
    let g = node.g;
    if let Some(same) = unchanged_input(node, ty) {
        return Some(same);
    }
    if let Some(values) =
        contents.and_then(|contents| contents.iter().map(|one| one.known()).collect::<Option<Vec<_>>>())
    {
        return Some(g.constant(Tensor::from_ints(ty.dtype, &ty.fixed_shape()?, values)));
    }
    if !node.operands().all(Val::is_stored) {
        return None;
    }
    let inputs = node.args();
    let shape = ty.fixed_shape()?;
    let call = Call { op: node.op, attrs: &node.attrs, dtype: ty.dtype, shape: &shape };
    if inputs.iter().flatten().any(|input| input.as_constant().is_none()) {
        let derivation = (node.op, node.inputs.clone(), node.attrs.clone());
        if let Some(&known) = g.derived_weights.borrow().get(&derivation) {
            return Some(g.val(known));
        }
        let weight =
            g.weight(Weight::derive(&call, inputs.iter().map(|input| input.and_then(Val::as_weight)).collect())?);
        g.derived_weights.borrow_mut().insert(derivation, weight.id());
        return Some(weight);
    }
    let constants: Vec<Option<Arc<Tensor>>> = inputs.iter().map(|input| input.and_then(Val::as_constant)).collect();
    let largest_input = constants.iter().flatten().map(|constant| constant.len()).max()?;
    let elements: usize = shape.iter().product();
    let has_room = elements <= TINY || g.constant_elements.get() < limits::CONSTANT_ELEMENTS / 2;
    if elements > LARGEST_RESULT.max(largest_input) || !has_room {
        return None;
    }
    evaluate(&call, &constants.iter().map(Option::as_deref).collect::<Vec<_>>()).map(|tensor| g.constant(tensor))
}

/// The input that the node would give back as it is.
fn unchanged_input<'g>(node: &NodeRef<'g>, ty: &Type) -> Option<Val<'g>> {
    let x = node.optional(0)?;
    let keeps_type = |val: &Val| ty.shape.is_some() && val.ty() == *ty;
    let beside = |neutral: f64| node.each_order().find(|[x, y]| y.as_float() == Some(neutral) && keeps_type(x));
    let is_unchanged = match node.op {
        Identity => true,
        Concat | Sum | Min | Max => node.inputs.len() == 1,
        Cast | Reshape | Expand | Tile | Flatten => keeps_type(&x),
        Transpose => node.view::<Transpose>()?.perm().is_sorted(),
        Slice => {
            let is_forward = |steps: Val| steps.as_ints().is_some_and(|steps| steps.iter().all(|&step| step > 0));
            keeps_type(&x) && node.view::<Slice>()?.steps().is_none_or(is_forward)
        }
        Pad => node.view::<Pad>()?.pads().as_ints()?.iter().all(|&pad| pad == 0),
        Mul | Div => return beside(1.0).map(|[x, _]| x),
        // In floats, -0.0 + 0.0 is 0.0.
        Add | Sub if ty.dtype.is_integer() => return beside(0.0).map(|[x, _]| x),
        Where => {
            let choice = node.view::<Where>()?;
            return Some(if x.as_int()? != 0 { choice.then() } else { choice.otherwise() }).filter(keeps_type);
        }
        _ => false,
    };
    is_unchanged.then_some(x)
}
