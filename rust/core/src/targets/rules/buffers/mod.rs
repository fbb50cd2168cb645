//! Gives a decoder's loop fixed shapes: what grows from round to round lies at the front of a buffer, beside its length.
//!
//! `rounds` finds how long the loop can run. `body` builds a round again on padded values, and learns on the way how
//! long each can be, in the terms of `bounds`. `carried` repeats that until what it assumed of one round holds for the
//! next. Padding may hold anything, so each op that could read it masks it first.

mod arithmetic;
mod body;
mod bounds;
mod branches;
mod carried;
mod counts;
mod joining;
mod nodes;
mod padded;
mod rounds;
mod shaping;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashSet;

use crate::ir::{Block, Graph, LOOP_INPUTS, LOOP_OUTPUTS, Node, Substitution, ValueId};
use crate::legalize::keeps_shapes;
use crate::problem::Problem;
use crate::rewrite::prelude::*;
use carried::Start;
use rounds::Limit;

/// Each round works on whole buffers, so a bound that only stands for "no limit" would make the model useless.
const MOST_ROUNDS: i64 = 1 << 16;

/// Carries the values of a bounded loop in buffers of fixed sizes, and cuts them to their lengths after it.
pub fn carry_fixed_buffers(node: Loop) -> Planned {
    let g = node.g;
    let body = node.blocks[0].1.clone();
    let local = local_values(g, &body);
    let changes_shapes = !keeps_shapes(&node);
    require(changes_shapes || has_sizes_of_its_own(g, &body, &local), "no size depends on the round")?;
    let entries = Vec::from_iter(node.args().into_iter().skip(LOOP_INPUTS).flatten());
    let are_tensors = entries.len() == node.outputs.len() && entries.iter().all(|entry| entry.rank().is_ok());
    require(are_tensors && !g.is_nested(), "it is nested, or carries what is no tensor of a known rank")?;
    let limit = Limit::find(&node, &local).ok_or(Skip("the rounds have no known bound"))?;
    require(limit.known_last_round().is_none_or(|last| last < MOST_ROUNDS), "the buffers would be too long")?;
    plan(move || {
        let last_round = limit.last_round();
        let start = Start { round: 0, count: node.count(), condition: node.condition(), entries };
        let results = carried::padded_loop(g, &body, &start, last_round).or_else(|problem| {
            let later = after_first_round(g, &body, &start).ok_or_else(|| problem.clone())?;
            carried::padded_loop(g, &body, &later, last_round).map_err(|_| problem)
        });
        g.reenter(node.location);
        match results {
            Ok(results) => Ok(Change::Replace(results)),
            Err(problem) if changes_shapes => Err(refusal(&problem)),
            // The target's list of unsupported uses judges the nodes inside.
            Err(_) => Ok(Change::Edit(Node::clone(&node))),
        }
    })
}

fn refusal(cause: &Problem) -> Problem {
    Problem::unsupported(format!("the target needs a loop of fixed shapes, and in this one {}", cause.message))
        .help("fix the input's sizes with --input-shape, or convert for ONNX Runtime")
}

fn local_values(g: &Graph, body: &Block) -> FxHashSet<ValueId> {
    let mut local = FxHashSet::from_iter(body.inputs.iter().copied());
    g.walk(body, &mut |node| local.extend(&node.outputs));
    local
}

/// Whether the body cuts or counts out an unknown number of elements, by a number that it computes.
fn has_sizes_of_its_own(g: &Graph, body: &Block, local: &FxHashSet<ValueId>) -> bool {
    let mut nodes = g.nodes_in(body).into_iter().map(|id| g.node_ref(id));
    nodes.any(|node| {
        let mut limits = node.operands().skip(usize::from(node.op == Slice));
        if !matches!(node.op, Slice | Range) || !limits.any(|limit| local.contains(&limit.id())) {
            return false;
        }
        let given = node.x().ty().shape.unwrap_or_default();
        let shape = node.result().ty().shape.unwrap_or_default();
        shape.iter().any(|size| size.known().is_none() && !given.contains(size))
    })
}

/// Runs the first round before the loop, if it is certain to run. That settles the shape of a value that starts as a
/// placeholder, or as an empty cache.
fn after_first_round<'g>(g: &'g Graph, body: &Block, start: &Start<'g>) -> Option<Start<'g>> {
    let is_positive = |given: Option<Val>| given.is_none_or(|given| given.as_int().is_some_and(|given| given > 0));
    if !is_positive(start.count) || !is_positive(start.condition) {
        return None;
    }
    let inputs = [&[g.int(0), g.scalar(DType::Bool, 1.0)], &start.entries[..]].concat();
    let outputs = Substitution::default().clone_block(g, body, &inputs);
    let outputs = g.take_problem().map_or(outputs, Err).ok()?;
    let count = start.count.map(|count| count - 1);
    Some(Start { round: 1, count, condition: Some(outputs[0]), entries: outputs[LOOP_OUTPUTS..].to_vec() })
}
