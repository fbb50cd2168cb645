//! Merges linear layers that follow each other or run side by side, where the one layer has less to compute.

use crate::analysis::filters::{are_private, is_pointwise, private_filter, sum_of_biases};
use crate::rewrite::prelude::*;

/// Merging may cost the conversion this many multiplications, which is some milliseconds.
const MOST_WORK: i64 = 1 << 25;

/// For the product of a `rows` by `inner` matrix and `right`, which has `columns`.
fn require_gain(rows: i64, inner: i64, columns: i64, right: Val) -> Checked<()> {
    require(rows * columns < inner * (rows + columns), "the two layers have less to compute than one would")?;
    let is_quick = right.as_weight().is_some_and(|right| right.is_small()) && rows * inner * columns <= MOST_WORK;
    require(is_quick, "the layers are too large to multiply when converting")
}

/// Merges a pointwise convolution into the convolution before it.
pub fn join_convolutions<'g>(second: Convolution<'g>) -> Planned<'g> {
    let first = second.x().made_by::<Convolution>().filter(|first| first.op == Conv && first.group() == 1);
    let first = first.ok_or(Skip("the input is not a convolution of one group"))?;
    require(is_pointwise(&second), "the second convolution is not pointwise")?;
    require(first.result().uses() == 1, "the first layer has other users")?;
    let mut shape = private_filter(&first)?;
    let outputs = private_filter(&second)?[0];
    require_gain(outputs, shape[0], shape[1..].iter().product(), first.weight())?;
    plan(move || {
        let inner = std::mem::replace(&mut shape[0], outputs);
        let mixed = |inner_rows: Val<'g>| {
            second.weight().reshape(&[outputs, inner]).stored_product(inner_rows.reshape(&[inner, -1]))
        };
        let bias = sum_of_biases(second.bias(), first.bias().map(|bias| mixed(bias).flatten()));
        let inputs = [Some(first.x()), Some(mixed(first.weight()).reshape(&shape)), bias];
        Ok(first.rebuild(inputs).typed([second.result().ty()]).emit())
    })
}

/// Merges two linear layers into one.
pub fn join_products(second: Gemm) -> Planned {
    let first = second.a().made_by::<Gemm>().ok_or(Skip("the input is not a linear layer"))?;
    require(first.result().uses() == 1, "the first layer has other users")?;
    let sizes = |layer: &Gemm| {
        let is_plain = !layer.trans_a() && !layer.trans_b() && layer.alpha() == 1.0 && layer.beta() == 1.0;
        let shape = layer.b().fixed_shape().filter(|shape| is_plain && !shape.contains(&0))?;
        let is_private = layer.c()?.fixed_shape()? == shape[1..] && are_private(&[Some(layer.b())], &[layer.c()]);
        is_private.then(|| [shape[0] as i64, shape[1] as i64])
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

/// Merges the sum of two convolutions of one input, whose windows lie one within the other, as in RepVGG.
pub fn merge_branches<'g>(sum: Add<'g>) -> Planned<'g> {
    let branch = |term: Val<'g>| term.made_by::<Convolution>().filter(|conv| conv.op == Conv);
    let both = branch(sum.a()).zip(branch(sum.b())).filter(|(a, b)| a.x() == b.x());
    let (a, b) = both.ok_or(Skip("the terms are not convolutions of one input"))?;
    require(sum.operands().all(|term| term.uses() == 1), "a term has other users")?;
    let shape_a = private_filter(&a)?;
    let shape_b = private_filter(&b)?;
    let nested = [(a.clone(), b.clone(), shape_a.clone()), (b, a, shape_b.clone())]
        .into_iter()
        .filter(|_| shape_a[..2] == shape_b[..2])
        .find_map(|(wide, narrow, shape)| Some((positions_within(&wide, &narrow)?, wide, narrow, shape)));
    let (positions, wide, narrow, shape) = nested.ok_or(Skip("neither window lies within the other"))?;
    plan(move || {
        let narrow_cells = positions.len();
        let all = shape[2..].iter().product::<i64>() as usize;
        let is_same_cell = |at: usize| f64::from(positions[at / all] == at % all);
        let embedding = sum.g.generate(DType::F32, &[narrow_cells as i64, all as i64], is_same_cell);
        let widened = narrow.weight().reshape(&[-1, narrow_cells as i64]).stored_product(embedding).reshape(&shape);
        let inputs = [Some(wide.x()), Some(wide.weight() + widened), sum_of_biases(wide.bias(), narrow.bias())];
        Ok(wide.rebuild(inputs).typed([sum.result().ty()]).emit())
    })
}

/// The flat position in the wide kernel of each cell of the narrow one.
fn positions_within(wide: &Convolution, narrow: &Convolution) -> Option<Vec<usize>> {
    const MOST_CELLS: i64 = 512;
    let is_dense = |conv: &Convolution| conv.dilations().into_iter().flatten().all(|dilation| dilation == 1);
    let kernel = wide.kernel_shape();
    let narrow_kernel = narrow.kernel_shape();
    let pads = wide.pads()?;
    let narrow_pads = narrow.pads()?;
    let are_alike = wide.strides() == narrow.strides() && is_dense(wide) && is_dense(narrow);
    (are_alike && kernel.iter().product::<i64>() <= MOST_CELLS).then_some(())?;
    let mut positions = vec![0];
    for (axis, (&size, &narrow_size)) in kernel.iter().zip(&narrow_kernel).enumerate() {
        let [before, after] = [axis, axis + kernel.len()].map(|side| pads[side] - narrow_pads[side]);
        (before >= 0 && after >= 0 && before + narrow_size + after == size).then_some(())?;
        positions = positions
            .iter()
            .flat_map(|outer| (before..before + narrow_size).map(move |at| outer * size + at))
            .collect();
    }
    Some(positions.into_iter().map(|position| position as usize).collect())
}
