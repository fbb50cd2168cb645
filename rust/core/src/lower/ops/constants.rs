//! Tensors made from attributes and sizes.

use crate::lower::prelude::*;
use crate::paddle::Attribute;

pub const OPS: &[Row] = rows! {
    "full" => full;
    "full_int_array" => full_int_array;
    "assign_value" => |op| assigned(op, op.attr("dtype")?);
    "shape" => |op| shape(op, DType::I32);
    "shape64" => |op| shape(op, DType::I64);
};

/// Integers stay integers, since an f64 cannot hold every int64.
fn literal(dtype: DType, shape: &[usize], values: &[&Attribute]) -> Result<Tensor> {
    let as_int = |value: &&Attribute| match value {
        Attribute::Int(value) => Some(*value),
        Attribute::Bool(value) => Some((*value).into()),
        _ => None,
    };
    let as_float = |value: &&Attribute| {
        if let Attribute::Float(value) = value { Some(*value) } else { as_int(value).map(|value| value as f64) }
    };
    if dtype.complex_part().is_some() {
        return Err(Problem::unsupported("a complex constant is not converted"));
    }
    if let Some(ints) = values.iter().map(as_int).collect::<Option<Vec<_>>>() {
        return Ok(Tensor::from_ints(dtype, shape, ints));
    }
    let floats = values.iter().map(as_float).collect::<Option<Vec<_>>>();
    Ok(Tensor::from_floats(
        dtype,
        shape,
        floats.ok_or_else(|| Problem::attribute("a constant's value is not a number"))?,
    ))
}

fn full<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let value = op.g.constant(literal(op.attr("dtype")?, &[], &[op.attr("value")?])?);
    Ok(op.g.fill(op.g.ints(&op.attr::<Vec<i64>>("shape")?), value))
}

fn full_int_array<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    Ok(op.g.ints(&op.attr::<Vec<i64>>("value")?).cast(op.attr("dtype")?))
}

/// The constant that the attributes `shape` and `values` hold.
pub fn assigned<'g>(op: &Op<'g>, dtype: DType) -> Result<Val<'g>> {
    let shape = op.attr::<Vec<i64>>("shape")?.into_iter().map(usize::try_from).collect::<Result<Vec<_>, _>>();
    let shape = shape.map_err(|_| Problem::attribute("`shape` has a negative size"))?;
    Ok(op.g.constant(literal(dtype, &shape, &op.attr::<Vec<_>>("values")?)?))
}

fn shape<'g>(op: &Op<'g>, dtype: DType) -> Result<Val<'g>> {
    let sizes = match op.operands()? {
        [Item::Complex(pairs)] => pairs.shape_tensor().slice(0, 0, Dim::Known(-1)),
        [x] => x.tensor()?.shape_tensor(),
    };
    Ok(sizes.cast(dtype))
}
