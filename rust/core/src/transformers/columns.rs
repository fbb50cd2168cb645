//! Value numbering for the positions of a tensor's last axis: columns with the same number are equal.
//!
//! This shows that a rotary embedding pairs its features and its angles rightly, however the model moved them about.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::broadcasting::is_last_axis;
use crate::ir::{SliceRange, ValueId};
use crate::rewrite::prelude::*;

const WIDEST: i64 = 4096;
const DEEPEST: usize = 32;

/// A column's number. That of its negative has every bit flipped.
pub type Column = u64;

#[derive(Default)]
pub struct Numbering {
    known: FxHashMap<ValueId, Vec<Column>>,
}

fn number(what: impl Hash) -> Column {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish()
}

fn width(val: Val) -> Option<usize> {
    val.known_size(-1).ok().filter(|width| (1..=WIDEST).contains(width)).map(|width| width as usize)
}

fn unrelated(val: Val) -> Option<Vec<Column>> {
    Some(Vec::from_iter((0..width(val)?).map(|position| number((val.id(), position)))))
}

fn by_elements(table: Val) -> Option<Vec<Column>> {
    let width = width(table)?;
    let mut columns = vec![DefaultHasher::new(); width];
    table.read_each(|position, element| {
        columns[position % width].write_u64(element.to_bits());
        Some(())
    })?;
    let rows = table.fixed_shape()?.split_last()?.1.to_vec();
    Some(Vec::from_iter(columns.iter().map(|column| number((column.finish(), &rows)))))
}

impl Numbering {
    /// The numbers of a value that `of` has seen.
    pub fn get(&self, val: Val) -> Option<&[Column]> {
        self.known.get(&val.id()).map(Vec::as_slice)
    }

    /// Numbers a value without a look at what made it.
    pub fn start_at(&mut self, val: Val) -> Option<Vec<Column>> {
        self.known.insert(val.id(), unrelated(val)?);
        unrelated(val)
    }

    pub fn of(&mut self, val: Val) -> Option<Vec<Column>> {
        self.within(val, DEEPEST)
    }

    fn within(&mut self, val: Val, depth: usize) -> Option<Vec<Column>> {
        if let Some(known) = self.known.get(&val.id()) {
            return Some(known.clone());
        }
        let width = width(val)?;
        let derived = match val.producer() {
            None if val.is_stored() => by_elements(val),
            Some(node) if depth > 0 => {
                self.rearranged(&node, val, depth - 1).or_else(|| self.column_by_column(&node, val, depth - 1))
            }
            _ => None,
        };
        let columns = derived.filter(|columns| columns.len() == width).or_else(|| unrelated(val))?;
        self.known.insert(val.id(), columns.clone());
        Some(columns)
    }

    /// For a node whose result has its operands' own columns, or their negatives.
    fn rearranged(&mut self, node: &NodeRef, result: Val, depth: usize) -> Option<Vec<Column>> {
        let x = node.operands().next()?;
        let is_on_columns = node.attrs.get(key::axis).is_some_and(|axis| is_last_axis(x, axis));
        let negated = |columns: Vec<Column>| Vec::from_iter(columns.into_iter().map(|column| !column));
        match node.op {
            Neg => self.within(x, depth).map(negated),
            Mul => {
                let is_negation = |[x, factor]: &[Val; 2]| factor.as_float() == Some(-1.0) && x.ty() == result.ty();
                self.within(node.each_order().find(is_negation)?[0], depth).map(negated)
            }
            Concat if is_on_columns => Some(self.of_each(node.operands(), depth)?.concat()),
            Split if is_on_columns => {
                let earlier = node.results().into_iter().take_while(|&part| part != result);
                let start = earlier.map(width).sum::<Option<usize>>()?;
                Some(self.within(x, depth)?.get(start..start + width(result)?)?.to_vec())
            }
            Gather if is_on_columns && result.rank().ok() == x.rank().ok() => {
                let columns = self.within(x, depth)?;
                node.arg(1).as_ints()?.iter().map(|&at| columns.get(usize::try_from(at).ok()?).copied()).collect()
            }
            Slice => self.sliced(&node.view()?, depth),
            Reshape | Flatten => self.interleaved(x, result, depth),
            _ => None,
        }
    }

