//! Attention as one node: `softmax(scale * query * key + mask) * value`.

use super::broadcasting::{at_rank, common_size, is_last_axis, with_sizes};
use super::logits::{Fill, Logits, scaled};
use super::shared_heads::SharedHeads;
use crate::analysis::ValueRanges;
use crate::legalize::Runtime;
use crate::rewrite::prelude::*;

/// A half-precision model takes its softmax in float32.
fn before_cast(x: Val) -> Val {
    let cast = x.made_by::<Cast>().filter(|cast| cast.x().dtype().is_float() && x.uses() == 1);
    cast.map_or(x, |cast| cast.x())
}

fn unexpanded(x: Val) -> Val {
    x.made_by::<Expand>().map_or(x, |expand| expand.x())
}

/// Fuses the second product of an attention with all that leads to it.
pub fn fuse_attention<'g>(mixing: MatMul<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.has_transformer_ops(), "the opset has no Attention")?;
    let zeroing = Fill::find(mixing.a()).filter(|(fill, _)| fill.number == 0.0);
    let shares = before_cast(zeroing.map_or(mixing.a(), |(_, shares)| shares));
    let softmax = shares.made_by::<Softmax>().filter(|softmax| is_last_axis(shares, softmax.axis()));
    let scores = before_cast(softmax.ok_or(Skip("the left factor is no softmax of rows"))?.x());
    let logits = Logits::find(scores).ok_or(Skip("the logits are no product of queries and keys"))?;
    let product = logits.product.result();
    let is_read_once = [mixing.a(), shares, scores].iter().all(|val| val.uses() == 1) && !logits.has_other_users();
    require(is_read_once, "the logits or their softmax have other users")?;

    let dtype = product.dtype();
    require(matches!(dtype, DType::F32 | DType::F16) && mixing.b().dtype() == dtype, "it is in another type")?;
    let is_stack = |val: Val| (2..=4).contains(&val.rank().unwrap_or(0));
    let is_in_place = !logits.is_reshaped() || scores.ty() == product.ty();
    let has_one_key = product.known_size(-1).ok() == Some(1);
    require(is_stack(scores) && is_stack(mixing.b()) && is_in_place && !has_one_key, "the op takes no such shapes")?;
    let fills = logits.fills();
    let zeroing = zeroing.map(|(zeroing, _)| zeroing);
    let is_masked = |zeroing: Fill| {
        fills
            .iter()
            .any(|fill| unexpanded(fill.condition) == unexpanded(zeroing.condition) && fill.when == zeroing.when)
    };
    let zeroes_only_masked =
        zeroing.is_none_or(|zeroing| fills.len() == 1 && is_masked(zeroing) && !logits.is_reshaped());
    require(logits.has_only_masking_fills() && zeroes_only_masked, "no mask gives the same answer")?;

    plan(move || {
        let mixed = attend(&logits, mixing.b(), mixing.result().rank()?)?;
        let Some(zeroing) = zeroing else { return Ok(mixed) };
        Ok(zeroing.keeps_any(dtype)?.greater(0.0).select(mixed, 0.0))
    })
}

fn is_lengthened(x: Val) -> bool {
    x.ancestors(|op| op.is(MOVES)).take(REACH / 2).any(|val| val.is_made_by(Concat))
}

fn attend<'g>(logits: &Logits<'g>, value: Val<'g>, rank: usize) -> Result<Val<'g>> {
    let added_axes: &[i64] = [&[0, 1][..], &[1], &[]][rank - 2];
    let with_heads = |x: Val<'g>| at_rank(x, rank).map(|x| x.unsqueeze(added_axes));
    let (mut query, query_scale) = scaled(logits.product.a()).unwrap_or((logits.product.a(), 1.0));
    let (key, key_scale) = scaled(logits.product.b()).unwrap_or((logits.product.b(), 1.0));
    if let Some(rows) = logits.unfilled_rows()? {
        query = query * rows;
    }
    let query = with_heads(query)?;
    let mask = logits.bias()?.map(with_heads).transpose()?;
    let mut cached = [with_heads(key)?, with_heads(value)?];

    let all = Vec::from_iter([query].into_iter().chain(cached).chain(mask));
    let heads = common_size(&all, 1)?;
    let queries = common_size(&Vec::from_iter([query].into_iter().chain(mask)), 2)?;
    let mut groups = common_size(&cached, 1)?;
    if let [Some(key), Some(value)] = cached.map(SharedHeads::find)
        && key.groups == value.groups
    {
        groups = Dim::Known(key.groups);
        cached = [key.distinct(), value.distinct()];
    }
    let batch = common_size(&Vec::from_iter([query].into_iter().chain(cached).chain(mask)), 0)?;
    let query = with_sizes(query, &[(0, batch), (1, heads), (2, queries)])?;
    let key = with_sizes(cached[0].transpose(&[0, 1, 3, 2]), &[(0, batch), (1, groups)])?;
    let value = with_sizes(cached[1], &[(0, batch), (1, groups)])?;
    // ONNX Runtime broadcasts only the batch and the heads of a mask.
    // The mask of a cache is taken to cover it, or each layer would need its own. The op fails on any other.
    let is_cached = |mask: &Val| is_lengthened(cached[1]) && mask.known_size(3).is_err();
    let keys = mask.filter(is_cached).map_or_else(|| value.dim(2), |mask| mask.dim(3))?;
    let mask = mask.map(|mask| with_sizes(mask, &[(2, queries), (3, keys)])).transpose()?;
    let node = query.graph().node(Attention, [Some(query), Some(key), Some(value), mask]);
    Ok(node.scale(logits.scale() * query_scale * key_scale).emit().squeeze(added_axes))
}

/// Keeps the answer for a query whose keys are all masked.
///
/// `Attention` gives it zeros. A softmax gives even shares for a row of the lowest float, and NaN for one of `-inf`.
pub fn keep_masked_rows<'g>(attention: Attention<'g>, ranges: &ValueRanges) -> Planned<'g> {
    let given = attention.mask().ok_or(Skip("it has no mask"))?;
    let is_half = given.dtype() == DType::F16;
    let may_be_lowest = is_half || ranges.may_hold(given, Hazards::EXTREME);
    let may_be_infinite = ranges.may_hold(given, Hazards::NEG_INF);
    require(may_be_lowest || may_be_infinite, "the mask holds only ordinary numbers")?;
    plan(move || {
        let mut mask = given;
        if may_be_lowest {
            let next =
                if is_half { half::f16::from_bits(half::f16::MIN.to_bits() - 1).to_f32() } else { f32::MIN.next_up() };
            mask = mask.equal(mask.dtype().lowest()).select(mask.like(f64::from(next)), mask);
        }
        if may_be_infinite {
            mask = mask + mask.reduce(ReduceMax, &[-1], true) * 0.0;
        }
        Ok(attention.rebuild([attention.query(), attention.key(), attention.value(), mask]).emit())
    })
}
