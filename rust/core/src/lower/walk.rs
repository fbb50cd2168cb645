//! Lowers op after op, keeping what each Paddle variable holds.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::changed_sizes::ChangedSizes;
use super::freed_batch::FreedBatch;
use super::hooks::Hooks;
use super::ops;
use super::ranks::VaryingRanks;
use super::warnings::Warnings;
use super::{Aliases, Item, Op, custom, table};
use crate::config::Config;
use crate::ir::limits;
use crate::ir::tensor::DType;
use crate::ir::{Graph, Ranks, Val};
use crate::paddle::unconverted;
use crate::paddle::{self, ABSENT, Id, Recorded};
use crate::problem::{Code, Problem, Problems, Result};

pub struct Walk<'g> {
    pub g: &'g Graph,
    pub aliases: &'g Aliases,
    pub config: &'g Config,
    hooks: Hooks<'g>,
    /// For the nodes of custom ops, which no later pass adapts.
    opset: u32,
    /// Whether the target lacks bfloat16, so that every such value is held and computed in float32.
    pub widens_bfloat16: bool,
    pub problems: Problems,
    pub domains: Vec<(String, i64)>,
    pub freed_batch: Option<FreedBatch>,
    pub changed_sizes: ChangedSizes,
    pub warnings: Warnings,
    pub ranks: Rc<VaryingRanks<'g>>,
    variables: FxHashMap<Id, Item<'g>>,
    /// Counts a loop's ops each time that its body is lowered again.
    steps: u64,
}

/// What lowering changes in a walk, for an attempt that may be given up.
pub struct Checkpoint<'g> {
    variables: FxHashMap<Id, Item<'g>>,
    problems: Problems,
    warnings: Warnings,
}

impl<'g> Walk<'g> {
    pub fn new(
        g: &'g Graph,
        aliases: &'g Aliases,
        config: &'g Config,
        hooks: Hooks<'g>,
        opset: u32,
        ranks: VaryingRanks<'g>,
    ) -> Self {
        Walk {
            g,
            aliases,
            config,
            hooks,
            opset,
            widens_bfloat16: false,
            problems: Problems::default(),
            domains: Vec::new(),
            freed_batch: None,
            changed_sizes: ChangedSizes::default(),
            warnings: Warnings::default(),
            ranks: Rc::new(ranks),
            variables: FxHashMap::default(),
            steps: 0,
        }
    }

    /// The element type in which a value of Paddle's type is held.
    pub fn held_as(&self, dtype: DType) -> DType {
        if self.widens_bfloat16 { dtype.without_bfloat16() } else { dtype }
    }

