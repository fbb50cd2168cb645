//! Many ops have a plain form that differs from Paddle's kernel only on unusual elements, and a slower one that is exact.
//! A lowering cannot know which elements occur, so it builds both and joins them in a `Guard`. The first pass keeps one.

use super::attrs::{Hazards, WithAttrs};
use super::op_type::OpType::{Guard, IsNaN};
use super::val::Val;

impl<'g> Val<'g> {
    /// `exact` if this value may hold one of the hazards, and otherwise `plain`.
    pub fn guard(self, hazards: Hazards, plain: Val<'g>, exact: impl FnOnce() -> Val<'g>) -> Val<'g> {
        if !self.dtype().is_float() && !hazards.intersects(Hazards::EXTREME | Hazards::ALWAYS) {
            return plain;
        }
        let exact = exact();
        // Later lowerings may need the constant.
        if exact.is_stored() || exact == plain {
            return exact;
        }
        let is_finite = self.as_constant().is_some_and(|known| known.floats().all(f64::is_finite));
        if plain.is_stored() && (is_finite || plain != self) {
            return plain;
        }
        self.graph().node(Guard, [self, plain, exact]).hazards(hazards).typed([plain.ty()]).emit()
    }

    /// This value with `fill` in place of each NaN.
    pub fn without_nan(self, fill: f64) -> Val<'g> {
        self.guard(Hazards::NAN, self, || self.apply(IsNaN).select(self.like(fill), self))
    }
}
