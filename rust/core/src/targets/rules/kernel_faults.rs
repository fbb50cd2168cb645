//! Steers round kernels that are missing or wrong.

use super::plain_forms::{resizes_second_axis, with_channels_first};
use super::run_time_sizes::chooses_boxes;
use crate::analysis::Sensitivity;
use crate::ir::Type;
use crate::ir::sizes::{is_size, reshaped};
use crate::rewrite::prelude::*;

/// Passes the boxes that a branch chose through an `Abs`, which changes no index.
pub fn refresh_selection(node: If) -> Planned {
    require(chooses_boxes(&node), "the branch does not choose boxes")?;
    plan(move || {
        let again =
            node.blocks.iter().fold(node.rebuild(node.args()), |again, (name, block)| again.block(name, block.clone()));
        Ok(again.typed([node.result().ty()]).emit().apply(Abs))
    })
}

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

pub fn resize_channels_first(resize: Resize) -> Planned {
    require(resizes_second_axis(&resize), "the channels come first")?;
    let has_kernel = matches!((resize.mode(), resize.x().rank()), (Mode::Nearest, _) | (Mode::Linear, Ok(4)));
    require(!has_kernel, "there is a kernel for this resize")?;
    with_channels_first(resize)
}

/// Cuts off the cell that a slightly larger scale may add. The other cells do not depend on the result's size.
pub fn crop_scaled_size(resize: Resize) -> Planned {
    const SLACK: f32 = 1e-6;
    let (g, x) = (resize.g, resize.x());
    let scales = resize.scales().ok_or(Skip("the sizes are given"))?;
    let may_grow = |&axis: &i64| match (scales.read().map(|all| all.float_at(axis as usize) as f32), x.known_size(axis))
    {
        (Some(scale), Ok(size)) => {
            scale != 1.0 && (size as f32 * scale).floor() != (size as f32 * (scale + SLACK)).floor()
        }
        (Some(scale), _) => (scale * 4.0).fract() != 0.0,
        (None, _) => true,
    };
    let axes = Vec::from_iter((0..x.rank().unwrap_or(0) as i64).filter(may_grow));
    require(!axes.is_empty(), "no size is just short of the next")?;
    plan(move || {
        let sizes = (x.shape_tensor().cast(DType::F32) * scales).cast(DType::I64).elements()?;
        let mut shape = resize.result().shape()?.to_vec();
        axes.iter().for_each(|&axis| shape[axis as usize] = g.fresh_size());
        let uncut = resize.rebuild(resize.args()).typed([Type::tensor(x.dtype(), shape)]).emit();
        let cut = axes.iter().fold(uncut, |cut, &axis| cut.slice(axis, 0, sizes[axis as usize]));
        Ok(cut.assume_shape(resize.result().shape()?))
    })
}

/// Flattens the indexed axes into one, along which whole slices are added.
pub fn scatter_sums_by_elements(scatter: ScatterND) -> Planned {
    require(scatter.reduction() == Some(Reduction::Add), "the scatter does not add")?;
    plan(move || {
        let (g, x, index) = (scatter.g, scatter.x(), scatter.indices());
        let (dims, last) = (x.dims()?, index.axis(-1)?);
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

/// Only a node that never runs, or has no elements, can hold such a division, so any divisor will do.
pub fn divide_by_one_for_zero(node: Binary) -> Planned {
    let divisor = node.b();
    require(!divisor.dtype().is_float() && divisor.as_int() == Some(0), "no integer is divided by 0")?;
    plan(move || Ok(node.rebuild([node.a(), divisor + 1]).emit()))
}

pub fn widen_half_scatter(scatter: ScatterElements) -> Planned {
    let dtype = scatter.x().dtype();
    require(scatter.reduction().is_some() && matches!(dtype, DType::F16 | DType::BF16), "no half floats are reduced")?;
    plan(move || {
        let [x, updates] = [scatter.x(), scatter.updates()].map(|own| own.cast(DType::F32));
        Ok(scatter.rebuild([x, scatter.indices(), updates]).emit().cast(dtype))
    })
}

pub fn widen_dft(dft: DFT) -> Planned {
    let is_power_of_two = dft.result().known_size(1).is_ok_and(|length| length.count_ones() == 1);
    require(dft.x().dtype() == DType::F32 && !is_power_of_two, "the transform keeps its digits")?;
    let wide = dft.result().ty().with_dtype(DType::F64);
    plan(move || Ok(dft.rebuild([dft.x().cast(DType::F64)]).typed([wide]).emit().cast(DType::F32)))
}

pub fn sigmoid_by_its_formula<'g>(sigmoid: Sigmoid<'g>, sensitivity: &Sensitivity) -> Planned<'g> {
    require(sensitivity.is_sensitive(sigmoid.result()), "nothing amplifies its small results")?;
    plan(move || Ok(((-sigmoid.x()).apply(Exp) + 1.0).apply(Reciprocal)))
}

pub fn log_softmax_by_its_formula(node: LogSoftmax) -> Planned {
    require(node.x().dtype() == DType::F64, "the kernel for this type is right")?;
    plan(move || {
        let shifted = node.x() - node.x().reduce(ReduceMax, &[node.axis()], true);
        Ok(shifted - shifted.apply(Exp).reduce(ReduceSum, &[node.axis()], true).apply(Log))
    })
}
