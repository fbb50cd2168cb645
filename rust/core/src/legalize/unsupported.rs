//! The uses of ops that a runtime does not take, or gets wrong, as its target's file states them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::ir::LOOP_INPUTS;
use crate::rewrite::prelude::*;

/// A node is such a use if it meets every condition that is stated.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Unsupported {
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
    /// An optional operand that is not there.
    without: Option<String>,
    /// An operand that has an unknown size.
    unknown_size_of: Option<String>,
    /// An operand that is neither a constant nor a weight.
    computed: Option<String>,
    /// An operand that depends on an input's values, and not on its sizes alone.
    from_data: Option<String>,
    /// An op in one of its blocks.
    holds: Option<String>,
    results: Option<usize>,
    /// Whether a result has a size that is unknown.
    unknown_sizes: bool,
    /// Whether its results have fixed sizes, and something that it reads does not.
    fixes_a_size: bool,
    /// Whether a result, or an operand that holds data, is known to have no elements.
    empty: bool,
    /// The same for a result alone.
    empty_result: bool,
    /// A number of axes that a result passes.
    axes_over: Option<usize>,
    /// A number that a known `k` passes.
    k_over: Option<i64>,
    /// Whether a loop's value may change its shape from round to round, or a branch's from side to side.
    changing_shapes: bool,
    /// Whether a scale times its axis's size may not be a whole number.
    fractional_size: bool,
    /// Whether an operand is a constant with an integer past 32 bits. One near the end of 64 bits is only a bound.
    wide_constant: bool,
    /// Whether it is inside a loop or a branch.
    nested: bool,
}

impl Unsupported {
    /// Whether ops and types are its only conditions, so that a table of kernels can say it.
    pub fn is_plain(&self) -> bool {
        let on_operands = !self.with.is_empty() || !self.ranks.is_empty() || self.named_operands().next().is_some();
        let on_results = self.results.is_some() || self.unknown_sizes || self.empty || self.axes_over.is_some();
        let on_loops = self.holds.is_some() || self.changing_shapes || self.nested;
        let on_numbers = self.k_over.is_some() || self.fractional_size || self.wide_constant;
        !(on_operands || on_results || on_loops || on_numbers || self.empty_result || self.fixes_a_size)
    }

    fn named_operands(&self) -> impl Iterator<Item = &String> {
        self.given.iter().chain(&self.computed).chain(&self.from_data).chain(&self.without).chain(&self.unknown_size_of)
    }

    pub fn covers(&self, op: OpType, dtype: DType) -> bool {
        let lists = |names: &[String], name| names.is_empty() || names.iter().any(|listed| listed == name);
        lists(&self.ops, op.name())
            && !self.except.iter().any(|listed| listed == op.name())
            && lists(&self.types, dtype.name())
    }

    pub fn matches(&self, node: &NodeRef) -> bool {
        let x = node.operands().next().unwrap_or_else(|| node.result());
        let has = |(name, value): (&String, &String)| {
            node.attrs.iter().any(|(set, attr)| set == name && (value == "*" || attr.to_string() == *value))
        };
        let shapes = || node.results().into_iter().filter_map(|result| result.ty().shape);
        let inner = || node.blocks.iter().flat_map(|(_, block)| &block.nodes);
        let data = node.operands().filter(|&operand| operand == x || operand.dtype().is_float());
        let is_empty = |val: Val| val.ty().shape.is_some_and(|shape| shape.contains(&Extent::Known(0)));
        self.covers(node.op, x.dtype())
            && self.with.iter().all(has)
            && (self.ranks.is_empty() || x.rank().is_ok_and(|rank| self.ranks.contains(&rank)))
            && self.given.iter().all(|name| node.operand_named(name).is_some())
            && self.without.iter().all(|name| node.operand_named(name).is_none())
            && self
                .unknown_size_of
                .iter()
                .all(|name| node.operand_named(name).is_some_and(|val| val.fixed_shape().is_none()))
            && self.computed.iter().all(|name| node.operand_named(name).is_some_and(|operand| !operand.is_stored()))
            && self.from_data.iter().all(|name| node.operand_named(name).is_some_and(reads_data))
            && self.holds.iter().all(|name| inner().any(|&id| node.g.node_at(id).op.name() == name))
            && self.results.is_none_or(|count| node.outputs.len() == count)
            && (!self.unknown_sizes || node.results().iter().any(|result| result.fixed_shape().is_none()))
            && (!self.fixes_a_size || fixes_a_size(node))
            && (!self.empty || data.chain(node.results()).any(is_empty))
            && (!self.empty_result || node.results().into_iter().any(is_empty))
            && self.axes_over.is_none_or(|most| shapes().any(|shape| shape.len() > most))
            && self.k_over.is_none_or(|most| node.operand_named("k").and_then(Val::as_int).is_some_and(|k| k > most))
            && (!self.changing_shapes || changes_shapes(node))
            && (!self.fractional_size
                || node.operand_named("scales").is_some_and(|scales| may_be_fractional(x, scales)))
            && (!self.wide_constant || node.operands().any(is_wide_constant))
            && (!self.nested || node.g.is_nested())
    }

