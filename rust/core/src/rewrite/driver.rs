//! Runs sets of rules over a graph, and keeps the record that `--explain` prints.

use std::collections::{BTreeMap, BTreeSet};

use super::rule::{REACH, Skip};
use super::rule_set::{Checker, RuleSet};
use crate::ir::ops::OpType;
use crate::ir::{Block, Change, Graph, NodeRef, ValueId, verify};
use crate::problem::{Code, Problem, Problems, Result};

/// Tests and debug builds verify the graph around every change.
const VERIFIES: bool = cfg!(debug_assertions);

/// A node that is the rewrite of a rewrite this many times over shows rules that undo each other.
const MOST_GENERATIONS: u16 = 256;

/// What one rule did.
#[derive(Clone, Debug, Default)]
pub struct RuleRecord {
    pub rule: &'static str,
    /// Why the target needs it; `None` for a rule that serves every target.
    pub needed_for: Option<String>,
    pub fired: usize,
    /// How many nodes it left alone for each reason, when it last saw them all.
    pub declined: BTreeMap<&'static str, usize>,
}

pub(super) struct Driver<'g> {
    g: &'g Graph,
    is_cancelled: &'g dyn Fn() -> bool,
    /// `None` unless it is asked for.
    pub record: Option<Vec<RuleRecord>>,
}

/// What has changed lately, during one run of [`Driver::run_to_fixpoint`].
#[derive(Default)]
struct History {
    sweep: u32,
    /// For each value, the sweep in which it was made or its number of uses changed.
    changed_in: Vec<u32>,
    uses: Vec<u32>,
    /// For each value, how many more steps down the nearest change reaches.
    reach: Vec<usize>,
    generations: Vec<u16>,
    /// The rules that still fire on late generations.
    restless: BTreeSet<&'static str>,
}

impl<'g> Driver<'g> {
    pub fn new(g: &'g Graph, is_cancelled: &'g dyn Fn() -> bool, explains: bool) -> Self {
        Driver { g, is_cancelled, record: explains.then(Vec::new) }
    }

    /// Offers each node once. Tells whether any rule fired.
    pub fn run_once(&mut self, body: &mut Block, rules: &RuleSet) -> Result<bool, Problems> {
        for name in &rules.names {
            self.note(name, |record| record.declined.clear());
        }
        self.sweep(body, rules, &mut History::default(), 0)
    }

    /// Sweeps with each set in turn, until none changes anything.
    pub fn run_to_fixpoint(&mut self, body: &mut Block, rule_sets: &[RuleSet]) -> Result<(), Problems> {
        let mut history = History::default();
        let mut quiet_sweeps = 0;
        for rules in rule_sets.iter().cycle() {
            let last_turn = history.sweep.saturating_sub(rule_sets.len() as u32 - 1);
            let since = if rules.is_global { 0 } else { last_turn };
            let has_fired = self.sweep(body, rules, &mut history, since)?;
            quiet_sweeps = if has_fired { 0 } else { quiet_sweeps + 1 };
            if quiet_sweeps == rule_sets.len() {
                break;
            }
        }
        // One more sweep over all nodes counts the reasons to decline, and must find nothing to do.
        if VERIFIES || self.record.is_some() {
            for rules in rule_sets {
                if self.run_once(body, rules)? {
                    return Err(Problem::new(Code::Internal, "a rule looks further up the graph than it may").into());
                }
            }
        }
        Ok(())
    }

    /// Offers the nodes near a change made in the sweep `since` or later.
    fn sweep(
        &mut self,
        body: &mut Block,
        rules: &RuleSet,
        history: &mut History,
        since: u32,
    ) -> Result<bool, Problems> {
        if rules.names.is_empty() {
            return Ok(false);
        }
        if (self.is_cancelled)() {
            return Err(Problem::cancelled().into());
        }
        let g = self.g;
        let mut problems = Problems::default();
        let mut fired = BTreeSet::new();
        g.eliminate_dead_code(body);
        if VERIFIES {
            verify::wiring(g, body).and_then(|()| verify::forms(g, body))?;
        }
        let checker = (rules.analyze)(g, body)?;
        history.start_sweep(g.use_counts());
        g.sweep(body, |id, node| {
            if node.op == OpType::Custom || (since > 0 && !history.is_near_change(node, since)) {
                return None;
            }
            g.reenter(node.location);
            let first_new = g.node_count();
            let changed = self.offer(node, &rules.names, &checker).and_then(|change| {
                let Some((rule, change)) = change else { return Ok(None) };
                fired.insert(rule);
                history.note_change(node, id.index(), first_new, rule, &change).map(|()| Some(change))
            });
            changed.unwrap_or_else(|problem| {
                problems.add(problem.at(&g.location(node.location)));
                None
            })
        });
        if VERIFIES && problems.is_empty() && !fired.is_empty() {
            g.eliminate_dead_code(body);
            verify::wiring(g, body).map_err(|problem| blamed(problem, fired.iter().copied()))?;
        }
        problems.into_result().map(|()| !fired.is_empty())
    }

