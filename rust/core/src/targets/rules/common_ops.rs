//! Writes the ops that GPU and NPU runtimes leave to the CPU in ones that they all have.

use crate::legalize::{Runtime, by_formula};
use crate::rewrite::prelude::*;

/// Writes a rare op as its formula.
pub fn decompose_rare_op(node: NodeRef) -> Planned {
    require(
        !node.x().is_stored() && !matches!(node.x().dtype(), DType::F64 | DType::I64),
        "no accelerator would run it anyway",
    )?;
    plan(move || by_formula(&node))
}

/// Writes the `HardSigmoid` of a squeeze-and-excitation gate as a `Clip`, whose scale and shift then fold into the layer.
pub fn gate_as_clip(gate: HardSigmoid) -> Planned {
    let x = gate.x();
    let is_one_cell = [2, 3].iter().all(|&axis| x.known_size(axis).ok() == Some(1));
    let has_plain_filter = x.made_by::<Conv>().is_some_and(|conv| conv.weight().is_stored());
    require(is_one_cell && has_plain_filter && x.uses() == 1, "not the only use of a convolution of one cell")?;
    plan(move || by_formula(&gate))
}

/// Writes `x * HardSigmoid(x)` as a `HardSwish`, where the gate has that op's slope and offset.
pub fn fuse_hard_swish<'g>(product: Mul<'g>, runtime: &Runtime) -> Planned<'g> {
    // Paddle rounds the slope to seven digits.
    let is_standard = |gate: &HardSigmoid| (gate.alpha() * 6.0 - 1.0).abs() < 1e-6 && gate.beta() == 0.5;
    let is_gated = |&[x, gate]: &[Val; 2]| gate.made_by().filter(is_standard).is_some_and(|gate| gate.x() == x);
    let [x, _] = product.each_order().find(is_gated).ok_or(Skip("no factor is the other one's standard gate"))?;
    require(runtime.working_type(HardSwish, x.dtype()) == Some(x.dtype()), "the opset lacks the op")?;
    plan(move || Ok(x.apply(HardSwish)))
}

/// Writes `x * HardSigmoid(x)` with the gate first.
pub fn block_hard_swish_fusion(product: Mul) -> Planned {
    let is_own_gate = product.b().made_by::<HardSigmoid>().is_some_and(|gate| gate.x() == product.a());
    require(is_own_gate, "the second factor is not the first one's gate")?;
    plan(move || Ok(product.rebuild([product.b(), product.a()]).emit()))
}

/// Writes `a or b` as `not (not a and not b)`.
pub fn or_by_and(node: Or) -> Planned {
    plan(move || Ok(!negated(node.a()).and(negated(node.b()))))
}

/// Writes a test for NaN as `x != x`.
pub fn nan_by_equality(node: IsNaN) -> Planned {
    plan(move || Ok(!node.x().equal(node.x())))
}

fn negated(condition: Val) -> Val {
    condition.made_by::<Not>().map_or_else(|| !condition, |not| not.x())
}

/// `a + b` as `a - -b`, which is part of no pattern, and gives the same bits.
pub fn unfusable_sum<'g>(sum: &Add<'g>) -> Val<'g> {
    let [a, b] = sum.each_order().find(|[_, b]| b.is_stored()).unwrap_or([sum.a(), sum.b()]);
    a - -b
}
