//! Gives each value a unique name that says which Paddle layer it belongs to.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::ir::ops::WEIGHTED;
use crate::ir::{Graph, Node, Source, ValueId};

pub struct Names<'g> {
    g: &'g Graph,
    of_values: Vec<Option<Rc<str>>>,
    taken: Taken,
    /// ONNX keeps the names of nodes apart from those of values.
    of_nodes: Taken,
}

/// How often each name has been asked for.
type Taken = FxHashMap<Rc<str>, u32>;

fn unique(taken: &mut Taken, wanted: &str) -> Rc<str> {
    let mut name: Rc<str> = wanted.into();
    while taken.contains_key(&name) {
        let count = taken.get_mut(wanted).map_or(0, |count| std::mem::replace(count, *count + 1));
        name = format!("{wanted}_{count}").into();
    }
    taken.insert(name.clone(), 1);
    name
}

impl<'g> Names<'g> {
    pub fn new(g: &'g Graph) -> Self {
        Names { g, of_values: vec![None; g.value_count()], taken: Taken::default(), of_nodes: Taken::default() }
    }

    pub fn unique(&mut self, wanted: &str) -> Rc<str> {
        unique(&mut self.taken, wanted)
    }

    pub fn assign(&mut self, id: ValueId, wanted: &str) -> Rc<str> {
        let name = self.unique(wanted);
        self.of_values[id.index()].insert(name).clone()
    }

    pub fn get(&self, id: ValueId) -> Option<Rc<str>> {
        self.of_values[id.index()].clone()
    }

    /// Names a node's results, and gives the node's own name: its first result's, unless that is a graph output.
    ///
    /// A node that has taken over a later op's work, as a convolution does a batch norm's, is still named for its own op.
    /// The second name is then that of its result.
    pub fn define(&mut self, node: &Node) -> (Rc<str>, Option<Rc<str>>) {
        let op_name = self.g.location(node.location).label(0);
        let mut first = None;
        for &id in &node.outputs {
            let label = self.g.value(id).label;
            let wanted = match label {
                Some((location, result)) => self.g.location(location).label(result as usize),
                None => format!("{op_name}/{}", node.op),
            };
            let name = if self.get(id).is_some() { self.unique(&wanted) } else { self.assign(id, &wanted) };
            first.get_or_insert((name, label.is_some_and(|(location, _)| location != node.location)));
        }
        let (result, has_taken_over) = first.unwrap_or_default();
        let wanted = if !has_taken_over {
            result.to_string()
        } else if node.op.is(WEIGHTED) {
            op_name
        } else {
            format!("{op_name}/{}", node.op)
        };
        (unique(&mut self.of_nodes, &wanted), has_taken_over.then_some(result))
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
