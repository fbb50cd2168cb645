//! Checks what later passs take for granted: each id is defined once, before its uses, and sizes are within limits.

use rustc_hash::FxHashMap;

use super::{ABSENT, Block, Definition, Id, Op, Recorded};
use crate::ir::limits;
use crate::problem::{Code, Problem, Result};

/// Also gives each op its index, and returns their number.
pub fn number_and_check(body: &mut Block) -> Result<usize> {
    let mut checker = Checker::default();
    checker.block(body, 0).map(|()| checker.ops)
}

#[derive(Default)]
struct Checker {
    ops: usize,
    /// Whether each id seen so far is still in scope.
    visible: FxHashMap<Id, bool>,
}

impl Checker {
    fn block(&mut self, block: &mut Block, depth: u64) -> Result<()> {
        limits::within(depth, limits::NESTING, "the nesting of branches and loops")?;
        block.arguments.iter().try_for_each(|argument| self.define(argument))?;
        for op in &mut block.ops {
            op.index = self.ops;
            self.ops = limits::within(self.ops + 1, limits::OPS, "the number of ops")?;
            self.op(op, depth).map_err(|problem| problem.at(&op.location()))?;
        }
        if depth > 0 {
            let definitions = block.arguments.iter().chain(block.ops.iter().flat_map(|op| &op.results));
            self.visible.extend(definitions.map(|definition| (definition.id, false)));
        }
        Ok(())
    }

    fn op(&mut self, op: &mut Op, depth: u64) -> Result<()> {
        if let Some(id) = op.operands.iter().find(|&id| *id != ABSENT && self.visible.get(id) != Some(&true)) {
            let message =
                format!("value %{id} is used where nothing has defined it: an op is missing, or ops form a cycle");
            return Err(Problem::new(Code::BadGraph, message));
        }
        op.blocks.iter_mut().try_for_each(|block| self.block(block, depth + 1))?;
        op.results.iter().try_for_each(|result| self.define(result))
    }

    fn define(&mut self, definition: &Definition) -> Result<()> {
        if definition.id != ABSENT && self.visible.insert(definition.id, true).is_some() {
            return Err(Problem::new(Code::BadGraph, format!("value %{} is defined twice", definition.id)));
        }
        check_rank(&definition.recorded)
    }
}

fn check_rank(recorded: &Recorded) -> Result<()> {
    match recorded {
        Recorded::Tensor(_, dims) => limits::within(dims.len(), limits::RANK, "a tensor's rank").map(drop),
        Recorded::List(items) => items.iter().try_for_each(check_rank),
        _ => Ok(()),
    }
}
