//! Branches and loops. Their blocks write to outer variables, which become the results of an `if` or a `while`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::saved::{SavedBlock, SavedOp};
use super::sequences::lost_lod;
use super::values::{Draft, Lod, Scope, Target, Values};
use crate::ir::tensor::DType;
use crate::paddle::{Attribute, Block, Definition, Id, Op, Recorded};
use crate::problem::{Problem, Result, ensure};

pub type Translate<'s> = fn(&mut Values<'s>, &'s SavedBlock) -> Result<Scope<'s>>;

fn only<'s>(op: &'s SavedOp, slot: &str) -> Result<&'s str> {
    let [name] = op.input(slot) else { return Err(Problem::operand(format!("`{slot}` is not one variable"))) };
    Ok(name)
}

fn block(arguments: Vec<Definition>, mut ops: Vec<Op<'static>>, yielded: Vec<Id>) -> Block<'static> {
    ops.push(Draft::new("2.yield", yielded).into_op(Vec::new(), Vec::new()));
    Block { arguments, ops }
}

/// What a variable holds if the block that writes it does not run. If it held nothing, nothing may read it then.
fn held_or_placeholder(values: &mut Values, name: &str) -> Id {
    if let Some(id) = values.held(name) {
        return id;
    }
    let recorded = values.declared(name);
    let zero = |dtype: DType, rank: usize| {
        Draft::new("1.full", []).with("shape", &vec![1; rank][..]).with("value", 0).with("dtype", dtype.name())
    };
    let draft = match &recorded {
        Recorded::Array(_) => Draft::new("1.create_array", []),
        Recorded::Tensor(dtype, dims) => zero(*dtype, dims.len()),
        _ => zero(DType::F32, 0),
    };
    values.step(draft, recorded)
}

/// Adds an op that writes each variable with one of the values that its blocks yield.
fn finish<'s>(values: &mut Values<'s>, draft: Draft<'s>, names: &[&'s str], blocks: Vec<Block<'static>>) {
    let results: Vec<_> = names.iter().map(|name| values.write(name)).collect();
    let inner: FxHashSet<Id> =
        blocks.iter().flat_map(|block| &block.ops).flat_map(|op| &op.results).map(|result| result.id).collect();
    for (from_back, result) in results.iter().rev().enumerate() {
        // A loop that never runs gives its entries.
        let entries = draft.operands.get(1..).unwrap_or_default();
        let yielded = blocks.iter().filter_map(|block| Some(&block.ops.last()?.operands[..])).chain([entries]);
        if let Some(lod) = values.common_lod(yielded.filter_map(|ids| ids.iter().rev().nth(from_back).copied())) {
            let is_hidden = lod.lengths().any(|lengths| inner.contains(&lengths));
            values.lods.insert(result.id, if is_hidden { Lod::Lost } else { lod });
        }
    }
    values.push(Op { blocks, ..draft.into_op(results, names.iter().map(|&name| name.to_owned()).collect()) });
}

pub fn repeat<'s>(
    values: &mut Values<'s>,
    op: &'s SavedOp,
    body: &'s SavedBlock,
    translate: Translate<'s>,
) -> Result<()> {
    let condition_name = only(op, "Condition")?;
    let condition = values.read(condition_name)?;
    let lod_reads = values.lod_reads;
    let scope = translate(values, body)?;
    let (names, next): (Vec<&str>, Vec<Id>) = scope.outer_writes().into_iter().unzip();
    let goes_on = names.iter().position(|&name| name == condition_name).map_or(condition, |at| next[at]);
    // The body was read with the LoD of its first round.
    let changes_lod = |(name, next): (&&str, &Id)| {
        let has_lengths =
            |id: &Id| values.lods.get(id).is_some_and(|lod| *lod == Lod::Lost || lod.lengths().count() > 0);
        values.held(name).is_some_and(|entry| {
            values.lods.get(&entry) != values.lods.get(next) && (has_lengths(&entry) || has_lengths(next))
        })
    };
    if values.lod_reads > lod_reads && names.iter().zip(&next).any(changes_lod) {
        return Err(lost_lod());
    }
    let entries: Vec<_> = names.iter().map(|name| held_or_placeholder(values, name)).collect();
    let arguments: Vec<_> = names.iter().map(|name| values.fresh(values.declared(name))).collect();
    // No two variables hold the same value, so a read of an entry is a read of its variable.
    let carried = entries.iter().zip(&arguments).map(|(&entry, argument)| (entry, argument.id)).collect();
    let mut body = block(arguments, scope.ops, [&[goes_on], &next[..]].concat());
    substitute(&mut body, &carried);
    finish(values, Draft::new("1.while", [&[condition], &entries[..]].concat()), &names, vec![body]);
    Ok(())
}

fn substitute(block: &mut Block, changes: &FxHashMap<Id, Id>) {
    for op in &mut block.ops {
        op.operands.iter_mut().for_each(|id| *id = changes.get(id).copied().unwrap_or(*id));
        op.blocks.iter_mut().for_each(|inner| substitute(inner, changes));
    }
}

