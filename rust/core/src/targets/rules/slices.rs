//! Slices and joins that trip a runtime.

use std::collections::{HashMap, HashSet};

use crate::ir::limits;
use crate::ir::sizes::is_size;
use crate::rewrite::prelude::*;

/// Keeps the end of a backward slice under the largest int32.
pub fn bound_backward_slice(slice: Slice) -> Planned {
    const LAST: i64 = i32::MAX as i64 - 1;
    let steps = slice.steps().ok_or(Skip("the slice goes forwards"))?;
    let is_safe = |(&step, end): (&Extent, &Extent)| {
        slice.g.symbols().is_size(step) || end.known().is_some_and(|end| end <= LAST)
    };
    let known = steps.contents().zip(slice.ends().contents());
    require(!known.is_some_and(|(steps, ends)| steps.iter().zip(ends.iter()).all(is_safe)), "no backward end is huge")?;
    plan(move || {
        let ends = slice.ends().elements()?.into_iter().zip(steps.elements()?);
        let ends =
            slice.g.sizes(&Vec::from_iter(ends.map(|(end, step)| if is_size(step) { end } else { end.min(LAST) })));
        Ok(slice.rebuild([slice.x(), slice.starts(), ends, slice.axes(), steps]).typed([slice.result().ty()]).emit())
    })
}

/// Flips each axis that is sliced backwards, and then slices it forwards.
pub fn slice_after_flip(slice: Slice) -> Planned {
    let known = slice.steps().and_then(Val::as_ints).zip(slice.axes().as_ints());
    let (steps, axes) = known.ok_or(Skip("the slice has no known steps"))?;
    let backward = Vec::from_iter((0..steps.len()).filter(|&at| steps[at] < 0));
    let bounds = slice.starts().as_ints().zip(slice.ends().as_ints());
    let is_flip = |&at: &usize| {
        bounds.as_ref().is_some_and(|(starts, ends)| steps[at] == -1 && starts[at] == -1 && ends[at] <= -i64::MAX)
    };
    require(!backward.iter().all(is_flip), "each backward axis is only flipped")?;
    plan(move || {
        let mut x = slice.x();
        let mut starts = slice.starts().elements()?;
        let mut ends = slice.ends().elements()?;
        let mirrored = |position| Dim::Known(-1) - position;
        for at in backward {
            // A backward slice that starts before the first element still takes that one.
            starts[at] = mirrored(starts[at]).min(x.dim(axes[at])? - 1);
            ends[at] = mirrored(ends[at]);
            x = x.flip(&[axes[at]]);
        }
        let steps = Vec::from_iter(steps.iter().map(|step| Dim::Known(step.saturating_abs())));
        Ok(x.slice_axes(&axes, &starts, &ends, &steps).assume_shape(slice.result().shape()?))
    })
}

/// Replaces a start before the first element by 0.
pub fn start_within_axis(slice: Slice) -> Planned {
    let known = slice.starts().as_ints().zip(slice.axes().as_ints()).filter(|_| slice.steps().is_none());
    let (starts, axes) = known.ok_or(Skip("no start is known to lie before the first element"))?;
    let is_early = |start: i64, axis| slice.x().known_size(axis).is_ok_and(|size| start < -size);
    let within =
        Vec::from_iter(starts.iter().zip(axes).map(|(&start, axis)| if is_early(start, axis) { 0 } else { start }));
    require(within != starts, "no start is known to lie before the first element")?;
    plan(move || Ok(slice.rebuild([slice.x(), slice.g.ints(&within), slice.ends(), slice.axes()]).emit()))
}

/// Joins each part once, and picks the repeats from that.
pub fn join_distinct_parts(concat: Concat) -> Planned {
    let mut met = HashSet::new();
    let (distinct, repeats): (Vec<_>, Vec<_>) = concat.operands().partition(|part| met.insert(part.id()));
    let is_reshaped = |part: &Val| part.producer().is_some_and(|producer| producer.op.is(RESHAPES));
    require(repeats.iter().any(is_reshaped), "no reshaped part is joined twice")?;
    plan(move || {
        let g = concat.g;
        let axis = concat.axis();
        limits::within(concat.result().known_size(axis)?, limits::GENERATED_ELEMENTS, "the length of a join")?;
        let mut spans = HashMap::new();
        let mut end = 0;
        for part in &distinct {
            let start = end;
            end += part.known_size(axis)?;
            spans.insert(part.id(), start..end);
        }
        let picks = Vec::from_iter(concat.operands().flat_map(|part| spans[&part.id()].clone()));
        Ok(g.concat(&distinct, axis).gather(axis, g.ints(&picks)))
    })
}
