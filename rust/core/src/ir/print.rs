//! A graph as text. Values and unknown sizes are numbered as they appear, so equal graphs print alike.

use std::fmt;

use rustc_hash::FxHashMap;

use super::arena::Graph;
use super::attrs::Attr;
use super::node::{Block, Source, ValueId};
use super::symbols::{Extent, Symbol};
use crate::ir::tensor::{DType, Tensor};

/// A longer constant shows only its shape.
const MOST_ELEMENTS: usize = 10;

impl Graph {
    pub fn print(&self, body: &Block) -> String {
        let mut body = body.clone();
        self.eliminate_dead_code(&mut body);
        let mut printer =
            Printer { g: self, values: FxHashMap::default(), sizes: FxHashMap::default(), text: String::new() };
        printer.block("graph", &body, "");
        printer.text
    }
}

struct Printer<'g> {
    g: &'g Graph,
    values: FxHashMap<ValueId, usize>,
    sizes: FxHashMap<Symbol, usize>,
    text: String,
}

fn number<T: std::hash::Hash + Eq>(numbers: &mut FxHashMap<T, usize>, item: T) -> usize {
    let next = numbers.len();
    *numbers.entry(item).or_insert(next)
}

fn joined<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

impl Printer<'_> {
    fn block(&mut self, name: &str, block: &Block, indent: &str) {
        let inputs = joined(&block.inputs, |&id| format!("{}: {}", self.value(id), self.type_of(id)));
        self.text += &format!("{indent}{name}({inputs}):\n");
        for &id in &block.nodes {
            let node = self.g.node_at(id);
            let mut arguments: Vec<_> =
                node.inputs.iter().map(|input| input.map_or("_".into(), |id| self.value(id))).collect();
            arguments.extend(node.attrs.iter().map(|(name, value)| format!("{name}={value}")));
            let results = joined(&node.outputs, |&id| self.value(id));
            let types = joined(&node.outputs, |&id| self.type_of(id));
            let op = node.custom.as_ref().map_or(node.op.name(), |custom| &custom.op);
            self.text += &format!("{indent}  {results} = {op}({}) -> {types}\n", arguments.join(", "));
            node.blocks.iter().for_each(|(name, inner)| self.block(name, inner, &format!("{indent}    ")));
        }
        let outputs = joined(&block.outputs, |&id| self.value(id));
        self.text += &format!("{indent}  return {outputs}\n");
    }

    /// A weight has its parameter's name, with a star if it is computed from that.
    fn value(&mut self, id: ValueId) -> String {
        match &self.g.value(id).source {
            Source::Constant(tensor) => constant(tensor),
            Source::Weight(weight) => {
                let star = if weight.is_derived() { "*" } else { "" };
                format!("{}{star}{:?}{}", weight.name().unwrap_or("weight"), weight.shape(), suffix(weight.dtype()))
            }
            _ => format!("%{}", number(&mut self.values, id)),
        }
    }

    fn type_of(&mut self, id: ValueId) -> String {
        let ty = self.g.val(id).ty();
        let size = |&extent: &Extent| match extent {
            Extent::Known(size) => size.to_string(),
            Extent::Unknown(symbol) => match self.g.symbols().name(symbol) {
                Some(name) => name.to_owned(),
                None => format!("?{}", number(&mut self.sizes, symbol)),
            },
        };
        match &ty.shape {
            Some(shape) => format!("{}[{}]", ty.dtype, joined(shape.iter(), size)),
            None if ty.is_sequence => format!("sequence of {}", ty.dtype),
            None => format!("{}[...]", ty.dtype),
        }
    }
}

/// The usual types go without saying.
fn suffix(dtype: DType) -> String {
    if matches!(dtype, DType::F32 | DType::I64) { String::new() } else { format!(":{dtype}") }
}

fn constant(tensor: &Tensor) -> String {
    let elements = || match tensor.ints() {
        Some(values) => joined(values, i64::to_string),
        None => joined(tensor.floats(), |value| format!("{:?}", value as f32)),
    };
    let shown = match tensor.shape() {
        [] => elements(),
        [..=MOST_ELEMENTS] => format!("[{}]", elements()),
        shape => format!("constant{shape:?}"),
    };
    shown + &suffix(tensor.dtype())
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Attr::Int(value) => value.fmt(f),
            Attr::Ints(values) => write!(f, "{values:?}"),
            Attr::Float(value) => write!(f, "{value:?}"),
            Attr::Type(dtype) => dtype.fmt(f),
            Attr::Word(word) => word.fmt(f),
            Attr::Words(words) => write!(f, "[{}]", words.join(", ")),
            Attr::Text(text) => write!(f, "{text:?}"),
            Attr::Tensor(tensor) => constant(tensor).fmt(f),
        }
    }
}
