//! A list of rules, with the context that their checks read.

use super::rule::{Planned, Rule};
use crate::ir::{Block, Graph, NodeRef};
use crate::problem::Result;

/// Checks a node with the rule at a position of the list.
pub(super) type Checker<'c> = Box<dyn for<'g> Fn(usize, &NodeRef<'g>) -> Option<Planned<'g>> + 'c>;
type Analysis<'c> = Box<dyn Fn(&Graph, &Block) -> Result<Checker<'c>> + 'c>;

/// Rules of which each node gets the first that fires.
pub struct RuleSet<'c> {
    pub(super) names: Vec<&'static str>,
    /// Whether a change anywhere may concern any node, and not only the nodes near it.
    pub(super) is_global: bool,
    pub(super) analyze: Analysis<'c>,
}

impl<'c> RuleSet<'c> {
    /// Rules whose context does not depend on the graph.
    pub fn new<C: Copy + 'c>(rules: &[Rule<C>], context: C) -> Self {
        RuleSet { is_global: false, ..RuleSet::with_analysis(rules, move |_, _| Ok(context)) }
    }

    /// Rules that read the result of an analysis, which runs before each sweep.
    pub fn with_analysis<C: 'c>(rules: &[Rule<C>], analysis: impl Fn(&Graph, &Block) -> Result<C> + 'c) -> Self {
        let names = rules.iter().map(|rule| rule.name).collect();
        let rules = rules.to_vec();
        let analyze: Analysis = Box::new(move |g, body| {
            let context = analysis(g, body)?;
            let rules = rules.clone();
            Ok(Box::new(move |position, node| (rules[position].check)(node, &context)))
        });
        RuleSet { names, is_global: true, analyze }
    }
}
