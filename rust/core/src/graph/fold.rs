//! Replaces a new node by a value that exists or can be computed now. Always on: old opsets need the constants.

use std::borrow::Cow;
use std::sync::Arc;

use super::evaluate::{Call, evaluate};
use super::{Attrs, Extent, Graph, Node, Type, Val, ValueId, Weight};
use crate::limits;
use crate::tensor::Tensor;

/// A larger result stays a node, so that the file does not swell.
const LARGEST_RESULT: usize = 1 << 18;
/// Such a result is folded however much has been folded before.
pub const TINY: usize = 64;

pub type Derivation = (Cow<'static, str>, Vec<Option<ValueId>>, Attrs);

pub fn fold<'g>(g: &'g Graph, node: &Node, ty: &Type, contents: Option<&[Extent]>) -> Option<Val<'g>> {
    let inputs: Vec<Option<Val>> = node.inputs.iter().map(|input| input.map(|id| g.val(id))).collect();
    if let Some(same) = unchanged_input(node, &inputs, ty) {
        return Some(same);
    }
    if let Some(values) =
        contents.and_then(|contents| contents.iter().map(|one| one.known()).collect::<Option<Vec<_>>>())
    {
        return Some(g.constant(Tensor::from_ints(ty.dtype, &ty.fixed_shape()?, values)));
    }
    if !inputs.iter().flatten().all(|input| input.is_stored()) {
        return None;
    }
    let shape = ty.fixed_shape()?;
    let call = Call { op: &node.op, attrs: &node.attrs, dtype: ty.dtype, shape: &shape };
    if inputs.iter().flatten().any(|input| input.as_constant().is_none()) {
        let derivation = (node.op.clone(), node.inputs.clone(), node.attrs.clone());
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
fn unchanged_input<'g>(node: &Node, inputs: &[Option<Val<'g>>], ty: &Type) -> Option<Val<'g>> {
    let input = |position: usize| inputs.get(position).copied().flatten();
    let x = input(0)?;
    let keeps_type = |val: Val| ty.shape.is_some() && val.ty() == *ty;
    let is = |val: Val, number: f64| val.as_float() == Some(number);
    let is_unchanged = match &*node.op {
        "Identity" => true,
        "Concat" | "Sum" | "Min" | "Max" => inputs.len() == 1,
        "Cast" | "Reshape" | "Expand" | "Tile" | "Flatten" => keeps_type(x),
        "Transpose" => node.attrs.ints("perm")?.is_sorted(),
        "Slice" => {
            keeps_type(x) && input(4).is_none_or(|steps| steps.as_ints().is_some_and(|s| s.iter().all(|&s| s > 0)))
        }
        "Pad" => input(1)?.as_ints()?.iter().all(|&pad| pad == 0),
        "Mul" if is(x, 1.0) && keeps_type(input(1)?) => return input(1),
        "Mul" | "Div" => is(input(1)?, 1.0) && keeps_type(x),
        // In floats, -0.0 + 0.0 is 0.0.
        "Add" if ty.dtype.is_integer() && is(x, 0.0) && keeps_type(input(1)?) => return input(1),
        "Add" | "Sub" => ty.dtype.is_integer() && is(input(1)?, 0.0) && keeps_type(x),
        "Where" => return input(if x.as_int()? != 0 { 1 } else { 2 }).filter(|&chosen| keeps_type(chosen)),
        _ => false,
    };
    is_unchanged.then_some(x)
}
