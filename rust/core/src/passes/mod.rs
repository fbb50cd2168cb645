//! Stage 3: tidying, which never changes an answer beyond rounding; and half precision, where it is asked for.
//!
//! Each pass has a check, which returns a plan or its reason to decline and cannot edit, and a rewrite.

mod channel_affine;
mod duplicates;
mod gemm;
mod half;
mod identities;
mod pads;
mod reshapes;
mod residual_norms;
#[cfg(test)]
mod tests;
mod transposes;
mod unused_results;

pub use half::to_half_precision;

use crate::graph::{Block, Change, Graph, NodeRef, Val};
use crate::options::Options;
use crate::problem::{Problems, Result};

/// Why a pass leaves a node alone.
#[derive(Debug, PartialEq)]
struct Skip(&'static str);

type Checked<T> = Result<T, Skip>;

fn require(holds: bool, reason: &'static str) -> Checked<()> {
    if holds { Ok(()) } else { Err(Skip(reason)) }
}

/// A round's new nodes are offered in the next. Real models settle in three.
const MOST_ROUNDS: usize = 8;

pub fn optimize(g: &Graph, body: &mut Block, options: &Options) -> Result<(), Problems> {
    for _ in 0..MOST_ROUNDS {
        options.check_cancelled()?;
        duplicates::merge(g, body)?;
        let has_dropped = unused_results::drop_all(g, body)?;
        if !g.rewrite(body, |node| Ok(tidy(node).map_or(Change::Keep, Change::from)))? && !has_dropped {
            break;
        }
    }
    // Half precision is for GPUs, which have a fused kernel of their own.
    if !options.fp16 {
        residual_norms::keep_apart(g, body)?;
    }
    Ok(())
}

fn tidy<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    macro_rules! first_of {
        ($($check:path => $rewrite:path),+) => { None$(.or_else(|| $check(node).ok().map($rewrite)))+ };
    }
    if node.outputs.len() != 1 || node.input(0).is_none() {
        return None;
    }
    first_of!(
        identities::check => std::convert::identity,
        identities::check_slices => identities::join_slices,
        transposes::check_pair => transposes::join,
        transposes::check_sink => transposes::sink,
        pads::check_wrapped => pads::unwrap,
        pads::check_fold => pads::fold,
        reshapes::check => reshapes::rewrite,
        channel_affine::check => channel_affine::fold,
        gemm::check => gemm::fuse
    )
}
