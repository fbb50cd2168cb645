//! For accelerators and small runtimes: floats only, and few axes.

use std::f64::consts::LOG2_E;

use crate::rewrite::prelude::*;

/// The usual split into query, key and value has five axes. Each part alone has four.
pub fn split_before_heads(pick: Gather) -> Planned {
    let found = || {
        let transpose = pick.x().made_by::<Transpose>()?;
        let (index, axis) = (
            pick.indices().as_int().filter(|_| pick.indices().rank().ok() == Some(0))?,
            pick.x().axis(pick.axis()).ok()?,
        );
        let reshape = transpose.x().made_by::<Reshape>().filter(|_| transpose.perm()[axis] == 2)?;
        let (from, to) = (reshape.x().ty().shape?, reshape.result().ty().shape?);
        let (&[batch, tokens, _], &[_, _, Extent::Known(parts), Extent::Known(heads), Extent::Known(width)]) =
            (&*from, &*to)
        else {
            return None;
        };
        (to[..2] == [batch, tokens]).then_some((
            reshape.x(),
            transpose.perm(),
            index.rem_euclid(parts.max(1)),
            heads,
            width,
        ))
    };
    let (x, order, part, heads, width) = found().ok_or(Skip("not one part of a projection to heads"))?;
    plan(move || {
        let order = Vec::from_iter(
            order.into_iter().filter(|&axis| axis != 2).map(|axis| if axis > 2 { axis - 1 } else { axis }),
        );
        let own = x.slice(2, part * heads * width, (part + 1) * heads * width);
        let stated = |axis| x.known_size(axis).unwrap_or(0);
        Ok(own.reshape(&[stated(0), stated(1), heads, width]).transpose(&order))
    })
}

/// Finds the first extreme by arithmetic in floats. No layer casts, so the label becomes an integer as a power of the
/// integer 2, which a reader without integers computes in floats. A small excess keeps that from falling short.
pub fn labels_by_arithmetic(node: ArgExtreme) -> Planned {
    const MOST: i64 = 1 << 15;
    let (g, x, axis) = (node.g, node.x(), node.axis());
    let count = x.known_size(axis).ok().filter(|&count| count <= MOST && x.dtype().is_float());
    let count = count.ok_or(Skip("the scores are not a known, modest number of floats"))?;
    plan(move || {
        let gaps = if node.op == ArgMax {
            x.reduce(ReduceMax, &[axis], true) - x
        } else {
            x - x.reduce(ReduceMin, &[axis], true)
        };
        let excess = count as f64 / (4 * MOST) as f64;
        let ranks = g.generate(x.dtype(), &[count], |at| (at + 1) as f64 + excess).along_axis_of(x, axis)?;
        let first = (gaps.clip(0.0, 1.0).apply(Ceil) * count + ranks).reduce(ReduceMin, &[axis], node.keepdims());
        Ok(label(first.apply(Log) * LOG2_E, DType::I64))
    })
}

fn label(exponent: Val, dtype: DType) -> Val {
    exponent.graph().scalar(dtype, 2.0).with(Pow, exponent) - 1
}

/// Such a label takes the type that it is cast to.
pub fn retype_labels(cast: Cast) -> Planned {
    let power =
        cast.x().made_by::<Sub>().filter(|sub| sub.b().as_int() == Some(1)).and_then(|sub| sub.a().made_by::<Pow>());
    let power = power
        .filter(|power| power.a().as_int() == Some(2) && power.b().dtype().is_float() && cast.to() == Some(DType::I32));
    let exponent = power.ok_or(Skip("not a label that is cast to int32"))?.b();
    plan(move || Ok(label(exponent, DType::I32)))
}

/// Takes runs of neighbouring positions by slices, and joins them.
pub fn gather_by_slices(gather: Gather) -> Planned {
    const MOST_RUNS: usize = 64;
    let (x, axis) = (gather.x(), gather.axis());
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

/// Leaves only the batch axis, by way of a reshape.
pub fn pick_column_by_slice(gather: Gather) -> Planned {
    let x = gather.x();
    let index = gather.indices().as_int().filter(|_| gather.indices().rank().ok() == Some(0));
    let is_column = x.rank().ok() == Some(2) && x.axis(gather.axis()).ok() == Some(1);
    let index = index.filter(|_| is_column).ok_or(Skip("not one column of a matrix"))?;
    plan(move || Ok(x.slice(1, index, if index == -1 { i64::MAX } else { index + 1 }).reshape(&[-1])))
}

/// Zeroes what falls under a threshold, as `yolo_box` does.
pub fn zero_by_product(choice: Where) -> Planned {
    let is_zeroed = |less: &Less| less.a().dtype() == choice.result().dtype() && choice.then().as_float() == Some(0.0);
    let less = choice.condition().made_by::<Less>().filter(|less| is_zeroed(less) && less.a().dtype().is_float());
    let less = less.ok_or(Skip("not zero where one float is less than another"))?;
    plan(move || Ok(choice.otherwise() * (1.0 - (less.b() - less.a()).clip(0.0, 1.0).apply(Ceil))))
}

/// For floats that are cast to integers, perhaps picked from, and cast back.
pub fn truncate_in_floats(back: Cast) -> Planned {
    let picked = back.x().made_by::<Gather>();
    let there = picked.as_ref().map_or(back.x(), |gather| gather.x()).made_by::<Cast>();
    let is_round_trip = |there: &Cast| there.x().dtype() == back.result().dtype() && there.x().dtype().is_float();
    let there = there.filter(|there| is_round_trip(there) && matches!(back.x().dtype(), DType::I32 | DType::I64));
    let x = there.ok_or(Skip("not floats that went through integers"))?.x();
    plan(move || {
        // Such a reader's quotient may fall just short of the whole number that it should be.
        let x = x + (x * f64::from(2.0 * f32::EPSILON)).clip(-0.01, 0.01);
        let whole = x.apply(Relu).apply(Floor) - (-x).apply(Relu).apply(Floor);
        Ok(picked.map_or(whole, |gather| gather.rebuild_on(whole).emit()))
    })
}
