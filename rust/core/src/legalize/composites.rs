//! Decomposes p2o's own ops.

use crate::ir::sizes::is_positive;
use crate::rewrite::prelude::*;

/// Writes attention as two products and a softmax.
///
/// `sees` is `[queries, keys]`. `sees_any` is `[queries]`, if some query may see no key at all: it then gives zeros.
pub fn decompose_attention(node: MaskedAttention) -> Planned {
    plan(move || {
        let heads = node.query().dim(2)?;
        let key = with_heads(node.key(), heads)?.transpose(&[0, 2, 3, 1]);
        let value = with_heads(node.value(), heads)?.transpose(&[0, 2, 1, 3]);
        let mut logits = (node.query().transpose(&[0, 2, 1, 3]) * node.scale()).matmul(key);
        if let Some(bias) = node.bias() {
            logits = logits + bias.cast(logits.dtype());
        }
        let sees_any = node.sees_any().map(|any| any.unsqueeze(&[1]));
        if let Some(sees) = node.sees() {
            // A row that is masked whole would be NaN.
            let sees = sees_any.map_or(sees, |any| sees.or(!any));
            logits = logits + sees.select(logits.like(0.0), f64::NEG_INFINITY);
        }
        let mixed = logits.softmax(-1).matmul(value);
        Ok(sees_any.map_or(mixed, |any| mixed * any.cast(mixed.dtype())).transpose(&[0, 2, 1, 3]))
    })
}

/// Repeats each head of a key or value for the neighbouring query heads that share it.
fn with_heads<'g>(x: Val<'g>, heads: Dim<'g>) -> Result<Val<'g>> {
    if x.extent(2)? == heads.extent() {
        return Ok(x);
    }
    let g = x.graph();
    Ok(x.gather(2, g.positions(heads) / (heads / x.dim(2)?).vector(g)))
}

/// Writes a group norm as an instance norm.
///
/// Each group is one channel of an instance norm: `GroupNormalization` needs opset 21.
pub fn decompose_group_norm(node: GroupNorm) -> Planned {
    plan(move || {
        let g = node.g;
        let x = node.x();
        let groups = node.num_groups();
        let members = Dim::product(x.dims()?.get(1..).unwrap_or_default()) / groups;
        let grouped = x.reshape_to(&[x.dim(0)?, groups.into(), members]);
        let [ones, zeros] = [1.0, 0.0].map(|neutral| g.fill(g.ints(&[groups]), x.like(neutral)));
        let normalized = g.node(InstanceNormalization, [grouped, ones, zeros]).epsilon(node.epsilon()).emit();
        let restored = if is_positive(members) {
            normalized.with(Reshape, x.shape_tensor())
        } else {
            normalized.reshape_to(&x.dims()?)
        };
        restored.scale_and_shift(1, node.scale(), node.bias())
    })
}

/// Writes an RMS norm as arithmetic.
///
/// In float32 at least, and in the order that runtimes recognise: `RMSNormalization` needs opset 23.
pub fn decompose_rms_norm(node: RmsNorm) -> Planned {
    plan(move || {
        let x = if node.x().dtype().bits() < 32 { node.x().cast(DType::F32) } else { node.x() };
        let mean_square = x.with(Pow, 2.0).reduce(ReduceMean, &Vec::from_iter(node.axis()..x.rank()? as i64), true);
        let normalized = (x / (mean_square + node.epsilon()).apply(Sqrt)).cast(node.result().dtype());
        Ok(node.scale().map_or(normalized, |scale| normalized * scale))
    })
}