    fn offer(
        &mut self,
        node: &NodeRef<'g>,
        names: &[&'static str],
        checker: &Checker,
    ) -> Result<Option<(&'static str, Change<'g>)>> {
        let g = self.g;
        for (position, &rule) in names.iter().enumerate() {
            let size = VERIFIES.then(|| g.value_count());
            let Some(planned) = checker(position, node) else { continue };
            if size.is_some_and(|size| size != g.value_count()) {
                return Err(blamed(Problem::new(Code::Internal, "a check added to the graph"), [rule]));
            }
            match planned {
                Err(Skip(reason)) => self.note(rule, |record| *record.declined.entry(reason).or_default() += 1),
                Ok(rewrite) => {
                    let change = rewrite();
                    let change = g.take_problem().map_or(change, Err)?;
                    if let (true, Change::Replace(results)) = (VERIFIES, &change) {
                        verify::replacement(node, results).map_err(|problem| blamed(problem, [rule]))?;
                    }
                    self.note(rule, |record| record.fired += 1);
                    return Ok(Some((rule, change)));
                }
            }
        }
        g.take_problem().map_or(Ok(None), Err)
    }

    fn note(&mut self, rule: &'static str, update: impl FnOnce(&mut RuleRecord)) {
        let Some(records) = &mut self.record else { return };
        let position = records.iter().position(|record| record.rule == rule).unwrap_or_else(|| {
            records.push(RuleRecord { rule, ..RuleRecord::default() });
            records.len() - 1
        });
        update(&mut records[position]);
    }
}

fn blamed(mut problem: Problem, rules: impl IntoIterator<Item = &'static str>) -> Problem {
    problem.message = format!("{} (rules: {})", problem.message, Vec::from_iter(rules).join(", "));
    problem
}

impl History {
    fn start_sweep(&mut self, uses: Vec<u32>) {
        self.changed_in.resize(uses.len(), self.sweep);
        for ((changed_in, now), before) in self.changed_in.iter_mut().zip(&uses).zip(&self.uses) {
            if now != before {
                *changed_in = self.sweep;
            }
        }
        self.reach = vec![0; uses.len()];
        self.uses = uses;
        self.sweep += 1;
    }

    fn is_near_change(&mut self, node: &NodeRef, since: u32) -> bool {
        let reach = |id: &ValueId| match self.changed_in.get(id.index()) {
            Some(&sweep) if sweep < since => self.reach[id.index()],
            _ => REACH,
        };
        let nearest = node.inputs.iter().flatten().chain(&node.outputs).map(reach).max().unwrap_or(0);
        node.outputs.iter().for_each(|output| self.reach[output.index()] = nearest.saturating_sub(1));
        nearest > 0 || !node.blocks.is_empty()
    }

    fn note_change(
        &mut self,
        node: &NodeRef,
        position: usize,
        first_new: usize,
        rule: &'static str,
        change: &Change,
    ) -> Result<()> {
        let results = if let Change::Replace(results) = change { results.clone() } else { node.results() };
        self.changed_in.resize(node.g.value_count(), self.sweep);
        results.iter().for_each(|result| self.changed_in[result.id().index()] = self.sweep);
        self.generations.resize(first_new, 0);
        let generation = self.generations[position] + 1;
        self.generations[position] = generation;
        self.generations.resize(node.g.node_count(), generation);
        if generation > MOST_GENERATIONS / 2 {
            self.restless.insert(rule);
        }
        match generation {
            ..MOST_GENERATIONS => Ok(()),
            _ => Err(blamed(Problem::new(Code::Internal, "the rewriting reaches no fixpoint"), self.restless.clone())),
        }
    }
}
