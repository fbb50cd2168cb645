//! The type and shape of each node's results, by ONNX's rules. Paddle's recorded dims can be false, and are not used.

mod layout;
mod products;
mod selection;
mod sizes;
mod windows;

use super::arena::Graph;
use super::node::Type;
use super::node_ref::{NodeRef, View};
use super::ops::*;
use super::ranks::Ranks;
use super::symbols::Extent;
use super::table::op_table;
use crate::ir::limits;
use crate::ir::tensor::DType;
use crate::problem::{Code, Problem, Result, ensure};
use sizes::{Inferred, ranked, sizes_in};

type Types = Result<Vec<Type>>;

macro_rules! dispatch {
    ($($form:ident $operands:tt $attributes:tt [$($op:ident: $rule:ident $(($shape:path))?, $traits:expr, $fold:expr;)+])+) => {
        pub fn infer(node: &NodeRef) -> Types {
            match node.op {
                $($(OpType::$op => $rule(&as_form(node)? $(, $shape)?),)+)+
            }
        }

        /// Whether the op has no shape rule, so that each node must state its types.
        pub fn is_stated(op: OpType) -> bool {
            match op {
                $($(OpType::$op => stringify!($rule) == stringify!(stated),)+)+
            }
        }
    };
}

op_table!(dispatch);

fn as_form<'g, V: View<'g>>(node: &NodeRef<'g>) -> Result<V> {
    node.view().ok_or_else(|| unknown(node, "has the shape rule of another form"))
}

fn unknown(node: &NodeRef, why: &str) -> Problem {
    Problem::new(Code::Internal, format!("{} {why}", node.op))
}

/// A number that is some tensor's size is not negative, if the tensor is sure to be made. In a block that may never
/// run, that says nothing of the number, so the size becomes the larger of it and 0.
pub fn check_type(g: &Graph, ty: &mut Type) -> Result<()> {
    let Some(shape) = &mut ty.shape else { return Ok(()) };
    limits::within(shape.len(), limits::RANK, "a tensor's rank")?;
    let mut symbols = g.symbols();
    if g.is_nested() && !shape.iter().all(|&extent| symbols.is_size(extent)) {
        let as_size = |&size: &Extent| if size.known().is_some() { size } else { symbols.max(size, Extent::Known(0)) };
        *shape = shape.iter().map(as_size).collect();
    }
    let mut elements = 1i64;
    for &extent in shape.iter() {
        symbols.declare_size(extent);
        ensure!(symbols.is_size(extent), shape, "the result would have the shape {}", symbols.describe(shape));
        elements = elements.saturating_mul(extent.known().unwrap_or(1).max(1));
    }
    limits::within(elements, limits::ELEMENTS, "the number of elements in a tensor").map(drop)
}

fn tensor(dtype: DType, shape: Option<Vec<Extent>>) -> Type {
    shape.map_or(Type::unranked(dtype), |shape| Type::tensor(dtype, shape))
}

/// The one type of the operands from `first` on.
fn common_dtype(node: &NodeRef, first: usize) -> Result<DType> {
    let dtype = node.arg(first).dtype();
    match node.operands().skip(first).find(|operand| operand.dtype() != dtype) {
        Some(other) => Err(Problem::operand(format!("operands of {dtype} and {} do not mix", other.dtype()))),
        None => Ok(dtype),
    }
}

fn named(node: &NodeRef, dtype: Option<DType>) -> Result<DType> {
    dtype.ok_or_else(|| unknown(node, "names no element type"))
}

/// The first operand's element type, and the shape that `rule` gives.
fn same_dtype<'g, V: View<'g>>(node: &NodeRef<'g>, rule: fn(&V) -> Inferred) -> Types {
    Ok(vec![tensor(node.x().dtype(), rule(&as_form(node)?)?)])
}

/// Likewise, where all operands must have one element type.
fn common<'g, V: View<'g>>(node: &NodeRef<'g>, rule: fn(&V) -> Inferred) -> Types {
    common_dtype(node, 0).and_then(|_| same_dtype(node, rule))
}

fn int64<'g, V: View<'g>>(node: &NodeRef<'g>, rule: fn(&V) -> Inferred) -> Types {
    Ok(vec![tensor(DType::I64, rule(&as_form(node)?)?)])
}

fn int8(node: &NodeRef) -> Types {
    Ok(vec![node.x().ty().with_dtype(DType::I8)])
}

