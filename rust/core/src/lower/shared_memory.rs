//! Refuses the writes that reach further than their own variable. An ONNX value never changes, so a file cannot keep a
//! buffer from one run to the next, nor change a tensor through a view of it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Aliases;
use super::interface::{Selection, needed_ops};
use crate::paddle::{Attribute, Block, Definition, Id, Op};
use crate::problem::Problem;

/// The positions of a batch norm's mean and variance among its operands.
const STATISTICS: [usize; 2] = [1, 2];

pub fn check(body: &Block, aliases: &Aliases, selection: &Selection) -> Vec<Problem> {
    let mut ops = Vec::new();
    body.walk(&mut |op| ops.push(op));
    let mut problems = written_buffers(body, &ops, aliases, selection);
    problems.extend(writes_under_views(&ops, aliases));
    problems
}

/// A buffer that no output depends on, such as a counter of calls, may be written.
fn written_buffers(body: &Block, ops: &[&Op], aliases: &Aliases, selection: &Selection) -> Vec<Problem> {
    let stored =
        ops.iter().filter_map(|op| Some((op.parameter.as_ref().filter(|one| one.stored)?, op.results.first()?)));
    let by_name = FxHashMap::from_iter(stored.map(|(parameter, result)| (&*parameter.name, result.id)));
    // For each variable, the buffer whose memory it may have.
    let mut holders = FxHashMap::from_iter(by_name.iter().map(|(&name, &id)| (id, name)));
    let mut writes = Vec::new();
    let mut parents: Vec<&Op> = Vec::new();
    for &op in ops {
        let changed = changed_variables(op, aliases).into_iter().filter_map(|id| holders.get(&id).copied());
        writes
            .extend(changed.chain(assigned_names(op).filter(|name| by_name.contains_key(name))).map(|name| (name, op)));
        if !op.blocks.is_empty() {
            parents.push(op);
        }
        for (from, to) in shared_pairs(op, &parents) {
            if let Some(&name) = holders.get(&aliases.variable(from)) {
                holders.insert(aliases.variable(to), name);
            }
        }
    }
    if writes.is_empty() {
        return Vec::new();
    }
    let mut read = FxHashSet::default();
    let mut note_reads = |op: &Op| {
        let is_read = |(position, _): &(usize, &Id)| !(updates_statistics(op) && STATISTICS.contains(position));
        read.extend(op.operands.iter().enumerate().filter(is_read).map(|(_, &id)| aliases.variable(id)));
    };
    for (op, _) in
        body.ops.iter().zip(needed_ops(body, aliases, &selection.outputs)).filter(|&(_, is_needed)| is_needed)
    {
        note_reads(op);
        op.blocks.iter().for_each(|block| block.walk(&mut note_reads));
    }
    let refusal = |(name, op): (&str, &Op)| {
        let message = format!("the model writes to its buffer `{name}`, so each run depends on the runs before it");
        let advice = if updates_statistics(op) {
            "call eval() on the model, and export it again"
        } else {
            "an ONNX file keeps no state: take the value as an argument of `forward`, return the new value, and export again"
        };
        Problem::unsupported(message).help(advice).at(&op.location())
    };
    writes.into_iter().filter(|(name, _)| read.remove(&by_name[name])).map(refusal).collect()
}

fn writes_under_views(ops: &[&Op], aliases: &Aliases) -> Vec<Problem> {
    // For each view, and each tensor that has one: the tensor that owns the memory.
    let mut owners = FxHashMap::<Id, Id>::default();
    // By owner: the last write, and the variable through which it went.
    let mut last_writes = FxHashMap::<Id, (&Op, Id)>::default();
    // For each variable, the index of the op that made it.
    let mut made_at = FxHashMap::<Id, usize>::default();
    let mut problems = Vec::new();
    for &op in ops {
        for variable in op.operands.iter().map(|&id| aliases.variable(id)) {
            let write = owners.get(&variable).and_then(|owner| last_writes.get(owner));
            let is_stale =
                |&&(write, written): &&(&Op, Id)| written != variable && made_at.get(&variable) < Some(&write.index);
            if let Some((write, _)) = write.filter(is_stale) {
                let problem = Problem::unsupported("the op changes a tensor that shares its memory with a view");
                problems.push(problem.help("clone() the view, and export again").at(&write.location()));
            }
        }
        if is_view(op)
            && let Some((&base, view)) = op.operands.first().zip(op.results.first())
        {
            let base = aliases.variable(base);
            let owner = *owners.entry(base).or_insert(base);
            owners.insert(view.id, owner);
            made_at.insert(view.id, op.index);
        }
        for variable in changed_variables(op, aliases) {
            last_writes.extend(owners.get(&variable).map(|&owner| (owner, (op, variable))));
        }
    }
    problems
}

fn is_view(op: &Op) -> bool {
    matches!(op.name(), "as_strided" | "view_shape" | "index_select_strided" | "share_data")
}

fn updates_statistics(op: &Op) -> bool {
    let is_set = |name| op.attribute(name) == Some(&Attribute::Bool(true));
    let is_training = !is_set("is_test") || is_set("trainable_statistics");
    matches!(op.name().trim_end_matches('_'), "batch_norm" | "sync_batch_norm")
        && is_training
        && !is_set("use_global_stats")
}

fn changed_variables(op: &Op, aliases: &Aliases) -> Vec<Id> {
    if updates_statistics(op) {
        return STATISTICS.iter().filter_map(|&position| Some(aliases.variable(*op.operands.get(position)?))).collect();
    }
    // `detach` only gives the variable another name.
    Vec::from_iter(aliases.changed_by(op).filter(|_| op.name() != "share_data_"))
}

/// The older format names the variable of each result. A quantiser lists its stored scale there, and leaves it as it is.
fn assigned_names<'a>(op: &'a Op) -> impl Iterator<Item = &'a str> {
    let assigns = op.parameter.is_none() && op.blocks.is_empty() && !op.name().contains("quantize");
    let results =
        op.paddle2.iter().filter(move |_| assigns).flat_map(|saved| &saved.names).map(|name| without_count(name));
    let shadowed = match op.attribute("output_name") {
        Some(Attribute::Text(name)) if op.name() == "builtin.shadow_output" => Some(&**name),
        _ => None,
    };
    results.chain(shadowed)
}

/// The reader tells the values of one variable apart by `@1`, `@2` and so on.
fn without_count(name: &str) -> &str {
    name.rsplit_once('@').filter(|(_, count)| count.parse::<usize>().is_ok()).map_or(name, |(variable, _)| variable)
}

/// The values whose memory the op hands on, each with the value that gets it. `outer` has the branches and loops so far.
fn shared_pairs(op: &Op, outer: &[&Op]) -> Vec<(Id, Id)> {
    let from_back = |given: &[Id], taken: &[Definition]| {
        Vec::from_iter(given.iter().rev().copied().zip(taken.iter().rev().map(|value| value.id)))
    };
    match op.name() {
        _ if is_view(op) => from_back(&op.operands, &op.results),
        "while" | "pylayer" => {
            let arguments = op.blocks.iter().flat_map(|block| from_back(&op.operands, &block.arguments));
            arguments.chain(from_back(&op.operands, &op.results).into_iter().filter(|_| op.name() == "while")).collect()
        }
        "yield" => {
            let ends_with_it = |block: &Block| block.ops.last().is_some_and(|last| std::ptr::eq(last, op));
            let parent = outer.iter().rev().find(|parent| parent.blocks.iter().any(ends_with_it));
            parent.map_or(Vec::new(), |parent| from_back(&op.operands, &parent.results))
        }
        _ => Vec::new(),
    }
}