/// Python's `if` and `else` are saved as two conditional blocks, with a negation between them. This takes the second
/// from the ops that follow.
pub fn branch<'s>(
    values: &mut Values<'s>,
    op: &'s SavedOp,
    then: &'s SavedBlock,
    following: &mut &'s [SavedOp],
    translate: Translate<'s>,
) -> Result<()> {
    ensure!(has_scalar_condition(op), unsupported, "the branch takes a part of a ragged (LoD) batch, which ONNX lacks");
    let condition_name = only(op, "Cond")?;
    let condition = values.read(condition_name)?;
    let then = translate(values, then)?;
    let mut sides = [(then.outer_writes(), then.ops), (Vec::new(), Vec::new())];
    if let [negation, second, rest @ ..] = *following
        && let ([negated], Some(otherwise)) = (negation.output("Out"), &second.block)
        && (&*negation.kind, negation.input("X")) == ("logical_not", op.input("Cond"))
        && (&second.kind, second.input("Cond")) == (&op.kind, negation.output("Out"))
        && has_scalar_condition(second)
        && negated != condition_name
        && sides[0].0.iter().all(|&(name, _)| name != condition_name && name != negated)
    {
        *following = rest;
        values.finish(Draft { targets: vec![Target::One(negated)], ..Draft::new("1.logical_not", [condition]) });
        let otherwise = translate(values, otherwise)?;
        sides[1] = (otherwise.outer_writes(), otherwise.ops);
    }
    let written = [0, 1].map(|side| sides[side].0.iter().copied().collect::<FxHashMap<_, _>>());
    let only_second = sides[1].0.iter().filter(|(name, _)| !written[0].contains_key(name));
    let names: Vec<&str> = sides[0].0.iter().chain(only_second).map(|&(name, _)| name).collect();
    let mut blocks = Vec::new();
    for ((_, ops), written) in sides.into_iter().zip(written) {
        let last = |name: &&str| written.get(name).copied().unwrap_or_else(|| held_or_placeholder(values, name));
        blocks.push(block(Vec::new(), ops, names.iter().map(last).collect()));
    }
    finish(values, Draft::new("1.if", [condition]), &names, blocks);
    Ok(())
}

fn has_scalar_condition(op: &SavedOp) -> bool {
    op.attributes.iter().any(|(name, value)| name == "is_scalar_condition" && *value == Attribute::Bool(true))
}

/// A layer with its own gradient: only its forward block matters.
pub fn inline<'s>(values: &mut Values<'s>, forward: &'s SavedBlock, translate: Translate<'s>) -> Result<()> {
    let scope = translate(values, forward)?;
    let (names, last): (Vec<&str>, Vec<Id>) = scope.outer_writes().into_iter().unzip();
    finish(values, Draft::new("1.pylayer", []), &names, vec![block(Vec::new(), scope.ops, last)]);
    Ok(())
}

/// Chooses between what the two sides of a branch have written. Where it can, this is one more result of that branch.
pub fn select<'s>(values: &mut Values<'s>, op: &'s SavedOp) -> Result<()> {
    let ([if_false, if_true], [name]) = (op.input("X"), op.output("Out")) else {
        return Err(Problem::unsupported("only a choice between two values is converted"));
    };
    let mask = values.read(only(op, "Mask")?)?;
    let options = [values.read(if_true)?, values.read(if_false)?];
    let lod = values.common_lod(options);
    let Some((position, chosen)) = within_branch(values, mask, options) else {
        let draft = Draft::new("1.select_input", [mask, options[1], options[0]]);
        let results = values.finish(Draft { targets: vec![Target::One(name)], ..draft });
        values.lods.extend(lod.map(|lod| (results[0], lod)));
        return Ok(());
    };
    let result = values.fresh(values.declared(name));
    let id = result.id;
    let branch = &mut values.scope.ops[position];
    branch.results.push(result);
    branch.paddle2.iter_mut().for_each(|older| older.names.push(format!("{name}/if")));
    for (block, id) in branch.blocks.iter_mut().zip(chosen) {
        block.ops.last_mut().into_iter().for_each(|yielded| yielded.operands.push(id));
    }
    let results = values.finish(Draft { targets: vec![Target::One(name)], ..Draft::new("1.assign", [id]) });
    values.lods.extend(lod.map(|lod| (results[0], lod)));
    Ok(())
}

/// The position of the branch whose condition `mask` holds, and each option as its own side of the branch sees it.
fn within_branch(values: &Values, mask: Id, options: [Id; 2]) -> Option<(usize, [Id; 2])> {
    let position = options.iter().filter_map(|&id| values.position_of(id)).max()?;
    let branch = &values.scope.ops[position];
    let cast = values.made_by(mask)?;
    let is_masked_branch = (&*branch.kind, &*cast.kind) == ("1.if", "1.cast") && branch.operands == cast.operands;
    let first = branch.results.first().filter(|_| is_masked_branch)?.id;
    let inside = |side: usize| match values.position_of(options[side]) {
        Some(made_at) if made_at == position => {
            branch.blocks.get(side)?.ops.last()?.operands.get((options[side] - first) as usize).copied()
        }
        _ => Some(options[side]).filter(|&id| id < first),
    };
    Some((position, [inside(0)?, inside(1)?]))
}
