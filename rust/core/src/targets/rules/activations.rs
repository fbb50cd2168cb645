//! Activations as their formulas, where a runtime's kernel is wrong or too coarse.

use crate::analysis::Sensitivity;
use crate::rewrite::prelude::*;

/// Writes a `PRelu` as arithmetic, unless it has a slope for each channel.
///
/// A runtime that knows only a slope for each channel takes any vector for one.
pub fn decompose_prelu(node: PRelu) -> Planned {
    let x = node.x();
    let slope = node.slope();
    let is_along_channels = |shape: Vec<usize>| {
        shape.iter().rev().enumerate().all(|(from_back, &size)| size == 1 || x.rank().ok() == Some(from_back + 2))
    };
    require(
        !slope.is_stored() || !slope.fixed_shape().is_some_and(is_along_channels),
        "there is a slope for each channel",
    )?;
    plan(move || Ok(x.max(0.0) + x.min(0.0) * slope))
}

/// Writes a sigmoid as `1 / (1 + exp(-x))` where its small results matter, and in float64.
pub fn sigmoid_by_its_formula<'g>(sigmoid: Sigmoid<'g>, sensitivity: &Sensitivity) -> Planned<'g> {
    let is_double = sigmoid.x().dtype() == DType::F64;
    require(is_double || sensitivity.is_sensitive(sigmoid.result()), "nothing amplifies its small results")?;
    plan(move || Ok(1.0 / ((-sigmoid.x()).apply(Exp) + 1.0)))
}

/// Writes a `LogSoftmax` as its formula.
pub fn log_softmax_by_its_formula(node: LogSoftmax) -> Planned {
    require(node.x().dtype().bytes() >= 4, "the formula would round after each step")?;
    plan(move || {
        let shifted = node.x() - node.x().reduce(ReduceMax, &[node.axis()], true);
        Ok(shifted - shifted.apply(Exp).reduce(ReduceSum, &[node.axis()], true).apply(Log))
    })
}
