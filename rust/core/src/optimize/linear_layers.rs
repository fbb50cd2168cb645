//! Merges linear layers that follow each other or run side by side, where the one layer has less to compute.

use crate::analysis::filters::{are_own, is_pointwise, own_filter, sum_of_biases};
use crate::rewrite::prelude::*;

/// Merging may cost the conversion this many multiplications, which is some milliseconds.
const MOST_WORK: i64 = 1 << 25;

/// For the product of a `rows` by `inner` matrix and `right`, which has `columns`.
fn require_gain(rows: i64, inner: i64, columns: i64, right: Val) -> Checked<()> {
    require(rows * columns < inner * (rows + columns), "the two layers have less to compute than one would")?;
    let is_quick = right.as_weight().is_some_and(|right| right.is_small()) && rows * inner * columns <= MOST_WORK;
    require(is_quick, "the layers are too large to multiply when converting")
}

pub fn join_convolutions<'g>(second: Convolution<'g>) -> Planned<'g> {
    let first = second.x().made_by::<Convolution>().filter(|first| first.op == Conv && first.group() == 1);
    let first = first.ok_or(Skip("the input is not a convolution of one group"))?;
    require(is_pointwise(&second), "the second convolution is not pointwise")?;
    require(first.result().uses() == 1, "the first layer has other users")?;
    let (mut shape, outputs) = (own_filter(&first)?, own_filter(&second)?[0]);
    require_gain(outputs, shape[0], shape[1..].iter().product(), first.weight())?;
    plan(move || {
        let inner = std::mem::replace(&mut shape[0], outputs);
        let mixed = |own: Val<'g>| second.weight().reshape(&[outputs, inner]).stored_product(own.reshape(&[inner, -1]));
        let bias = sum_of_biases(second.bias(), first.bias().map(|bias| mixed(bias).flatten()));
        let inputs = [Some(first.x()), Some(mixed(first.weight()).reshape(&shape)), bias];
        Ok(first.rebuild(inputs).typed([second.result().ty()]).emit())
    })
}

pub fn join_products(second: Gemm) -> Planned {
    let first = second.a().made_by::<Gemm>().ok_or(Skip("the input is not a linear layer"))?;
    require(first.result().uses() == 1, "the first layer has other users")?;
    let sizes = |layer: &Gemm| {
        let is_plain = !layer.trans_a() && !layer.trans_b() && layer.alpha() == 1.0 && layer.beta() == 1.0;
        let shape = layer.b().fixed_shape().filter(|shape| is_plain && !shape.contains(&0))?;
        let is_own = layer.c()?.fixed_shape()? == shape[1..] && are_own(&[Some(layer.b())], &[layer.c()]);
        is_own.then(|| [shape[0] as i64, shape[1] as i64])
    };
    let both = sizes(&first).zip(sizes(&second));
    let ([rows, inner], [_, columns]) = both.ok_or(Skip("a layer is not a float32 matrix of its own and a bias"))?;
    require_gain(rows, inner, columns, second.b())?;
    plan(move || {
        let carried = first.c().map(|bias| bias.unsqueeze(&[0]).stored_product(second.b()).flatten());
        let inputs = [Some(first.a()), Some(first.b().stored_product(second.b())), sum_of_biases(second.c(), carried)];
        Ok(second.rebuild(inputs).emit())
    })
}

/// The sum of two convolutions of one input, whose windows lie one within the other, as in RepVGG.
pub fn merge_branches<'g>(sum: Add<'g>) -> Planned<'g> {
    let branch = |term: Val<'g>| term.made_by::<Convolution>().filter(|conv| conv.op == Conv);
    let both = branch(sum.a()).zip(branch(sum.b())).filter(|(a, b)| a.x() == b.x());
    let (a, b) = both.ok_or(Skip("the terms are not convolutions of one input"))?;
    require(sum.operands().all(|term| term.uses() == 1), "a term has other users")?;
    let (shape_a, shape_b) = (own_filter(&a)?, own_filter(&b)?);
    let nested = [(a.clone(), b.clone(), shape_a.clone()), (b, a, shape_b.clone())]
        .into_iter()
        .filter(|_| shape_a[..2] == shape_b[..2])
        .find_map(|(wide, narrow, shape)| Some((places_within(&wide, &narrow)?, wide, narrow, shape)));
    let (places, wide, narrow, shape) = nested.ok_or(Skip("neither window lies within the other"))?;
    plan(move || {
        let (own, all) = (places.len(), shape[2..].iter().product::<i64>() as usize);
        let is_placed = |at: usize| f64::from(places[at / all] == at % all);
        let placing = sum.g.generate(DType::F32, &[own as i64, all as i64], is_placed);
        let widened = narrow.weight().reshape(&[-1, own as i64]).stored_product(placing).reshape(&shape);
        let inputs = [Some(wide.x()), Some(wide.weight() + widened), sum_of_biases(wide.bias(), narrow.bias())];
        Ok(wide.rebuild(inputs).typed([sum.result().ty()]).emit())
    })
}

/// The flat position in the wide kernel of each cell of the narrow one.
fn places_within(wide: &Convolution, narrow: &Convolution) -> Option<Vec<usize>> {
    const MOST_CELLS: i64 = 512;
    let is_dense = |conv: &Convolution| conv.dilations().into_iter().flatten().all(|dilation| dilation == 1);
    let (kernel, own_kernel, pads, own_pads) =
        (wide.kernel_shape(), narrow.kernel_shape(), wide.pads()?, narrow.pads()?);
    let are_alike = wide.strides() == narrow.strides() && is_dense(wide) && is_dense(narrow);
    (are_alike && kernel.iter().product::<i64>() <= MOST_CELLS).then_some(())?;
    let mut places = vec![0];
    for (axis, (&size, &own)) in kernel.iter().zip(&own_kernel).enumerate() {
        let [before, after] = [axis, axis + kernel.len()].map(|side| pads[side] - own_pads[side]);
        (before >= 0 && after >= 0 && before + own + after == size).then_some(())?;
        places = places.iter().flat_map(|outer| (before..before + own).map(move |at| outer * size + at)).collect();
    }
    Some(places.into_iter().map(|place| place as usize).collect())
}
