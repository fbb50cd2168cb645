//! The slopes that both Paddle's ops and the differentiation of nodes need.

use crate::lower::prelude::*;

/// For the nodes that other slopes are made of. Each reads only one of `x` and `y`, as Paddle's op of that name does.
pub fn node_slope<'g>(node: OpType, x: Val<'g>, y: Val<'g>) -> Option<Val<'g>> {
    Some(match node {
        Sin => x.apply(Cos),
        Cos => -x.apply(Sin),
        Log => 1.0 / x,
        Exp => y,
        Reciprocal => -(y * y),
        Sigmoid => y * (1.0 - y),
        Sqrt => sqrt(y),
        Tanh => tanh(y),
        _ => return None,
    })
}

pub fn sqrt(y: Val) -> Val {
    0.5 / y
}

pub fn tanh(y: Val) -> Val {
    1.0 - y * y
}
