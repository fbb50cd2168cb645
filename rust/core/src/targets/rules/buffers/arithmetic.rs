//! The ops that compute on padded values.

use super::counts::Rounds;
use super::joining::{broadcast, equalize};
use super::nodes::{named_axes, no_padded_form, rebuilt, rebuilt_with, without_axes};
use super::padded::Padded;
use crate::problem::ensure;
use crate::rewrite::prelude::*;

pub fn elementwise<'g>(rounds: Rounds<'g>, node: &NodeRef<'g>, mut operands: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    if matches!(node.op, Div | Mod) && node.x().dtype().is_integer() {
        // A 0 in the padding would stop the run.
        operands[1].mask_every_axis(1.0)?;
    }
    let lengths = broadcast(rounds, &mut operands, 0)?;
    Ok(rebuilt_with(node, &operands, lengths))
}

pub fn matmul<'g>(rounds: Rounds<'g>, mut operands: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    let left_rank = operands[0].val.rank()?;
    let right_rank = operands[1].val.rank()?;
    ensure!(left_rank.min(right_rank) >= 2, unsupported, "a padded value is in a product with a vector");
    let inner = [(0, left_rank - 1), (1, right_rank - 2)];
    equalize(&mut operands, &inner)?;
    // Both are masked, since 0 times a NaN is a NaN.
    inner.into_iter().try_for_each(|(at, axis)| operands[at].mask(axis, 0.0))?;
    let mut lengths = broadcast(rounds, &mut operands, 2)?;
    let rank = left_rank.max(right_rank);
    lengths.extend(operands[0].lengths.get(&(left_rank - 2)).map(|&rows| (rank - 2, rows)));
    lengths.extend(operands[1].lengths.get(&(right_rank - 1)).map(|&columns| (rank - 1, columns)));
    Ok(Padded::new(operands[0].val.matmul(operands[1].val), lengths))
}

/// A softmax or a running sum.
pub fn along_axis<'g>(node: &NodeRef<'g>, mut operands: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    let x = &mut operands[0];
    let axis = named_axes(node, x.val.rank()?)?[0];
    match node.view::<CumSum>() {
        Some(sum) if sum.reverse() => x.mask(axis, 0.0)?,
        Some(_) => {}
        None => x.mask(axis, f64::NEG_INFINITY)?,
    }
    Ok(rebuilt_with(node, &operands, operands[0].lengths.clone()))
}

pub fn reduce<'g>(node: &NodeRef<'g>, mut operands: Vec<Padded<'g>>) -> Result<Padded<'g>> {
    let x = &mut operands[0];
    let axes = named_axes(node, x.val.rank()?)?;
    for &axis in &axes {
        match node.op {
            // A repeat changes no extreme, and of equal ones the first is picked.
            ReduceMax | ReduceMin | ArgMax | ArgMin => x.repeat_last(axis, x.val.dim(axis as i64)?),
            ReduceProd => x.mask(axis, 1.0)?,
            ReduceLogSumExp => x.mask(axis, f64::NEG_INFINITY)?,
            _ => x.mask(axis, 0.0)?,
        }
    }
    let keeps_axes = node.attrs.get(key::keepdims) == Some(true);
    let mut lengths = if keeps_axes { x.lengths.clone() } else { without_axes(&x.lengths, &axes) };
    lengths.retain(|axis, _| !(keeps_axes && axes.contains(axis)));
    if node.op == ReduceMean && axes.iter().any(|axis| x.lengths.contains_key(axis)) {
        let factors = axes.iter().map(|&axis| Ok(x.length(axis)?.dim)).collect::<Result<Vec<_>>>()?;
        let sum = x.val.reduce(ReduceSum, &Vec::from_iter(axes.iter().map(|&axis| axis as i64)), keeps_axes);
        return Ok(Padded::new(sum / Dim::product(&factors).scalar(node.g).cast(sum.dtype()), lengths));
    }
    Ok(rebuilt_with(node, &operands, lengths))
}

/// An op that keeps each padded axis in its place, and mixes nothing along it.
pub fn beside_padding<'g>(node: &NodeRef<'g>, operands: &[Padded<'g>]) -> Result<Vec<Padded<'g>>> {
    let x = &operands[0];
    let rank = x.val.rank()?;
    let is_left_alone = |axis: usize| -> Result<bool> {
        let entry = |list: Val, at: usize| list.as_ints().and_then(|list| list.get(at).copied());
        Ok(match node.op {
            Identity | Trilu | CastLike | RandomNormalLike | RandomUniformLike => true,
            LayerNormalization => axis < named_axes(node, rank)?[0],
            Split | TopK => axis != named_axes(node, rank)?[0],
            Tile => entry(operands[1].val, axis) == Some(1),
            Pad => [axis, rank + axis].iter().all(|&at| entry(operands[1].val, at) == Some(0)),
            Gemm => {
                let has_one_bias = operands.get(2).is_none_or(|bias| bias.val.rank().is_ok_and(|rank| rank < 2));
                axis == 0 && has_one_bias && node.attrs.get(key::trans_a) != Some(true)
            }
            _ => false,
        })
    };
    let verdicts = x.lengths.keys().map(|&axis| is_left_alone(axis)).collect::<Result<Vec<_>>>()?;
    if verdicts.contains(&false) || operands[1..].iter().any(Padded::is_padded) {
        return Err(no_padded_form(node));
    }
    Ok(rebuilt(node, operands).into_iter().map(|result| Padded::new(result, x.lengths.clone())).collect())
}
