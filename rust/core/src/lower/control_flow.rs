//! Branches and loops. A variable from outside that their blocks change becomes one more result.

use super::walk::Walk;
use super::{Array, Item, Op};
use crate::ir::Val;
use crate::ir::ops::SequenceInsert;
use crate::ir::tensor::DType;
use crate::paddle::{self, Id, Recorded};
use crate::problem::{Problem, Result, ensure};

impl<'g> Walk<'g> {
    /// Lowers a block's ops, and gives what it yields followed by the `changed` variables.
    fn run(&mut self, block: &'g paddle::Block<'g>, changed: &[Id]) -> Result<Vec<Item<'g>>> {
        let (yielded, ops) = match block.ops.split_last() {
            Some((last, ops)) if last.name() == "yield" => (&last.operands[..], ops),
            _ => (&[][..], &block.ops[..]),
        };
        // The block's ops must not take the blame for what the enclosing op has built so far.
        self.g.take_problem().map_or(Ok(()), Err)?;
        let location = self.g.current_location();
        ops.iter().try_for_each(|op| self.op(op))?;
        self.g.reenter(location);
        Ok(yielded.iter().chain(changed).map(|&id| self.item(id)).collect())
    }

    pub fn lower_if(&mut self, op: &Op<'g>) -> Result<Vec<Item<'g>>> {
        let [condition] = op.tensors()?;
        op.ignore(&["fake_false_branch"]);
        let condition = condition.cast(DType::Bool);
        let empty = const { &paddle::Block { arguments: Vec::new(), ops: Vec::new() } };
        let (then, otherwise) = match &op.raw.blocks[..] {
            [then] => (then, empty),
            [then, otherwise] => (then, otherwise),
            blocks => return Err(Problem::operand(format!("the op has {} blocks; expected two", blocks.len()))),
        };
        if let Some(holds) = condition.as_int() {
            return self.run(if holds != 0 { then } else { otherwise }, &[]);
        }
        let changed = self.aliases.changed_within(op.raw);
        let before: Vec<Item> = changed.iter().map(|&id| self.item(id)).collect();
        let count = op.raw.results.len();
        let mut branch = |block| -> Result<_> {
            changed.iter().zip(&before).for_each(|(&id, item)| self.assign(id, item.clone()));
            let (nodes, outputs) = op.g.capture(|| -> Result<_> {
                let items = self.run(block, &changed)?;
                let given = items.len() - changed.len();
                ensure!(given == count, operand, "a branch gives {given} values; expected {count}");
                let records = op.raw.results.iter().map(|result| Some(&result.recorded)).chain(std::iter::repeat(None));
                let vals = items.iter().zip(records).map(|(item, recorded)| Ok(as_value(op, item, recorded)?.id()));
                Ok((vals.collect::<Result<_>>()?, items))
            });
            outputs.map(|(outputs, items)| (crate::ir::Block { inputs: Vec::new(), nodes, outputs }, items))
        };
        let (mut then, kinds) = branch(then)?;
        let (mut otherwise, _) = branch(otherwise)?;
        for (one, other) in then.outputs.iter_mut().zip(&mut otherwise.outputs) {
            *one = in_type_of(op.g.val(*one), op.g.val(*other)).id();
            *other = in_type_of(op.g.val(*other), op.g.val(*one)).id();
        }
        let results = op.g.if_node(condition, then, otherwise)?;
        Ok(self.finish(op, &changed, &kinds, results))
    }

    pub fn lower_while(&mut self, op: &Op<'g>) -> Result<Vec<Item<'g>>> {
        let ([body], [condition, entries @ ..]) = (&op.raw.blocks[..], &op.operands[..]) else {
            return Err(Problem::operand("a loop needs a condition and one block"));
        };
        let count = entries.len();
        ensure!(
            body.arguments.len() == count,
            operand,
            "the loop has {count} values and {} arguments",
            body.arguments.len()
        );
        let condition = condition.tensor()?.cast(DType::Bool);
        if condition.as_int() == Some(0) {
            return Ok(entries.to_vec());
        }
        let changed = self.aliases.changed_within(op.raw);
        let has_array = entries
            .iter()
            .cloned()
            .chain(changed.iter().map(|&id| self.item(id)))
            .any(|item| matches!(item, Item::Array(_)));
        if has_array
            && condition.as_int().is_some()
            && let Some(results) = self.unrolled(op, body, entries)?
        {
            return Ok(results);
        }
        let kinds: Vec<Item> = entries.iter().cloned().chain(changed.iter().map(|&id| self.item(id))).collect();
        let records =
            body.arguments.iter().map(|argument| Some(&argument.recorded)).chain(changed.iter().map(|_| None));
        let values = |items: &[Item<'g>]| {
            items
                .iter()
                .zip(records.clone())
                .map(|(item, recorded)| as_value(op, item, recorded))
                .collect::<Result<Vec<_>>>()
        };
        let mut firsts = values(&kinds)?;
        let known = (self.problems.clone(), self.warnings.clone());
        // A 0 that the body reads is the model's own, and keeps its rank.
        for (first, argument) in
            firsts.iter_mut().zip(&body.arguments).filter(|(_, argument)| !self.aliases.is_read(argument.id))
        {
            *first = as_entry(op, *first, Some(&argument.recorded));
        }
        let mut is_retyped = false;
        let results = loop {
            let mut lasts = Vec::new();
            let results = op.g.repeat(None, Some(condition), &firsts, |_, carried| {
                // Only the last round has the true shapes.
                (self.problems, self.warnings) = known.clone();
                let ids = body.arguments.iter().map(|argument| argument.id).chain(changed.iter().copied());
                for ((id, kind), &val) in ids.zip(&kinds).zip(carried) {
                    self.assign(id, as_item(kind, val));
                }
                let next = self.run(body, &changed)?;
                let given = next.len() - changed.len();
                ensure!(given == count + 1, operand, "the loop's body gives {given} values; expected {}", count + 1);
                lasts = values(&next[1..])?;
                Ok((Some(next[0].tensor()?.cast(DType::Bool)), lasts.clone()))
            });
            // A placeholder that the body never reads has the recorded type, which can be false.
            let mut mistyped = firsts
                .iter_mut()
                .zip(lasts)
                .zip(&body.arguments)
                .filter(|((first, last), argument)| {
                    first.is_stored() && first.dtype() != last.dtype() && !self.aliases.is_read(argument.id)
                })
                .peekable();
            if results.is_ok() || mistyped.peek().is_none() || is_retyped {
                break results?;
            }
            is_retyped = true;
            mistyped.for_each(|((first, last), _)| *first = first.cast(last.dtype()));
        };
        ensure!(
            op.raw.results.len() == count,
            operand,
            "the loop has {count} values and {} results",
            op.raw.results.len()
        );
        Ok(self.finish(op, &changed, &kinds, results))
    }

    /// A loop over the images of a fixed batch, say, as plain nodes, so that its arrays stay lists. `None`, with nothing
    /// changed, if the condition is not constant in every round.
    fn unrolled(
        &mut self,
        op: &Op<'g>,
        body: &'g paddle::Block<'g>,
        entries: &[Item<'g>],
    ) -> Result<Option<Vec<Item<'g>>>> {
        const MOST_ROUNDS: usize = 64;
        let checkpoint = self.checkpoint();
        let (nodes, results) = op.g.capture(|| -> Result<_> {
            let mut carried = entries.to_vec();
            for _ in 0..MOST_ROUNDS {
                body.arguments.iter().zip(carried).for_each(|(argument, item)| self.assign(argument.id, item));
                let next = self.run(body, &[])?;
                let Some((condition, values)) = next.split_first().filter(|_| next.len() == entries.len() + 1) else {
                    break;
                };
                carried = values.to_vec();
                match condition.tensor()?.cast(DType::Bool).as_int() {
                    Some(0) => return Ok(Some(carried)),
                    Some(_) => {}
                    None => break,
                }
            }
            Ok(None)
        });
        let results = results?.filter(|_| !self.has_new_problems(&checkpoint));
        if results.is_some() {
            op.g.inline(&crate::ir::Block { nodes, ..Default::default() });
        } else {
            self.roll_back(checkpoint);
        }
        Ok(results)
    }

    /// A layer with its own gradient: only its forward block matters.
    pub fn lower_pylayer(&mut self, op: &Op<'g>) -> Result<Vec<Item<'g>>> {
        op.ignore(&["backward_function_id"]);
        let forward = op.raw.blocks.first().ok_or_else(|| Problem::operand("the op has no block"))?;
        forward.arguments.iter().zip(&op.operands).for_each(|(argument, item)| self.assign(argument.id, item.clone()));
        self.run(forward, &[])
    }

    /// Unlike other in-place ops, it returns the element and not the array that it changes.
    pub fn lower_array_pop(&mut self, op: &Op<'g>) -> Result<Vec<Item<'g>>> {
        let [array] = op.operands()?;
        let (rest, element) = array.array()?.pop(op.g, op.attr("index")?)?;
        self.assign(op.raw.operands[0], Item::Array(rest.clone()));
        Ok(if op.raw.results.len() == 1 { vec![element.into()] } else { vec![Item::Array(rest), element.into()] })
    }

    /// Stores the changed variables, and gives the op's own results.
    fn finish(&mut self, op: &Op<'g>, changed: &[Id], kinds: &[Item<'g>], results: Vec<Val<'g>>) -> Vec<Item<'g>> {
        let mut items: Vec<_> = kinds.iter().zip(results).map(|(kind, val)| as_item(kind, val)).collect();
        for (&id, item) in changed.iter().zip(items.split_off(op.raw.results.len())) {
            self.assign(id, item);
        }
        items
    }
}

fn as_item<'g>(kind: &Item, val: Val<'g>) -> Item<'g> {
    match kind {
        Item::Array(_) => Item::Array(Array::Sequence(val)),
        Item::Complex(_) => Item::Complex(val),
        _ => val.into(),
    }
}

/// Whether this is what Paddle puts in a variable that a path leaves undefined.
fn is_placeholder(val: Val) -> bool {
    val.as_float().is_some_and(|number| number as f32 == 1.77113e27)
}

/// A number takes the type that the tensor on the other path really has. Of two numbers, a placeholder gives way
/// first, and then a bool, which every type can hold.
fn in_type_of<'g>(value: Val<'g>, other: Val<'g>) -> Val<'g> {
    let is_narrower = value.dtype() == DType::Bool && !is_placeholder(other);
    let gives_way = value.as_float().is_some() && (other.as_float().is_none() || is_placeholder(value) || is_narrower);
    if gives_way { value.cast(other.dtype()) } else { value }
}

/// A bool stays one: for `all`, `any` and `equal_all`, Paddle records another type than it gives.
fn in_recorded_type(number: Val, recorded: DType) -> Val {
    if number.dtype() == DType::Bool { number } else { number.cast(recorded) }
}

/// A placeholder in the type of the values that its variable has on the other paths.
fn as_recorded<'g>(op: &Op<'g>, placeholder: Val<'g>, recorded: Option<&Recorded>) -> Val<'g> {
    let Some(Recorded::Tensor(dtype, dims)) = recorded else { return placeholder };
    in_recorded_type(placeholder, op.held_as(*dtype)).reshape(&vec![1; dims.len()])
}

/// A variable that only a loop's body defines enters it as a scalar 0, which Paddle records in the body's rank.
fn as_entry<'g>(op: &Op<'g>, first: Val<'g>, recorded: Option<&Recorded>) -> Val<'g> {
    if first.as_float() == Some(0.0) && first.rank().ok() == Some(0) { as_recorded(op, first, recorded) } else { first }
}

/// An item as one ONNX value.
fn as_value<'g>(op: &Op<'g>, item: &Item<'g>, recorded: Option<&Recorded>) -> Result<Val<'g>> {
    match (item, recorded) {
        (Item::Tensor(val), Some(Recorded::Tensor(dtype, _))) => Ok(match val.as_float() {
            Some(_) if is_placeholder(*val) => as_recorded(op, *val, recorded),
            Some(_) => in_recorded_type(*val, op.held_as(*dtype)),
            None => *val,
        }),
        (Item::Tensor(val) | Item::Complex(val), _) => Ok(*val),
        (Item::Array(Array::Listed(_, items)), Some(Recorded::Array(dtype))) if items.is_empty() => {
            Ok(Array::Listed(op.held_as(*dtype), items.clone()).sequence(op.g))
        }
        // ONNX's inference takes the shape in a constructed sequence for that of all that a loop appends.
        (Item::Array(Array::Listed(dtype, items)), _) => {
            let empty = Array::Listed(items.first().map_or(*dtype, |first| first.dtype()), [].into()).sequence(op.g);
            Ok(items.iter().fold(empty, |sequence, &element| sequence.with(SequenceInsert, element)))
        }
        (Item::Array(Array::Sequence(sequence)), _) => Ok(*sequence),
        (Item::List(_) | Item::Absent, _) => {
            Err(Problem::unsupported("a branch or loop passes on a value that is no tensor"))
        }
    }
}
