//! ONNX Runtime fuses `x / sqrt(mean(x ^ n) + e) * scale` into a norm by the names of its ops. It checks few of their
//! operands, and drops the casts among them.

use super::common_ops::unfusable_sum;
use super::optimizer_faults::seen;
use crate::rewrite::pattern::{any, result_of};
use crate::rewrite::prelude::*;

/// The nodes from the power to the scale, as far as the optimiser checks them.
struct Lookalike<'g> {
    power: Pow<'g>,
    mean: ReduceMean<'g>,
    padded: Add<'g>,
    root: Sqrt<'g>,
    quotient: Div<'g>,
    /// The quotient as the scale gets it.
    scaled: Val<'g>,
    scale: Val<'g>,
}

fn made_by<'g, V: View<'g>>(val: Val<'g>) -> Option<V> {
    seen(val).made_by()
}

fn uncast(val: Val) -> Val {
    made_by::<Cast>(val).map_or(val, |cast| cast.x())
}

impl<'g> Lookalike<'g> {
    fn ending_in(scaling: &Mul<'g>) -> Option<Self> {
        let mean = result_of(Pow).named("power").apply(ReduceMean).named("mean");
        let root = (mean + any("epsilon")).named("padded").apply(Sqrt).named("root");
        // The optimiser does not check on which side the root stands.
        let quotient = (root.clone() / any("other")).or(any("other") / root).named("quotient");
        let norm = quotient.maybe(Cast).named("normalized") * any("scale");
        let found = norm.find_all(scaling.result(), seen).into_iter().next()?;
        let [scaled, scale] = scaling.each_order().find(|&[scaled, _]| seen(scaled) == found["normalized"])?;
        Some(Lookalike {
            power: found.node("power")?,
            mean: found.node("mean")?,
            padded: found.node("padded")?,
            root: found.node("root")?,
            quotient: found.node("quotient")?,
            scaled,
            scale,
        })
    }

    fn is_true_norm(&self) -> bool {
        let x = seen(self.quotient.a());
        let Ok(shape) = x.shape() else { return false };
        let number = |val: Val| {
            val.read().filter(|stored| stored.len() == 1 && stored.shape().len() < 2).map(|stored| stored.float_at(0))
        };
        let is_over_last_axis = |mean: &ReduceMean| {
            mean.keepdims()
                && matches!(mean.axes().as_ints().as_deref(), Some(&[axis]) if x.axis(axis).ok() == Some(shape.len() - 1))
        };
        let centring = made_by::<Sub>(uncast(x));
        let centre = centring.as_ref().and_then(|centring| centring.operands().find_map(made_by::<ReduceMean>));
        let is_centred_rightly = centring.zip(centre).is_none_or(|(centring, centre)| {
            let source = seen(centring.a());
            centring.result() == x
                && seen(centre.x()) == source
                && !source.is_made_by(Cast)
                && is_over_last_axis(&centre)
        });
        // It reads the epsilon only from a float32 constant that comes second.
        x.dtype() == DType::F32
            && shape.len() > 1
            && is_centred_rightly
            && seen(self.power.a()) == x
            && number(self.power.b()) == Some(2.0)
            && is_over_last_axis(&self.mean)
            && number(self.padded.b()).is_some()
            && seen(self.scaled) == self.quotient.result()
            && self.scale.fixed_shape().is_some()
            && self.scale.extent(0).ok() == shape.last().copied()
    }
}

/// Subtracts the negated epsilon in a false norm, which the optimiser then does not recognise.
pub fn block_false_norm_fusion(scaling: Mul) -> Planned {
    let norm = Lookalike::ending_in(&scaling).ok_or(Skip("nothing before it looks like a norm"))?;
    require(scaling.operands().any(|operand| operand.rank().ok() == Some(1)), "the scale is not a vector")?;
    require(!norm.is_true_norm(), "it is a norm, and is fused rightly")?;
    plan(move || {
        let root = unfusable_sum(&norm.padded).apply(Sqrt);
        let operands =
            norm.quotient.operands().map(|operand| if seen(operand) == norm.root.result() { root } else { operand });
        Ok(norm.quotient.rebuild(operands).emit().cast(norm.scaled.dtype()) * norm.scale)
    })
}
