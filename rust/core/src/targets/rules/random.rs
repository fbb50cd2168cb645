//! Random numbers at an opset where the runtime has no kernel that draws them, except `Dropout`.
//!
//! That gives one bit for each number that it draws, and the bits of successive runs are correlated. So it only draws a
//! few keys, with which the position of each element is hashed.

use std::f64::consts::TAU;

use crate::ir::Graph;
use crate::legalize::Runtime;
use crate::rewrite::prelude::*;

const FIRST_OPSET_WITHOUT: u32 = 22;
/// Such a number plus a half is exact in float32.
const BITS: i64 = 23;
const OUTCOMES: f64 = (1 << BITS) as f64;
const ROUNDS: i64 = 4;
/// The square of a remainder plus a key fits in int64.
const PRIME: i64 = (1 << 31) - 1;

/// Draws uniform or normal numbers from the bits that a `Dropout` gives.
pub fn draw_by_dropout<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.opset >= FIRST_OPSET_WITHOUT, "the opset has a kernel")?;
    plan(move || {
        let g = node.g;
        let dtype = node.result().dtype();
        let dims = node.operands().next().unwrap_or(node.result()).dims()?;
        let positions = g.node(Range, [g.int(0), Dim::product(&dims).scalar(g), g.int(1)]).emit();
        let drawn = if matches!(node.op, RandomUniform | RandomUniformLike) {
            uniform(positions, dtype)
        } else {
            let radius = (uniform(positions, DType::F32).apply(Log) * -2.0).apply(Sqrt);
            (radius * (uniform(positions, DType::F32) * TAU).apply(Cos)).cast(dtype)
        };
        Ok(drawn.reshape_to(&dims).assume_shape(node.result().shape()?))
    })
}

/// Strictly between 0 and 1.
fn uniform(positions: Val, dtype: DType) -> Val {
    let fraction = if dtype == DType::F64 {
        uniform(positions, DType::F32).cast(dtype)
    } else {
        positions.graph().scalar(dtype, 0.5)
    };
    let keys = keys(positions.graph());
    let mut hashed = positions;
    for round in 0..ROUNDS {
        let keyed = hashed + keys.slice(0, round, round + 1);
        hashed = (keyed * keyed).with(Mod, PRIME);
    }
    (hashed.with(Mod, 1i64 << BITS).cast(dtype) + fraction) / OUTCOMES
}

fn keys(g: &Graph) -> Val<'_> {
    let halves = g.generate(DType::F32, &[ROUNDS, BITS], |_| 0.5);
    let is_training = g.scalar(DType::Bool, 1.0);
    let bits = g.node(Dropout, [halves, halves.like(0.5), is_training]).emit();
    let powers = g.generate(DType::F32, &[BITS], |at| f64::from(1 << at));
    (bits * powers).reduce(ReduceSum, &[1], false).cast(DType::I64)
}
