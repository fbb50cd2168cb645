//! Ops on a value whose rank depends on the path taken, such as a sum that starts as `zeros([1])` and grows round a loop.
//! Paddle records one of its ranks. The op is lowered for each, and an `If` chooses.

use super::Item;
use crate::ir::ops::*;
use crate::ir::{Block, Graph, Val};
use crate::problem::{Code, Result};

type Lower<'g, 'l> = &'l mut dyn FnMut(&[Item<'g>]) -> Result<Vec<Item<'g>>>;

pub fn at_each_rank<'g>(g: &'g Graph, operands: &[Item<'g>], lower: Lower<'g, '_>) -> Result<Vec<Item<'g>>> {
    let undecided = |val: Val<'g>| Some((val, val.ty().ranks.listed().filter(|ranks| ranks.len() > 1)?));
    let Some((x, ranks)) = tensors(operands).into_iter().find_map(undecided) else { return lower(operands) };
    let (nodes, unranked) = g.capture(|| checked(g, lower(operands)));
    if unranked.is_ok_and(|results| nodes.is_empty() || matches!(results[..], [Item::Array(_)])) {
        // The op only passes the value on.
        return lower(operands);
    }
    let mut at_rank = |rank: usize| {
        let ranked = x.assume_rank(rank);
        checked(g, at_each_rank(g, &mapped(operands, &mut |val| if val == x { ranked } else { val }), lower))
    };
    // With a rank that does not suit the op, Paddle stops too.
    let suits = |&rank: &usize| !g.capture(|| at_rank(rank)).1.is_err_and(|problem| problem.code == Code::BadShape);
    let suitable = Vec::from_iter(ranks.iter().copied().filter(suits));
    choose(x, if suitable.is_empty() { &ranks[..1] } else { &suitable }, &mut at_rank)
}

fn checked<T>(g: &Graph, lowered: Result<T>) -> Result<T> {
    g.take_problem().map_or(lowered, Err)
}

fn choose<'g>(
    x: Val<'g>,
    ranks: &[usize],
    at_rank: &mut dyn FnMut(usize) -> Result<Vec<Item<'g>>>,
) -> Result<Vec<Item<'g>>> {
    let (g, (first, others)) = (x.graph(), ranks.split_at(1));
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
    let ((lowest, results), (higher, _)) = (block(first)?, block(others)?);
    // Before opset 13, ONNX takes a result's rank from the first branch if the second states none.
    let mut chosen = g.if_node(x.shape_tensor().apply(Size).greater(first[0] as i64), higher, lowest)?.into_iter();
    Ok(mapped(&results, &mut |val| chosen.next().unwrap_or(val)))
}

fn tensors<'g>(items: &[Item<'g>]) -> Vec<Val<'g>> {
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
