//! How far a model's activations reach, and which of its weights may be quantised.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Graph, Val, ValueId};

#[derive(Clone, Default)]
pub struct Ranges {
    /// The magnitude at which a tensor is clipped.
    clipped: FxHashMap<ValueId, f64>,
    /// For a tensor that the model does not round, a magnitude at which clipping would change no result.
    bounds: FxHashMap<ValueId, f64>,
    /// The names of the parameters to quantise.
    parameters: FxHashSet<Option<String>>,
}

fn narrow(known: &mut FxHashMap<ValueId, f64>, val: Val, range: f64) {
    known.entry(val.id()).and_modify(|earlier| *earlier = earlier.min(range)).or_insert(range);
}

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.clipped.is_empty()
    }

    pub fn clip(&mut self, val: Val, range: f64) {
        narrow(&mut self.clipped, val, range);
    }

    pub fn bound(&mut self, val: Val, range: f64) {
        narrow(&mut self.bounds, val, range);
    }

    pub fn add_parameter(&mut self, weight: Val) {
        self.parameters.extend(weight.as_weight().map(|weight| weight.name().map(str::to_owned)));
    }

    pub fn clipped_at(&self, val: Val) -> Option<f64> {
        self.clipped.get(&val.id()).copied()
    }

    pub fn largest(&self, val: Val) -> Option<f64> {
        self.clipped_at(val).or(self.bounds.get(&val.id()).copied())
    }

    pub fn has_parameter(&self, name: Option<&str>) -> bool {
        self.parameters.contains(&name.map(str::to_owned))
    }

    /// The same ranges, for the values that rules have since put in place of theirs.
    pub fn on_latest_values(&self, g: &Graph) -> Ranges {
        let mut moved = Ranges { parameters: self.parameters.clone(), ..Ranges::default() };
        self.clipped.iter().for_each(|(&id, &range)| moved.clip(g.val(id).latest(), range));
        self.bounds.iter().for_each(|(&id, &range)| moved.bound(g.val(id).latest(), range));
        moved
    }
}
