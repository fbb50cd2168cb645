//! Paddle's symmetric quantisation, as nodes.
//!
//! Paddle holds quantised values as floats. Where they fit int8 and their range is stored, they pass through
//! `QuantizeLinear` and `DequantizeLinear`, which is how runtimes recognise a quantised model. An activation with one
//! such range stays a single `FakeQuant` or `Quantize` until the precision is decided.

use super::ops::*;
use super::tensor::DType;
use super::val::Val;
use crate::problem::{Result, ensure};

#[derive(Clone, Copy)]
pub struct QuantParams<'g> {
    /// What `qmax` stands for, which Paddle calls the scale: a scalar, or a vector along `axis`.
    range: Val<'g>,
    axis: Option<i64>,
    qmax: f64,
}

impl<'g> QuantParams<'g> {
    pub fn new(x: Val<'g>, range: Val<'g>, axis: Option<i64>, qmax: f64) -> Result<Self> {
        ensure!(qmax >= 1.0, attribute, "the largest quantised value is {qmax}");
        let Some(axis) = axis else { return Ok(QuantParams { range: range.flatten().pick(0, 0), axis: None, qmax }) };
        Ok(QuantParams { range: range.flatten(), axis: Some(x.axis(axis)? as i64), qmax })
    }

    pub fn of(node: &FakeQuantizer<'g>) -> Self {
        QuantParams { range: node.range(), axis: None, qmax: node.qmax() as f64 }
    }

    /// The nearest quantised values, as int8 if they fit it. Rounding ties to even also reaches `-qmax - 1`.
    pub fn quantize(self, x: Val<'g>, rounding: Rounding) -> Result<Val<'g>> {
        if !self.fits_int8() || self.axis.is_some() || x.is_stored() {
            return self.quantize_in_onnx_ops(x, rounding);
        }
        Ok(x.graph().node(Quantize, [x, self.range]).qmax(self.qmax as i64).rounding(rounding).emit())
    }

    pub fn dequantize(self, quantized: Val<'g>) -> Result<Val<'g>> {
        let Some(first) = as_int8(quantized).and_then(Val::made_by::<FakeQuantizer>).filter(|first| self.undoes(first))
        else {
            return self.dequantize_in_onnx_ops(quantized);
        };
        Ok(first.g.node(FakeQuant, first.args()).attrs(&first.attrs).emit())
    }

    pub fn quantize_in_onnx_ops(self, x: Val<'g>, rounding: Rounding) -> Result<Val<'g>> {
        let range = self.range_beside(x)?;
        let per_unit = self.qmax * (1.0 / nonzero(range));
        let quantized = match rounding {
            Rounding::TiesToEven => (x * per_unit).apply(Round).clip(-self.qmax - 1.0, self.qmax),
            Rounding::TiesAway => (x.max(-range).min(range) * per_unit).round_ties_away(),
        };
        if !self.fits_int8() {
            return Ok(quantized);
        }
        if quantized.is_stored() {
            return Ok(quantized.cast(DType::I8));
        }
        let rounds_as_onnx = rounding == Rounding::TiesToEven && self.qmax == 127.0;
        let rounded = if rounds_as_onnx { x } else { quantized / per_unit };
        Ok(self.int8_node(QuantizeLinear, rounded, nonzero(self.range)))
    }

    pub fn dequantize_in_onnx_ops(self, quantized: Val<'g>) -> Result<Val<'g>> {
        Ok(match as_int8(quantized).filter(|_| self.fits_int8()) {
            Some(quantized) => self.int8_node(DequantizeLinear, quantized, self.range),
            None => quantized.cast(self.range.dtype()) * self.range_beside(quantized)? / self.qmax,
        })
    }

    fn undoes(self, first: &FakeQuantizer<'g>) -> bool {
        let is_same_range = || first.range().read().is_some_and(|range| Some(range) == self.range.read());
        let is_alike = self.fits_int8() && self.axis.is_none() && first.qmax() as f64 == self.qmax;
        is_alike && first.x().dtype() == DType::F32 && (first.range() == self.range || is_same_range())
    }

    fn range_beside(self, x: Val<'g>) -> Result<Val<'g>> {
        self.axis.map_or(Ok(self.range), |axis| self.range.along_axis_of(x, axis))
    }

    fn fits_int8(self) -> bool {
        let is_whole = self.qmax.fract() == 0.0;
        is_whole && self.qmax <= 127.0 && self.range.is_stored() && self.range.dtype() == DType::F32
    }

    fn int8_node(self, op: OpType, x: Val<'g>, range: Val<'g>) -> Val<'g> {
        let g = x.graph();
        let zero_point = g.fill(range.shape_tensor(), g.scalar(DType::I8, 0.0));
        let node = g.node(op, [x, range / self.qmax, zero_point]);
        if let Some(axis) = self.axis { node.axis(axis) } else { node }.emit()
    }
}

/// What Paddle divides by in place of a range of 0.
fn nonzero(range: Val) -> Val {
    let is_positive = range.read().is_some_and(|known| known.floats().all(|one| one > 1e-30));
    if is_positive { range } else { range.greater(1e-30).select(range, range + 1e-6) }
}

/// The same values as int8, if they are known to be such.
fn as_int8(quantized: Val) -> Option<Val> {
    let source =
        quantized.made_by::<Cast>().filter(|_| quantized.dtype().is_float()).map_or(quantized, |cast| cast.x());
    if source.dtype() == DType::I8 {
        return Some(source);
    }
    quantized.read_each(|_, element| (f64::from(element as i8) == element).then_some(()))?;
    Some(quantized.cast(DType::I8))
}
