//! The other fused layers of a transformer that Paddle's GPU builds save. Their CUDA kernels define them.

use crate::lower::prelude::*;

const UNQUANTISED: &str = "without a quantised operand or result";

pub const OPS: &[Row] = rows! {
    "fused_bias_residual_layernorm" => layer_norm, "without a quantised result; a use of the statistics is refused";
    "fused_bias_act" => bias_activation, UNQUANTISED;
    "fused_rotary_position_embedding" => rotary_embedding;
    "fused_dropout_add" => dropout_add, "dropout in training mode is refused";
    "fused_softmax_mask" => |op| op.tensors().map(|[x, mask]| (x + mask.cast(x.dtype())).softmax(-1));
    "fused_softmax_mask_upper_triangle" => causal_softmax;
};

fn refuse_quantization(op: &Op) -> Result<()> {
    op.ignore(&["quant_round_type", "quant_max_bound", "quant_min_bound"]);
    ensure!(op.attr::<f64>("quant_scale")? <= 0.0, unsupported, "a quantised result is not converted");
    Ok(())
}

/// The kernels compute in float32 at least.
fn widened(x: Val) -> Val {
    if x.dtype().bits() < 32 { x.cast(DType::F32) } else { x }
}

/// Also gives the sum that it normalises.
fn layer_norm<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    refuse_quantization(op)?;
    let [x, bias, residual, scale, shift] = op.operands()?;
    let mut sum = x.tensor()?;
    let first = sum.axis(op.attr("begin_norm_axis")?)?;
    let dims = &sum.dims()?[first..];
    let alpha = op.attr::<f64>("residual_alpha")?;
    let epsilon = op.attr::<f64>("epsilon")?;
    // The kernel adds the bias only together with a residual, and with neither scale nor shift it does nothing else.
    if let Some(residual) = residual.optional()? {
        sum = bias.optional()?.map_or(sum, |bias| sum + bias.reshape_to(dims)) + residual * alpha;
        if scale.optional()?.or(shift.optional()?).is_none() {
            return Ok(vec![sum.into()]);
        }
    }
    let wide = widened(sum);
    let [scale, shift] =
        [scale.optional()?, shift.optional()?].map(|given| Some(given?.cast(wide.dtype()).reshape_to(dims)));
    let scale = scale.unwrap_or_else(|| op.g.fill(op.g.sizes(dims), wide.like(1.0)));
    let node = op.g.node(LayerNormalization, [Some(wide), Some(scale), shift]).axis(-(dims.len() as i64));
    Ok(vec![node.epsilon(epsilon).emit().cast(sum.dtype()).into(), sum.into()])
}

fn bias_activation<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    refuse_quantization(op)?;
    op.ignore(&["compute_dtype"]);
    let [x, bias, quantization @ ..] = op.operands::<5>()?;
    for operand in quantization {
        ensure!(operand.optional()?.is_none(), unsupported, "`dequant_scales`, `shift` and `smooth` are not converted");
    }
    let x = x.tensor()?;
    let x = bias.optional()?.map_or(x, |bias| x + bias);
    let methods =
        [("gelu", (Gelu, false)), ("relu", (Relu, false)), ("geglu", (Gelu, true)), ("swiglu", (Sigmoid, true))];
    let (activation, is_gated) = op.choice("act_method", &methods)?;
    let activate = |x: Val<'g>| match activation {
        Gelu => op.g.node(Gelu, [x]).approximate(Approximation::None).emit(),
        Sigmoid => x * x.apply(Sigmoid),
        _ => x.apply(activation),
    };
    if !is_gated {
        return Ok(activate(x));
    }
    let halves = x.split(-1, &[x.dim(-1)? / 2; 2]);
    Ok(activate(halves[0]) * halves[1])
}

/// The operands are `[batch, positions, heads, features]`, or with the positions first.
fn rotary_embedding<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let g = op.g;
    let [query, key, value, sin, cos, positions] = op.operands()?;
    let query = query.tensor()?;
    let is_time_major = op.attr::<bool>("time_major")?;
    // Paddle's "NeoX style" is the one that pairs neighbours.
    let pairs_neighbours = op.attr::<bool>("use_neox_rotary_style")?;
    let base = op.attr::<f64>("rotary_emb_base")?;
    let width = query.known_size(3)?;
    ensure!(width > 0 && width % 2 == 0, shape, "a head has {width} features; expected an even number");
    let length = query.dim(i64::from(!is_time_major))?;
    let positions = positions.optional()?.unwrap_or_else(|| g.positions(length).unsqueeze(&[0]));
    let positions = if is_time_major { positions.transpose(&[1, 0]) } else { positions }.unsqueeze(&[2]);
    let [sin, cos] = match sin.optional()?.zip(cos.optional()?) {
        Some((sin, cos)) => [sin, cos].map(|table| table.reshape(&[-1, width]).gather(0, positions)),
        None => {
            // Neighbours share a frequency, whichever features are paired.
            let frequencies =
                g.generate(DType::F32, &[width], |at| libm::pow(base, -((at / 2 * 2) as f64) / width as f64));
            let angles = positions.cast(DType::F32).unsqueeze(&[3]) * frequencies;
            [angles.apply(Sin), angles.apply(Cos)]
        }
    };
    let rotate = |given: Val<'g>| -> Result<Val<'g>> {
        let x = widened(given);
        let turned = quarter_turn(x, width, pairs_neighbours)?;
        Ok((x * cos.cast(x.dtype()) + turned * sin.cast(x.dtype())).cast(given.dtype()))
    };
    let rotated = rotate(query)?;
    let mut results = vec![rotated.into()];
    for operand in [key, value] {
        // Nothing reads the result for an operand that is absent.
        results.push(operand.optional()?.map_or(Ok(rotated), rotate)?.into());
    }
    Ok(results)
}

fn quarter_turn(x: Val, width: i64, pairs_neighbours: bool) -> Result<Val> {
    let g = x.graph();
    if !pairs_neighbours {
        return Ok(g.concat(&[-x.slice(3, width / 2, width), x.slice(3, 0, width / 2)], 3));
    }
    let [even, odd] = [0, 1].map(|first| x.slice_axes(&[3], &[first.into()], &[width.into()], &[2.into()]));
    Ok(g.stack(&[-odd, even], 4).reshape(&[0, 0, 0, width]))
}

fn dropout_add<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["seed", "fix_seed"]);
    let [x, y, _] = op.operands()?;
    let rate = op.attr::<f64>("p")?;
    let is_test = op.attr::<bool>("is_test")?;
    ensure!(is_test || rate == 0.0, unsupported, "the layer was saved in training mode, with random dropout");
    let factor = op.choice(
        "mode",
        &[("upscale_in_train", 1.0), ("downgrade_in_infer", 1.0 - rate), ("downscale_in_infer", 1.0 - rate)],
    )?;
    Ok(x.tensor()? * factor + y.tensor()?)
}

fn causal_softmax<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let is_earlier = op.g.positions(x.dim(-1)?).at_most(op.g.positions(x.dim(-2)?).unsqueeze(&[1]));
    Ok(is_earlier.select(x, f64::NEG_INFINITY).softmax(-1))
}
