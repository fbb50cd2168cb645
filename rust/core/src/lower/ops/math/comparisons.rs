//! Ops that give or take truth values.

use super::operands::{all_axes, float_or, only, widened};
use super::reductions::all_over;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "equal" => equal;
    "not_equal" => |op| Ok(!equal(op)?);
    "less_than" => |op| compare(op, Less);
    "less_equal" => |op| compare(op, LessOrEqual);
    "greater_than" => |op| compare(op, Greater);
    "greater_equal" => |op| compare(op, GreaterOrEqual);
    "equal_all" => equal_all;
    "isclose" => isclose;
    "allclose" => |op| everywhere(isclose(op)?);
    "isnan" => |op| only(op).map(|x| if x.dtype().is_float() { x.apply(IsNaN) } else { filled(x, false) });
    "isinf" => |op| only(op).map(|x| if x.dtype().is_float() { x.apply(IsInf) } else { filled(x, false) });
    "isfinite" => isfinite;
    "logical_and" => |op| logical(op, And);
    "logical_or" => |op| logical(op, Or);
    "logical_xor" => |op| logical(op, Xor);
    "logical_not" => |op| Ok(!only(op)?.cast(DType::Bool));
    "where" => |op| op.tensors().map(|[condition, x, y]| condition.cast(DType::Bool).select(x, y));
    "masked_fill" => |op| op.tensors().map(|[x, mask, value]| mask.cast(DType::Bool).select(value.cast(x.dtype()), x));
};

fn compare<'g>(op: &Op<'g>, relation: OpType) -> Result<Val<'g>> {
    op.tensors().map(|[x, y]| x.with(relation, y))
}

fn equal<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.tensors().map(|[x, y]| are_equal(op, x, y))
}

/// Paddle takes floats for equal if they differ by less than a tolerance, which was larger in Paddle 1 and 2.
fn are_equal<'g>(op: &Op<'g>, x: Val<'g>, y: Val<'g>) -> Val<'g> {
    let tolerance: f64 = if op.is_of_older_format() { 1e-8 } else { 1e-15 };
    let (epsilon, bound) = match x.dtype() {
        DType::F64 => (f64::EPSILON, tolerance),
        DType::F32 if f64::from(tolerance as f32) < tolerance => {
            (f32::EPSILON.into(), (tolerance as f32).next_up().into())
        }
        DType::F32 => (f32::EPSILON.into(), tolerance),
        _ => return x.equal(y),
    };
    let is_constant_where = |holds: &dyn Fn(f64) -> bool| {
        [x, y].into_iter().filter_map(Val::as_constant).any(|constant| constant.floats().all(holds))
    };
    // The neighbours of a large number are further away than the tolerance.
    if is_constant_where(&|number| number.abs() * epsilon / 4.0 > tolerance) {
        return x.equal(y);
    }
    let difference = x - y;
    difference.guard(Hazards::FRACTION, x.equal(y), || {
        let is_near = difference.apply(Abs).less(bound);
        // The difference of two equal infinities is NaN.
        if is_constant_where(&f64::is_finite) { is_near } else { is_near.or(x.equal(y)) }
    })
}

fn logical<'g>(op: &Op<'g>, connective: OpType) -> Result<Val<'g>> {
    op.tensors().map(|[x, y]| x.cast(DType::Bool).with(connective, y.cast(DType::Bool)))
}

fn filled(x: Val, truth: bool) -> Val {
    x.graph().fill(x.shape_tensor(), x.graph().scalar(DType::Bool, truth.into()))
}

fn everywhere(holds: Val) -> Result<Val> {
    Ok(all_over(holds, &all_axes(holds)?, false))
}

fn isfinite<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let x = only(op)?;
    Ok(if x.dtype().is_float() { x.apply(Abs).less(f64::INFINITY) } else { filled(x, true) })
}

/// Tensors of different shapes are unequal, not an error.
fn equal_all<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?;
    if x.rank()? != y.rank()? {
        return Ok(op.g.scalar(DType::Bool, 0.0));
    }
    let x_flat = x.flatten();
    let y_flat = y.flatten();
    let shared = x_flat.dim(0)?.min(y_flat.dim(0)?);
    let same_elements = are_equal(op, x_flat.slice(0, 0, shared), y_flat.slice(0, 0, shared));
    everywhere(op.g.concat(&[x.shape_tensor().equal(y.shape_tensor()), same_elements], 0))
}

/// As in Paddle, every number is close to an infinite `y`, whose tolerance is infinite.
fn isclose<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y, relative, absolute] = op.operands()?;
    let [x, y] = [x.tensor()?, y.tensor()?].map(|operand| widened(float_or(operand, DType::F64)));
    let tolerance = absolute.scalar(DType::F64)? + relative.scalar(DType::F64)? * y.apply(Abs).cast(DType::F64);
    let distance = (x - y).apply(Abs);
    let tolerance = tolerance.cast(x.dtype());
    let is_close = x.equal(y).or(distance.at_most(tolerance + 1e-15));
    Ok(if op.attr("equal_nan")? { is_close.or(x.apply(IsNaN).and(y.apply(IsNaN))) } else { is_close })
}
