//! Searches in sorted rows, without a loop and without comparing every value with every element.

use crate::lower::prelude::*;

/// Up to this length, one comparison with the whole row is the quickest search.
const LONGEST_COMPARED_WHOLE: i64 = 64;
/// Each round compares a value with about this root of a row's length many elements.
const ROUNDS: usize = 4;

/// For each value, how many elements at the start of its row it passes. The rows are sorted along the last axis, and one
/// row serves all values. `passes` gets elements and values, which broadcast.
pub fn count_passed<'g>(
    rows: Val<'g>,
    values: Val<'g>,
    passes: impl Fn(Val<'g>, Val<'g>) -> Val<'g>,
) -> Result<Val<'g>> {
    let g = rows.graph();
    let length = rows.dim(-1)?;
    let last = values.rank()? as i64;
    let sought = values.unsqueeze(&[last]);
    let count = |is_passed: Val<'g>| is_passed.cast(DType::I32).reduce(ReduceSum, &[last], true).cast(DType::I64);
    if length.known().is_some_and(|length| length <= LONGEST_COMPARED_WHOLE) {
        let elements = if rows.rank()? > 1 { rows.unsqueeze(&[-2]) } else { rows };
        return Ok(count(passes(elements, sought)).squeeze(&[last]));
    }
    // After one more element, the n-th of a row has the index n, and empty rows have something to read.
    let elements = g.concat(&[g.vector(rows.dtype(), &[0.0]), rows.reshape_to(&[Dim::product(&rows.dims()?)])], 0);
    let batch = &rows.dims()?[..rows.rank()? - 1];
    let starts = g.positions(Dim::product(batch)) * length.scalar(g);
    let starts = if batch.is_empty() { g.int(0) } else { starts.reshape_to(batch).unsqueeze(&[-2, -1]) };

    let branches = Dim::from(length.scalar(g).cast(DType::F32).with(Pow, 1.0 / ROUNDS as f64) + 2.0);
    let steps = g.positions(branches - 1) + 1;
    let mut found = g.int(0);
    for rounds_left in (0..ROUNDS).rev() {
        let stride = Dim::product(&vec![branches; rounds_left]).scalar(g);
        let probes = found + steps * stride;
        let probed = elements.gather(0, starts + probes.min(length.scalar(g)));
        found = found + count(passes(probed, sought).and(probes.at_most(length.scalar(g)))) * stride;
    }
    Ok(found.squeeze(&[last]).assume_shape(values.shape()?))
}
