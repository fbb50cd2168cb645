//! What `--keep-fp32` and `--fp16-within` choose among.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::ops::{HALF, WEIGHTED};
use crate::ir::tensor::DType;
use crate::ir::{Block, Graph};

/// The nodes made for one Paddle op, which share one precision.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub name: String,
    /// What else a user may call it: by its ops, layers and weights, those that are folded into it too.
    pub aliases: BTreeSet<String>,
    /// The number of elements in its weights.
    pub size: usize,
    /// Whether it multiplies by those, or looks them up, as opposed to only adding or scaling.
    pub is_weighted: bool,
    pub stays_fp32: bool,
    /// The nanoseconds that it is estimated to save by running in integers; 0 if it does not.
    pub saving: f64,
}

impl Layer {
    pub fn list(g: &Graph, body: &mut Block) -> Vec<Layer> {
        let mut layers = BTreeMap::<usize, Layer>::new();
        let merged = g.merged_locations();
        g.eliminate_dead_code(body);
        g.walk(body, &mut |node| {
            if !node.op.is(HALF) || g.val(node.outputs[0]).dtype() != DType::F32 {
                return;
            }
            let layer = layers.entry(g.location(node.location).index).or_default();
            layer.name = g.location(node.location).label(0);
            let mut waiting = vec![node.location];
            while let Some(id) = waiting.pop() {
                let location = g.location(id);
                if layer.aliases.insert(location.label(0)) {
                    layer.aliases.extend(location.layer.iter().chain([&location.op]).cloned());
                    waiting.extend(merged.get(&id).into_iter().flatten());
                }
            }
            layer.aliases.insert(node.op.to_string());
            for weight in node.inputs.iter().flatten().filter_map(|&id| g.val(id).as_weight()) {
                layer.is_weighted |= node.op.is(WEIGHTED) && weight.name().is_some();
                layer.size += weight.name().map_or(0, |_| weight.elements());
                layer.aliases.extend(weight.name().map(str::to_owned));
            }
        });
        layers.into_values().collect()
    }
}
