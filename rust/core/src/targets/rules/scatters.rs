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

/// Writes a scatter that reduces as a loop of plain ones. In each round, one of the updates that wait for a cell gets it.
pub fn reduce_in_rounds(scatter: ScatterElements) -> Planned {
    let reduction = scatter.reduction().ok_or(Skip("the scatter overwrites"))?;
    plan(move || {
        let g = scatter.g;
        let updates = scatter.updates();
        let axis = scatter.x().axis(scatter.axis().unwrap_or(0))? as i64;
        let size = scatter.x().dim(axis)?;
        let spare = size.scalar(g).cast(DType::I32);
        let indices = scatter.indices().cast(DType::I32);
        let cells = indices.less(0).select(indices + spare, indices);
        let write = |all, at, values| g.node(ScatterElements, [all, at, values]).axis(axis).emit();
        let read = |all, at| g.node(GatherElements, [all, at]).axis(axis).emit();

        let mut growth = vec![Dim::Known(0); updates.rank()?];
        growth[axis as usize] = 1.into();
        let padded = scatter.x().pad(&vec![Dim::Known(0); growth.len()], &growth, updates.like(0));
        let no_owners = g.fill(padded.shape_tensor(), cells.like(0));
        let ones = g.fill(updates.shape_tensor(), cells.like(1));
        let tickets = ones.with(CumSum, g.int(axis));
        // Padding is often zeros for one cell, which would take a round each.
        let waiting = if reduction == Reduction::Add { !updates.equal(0) } else { ones.greater(0) };
        let last = g.repeat(None, Some(g.scalar(DType::Bool, 1.0)), &[padded, waiting], |_, state| {
            let wanted = state[1].select(cells, spare);
            let wins = state[1].and(read(write(no_owners, wanted, tickets), wanted).equal(tickets));
            let won = wins.select(cells, spare);
            let old = read(state[0], won);
            let new = match reduction {
                Reduction::Add => old + updates,
                Reduction::Mul => old * updates,
                Reduction::Max => old.max(updates),
                Reduction::Min => old.min(updates),
            };
            let left = state[1].and(!wins);
            let goes_on = left.cast(DType::I32).flatten().reduce(ReduceSum, &[0], false).greater(0);
            Ok((Some(goes_on), vec![write(state[0], won, new), left]))
        })?;
        Ok(last[0].slice(axis, 0, size).assume_shape(scatter.result().shape()?))
    })
}

/// Finds the positions that are not zero by a running count and a scatter.
pub fn nonzero_by_scatter(node: NonZero) -> Planned {
    require(node.x().rank().is_ok_and(|rank| rank > 0), "the operand has no axes")?;
    plan(move || {
        let g = node.g;
        let sizes = node.x().dims()?;
        let length = Dim::product(&sizes);
        let is_set = node.x().cast(DType::Bool).flatten();
        let running_count = is_set.cast(DType::I64).with(CumSum, g.int(0));
        let slots = is_set.select(running_count - 1, length.scalar(g));
        let zeros = g.fill((length + 1).vector(g), g.int(0));
        let packed = g.node(ScatterElements, [zeros, slots, g.positions(length)]).axis(0).emit();
        let strides = Vec::from_iter((1..=sizes.len()).map(|after| Dim::product(&sizes[after..])));
        let quotients = packed / g.sizes(&strides).unsqueeze(&[1]).max(1);
        let column = g.sizes(&sizes).unsqueeze(&[1]).max(1);
        let coordinates = quotients - quotients / column * column;
        // Were it a plain sum, TensorRT would try to compute it with the shapes, before any float is known.
        let count = Dim::from(g.concat(&[running_count, g.ints(&[0])], 0).reduce(ReduceMax, &[0], true));
        Ok(coordinates.slice(1, 0, count).assume_shape(node.result().shape()?))
    })
}

/// Writes a scatter along one axis as one by whole coordinates, if it may have more updates than that axis has cells.
pub fn scatter_by_coordinates(scatter: ScatterElements) -> Planned {
    let axis = scatter.axis().unwrap_or(0);
    let [cells, updates] = [scatter.x(), scatter.updates()].map(|operand| operand.extent(axis).ok());
    let counts = cells.and_then(Extent::known).zip(updates.and_then(Extent::known));
    let fits = cells == updates || counts.is_some_and(|(cells, updates)| updates <= cells);
    require(scatter.reduction().is_none() && !fits, "it reduces, or has no more updates than cells")?;
    plan(move || {
        let g = scatter.g;
        let indices = scatter.indices().cast(DType::I64);
        let rank = indices.rank()? as i64;
        let scattered_axis = indices.axis(axis)? as i64;
        let coordinate = |along: i64| {
            let others = Vec::from_iter((0..rank).filter(|&other| other != along));
            let positions = || Ok(g.positions(indices.dim(along)?).unsqueeze(&others).expand(indices.shape_tensor()));
            if along == scattered_axis { Ok(indices) } else { positions() }.map(|val| val.unsqueeze(&[rank]))
        };
        let coordinates = g.concat(&(0..rank).map(coordinate).collect::<Result<Vec<_>>>()?, rank);
        Ok(g.node(ScatterND, [scatter.x(), coordinates, scatter.updates()]).emit())
    })
}

/// Makes the data as long as the indices along the scatter's axis, and cuts the result back. No index may be negative.
pub fn lengthen_scatter_data(scatter: ScatterElements) -> Planned {
    let x = scatter.x();
    let axis = scatter.axis().unwrap_or(0);
    let sizes = x.known_size(axis).ok().zip(scatter.indices().known_size(axis).ok());
    let (size, count) =
        sizes.filter(|(size, count)| size < count).ok_or(Skip("the data is not known to be shorter"))?;
    plan(move || {
        let g = scatter.g;
        let mut missing = x.dims()?;
        missing[x.axis(axis)?] = (count - size).into();
        let longer = g.concat(&[x, g.fill(g.sizes(&missing), x.like(0))], axis);
        Ok(scatter.rebuild_on(longer).emit().slice(axis, 0, size))
    })
}
