//! Ops on a value whose rank depends on the inputs: a sum that starts as `zeros([1])` and grows round a loop, or what
//! is left when an unknown size is squeezed. Paddle records one of its ranks. The op is lowered for each, and an `If`
//! chooses.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Item;
use crate::ir::ops::*;
use crate::ir::{Block, Dim, Extent, Graph, Ranks, Type, Val, ValueId};
use crate::problem::{Code, Result};

type Lower<'g, 'l> = &'l mut dyn FnMut(&[Item<'g>]) -> Result<Vec<Item<'g>>>;

/// The sizes that are known at one rank.
type KnownSizes = Vec<Option<i64>>;

/// A `squeeze`, by the index of its op, and the depth of the block that has its result.
type Origin = (usize, usize);

/// What one walk over the graph knows of the values whose rank varies.
#[derive(Default)]
pub struct VaryingRanks<'g> {
    /// The squeezes that an earlier walk has found to be of sizes of 1.
    certain: FxHashSet<usize>,
    found: RefCell<Found<'g>>,
}

#[derive(Default)]
struct Found<'g> {
    /// The squeezes that were lowered so that they may keep an axis.
    open: Vec<usize>,
    /// Those of them after which some op stops unless they drop every axis.
    decided: Vec<usize>,
    origins: FxHashMap<ValueId, Vec<Origin>>,
    shapes: FxHashMap<ValueId, Vec<KnownSizes>>,
    /// For the result of a squeeze: its operand, and the axes that it may drop.
    sources: FxHashMap<ValueId, (Val<'g>, Vec<i64>)>,
    /// The result of a squeeze, by the vector of its sizes.
    squeezed_to: FxHashMap<ValueId, Val<'g>>,
}

impl<'g> VaryingRanks<'g> {
    pub fn new(certain: FxHashSet<usize>) -> Self {
        VaryingRanks { certain, found: RefCell::default() }
    }

    pub fn must_drop_its_axes(&self, squeeze: usize) -> bool {
        self.certain.contains(&squeeze)
    }

    pub fn open_squeezes(&self) -> Vec<usize> {
        self.found.borrow().open.clone()
    }

    pub fn decided_squeezes(&self) -> Vec<usize> {
        self.found.borrow().decided.clone()
    }

