//! Gathers for a runtime that reads some indices wrongly.

use crate::rewrite::prelude::*;

/// Adds the size of their axis to negative indices.
pub fn indices_from_front<'g>(node: NodeRef<'g>) -> Planned<'g> {
    let g = node.g;
    let x = node.x();
    let mut operands = node.args();
    let indices = node.operand_named("indices").ok_or(Skip("no index can be negative"))?;
    require(may_be_negative(indices), "no index can be negative")?;
    plan(move || {
        let sizes = match node.attrs.get(key::axis) {
            Some(axis) => x.dim(axis)?.scalar(g),
            None => g.sizes(x.dims()?.get(..indices.known_size(-1)? as usize).unwrap_or_default()),
        };
        operands[1] = Some(indices.from_front(sizes.cast(indices.dtype())));
        Ok(node.rebuild(operands).emit())
    })
}

fn may_be_negative(indices: Val) -> bool {
    !indices.ancestors(|op| op.is(MOVES) || op == Cast).take(REACH).any(|source| {
        let is_position = |maker: NodeRef| {
            matches!(maker.op, NonZero | NonMaxSuppression | ArgMax | ArgMin | Abs)
                || (maker.op == TopK && source != maker.result())
        };
        source.as_ints().is_some_and(|known| known.iter().all(|&index| index >= 0))
            || source.producer().is_some_and(is_position)
    })
}

/// Crops the data of a `GatherElements` to its indices.
///
/// ONNX lets the indices be smaller than the data on the other axes too.
pub fn crop_to_indices<'g>(gather: GatherElements<'g>) -> Planned<'g> {
    let x = gather.x();
    let indices = gather.indices();
    let is_cut = |&axis: &i64| {
        x.axis(axis).ok() != x.axis(gather.axis()).ok() && x.extent(axis).ok() != indices.extent(axis).ok()
    };
    let axes = Vec::from_iter((0..x.rank().unwrap_or(0) as i64).filter(is_cut));
    require(!axes.is_empty(), "the indices span the other axes")?;
    plan(move || {
        // A runtime may drop a `Slice` here as needless, and then fail without it.
        let crop = |x: Val<'g>, &axis: &i64| indices.dim(axis).map(|size| x.gather(axis, gather.g.positions(size)));
        let cropped = axes.iter().try_fold(x, crop)?;
        Ok(gather.rebuild_on(cropped).emit())
    })
}

/// Takes runs of neighbouring positions by slices, and joins them.
pub fn gather_by_slices(gather: Gather) -> Planned {
    const MOST_RUNS: usize = 64;
    let x = gather.x();
    let axis = gather.axis();
    let indices = gather.indices().as_ints().filter(|_| gather.indices().rank().ok() == Some(1));
    let (indices, size) = indices.zip(x.known_size(axis).ok()).ok_or(Skip("the indices are no constant vector"))?;
    let runs =
        indices.chunk_by(|a, b| a + 1 == *b && *b != 0).map(|run| (run[0].rem_euclid(size.max(1)), run.len() as i64));
    let runs: Vec<_> = runs.collect();
    require((1..=MOST_RUNS).contains(&runs.len()), "there would be too many slices")?;
    plan(move || {
        Ok(gather
            .g
            .concat(&Vec::from_iter(runs.iter().map(|&(start, count)| x.slice(axis, start, start + count))), axis))
    })
}

/// Picks a matrix's column by a slice and a reshape.
pub fn pick_column_by_slice(gather: Gather) -> Planned {
    let x = gather.x();
    let index = gather.indices().as_int().filter(|_| gather.indices().rank().ok() == Some(0));
    let is_column = x.rank().ok() == Some(2) && x.axis(gather.axis()).ok() == Some(1);
    let index = index.filter(|_| is_column).ok_or(Skip("not one column of a matrix"))?;
    plan(move || Ok(x.slice(1, index, if index == -1 { i64::MAX } else { index + 1 }).reshape(&[-1])))
}