    pub fn item(&self, id: Id) -> Item<'g> {
        self.variables.get(&self.aliases.variable(id)).cloned().unwrap_or(Item::Absent)
    }

    pub fn checkpoint(&self) -> Checkpoint<'g> {
        Checkpoint {
            variables: self.variables.clone(),
            problems: self.problems.clone(),
            warnings: self.warnings.clone(),
        }
    }

    pub fn has_new_problems(&self, since: &Checkpoint) -> bool {
        self.problems.len() > since.problems.len()
    }

    pub fn roll_back(&mut self, to: Checkpoint<'g>) {
        self.variables = to.variables;
        self.problems = to.problems;
        self.warnings = to.warnings;
    }

    pub fn assign(&mut self, id: Id, item: Item<'g>) {
        if id != ABSENT {
            self.variables.insert(self.aliases.variable(id), item);
        }
    }

    /// Notes an op's problem and goes on with stand-ins. Fails only for what must stop the whole walk.
    pub fn op(&mut self, raw: &'g paddle::Op<'g>) -> Result<()> {
        self.steps += 1;
        if self.steps.is_multiple_of(1024) {
            self.hooks.check_cancelled()?;
            limits::within(
                self.steps,
                self.g.work_limit(),
                "the number of ops, with each loop's body repeated until its shapes reach a fixpoint,",
            )?;
        }
        let location = self.g.enter(raw.location());
        let g = self.g;
        let ranks = self.ranks.clone();
        let operands = Vec::from_iter(raw.operands.iter().map(|&id| self.item(id)));
        let mut lower = |operands: &[Item<'g>]| {
            let name = raw.name().trim_end_matches('_');
            let lowering =
                ops::fixed_size_lowering(name).filter(|_| self.config.fixed_nms).or_else(|| table::find(name));
            let mut op = Op::new(g, raw, operands.to_vec(), self.aliases, ranks.clone(), lowering);
            op.widens_bfloat16 = self.widens_bfloat16;
            let lowered = self.lower(&op);
            g.reenter(location);
            op.warnings.take().into_iter().for_each(|text| self.warnings.add(text, raw.location()));
            lowered.and_then(|results| self.check(&op, results))
        };
        let checked = ranks.following_origins(g, &operands, || {
            if raw.blocks.is_empty() { ranks.at_each_rank(g, &operands, &mut lower) } else { lower(&operands) }
        });
        let results = match self.g.take_problem().map_or(checked, Err) {
            Ok(results) => results,
            Err(problem) if matches!(problem.code, Code::Cancelled | Code::PastLimit) => {
                return Err(problem.at(&raw.location()));
            }
            Err(problem) => {
                self.report(problem, raw);
                raw.results.iter().map(|result| Item::stand_in(self.g, &result.recorded)).collect()
            }
        };
        for (position, (result, item)) in raw.results.iter().zip(results).enumerate() {
            let item = match item {
                Item::Tensor(val) => val.cast(self.held_as(val.dtype())).into(),
                other => other,
            };
            if let Item::Tensor(val) = item {
                val.set_label(location, position);
            }
            self.assign(result.id, item);
        }
        Ok(())
    }

    fn lower(&mut self, op: &Op<'g>) -> Result<Vec<Item<'g>>> {
        if let Some(custom_ops) = self.hooks.custom_ops.filter(|custom_ops| custom_ops.handles(op.raw.name())) {
            return custom::lower(op, custom_ops, self.opset, &mut self.domains);
        }
        if let Some(problem) = op.raw.refusal() {
            return Err(problem.clone());
        }
        match op.raw.name() {
            "if" => self.lower_if(op),
            "while" => self.lower_while(op),
            "pylayer" => self.lower_pylayer(op),
            "array_pop" => self.lower_array_pop(op),
            name => {
                let unknown = || unconverted::refusal(name);
                let lowering = super::ops::complex_lowering(op).or(op.lowering).ok_or_else(unknown)?;
                match self.freed_batch.as_mut().map(|batch| batch.reshape(op)).transpose()?.flatten() {
                    Some(reshaped) => Ok(vec![reshaped.into()]),
                    None => lowering(op),
                }
            }
        }
    }

    fn check(&mut self, op: &Op<'g>, mut results: Vec<Item<'g>>) -> Result<Vec<Item<'g>>> {
        op.check_all_read()?;
        // Only Paddle's record gives a rank to what a custom op leaves open, or to an element of a still empty array.
        let is_custom = self.hooks.custom_ops.is_some_and(|custom_ops| custom_ops.handles(op.raw.name()));
        let is_open = |val: &Val| val.rank().is_err() && (is_custom || val.ty().ranks == Ranks::NONE);
        results.resize(op.raw.results.len(), Item::Absent);
        for (position, (item, result)) in results.iter_mut().zip(&op.raw.results).enumerate() {
            match (&*item, &result.recorded) {
                // Such as dropout's state, which nothing computes with.
                (Item::Absent, _) if op.raw.parameter.is_some() => {}
                (Item::Absent, Recorded::Tensor(..)) if op.is_used(position) => {
                    return Err(Problem::unsupported(format!(
                        "result {position} is used, and only training defines it"
                    )));
                }
                (Item::Tensor(val), Recorded::Tensor(_, dims)) if is_open(val) => {
                    *item = val.assume_rank(dims.len()).into();
                }
                // Until Paddle 2.5, what is now a scalar had the shape [1].
                (Item::Tensor(val), Recorded::Tensor(_, dims))
                    if op.raw.paddle2.is_some() && dims == &[1] && val.rank().is_ok_and(|rank| rank == 0) =>
                {
                    *item = val.unsqueeze(&[0]).into();
                }
                _ => {}
            }
        }
        self.freed_batch.as_ref().map_or(Ok(()), |batch| batch.check_followed(op, &results))?;
        self.changed_sizes.check(op, &results)?;
        Ok(results)
    }

    fn report(&mut self, problem: Problem, raw: &paddle::Op) {
        // Stand-ins have Paddle's recorded dims, so a later mismatch may be no fault of its own.
        if problem.code == Code::BadShape && !self.problems.is_empty() {
            return;
        }
        let problem = match (problem.code, &self.freed_batch) {
            (Code::BadShape, _) if self.changed_sizes.is_checking() => problem.help(ChangedSizes::ADVICE),
            (Code::BadShape, Some(_)) => problem.help(FreedBatch::ADVICE),
            (Code::BadShape, None) if !self.config.input_shapes.is_empty() => {
                problem.help("the model cannot take this input shape: choose another, or export it again with None for the sizes that vary")
            }
            _ => problem,
        };
        self.problems.add(problem.at(&raw.location()));
    }

    /// A variable as an output of the graph.
    pub fn output(&mut self, raw: &paddle::Op, id: Id) -> Option<Val<'g>> {
        let val = match self.item(id) {
            Item::Tensor(val) if val.rank().is_ok() => return Some(val),
            Item::Tensor(val) => match val.ty().ranks.listed().and_then(|ranks| declared_rank(raw, id, &ranks)) {
                Some(rank) => {
                    let text = format!("the inputs decide this output's rank, and ONNX can declare only one: {rank}");
                    self.warnings.add(text, raw.location());
                    return Some(val.assume_rank(rank));
                }
                None => "of a rank that is not known until run time",
            },
            Item::Complex(_) => "complex; return its real and imaginary parts instead",
            Item::Array(_) | Item::List(_) => "a list of tensors; stack or concatenate them first",
            Item::Absent => "not computed",
        };
        self.report(Problem::unsupported(format!("an output is {val}")), raw);
        None
    }
}

/// The rank that Paddle recorded, or else the highest. Never 0, whose shape a runtime would take for known.
fn declared_rank(raw: &paddle::Op, id: Id, ranks: &[usize]) -> Option<usize> {
    let recorded = raw.results.iter().find_map(|result| match &result.recorded {
        Recorded::Tensor(_, dims) if result.id == id && !dims.is_empty() => Some(dims.len()),
        _ => None,
    });
    recorded.filter(|rank| ranks.contains(rank)).or(ranks.last().copied())
}