    /// The names in it that stand for nothing.
    #[cfg(test)]
    pub fn misspelt(&self) -> Vec<&String> {
        let facts = || self.ops.iter().filter_map(|name| OpType::named(name)).map(OpType::facts);
        let is_operand =
            |name: &String| facts().all(|op| [op.operands.required, op.operands.optional].concat().contains(&&**name));
        let is_attribute = |name: &String| facts().all(|op| op.attributes.iter().any(|(known, _)| known == name));
        (self.ops.iter().chain(&self.except).chain(&self.holds).filter(|name| OpType::named(name).is_none()))
            .chain(self.types.iter().filter(|name| DType::from_name(name).is_none()))
            .chain(self.named_operands().filter(|name| !is_operand(name)))
            .chain(self.with.keys().filter(|name| !is_attribute(name)))
            .collect()
    }
}

fn fixes_a_size(node: &NodeRef) -> bool {
    let is_fixed = |val: Val| val.fixed_shape().is_some();
    let captures = node.blocks.iter().flat_map(|(_, block)| node.g.captures(block)).map(|id| node.g.val(id));
    node.results().into_iter().all(is_fixed) && !node.operands().chain(captures).all(is_fixed)
}

fn may_be_fractional(x: Val, scales: Val) -> bool {
    let Some(scales) = scales.read() else { return true };
    let scaled = |axis: usize| scales.float_at(axis) * x.known_size(axis as i64).unwrap_or(1) as f64;
    (0..scales.len()).any(|axis| scaled(axis).fract() != 0.0)
}

fn is_wide_constant(val: Val) -> bool {
    let is_wide = |&number: &i64| i32::try_from(number).is_err() && number.unsigned_abs() < 1 << 62;
    val.as_ints().is_some_and(|numbers| numbers.iter().any(is_wide))
}

fn changes_shapes(node: &NodeRef) -> bool {
    let types = |side: usize| node.blocks[side].1.outputs.iter().map(|&id| node.g.val(id).ty());
    node.view().map_or_else(|| !types(0).eq(types(1)), |repeat: Loop| !keeps_shapes(&repeat))
}

/// Whether each value that a loop carries has one shape from the first round to the last.
pub fn keeps_shapes(node: &Loop) -> bool {
    let entries = node.args().into_iter().skip(LOOP_INPUTS).flatten();
    entries.zip(node.results()).all(|(entry, result)| entry.ty() == result.ty())
}

/// The number of things that a node found is a size too.
fn reads_data(val: Val) -> bool {
    let mut open = vec![val];
    for _ in 0..REACH * REACH {
        let Some(val) = open.pop() else { break };
        if val.is_input() {
            return true;
        }
        let maker = val.producer().filter(|maker| !matches!(maker.op, Shape | NonZero | NonMaxSuppression | TopK));
        open.extend(maker.iter().flat_map(|maker| maker.operands()));
    }
    false
}
