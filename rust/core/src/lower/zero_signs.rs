//! Keeps Paddle's sign of a zero, where it shows. Paddle's `-x` is `x * -1 + 0`, so `atan2(-x, -1)` of 0 is π, not -π.

use crate::analysis::zero_signs::{ZeroSigns, is_positive_zeros, is_total};
use crate::ir::{Block, Graph};
use crate::rewrite::RuleSet;
use crate::rewrite::prelude::*;
use crate::rewrite::rule::{Rule, rules};

/// The ops whose result depends on the sign of a zero.
const READERS: &[&str] = &[
    "angle",
    "atan2",
    "copysign",
    "divide",
    "elementwise_pow",
    "floor_divide",
    "pow",
    "reciprocal",
    "rsqrt",
    "trunc_divide",
];

const RULES: &[Rule<ZeroSigns>] = rules! {
    self::keep_zero_positive(signs) for Add | Sum | ReduceSum | ReduceMean | AveragePool | GlobalAveragePool | CumSum | Sign,
    self::drop_zero_term,
};

pub fn positive_zeros<'c>() -> RuleSet<'c> {
    RuleSet::with_analysis(RULES, |g, body| Ok(find(g, body)))
}

pub fn find(g: &Graph, body: &Block) -> ZeroSigns {
    ZeroSigns::find(g, body, |node| READERS.contains(&node.g.location(node.location).op.trim_end_matches('_')))
}

/// Turns a total of -0.0 into Paddle's +0.0, before a division or an angle.
///
/// Optimizers would drop `x + 0`.
fn keep_zero_positive<'g>(node: NodeRef<'g>, signs: &ZeroSigns) -> Planned<'g> {
    require(is_total(&node) && signs.shows_in(node.result()), "no sign of a zero shows")?;
    plan(move || {
        let total = other_term(&node).unwrap_or_else(|| node.rebuild(node.args()).typed([node.result().ty()]).emit());
        Ok(total.equal(0).select(total.like(0), total))
    })
}

/// Drops an added +0.0.
fn drop_zero_term(add: Add) -> Planned {
    let term = other_term(&add).ok_or(Skip("no term is a zero"))?;
    plan(move || Ok(term))
}

fn other_term<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    let is_idle = |&[term, zero]: &[Val; 2]| is_positive_zeros(zero) && term.ty() == node.result().ty();
    node.view::<Add>()?.each_order().find(is_idle).map(|[term, _]| term)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rewrite::testing::*;

    fn negated(g: &Graph) -> Val<'_> {
        input(g, &[2, 3]) * -1.0 + 0.0
    }

    snapshots! {
        RULES, |g: &Graph, body: &mut Block, _| ZeroSigns::find(g, body, |_| true);

        keep_zero_positive {
            divisor: |g| 1.0 / negated(g).apply(Tanh);
            sum: |g| input(g, &[2, 3]).reduce(ReduceSum, &[1], true).apply(Reciprocal);
            dividend: |g| negated(g) / 3.0 => "no sign of a zero shows";
            magnitudes: |g| 1.0 / input(g, &[2, 3]).apply(Abs).reduce(ReduceSum, &[1], true) => "no sign of a zero shows";
        }
        drop_zero_term {
            zero: negated;
            one: |g| input(g, &[3]) + 1.0 => "no term is a zero";
        }
    }
}
