//! The geometry of boxes, whose last axis holds `x1, y1, x2, y2`.

use crate::lower::prelude::*;

/// The two corners, each with `x, y` on its last axis.
#[derive(Clone, Copy)]
pub struct Boxes<'g> {
    pub low: Val<'g>,
    pub high: Val<'g>,
    /// Whether the far corner is a pixel inside the box, which makes each side longer by 1.
    pub is_inclusive: bool,
}

/// Cuts the last axis into two parts of `size`.
pub fn halves(x: Val, size: i64) -> [Val; 2] {
    let parts = x.split(-1, &[Dim::Known(size); 2]);
    [parts[0], parts[1]]
}

/// Where the file does not say, they are rectangles, and a runtime refuses anything else.
pub fn coordinates(boxes: Val) -> i64 {
    boxes.extent(-1).ok().and_then(Extent::known).unwrap_or(4)
}

pub fn check_corners(boxes: Val) -> Result<()> {
    let count = coordinates(boxes);
    ensure!(count == 4, unsupported, "a box has {count} coordinates; only upright rectangles are converted");
    Ok(())
}

impl<'g> Boxes<'g> {
    pub fn new(boxes: Val<'g>, is_inclusive: bool) -> Self {
        let [low, high] = halves(boxes, 2);
        Boxes { low, high, is_inclusive }
    }

    pub fn around(centre: Val<'g>, size: Val<'g>, is_inclusive: bool) -> Self {
        let half = size * 0.5;
        let high = centre + half;
        Boxes { low: centre - half, high: if is_inclusive { high - 1.0 } else { high }, is_inclusive }
    }

    pub fn joined(self) -> Val<'g> {
        self.low.graph().concat(&[self.low, self.high], -1)
    }

    pub fn size(self) -> Val<'g> {
        if self.is_inclusive { self.high - self.low + 1.0 } else { self.high - self.low }
    }

    pub fn centre(self) -> Val<'g> {
        self.low + self.size() * 0.5
    }

    /// The boxes that `shift` moves, in units of their own size, and that `log_scale` stretches.
    pub fn displaced(self, shift: Val<'g>, log_scale: Val<'g>) -> Self {
        Boxes::around(shift * self.size() + self.centre(), log_scale.apply(Exp) * self.size(), self.is_inclusive)
    }

    /// With a last axis of 1. A box whose corners are swapped has no area.
    pub fn area(self) -> Val<'g> {
        self.area_of(self.size())
    }

    pub fn area_of(self, size: Val<'g>) -> Val<'g> {
        let [width, height] = halves(size, 1);
        let [swaps_x, swaps_y] = [0, 1].map(|axis| halves(self.high, 1)[axis].less(halves(self.low, 1)[axis]));
        swaps_x.or(swaps_y).select(width.like(0.0), width * height)
    }

    /// Paddle's intersection over union, broadcast, with a last axis of 1. It is NaN where two empty boxes touch.
    pub fn overlap(self, other: Self) -> Val<'g> {
        // One coordinate at a time: runtimes broadcast slowly when the last axis is short.
        let [(apart_x, width), (apart_y, height)] = [0, 1].map(|axis| {
            let [low, high, other_low, other_high] =
                [self.low, self.high, other.low, other.high].map(|corner| halves(corner, 1)[axis]);
            let shared = Boxes { low: low.max(other_low), high: high.min(other_high), ..self };
            (other_low.greater(high).or(other_high.less(low)), shared.size())
        });
        let shared = width * height;
        apart_x.or(apart_y).select(shared.like(0.0), shared / (self.area() + other.area() - shared))
    }
}
