//! Sampling an image at coordinates from -1 to 1.

use super::copies::mesh;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "grid_sample" => grid_sample;
    "affine_grid" => affine_grid;
};

fn grid_sample<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    use PaddingMode::*;
    let mode = op.choice("mode", &[("bilinear", Mode::Linear), ("nearest", Mode::Nearest)])?;
    let padding = op.choice("padding_mode", &[("zeros", Zeros), ("border", Border), ("reflection", Reflection)])?;
    let [x, grid] = op.tensors()?;
    // Paddle reflects before it rounds and runtimes after, which breaks a tie the other way.
    let (grid, padding) =
        if (mode, padding) == (Mode::Nearest, Reflection) { (reflected(grid), Border) } else { (grid, padding) };
    let node = op.g.node(GridSample, [x, grid]).mode(mode).padding_mode(padding);
    Ok(node.align_corners(op.attr::<bool>("align_corners")?).emit())
}

fn reflected(grid: Val) -> Val {
    let in_period = grid - (grid / 4.0).apply(Round) * 4.0;
    in_period.clip(-1.0, 1.0) * 2.0 - in_period
}

/// `AffineGrid` would need opset 20.
fn affine_grid<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [theta, shape] = op.operands()?;
    let aligns_corners = op.attr::<bool>("align_corners")?;
    let g = op.g;
    let theta = theta.tensor()?;
    let shape = shape.dims()?;
    ensure!(matches!(shape.len(), 4 | 5), operand, "the output's shape has {} sizes; expected 4 or 5", shape.len());
    let sizes = &shape[2..];
    let real = |val: Val<'g>| val.cast(theta.dtype());
    let centres = |&size: &Dim<'g>| {
        let from_middle = g.positions(size) * 2 - (size - 1).vector(g);
        real(from_middle) / real((size - i64::from(aligns_corners)).vector(g))
    };
    let mut points = mesh(&sizes.iter().map(centres).collect::<Vec<_>>())?;
    points.reverse();
    points.push(g.fill(g.sizes(sizes), theta.like(1)));
    let axes = sizes.len() as i64;
    let moved = g.stack(&points, axes).reshape(&[-1, axes + 1]).matmul(theta.transpose(&[0, 2, 1]));
    Ok(reshaped(moved, &[&[theta.dim(0)?], sizes, &[axes.into()]].concat()))
}
