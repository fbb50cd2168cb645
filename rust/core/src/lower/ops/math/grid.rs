//! The evenly spaced levels that a quantised tensor may take.
//!
//! Paddle holds levels as floats. Where they fit int8 and the scale is stored, they pass through `QuantizeLinear` and
//! `DequantizeLinear`, which is how runtimes recognise a quantised model.

use super::operands::{Along, all_axes};
use crate::lower::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    /// Also reaches one level below `-top`.
    TiesToEven,
    TiesAway,
}

#[derive(Clone, Copy)]
pub struct Grid<'g> {
    /// The value of the top level: a scalar, or a vector along `axis`.
    scale: Val<'g>,
    axis: Option<i64>,
    top: f64,
}

impl<'g> Grid<'g> {
    pub fn new(x: Val<'g>, scale: Val<'g>, axis: Option<i64>, top: f64) -> Result<Self> {
        ensure!(top >= 1.0, attribute, "the top level is {top}");
        let Some(axis) = axis else { return Ok(Grid { scale: scale.flatten().pick(0, 0), axis: None, top }) };
        Ok(Grid { scale: scale.flatten(), axis: Some(x.axis(axis)? as i64), top })
    }

    fn scale_beside(self, x: Val<'g>) -> Result<Val<'g>> {
        self.axis.map_or(Ok(self.scale), |axis| Val::along_axis_of(self.scale, x, axis))
    }

    fn fits_int8(self) -> bool {
        self.top <= 127.0 && self.scale.is_stored() && self.scale.dtype() == DType::F32
    }

    fn int8_node(self, node: OpType, x: Val<'g>, scale: Val<'g>) -> Val<'g> {
        let g = x.graph();
        let node = g.node(node, [x, scale / self.top, g.fill(scale.shape_tensor(), g.scalar(DType::I8, 0.0))]);
        if let Some(axis) = self.axis { node.axis(axis) } else { node }.emit()
    }

    /// The nearest levels, as int8 if they fit it.
    pub fn quantize(self, x: Val<'g>, rounding: Rounding) -> Result<Val<'g>> {
        let scale = self.scale_beside(x)?;
        let per_unit = self.top * (1.0 / nonzero(scale));
        let levels = match rounding {
            Rounding::TiesToEven => (x * per_unit).apply(Round).clip(-self.top - 1.0, self.top),
            Rounding::TiesAway => round_ties_away(x.max(-scale).min(scale) * per_unit),
        };
        Ok(match self.fits_int8() {
            false => levels,
            true if levels.is_stored() => levels.cast(DType::I8),
            true => {
                let is_native = rounding == Rounding::TiesToEven && self.top == 127.0;
                let on_grid = if is_native { x } else { levels / per_unit };
                self.int8_node(QuantizeLinear, on_grid, nonzero(self.scale))
            }
        })
    }

    pub fn dequantize(self, levels: Val<'g>) -> Result<Val<'g>> {
        Ok(match as_int8(levels).filter(|_| self.fits_int8()) {
            Some(levels) => self.int8_node(DequantizeLinear, levels, self.scale),
            None => levels.cast(self.scale.dtype()) * self.scale_beside(levels)? / self.top,
        })
    }
}

/// What Paddle divides by in place of a scale of 0.
fn nonzero(scale: Val) -> Val {
    let is_positive = scale.read().is_some_and(|known| known.floats().all(|one| one > 1e-30));
    if is_positive { scale } else { scale.greater(1e-30).select(scale, scale + 1e-6) }
}

/// The float just below a half keeps 0.49999997 from rounding up.
pub fn round_ties_away(x: Val) -> Val {
    let half = if x.dtype() == DType::F64 { 0.5f64.next_down() } else { 0.5f32.next_down().into() };
    x.apply(Sign) * (x.apply(Abs) + half).apply(Floor)
}

/// Visits a weight's elements with their flat positions. `None` if it is no weight, or if `visit` says so.
fn read_each(x: Val, mut visit: impl FnMut(usize, f64) -> Option<()>) -> Option<()> {
    const CHUNK: usize = 1 << 16;
    let (weight, file) = (x.as_weight()?, x.graph().weights().map(|file| &**file));
    if file.is_none() && weight.name().is_some() {
        // `inspect` has no weights. It takes them to be as usual, so that the opset it names allows the int8 forms.
        return Some(());
    }
    (0..weight.elements()).step_by(CHUNK).try_for_each(|first| {
        let run = first..weight.elements().min(first + CHUNK);
        let chunk = weight.chunk(file, run.clone(), &[run.len()]).ok()?;
        run.zip(chunk.floats()).try_for_each(|(position, element)| visit(position, element))
    })
}

/// The same levels as int8, if they are known to be such.
fn as_int8(levels: Val) -> Option<Val> {
    let source = levels.made_by::<Cast>().filter(|_| levels.dtype().is_float()).map_or(levels, |cast| cast.x());
    if source.dtype() == DType::I8 {
        return Some(source);
    }
    read_each(levels, |_, level| (f64::from(level as i8) == level).then_some(()))?;
    Some(levels.cast(DType::I8))
}

/// The largest magnitude for each position of an axis, or a vector of the one overall.
pub fn largest_magnitudes(x: Val, axis: Option<i64>) -> Result<Val> {
    let axis = axis.map(|axis| x.axis(axis)).transpose()?;
    if let Some(stored) = stored_magnitudes(x, axis) {
        return Ok(stored);
    }
    let others = axis.map_or_else(|| all_axes(x), |axis| Along::new(x, axis as i64)?.other_axes())?;
    Ok(x.apply(Abs).reduce(ReduceMax, &others, false).flatten())
}

fn stored_magnitudes(x: Val, axis: Option<usize>) -> Option<Val> {
    let shape = x.fixed_shape().filter(|shape| x.is_stored() && !shape.contains(&0))?;
    let (channels, run) = axis.map_or((1, 1), |axis| (shape[axis], shape[axis + 1..].iter().product()));
    let mut largest = vec![0f64; limits::within(channels, limits::GENERATED_ELEMENTS, "channels").ok()?];
    read_each(x, |position, element| {
        largest.get_mut(position / run % channels).map(|own| *own = own.max(element.abs()))
    })?;
    Some(x.graph().constant(Tensor::from_floats(x.dtype(), &[channels], largest)))
}
