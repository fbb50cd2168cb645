//! A resize as ONNX's `Resize`.

use super::{Alignment, Axis, CUBIC_SLOPE, LONGEST_LINE, LONGEST_SIDE, Method, Resize, cubic};
use crate::lower::prelude::*;

/// Up to this size, a runtime's rounding is compared with Paddle's on an axis of unknown size.
const COMPARED: i64 = 1 << 16;

/// Whether float32 holds the scale, and its products with ordinary sizes, without rounding.
fn is_round(scale: f64) -> bool {
    (scale * 256.0).fract() == 0.0
}

impl<'g> Axis<'g> {
    /// The scale, or the ratio of the sizes, if it is known.
    fn known_scale(self, alignment: Alignment) -> Option<f64> {
        let from = self.from.extent();
        let to = self.to.extent();
        let multiple = |val: Val| val.graph().symbols().exact_div(to, from)?.known();
        match (self.scale, self.from, self.to) {
            (Some(scale), ..) if alignment != Alignment::Corners => scale.as_float(),
            (_, Dim::Known(from), Dim::Known(to)) => Some(to as f64 / from as f64),
            (_, Dim::Computed(from), _) => multiple(from).map(|whole| whole as f64),
            _ => None,
        }
    }

    /// Whether the output's cells cover the input exactly, so that the sizes say all that a scale would.
    fn is_covered(self, alignment: Alignment) -> bool {
        let covers = |((from, to), scale): ((i64, i64), f64)| (from as f64 * scale - to as f64).abs() < 1e-9;
        let known = self.from.known().zip(self.to.known()).zip(self.known_scale(alignment));
        self.scale.is_none() || alignment == Alignment::Corners || known.is_some_and(covers)
    }

    /// A float32 scale from which runtimes get Paddle's size.
    fn constant_scale(self, method: Method, alignment: Alignment) -> Option<f64> {
        let scale = self.known_scale(alignment)?;
        let gives_size = |near: &f32| match (self.from, self.to) {
            // ONNX's shape inference multiplies in float64.
            (Dim::Known(from), to) => to.is((from as f32 * near) as i64) && to.is((from as f64 * *near as f64) as i64),
            _ => (1..COMPARED).all(|from| (from as f32 * near) as i64 == (from as f64 * scale) as i64),
        };
        // Another last bit would move nearest neighbours across the edges of cells.
        let near = [Some(scale as f32), (method != Method::Nearest).then(|| (scale as f32).next_up())];
        if is_round(scale) { Some(scale) } else { near.into_iter().flatten().find(gives_size).map(f64::from) }
    }

    /// The scale in float32, moved by its last bits where runtimes would otherwise get another size from it.
    fn nudged_scale(self, x: Val<'g>) -> Val<'g> {
        let real = |size: Dim<'g>| size.vector(x.graph()).cast(DType::F32);
        let epsilon = f64::from(f32::EPSILON);
        let least = real(self.to) / real(self.from) * (1.0 + epsilon);
        let most = real(self.to + 1) / real(self.from) * (1.0 - 2.0 * epsilon);
        self.scale.map_or(least, |scale| scale.cast(DType::F32).max(least).min(most))
    }

    /// Paddle multiplies by a rounded ratio where runtimes divide, so on a cell's edge they can pick different cells.
    fn picks_same_cells(self, alignment: Alignment) -> bool {
        if let (Alignment::Corners, Dim::Known(from), Dim::Known(to @ ..=COMPARED)) = (alignment, self.from, self.to) {
            let span = from.saturating_sub(1) as f32;
            let steps = (to - 1).max(1) as f32;
            return (0..to).all(|at| (span / steps * at as f32).round() == (at as f32 * span / steps).round());
        }
        let Some(scale) = self.known_scale(alignment).filter(|_| alignment != Alignment::Corners) else { return false };
        let count = self.to.known().unwrap_or(COMPARED);
        let is_same = |at: i64| {
            let picked = ((1.0 / scale) as f32 * at as f32) as i64;
            picked == (at as f32 / scale as f32) as i64 && picked == (at as f64 / scale + 1e-9) as i64
        };
        let is_passed_on = is_round(scale) || self.is_covered(alignment);
        is_passed_on && (libm::log2(scale).fract() == 0.0 || count <= COMPARED && (0..count).all(is_same))
    }
}

impl<'g> Resize<'g> {
    pub(super) fn suits_one_node(&self) -> bool {
        let is_exact = |axis: &Axis| self.method != Method::Nearest || axis.picks_same_cells(self.alignment);
        // Paddle's 64-bit kernels take some steps in float32, which only the samples follow.
        self.x.dtype().bytes() < 8 && self.is_consistent && self.axes.iter().all(is_exact)
    }

