//! An `Einsum` as transposes, products and sums.

use crate::rewrite::prelude::*;

/// A tensor, with a letter for each axis.
type Term<'g> = (Val<'g>, Vec<char>);

/// Writes an `Einsum` as transposes, products and sums.
pub fn decompose_einsum(node: Einsum) -> Planned {
    plan(move || {
        let equation = node.equation();
        let (given, wanted) = equation.split_once("->").unwrap_or((&equation, ""));
        let given: Vec<&str> = given.split(',').collect();
        let wanted: Vec<char> = wanted.chars().collect();
        let mut joined = None;
        for (at, (operand, letters)) in node.operands().zip(&given).enumerate() {
            let kept: Vec<char> = given[at + 1..].concat().chars().chain(wanted.iter().copied()).collect();
            let term = diagonal((operand, letters.chars().collect()))?;
            joined = Some(joined.map_or(Ok(summed(term.clone(), &kept)), |earlier| product(earlier, term, &kept))?);
        }
        Ok(ordered(&joined.unwrap_or((node.x(), Vec::new())), &wanted).assume_shape(node.result().shape()?))
    })
}

/// Where a letter repeats, keeps the elements at equal positions.
fn diagonal((mut x, mut letters): Term) -> Result<Term> {
    let repeat = |letters: &[char]| {
        (1..letters.len()).find_map(|b| Some((letters[..b].iter().position(|&other| other == letters[b])?, b)))
    };
    while let Some((first, second)) = repeat(&letters) {
        let positions = x.graph().positions(x.dim(first as i64)?);
        let is_hit = positions.along_axis_of(x, first as i64)?.equal(positions.along_axis_of(x, second as i64)?);
        x = is_hit.select(x, 0).reduce(ReduceSum, &[second as i64], false);
        letters.remove(second);
    }
    Ok((x, letters))
}

fn summed<'g>((x, letters): Term<'g>, kept: &[char]) -> Term<'g> {
    let axes: Vec<i64> =
        (0..).zip(&letters).filter(|(_, letter)| !kept.contains(letter)).map(|(axis, _)| axis).collect();
    (x.reduce(ReduceSum, &axes, false), letters.into_iter().filter(|letter| kept.contains(letter)).collect())
}

fn ordered<'g>((x, letters): &Term<'g>, order: &[char]) -> Val<'g> {
    let axes = order.iter().filter_map(|letter| letters.iter().position(|other| other == letter));
    x.transpose(&Vec::from_iter(axes.map(|axis| axis as i64)))
}

/// A size of 1 takes the other term's size for that letter.
fn broadcast<'g>((x, letters): &Term<'g>, (other, other_letters): &Term<'g>) -> Result<Term<'g>> {
    let mut sizes = vec![Dim::Known(1); letters.len()];
    for (axis, letter) in letters.iter().enumerate() {
        let Some(other_axis) = other_letters.iter().position(|other_letter| other_letter == letter) else { continue };
        let size = x.extent(axis as i64)?;
        if size.known().is_none_or(|size| size == 1) && size != other.extent(other_axis as i64)? {
            sizes[axis] = other.dim(other_axis as i64)?;
        }
    }
    let stays = sizes.iter().all(|size| size.known() == Some(1));
    Ok((if stays { *x } else { x.expand(x.graph().sizes(&sizes)) }, letters.clone()))
}

/// One batched product of matrices.
fn product<'g>(a: Term<'g>, b: Term<'g>, kept: &[char]) -> Result<Term<'g>> {
    let kept_in_b = [kept, &a.1].concat();
    let a = summed(a, &[kept, &b.1].concat());
    let b = summed(b, &kept_in_b);
    let (shared, rows): (Vec<char>, Vec<char>) = a.1.iter().partition(|letter| b.1.contains(letter));
    let (batch, inner): (Vec<char>, Vec<char>) = shared.iter().partition(|letter| kept.contains(letter));
    let columns: Vec<char> = b.1.iter().copied().filter(|letter| !shared.contains(letter)).collect();
    let left = ordered(&broadcast(&a, &b)?, &[&batch[..], &rows, &inner].concat());
    let right = ordered(&broadcast(&b, &a)?, &[&batch[..], &inner, &columns].concat());
    let left_dims = left.dims()?;
    let right_dims = right.dims()?;
    let (outer, inner_dims) = left_dims.split_at(batch.len() + rows.len());
    let column_dims = &right_dims[batch.len() + inner.len()..];
    let [count, height, depth, width] =
        [&outer[..batch.len()], &outer[batch.len()..], inner_dims, column_dims].map(Dim::product);
    let flat = left.reshape_to(&[count, height, depth]).matmul(right.reshape_to(&[count, depth, width]));
    Ok((flat.reshape_to(&[outer, column_dims].concat()), [batch, rows, columns].concat()))
}
