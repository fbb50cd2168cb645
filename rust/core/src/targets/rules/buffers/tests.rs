//! Snapshots of small loops. `tests/passes/test_decoders.py` compares whole decoders with Paddle.

use crate::ir::ops::*;
use crate::ir::{Block, Graph, Val};
use crate::legalize::Runtime;
use crate::rewrite::testing::*;
use crate::targets::{SUBSTITUTIONS, Target};

fn runtime(_: &Graph, _: &mut Block, opset: u32) -> Runtime {
    Target::named("tensorrt").unwrap().runtime(opset).unwrap()
}

/// Appends what `step` makes of the sequence, for some rounds.
fn appending<'g>(g: &'g Graph, count: i64, step: fn(Val<'g>) -> Val<'g>) -> Vec<Val<'g>> {
    let body = |_, all: &[Val<'g>]| Ok((None, vec![g.concat(&[all[0], step(all[0])], 1)]));
    g.repeat(Some(g.int(count)), None, &[input(g, &[-1, 1])], body).unwrap()
}

fn total(x: Val) -> Val {
    x.reduce(ReduceSum, &[1], true)
}

/// Appends the sum so far, while `goes_on` holds for the sequence.
fn summing<'g>(g: &'g Graph, goes_on: fn(Val<'g>) -> Val<'g>) -> Vec<Val<'g>> {
    let body = |_, all: &[Val<'g>]| {
        let longer = g.concat(&[all[0], all[0].reduce(ReduceSum, &[0], true)], 0);
        Ok((Some(goes_on(longer)), vec![longer]))
    };
    g.repeat(None, None, &[input(g, &[2])], body).unwrap()
}

fn sums_of_prefixes<'g>(g: &'g Graph) -> Vec<Val<'g>> {
    let rows = input(g, &[2, 4]);
    let body = |round: Val<'g>, sum: &[Val<'g>]| Ok((None, vec![total(rows.slice(1, 0, round + 1)) + sum[0]]));
    g.repeat(Some(g.int(4)), None, &[input(g, &[2, 1])], body).unwrap()
}

/// Appends what `step` gives in the rounds in which the sum is small.
fn appending_at_times<'g>(g: &'g Graph, step: fn(Val<'g>, Val<'g>) -> Val<'g>) -> Vec<Val<'g>> {
    let body = |round, all: &[Val<'g>]| {
        let longer = || Ok(vec![g.concat(&[all[0], step(all[0], round)], 1)]);
        Ok((None, g.branch(total(all[0]).less(1.0), longer, || Ok(all.to_vec()))?))
    };
    g.repeat(Some(g.int(3)), None, &[input(g, &[1, 1])], body).unwrap()
}

fn placeholder_for_a_batch(g: &Graph) -> Vec<Val<'_>> {
    let batch = input(g, &[-1]);
    g.repeat(Some(g.int(3)), None, &[input(g, &[1])], |_, old| Ok((None, vec![batch * old[0].pick(0, 0)]))).unwrap()
}

snapshots! {
    SUBSTITUTIONS, runtime;

    carry_fixed_buffers {
        counted: |g| appending(g, 3, |all| total(all.softmax(1) * all));
        up_to_a_length: |g| summing(g, |all| all.shape_tensor().less(6));
        in_a_branch: |g| appending_at_times(g, |all, _| total(all) + 1.0);
        in_a_branch_that_may_fail: |g| appending_at_times(g, |all, round| weight(all.graph(), &[3, 1, 1]).gather(0, round));
        prefixes: sums_of_prefixes;
        settled_by_the_first_round: placeholder_for_a_batch;
        fixed: |g| g.repeat(Some(g.int(3)), None, &[input(g, &[4])], |_, x| Ok((None, vec![x[0] * 2.0]))).unwrap() => "no size depends on the round";
        nested: |g| either(|| appending(g, 3, total), || vec![input(g, &[-1, 1])], g) => "it is nested, or carries what is no tensor of a known rank";
        endless: |g| summing(g, |all| all.pick(0, -1).less(100.0)) => "the rounds have no known bound";
        long: |g| appending(g, 1 << 20, total) => "the buffers would be too long";
        twice_as_long: |g| appending(g, 3, |all| all) => "the target needs a loop of fixed shapes, and in this one a size has no known bound";
        sorted: |g| appending(g, 3, |all| all.graph().node(TopK, [all, all.graph().ints(&[1])]).axis(1).emit_all(2)[0]) => "the target needs a loop of fixed shapes, and in this one `TopK` cannot work on padded values";
    }
}
