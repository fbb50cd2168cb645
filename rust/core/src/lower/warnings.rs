//! The listed limits that a model is sure to hit.

use std::collections::BTreeMap;

use crate::problem::Place;

/// For each text, the ops that it concerns, by their index: one in a loop is lowered several times.
#[derive(Clone, Default)]
pub struct Warnings(BTreeMap<String, BTreeMap<usize, Place>>);

impl Warnings {
    pub fn add(&mut self, text: String, place: Place) {
        self.0.entry(text).or_default().insert(place.index, place);
    }

    pub fn sentences(&self) -> Vec<String> {
        let sentence = |(text, places): (&String, &BTreeMap<usize, Place>)| {
            let Place { op, index, layer, .. } = places.values().next()?;
            let layer = layer.as_ref().map(|layer| format!(", layer {layer}")).unwrap_or_default();
            let others = if places.len() > 1 { format!(", and {} more", places.len() - 1) } else { String::new() };
            Some(format!("`{op}` (op {index}{layer}{others}): {text}"))
        };
        self.0.iter().filter_map(sentence).collect()
    }
}
