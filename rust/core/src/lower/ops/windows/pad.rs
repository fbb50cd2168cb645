//! Padding as an op of its own.

use super::settings::Layout;
use crate::lower::prelude::*;
use crate::lower::window::Border;

pub const OPS: &[Row] = rows! {
    "pad" => pad;
    "pad3d" => pad3d;
};

fn pad<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, fill] = op.operands()?;
    let pads = op.attr::<Vec<i64>>("paddings")?;
    let x = x.tensor()?;
    ensure!(pads.len() == 2 * x.rank()?, attribute, "`paddings` is {pads:?}; expected two values for each axis");
    let (before, after): (Vec<Dim>, Vec<Dim>) =
        pads.chunks(2).map(|pair| (Dim::Known(pair[0]), Dim::Known(pair[1]))).unzip();
    Ok(x.pad(&before, &after, fill.scalar(x.dtype())?))
}

fn pad3d<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, pads] = op.operands()?;
    let fill = op.attr::<f64>("pad_value")?;
    let x = x.tensor()?;
    let pads = pads.dims()?;
    let modes = [
        ("constant", None),
        ("reflect", Some(Border::Reflect)),
        ("replicate", Some(Border::Edge)),
        ("circular", Some(Border::Circular)),
    ];
    let border = op.choice("mode", &modes)?;
    ensure!(pads.len() == 6 && x.rank()? == 5, operand, "the op needs six pads and an input of rank 5");
    // The pads run from the last spatial axis backwards.
    let last = if Layout::of(op)? == Layout::ChannelsLast { 3 } else { 4 };
    let mut before = [Dim::Known(0); 5];
    let mut after = [Dim::Known(0); 5];
    for (axis, pair) in (0..=last).rev().zip(pads.chunks(2)) {
        before[axis] = pair[0];
        after[axis] = pair[1];
    }
    match border {
        None => Ok(x.pad(&before, &after, x.like(fill))),
        Some(Border::Reflect) => Ok(with_copied_cells(x, Mode::Reflect, before, after)),
        Some(Border::Edge) => Ok(with_copied_cells(x, Mode::Edge, before, after)),
        Some(border) => (0..5).try_fold(x, |x, axis| border.extend(x, axis as i64, before[axis], after[axis])),
    }
}

/// Pads, and then crops by the negative amounts: ONNX would crop first, and Paddle mirrors the whole input.
fn with_copied_cells<'g>(x: Val<'g>, mode: Mode, before: [Dim<'g>; 5], after: [Dim<'g>; 5]) -> Val<'g> {
    let g = x.graph();
    let growth: Vec<_> = before.iter().chain(&after).map(|pad| pad.max(0)).collect();
    let grown = g.node(Pad, [x, g.sizes(&growth)]).mode(mode).emit();
    grown.pad(&before.map(|pad| pad.min(0)), &after.map(|pad| pad.min(0)), x.like(0))
}
