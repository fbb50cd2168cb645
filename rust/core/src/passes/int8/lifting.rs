//! Takes Paddle's rounding out of the graph, and notes the ranges.

use std::cell::RefCell;
use std::rc::Rc;

use super::ranges::{Ranges, can_be_rebuilt};
use crate::graph::Affine;
use crate::graph::prelude::*;
use crate::passes::channel_affine::fold_into_convolution;

const TOP: f64 = 127.0;

/// The ranges, while the rules add to them.
pub type Noted = Rc<RefCell<Ranges>>;

pub fn lift_grid<'g>(dequantize: DequantizeLinear<'g>, ranges: &Noted) -> Planned<'g> {
    let levels = dequantize.x();
    if levels.is_stored() {
        ranges.borrow_mut().note_quantized(levels);
        return plan(move || {
            let (levels, step) = (levels.cast(DType::F32), dequantize.scale());
            Ok(levels * dequantize.axis().map_or(Ok(step), |axis| step.along_axis_of(levels, axis))?)
        });
    }
    let rounded = rounded(levels).filter(|&(_, step)| single(dequantize.scale()) == Some(step));
    let (x, step) = rounded.ok_or(Skip("not one known step for the whole tensor"))?;
    let ranges = ranges.clone();
    plan(move || Ok(noted(x, step, &ranges)))
}

/// Paddle 1 and 2 froze a layer so that it multiplies the levels themselves, and scaled the result afterwards.
pub fn lift_levels<'g>(layer: NodeRef<'g>, ranges: &Noted) -> Planned<'g> {
    let weight = layer.operands().nth(1).filter(|own| own.is_stored());
    let found = layer.x().made_by::<Cast>().and_then(|cast| rounded(cast.x())).zip(weight);
    let ((x, step), weight) = found.ok_or(Skip("not a product of levels and a weight"))?;
    ranges.borrow_mut().note_quantized(weight);
    let ranges = ranges.clone();
    plan(move || {
        let mut inputs = layer.args();
        inputs[..2].copy_from_slice(&[Some(noted(x, step, &ranges)), Some(weight * step.recip())]);
        Ok(layer.rebuild(inputs).emit())
    })
}

/// Paddle's range for a convolution's result also bounds what a batch norm makes of it.
pub fn fold_and_carry_range<'g>(step: NodeRef<'g>, ranges: &Noted) -> Planned<'g> {
    let fold = fold_into_convolution(step.clone())?;
    let bound = Affine::ending_in(&step).and_then(|affine| {
        let range = ranges.borrow().largest(affine.x)?;
        affine.scale.iter().zip(&affine.shift).map(|(scale, shift)| scale.abs() * range + shift.abs()).reduce(f64::max)
    });
    let ranges = ranges.clone();
    Ok(Box::new(move || {
        let change = fold()?;
        if let (Change::Replace(results), Some(bound @ 1e-30..)) = (&change, bound) {
            ranges.borrow_mut().bound(results[0], bound);
        }
        Ok(change)
    }))
}

/// A grid is placed by rebuilding the node that makes its tensor, so a tensor that has no such node gets one.
fn noted<'g>(x: Val<'g>, step: f64, ranges: &Noted) -> Val<'g> {
    let has_node = x.producer().is_some_and(|node| can_be_rebuilt(&node));
    let x = if has_node { x } else { x.graph().node(Identity, [x]).typed([x.ty()]).emit() };
    ranges.borrow_mut().clip(x, step * TOP);
    x
}

fn single(scale: Val) -> Option<f64> {
    scale.read().filter(|known| known.len() == 1).map(|known| known.float_at(0)).filter(|&step| step > 1e-30)
}

/// The tensor whose levels these are, and their step.
fn rounded(levels: Val) -> Option<(Val, f64)> {
    let quantize = levels.made_by::<QuantizeLinear>().filter(|own| own.x().dtype() == DType::F32)?;
    let step = single(quantize.scale())?;
    Some((before_ties_away(quantize.x(), step).unwrap_or(quantize.x()), step))
}

/// Lowering spells out the rounding of ties away from zero, which differs from ONNX's only on ties.
fn before_ties_away(on_grid: Val, step: f64) -> Option<Val> {
    let rounded = on_grid.made_by::<Div>()?.a().made_by::<Mul>().filter(|product| product.b().is_made_by(Floor))?;
    let upper = rounded.a().made_by::<Sign>()?.x().made_by::<Mul>()?.a().made_by::<Min>()?;
    let lower = upper.x().made_by::<Max>()?;
    let has_eight_bits = (single(upper.operands().nth(1)?)? / step - TOP).abs() < 0.01;
    has_eight_bits.then(|| lower.x())
}
