//! Steers round the kernels that stop, or end the process, on an empty input.

use crate::analysis::Emptiness;
use crate::ir::Type;
use crate::ir::sizes::{is_positive, may_be_empty, padded_to_one};
use crate::ir::tensor::Tensor;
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
        let operands = attention.operands().map(|x| padded_to_one(x, 0..x.rank()?)).collect::<Result<Vec<_>>>()?;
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

/// Gives a `TopK` without rows one row of zeros, and cuts it off again.
///
/// An empty batch of pictures is not provided for: each detector would pay for it, on every run.
pub fn pad_empty_rows<'g>(top: TopK<'g>, emptiness: &Emptiness) -> Planned<'g> {
    let x = top.x();
    let shape = x.ty().shape.unwrap_or_default();
    let leading = 0..x.axis(top.axis()).unwrap_or(0);
    let may_be_zero = |size| !top.g.symbols().is_positive(size) && !emptiness.counts_pictures(size);
    let axes = Vec::from_iter(leading.filter(|&axis| may_be_zero(shape[axis])));
    require(!axes.is_empty(), "it has rows for each picture")?;
    plan(move || {
        let longer = top.rebuild_on(padded_to_one(x, axes.iter().copied())?).emit_all(2);
        let cut = |(mut rest, result): (Val<'g>, Val<'g>)| {
            for &axis in &axes {
                rest = rest.slice(axis as i64, 0, x.dim(axis as i64)?);
            }
            Ok(rest.assume_shape(result.shape()?))
        };
        longer.into_iter().zip(top.results()).map(cut).collect::<Result<Vec<_>>>()
    })
}

/// Counts a reduction's axes from the front, if its input may be empty.
pub fn reduce_axes_from_front(node: NodeRef) -> Planned {
    let x = node.x();
    let extreme = node.view::<ArgExtreme>();
    let axes = extreme.as_ref().map_or_else(|| node.arg(1).as_ints(), |extreme| Some(vec![extreme.axis()]));
    let axes = axes.filter(|axes| axes.iter().any(|&axis| axis < 0)).ok_or(Skip("no axis counts from the back"))?;
    require(x.rank().is_ok() && may_be_empty(x), "the input cannot be empty")?;
    plan(move || {
        let axes = axes.iter().map(|&axis| Ok(x.axis(axis)? as i64)).collect::<Result<Vec<_>>>()?;
        let turned =
            if extreme.is_some() { node.rebuild([x]).axis(axes[0]) } else { node.rebuild([x, node.g.ints(&axes)]) };
        Ok(turned.typed([node.result().ty()]).emit())
    })
}

/// Stores a result whose sizes are known, and leave no element.
pub fn store_empty_result(node: NodeRef) -> Planned {
    let is_plain = node.outputs.len() == 1 && !node.result().ty().is_sequence;
    let shape = node.result().fixed_shape().filter(|shape| is_plain && shape.contains(&0));
    let shape = shape.ok_or(Skip("the result is not known to be empty"))?;
    plan(move || Ok(node.g.constant(Tensor::from_ints(node.result().dtype(), &shape, Vec::new()))))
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