    fn of_each<'g>(&mut self, vals: impl Iterator<Item = Val<'g>>, depth: usize) -> Option<Vec<Vec<Column>>> {
        vals.map(|val| self.within(val, depth)).collect()
    }

    fn sliced(&mut self, slice: &Slice, depth: usize) -> Option<Vec<Column>> {
        slice.axes().as_int().filter(|&axis| is_last_axis(slice.x(), axis))?;
        let columns = self.within(slice.x(), depth)?;
        let step = slice.steps().map_or(Some(1), Val::as_int)?;
        let range = SliceRange::new(columns.len() as i64, slice.starts().as_int()?, slice.ends().as_int()?, step)?;
        Some(Vec::from_iter((0..range.count).map(|at| columns[(range.start + at * step) as usize])))
    }

    /// For tensors that are stacked on a new last axis, which is then merged with the one before.
    fn interleaved(&mut self, stack: Val, result: Val, depth: usize) -> Option<Vec<Column>> {
        let stacking = stack.producer()?;
        let layers = match stacking.op {
            Concat if is_last_axis(stack, stacking.attrs.get(key::axis)?) => Vec::from_iter(stacking.operands()),
            Tile | Expand => vec![stacking.x(); width(stack)?],
            _ => return None,
        };
        let rows = result.shape().ok()?.split_last()?.1.to_vec();
        let unstacked = |layer: Val<'_>| {
            let source = layer.producer().filter(|node| node.op.is(RESHAPES) && width(layer) == Some(1))?.x();
            let shape = source.shape().ok()?;
            (shape.split_last()?.1 == rows && layer.shape().ok()?.starts_with(&shape)).then_some(source.id())
        };
        let sources = layers.into_iter().map(unstacked).collect::<Option<Vec<_>>>()?;
        let layers = self.of_each(sources.into_iter().map(|id| stack.graph().val(id)), depth)?;
        Some(Vec::from_iter((0..layers.first()?.len()).flat_map(|at| layers.iter().map(move |layer| layer[at]))))
    }

    /// For a node that treats all columns alike.
    fn column_by_column(&mut self, node: &NodeRef, result: Val, depth: usize) -> Option<Vec<Column>> {
        let x = node.operands().next()?;
        let is_elsewhere = |axis: i64| !is_last_axis(x, axis);
        let applies = match node.op {
            Concat | Split | Gather => is_elsewhere(node.attrs.get(key::axis)?),
            Slice => node.view::<Slice>()?.axes().as_ints()?.into_iter().all(is_elsewhere),
            Transpose => !is_elsewhere(*node.view::<Transpose>()?.perm().last()?),
            Expand => width(x) == width(result),
            Tile => true,
            op if op.is(RESHAPES) => width(x) == width(result),
            op => op.is(ELEMENTWISE),
        };
        let data_count = if node.op.is(ELEMENTWISE) || node.op == Concat { node.inputs.len() } else { 1 };
        let mut operands = Vec::new();
        for (position, operand) in node.operands().enumerate().filter(|_| applies) {
            let has_columns = position < data_count && operand.rank().ok()? > 0;
            operands.push(if has_columns { self.within(operand, depth)? } else { vec![number(operand.id())] });
        }
        let which_result = node.outputs.iter().position(|&output| output == result.id());
        let attrs = format!("{:?}", node.attrs);
        let column = |at: usize| {
            let read = Vec::from_iter(operands.iter().map(|columns| columns[at % columns.len()]));
            number((node.op, &attrs, which_result, read))
        };
        applies.then_some(Vec::from_iter((0..width(result)?).map(column)))
    }
}
