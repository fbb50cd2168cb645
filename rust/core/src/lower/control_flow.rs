//! Branches and loops. A variable from outside that their blocks change becomes one more result.

use super::walk::Walk;
use super::{Array, Item, Op};
use crate::graph::Val;
use crate::pir::{self, Id, Recorded};
use crate::problem::{Problem, Result, ensure};
use crate::tensor::DType;

impl<'g> Walk<'g> {
    /// Lowers a block's ops, and gives what it yields followed by the `changed` variables.
    fn run(&mut self, block: &'g pir::Block<'g>, changed: &[Id]) -> Result<Vec<Item<'g>>> {
        let (yielded, ops) = match block.ops.split_last() {
            Some((last, ops)) if last.name() == "yield" => (&last.operands[..], ops),
            _ => (&[][..], &block.ops[..]),
        };
        // The block's ops must not take the blame for what the enclosing op has built so far.
        self.g.take_problem().map_or(Ok(()), Err)?;
        let place = self.g.current_place();
        ops.iter().try_for_each(|op| self.op(op))?;
        self.g.reenter(place);
        Ok(yielded.iter().chain(changed).map(|&id| self.item(id)).collect())
    }

    pub fn lower_if(&mut self, op: &Op<'g>) -> Result<Vec<Item<'g>>> {
        let [condition] = op.tensors()?;
        op.ignore(&["fake_false_branch"]);
        let condition = condition.cast(DType::Bool);
        let empty = const { &pir::Block { arguments: Vec::new(), ops: Vec::new() } };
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
                let dtypes =
                    op.raw.results.iter().map(|result| recorded_dtype(&result.recorded)).chain(std::iter::repeat(None));
                let vals = items.iter().zip(dtypes).map(|(item, dtype)| Ok(as_value(op, item, dtype)?.id()));
                Ok((vals.collect::<Result<_>>()?, items))
            });
            outputs.map(|(outputs, items)| (crate::graph::Block { inputs: Vec::new(), nodes, outputs }, items))
        };
        let ((then, kinds), (otherwise, _)) = (branch(then)?, branch(otherwise)?);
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
        let kinds: Vec<Item> = entries.iter().cloned().chain(changed.iter().map(|&id| self.item(id))).collect();
        let dtypes: Vec<_> = body
            .arguments
            .iter()
            .map(|own| recorded_dtype(&own.recorded))
            .chain(changed.iter().map(|_| None))
            .collect();
        let values = |items: &[Item<'g>]| {
            items.iter().zip(&dtypes).map(|(item, &dtype)| as_value(op, item, dtype)).collect::<Result<Vec<_>>>()
        };
        let known_problems = self.problems.clone();
        let results = op.g.repeat(None, Some(condition), &values(&kinds)?, |_, carried| {
            // Only the last round has the true shapes.
            self.problems = known_problems.clone();
            let recorded = body
                .arguments
                .iter()
                .map(|own| (own.id, Some(&own.recorded)))
                .chain(changed.iter().map(|&id| (id, None)));
            for (((id, recorded), kind), &val) in recorded.zip(&kinds).zip(carried) {
                self.assign(id, self.as_item(kind, val, recorded));
            }
            let next = self.run(body, &changed)?;
            let given = next.len() - changed.len();
            ensure!(given == count + 1, operand, "the loop's body gives {given} values; expected {}", count + 1);
            Ok((Some(next[0].tensor()?.cast(DType::Bool)), values(&next[1..])?))
        })?;
        ensure!(
            op.raw.results.len() == count,
            operand,
            "the loop has {count} values and {} results",
            op.raw.results.len()
        );
        Ok(self.finish(op, &changed, &kinds, results))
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
        // Paddle records the element with rank 0, whatever it is.
        let rank = self.element_ranks.get(&self.aliases.variable(op.raw.operands[0]));
        let element = rank.map_or(element, |&rank| self.with_rank(element, rank));
        self.assign(op.raw.operands[0], Item::Array(rest.clone()));
        Ok(if op.raw.results.len() == 1 { vec![element.into()] } else { vec![Item::Array(rest), element.into()] })
    }

    /// Stores the changed variables, and gives the op's own results.
    fn finish(&mut self, op: &Op<'g>, changed: &[Id], kinds: &[Item<'g>], results: Vec<Val<'g>>) -> Vec<Item<'g>> {
        let recorded = |position: usize| op.raw.results.get(position).map(|result| &result.recorded);
        let mut items: Vec<_> = kinds
            .iter()
            .zip(results)
            .enumerate()
            .map(|(at, (kind, val))| self.as_item(kind, val, recorded(at)))
            .collect();
        for (&id, item) in changed.iter().zip(items.split_off(op.raw.results.len())) {
            self.assign(id, item);
        }
        items
    }

    fn as_item(&self, kind: &Item, val: Val<'g>, recorded: Option<&Recorded>) -> Item<'g> {
        match (kind, recorded) {
            (Item::Array(_), _) => Item::Array(Array::Sequence(val)),
            (Item::Complex(_), _) => Item::Complex(val),
            (_, Some(Recorded::Tensor(_, dims))) => self.with_rank(val, dims.len()).into(),
            _ => val.into(),
        }
    }
}

fn recorded_dtype(recorded: &Recorded) -> Option<DType> {
    if let Recorded::Tensor(dtype, _) | Recorded::Array(dtype) = recorded { Some(*dtype) } else { None }
}

/// An item as one ONNX value. Paddle fills a variable that a path leaves undefined with a placeholder of any type.
fn as_value<'g>(op: &Op<'g>, item: &Item<'g>, dtype: Option<DType>) -> Result<Val<'g>> {
    match (item, dtype) {
        (Item::Tensor(val), Some(dtype)) => Ok(val.cast(dtype)),
        (Item::Tensor(val) | Item::Complex(val), _) => Ok(*val),
        (Item::Array(Array::Listed(_, items)), Some(dtype)) if items.is_empty() => {
            Ok(Array::Listed(dtype, items.clone()).sequence(op.g))
        }
        (Item::Array(array), _) => Ok(array.sequence(op.g)),
        (Item::List(_) | Item::Absent, _) => {
            Err(Problem::unsupported("a branch or loop passes on a value that is no tensor"))
        }
    }
}
