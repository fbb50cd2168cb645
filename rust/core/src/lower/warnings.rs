//! The listed limits that a model is sure to hit.

use std::collections::BTreeMap;

use crate::problem::Location;

/// For each text, the ops that it concerns, by their index: one in a loop is lowered several times.
#[derive(Clone, Default)]
pub struct Warnings(BTreeMap<String, BTreeMap<usize, Location>>);

impl Warnings {
    pub fn add(&mut self, text: String, location: Location) {
        self.0.entry(text).or_default().insert(location.index, location);
    }

    pub fn sentences(&self) -> Vec<String> {
        let sentence = |(text, locations): (&String, &BTreeMap<usize, Location>)| {
            let Location { op, index, layer, .. } = locations.values().next()?;
            let layer = layer.as_ref().map(|layer| format!(", layer {layer}")).unwrap_or_default();
            let others =
                if locations.len() > 1 { format!(", and {} more", locations.len() - 1) } else { String::new() };
            Some(format!("`{op}` (op {index}{layer}{others}): {text}"))
        };
        self.0.iter().filter_map(sentence).collect()
    }
}
