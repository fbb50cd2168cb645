//! Puts each tensor on its grid, with int8 weights and int32 biases.

use super::ranges::{Levels, Ranges, can_be_rebuilt};
use crate::graph::prelude::*;
use crate::problem::Problem;
use crate::tensor::Tensor;

/// A bias may take this many steps, which leaves the other half of an int32 to the sum.
const LARGEST_BIAS: f64 = (1 << 30) as f64;

pub fn place_grids<'g>(node: NodeRef<'g>, ranges: &Ranges) -> Planned<'g> {
    let (grid, layer) = (ranges.grid(node.result()), ranges.layer(node.result()));
    require(can_be_rebuilt(&node) && (grid.is_some() || layer.is_some()), "its result and its weights stay floats")?;
    let levels = ranges.levels;
    plan(move || {
        let mut inputs = node.args();
        if let Some((axis, input_step)) = layer {
            quantize_weights(&mut inputs, axis, input_step, levels)?;
        }
        let y = if node.op == Identity { node.x() } else { node.rebuild(inputs).typed([node.result().ty()]).emit() };
        let Some((step, zero)) = grid else { return Ok(y) };
        let dtype = if levels.is_unsigned { DType::U8 } else { DType::I8 };
        let (g, step, zero) = (node.g, y.like(step), node.g.constant(Tensor::from_ints(dtype, &[], [zero])));
        Ok(g.node(DequantizeLinear, [g.node(QuantizeLinear, [y, step, zero]).emit(), step, zero]).emit())
    })
}

/// Each result gets a step of its own, so that a folded batch norm costs no digits.
fn quantize_weights<'g>(inputs: &mut [Option<Val<'g>>], axis: usize, input_step: f64, levels: Levels) -> Result<()> {
    let [_, Some(weight), rest @ ..] = inputs else { return Ok(()) };
    let (g, top) = (weight.graph(), f64::from(levels.largest_weight));
    let mut steps = largest_magnitudes(*weight, axis)?;
    let bias = rest
        .first()
        .copied()
        .flatten()
        .filter(|_| levels.is_unsigned)
        .and_then(Val::read)
        .filter(|bias| bias.shape() == [steps.len()]);
    for (channel, step) in steps.iter_mut().enumerate() {
        let for_bias = bias.as_ref().map_or(0.0, |bias| bias.float_at(channel).abs() / input_step / LARGEST_BIAS);
        *step = ((*step / top).max(for_bias).max(1e-12) as f32).into();
    }
    let dequantized = |levels: Val<'g>, steps: &[f64], axis: usize| {
        let zeros = g.generate(levels.dtype(), &[steps.len() as i64], |_| 0.0);
        g.node(DequantizeLinear, [levels, g.vector(DType::F32, steps), zeros]).axis(axis as i64).emit()
    };
    let per_unit = g.vector(DType::F32, &Vec::from_iter(steps.iter().map(|step| step.recip())));
    let whole = (*weight * per_unit.along_axis_of(*weight, axis as i64)?).apply(Round);
    *weight = dequantized(whole.cast(DType::I8), &steps, axis);
    if let Some(bias) = bias {
        steps.iter_mut().for_each(|step| *step *= input_step);
        let whole = bias.floats().zip(&steps).map(|(bias, step)| (bias / step).round() as i64);
        rest[0] = Some(dequantized(g.constant(Tensor::from_ints(DType::I32, &[steps.len()], whole)), &steps, 0));
    }
    Ok(())
}

fn largest_magnitudes(val: Val, axis: usize) -> Result<Vec<f64>> {
    const CHUNK: usize = 1 << 16;
    let weight = val.as_weight().ok_or_else(|| Problem::unsupported("a quantised weight is computed at run time"))?;
    let (channels, run): (_, usize) = (weight.shape()[axis], weight.shape()[axis + 1..].iter().product());
    let mut largest = vec![0f64; channels];
    for first in (0..weight.elements()).step_by(CHUNK) {
        let part = first..weight.elements().min(first + CHUNK);
        let chunk = weight.chunk(val.graph().weights().map(|file| &**file), part.clone(), &[part.len()])?;
        for (position, element) in part.zip(chunk.floats()) {
            let own = &mut largest[position / run % channels];
            *own = own.max(element.abs());
        }
    }
    Ok(largest)
}
