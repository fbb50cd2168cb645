//! Paddle's graph is not in SSA form: an op whose name ends in `_` changes its operand, and later readers see that.
//!
//! Such an op's result and its operand are one variable, named by the id that first held it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::paddle::{ABSENT, Block, Id, Op};

#[derive(Default)]
pub struct Aliases {
    variables: FxHashMap<Id, Id>,
    read: FxHashSet<Id>,
}

/// The operand that an op overwrites with its first result.
fn overwritten(op: &Op) -> Option<Id> {
    let position = match op.name() {
        "assign_out_" => 1,
        // It would update its running statistics, which only training reads again.
        "batch_norm_" | "sync_batch_norm_" => return None,
        // These update only their scale and its history.
        name if name.contains("quantize") || name == "moving_average_abs_max_scale_" => return None,
        // It returns the last element, and shortens the array.
        "array_pop" => return None,
        name if name.ends_with('_') => 0,
        _ => return None,
    };
    op.operands.get(position).copied().filter(|&id| id != ABSENT)
}

/// What a forward op keeps for its derivative, whose lowering does without it.
fn is_cache(op: &Op, position: usize) -> bool {
    matches!((op.name(), position), ("dropout_grad", 0) | ("layer_norm_grad", 3 | 4))
}

impl Aliases {
    pub fn new(body: &Block) -> Self {
        let mut aliases = Aliases::default();
        body.walk(&mut |op| {
            let read =
                op.operands.iter().enumerate().filter(|&(position, &id)| id != ABSENT && !is_cache(op, position));
            aliases.read.extend(read.map(|(_, id)| id));
            if let Some((operand, result)) = overwritten(op).zip(op.results.first()) {
                aliases.variables.insert(result.id, aliases.variable(operand));
                aliases.read.insert(result.id);
            }
        });
        aliases
    }

    pub fn variable(&self, id: Id) -> Id {
        self.variables.get(&id).copied().unwrap_or(id)
    }

    pub fn is_read(&self, id: Id) -> bool {
        self.read.contains(&id)
    }

    pub fn mark_read(&mut self, id: Id) {
        self.read.insert(id);
    }

    /// The variable that the op itself changes.
    pub fn changed_by(&self, op: &Op) -> Option<Id> {
        let popped = op.operands.first().copied().filter(|_| op.name() == "array_pop");
        overwritten(op).or(popped).map(|id| self.variable(id))
    }

    /// The variables from outside an op that it or its blocks change, in the order of their first change.
    pub fn changed_within(&self, op: &Op) -> Vec<Id> {
        let mut skipped: FxHashSet<Id> =
            op.blocks.iter().flat_map(|block| &block.arguments).map(|argument| argument.id).collect();
        let mut changed = Vec::from_iter(self.changed_by(op));
        for block in &op.blocks {
            block.walk(&mut |inner| {
                skipped.extend(
                    inner
                        .blocks
                        .iter()
                        .flat_map(|block| &block.arguments)
                        .chain(&inner.results)
                        .map(|defined| defined.id),
                );
                changed.extend(self.changed_by(inner).filter(|&variable| skipped.insert(variable)));
            });
        }
        changed
    }

    /// For each op of the block, whether the wanted results depend on it. Those are given by op position and id.
    pub fn needed_ops(&self, block: &Block, wanted: &[(usize, Id)]) -> Vec<bool> {
        let mut variables = FxHashSet::default();
        let mut needed = vec![false; block.ops.len()];
        for (position, op) in block.ops.iter().enumerate().rev() {
            variables.extend(wanted.iter().filter(|(at, _)| *at == position).map(|&(_, id)| self.variable(id)));
            let mut written = op.results.iter().map(|result| self.variable(result.id)).chain(self.changed_within(op));
            if written.any(|variable| variables.contains(&variable)) {
                needed[position] = true;
                let mut read = |op: &Op| {
                    variables.extend(op.operands.iter().filter(|&&id| id != ABSENT).map(|&id| self.variable(id)))
                };
                read(op);
                op.blocks.iter().for_each(|inner| inner.walk(&mut read));
            }
        }
        needed
    }
}
