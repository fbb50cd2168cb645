//! What the rules that compute new filters ask of a convolution.

use crate::ir::Weight;
use crate::rewrite::prelude::*;

/// The sizes of a filter that may be replaced by one computed from it.
pub fn private_filter(conv: &Convolution) -> Checked<Vec<i64>> {
    let shape = conv.weight().fixed_shape().filter(|shape| !shape.contains(&0));
    let is_private = are_private(&[Some(conv.weight())], &[conv.bias()]);
    let shape = shape.filter(|_| is_private).ok_or(Skip("the filter is not a float32 weight of this node alone"))?;
    Ok(shape.into_iter().map(|size| size as i64).collect())
}

/// Whether new weights can be computed from these, with no second copy of a matrix left in the file.
pub fn are_private(matrices: &[Option<Val>], biases: &[Option<Val>]) -> bool {
    let weights = matrices.iter().chain(biases).flatten().map(|val| val.as_weight());
    let weights: Option<Vec<_>> = weights.map(|weight| weight.filter(|weight| weight.dtype() == DType::F32)).collect();
    weights.is_some_and(|weights| Weight::leave_room(&weights))
        && matrices.iter().flatten().all(|matrix| matrix.uses() == 1)
}

pub fn is_unpadded(conv: &Convolution) -> bool {
    conv.kernel_shape().iter().all(|&size| size == 1) && conv.auto_pad().is_some()
        || conv.pads().is_some_and(|pads| pads.iter().all(|&pad| pad == 0))
}

/// Whether it is one matrix, applied to the channels of each position.
pub fn is_pointwise(conv: &Convolution) -> bool {
    let is_single = conv.kernel_shape().iter().chain(&conv.strides()).all(|&size| size == 1);
    conv.op == Conv && conv.group() == 1 && is_single && is_unpadded(conv)
}

pub fn sum_of_biases<'g>(first: Option<Val<'g>>, second: Option<Val<'g>>) -> Option<Val<'g>> {
    first.into_iter().chain(second).reduce(|first, second| first + second)
}

/// Joins each cell of the filter with the number for the input channel that it reads. One number serves all channels.
pub fn by_input_channel<'g>(
    conv: &Convolution<'g>,
    numbers: Val<'g>,
    join: fn(Val<'g>, Val<'g>) -> Val<'g>,
) -> Result<Val<'g>> {
    let filter = conv.weight();
    let groups = conv.group();
    if numbers.is_single() {
        return Ok(join(filter, numbers.reshape(&[])));
    }
    let grouped = filter.reshape(&[groups, filter.known_size(0)? / groups, filter.known_size(1)?, -1]);
    Ok(join(grouped, numbers.reshape(&[groups, 1, -1, 1])).reshape_to(&filter.dims()?))
}
