//! The uses of ops that a reader does not take, or gets wrong, as its target's file states them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::graph::prelude::*;

/// A node is such a use if it meets every condition that is stated.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Lack {
    /// For messages, such as "cubic resizing".
    pub what: String,
    /// None stands for all.
    pub ops: Vec<String>,
    /// Ops that it leaves out.
    except: Vec<String>,
    /// Of the op's main type.
    pub types: Vec<String>,
    /// Attributes as a printed graph shows them; `*` is any value.
    with: BTreeMap<String, String>,
    /// Of the first operand.
    ranks: Vec<usize>,
    /// An optional operand that is there.
    given: Option<String>,
    /// An operand that is neither a constant nor a weight.
    computed: Option<String>,
    results: Option<usize>,
    /// Whether a result has a size that is unknown.
    unknown_sizes: bool,
    /// Whether a result is known to have no elements.
    empty: bool,
    /// A number of axes that a result passes.
    axes_over: Option<usize>,
}

impl Lack {
    /// Whether ops and types are its only conditions, so that a table of kernels can say it.
    pub fn is_plain(&self) -> bool {
        let on_operands =
            !self.with.is_empty() || !self.ranks.is_empty() || self.given.is_some() || self.computed.is_some();
        !(on_operands || self.results.is_some() || self.unknown_sizes || self.empty || self.axes_over.is_some())
    }

    pub fn covers(&self, op: OpType, dtype: DType) -> bool {
        let lists = |names: &[String], name| names.is_empty() || names.iter().any(|own| own == name);
        lists(&self.ops, op.name())
            && !self.except.iter().any(|own| own == op.name())
            && lists(&self.types, dtype.name())
    }

    pub fn matches(&self, node: &NodeRef) -> bool {
        let x = node.operands().next().unwrap_or_else(|| node.result());
        let has = |(name, value): (&String, &String)| {
            node.attrs.iter().any(|(own, attr)| own == name && (value == "*" || attr.to_string() == *value))
        };
        let shapes = || node.results().into_iter().filter_map(|result| result.ty().shape);
        self.covers(node.op, x.dtype())
            && self.with.iter().all(has)
            && (self.ranks.is_empty() || x.rank().is_ok_and(|rank| self.ranks.contains(&rank)))
            && self.given.iter().all(|name| node.operand_named(name).is_some())
            && self.computed.iter().all(|name| node.operand_named(name).is_some_and(|own| !own.is_stored()))
            && self.results.is_none_or(|count| node.outputs.len() == count)
            && (!self.unknown_sizes || node.results().iter().any(|result| result.fixed_shape().is_none()))
            && (!self.empty || shapes().any(|shape| shape.contains(&Extent::Known(0))))
            && self.axes_over.is_none_or(|most| shapes().any(|shape| shape.len() > most))
    }

    /// The names in it that stand for nothing.
    #[cfg(test)]
    pub fn misspelt(&self) -> Vec<&String> {
        let facts = || self.ops.iter().filter_map(|name| OpType::named(name)).map(OpType::facts);
        let is_operand =
            |name: &String| facts().all(|op| [op.operands.required, op.operands.optional].concat().contains(&&**name));
        let is_attribute = |name: &String| facts().all(|op| op.attributes.iter().any(|(own, _)| own == name));
        (self.ops.iter().chain(&self.except).filter(|name| OpType::named(name).is_none()))
            .chain(self.types.iter().filter(|name| DType::from_name(name).is_none()))
            .chain(self.given.iter().chain(&self.computed).filter(|name| !is_operand(name)))
            .chain(self.with.keys().filter(|name| !is_attribute(name)))
            .collect()
    }
}
