//! Ways of reading operands and attributes that the families in this folder share.

use crate::lower::prelude::*;
use crate::paddle::Attribute;

pub fn only<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.tensors().map(|[x]| x)
}

/// The operands in one type. They differ only where a record is false, or in Paddle 2's format. Paddle 3 then chooses
/// its kernel by the last operand.
pub fn promoted<'g, const N: usize>(op: &Op<'g>) -> Result<[Val<'g>; N]> {
    let operands = op.tensors()?;
    if operands.windows(2).all(|pair| pair[0].dtype() == pair[1].dtype()) {
        return Ok(operands);
    }
    let dtype = if op.is_of_older_format() { op.result_dtype(0)? } else { operands[N - 1].dtype() };
    Ok(operands.map(|x| x.cast(dtype)))
}

/// Integers and bools become `dtype`.
pub fn float_or(x: Val, dtype: DType) -> Val {
    if x.dtype().is_float() { x } else { x.cast(dtype) }
}

/// A numeric attribute as a constant of the type of `x`. An int64 keeps all its digits.
pub fn number_like<'g>(op: &Op<'g>, name: &str, x: Val<'g>) -> Result<Val<'g>> {
    Ok(match op.attr::<&Attribute>(name)? {
        Attribute::Int(value) => x.like(*value),
        Attribute::Bool(value) => x.like(i64::from(*value)),
        _ => x.like(op.attr::<f64>(name)?),
    })
}

/// Paddle's kernels compute half floats in float32.
pub fn widened(x: Val) -> Val {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.cast(DType::F32) } else { x }
}

pub fn all_axes(x: Val) -> Result<Vec<i64>> {
    Ok((0..x.rank()? as i64).collect())
}

/// A tensor and the axis that an op works along. Paddle lets rank 0 have the axes 0 and -1, and ONNX does not.
#[derive(Clone, Copy)]
pub struct Along<'g> {
    pub x: Val<'g>,
    /// Counted from the front.
    pub axis: i64,
    was_scalar: bool,
}

impl<'g> Along<'g> {
    pub fn new(x: Val<'g>, axis: i64) -> Result<Self> {
        let was_scalar = x.rank()? == 0;
        let x = if was_scalar { x.flatten() } else { x };
        Ok(Along { x, axis: x.axis(axis)? as i64, was_scalar })
    }

    /// From the only operand and the attribute `axis`.
    pub fn of(op: &Op<'g>) -> Result<Self> {
        Along::new(only(op)?, op.attr("axis")?)
    }

    pub fn size(self) -> Result<Dim<'g>> {
        self.x.dim(self.axis)
    }

    pub fn other_axes(self) -> Result<Vec<i64>> {
        Ok(all_axes(self.x)?.into_iter().filter(|&other| other != self.axis).collect())
    }

    /// `0, 1, ...` along the axis.
    pub fn positions(self) -> Result<Val<'g>> {
        Val::along_axis_of(self.x.graph().positions(self.size()?), self.x, self.axis)
    }

    /// A result in the rank that the operand had.
    pub fn restored(self, result: Val<'g>) -> Val<'g> {
        self.reduced(result, true)
    }

    /// A result with size 1 on the axis, which may be dropped.
    pub fn reduced(self, result: Val<'g>, keep: bool) -> Val<'g> {
        if keep && !self.was_scalar { result } else { result.squeeze(&[self.axis]) }
    }
}
