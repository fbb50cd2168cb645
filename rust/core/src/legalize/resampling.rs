//! A `Resize` that the runtime does not support, as gathers and weighted sums along one axis after the other.

use super::runtime::Runtime;
use crate::ir::sizes::along;
use crate::rewrite::prelude::*;

/// Writes an unsupported `Resize` as gathers and weighted sums.
pub fn resize_as_gathers<'g>(node: Resize<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.unsupported_use(&node).is_some(), "the target has the op")?;
    let (from, to) = node.x().ty().shape.zip(node.result().ty().shape).unwrap_or_default();
    let scales = node.scales().map(|scales| scales.as_constant());
    let resized = |axis: usize| {
        let from = from[axis].known()?;
        let to = to[axis].known()?;
        let scale = scales.clone().map_or(Some(to as f64 / from as f64), |scales| Some(scales?.float_at(axis)))?;
        Some(Axis { index: axis, from, to, scale })
    };
    let axes: Option<Vec<_>> = (0..from.len()).rev().filter(|&axis| from[axis] != to[axis]).map(resized).collect();
    let axes = axes.filter(|axes| !axes.is_empty()).ok_or(Skip("a size is unknown"))?;
    plan(move || Ok(axes.iter().fold(node.x(), |x, axis| axis.sampled(&node, x, from.len()))))
}

struct Axis {
    index: usize,
    from: i64,
    to: i64,
    scale: f64,
}

impl Axis {
    /// Where a cell of the output lies in the input, in float32 as runtimes have it.
    fn source(&self, cell: usize, coordinates: Coordinates) -> f64 {
        let cell = cell as f32;
        let scale = self.scale as f32;
        f64::from(match coordinates {
            Coordinates::AlignCorners | Coordinates::PytorchHalfPixel if self.to == 1 => 0.0,
            Coordinates::AlignCorners => cell * (self.from - 1) as f32 / (self.to - 1) as f32,
            Coordinates::Asymmetric => cell / scale,
            _ => (cell + 0.5) / scale - 0.5,
        })
    }

    fn sampled<'g>(&self, node: &Resize<'g>, x: Val<'g>, rank: usize) -> Val<'g> {
        let g = node.g;
        let source = |cell| self.source(cell, node.coordinates());
        let take = |shift: f64| {
            let cells = |cell| (source(cell) + shift).floor().clamp(0.0, (self.from - 1).max(0) as f64);
            x.gather(self.index as i64, g.generate(DType::I64, &[self.to], cells))
        };
        let tap = |offset: i64, weight: fn(f64) -> f64| {
            let weights = |cell| weight((source(cell).floor() + offset as f64 - source(cell)).abs());
            take(offset as f64) * along(g.generate(x.dtype(), &[self.to], weights), self.index, rank)
        };
        match (node.mode(), node.nearest_mode()) {
            (Mode::Linear, _) => tap(0, |distance| 1.0 - distance) + tap(1, |distance| 1.0 - distance),
            (Mode::Cubic, _) => tap(-1, cubic) + tap(0, cubic) + tap(1, cubic) + tap(2, cubic),
            (_, Some(NearestMode::RoundPreferCeil)) => take(0.5),
            _ => take(0.0),
        }
    }
}

/// Keys's kernel, with ONNX's usual slope.
fn cubic(distance: f64) -> f64 {
    const SLOPE: f64 = -0.75;
    match distance {
        ..=1.0 => ((SLOPE + 2.0) * distance - (SLOPE + 3.0)) * distance * distance + 1.0,
        _ => SLOPE * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
    }
}
