//! A pass is a named step from one graph to the next. The pass manager runs a list of them.

use super::driver::{Driver, RuleRecord};
use super::rule_set::RuleSet;
use crate::ir::Graph;
use crate::ir::model::Model;
use crate::problem::Problems;

/// `C` is what the passes of one list share: the options, the target, and what earlier passes found.
pub struct Pass<C> {
    pub name: &'static str,
    action: Action<C>,
    is_enabled: fn(&C) -> bool,
    defers_problems: bool,
}

enum Action<C> {
    Once(fn(&C) -> RuleSet<'_>),
    ToFixpoint(fn(&C) -> Vec<RuleSet<'_>>),
    Function(fn(&Graph, &mut Model, &mut C) -> Result<(), Problems>),
}

impl<C> Pass<C> {
    /// Offers each node once, for rules that would fire again on their results.
    pub fn once(name: &'static str, rules: fn(&C) -> RuleSet<'_>) -> Self {
        Pass::new(name, Action::Once(rules))
    }

    /// Sweeps with each set in turn, until none changes anything.
    pub fn to_fixpoint(name: &'static str, rule_sets: fn(&C) -> Vec<RuleSet<'_>>) -> Self {
        Pass::new(name, Action::ToFixpoint(rule_sets))
    }

    /// For work on the model as a whole, such as an analysis that a later pass reads.
    pub fn function(name: &'static str, run: fn(&Graph, &mut Model, &mut C) -> Result<(), Problems>) -> Self {
        Pass::new(name, Action::Function(run))
    }

    fn new(name: &'static str, action: Action<C>) -> Self {
        Pass { name, action, is_enabled: |_| true, defers_problems: false }
    }

    pub fn only_if(self, is_enabled: fn(&C) -> bool) -> Self {
        Pass { is_enabled, ..self }
    }

    /// Lets the later passes run after this one has refused a node, so that one run names every problem.
    pub fn deferring_problems(self) -> Self {
        Pass { defers_problems: true, ..self }
    }
}

pub struct PassManager<'g> {
    pub g: &'g Graph,
    pub is_cancelled: &'g dyn Fn() -> bool,
    /// Whether to record what each rule did.
    pub explains: bool,
}

impl PassManager<'_> {
    /// `after_pass` sees the model after each pass that ran, with the name of that pass.
    pub fn run<C>(
        &self,
        passes: &[Pass<C>],
        model: &mut Model,
        context: &mut C,
        after_pass: &mut dyn FnMut(&'static str, &Model),
    ) -> Result<Vec<RuleRecord>, Problems> {
        let mut driver = Driver::new(self.g, self.is_cancelled, self.explains);
        let mut problems = Problems::default();
        for pass in passes {
            if !(pass.is_enabled)(context) {
                continue;
            }
            let outcome = match pass.action {
                Action::Once(rules) => driver.run_once(&mut model.body, &rules(context)).map(drop),
                Action::ToFixpoint(rule_sets) => driver.run_to_fixpoint(&mut model.body, &rule_sets(context)),
                Action::Function(run) => run(self.g, model, context),
            };
            let must_stop = outcome.is_err() && !pass.defers_problems;
            problems.extend(outcome.err());
            if must_stop {
                break;
            }
            after_pass(pass.name, model);
        }
        problems.into_result()?;
        self.g.eliminate_dead_code(&mut model.body);
        let mut records = driver.record.unwrap_or_default();
        records.retain(|record| record.fired > 0 || !record.declined.is_empty());
        Ok(records)
    }
}
