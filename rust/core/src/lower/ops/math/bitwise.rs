//! Ops on the bits of integers.

use super::arithmetic::floored_quotient;
use super::operands::only;
use crate::lower::prelude::*;

const NEWER_OPSET: &str = "integers need opset 18, unless one operand is made of bools";

pub const OPS: &[Row] = rows! {
    "bitwise_and" => |op| combine(op, And, BitwiseAnd), NEWER_OPSET;
    "bitwise_or" => |op| combine(op, Or, BitwiseOr), NEWER_OPSET;
    "bitwise_xor" => |op| combine(op, Xor, BitwiseXor), NEWER_OPSET;
    "bitwise_not" => |op| only(op).map(|x| if x.dtype() == DType::Bool { !x } else { x.like(-1) - x });
    "bitwise_left_shift" => left_shift;
    "bitwise_right_shift" => right_shift;
};

fn combine<'g>(op: &Op<'g>, on_bools: OpType, on_integers: OpType) -> Result<Val<'g>> {
    op.tensors().map(|[x, y]| x.with(if x.dtype() == DType::Bool { on_bools } else { on_integers }, y))
}

/// Shifts are products and quotients, since ONNX's `BitShift` takes no signed type.
struct Shift<'g> {
    x: Val<'g>,
    bits: i64,
    /// `bits` for every distance that is out of range.
    distance: Val<'g>,
}

impl<'g> Shift<'g> {
    fn of(op: &Op<'g>) -> Result<Self> {
        let [x, distance] = op.tensors()?;
        ensure!(x.dtype().is_integer(), operand, "{} has no bits to shift", x.dtype());
        let bits = x.dtype().bytes() as i64 * 8;
        let distance = distance.cast(DType::I64);
        Ok(Shift {
            x,
            bits,
            distance: distance.less(0).or(distance.greater(bits)).select(distance.like(bits), distance),
        })
    }

    /// For each distance, 2 to the power `exponent` of it, wrapped into `dtype`.
    fn power(&self, dtype: DType, exponent: impl Fn(i64) -> i64) -> Val<'g> {
        let powers = (0..=self.bits).map(|distance| 1i64.checked_shl(exponent(distance) as u32).unwrap_or(0));
        self.x.graph().constant(Tensor::from_ints(dtype, &[self.bits as usize + 1], powers)).gather(0, self.distance)
    }
}

fn left_shift<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["is_arithmetic"]);
    let shift = Shift::of(op)?;
    Ok(shift.x * shift.power(shift.x.dtype(), |distance| distance))
}

fn right_shift<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let shift = Shift::of(op)?;
    let x = shift.x.cast(DType::I64);
    // 2 to the 63 is no int64, so the longest shifts take two steps.
    let mut shifted = floored_quotient(x, shift.power(DType::I64, |distance| distance.min(62)));
    if shift.bits == 64 {
        shifted = floored_quotient(shifted, shift.power(DType::I64, |distance| (distance - 62).max(0)));
    }
    if !op.attr::<bool>("is_arithmetic")? {
        // Adding the bit above them carries the copies of the sign away.
        shifted = shifted + x.less(0).cast(DType::I64) * shift.power(DType::I64, |distance| shift.bits - distance);
    }
    Ok(shifted.cast(shift.x.dtype()))
}
