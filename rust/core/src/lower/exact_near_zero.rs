//! Paddle's own formulas for the ops whose ONNX form differs from them only in results near 0. They are slower, and so
//! stand only where a later node amplifies those.

use crate::analysis::{NearZeroError, Sensitivity};
use crate::rewrite::RuleSet;
use crate::rewrite::prelude::*;
use crate::rewrite::rule::{Rule, rules};

const FLOORS: &[Rule<Sensitivity>] = rules! { self::floor_softmax(sensitivity), };
const STEPS: &[Rule<Sensitivity>] = rules! { self::round_softplus(sensitivity) for Softplus | Mish, };

pub fn floors<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(FLOORS, |g, body| Ok(Sensitivity::find(g, body, NearZeroError::BelowFloor)))
}

pub fn steps<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(STEPS, |g, body| Ok(Sensitivity::find(g, body, NearZeroError::Coarse)))
}

/// Paddle counts no logit as more than 64 below the largest, which shows wherever logits are masked.
pub(super) fn floored_logits(x: Val, axis: i64) -> Val {
    (x - x.reduce(ReduceMax, &[axis], true)).max(-64.0)
}

/// Raises the logits to Paddle's floor.
fn floor_softmax<'g>(node: Softmax<'g>, sensitivity: &Sensitivity) -> Planned<'g> {
    require(sensitivity.is_sensitive(node.result()), "nothing amplifies its small results")?;
    plan(move || Ok(floored_logits(node.x(), node.axis()).softmax(node.axis())))
}

/// Writes a softplus as Paddle's formula.
///
/// Paddle rounds `1 + exp(x)`, so that its softplus falls to 0 in steps.
fn round_softplus<'g>(node: Unary<'g>, sensitivity: &Sensitivity) -> Planned<'g> {
    require(sensitivity.is_sensitive(node.result()), "nothing amplifies its small results")?;
    let x = node.x();
    plan(move || {
        let softplus = x.max(0.0) + ((-x.apply(Abs)).apply(Exp) + 1.0).apply(Log);
        Ok(if node.op == Mish { x * softplus.apply(Tanh) } else { softplus })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Block, Graph};
    use crate::rewrite::testing::*;

    fn chances(g: &Graph) -> Val<'_> {
        input(g, &[2, 3]).softmax(1)
    }

    snapshots! {
        FLOORS, |g: &Graph, body: &mut Block, _| Sensitivity::find(g, body, NearZeroError::BelowFloor);

        floor_softmax {
            logarithm: |g| chances(g).apply(Log);
            largest: |g| g.node(ArgMax, [chances(g)]).axis(1).keepdims(false).emit() => "nothing amplifies its small results";
        }
    }

    snapshots! {
        STEPS, |g: &Graph, body: &mut Block, _| Sensitivity::find(g, body, NearZeroError::Coarse);

        round_softplus {
            divisor: |g| 1.0 / input(g, &[3]).apply(Softplus);
            mish: |g| input(g, &[3]).apply(Mish).apply(Abs).apply(Sqrt);
            dividend: |g| input(g, &[3]).apply(Softplus) / 3.0 => "nothing amplifies its small results";
        }
    }
}