fn with_indices<'g, V: View<'g>>(node: &NodeRef<'g>, rule: fn(&V) -> Inferred) -> Types {
    same_dtype(node, rule).map(|types| vec![types[0].clone(), types[0].with_dtype(DType::I64)])
}

fn broadcast(node: &NodeRef) -> Inferred {
    let mut shape = Vec::new();
    for operand in node.operands() {
        shape = node.g.broadcast(&shape, &ranked!(operand.ty().shape))?;
    }
    Ok(Some(shape))
}

fn scalar(_: &NodeRef) -> Inferred {
    Ok(Some(Vec::new()))
}

fn stated(node: &NodeRef) -> Types {
    Err(unknown(node, "has no shape rule, and its node states no types"))
}

fn same(node: &NodeRef) -> Types {
    Ok(vec![node.x().ty()])
}

fn same_as(node: &NodeRef, dtype: DType) -> Types {
    Ok(vec![node.x().ty().with_dtype(dtype)])
}

fn test(node: &NodeRef) -> Types {
    same_as(node, DType::Bool)
}

fn cast(node: &NodeRef) -> Types {
    same_as(node, named(node, node.attrs.get(key::to))?)
}

fn cast_like(node: &CastLike) -> Types {
    same_as(node, node.like().dtype())
}

fn clip(node: &NodeRef) -> Types {
    same_as(node, common_dtype(node, 0)?)
}

/// The other operands broadcast to the first.
fn scaled(node: &NodeRef) -> Types {
    broadcast(node).and_then(|_| clip(node))
}

fn per_channel(node: &NodeRef) -> Types {
    windows::check_channels(node).and_then(|()| same(node))
}

fn matrices(node: &NodeRef) -> Types {
    ensure!(node.x().rank().unwrap_or(2) >= 2, shape, "the input is not a matrix, or a batch of them");
    same(node)
}

fn softmax(node: &AnySoftmax) -> Types {
    node.x().rank().map_or(Ok(0), |_| node.x().axis(node.axis())).and_then(|_| same(node))
}

fn comparison(node: &NodeRef) -> Types {
    common_dtype(node, 0).and_then(|_| Ok(vec![tensor(DType::Bool, broadcast(node)?)]))
}

fn choice(node: &Where) -> Types {
    let given = node.condition().dtype();
    ensure!(given == DType::Bool, operand, "a condition is {given}, not bool");
    Ok(vec![tensor(common_dtype(node, 1)?, broadcast(node)?)])
}

fn split(node: &Split) -> Types {
    Ok(layout::split(node)?.into_iter().map(|shape| tensor(node.x().dtype(), shape)).collect())
}

fn filled(node: &ConstantOfShape) -> Types {
    Ok(vec![tensor(named(node, node.value().map(|value| value.dtype()))?, sizes_in(node.sizes()))])
}

fn quantize(node: &Quantization) -> Types {
    same_as(node, node.zero_point().dtype())
}

fn dequantize(node: &Quantization) -> Types {
    same_as(node, node.scale().dtype())
}

fn drawn(node: &Random) -> Types {
    Ok(vec![tensor(named(node, node.dtype())?, Some(node.shape().into_iter().map(Extent::Known).collect()))])
}

fn drawn_like(node: &RandomLike) -> Types {
    same_as(node, node.dtype().unwrap_or(node.x().dtype()))
}

fn sequence(node: &NodeRef) -> Types {
    let dtype = node.attrs.get(key::dtype).map_or_else(|| common_dtype(node, 0), Ok)?;
    let ranks = node.operands().fold(Ranks::NONE, |ranks, element| ranks.or(element.ty().ranks));
    Ok(vec![Type { ranks, ..Type::sequence(dtype) }])
}

fn inserted(node: &SequenceInsert) -> Types {
    let sequence = node.sequence().ty();
    Ok(vec![Type { ranks: sequence.ranks.or(node.element().ty().ranks), ..sequence }])
}

/// One element of a sequence, or all of them joined.
fn from_sequence(node: &NodeRef) -> Types {
    let sequence = node.x().ty();
    let stacks = node.attrs.get(key::new_axis) == Some(true);
    let ranks = if stacks { sequence.ranks.with_one_more_axis() } else { sequence.ranks };
    Ok(vec![match ranks.listed().as_deref() {
        Some(&[rank]) => Type::tensor(sequence.dtype, Vec::from_iter((0..rank).map(|_| node.g.fresh_size()))),
        _ => Type { ranks, ..Type::unranked(sequence.dtype) },
    }])
}
