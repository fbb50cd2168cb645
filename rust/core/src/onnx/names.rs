//! Gives each value a unique name that says which Paddle layer it belongs to.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::graph::{Graph, Node, Source, ValueId};

pub struct Names<'g> {
    g: &'g Graph,
    of_values: Vec<Option<Rc<str>>>,
    /// How often each name has been asked for.
    taken: FxHashMap<Rc<str>, u32>,
}

impl<'g> Names<'g> {
    pub fn new(g: &'g Graph) -> Self {
        Names { g, of_values: vec![None; g.value_count()], taken: FxHashMap::default() }
    }

    pub fn unique(&mut self, wanted: &str) -> Rc<str> {
        let mut name: Rc<str> = wanted.into();
        while self.taken.contains_key(&name) {
            let count = self.taken.get_mut(wanted).map_or(0, |count| std::mem::replace(count, *count + 1));
            name = format!("{wanted}_{count}").into();
        }
        self.taken.insert(name.clone(), 1);
        name
    }

    pub fn assign(&mut self, id: ValueId, wanted: &str) -> Rc<str> {
        let name = self.unique(wanted);
        self.of_values[id.index()].insert(name).clone()
    }

    pub fn get(&self, id: ValueId) -> Option<Rc<str>> {
        self.of_values[id.index()].clone()
    }

    /// Names a node's results, and gives the node's own name: its first result's, unless that is a graph output.
    pub fn define(&mut self, node: &Node) -> Rc<str> {
        let mut first = None;
        for &id in &node.outputs {
            let wanted = match self.g.value(id).label {
                Some((place, result)) => self.g.place(place).label(result as usize),
                None => format!("{}/{}", self.g.place(node.place).label(0), node.op),
            };
            let name = if self.get(id).is_some() { self.unique(&wanted) } else { self.assign(id, &wanted) };
            first.get_or_insert(name);
        }
        first.unwrap_or_default()
    }

    /// Names a constant or a weight. A weight is named after its parameter.
    pub fn define_stored(&mut self, id: ValueId) -> Rc<str> {
        let source = self.g.value(id).source.clone();
        match &source {
            Source::Weight(weight) => {
                self.assign(id, weight.name().filter(|name| !name.is_empty()).unwrap_or("weight"))
            }
            _ => self.assign(id, "constant"),
        }
    }
}
