//! Names the unknown sizes for people: `batch`, `height` and `width`, or `out_height` for an output.
//!
//! Runtimes take two sizes of one name to be equal. So a name belongs to one symbol, and two inputs whose batches
//! nothing ties together get `image_batch` and `scale_factor_batch`.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inspect::cache_axes;
use crate::ir::model::Model;
use crate::ir::tensor::DType;
use crate::ir::{Extent, Graph, Symbol, ValueId};

/// A name for each unknown size of the model. Those that the user gave stay.
pub fn size_names(g: &Graph, model: &Model) -> FxHashMap<Symbol, String> {
    let mut names = Names::default();
    let mut roles = FxHashMap::default();
    for (symbol, name) in g.symbols().given_names() {
        names.give(symbol, name);
        roles.insert(symbol, name.to_owned());
    }

    let caches = cache_axes(g, model);
    let mut of_inputs = IndexMap::new();
    for (name, &id) in model.input_names.iter().zip(&model.body.inputs) {
        for (axis, symbol) in unknown_sizes(g, id).filter(|(_, symbol)| !names.has(*symbol)) {
            let role = match caches.get(name) {
                Some(&growing) if axis == growing => "length".to_owned(),
                _ if axis == 0 => "batch".to_owned(),
                _ => role_by_position(g, id, name, axis),
            };
            of_inputs.entry(symbol).or_insert(Axis { tensor: name, role });
        }
    }
    names.give_each(&of_inputs, "");
    roles.extend(of_inputs.into_iter().map(|(symbol, axis)| (symbol, axis.role)));
    g.symbols().spread_to_computed(&mut roles);

    let mut of_outputs = IndexMap::new();
    for (name, &id) in model.output_names.iter().zip(&model.body.outputs) {
        for (axis, symbol) in unknown_sizes(g, id).filter(|(_, symbol)| !names.has(*symbol)) {
            let role = match roles.get(&symbol) {
                Some(role) => role.clone(),
                None if axis == 0 => "rows".to_owned(),
                None => role_by_position(g, id, name, axis),
            };
            of_outputs.entry(symbol).or_insert(Axis { tensor: name, role });
        }
    }
    names.give_each(&of_outputs, "out_");

    g.walk(&model.body, &mut |node| {
        let nested = node.blocks.iter().flat_map(|(_, block)| block.inputs.iter().chain(&block.outputs));
        for (_, symbol) in nested.chain(&node.outputs).flat_map(|&id| unknown_sizes(g, id)) {
            if !names.has(symbol) {
                names.give_numbered(symbol, roles.get(&symbol).map_or("size", String::as_str));
            }
        }
    });
    names.by_symbol
}

/// The first axis of an input or output on which a size stands.
struct Axis<'m> {
    tensor: &'m str,
    role: String,
}

#[derive(Default)]
struct Names {
    by_symbol: FxHashMap<Symbol, String>,
    taken: FxHashSet<String>,
    last_numbers: FxHashMap<String, usize>,
}

impl Names {
    fn has(&self, symbol: Symbol) -> bool {
        self.by_symbol.contains_key(&symbol)
    }

    fn give(&mut self, symbol: Symbol, name: &str) {
        if self.taken.insert(name.to_owned()) {
            self.by_symbol.insert(symbol, name.to_owned());
        } else {
            self.give_numbered(symbol, name);
        }
    }

    fn give_numbered(&mut self, symbol: Symbol, stem: &str) {
        let number = self.last_numbers.entry(stem.to_owned()).or_default();
        let name = loop {
            *number += 1;
            let name = format!("{stem}_{number}");
            if self.taken.insert(name.clone()) {
                break name;
            }
        };
        self.by_symbol.insert(symbol, name);
    }

    /// A role that several sizes have, or that is a name already, gets the tensor's name in place of `prefix`.
    fn give_each(&mut self, axes: &IndexMap<Symbol, Axis>, prefix: &str) {
        let mut counts = FxHashMap::<&str, usize>::default();
        for axis in axes.values() {
            *counts.entry(&axis.role).or_default() += 1;
        }
        for (&symbol, Axis { tensor, role }) in axes {
            let short = format!("{prefix}{role}");
            if counts[role.as_str()] == 1 && !self.taken.contains(&short) {
                self.give(symbol, &short);
            } else {
                self.give(symbol, &format!("{tensor}_{role}"));
            }
        }
    }
}

fn unknown_sizes(g: &Graph, id: ValueId) -> impl Iterator<Item = (usize, Symbol)> {
    let shape = g.val(id).ty().shape.unwrap_or_default();
    (0..shape.len()).filter_map(move |axis| match shape[axis] {
        Extent::Unknown(symbol) => Some((axis, symbol)),
        Extent::Known(_) => None,
    })
}

/// For an axis after the first.
fn role_by_position(g: &Graph, id: ValueId, name: &str, axis: usize) -> String {
    let ty = g.val(id).ty();
    let sizes = Vec::from_iter(ty.shape.unwrap_or_default().iter().map(|size| size.known()));
    // An attention mask has the shape of a grey image.
    let may_be_image = (ty.dtype.is_float() || ty.dtype == DType::U8) && !name.to_lowercase().contains("mask");
    let role = match sizes[..] {
        [_, Some(1..=4), _, _] | [_, Some(_), None, None] if may_be_image => ["height", "width"][axis - 2],
        [_, _, _, Some(1..=4)] if may_be_image => ["height", "width"][axis - 1],
        [_, None] | [_, None, Some(_)] | [_, Some(_), None] => "length",
        _ => return format!("dim{axis}"),
    };
    role.to_owned()
}
