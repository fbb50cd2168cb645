//! Steers round the kernels that stop, or end the process, on an empty input.

use crate::ir::Type;
use crate::ir::sizes::{is_positive, may_be_empty};
use crate::rewrite::prelude::*;

const STEPS: usize = 0;
const BATCH: usize = 1;

/// Gives an empty batch one sequence of zeros, and a `GRU` without steps one step, and cuts them off again.
pub fn pad_empty_sequences(node: Recurrent) -> Planned {
    let shape = node.x().ty().shape.unwrap_or_default();
    let fatal: &[usize] = if node.op == GRU { &[STEPS, BATCH] } else { &[BATCH] };
    let may_be_zero = |&axis: &usize| shape.get(axis).is_some_and(|&size| !node.g.symbols().is_positive(size));
    let axes = Vec::from_iter(fatal.iter().copied().filter(may_be_zero));
    require(!axes.is_empty(), "the input cannot be empty")?;
    plan(move || padded(&node, &axes))
}

fn padded<'g>(node: &Recurrent<'g>, axes: &[usize]) -> Result<Vec<Val<'g>>> {
    let g = node.g;
    let sizes = node.x().dims()?;
    let none = Dim::Known(0);
    let added = |axis: usize| if axes.contains(&axis) { Dim::Known(1) - sizes[axis].min(1) } else { none };
    let [steps, rows] = [STEPS, BATCH].map(added);
    let pad = |val: Val<'g>, after: &[Dim<'g>]| val.pad(&vec![none; after.len()], after, val.like(0));
    let operands = [
        Some(pad(node.x(), &[steps, rows, none])),
        Some(node.input_weight()),
        Some(node.state_weight()),
        Some(node.bias()),
        node.lengths().map(|lengths| pad(lengths, &[rows])),
        node.state().map(|state| pad(state, &[none, rows, none])),
        node.cell().map(|cell| pad(cell, &[none, rows, none])),
        node.peepholes(),
    ];
    // The output is `[steps, directions, batch, hidden]`, and a final state `[directions, batch, hidden]`.
    let mut types = Vec::new();
    let mut cuts = Vec::new();
    for (position, result) in node.results().into_iter().enumerate() {
        let places = if position == 0 { [Some(0), Some(2)] } else { [None, Some(1)] };
        let cut = Vec::from_iter(axes.iter().filter_map(|&axis| Some((places[axis]?, sizes[axis]))));
        let mut shape = result.shape()?.to_vec();
        cut.iter().for_each(|&(axis, _)| shape[axis] = g.fresh_size());
        types.push(Type::tensor(result.dtype(), shape));
        cuts.push(cut);
    }
    let longer = node.rebuild(operands).typed(types).emit_all(cuts.len());
    let restored = |((longer, cut), result): ((Val<'g>, Vec<(usize, Dim<'g>)>), Val<'g>)| {
        let shorter = cut.into_iter().fold(longer, |rest, (axis, size)| rest.slice(axis as i64, 0, size));
        Ok(shorter.assume_shape(result.shape()?))
    };
    longer.into_iter().zip(cuts).zip(node.results()).map(restored).collect()
}

/// Gives an attention's empty batch, queries or keys one row of zeros, and cuts the result to its size.
///
/// Padding copies its operand, which a decoder's step cannot afford for its whole cache.
pub fn pad_empty_attention(attention: Attention) -> Planned {
    require(attention.operands().any(may_be_empty), "no operand can be empty")?;
    let has_one_query = attention.query().known_size(-2).ok() == Some(1);
    let has_cache = attention.past_key().is_some() || is_lengthened_input(attention.value());
    require(!has_one_query && !has_cache, "it is a step of a decoder")?;
    plan(move || {
        let operands = attention.operands().map(with_a_row).collect::<Result<Vec<_>>>()?;
        let result = attention.result();
        let mut shape = operands[0].shape()?.to_vec();
        shape.splice(shape.len() - 1.., [result.extent(-1)?]);
        let mut mixed = attention.rebuild(operands).typed([Type::tensor(result.dtype(), shape)]).emit();
        let sizes = attention.query().dims()?;
        for (axis, &size) in (0..).zip(&sizes[..sizes.len() - 1]).filter(|(_, size)| !is_positive(**size)) {
            mixed = mixed.slice(axis, 0, size);
        }
        Ok(mixed.assume_shape(result.shape()?))
    })
}

fn is_lengthened_input<'g>(x: Val<'g>) -> bool {
    let sources = |x: Val<'g>| x.ancestors(|op| op.is(MOVES)).take(REACH / 4);
    let mut parts = sources(x).filter_map(Val::made_by::<Concat>).filter_map(|concat| concat.operands().next());
    parts.any(|earlier| sources(earlier).any(Val::is_input))
}

/// Each size of 0 becomes 1.
fn with_a_row(x: Val) -> Result<Val> {
    let none = Dim::Known(0);
    let added = |size| if is_positive(size) { none } else { Dim::Known(1) - size.min(1) };
    let after = Vec::from_iter(x.dims()?.into_iter().map(added));
    Ok(x.pad(&vec![none; after.len()], &after, x.like(0)))
}

/// Reshapes maps without pixels to an empty batch, and back. No element is copied.
pub fn normalize_empty_maps_as_no_batch(node: InstanceNormalization) -> Planned {
    let x = node.x();
    let shape = x.ty().shape.unwrap_or_default();
    require(shape.iter().skip(2).any(|&size| !node.g.symbols().is_positive(size)), "the maps cannot be empty")?;
    plan(move || {
        let dims = x.dims()?;
        let pixels = Dim::product(&dims[2..]);
        let flat = x.reshape_to(&[dims[0] * pixels.min(1), dims[1], pixels.max(1)]);
        Ok(node.rebuild_on(flat).emit().reshape_to(&dims).assume_shape(shape))
    })
}
