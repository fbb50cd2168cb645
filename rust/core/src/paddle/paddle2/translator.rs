//! Goes through the saved ops in order. One that cannot be read keeps its reason, and lowering reports it with the rest.

use rustc_hash::FxHashSet;

use super::call::Call;
use super::saved::{SavedBlock, SavedOp, SavedProgram};
use super::values::{Draft, Scope, Target, Values};
use super::{control_flow, rewritten, sequences, table};
use crate::ir::limits;
use crate::paddle::unconverted;
use crate::paddle::{ABSENT, Attribute, Block, Parameter, Recorded, Warning};
use crate::problem::{Code, Problem, Result};

/// The main block, and warnings.
pub fn translate(program: &SavedProgram) -> Result<(Block<'static>, Vec<Warning>)> {
    let mut values = Values::new(program);
    for name in program.weights.keys() {
        let mut op = Draft::new("p", []).into_op(vec![values.write(name)], vec![name.clone()]);
        op.parameter = Some(Parameter { name: name.clone().into(), stored: true });
        values.push(op);
    }
    translate_ops(&mut values, &program.body.ops)?;
    let mut body = Block { arguments: Vec::new(), ops: std::mem::take(&mut values.scope.ops) };
    let one_sequence = sequences::mark_inputs(&values, &mut body);
    values.warnings.splice(..0, one_sequence.map(|text| Warning { text, output: None }));
    forget_types_of_unread_weights(&mut body);
    Ok((body, values.warnings))
}

/// Such a variable may be a counter or a result that was kept, whose declared shape is not its record's.
fn forget_types_of_unread_weights(body: &mut Block) {
    let mut read = FxHashSet::default();
    body.walk(&mut |op| read.extend(op.operands.iter().copied()));
    let weights = body.ops.iter_mut().filter(|op| op.parameter.is_some()).flat_map(|op| &mut op.results);
    weights.filter(|weight| !read.contains(&weight.id)).for_each(|weight| weight.recorded = Recorded::Other);
}

fn translate_block<'s>(values: &mut Values<'s>, block: &'s SavedBlock) -> Result<Scope<'s>> {
    values.open(block);
    translate_ops(values, &block.ops)?;
    Ok(values.close())
}

/// Fails only for what must stop the reading.
fn translate_ops<'s>(values: &mut Values<'s>, mut ops: &'s [SavedOp]) -> Result<()> {
    while let [op, rest @ ..] = ops {
        ops = rest;
        limits::within(values.count(), 4 * limits::OPS, "the number of values")?;
        values.goal = main_output(op);
        let translated = match (&*op.kind, &op.block) {
            ("while", Some(body)) => control_flow::repeat(values, op, body, translate_block),
            ("conditional_block" | "conditional_block_infer", Some(then)) => {
                control_flow::branch(values, op, then, &mut ops, translate_block)
            }
            ("pylayer", Some(forward)) => control_flow::inline(values, forward, translate_block),
            ("select_input", _) => control_flow::select(values, op),
            ("feed", _) => feed(values, op),
            ("fetch" | "fetch_v2", _) => fetch(values, op),
            // Each loop ends so for the variables that it leaves alone.
            ("assign", _) if op.input("X") == op.output("Out") => Ok(()),
            _ => translate_op(values, op),
        };
        match translated {
            Err(problem) if problem.code == Code::PastLimit => return Err(problem),
            Err(problem) => keep_refused(values, op, problem),
            Ok(()) => {}
        }
    }
    Ok(())
}

fn main_output(op: &SavedOp) -> &str {
    let usual = ["Out", "Output", "Y"].into_iter().find_map(|slot| op.output(slot).first());
    usual.or_else(|| op.outputs.first()?.variables.first()).unwrap_or(&op.kind)
}

fn translate_op<'s>(values: &mut Values<'s>, op: &'s SavedOp) -> Result<()> {
    if !table::has(&op.kind) {
        let unknown = || unconverted::refusal(&op.kind);
        return Err(sequences::refusal(&op.kind).unwrap_or_else(unknown));
    }
    let mut call = Call::new(values, op)?;
    let outcome = sequences::prepare(values, &mut call)?;
    if let ([name], Some(input)) = (op.output("XShape"), call.input("X")) {
        values.keep_for_derivative(name, input);
    }
    let first = values.count();
    let draft = rewritten::draft(values, call)?;
    sequences::finish(values, draft, outcome, first);
    Ok(())
}

fn only<'s>(variables: &'s [String], op: &SavedOp) -> Result<&'s str> {
    let [name] = variables else { return Err(Problem::operand(format!("a {} needs one variable", op.kind))) };
    Ok(name)
}

fn port<'s>(kind: &'static str, name: &str, op: &SavedOp) -> Draft<'s> {
    let column =
        op.attributes.iter().find(|(name, _)| name == "col").map_or(Attribute::Int(0), |(_, column)| column.clone());
    Draft::new(kind, []).with("name", Attribute::Text(name.to_owned().into())).with("col", column)
}

fn feed<'s>(values: &mut Values<'s>, op: &'s SavedOp) -> Result<()> {
    let name = only(op.output("Out"), op)?;
    let results = values.finish(Draft { targets: vec![Target::One(name)], ..port("1.feed", name, op) });
    sequences::declare_input(values, name, results[0]);
    Ok(())
}

fn fetch<'s>(values: &mut Values<'s>, op: &'s SavedOp) -> Result<()> {
    let name = only(op.input("X"), op)?;
    let id = values.read(name)?;
    sequences::warn_of_ragged_output(values, name, id);
    values.goal = name;
    values.step_like(Draft { operands: vec![id], ..port("1.fetch", name, op) }, id);
    Ok(())
}

/// Adds the op as it was saved, so that a custom lowering can still take it, or `--outputs` cut it off.
fn keep_refused<'s>(values: &mut Values<'s>, op: &'s SavedOp, problem: Problem) {
    let mut operands = Vec::new();
    for slot in &op.inputs {
        let members: Vec<_> = slot.variables.iter().map(|name| values.held(name).unwrap_or(ABSENT)).collect();
        operands.push(if let [id] = members[..] { id } else { values.list(members) });
    }
    let written = op.outputs.iter().flat_map(|slot| &slot.variables);
    // A batch norm lists its statistics among its results, and other ops may read them too.
    let targets = written.filter(|name| !values.program.weights.contains_key(*name)).map(|name| Target::One(name));
    let attributes = op.attributes.iter().map(|(name, value)| (name.clone().into(), value.clone())).collect();
    values.finish(Draft { kind: format!("1.{}", op.kind).into(), operands, attributes, targets: targets.collect() });
    if let Some(older) = values.scope.ops.last_mut().and_then(|op| op.paddle2.as_mut()) {
        older.refusal = Some(problem);
    }
}
