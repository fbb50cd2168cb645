//! The core runs no model. It makes inner tensors outputs, and the caller reports what they held on real inputs.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::ir::model::Model;
use crate::ir::tensor::Statistics;
use crate::ir::{Block, Graph, Val, ValueId};

pub type Observed = FxHashMap<ValueId, Statistics>;

/// An output whose [`Statistics`] are wanted under its name.
#[derive(Clone, Debug)]
pub struct Probe {
    pub name: String,
    /// That of its channels. `None` takes the whole for one channel.
    pub axis: Option<usize>,
}

/// A tensor to observe, and the output that stands for it.
pub struct Watched<'g> {
    pub tensor: Val<'g>,
    pub shown: Val<'g>,
    pub axis: Option<usize>,
}

pub fn add_probes(g: &Graph, model: &mut Model, watched: &[Watched]) -> Vec<Probe> {
    let mut names = names(g, &model.body);
    let mut probes = Vec::new();
    for Watched { tensor, shown, axis } in watched {
        let Some(name) = names.remove(&tensor.id()) else { continue };
        model.body.outputs.push(shown.id());
        model.output_names.push(name.clone());
        probes.push(Probe { name, axis: *axis });
    }
    probes
}

pub fn observed(g: &Graph, body: &Block, calibration: &BTreeMap<String, Statistics>) -> Observed {
    names(g, body).into_iter().filter_map(|(id, name)| Some((id, calibration.get(&name)?.clone()))).collect()
}

/// These go by Paddle's ops, so that they hold when a later compilation raises the opset.
fn names(g: &Graph, body: &Block) -> FxHashMap<ValueId, String> {
    let inputs = body.inputs.iter().enumerate();
    let mut names = FxHashMap::from_iter(inputs.map(|(position, &id)| (id, format!("p2o.probe.{position}"))));
    let mut counts = FxHashMap::<_, usize>::default();
    for node in body.nodes.iter().map(|&id| g.node_at(id)) {
        let index = g.location(node.location).index;
        for &id in &node.outputs {
            let count = counts.entry((index, node.op)).or_default();
            names.insert(id, format!("p2o.probe.{index}.{}.{count}", node.op));
            *count += 1;
        }
    }
    names
}
