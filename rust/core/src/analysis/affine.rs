//! A run of nodes that only scale and shift each channel by stored numbers, seen as one step.

use crate::rewrite::prelude::*;

const MOST_NODES: usize = 8;

/// `x * scale + shift` in float32, with one number of each kind for each channel, which is axis 1.
pub struct Affine<'g> {
    pub x: Val<'g>,
    pub scale: Vec<f64>,
    pub shift: Vec<f64>,
}

impl<'g> Affine<'g> {
    /// The longest run that ends in `last` and whose other results have no other use.
    pub fn ending_in(last: &NodeRef<'g>) -> Option<Self> {
        let mut run = Affine::of(last)?;
        for _ in 1..MOST_NODES {
            let Some(before) = run.x.producer().filter(|_| run.x.uses() == 1).and_then(|node| Affine::of(&node)) else {
                break;
            };
            run = before.then(&run);
        }
        run.scale.iter().chain(&run.shift).all(|&number| (number as f32).is_finite()).then_some(run)
    }

    pub fn shifts(&self) -> bool {
        self.shift.iter().any(|&shift| shift != 0.0)
    }

    /// The scale and the shift, if all channels have the same.
    pub fn uniform(&self) -> Option<[f64; 2]> {
        let only = |all: &[f64]| all.first().copied().filter(|first| all.iter().all(|one| one == first));
        Some([only(&self.scale)?, only(&self.shift)?])
    }

    fn then(mut self, next: &Affine) -> Self {
        for (channel, (scale, shift)) in next.scale.iter().zip(&next.shift).enumerate() {
            self.scale[channel] *= scale;
            self.shift[channel] = self.shift[channel] * scale + shift;
        }
        self
    }

    fn of(node: &NodeRef<'g>) -> Option<Self> {
        if !matches!(node.op, Add | Sub | Mul | Div | BatchNormalization) || node.result().dtype() != DType::F32 {
            return None;
        }
        let [x, operand] = node.each_order().find(|[x, operand]| !x.is_stored() && operand.is_stored())?;
        let shape = x.ty().shape.filter(|_| x.ty() == node.result().ty())?;
        let channels = shape.get(1)?.known().filter(|count| (1..=1 << 16).contains(count))? as usize;
        let each = |val: Val| {
            let known = val.read().filter(|known| known.len() == 1 || known.len() == channels)?;
            Some(Vec::from_iter((0..channels).map(|channel| known.float_at(channel % known.len()))))
        };
        if let Some(norm) = node.view::<BatchNormalization>() {
            let mean = each(norm.mean())?;
            let variance = each(norm.variance())?;
            let mut scale = each(norm.scale())?;
            let mut shift = each(norm.bias())?;
            for channel in 0..channels {
                scale[channel] /= (variance[channel] + norm.epsilon()).sqrt();
                shift[channel] -= mean[channel] * scale[channel];
            }
            return Some(Affine { x, scale, shift });
        }
        let is_per_channel = |(from_back, &size): (usize, &usize)| size == 1 || from_back + 2 == shape.len();
        operand.fixed_shape()?.iter().rev().enumerate().all(is_per_channel).then_some(())?;
        let parts = |number: f64| match node.op {
            Add => (1.0, number),
            Sub => (1.0, -number),
            Mul => (number, 0.0),
            _ => (number.recip(), 0.0),
        };
        let (scale, shift) = each(operand)?.into_iter().map(parts).unzip();
        Some(Affine { x, scale, shift })
    }
}
