//! The geometry of polygons, whose last axis holds `x1, y1, x2, y2` and so on, in either direction.

use crate::lower::prelude::*;

/// The coordinates in a polygon of `multiclass_nms3`.
pub const POLYGON_SIZES: [i64; 4] = [8, 16, 24, 32];

/// In float32, a sliver of overlap cannot be told from none, which shows under a threshold near 0.
pub fn precise_enough(coordinates: Val, threshold: f64) -> Val {
    if threshold < 1e-3 { coordinates.cast(DType::F64) } else { coordinates }
}

/// The corners lie along the first axis: runtimes broadcast slowly when the last one is short.
#[derive(Clone, Copy)]
pub struct Polygons<'g> {
    x: Val<'g>,
    y: Val<'g>,
    corners: i64,
}

/// Each as a function of x, from `left` to `right`.
struct Edges<'g> {
    left: Val<'g>,
    right: Val<'g>,
    start_x: Val<'g>,
    start_y: Val<'g>,
    slope: Val<'g>,
    /// 1 for an edge that runs to the right, and -1 for one that runs to the left.
    direction: Val<'g>,
}

impl<'g> Polygons<'g> {
    pub fn new(coordinates: Val<'g>) -> Result<Self> {
        let g = coordinates.graph();
        let corners = coordinates.known_size(-1)? / 2;
        let all = coordinates.move_axis(-1, 0)?;
        let [x, y] = [0, 1].map(|first| all.gather(0, g.positions(corners.into()) * 2 + first));
        Ok(Polygons { x, y, corners })
    }

    fn following(self) -> [Val<'g>; 2] {
        let order = self.x.graph().ints(&Vec::from_iter((1..self.corners).chain([0])));
        [self.x, self.y].map(|coordinates| coordinates.gather(0, order))
    }

    /// The shoelace formula, summed in Paddle's order: far from the origin, its rounding shows.
    pub fn area(self) -> Val<'g> {
        let [next_x, next_y] = self.following();
        let terms = self.x * next_y - self.y * next_x;
        (1..self.corners).fold(terms.pick(0, 0), |sum, corner| sum + terms.pick(0, corner)).apply(Abs) * 0.5
    }

    /// `left, top, right, bottom` of the upright rectangle round each.
    pub fn bounds(self) -> [Val<'g>; 4] {
        // Corner by corner, since a GPU's reduction may stop where there are no polygons.
        let extreme = |end: OpType, all: Val<'g>| {
            (1..self.corners).fold(all.pick(0, 0), |found, corner| found.with(end, all.pick(0, corner)))
        };
        let [[left, top], [right, bottom]] = [Min, Max].map(|end| [self.x, self.y].map(|all| extreme(end, all)));
        [left, top, right, bottom]
    }

    /// With one more axis at `axis`.
    fn edges(self, axis: i64) -> Edges<'g> {
        /// An edge that is steeper than this has no area under it, and must not overflow.
        const STEEPEST: f64 = 1e7;
        let [x, y] = [self.x, self.y].map(|coordinates| coordinates.unsqueeze(&[axis]));
        let [next_x, next_y] = self.following().map(|coordinates| coordinates.unsqueeze(&[axis]));
        let run = next_x - x;
        let rise = next_y - y;
        let slope = run.equal(0).select(x.like(0), rise / run).max(-STEEPEST).min(STEEPEST);
        Edges { left: x.min(next_x), right: x.max(next_x), start_x: x, start_y: y, slope, direction: run.apply(Sign) }
    }

    /// A polygon is the signed sum of what lies under its edges. So the shared area is a sum over pairs of edges, in which
    /// all cancels but the area between the two. Shared corners and sides need no cases, nor do dents.
    fn shared_area(self, other: Self) -> Val<'g> {
        let a = self.edges(1);
        let b = other.edges(0);
        let left = a.left.max(b.left);
        let right = a.right.min(b.right);
        let width = (right - left).apply(Relu);
        let first_gap = (a.start_y - b.start_y) + a.slope * (left - a.start_x) - b.slope * (left - b.start_x);
        let last_gap = first_gap + (a.slope - b.slope) * width;
        let both = first_gap.apply(Abs) + last_gap.apply(Abs);
        // Edges that cross have two triangles between them, which are smaller than the trapezoid.
        let crossing = (first_gap * last_gap).min(0) / both.max(f64::from(f32::MIN_POSITIVE));
        let between = width * (both * 0.5 + crossing) * (a.direction * b.direction);
        between.reduce(ReduceSum, &[0, 1], false).apply(Abs) * 0.5
    }

    /// Paddle's intersection over union, broadcast between polygons of one rank.
    pub fn overlap(self, other: Self) -> Val<'g> {
        // Less than this share of the smaller polygon is rounding, between two that lie apart or only touch.
        let least_share = if self.x.dtype() == DType::F64 { 1e-11 } else { 1e-5 };
        let shared = self.shared_area(other);
        let area = self.area();
        let other_area = other.area();
        let smaller = area.min(other_area);
        smaller.greater(0).and(shared.greater(smaller * least_share)).select(shared / (area + other_area - shared), 0)
    }
}
