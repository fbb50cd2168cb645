//! The fused ops can split the heads and lengthen a cache by themselves. That saves half the nodes of a decoder's step.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Graph, Type};
use crate::rewrite::prelude::*;

const SWAP: [i64; 4] = [0, 2, 1, 3];

/// `[batch, positions, heads, features]`, from which the heads were moved forward.
#[derive(Clone, Copy)]
struct SplitHeads<'g> {
    source: Val<'g>,
    heads: i64,
    features: i64,
}

impl<'g> SplitHeads<'g> {
    fn find(x: Val<'g>) -> Checked<Self> {
        let find = || {
            let source = x.made_by::<Transpose>().filter(|transpose| transpose.perm() == SWAP)?.x();
            let [heads, features] = [2, 3].map(|axis| source.known_size(axis).ok().filter(|&size| size > 0));
            Some(SplitHeads { source, heads: heads?, features: features? })
        };
        find().ok_or(Skip("the heads were not split off the features"))
    }

    fn merged(self) -> Val<'g> {
        self.source.reshape(&[0, 0, self.heads * self.features])
    }

    fn split(self, merged: Val<'g>) -> Val<'g> {
        merged.reshape(&[0, 0, self.heads, self.features]).transpose(&SWAP)
    }
}

/// Lets a rotary embedding read the features of all heads as one axis.
pub fn merge_rotated_heads(rotary: RotaryEmbedding) -> Planned {
    let x = SplitHeads::find(rotary.x())?;
    plan(move || Ok(x.split(rotary.rebuild_on(x.merged()).num_heads(x.heads).emit())))
}

/// Lets an attention read and give the features of all heads as one axis.
pub fn merge_attended_heads(attention: Attention) -> Planned {
    let query = SplitHeads::find(attention.query())?;
    let key = SplitHeads::find(attention.key())?;
    let value = SplitHeads::find(attention.value())?;
    plan(move || {
        let mixed = SplitHeads { features: value.features, ..query };
        let mut types = Vec::from_iter(attention.results().iter().map(|result| result.ty()));
        let shape = query.source.shape()?;
        types[0] = Type::tensor(types[0].dtype, [shape[0], shape[1], Extent::Known(mixed.heads * mixed.features)]);
        let merged = [query, key, value].map(|operand| Some(operand.merged()));
        let node = attention.rebuild(merged.into_iter().chain(attention.args().into_iter().skip(3)));
        let mut results =
            node.q_num_heads(query.heads).kv_num_heads(key.heads).typed(types).emit_all(attention.outputs.len());
        results[0] = mixed.split(results[0]);
        Ok(results)
    })
}

/// The earlier positions and the new ones.
fn cache_parts(x: Val) -> Option<[Val; 2]> {
    let concat = x.made_by::<Concat>().filter(|concat| x.axis(concat.axis()).ok() == Some(2))?;
    Vec::from_iter(concat.operands()).try_into().ok()
}

/// Lets each attention lengthen its cache, where the longer cache is only an output besides.
pub fn fuse_caches(g: &Graph, body: &mut Block) {
    g.eliminate_dead_code(body);
    let outer_nodes = FxHashSet::from_iter(body.nodes.iter().copied());
    let outputs = FxHashSet::from_iter(body.outputs.iter().copied());
    let mut lengthened = FxHashMap::default();
    g.sweep(body, |id, node| {
        let attention = node.view::<Attention>().filter(|_| outer_nodes.contains(&id))?;
        let caches = [attention.key(), attention.value()];
        caches.iter().all(|cache| cache.uses() == 2 && outputs.contains(&cache.id())).then_some(())?;
        let [past_key, key] = cache_parts(caches[0])?;
        let [past_value, value] = cache_parts(caches[1])?;
        // The op wants at least one new position, and as many keys as values in each part.
        let query_length = attention.query().extent(2).ok()?;
        let is_new = |x: Val| x.extent(2).is_ok_and(|length| g.symbols().broadcast_covers(query_length, length));
        (is_new(key) && is_new(value)).then_some(())?;
        g.reenter(node.location);
        let operands =
            [Some(attention.query()), Some(key), Some(value), attention.mask(), Some(past_key), Some(past_value)];
        let types = [attention.result().ty(), caches[0].ty(), caches[1].ty()];
        let [mixed, keys, values] = attention.rebuild(operands).typed(types).emit_n();
        for (cache, result) in caches.into_iter().zip([keys, values]) {
            result.take_label_of(cache);
            lengthened.insert(cache.id(), result.id());
        }
        Some(mixed.into())
    });
    body.outputs.iter_mut().for_each(|output| *output = lengthened.get(output).copied().unwrap_or(*output));
}
