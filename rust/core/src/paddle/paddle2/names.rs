//! A variable's name goes to its last value, which is the one that Paddle would hand back.

use rustc_hash::FxHashMap;

use crate::paddle::{Block, Op};

/// Earlier values get `@1`, `@2` and so on, counted backwards. An input or a weight keeps its name in any case.
pub fn make_distinct(body: &mut Block) {
    let mut taken = FxHashMap::default();
    let (given, computed): (Vec<_>, Vec<_>) =
        body.ops.iter_mut().partition(|op| op.parameter.is_some() || op.name() == "feed");
    for op in given.into_iter().chain(computed.into_iter().rev()) {
        rename(op, &mut taken);
    }
}

fn rename(op: &mut Op, taken: &mut FxHashMap<String, usize>) {
    let names = op.paddle2.as_mut().map_or(&mut [][..], |older| &mut older.names);
    op.layer = names.first().map(|name| name.clone().into());
    for name in names {
        let earlier = *taken.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        if earlier > 0 {
            *name = format!("{name}@{earlier}");
        }
    }
    op.blocks.iter_mut().flat_map(|block| &mut block.ops).rev().for_each(|inner| rename(inner, taken));
}
