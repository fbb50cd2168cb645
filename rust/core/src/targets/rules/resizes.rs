//! Resizes in the layouts and ranks for which a runtime has kernels.

use crate::ir::Type;
use crate::rewrite::prelude::*;

/// Moves the channels first round a resize that has no kernel otherwise.
pub fn resize_channels_first(resize: Resize) -> Planned {
    require(resizes_second_axis(&resize), "the channels come first")?;
    let has_kernel = matches!((resize.mode(), resize.x().rank()), (Mode::Nearest, _) | (Mode::Linear, Ok(4)));
    require(!has_kernel, "there is a kernel for this resize")?;
    with_channels_first(resize)
}

/// Moves the channels first round any resize.
pub fn resize_only_last_axes(resize: Resize) -> Planned {
    require(resizes_second_axis(&resize), "the channels come first")?;
    with_channels_first(resize)
}

/// Computed scales are joined from one for each axis.
fn resizes_second_axis(resize: &Resize) -> bool {
    let scale =
        resize.scales().and_then(Val::made_by::<Concat>).and_then(|scales| scales.operands().nth(1)?.as_float());
    scale != Some(1.0) && resize.x().extent(1).ok() != resize.result().extent(1).ok()
}

fn with_channels_first(resize: Resize) -> Planned {
    plan(move || {
        let rank = resize.x().rank()? as i64;
        let order = resize.g.ints(&Vec::from_iter([0, rank - 1].into_iter().chain(1..rank - 1)));
        let [scales, sizes] =
            [resize.scales(), resize.sizes()].map(|setting| setting.map(|setting| setting.gather(0, order)));
        resize.rebuild([Some(resize.x().move_axis(-1, 1)?), None, scales, sizes]).emit().move_axis(1, -1)
    })
}

/// Cuts off the cell that a slightly larger scale may add. The other cells do not depend on the result's size.
pub fn crop_scaled_size(resize: Resize) -> Planned {
    const SLACK: f32 = 1e-6;
    let g = resize.g;
    let x = resize.x();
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

/// Resizes a line as an image of one row.
pub fn resize_line_as_image(resize: Resize) -> Planned {
    require(resize.x().rank().ok() == Some(3), "the input is not a line")?;
    plan(move || {
        let [scales, sizes] = [resize.scales(), resize.sizes()].map(|setting| {
            setting.map(|setting| {
                resize.g.concat(&[setting.slice(0, 0, 2), setting.like(1).unsqueeze(&[0]), setting.slice(0, 2, 3)], 0)
            })
        });
        Ok(resize.rebuild([Some(resize.x().unsqueeze(&[2])), None, scales, sizes]).emit().squeeze(&[2]))
    })
}