    /// Runtimes round a coordinate otherwise than Paddle does, and far along an axis its last bit moves the result. An
    /// image of unknown size is taken to be small enough where the ratio is unknown too, as in segmentation: every run
    /// would pay for gathers.
    pub(super) fn drifts_in_one_node(&self) -> bool {
        let longest = if self.axes.len() == 1 { LONGEST_LINE } else { LONGEST_SIDE };
        let is_signal = self.axes.iter().filter(|axis| axis.from.known().is_none()).count() == 1;
        let drifts = |axis: &Axis| {
            let scale = axis.known_scale(self.alignment).filter(|_| self.alignment != Alignment::Corners);
            let is_exact =
                axis.from.extent() == axis.to.extent() || scale.is_some_and(|scale| libm::log2(scale).fract() == 0.0);
            let is_made_long = axis.to.known().is_some_and(|size| size > 2 * LONGEST_SIDE);
            let may_be_long =
                axis.from.known().map_or(is_signal || is_made_long || scale.is_some(), |size| size > longest);
            may_be_long && !is_exact
        };
        self.method != Method::Nearest && self.axes.iter().any(drifts)
    }

    pub(super) fn as_node(&self) -> Result<Val<'g>> {
        let x = self.with_cubic_starts()?;
        let [scales, sizes] = self.scales_or_sizes(x)?;
        let node = x.graph().node(Resize, [Some(x), None, scales, sizes]).coordinates(self.coordinates());
        let node = match (self.method, self.alignment) {
            (Method::Nearest, Alignment::Corners) => {
                node.mode(Mode::Nearest).nearest_mode(NearestMode::RoundPreferCeil)
            }
            (Method::Nearest, _) => node.mode(Mode::Nearest).nearest_mode(NearestMode::Floor),
            (Method::Linear, _) => node.mode(Mode::Linear),
            (Method::Cubic, _) => node.mode(Mode::Cubic),
        };
        Ok(node.emit())
    }

    /// The axes that may be resized to one cell which is not sampled from their middle.
    fn axes_that_may_stay(&self) -> impl Iterator<Item = &Axis<'g>> {
        let may_be_one = |axis: &&Axis| match axis.to {
            Dim::Known(size) => size == 1,
            Dim::Computed(_) => axis.known_scale(self.alignment).is_none_or(|scale| scale < 2.0),
        };
        self.axes
            .iter()
            .filter(may_be_one)
            .filter(|_| self.alignment == Alignment::Centres && self.stays_at_start_of_one())
    }

    /// Paddle samples such a cell half a cell before the first one, and `Resize` at the first. Only a cubic differs
    /// there, so its value is put in the first cell's place.
    fn with_cubic_starts(&self) -> Result<Val<'g>> {
        let g = self.x.graph();
        self.axes_that_may_stay().filter(|_| self.method == Method::Cubic).try_fold(self.x, |x, axis| {
            let at = axis.index as i64;
            let first = x.slice(at, 0, 1);
            let second = x.gather(at, (axis.from - 1).min(1).vector(g));
            let start = first + (second - first) * cubic(x.like(1.5), CUBIC_SLOPE);
            Ok(axis.to.vector(g).equal(1).select(start, x).assume_shape(x.shape()?))
        })
    }

    fn coordinates(&self) -> Coordinates {
        match self.alignment {
            Alignment::Corners => Coordinates::AlignCorners,
            Alignment::Starts => Coordinates::Asymmetric,
            Alignment::Centres if self.axes_that_may_stay().next().is_some() => Coordinates::PytorchHalfPixel,
            Alignment::Centres => Coordinates::HalfPixel,
        }
    }

    /// Constant scales come first, since they need no `Shape` node.
    fn scales_or_sizes(&self, x: Val<'g>) -> Result<[Option<Val<'g>>; 2]> {
        let g = x.graph();
        let mut sizes = x.dims()?;
        // Where all sizes are known, they say more plainly what a scale would only come near.
        let is_fixed = x.fixed_shape().is_some();
        let constant = |axis: &Axis| {
            let is_plain = !is_fixed || axis.known_scale(self.alignment).is_some_and(is_round);
            axis.constant_scale(self.method, self.alignment).filter(|_| is_plain || !axis.is_covered(self.alignment))
        };
        let is_covered = self.axes.iter().all(|axis| axis.is_covered(self.alignment));
        if is_covered && self.axes.iter().any(|axis| constant(axis).is_none()) {
            self.axes.iter().for_each(|axis| sizes[axis.index] = axis.to);
            return Ok([None, Some(g.sizes(&sizes))]);
        }
        let mut scales = vec![g.vector(DType::F32, &[1.0]); sizes.len()];
        for axis in &self.axes {
            scales[axis.index] =
                constant(axis).map_or_else(|| axis.nudged_scale(x), |scale| g.vector(DType::F32, &[scale]));
        }
        Ok([Some(g.concat(&scales, 0)), None])
    }
}
