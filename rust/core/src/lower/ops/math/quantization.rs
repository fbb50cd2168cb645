//! The ops of quantised models. They differ in where the scale comes from, and in whether they dequantise again.

use super::operands::{Along, all_axes, only};
use crate::ir::QuantParams;
use crate::lower::prelude::*;

const INFERENCE: &str = "in inference mode";

pub const OPS: &[Row] = rows! {
    "quantize_linear" => quantize_linear,
        "in inference mode, and not to float8; a value within rounding error of a tie may round the other way";
    "dequantize_linear" => dequantize_linear,
        "dequantises as Paddle's eager mode does; running the saved file, Paddle 3.3 quantises again instead";
    "fake_quantize_abs_max" => |op| by_abs_max(op, None, Gives::Quantized);
    "fake_quantize_dequantize_abs_max" => |op| by_abs_max(op, None, Gives::Dequantized);
    "fake_channel_wise_quantize_abs_max" => quantize_channels, "finds its scale also in inference mode";
    "fake_channel_wise_quantize_dequantize_abs_max" => |op| by_abs_max(op, Some(op.attr("quant_axis")?), Gives::Dequantized);
    "fake_quantize_range_abs_max" => |op| by_learnt_range(op, Gives::Quantized), INFERENCE;
    "fake_quantize_moving_average_abs_max" => |op| by_learnt_range(op, Gives::Quantized), INFERENCE;
    "fake_quantize_dequantize_moving_average_abs_max" => |op| by_learnt_range(op, Gives::Dequantized), INFERENCE;
    "fake_dequantize_max_abs" => dequantize_max_abs;
    "fake_channel_wise_dequantize_max_abs" => channel_dequantize;
    "moving_average_abs_max_scale" => observer, "records no scale";
};

#[derive(Clone, Copy, PartialEq)]
enum Gives {
    Quantized,
    Dequantized,
}

fn qmax_for(bits: i64) -> Result<f64> {
    ensure!((2..=32).contains(&bits), attribute, "a quantised value has {bits} bits");
    Ok(((1i64 << (bits - 1)) - 1) as f64)
}

fn rounding(op: &Op) -> Result<Rounding> {
    Ok(if op.attr::<i64>("round_type")? == 0 { Rounding::TiesToEven } else { Rounding::TiesAway })
}

fn ensure_inference(op: &Op) -> Result<()> {
    let training = || Problem::unsupported("the scale is still being learnt").help("call eval(), and export again");
    op.attr::<bool>("is_test")?.then_some(()).ok_or_else(training)
}

/// The operand and its parameters, unless the op only observes. Paddle's kernels read neither the zero point nor `qmin`.
fn linear_params<'g>(op: &Op<'g>) -> Result<(Val<'g>, Option<QuantParams<'g>>)> {
    op.ignore(&["qmin", "round_type", "is_test", "moving_rate"]);
    let [x, scale, _, _, _] = op.operands()?;
    let x = x.tensor()?;
    let axis: i64 = op.attr("quant_axis")?;
    let bits = op.attr("bit_length")?;
    let qmax = op.optional_attr("qmax")?.map_or_else(|| qmax_for(bits), Ok)?;
    if op.attr("only_observer")? {
        return Ok((x, None));
    }
    Ok((x, Some(QuantParams::new(x, scale.tensor()?, (axis >= 0).then_some(axis), qmax)?)))
}

fn quantize_linear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    const FLOAT8_MAXIMA: [i64; 2] = [448, 57344];
    let (x, params) = linear_params(op)?;
    let Some(params) = params else { return Ok(x) };
    ensure_inference(op)?;
    let is_float8 = op.optional_attr("qmax")?.is_some_and(|qmax| FLOAT8_MAXIMA.contains(&qmax));
    ensure!(!is_float8, unsupported, "quantising to float8 is not converted");
    Ok(params.quantize(x, rounding(op)?)?.cast(x.dtype()))
}

fn dequantize_linear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let (quantized, params) = linear_params(op)?;
    params.map_or(Ok(quantized), |params| params.dequantize(quantized))
}

fn fake_quantize<'g>(op: &Op<'g>, x: Val<'g>, scale: Val<'g>, axis: Option<i64>, gives: Gives) -> Result<[Val<'g>; 2]> {
    let params = QuantParams::new(x, scale, axis, qmax_for(op.attr("bit_length")?)?)?;
    let quantized = params.quantize(x, rounding(op)?)?;
    Ok([if gives == Gives::Quantized { quantized.cast(x.dtype()) } else { params.dequantize(quantized)? }, scale])
}

fn by_abs_max<'g>(op: &Op<'g>, axis: Option<i64>, gives: Gives) -> Result<[Val<'g>; 2]> {
    let x = only(op)?;
    fake_quantize(op, x, largest_magnitudes(x, axis)?, axis, gives)
}

/// The largest magnitude for each position of an axis, or a vector of the one overall.
fn largest_magnitudes(x: Val, axis: Option<i64>) -> Result<Val> {
    let axis = axis.map(|axis| x.axis(axis)).transpose()?;
    if let Some(largest) = x.largest_magnitudes(axis) {
        return Ok(x.graph().vector(x.dtype(), &largest));
    }
    let others = axis.map_or_else(|| all_axes(x), |axis| Along::new(x, axis as i64)?.other_axes())?;
    Ok(x.apply(Abs).reduce(ReduceMax, &others, false).flatten())
}

fn quantize_channels<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    // Saving a model sets this, and Paddle's kernel then reads a scale that nothing has written.
    op.ignore(&["is_test"]);
    by_abs_max(op, Some(op.attr("quant_axis")?), Gives::Quantized)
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
    let [quantized, scale] = op.tensors()?;
    QuantParams::new(quantized, scale, None, op.attr("max_range")?)?.dequantize(quantized)
}

fn channel_dequantize<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [quantized, scales] = op.operands()?;
    let bits: Vec<i64> = op.attr("quant_bits")?;
    let quantized = quantized.tensor()?;
    let axis = op.attr("quant_axis")?;
    let product_axis = op.attr("x_num_col_dims")?;
    match (&scales.list()?[..], &bits[..]) {
        (&[scale], &[bits, ..]) => {
            QuantParams::new(quantized, scale, Some(axis), qmax_for(bits)?)?.dequantize(quantized)
        }
        // A product of a quantised weight and a quantised input.
        (&[weight, input], &[weight_bits, input_bits, ..]) => {
            let scale = Val::along_axis_of(weight * input.flatten(), quantized, product_axis)?;
            Ok(quantized * (scale / (qmax_for(weight_bits)? * qmax_for(input_bits)?)))
        }
        _ => Err(Problem::operand("expected one or two scales, and the bits of each")),
    }
}

fn observer<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    op.ignore(&["moving_rate", "is_test"]);
    op.operands().map(|[x, _, _]| x.clone())
}
