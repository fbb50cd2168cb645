//! Between convolutions, ONNX Runtime holds the channels in blocks. An op that cannot read that layout costs two more
//! passes over the map, to leave it and to enter it again.

use crate::analysis::Affine;
use crate::analysis::filters::is_pointwise;
use crate::legalize::Runtime;
use crate::precision::Precision;
use crate::rewrite::prelude::*;

/// Writes a scale and a shift for each channel as a batch norm.
pub fn affine_as_batch_norm<'g>(last: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.precision != Precision::Float16, "the blocked layout is for float32")?;
    let after_convolution = |val: Val| {
        let stays_blocked =
            |op| matches!(op, Relu | Clip | LeakyRelu | HardSwish | HardSigmoid | Sigmoid | Tanh | BatchNormalization);
        // Arithmetic right after a convolution is the start of a formula, which the optimiser may know.
        let mut above = val.ancestors(stays_blocked).skip(1).take(3);
        val.rank().ok() == Some(4) && above.any(|earlier| earlier.is_made_by(Conv))
    };
    require(last.operands().any(after_convolution), "the input is not an activation of a convolution of images")?;
    let affine = Affine::ending_in(&last).ok_or(Skip("not a stored scale or shift for each channel"))?;
    plan(move || {
        // A power of two, so that the divisor is exactly 1. Some runtimes take an epsilon of 0 for "not set".
        const EPSILON: f64 = 1.0 / 1024.0;
        let g = last.g;
        let channels = affine.scale.len();
        let numbers = [affine.scale, affine.shift, vec![0.0; channels], vec![1.0 - EPSILON; channels]];
        let inputs = std::iter::once(affine.x).chain(numbers.map(|vector| g.vector(DType::F32, &vector)));
        Ok(g.node(BatchNormalization, inputs).epsilon(EPSILON).emit())
    })
}

/// Gates the filter of a widening convolution, and not its result, which spares two passes over that map.
pub fn gate_the_filter<'g>(product: Mul<'g>, runtime: &Runtime) -> Planned<'g> {
    const MOST_INPUTS: usize = 64;
    require(runtime.precision != Precision::Float16, "the blocked layout is for float32")?;
    let found = product.each_order().find_map(|[map, gate]| {
        let conv = map.made_by::<Convolution>().filter(is_pointwise)?;
        let sizes = map.ty().shape?;
        let one = Extent::Known(1);
        let is_gate = gate.dtype() == DType::F32 && gate.ty().shape?[..] == [sizes[0], sizes[1], one, one];
        (is_gate && sizes.len() == 4 && sizes[2..] != [one; 2] && map.uses() == 1).then_some((conv, gate))
    });
    let (conv, gate) = found.ok_or(Skip("not the only use of a pointwise convolution, times a gate"))?;
    let widens = |shape: &Vec<usize>| (1..=MOST_INPUTS).contains(&shape[1]) && shape[0] >= 4 * shape[1];
    let shape = conv.weight().fixed_shape().filter(|shape| widens(shape) && conv.weight().is_stored());
    let shape = shape.filter(|_| conv.bias().is_none()).ok_or(Skip("it has a bias, or does not widen few channels"))?;
    plan(move || {
        let x = conv.x();
        let outputs = shape[0] as i64;
        let filters = gate.reshape(&[0, outputs, 1]) * conv.weight().reshape(&[outputs, -1]);
        let dims = x.dims()?;
        let gated = filters.matmul(x.reshape_to(&[dims[0], dims[1], dims[2] * dims[3]]));
        Ok(gated.reshape_to(&[dims[0], outputs.into(), dims[2], dims[3]]))
    })
}
