//! Keys and values whose heads are repeated for the query heads that share them.

use crate::rewrite::prelude::*;

/// A tensor of rank 4, with its heads on the second axis, as it was before they were repeated.
pub struct SharedHeads<'g> {
    source: Val<'g>,
    /// The source's axis of 1 along which it is repeated, if it has one.
    spare_axis: Option<i64>,
    /// From the source, less that axis, to the tensor.
    perm: Vec<i64>,
    pub groups: i64,
}

impl<'g> SharedHeads<'g> {
    pub fn find(mut x: Val<'g>) -> Option<Self> {
        let mut perm = Vec::from_iter(0..x.rank().ok().filter(|&rank| rank == 4)? as i64);
        while let Some(transpose) = x.made_by::<Transpose>() {
            perm.iter_mut().for_each(|axis| *axis = transpose.perm()[*axis as usize]);
            x = transpose.x();
        }
        let axis = perm[1];
        let heads = x.known_size(axis).ok()?;
        let tiled = || Some((tiled_source(x, axis as usize)?, Some(axis + 1)));
        let (source, spare_axis) = gathered_source(x, axis).map(|source| (source, None)).or_else(tiled)?;
        let groups = source.known_size(axis).ok()?;
        (groups > 0 && heads > groups).then_some(SharedHeads { source, spare_axis, perm, groups })
    }

    fn untransposed(&self) -> Val<'g> {
        let Some(axis) = self.spare_axis else { return self.source };
        let unsqueeze = self.source.made_by::<Unsqueeze>().filter(|node| node.axes().as_int() == Some(axis));
        unsqueeze.map_or_else(|| self.source.squeeze(&[axis]), |node| node.x())
    }

    /// With each head once.
    pub fn distinct(&self) -> Val<'g> {
        self.untransposed().transpose(&self.perm)
    }

    /// Likewise, with an axis of 1 after the heads. Keys are turned last, where a runtime fuses that into the product.
    fn in_groups(&self) -> Val<'g> {
        let [batch, heads, 3, positions] = self.perm[..] else { return self.distinct().unsqueeze(&[2]) };
        self.untransposed().transpose(&[batch, heads, positions, 3]).unsqueeze(&[2]).transpose(&[0, 1, 2, 4, 3])
    }
}

fn gathered_source(x: Val, axis: i64) -> Option<Val> {
    let gather = x.made_by::<Gather>().filter(|gather| gather.indices().rank().ok() == Some(1))?;
    let indices = gather.indices().as_ints()?;
    let groups = gather.x().known_size(axis).ok()?;
    let copies = (indices.len() as i64).checked_div(groups).filter(|&copies| copies > 0)?;
    let repeats = indices.len() as i64 == groups * copies && (0..).zip(&indices).all(|(at, &head)| head == at / copies);
    (repeats && gather.x().axis(gather.axis()).ok()? == axis as usize).then(|| gather.x())
}

fn tiled_source(x: Val, axis: usize) -> Option<Val> {
    let tiled = x.made_by::<Reshape>()?.x();
    let copying = tiled.producer().filter(|node| match node.op {
        Concat => node.operands().all(|part| part == node.x()),
        op => matches!(op, Tile | Expand),
    })?;
    let mut sizes = tiled.shape().ok().filter(|shape| shape.len() == 5)?.to_vec();
    let copies = std::mem::replace(&mut sizes[axis + 1], Extent::Known(1)).known()?;
    if *copying.x().shape().ok()? != sizes[..] {
        return None;
    }
    sizes.remove(axis + 1);
    sizes[axis] = Extent::Known(sizes[axis].known()? * copies);
    let merged = x.shape().ok()?;
    // A reshape keeps the number of elements, so one size follows from the others.
    let unproven = sizes.iter().zip(merged.iter()).filter(|(a, b)| a != b).count();
    (merged[axis] == sizes[axis] && unproven <= 1).then(|| copying.x())
}

/// Reads the sizes of repeated heads from the tensor before the repetition.
pub fn measure_shared_heads(shape: Shape) -> Planned {
    let x = shape.x();
    let found = [1, 2].into_iter().find_map(|axis| Some((axis, heads_on(x, axis)?)));
    let (axis, source) = found.ok_or(Skip("no heads are repeated"))?;
    plan(move || {
        let mut dims = source.dims()?;
        if dims.len() > 4 {
            dims.remove(axis + 1);
        }
        dims[axis] = x.dim(axis as i64)?;
        Ok(shape.g.sizes(&dims))
    })
}

fn heads_on(x: Val, axis: usize) -> Option<Val> {
    x.rank().ok().filter(|&rank| rank == 4)?;
    gathered_source(x, axis as i64).or_else(|| tiled_source(x, axis))
}

/// Multiplies each group of query heads by the one head that it shares, which is then never copied.
pub fn multiply_by_groups(product: MatMul) -> Planned {
    let shared = SharedHeads::find(product.b()).ok_or(Skip("no heads are repeated"))?;
    let heads = product.b().known_size(1).unwrap_or_default();
    let has_all_heads = product.a().rank().ok() == Some(4) && product.a().known_size(1).ok() == Some(heads);
    require(has_all_heads, "the left factor broadcasts")?;
    plan(move || {
        let grouped = product.a().unsqueeze(&[2]).reshape(&[0, shared.groups, heads / shared.groups, 0, 0]);
        Ok(grouped.matmul(shared.in_groups()).reshape(&[0, heads, 1, 0, 0]).squeeze(&[2]))
    })
}
