//! What Paddle's kernels compute along one spatial axis. Each formula is written once, over [`Dim`]: on known sizes
//! it gives numbers, and on unknown ones, nodes. `docs/pools-and-convolutions.md` states the rules.

mod border;
mod cells;
#[cfg(test)]
mod tests;

pub use border::Border;
pub use cells::{Bins, Spatial};

use crate::ir::Dim;

/// Paddle's SAME: the padding before and after that makes `ceil(size / stride)` windows.
pub fn same_padding<'g>(size: Dim<'g>, kernel: Dim<'g>, stride: i64) -> (Dim<'g>, Dim<'g>) {
    let total = match (stride, kernel.known()) {
        // These do not depend on the size, so they stay constants when it is unknown.
        (1, _) => kernel - 1,
        (_, Some(1)) => Dim::Known(0),
        _ => ((size.div_ceil(stride) - 1) * stride + kernel - size).max(0),
    };
    (total / 2, total - total / 2)
}

/// Whether a kernel that is `spare` cells longer than its padding can pass the input and still give a window.
pub fn falls_short(stride: i64, spare: Option<i64>) -> bool {
    stride > 1 && spare.is_none_or(|spare| spare > 1)
}

/// A window that slides along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slide<'g> {
    pub size: Dim<'g>,
    /// From a window's first cell to its last.
    pub kernel: Dim<'g>,
    pub stride: i64,
    pub before: Dim<'g>,
    pub after: Dim<'g>,
}

impl<'g> Slide<'g> {
    /// The number of windows. Dividing toward zero gives one window to a kernel that passes the input by less than
    /// a stride.
    pub fn count(&self, ceil_mode: bool) -> Dim<'g> {
        let rounding = if ceil_mode { self.stride - 1 } else { 0 };
        (self.size + (self.before + self.after - self.kernel + rounding)) / self.stride + 1
    }

    /// How far the last of `count` windows reaches past the input; negative if it stops short.
    pub fn overhang(&self, count: Dim<'g>) -> Dim<'g> {
        (count - 1) * self.stride + (self.kernel - self.before) - self.size
    }

    /// The padding at the end with which rounding down gives Paddle's windows, as a constant wherever one will do.
    ///
    /// For an unknown size, the constant is right unless the kernel passes the padded input.
    pub fn end_padding(&self, ceil_mode: bool) -> Dim<'g> {
        match self.size {
            Dim::Known(_) => self.after.max(self.overhang(self.count(ceil_mode))),
            Dim::Computed(_) if ceil_mode => self.after + (self.stride - 1),
            Dim::Computed(_) => self.after,
        }
    }

    /// Whether an input of some size leaves the kernel unfilled, and still has one window.
    pub fn may_fall_short(&self) -> bool {
        self.size.known().is_none() && falls_short(self.stride, (self.kernel - self.before - self.after).known())
    }

    /// The padding at the end, with as much more as it takes to fill one window.
    pub fn filling_padding(&self) -> Dim<'g> {
        if self.may_fall_short() { self.after.max(self.kernel - self.before - self.size) } else { self.after }
    }

    /// Whether a non-exclusive average divides each window by the whole kernel: none reaches past `size + before`.
    pub fn divides_by_kernel(&self, ceil_mode: bool) -> bool {
        let reach = if self.size.known().is_some() {
            self.overhang(self.count(ceil_mode))
        } else {
            self.end_padding(ceil_mode)
        };
        (self.before - reach).known().is_some_and(|spare| spare >= 0) && !self.may_fall_short()
    }
}

/// The part of a transposed convolution's full result that is its output, along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crop<'g> {
    pub before: Dim<'g>,
    /// Negative where the output goes on past the full result, with zeros.
    pub after: Dim<'g>,
}

impl<'g> Crop<'g> {
    /// `output_size` replaces `output_padding`, and only moves the end.
    pub fn new(slide: &Slide<'g>, output_padding: i64, output_size: Option<Dim<'g>>) -> Self {
        let after = match output_size {
            Some(size) => (slide.size - 1) * slide.stride + slide.kernel - slide.before - size,
            None => slide.after - output_padding,
        };
        Crop { before: slide.before, after }
    }

    /// As ONNX's symmetric pad and `output_padding`, if it can be said so.
    pub fn symmetric(&self, stride: i64) -> Option<(i64, i64)> {
        let before = self.before.known()?;
        let after = self.after.known()?;
        let extra = before.checked_sub(after)?;
        (0..stride).contains(&extra).then_some((before, extra))
    }
}
