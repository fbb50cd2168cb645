//! Adds axes of size 1, so that an op has the ranks that a reader expects of it.

use crate::ir::sizes::reshaped;
use crate::rewrite::prelude::*;

pub fn resize_line_as_image(resize: Resize) -> Planned {
    require(resize.x().rank().ok() == Some(3), "the input is not a line")?;
    plan(move || {
        let [scales, sizes] = [resize.scales(), resize.sizes()].map(|own| {
            own.map(|own| resize.g.concat(&[own.slice(0, 0, 2), own.like(1).unsqueeze(&[0]), own.slice(0, 2, 3)], 0))
        });
        Ok(resize.rebuild([Some(resize.x().unsqueeze(&[2])), None, scales, sizes]).emit().squeeze(&[2]))
    })
}

/// Lays the indices out over as many axes as each has coordinates, so that the updates have the rank of the data.
pub fn align_scatter_indices(scatter: ScatterND) -> Planned {
    let (x, indices) = (scatter.x(), scatter.indices());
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
