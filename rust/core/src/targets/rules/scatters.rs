//! Scatters in the forms that a runtime gets right.

use crate::ir::sizes::reshaped;
use crate::rewrite::prelude::*;

/// Flattens the indexed axes into one, along which whole slices are added.
pub fn scatter_sums_by_elements(scatter: ScatterND) -> Planned {
    require(scatter.reduction() == Some(Reduction::Add), "the scatter does not add")?;
    plan(move || {
        let g = scatter.g;
        let x = scatter.x();
        let index = scatter.indices();
        let dims = x.dims()?;
        let last = index.axis(-1)?;
        let (indexed, rest) = dims.split_at(index.known_size(-1)? as usize);
        let count = Dim::product(&index.dims()?[..last]);
        let rows = if indexed.len() == 1 {
            index.flatten()
        } else {
            let strides: Vec<_> = (1..=indexed.len()).map(|after| Dim::product(&indexed[after..])).collect();
            (index.with(Mod, g.sizes(indexed)) * g.sizes(&strides)).reduce(ReduceSum, &[last as i64], false).flatten()
        };
        let in_rows = |val, count| reshaped(val, &[&[count], rest].concat());
        Ok(reshaped(in_rows(x, Dim::product(indexed)).add_slices(0, rows, in_rows(scatter.updates(), count))?, &dims))
    })
}

/// Computes a scatter that reduces 16-bit floats in float32.
pub fn widen_half_scatter(scatter: ScatterElements) -> Planned {
    let dtype = scatter.x().dtype();
    require(scatter.reduction().is_some() && matches!(dtype, DType::F16 | DType::BF16), "no half floats are reduced")?;
    plan(move || {
        let [x, updates] = [scatter.x(), scatter.updates()].map(|operand| operand.cast(DType::F32));
        Ok(scatter.rebuild([x, scatter.indices(), updates]).emit().cast(dtype))
    })
}

/// Lays the indices out over as many axes as each has coordinates, so that the updates have the rank of the data.
pub fn align_scatter_indices(scatter: ScatterND) -> Planned {
    let x = scatter.x();
    let indices = scatter.indices();
    let depth =
        indices.known_size(-1).ok().filter(|&depth| depth > 0 && indices.rank().ok() != Some(depth as usize + 1));
    let depth = depth.ok_or(Skip("the updates have the rank of the data"))?;
    plan(move || {
        let count = Dim::product(&indices.dims()?[..indices.axis(-1)?]);
        let rows = Vec::from_iter((0..depth).map(|axis| if axis == 0 { count } else { 1.into() }));
        let indices = reshaped(indices, &[&rows[..], &[depth.into()]].concat());
        let updates = reshaped(scatter.updates(), &[&rows, &x.dims()?[depth as usize..]].concat());
        Ok(scatter.rebuild([x, indices, updates]).emit())
    })
}
