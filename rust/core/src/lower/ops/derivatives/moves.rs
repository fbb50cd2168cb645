//! The derivatives of the ops that move elements. Most follow from the op's ordinary lowering.

use Role::{Constant, Gradient, GradientAsInput, Input};

use super::reverse::{pull_back, sum_to, zeros_like};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "reshape_grad" => reshape;
    "reshape_double_grad" => reshape;
    "flatten_grad" => reshape;
    "squeeze_grad" => reshape;
    "unsqueeze_grad" => reshape;
    "transpose_grad" => transpose;
    "expand_grad" => expand;
    "expand_as_grad" => expand;
    "tile_grad" => with_settings;
    "repeat_interleave_grad" => with_settings;
    "meshgrid_grad" => with_settings;
    "broadcast_tensors_grad" => with_settings;
    "concat_grad" => with_settings;
    "stack_grad" => with_settings;
    "unstack_grad" => unstack;
    "slice_grad" => with_settings;
    "strided_slice_grad" => with_settings;
    "roll_grad" => with_settings;
    "diagonal_grad" => with_settings;
    "trace_grad" => with_settings;
    "pad_grad" => with_settings;
    "pad_double_grad" => |op| forward(op, op.operands.clone());
    "pad3d_grad" => with_settings;
    "pad3d_double_grad" => |op| forward(op, op.operands.clone());
    "tril_grad" => |op| forward(op, op.operands.clone());
    "triu_grad" => |op| forward(op, op.operands.clone());
    "gather_grad" => |op| by_forward(op, &[Input, Constant, Gradient, Constant]);
    "gather_nd_grad" => with_indices;
    "index_select_grad" => with_indices;
    "index_sample_grad" => with_indices;
    "take_along_axis_grad" => with_indices;
    "masked_select_grad" => with_indices;
    "set_value_grad" => |op| op.tensors::<1>(), "as in Paddle's kernel, what was overwritten keeps its gradient";
    "set_value_with_tensor_grad" => |op| by_forward(op, &[Input, GradientAsInput, Constant, Constant, Constant]);
    "scatter_grad" => scatter;
    "scatter_nd_add_grad" => scatter;
    "index_add_grad" => scatter;
};

/// What an operand of a `_grad` op was to the forward op. Those that it took keep their order.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// An operand whose gradient is a result.
    Input,
    Constant,
    Output,
    Gradient,
    /// The forward op writes into its first operand, which Paddle does not keep. The gradient has its shape, and the op
    /// is linear, so the gradient can stand in for it.
    GradientAsInput,
}

/// The first result of the op that this one differentiates.
pub fn forward<'g>(op: &Op<'g>, operands: Vec<Item<'g>>) -> Result<Item<'g>> {
    let name =
        ["_grad", "_double", "_triple"].into_iter().fold(op.name(), |name, suffix| name.trim_end_matches(suffix));
    Ok(op.lower_as(name, operands)?.into_iter().next().unwrap_or(Item::Absent))
}

fn members<'g>(item: &Item<'g>) -> Result<Vec<Option<Val<'g>>>> {
    if let Item::List(items) = item { items.iter().map(Item::optional).collect() } else { Ok(vec![item.optional()?]) }
}

/// A tensor or a list, as `like` is, from the next of `vals`.
fn shaped_like<'g>(like: &Item<'g>, vals: &mut impl Iterator<Item = Option<Val<'g>>>) -> Item<'g> {
    match like {
        Item::List(items) => Item::List(vals.take(items.len()).map(Item::from).collect()),
        _ => vals.next().flatten().into(),
    }
}

pub fn by_forward<'g>(op: &Op<'g>, roles: &[Role]) -> Result<Vec<Item<'g>>> {
    ensure!(
        op.operands.len() == roles.len(),
        operand,
        "the op has {} operands; expected {}",
        op.operands.len(),
        roles.len()
    );
    let mut arguments = Vec::new();
    let mut seeds = Vec::new();
    for (&role, operand) in roles.iter().zip(&op.operands) {
        match role {
            Input | Constant => arguments.push((role, operand)),
            GradientAsInput => arguments.insert(0, (Input, operand)),
            Gradient | Role::Output => {}
        }
        if matches!(role, Gradient | GradientAsInput) {
            seeds = members(operand)?;
        }
    }
    let varied: Vec<_> = arguments.iter().filter(|(role, _)| *role == Input).map(|(_, operand)| *operand).collect();
    let inputs = varied.iter().copied().map(members).collect::<Result<Vec<_>>>()?.concat();
    let gradients = pull_back(op.g, &inputs, &seeds, |inputs| {
        let mut inputs = inputs.iter().copied();
        let operand = |&(role, item): &(Role, &Item<'g>)| {
            if role == Input { shaped_like(item, &mut inputs) } else { item.clone() }
        };
        members(&forward(op, arguments.iter().map(operand).collect())?)
    })?;
    let mut gradients =
        gradients.into_iter().zip(inputs).map(|(gradient, input)| gradient.or_else(|| input.map(zeros_like)));
    Ok(varied.into_iter().map(|operand| shaped_like(operand, &mut gradients)).collect())
}

/// The input and the gradient come first, and then whatever else the forward op took.
fn with_settings<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let mut roles = vec![Input, Gradient];
    roles.resize(op.operand_count().max(2), Constant);
    by_forward(op, &roles)
}

fn with_indices<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_forward(op, &[Input, Constant, Gradient])
}

fn scatter<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_forward(op, &[Constant, Input, GradientAsInput])
}

/// The first two operands, which give the shape and the gradient.
fn input_and_gradient<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [x, gradient, ..] = &op.operands[..] else { return Err(Problem::operand("the op lacks an operand")) };
    Ok([x.tensor()?, gradient.tensor()?])
}

fn reshape<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, gradient] = input_and_gradient(op)?;
    Ok(reshaped(gradient, &x.dims()?))
}

fn expand<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["target_shape"]);
    let [x, gradient] = input_and_gradient(op)?;
    sum_to(gradient, x)
}

fn transpose<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [gradient] = op.tensors()?;
    let order = op.attr::<Vec<i64>>("perm")?.into_iter().map(|axis| Ok(gradient.axis(axis)? as i64));
    let [_, back] = to_front(&order.collect::<Result<Vec<_>>>()?, gradient.rank()?);
    Ok(gradient.transpose(&back))
}

fn unstack<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    op.lower_as("stack", op.operands.clone())
}
