//! The ops that make, move or add up complex elements. Their real lowering runs once for each part.

use super::complex::{Parts, arithmetic, is_complex, real_result};
use crate::lower::op::Lowering;
use crate::lower::prelude::*;
use crate::lower::row::call;
use crate::paddle::Attribute;

/// The operands that hold elements. The others hold indices, masks and sizes.
fn element_operands(name: &str) -> Option<&'static [usize]> {
    Some(match name {
        "add_n"
        | "broadcast_tensors"
        | "channel_shuffle"
        | "crop"
        | "cumsum"
        | "diag"
        | "diag_embed"
        | "diagonal"
        | "fill_diagonal"
        | "fold"
        | "frame"
        | "full_with_tensor"
        | "index_sample"
        | "index_select_strided"
        | "masked_select"
        | "mean"
        | "mean_all"
        | "meshgrid"
        | "multiplex"
        | "overlap_add"
        | "pad3d"
        | "pixel_shuffle"
        | "pixel_unshuffle"
        | "repeat_interleave"
        | "repeat_interleave_with_tensor_index"
        | "roll"
        | "shuffle_channel"
        | "sum"
        | "take_along_axis"
        | "temporal_shift"
        | "trace"
        | "tril"
        | "triu"
        | "unfold" => &[0],
        "fill" | "fill_diagonal_tensor" | "full_like" | "pad" | "set_value_with_tensor" => &[0, 1],
        "index_add" | "index_put" | "masked_fill" | "put_along_axis" | "scatter" | "scatter_nd_add" => &[0, 2],
        "embedding" => &[1],
        "where" => &[1, 2],
        _ => return None,
    })
}

/// The lowering that takes the place of an op's own when it computes with complex numbers. The commonest ops that
/// move elements handle them themselves.
pub fn complex_lowering(op: &Op) -> Option<Lowering> {
    let makes_complex = op.result_dtype(0).is_ok_and(|dtype| dtype.complex_part().is_some());
    if !makes_complex && !op.operands.iter().any(is_complex) {
        return None;
    }
    arithmetic(op.name()).or_else(|| by_parts(op.name()))
}

fn by_parts(name: &str) -> Option<Lowering> {
    Some(match name {
        "full" => |op| call(op, full),
        "assign_value" => |op| call(op, |op| assigned(op, part_dtype(op)?)),
        "set_value" => |op| call(op, set_value),
        "empty" | "empty_like" | "eye" | "full_batch_size_like" => |op| call(op, without_imaginary_part),
        _ => return element_operands(name).map(|_| (|op| call(op, on_each_part)) as Lowering),
    })
}

/// The same tensor or list, with one part of each member.
fn part_of<'g>(item: &Item<'g>, pick: &impl Fn(Parts<'g>) -> Val<'g>) -> Result<Item<'g>> {
    Ok(match item {
        Item::List(members) => Item::List(members.iter().map(|member| part_of(member, pick)).collect::<Result<_>>()?),
        _ => pick(Parts::of(item)?).into(),
    })
}

fn joined<'g>(real: &Item<'g>, imaginary: &Item<'g>) -> Result<Item<'g>> {
    if let (Item::List(reals), Item::List(imaginaries)) = (real, imaginary) {
        let members = reals.iter().zip(imaginaries.iter()).map(|(real, imaginary)| joined(real, imaginary));
        return Ok(Item::List(members.collect::<Result<_>>()?));
    }
    Ok(Parts { real: real.tensor()?, imaginary: imaginary.tensor()? }.joined())
}

fn on_each_part<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let is_linear = op.optional_attr::<&str>("reduce")?.is_none_or(|how| matches!(how, "assign" | "add"));
    ensure!(is_linear, unsupported, "this reduction is not converted for complex numbers");
    let elements = element_operands(op.name()).unwrap_or_default();
    let lowered = |pick: &dyn Fn(Parts<'g>) -> Val<'g>| {
        let operand =
            |(position, item)| if elements.contains(&position) { part_of(item, &pick) } else { Ok(Item::clone(item)) };
        let operands = op.operands.iter().enumerate().map(operand).collect::<Result<_>>()?;
        Result::<_>::Ok(op.lower_on(operands)?.into_iter().next().unwrap_or(Item::Absent))
    };
    let real = lowered(&|parts| parts.real)?;
    // Such as `full_like` of a complex tensor, with a real type.
    if op.result_dtype(0).is_ok_and(|dtype| dtype.complex_part().is_none()) {
        return Ok(real);
    }
    let mut imaginary = lowered(&|parts| parts.imaginary)?;
    // A filler among the attributes is real, so it must leave the imaginary part again.
    let fillers = ["value", "pad_value", "padding_value"].map(|name| op.optional_attr::<f64>(name));
    if fillers.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().any(|filler| filler != 0.0) {
        let zeros = lowered(&|parts| op.g.fill(parts.real.shape_tensor(), parts.real.like(0.0)))?;
        imaginary = zeros.tensor()?.equal(0.0).select(imaginary.tensor()?, 0.0).into();
    }
    joined(&real, &imaginary)
}

fn without_imaginary_part<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let real_operand =
        |item: &Item<'g>| if is_complex(item) { part_of(item, &|parts| parts.real) } else { Ok(item.clone()) };
    let real = real_result(op, op.operands.iter().map(real_operand).collect::<Result<_>>()?)?;
    let is_real = op.result_dtype(0)?.complex_part().is_none();
    Ok(if is_real { real.into() } else { Parts::of(&real.into())?.joined() })
}

fn part_dtype(op: &Op) -> Result<DType> {
    op.ignore(&["dtype"]);
    op.result_dtype(0)?.complex_part().ok_or_else(|| Problem::operand("the result is not complex"))
}

/// A real number, or a list of the two parts.
fn number(value: &Attribute) -> Result<[f64; 2]> {
    let parts = match value {
        Attribute::List(parts) if parts.len() == 2 => parts[0].as_float().zip(parts[1].as_float()),
        _ => value.as_float().zip(Some(0.0)),
    };
    parts.map(Into::into).ok_or_else(|| Problem::attribute("a constant's value is not a number"))
}

fn full<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let value = op.g.vector(part_dtype(op)?, &number(op.attr("value")?)?);
    let shape = [op.attr::<Vec<i64>>("shape")?, vec![2]].concat();
    Ok(Item::Complex(value.expand(op.g.ints(&shape))))
}

/// The constant that the attributes `shape` and `values` hold.
fn assigned<'g>(op: &Op<'g>, dtype: DType) -> Result<Item<'g>> {
    let numbers = op.attr::<Vec<&Attribute>>("values")?.into_iter().map(number).collect::<Result<Vec<_>>>()?;
    let shape = [op.attr::<Vec<i64>>("shape")?, vec![2]].concat();
    Ok(Item::Complex(op.g.vector(dtype, numbers.as_flattened()).reshape(&shape)))
}

fn set_value<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, starts, ends, steps] = op.operands()?;
    let x = Parts::of(x)?;
    let value = Parts::of(&assigned(op, x.real.dtype())?)?;
    let write = |into: Val<'g>, value: Val<'g>| {
        let operands = vec![into.into(), value.into(), starts.clone(), ends.clone(), steps.clone()];
        op.lower_as("set_value_with_tensor", operands)?.first().unwrap_or(&Item::Absent).tensor()
    };
    Ok(Parts { real: write(x.real, value.real)?, imaginary: write(x.imaginary, value.imaginary)? }.joined())
}
