//! Tensors of many axes, as where Swin cuts a map into windows, for a runtime that takes four beside the batch.

use crate::rewrite::prelude::*;

const MOST_AXES: usize = 5;

/// Writes a transpose of more than five axes as swaps of two neighbouring groups of axes, between reshapes.
pub fn transpose_in_steps(transpose: Transpose) -> Planned {
    let permutation = transpose.perm();
    require(permutation.len() > MOST_AXES, "it has five axes at most")?;
    let shape = transpose.x().ty().shape.unwrap_or_default();
    let size_of = |axis: i64| shape.get(axis as usize)?.known().or((axis == 0 && permutation[0] == 0).then_some(1));
    let sizes: Option<Vec<i64>> = (0..permutation.len() as i64).map(size_of).collect();
    let sizes = sizes.filter(|sizes| !sizes.contains(&0)).ok_or(Skip("a size beside the batch is unknown, or 0"))?;
    plan(move || {
        let elements = |axes: &[i64]| axes.iter().map(|&axis| sizes[axis as usize]).product::<i64>();
        let wanted = Vec::from_iter(permutation.iter().copied().filter(|&axis| sizes[axis as usize] > 1));
        let mut order = wanted.clone();
        order.sort_unstable();
        let mut x = transpose.x();
        while let Some(place) = (0..order.len()).find(|&place| order[place] != wanted[place]) {
            let start = order.iter().take_while(|&&axis| axis != wanted[place]).count();
            let end = start + order[start..].iter().zip(&wanted[place..]).take_while(|(a, b)| a == b).count();
            let groups = [&order[..place], &order[place..start], &order[start..end], &order[end..]].map(elements);
            x = x.reshape(&[&[-1], &groups[..]].concat()).transpose(&[0, 1, 3, 2, 4]);
            order[place..end].rotate_left(start - place);
        }
        let stated = |size: &Extent| size.known().unwrap_or(-1);
        Ok(x.reshape(&Vec::from_iter(transpose.result().shape()?.iter().map(stated))))
    })
}

/// Adds a stored mask to the windows of one image without the axis of images, which a reshape has only just split off.
pub fn mask_without_batch(sum: Add) -> Planned {
    let shape = sum.result().ty().shape.unwrap_or_default();
    let splits_batch = |x: Val| x.made_by::<Reshape>().is_some_and(|from| from.x().extent(0).ok() != x.extent(0).ok());
    let is_mask =
        |mask: Val| mask.is_stored() && mask.rank().ok() == Some(MOST_AXES) && mask.known_size(0).ok() == Some(1);
    let found = sum.each_order().find(|&[x, mask]| splits_batch(x) && x.ty() == sum.result().ty() && is_mask(mask));
    let is_one_image = shape.first().is_some_and(|images| images.known().is_none_or(|images| images == 1));
    let sizes: Option<Vec<i64>> = shape.iter().skip(1).map(|size| size.known()).collect();
    let ([x, mask], sizes) = found.zip(sizes).filter(|_| is_one_image).ok_or(Skip("no mask of windows is added"))?;
    plan(move || Ok((x.reshape(&sizes) + mask.squeeze(&[0])).unsqueeze(&[0])))
}
