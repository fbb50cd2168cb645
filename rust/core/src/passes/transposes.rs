//! Cancels the transposes between NHWC layers, by moving each one down until it meets its inverse.

use super::{Checked, Skip, require};
use crate::graph::{NodeRef, Val};

/// Ops that treat every position alike.
const ELEMENTWISE: &[&str] = &[
    "Abs",
    "Add",
    "Cast",
    "Celu",
    "Clip",
    "Div",
    "Elu",
    "Erf",
    "Exp",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Log",
    "Max",
    "Min",
    "Mish",
    "Mul",
    "Neg",
    "Pow",
    "PRelu",
    "Reciprocal",
    "Relu",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Sqrt",
    "Sub",
    "Sum",
    "Tanh",
];

/// The tensor that a value is a transpose of, and the permutation.
fn untransposed(val: Val) -> Option<(Val, Vec<i64>)> {
    val.made_by("Transpose").and_then(|node| Some((node.arg(0), node.attrs.ints("perm")?.to_vec())))
}

pub fn check_pair<'g>(node: &NodeRef<'g>) -> Checked<(Val<'g>, Vec<i64>)> {
    let outer = node.attrs.ints("perm").filter(|_| node.op == "Transpose");
    let (outer, (x, inner)) =
        outer.and_then(|outer| Some((outer, untransposed(node.arg(0))?))).ok_or(Skip("not two transposes"))?;
    Ok((x, outer.iter().map(|&axis| inner[axis as usize]).collect()))
}

pub fn join((x, permutation): (Val, Vec<i64>)) -> Val {
    x.transpose(&permutation)
}

pub struct Sink<'g> {
    node: NodeRef<'g>,
    rank: usize,
}

/// The tensor with its channels first, if `val` is that tensor with them moved last.
fn channels_first(val: Val) -> Option<Val> {
    let (x, permutation) = untransposed(val)?;
    let rank = permutation.len() as i64;
    (rank >= 4 && permutation.into_iter().eq([0].into_iter().chain(2..rank).chain([1]))).then_some(x)
}

pub fn check_sink<'g>(node: &NodeRef<'g>) -> Checked<Sink<'g>> {
    let source = node
        .inputs
        .iter()
        .flatten()
        .find_map(|&id| channels_first(node.g.val(id)))
        .ok_or(Skip("no input has its channels moved last"))?;
    let rank = source.rank().map_err(|_| Skip("the rank is unknown"))?;
    let can_follow = |val: &Val| {
        channels_first(*val).is_some_and(|x| x.rank().ok() == Some(rank))
            || (val.is_stored() && val.rank().is_ok_and(|own| own <= rank))
    };
    match &*node.op {
        op if op == "Concat" || ELEMENTWISE.contains(&op) => {
            require(node.args().iter().flatten().all(can_follow), "another input would need a transpose")?
        }
        "Pad" => require(node.arg(1).as_ints().is_some(), "the axes are computed at run time")?,
        "ReduceMean" | "ReduceMax" if node.attrs.flag("keepdims") => {
            require(node.arg(1).as_ints().is_some(), "the axes are computed at run time")?
        }
        "Slice" => {
            require(node.arg(3).as_ints().is_some(), "the axes are computed at run time")?;
            require(node.arg(0).uses() == 1, "each slice would get a transpose of its own")?;
        }
        _ => return Err(Skip("the op depends on the layout")),
    }
    Ok(Sink { node: node.clone(), rank })
}

pub fn sink(Sink { node, rank }: Sink) -> Val {
    let g = node.g;
    let to_last: Vec<i64> = [0].into_iter().chain(2..rank as i64).chain([1]).collect();
    let to_first: Vec<i64> = [0, rank as i64 - 1].into_iter().chain(1..rank as i64 - 1).collect();
    let source_axis = |axis: i64| to_last[axis.rem_euclid(rank as i64) as usize];
    let moved = |val| match (channels_first(val), val.rank()) {
        (Some(x), _) => x,
        (None, Ok(own @ 1..)) => val.unsqueeze(&(0..(rank - own) as i64).collect::<Vec<_>>()).transpose(&to_first),
        _ => val,
    };
    let mut inputs = node.args();
    let constant = |at: usize| node.arg(at).as_ints().unwrap_or_default();
    let tensors = match &*node.op {
        "Pad" => {
            inputs[1] = Some(
                g.ints(
                    &constant(1)
                        .chunks(rank)
                        .flat_map(|pads| to_first.iter().map(|&axis| pads[axis as usize]))
                        .collect::<Vec<_>>(),
                ),
            );
            1
        }
        "Slice" | "ReduceMean" | "ReduceMax" => {
            let at = if node.op == "Slice" { 3 } else { 1 };
            inputs[at] = Some(g.ints(&constant(at).into_iter().map(source_axis).collect::<Vec<_>>()));
            1
        }
        _ => inputs.len(),
    };
    inputs[..tensors].iter_mut().flatten().for_each(|input| *input = moved(*input));
    let rebuilt = node.rebuild(inputs);
    match node.attrs.int("axis") {
        Some(axis) => rebuilt.attr("axis", source_axis(axis)),
        None => rebuilt,
    }
    .emit()
    .transpose(&to_last)
}
