//! Keeps a convolution from computing positions that the next node drops or averages.

use crate::analysis::filters::is_pointwise;
use crate::rewrite::prelude::*;

/// Moves an average before a pointwise convolution, which then has fewer positions to compute.
pub fn pool_before_convolution(pool: NodeRef) -> Planned {
    let conv = pool.x().made_by::<Convolution>().filter(|conv| is_pointwise(conv) && conv.weight().is_stored());
    let conv = conv.filter(|conv| conv.x().dtype() == DType::F32);
    let conv = conv.ok_or(Skip("the input is not a pointwise convolution by a stored float32 filter"))?;
    let widens = conv.weight().fixed_shape().is_some_and(|shape| shape[0] >= 2 * shape[1]);
    let shrinks = |window: AveragePool| {
        window.strides().iter().any(|&stride| stride > 1)
            && window.pads().is_some_and(|pads| pads.iter().all(|&pad| pad == 0))
    };
    let is_less = match pool.view::<AveragePool>() {
        Some(window) => shrinks(window) && conv.result().uses() == 1,
        None => widens,
    };
    require(is_less, "there would be no less to compute")?;
    plan(move || Ok(conv.rebuild_on(pool.rebuild_on(conv.x()).emit()).emit()))
}

/// Pads less, where a slice drops a convolution's first results. PaddleClas writes TensorFlow's SAME padding in this way.
pub fn fold_crop_into_padding(crop: Slice) -> Planned {
    let conv = crop.x().made_by::<Convolution>().filter(|conv| conv.op == Conv && conv.result().uses() == 1);
    let conv = conv.ok_or(Skip("not the only use of a convolution"))?;
    let pads = remaining_pads(&conv, &crop).ok_or(Skip("it cuts more than the results of the first pads"))?;
    plan(move || Ok(conv.rebuild(conv.args()).pads(pads).typed([crop.result().ty()]).emit()))
}

fn remaining_pads(conv: &Convolution, crop: &Slice) -> Option<Vec<i64>> {
    let mut pads = conv.pads()?;
    let kernel = conv.kernel_shape();
    let strides = conv.strides();
    crop.steps().is_none().then_some(())?;
    for ((axis, start), end) in
        crop.axes().as_ints()?.into_iter().zip(crop.starts().as_ints()?).zip(crop.ends().as_ints()?)
    {
        let at = crop.x().axis(axis).ok()?.checked_sub(2)?;
        let is_to_end = end >= crop.x().known_size(axis).unwrap_or(i32::MAX.into());
        pads[at] = pads[at].checked_sub(start.checked_mul(strides[at])?)?;
        let reach = (kernel[at] - 1) * conv.dilations().map_or(1, |dilations| dilations[at]) + 1;
        let has_window = conv.x().known_size(axis).unwrap_or(1) + pads[at] + pads[at + kernel.len()] >= reach;
        (is_to_end && start >= 0 && pads[at] >= 0 && has_window).then_some(())?;
    }
    Some(pads)
}