    /// Drops those of the `axes` whose size turns out to be 1.
    pub fn squeeze(&self, index: usize, x: Val<'g>, axes: Vec<i64>) -> Result<Val<'g>> {
        let g = x.graph();
        let entry = |(axis, dim): (i64, Dim<'g>)| {
            let size = dim.vector(g);
            if axes.contains(&axis) { size.slice(0, size.equal(1), 1) } else { size }
        };
        let target = g.concat(&Vec::from_iter((0..).zip(x.dims()?).map(entry)), 0);
        let ty = Type { ranks: Ranks::down_from(x.rank()?, axes.len()), ..Type::unranked(x.dtype()) };
        let squeezed = g.node(Reshape, [x, target]).allowzero(true).typed([ty]).emit();

        let mut shapes = vec![KnownSizes::new()];
        for (axis, size) in (0..).zip(x.shape()?.iter()) {
            let without = if axes.contains(&axis) { shapes.clone() } else { Vec::new() };
            shapes.iter_mut().for_each(|shape| shape.push(size.known()));
            shapes = one_for_each_rank(shapes.into_iter().chain(without));
        }
        let mut found = self.found.borrow_mut();
        found.open.push(index);
        found.shapes.insert(squeezed.id(), shapes);
        found.sources.insert(squeezed.id(), (x, axes));
        found.squeezed_to.insert(target.id(), squeezed);
        Ok(squeezed)
    }

    /// Lowers an op that has no blocks.
    pub fn at_each_rank(&self, g: &'g Graph, operands: &[Item<'g>], lower: Lower<'g, '_>) -> Result<Vec<Item<'g>>> {
        self.at_ranks(g, g.depth(), operands, lower)
    }

    /// Runs `lower`, and notes the squeezes on which the ranks of its results depend.
    pub fn following_origins(
        &self,
        g: &'g Graph,
        operands: &[Item<'g>],
        lower: impl FnOnce() -> Result<Vec<Item<'g>>>,
    ) -> Result<Vec<Item<'g>>> {
        let earlier = self.found.borrow().open.len();
        let results = lower()?;
        let mut found = self.found.borrow_mut();
        if found.open.is_empty() {
            return Ok(results);
        }
        let mut origins = Vec::from_iter(found.open[earlier..].iter().map(|&index| (index, g.depth())));
        origins.extend(tensors(operands).iter().filter_map(|val| found.origins.get(&val.id())).flatten());
        origins.sort_by_key(|&(index, _)| index);
        origins.dedup();
        for result in tensors(&results).into_iter().filter(|result| result.rank().is_err()) {
            found.origins.entry(result.id()).or_insert_with(|| origins.clone());
        }
        Ok(results)
    }

    fn at_ranks(
        &self,
        g: &'g Graph,
        depth: usize,
        operands: &[Item<'g>],
        lower: Lower<'g, '_>,
    ) -> Result<Vec<Item<'g>>> {
        let undecided = |val: Val<'g>| {
            let x = self.measured_by(val).unwrap_or(val);
            Some((x, x.ty().ranks.listed().filter(|ranks| ranks.len() > 1)?))
        };
        let Some((x, ranks)) = tensors(operands).into_iter().find_map(undecided) else { return lower(operands) };
        let (nodes, unranked) = g.capture(|| checked(g, lower(operands)));
        let mut reads_varying = false;
        g.walk(&Block { nodes, ..Block::default() }, &mut |node| {
            reads_varying |= node.inputs.iter().flatten().any(|&input| g.val(input).rank().is_err());
        });
        let keeps_ranks = |results: &[Item]| tensors(results).iter().all(|val| val.ty().ranks != Ranks::ANY);
        if unranked
            .is_ok_and(|results| !reads_varying && keeps_ranks(&results) || matches!(results[..], [Item::Array(_)]))
        {
            // The op only passes the value on, or reads its shape.
            return lower(operands);
        }
        let mut at_rank = |rank: usize| {
            let ranked = self.with_rank(x, rank);
            let operands = mapped(operands, &mut |val| match self.measured_by(val) {
                Some(measured) if measured == x => ranked.shape_tensor().cast(val.dtype()),
                _ if val == x => ranked,
                _ => val,
            });
            checked(g, self.at_ranks(g, depth, &operands, lower))
        };
        // With a rank that does not suit the op, Paddle stops too.
        let mut suitable = Vec::new();
        let mut result_types = Vec::new();
        for &rank in &ranks {
            match g.capture(|| at_rank(rank)).1 {
                Err(problem) if problem.code == Code::BadShape => continue,
                Err(_) => {}
                Ok(results) => result_types.push(Vec::from_iter(tensors(&results).into_iter().map(Val::ty))),
            }
            suitable.push(rank);
        }
        if suitable.iter().all(|&rank| rank == ranks[0]) {
            self.decide(x, depth);
            return at_rank(ranks[0]);
        }
        let results = choose(x, &suitable, &mut at_rank)?;
        self.note_shapes(&results, &result_types);
        Ok(results)
    }

    /// The tensor whose shape this is.
    fn measured_by(&self, val: Val<'g>) -> Option<Val<'g>> {
        let sizes = val.made_by::<Cast>().map_or(val, |cast| cast.x());
        let of_squeeze = || self.found.borrow().squeezed_to.get(&sizes.id()).copied();
        sizes.made_by::<Shape>().map(|shape| shape.x()).or_else(of_squeeze)
    }

    /// `x`, on a path where it has this rank.
    fn with_rank(&self, x: Val<'g>, rank: usize) -> Val<'g> {
        let found = self.found.borrow();
        if let Some((source, axes)) = found.sources.get(&x.id()) {
            match source.rank().map(|full| full - rank) {
                Ok(0) => return *source,
                Ok(dropped) if dropped == axes.len() => return source.squeeze(axes),
                _ => {}
            }
        }
        let known = found.shapes.get(&x.id()).into_iter().flatten().find(|shape| shape.len() == rank);
        let Some(known) = known else { return x.assume_rank(rank) };
        let extent = |size: &Option<i64>| size.map_or_else(|| x.graph().fresh_size(), Extent::Known);
        x.assume_shape(Vec::from_iter(known.iter().map(extent)))
    }

    /// An op at this depth takes `x` only at its lowest rank.
    fn decide(&self, x: Val<'g>, depth: usize) {
        let found = &mut *self.found.borrow_mut();
        let origins = found.origins.get(&x.id()).into_iter().flatten();
        found.decided.extend(origins.filter(|origin| origin.1 == depth).map(|&(index, _)| index));
    }

    /// `types` lists the types of the results once for each rank of the operand.
    fn note_shapes(&self, results: &[Item<'g>], types: &[Vec<Type>]) {
        for (position, result) in tensors(results).into_iter().enumerate().filter(|(_, val)| val.rank().is_err()) {
            let known = |types: &Vec<Type>| {
                Some(types.get(position)?.shape.as_ref()?.iter().map(|size| size.known()).collect())
            };
            if let Some(shapes) = types.iter().map(known).collect::<Option<Vec<KnownSizes>>>() {
                self.found.borrow_mut().shapes.entry(result.id()).or_insert(one_for_each_rank(shapes));
            }
        }
    }
}

/// Of the shapes of one rank, keeps the sizes on which they agree.
fn one_for_each_rank(shapes: impl IntoIterator<Item = KnownSizes>) -> Vec<KnownSizes> {
    let mut merged: Vec<KnownSizes> = Vec::new();
    for shape in shapes {
        match merged.iter_mut().find(|other| other.len() == shape.len()) {
            Some(other) => other.iter_mut().zip(shape).for_each(|(kept, size)| *kept = kept.filter(|_| *kept == size)),
            None => merged.push(shape),
        }
    }
    merged
}

fn checked<T>(g: &Graph, lowered: Result<T>) -> Result<T> {
    g.take_problem().map_or(lowered, Err)
}

fn choose<'g>(
    x: Val<'g>,
    ranks: &[usize],
    at_rank: &mut dyn FnMut(usize) -> Result<Vec<Item<'g>>>,
) -> Result<Vec<Item<'g>>> {
    let g = x.graph();
    let (first, others) = ranks.split_at(1);
    if others.is_empty() {
        return at_rank(first[0]);
    }
    let mut block = |ranks| {
        let (nodes, results) = g.capture(|| choose(x, ranks, at_rank));
        results.map(|results| {
            let outputs = tensors(&results).into_iter().map(Val::id).collect();
            (Block { inputs: Vec::new(), nodes, outputs }, results)
        })
    };
    let (lowest, results) = block(first)?;
    let (higher, _) = block(others)?;
    // Before opset 13, ONNX takes a result's rank from the first branch if the second states none.
    let mut chosen = g.if_node(x.shape_tensor().apply(Size).greater(first[0] as i64), higher, lowest)?.into_iter();
    Ok(mapped(&results, &mut |val| chosen.next().unwrap_or(val)))
}

pub fn tensors<'g>(items: &[Item<'g>]) -> Vec<Val<'g>> {
    let mut found = Vec::new();
    for item in items {
        match item {
            Item::Tensor(val) | Item::Complex(val) => found.push(*val),
            Item::List(members) => found.extend(tensors(members)),
            Item::Array(_) | Item::Absent => {}
        }
    }
    found
}

/// The items with another value for each of their [`tensors`].
fn mapped<'g>(items: &[Item<'g>], change: &mut dyn FnMut(Val<'g>) -> Val<'g>) -> Vec<Item<'g>> {
    let one = |item: &Item<'g>| match item {
        Item::Tensor(val) => Item::Tensor(change(*val)),
        Item::Complex(val) => Item::Complex(change(*val)),
        Item::List(members) => Item::List(mapped(members, change).into()),
        Item::Array(_) | Item::Absent => item.clone(),
    };
    items.iter().map(one).collect()
}
