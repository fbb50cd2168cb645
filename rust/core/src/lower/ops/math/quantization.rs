//! The ops of quantised models. They differ in where the scale comes from, and in whether they give levels or values.

use super::grid::{Grid, Rounding, largest_magnitudes};
use super::operands::only;
use crate::lower::prelude::*;

const INFERENCE: &str = "in inference mode";

pub const OPS: &[Row] = rows! {
    "quantize_linear" => quantize_linear,
        "in inference mode, and not to float8; a value within rounding error of a tie may take the other level";
    "dequantize_linear" => dequantize_linear,
        "dequantises as Paddle's eager mode does; running the saved file, Paddle 3.3 quantises again instead";
    "fake_quantize_abs_max" => |op| by_own_range(op, None, Gives::Levels);
    "fake_quantize_dequantize_abs_max" => |op| by_own_range(op, None, Gives::Values);
    "fake_channel_wise_quantize_abs_max" => channel_levels, "finds its scale also in inference mode";
    "fake_channel_wise_quantize_dequantize_abs_max" => |op| by_own_range(op, Some(op.attr("quant_axis")?), Gives::Values);
    "fake_quantize_range_abs_max" => |op| by_learnt_range(op, Gives::Levels), INFERENCE;
    "fake_quantize_moving_average_abs_max" => |op| by_learnt_range(op, Gives::Levels), INFERENCE;
    "fake_quantize_dequantize_moving_average_abs_max" => |op| by_learnt_range(op, Gives::Values), INFERENCE;
    "fake_dequantize_max_abs" => dequantize_max_abs;
    "fake_channel_wise_dequantize_max_abs" => channel_dequantize;
    "moving_average_abs_max_scale" => observer, "records no scale";
};

#[derive(Clone, Copy, PartialEq)]
enum Gives {
    Levels,
    Values,
}

fn top_level(bits: i64) -> Result<f64> {
    ensure!((2..=32).contains(&bits), attribute, "a level has {bits} bits");
    Ok(((1i64 << (bits - 1)) - 1) as f64)
}

fn rounding(op: &Op) -> Result<Rounding> {
    Ok(if op.attr::<i64>("round_type")? == 0 { Rounding::TiesToEven } else { Rounding::TiesAway })
}

fn ensure_inference(op: &Op) -> Result<()> {
    let training = || Problem::unsupported("the scale is still being learnt").help("call eval(), and export again");
    op.attr::<bool>("is_test")?.then_some(()).ok_or_else(training)
}

/// The operand and its grid, unless the op only observes. Paddle's kernels read neither the zero point nor `qmin`.
fn linear_grid<'g>(op: &Op<'g>) -> Result<(Val<'g>, Option<Grid<'g>>)> {
    op.ignore(&["qmin", "round_type", "is_test", "moving_rate"]);
    let [x, scale, _, _, _] = op.operands()?;
    let (x, axis, bits) = (x.tensor()?, op.attr::<i64>("quant_axis")?, op.attr("bit_length")?);
    let top = op.optional_attr("qmax")?.map_or_else(|| top_level(bits), Ok)?;
    if op.attr("only_observer")? {
        return Ok((x, None));
    }
    Ok((x, Some(Grid::new(x, scale.tensor()?, (axis >= 0).then_some(axis), top)?)))
}

fn quantize_linear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    const FLOAT8_TOPS: [i64; 2] = [448, 57344];
    let (x, grid) = linear_grid(op)?;
    let Some(grid) = grid else { return Ok(x) };
    ensure_inference(op)?;
    let is_float8 = op.optional_attr("qmax")?.is_some_and(|top| FLOAT8_TOPS.contains(&top));
    ensure!(!is_float8, unsupported, "quantising to float8 is not converted");
    Ok(grid.quantize(x, rounding(op)?)?.cast(x.dtype()))
}

fn dequantize_linear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (levels, grid) = linear_grid(op)?;
    grid.map_or(Ok(levels), |grid| grid.dequantize(levels))
}

fn fake_quantize<'g>(op: &Op<'g>, x: Val<'g>, scale: Val<'g>, axis: Option<i64>, gives: Gives) -> Result<[Val<'g>; 2]> {
    let grid = Grid::new(x, scale, axis, top_level(op.attr("bit_length")?)?)?;
    let levels = grid.quantize(x, rounding(op)?)?;
    Ok([if gives == Gives::Levels { levels.cast(x.dtype()) } else { grid.dequantize(levels)? }, scale])
}

fn by_own_range<'g>(op: &Op<'g>, axis: Option<i64>, gives: Gives) -> Result<[Val<'g>; 2]> {
    let x = only(op)?;
    fake_quantize(op, x, largest_magnitudes(x, axis)?, axis, gives)
}

fn channel_levels<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    // Saving a model sets this, and Paddle's kernel then reads a scale that nothing has written.
    op.ignore(&["is_test"]);
    by_own_range(op, Some(op.attr("quant_axis")?), Gives::Levels)
}

fn by_learnt_range<'g>(op: &Op<'g>, gives: Gives) -> Result<Vec<Item<'g>>> {
    op.ignore(&["moving_rate", "window_size"]);
    ensure_inference(op)?;
    let [x, scale, records @ ..] = &op.operands[..] else { return Err(Problem::operand("the op has no scale")) };
    let results = fake_quantize(op, x.tensor()?, scale.tensor()?, None, gives)?;
    // Training's records come out unchanged, in the opposite order.
    Ok(results.into_iter().map(Item::from).chain(records.iter().rev().cloned()).collect())
}

fn dequantize_max_abs<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [levels, scale] = op.tensors()?;
    Grid::new(levels, scale, None, op.attr("max_range")?)?.dequantize(levels)
}

fn channel_dequantize<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let ([levels, scales], bits) = (op.operands()?, op.attr::<Vec<i64>>("quant_bits")?);
    let (levels, axis, product_axis) = (levels.tensor()?, op.attr("quant_axis")?, op.attr("x_num_col_dims")?);
    match (&scales.list()?[..], &bits[..]) {
        (&[scale], &[bits, ..]) => Grid::new(levels, scale, Some(axis), top_level(bits)?)?.dequantize(levels),
        // A product of a quantised weight and a quantised input.
        (&[weight, input], &[weight_bits, input_bits, ..]) => {
            let scale = Val::along_axis_of(weight * input.flatten(), levels, product_axis)?;
            Ok(levels * (scale / (top_level(weight_bits)? * top_level(input_bits)?)))
        }
        _ => Err(Problem::operand("expected one or two scales, and the bits of each")),
    }
}

fn observer<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    op.ignore(&["moving_rate", "is_test"]);
    op.operands().map(|[x, _, _]| x.clone())
}
