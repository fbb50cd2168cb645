//! Pools whose kernel is known. ONNX's own `ceil_mode` is never used: runtimes differ on its last window.

use super::settings::{known_pads, suits_auto_pad};
use crate::lower::prelude::*;
use crate::lower::window::{Slide, Spatial};

/// What a window's sum is divided by.
#[derive(Clone, Copy, PartialEq)]
pub enum Divisor {
    CellsInside,
    CellsWithPadding,
    One,
}

impl Divisor {
    /// One for each of `count` windows.
    pub fn along<'g>(self, g: &'g Graph, slide: &Slide<'g>, count: Dim<'g>) -> Val<'g> {
        match self {
            Divisor::CellsInside => slide.cells_inside(g, count),
            Divisor::CellsWithPadding => slide.cells_with_padding(g, count),
            Divisor::One => g.ints(&[1]),
        }
    }
}

/// The maximum of no cells: Paddle starts from the lowest float32, whatever the type.
pub fn empty_maximum(x: Val) -> Val {
    x.like(x.dtype().lowest().max(f32::MIN.into()))
}

/// Raises maxima of `x` to the number that Paddle starts from, which shows where all their cells are masked with -inf.
/// A layer's result that may be NaN may also be infinite.
pub fn from_lowest_float32<'g>(x: Val<'g>, maxima: Val<'g>) -> Val<'g> {
    x.guard(Hazards::NEG_INF | Hazards::NAN, maxima, || maxima.max(empty_maximum(x)))
}

pub struct Windows<'g> {
    pub slides: Vec<Slide<'g>>,
    pub ceil_mode: bool,
    pub is_same: bool,
}

impl<'g> Windows<'g> {
    fn node(&self, op: OpType, x: Val<'g>) -> NodeBuilder<'g> {
        let kernel: Vec<i64> = self.slides.iter().filter_map(|slide| slide.kernel.known()).collect();
        let strides: Vec<i64> = self.slides.iter().map(|slide| slide.stride).collect();
        x.graph().node(op, [x]).kernel_shape(kernel).strides(strides)
    }

    /// A node that pads by itself, unless a pad reaches the kernel's size: ONNX does not define a window of no cells.
    fn padding_node(&self, op: OpType, x: Val<'g>) -> Option<NodeBuilder<'g>> {
        let Some(pads) = known_pads(&self.slides, self.ceil_mode) else {
            let is_auto = self.is_same && !self.ceil_mode && suits_auto_pad(&self.slides);
            return is_auto.then(|| self.node(op, x).auto_pad(AutoPad::SameUpper));
        };
        let fits = pads.iter().zip(self.slides.iter().cycle()).all(|(&pad, slide)| Some(pad) < slide.kernel.known());
        fits.then(|| self.node(op, x).pads(pads))
    }

    /// Pads first, as far as the last window reaches.
    fn pad_then_pool(&self, op: OpType, x: Val<'g>, fill: Val<'g>) -> Val<'g> {
        let around = |slide: &Slide<'g>| (slide.before, slide.overhang(slide.count(self.ceil_mode)).max(0));
        let (before, after): (Vec<_>, Vec<_>) = self.slides.iter().map(around).unzip();
        self.node(op, x.pad_spatial(&before, &after, fill)).pads(vec![0i64; 2 * before.len()]).emit()
    }

    fn changes_nothing(&self) -> bool {
        self.slides
            .iter()
            .all(|slide| slide.kernel.is(1) && slide.stride == 1 && slide.before.is(0) && slide.after.is(0))
    }

    pub fn max(&self, x: Val<'g>) -> Val<'g> {
        match self.padding_node(MaxPool, x) {
            _ if self.changes_nothing() => x,
            Some(node) => node.emit(),
            None => self.pad_then_pool(MaxPool, x, empty_maximum(x)),
        }
    }

    /// ONNX counts positions over the whole tensor, and Paddle within one channel.
    pub fn max_with_positions(&self, x: Val<'g>) -> Option<[Val<'g>; 2]> {
        let [maxima, positions] = self.padding_node(MaxPool, x)?.emit_n();
        let channel = Dim::product(&self.slides.iter().map(|slide| slide.size).collect::<Vec<_>>());
        let positions = positions.with(Mod, channel.scalar(x.graph()));
        let is_found = maxima.greater(empty_maximum(x));
        Some([maxima, x.guard(Hazards::NEG_INF | Hazards::EXTREME, positions, || is_found.select(positions, -1))])
    }

    pub fn average(&self, x: Val<'g>, wanted: Divisor) -> Val<'g> {
        let g = x.graph();
        // Corrects each window from the divisor that the node uses to the wanted one.
        let corrected = |pooled: Val<'g>, used: &dyn Fn(&Slide<'g>, Dim<'g>) -> Val<'g>| {
            pooled.scale_cells(self.slides.iter().map(|slide| {
                let count = slide.count(self.ceil_mode);
                used(slide, count).cast(x.dtype()) / wanted.along(g, slide, count).cast(x.dtype())
            }))
        };
        let Some(node) = self.padding_node(AveragePool, x) else {
            return corrected(self.pad_then_pool(AveragePool, x, x.like(0)), &|slide, _| slide.kernel.vector(g));
        };
        let on_all_axes = |holds: &dyn Fn(&Slide<'g>) -> bool| self.slides.iter().all(holds);
        match wanted {
            _ if self.changes_nothing() => x,
            Divisor::CellsInside => node.count_include_pad(false).emit(),
            Divisor::CellsWithPadding if on_all_axes(&|slide| slide.before.is(0)) => {
                node.count_include_pad(false).emit()
            }
            Divisor::CellsWithPadding if on_all_axes(&|slide| slide.divides_by_kernel(self.ceil_mode)) => {
                node.count_include_pad(true).emit()
            }
            _ => corrected(node.count_include_pad(false).emit(), &|slide, count| slide.cells_inside(g, count)),
        }
    }
}
