//! Paddle's own formulas for the ops whose ONNX form differs from them only in results near 0. They are slower, and so
//! stand only where a later node magnifies those.

use crate::graph::prelude::*;
use crate::graph::rule::{Rule, rules};
use crate::graph::{Block, Driver, Graph, TailError};
use crate::problem::Problems;

const FLOORS: &[Rule<()>] = rules! { self::floor_softmax, };
const STEPS: &[Rule<()>] = rules! { self::round_softplus for Softplus | Mish, };

pub fn follow(g: &Graph, driver: &mut Driver, body: &mut Block) -> Result<(), Problems> {
    g.prune(body);
    for (rules, error) in [(FLOORS, TailError::BelowFloor), (STEPS, TailError::Coarse)] {
        g.mark_magnified(body, error);
        driver.once(body, rules, &())?;
    }
    Ok(())
}

/// Paddle counts no logit as more than 64 below the largest, which shows wherever logits are masked.
pub(super) fn floored_logits(x: Val, axis: i64) -> Val {
    (x - x.reduce(ReduceMax, &[axis], true)).max(-64.0)
}

fn floor_softmax(node: Softmax) -> Planned {
    require(node.result().is_magnified(), "nothing magnifies its small results")?;
    plan(move || Ok(floored_logits(node.x(), node.axis()).softmax(node.axis())))
}

/// Paddle rounds `1 + exp(x)`, so that its softplus falls to 0 in steps.
fn round_softplus(node: Unary) -> Planned {
    require(node.result().is_magnified(), "nothing magnifies its small results")?;
    let x = node.x();
    plan(move || {
        let softplus = x.max(0.0) + ((-x.apply(Abs)).apply(Exp) + 1.0).apply(Log);
        Ok(if node.op == Mish { x * softplus.apply(Tanh) } else { softplus })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::testing::*;

    fn chances(g: &Graph) -> Val<'_> {
        input(g, &[2, 3]).softmax(1)
    }

    snapshots! {
        FLOORS, |g: &Graph, body: &mut Block, _| g.mark_magnified(body, TailError::BelowFloor);

        floor_softmax {
            logarithm: |g| chances(g).apply(Log);
            largest: |g| g.node(ArgMax, [chances(g)]).axis(1).keepdims(false).emit() => "nothing magnifies its small results";
        }
    }

    snapshots! {
        STEPS, |g: &Graph, body: &mut Block, _| g.mark_magnified(body, TailError::Coarse);

        round_softplus {
            divisor: |g| 1.0 / input(g, &[3]).apply(Softplus);
            mish: |g| input(g, &[3]).apply(Mish).apply(Abs).apply(Sqrt);
            dividend: |g| input(g, &[3]).apply(Softplus) / 3.0 => "nothing magnifies its small results";
        }
    }
}
