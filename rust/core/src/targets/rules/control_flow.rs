//! Branches and loops in the forms that accelerators can work round, or not at all.

use crate::ir::{Block, Graph, LOOP_INPUTS, LOOP_OUTPUTS, Substitution, Type};
use crate::legalize::{Runtime, keeps_shapes};
use crate::rewrite::prelude::*;

/// The most nodes that unrolling may make where the runtime could run the loop instead, and where
/// it could not. ONNX Runtime's time to load grows faster than the number of nodes.
const MOST_NODES: i64 = 14_000;
const MOST_NODES_WITHOUT_LOOPS: i64 = 100_000;

/// Repeats the body of a loop that runs a known number of times, and whose values keep their shapes.
pub fn unroll_loop<'g>(node: Loop<'g>, runtime: &Runtime) -> Planned<'g> {
    let g = node.g;
    let body = node.blocks[0].1.clone();
    let goes_on = g.val(body.outputs[0]);
    let never_stops = node.condition().is_none_or(|first| first.as_int() == Some(1))
        && (goes_on.id() == body.inputs[1] || goes_on.as_int() == Some(1));
    let count = node.count().and_then(Val::as_int).filter(|_| never_stops);
    let count = count.ok_or(Skip("the number of rounds is not known"))?;
    let entries = Vec::from_iter(node.args().into_iter().skip(LOOP_INPUTS).flatten());
    let is_flat = body.nodes.iter().all(|&id| g.node_at(id).blocks.is_empty());
    require(
        keeps_shapes(&node) && entries.len() == node.outputs.len() && is_flat,
        "a value changes its shape, or the body has a block of its own",
    )?;
    let most = if runtime.working_type(Loop, DType::F32).is_none() { MOST_NODES_WITHOUT_LOOPS } else { MOST_NODES };
    require(count.saturating_mul(body.nodes.len().max(1) as i64) <= most, "there would be too many nodes")?;
    plan(move || {
        let mut carried = entries;
        for round in 0..count {
            let inputs = [&[g.int(round), g.scalar(DType::Bool, 1.0)], &carried[..]].concat();
            carried = Substitution::default().clone_block(g, &body, &inputs)?.split_off(LOOP_OUTPUTS);
        }
        Ok(carried)
    })
}

/// Writes each side of a branch as a loop of one round or none, if a result may come from the CPU.
pub fn branch_as_loops(branch: If) -> Planned {
    let g = branch.g;
    let is_at_risk = |val: Val| !val.ty().is_sequence && !stays_on_gpu(val);
    let mut outputs = branch.blocks.iter().flat_map(|(_, block)| &block.outputs);
    require(outputs.any(|&id| is_at_risk(g.val(id))), "each result is computed on a GPU")?;
    plan(move || {
        let [then, otherwise] = [0, 1].map(|side| branch.blocks[side].1.clone());
        let condition = branch.condition();
        let results = branch.results();
        let fallback = if otherwise.nodes.is_empty() {
            g.inline(&otherwise)
        } else {
            let placeholders = Vec::from_iter(results.iter().copied().map(placeholder));
            run_if(!condition, otherwise, placeholders, Vec::from_iter(results.iter().copied().map(with_new_sizes)))
        };
        Ok(run_if(condition, then, fallback, Vec::from_iter(results.into_iter().map(Val::ty))))
    })
}

/// Whether common ops compute the value from a tensor of floats. Arithmetic on sizes goes to the CPU in any type.
fn stays_on_gpu(val: Val) -> bool {
    let source = val.ancestors(|op| op.is(HALF) && !op.is(WEIGHTED)).take(REACH).last().unwrap_or(val);
    let is_from_floats = source.producer().is_none_or(|maker| maker.op != Cast && maker.op != ConstantOfShape);
    let is_common = val.producer().is_none_or(|maker| maker.op.is(HALF));
    matches!(val.dtype(), DType::F32 | DType::F16) && is_common && is_from_floats && source.dtype().is_float()
}

