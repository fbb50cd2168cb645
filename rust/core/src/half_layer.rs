//! What `--keep-fp32` and `--fp16-within` choose among.

use std::collections::{BTreeMap, BTreeSet};

use crate::graph::ops::HALF;
use crate::graph::{Block, Graph};
use crate::tensor::DType;

/// The nodes made for one Paddle op, which are halved or kept together.
#[derive(Clone, Debug, Default)]
pub struct HalfLayer {
    pub name: String,
    /// What else a user may call it: by its ops, layers and weights, those that are folded into it too.
    pub aliases: BTreeSet<String>,
    /// The number of elements in its weights.
    pub size: usize,
}

impl HalfLayer {
    pub fn list(g: &Graph, body: &mut Block) -> Vec<HalfLayer> {
        let (mut layers, merged) = (BTreeMap::<usize, HalfLayer>::new(), g.merged_places());
        g.prune(body);
        g.walk(body, &mut |node| {
            if !node.op.is(HALF) || g.val(node.outputs[0]).dtype() != DType::F32 {
                return;
            }
            let layer = layers.entry(g.place(node.place).index).or_default();
            layer.name = g.place(node.place).label(0);
            let mut waiting = vec![node.place];
            while let Some(id) = waiting.pop() {
                let place = g.place(id);
                if layer.aliases.insert(place.label(0)) {
                    layer.aliases.extend(place.layer.iter().chain([&place.op]).cloned());
                    waiting.extend(merged.get(&id).into_iter().flatten());
                }
            }
            layer.aliases.insert(node.op.to_string());
            for weight in node.inputs.iter().flatten().filter_map(|&id| g.val(id).as_weight()) {
                layer.size += weight.name().map_or(0, |_| weight.elements());
                layer.aliases.extend(weight.name().map(str::to_owned));
            }
        });
        layers.into_values().collect()
    }
}