/// For a value that may be the placeholder. ONNX Runtime shares a buffer between values whose sizes have the same names.
fn with_new_sizes(like: Val) -> Type {
    let renamed = |size: &Extent| size.known().map_or_else(|| like.graph().fresh_size(), Extent::Known);
    Type { shape: like.ty().shape.map(|shape| shape.iter().map(renamed).collect()), ..like.ty() }
}

fn placeholder(like: Val) -> Val {
    let g = like.graph();
    if like.ty().is_sequence {
        return g.node(SequenceEmpty, [None; 0]).dtype(like.dtype()).emit();
    }
    let shape = like.ty().shape.unwrap_or_default();
    g.fill(g.ints(&Vec::from_iter(shape.iter().map(|size| size.known().unwrap_or(1)))), like.like(0))
}

/// The block's outputs where the condition holds, and else `fallback`.
fn run_if<'g>(condition: Val<'g>, block: Block, fallback: Vec<Val<'g>>, types: Vec<Type>) -> Vec<Val<'g>> {
    let g = condition.graph();
    let round = g.input(Type::fixed(DType::I64, &[]));
    let goes_on = g.input(Type::fixed(DType::Bool, &[]));
    let count = types.len();
    let unread = fallback.iter().map(|entry| g.input(Type { shape: None, ..entry.ty() }));
    let inputs = [round, goes_on].into_iter().chain(unread).map(Val::id).collect();
    let outputs = [&[goes_on.id()], &block.outputs[..]].concat();
    let node = g.node(Loop, [g.int(1), condition].into_iter().chain(fallback));
    node.block("body", Block { inputs, nodes: block.nodes, outputs }).typed(types).emit_all(count)
}

/// Makes each value that a loop reads from outside one of its operands too.
///
/// Only a plain body that runs once reads that operand. A longer loop would have to copy it in each round.
pub fn list_captures(node: Loop) -> Planned {
    let g = node.g;
    let mut captures = g.captures(&node.blocks[0].1);
    let is_flat = node.blocks[0].1.nodes.iter().all(|&id| g.node_at(id).blocks.is_empty());
    let runs_once = is_flat && node.count().and_then(Val::as_int) == Some(1);
    captures.retain(|&id| runs_once || !node.inputs.contains(&Some(id)));
    captures.retain(|&id| !g.val(id).is_input() && !g.val(id).ty().is_sequence);
    require(!g.is_nested() && !captures.is_empty(), "it is nested, or reads nothing that is computed outside")?;
    plan(move || {
        let mut body = node.blocks[0].1.clone();
        let mut types = Vec::from_iter(node.results().into_iter().map(Val::ty));
        let mut inside = Substitution::default();
        for &id in &captures {
            let unused = Type::unranked(g.val(id).dtype());
            let input = g.input(if runs_once { g.val(id).ty() } else { unused.clone() });
            inside.bind(&[id], &[input]);
            body.inputs.push(input.id());
            body.outputs.push(g.val(id).like(0).id());
            types.push(unused);
        }
        if runs_once {
            body = reading(g, &body, inside);
        }
        let operands = node.args().into_iter().chain(captures.iter().map(|&id| Some(g.val(id))));
        let count = types.len();
        let mut results = node.rebuild(operands).block("body", body).typed(types).emit_all(count);
        results.truncate(node.outputs.len());
        Ok(results)
    })
}

/// The same nodes, with the same types, on other values from outside.
fn reading<'g>(g: &'g Graph, block: &Block, mut values: Substitution<'g>) -> Block {
    let (nodes, ()) = g.capture(|| {
        for node in block.nodes.iter().map(|&id| g.node_ref(id)) {
            let operands = node.args().into_iter().map(|operand| operand.map(|operand| values.of(operand)));
            let types = Vec::from_iter(node.results().into_iter().map(Val::ty));
            let results = node.rebuild(operands).typed(types).emit_all(node.outputs.len());
            values.bind(&node.outputs, &results);
        }
    });
    let outputs = block.outputs.iter().map(|&id| values.of(g.val(id)).id()).collect();
    Block { inputs: block.inputs.clone(), nodes, outputs }
}
