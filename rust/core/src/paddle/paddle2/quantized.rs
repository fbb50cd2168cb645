//! Frozen quantised models multiply quantised values, and scale the product back. Scaling each factor first gives the
//! same numbers, in the form that runtimes recognise and can run in integers.

use super::call::Call;
use super::table;
use super::values::{Draft, Values};
use crate::paddle::{Attribute, Id, Op};
use crate::problem::Result;

pub fn dequantize<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let draft = table::draft(values, call)?;
    Ok(match Frozen::find(values, &draft) {
        Some(frozen) => Draft { targets: draft.targets, ..frozen.with_scaled_factors(values) },
        None => draft,
    })
}

struct Frozen<'s> {
    /// Its operands are the quantised input and the quantised weight.
    product: Draft<'s>,
    input_scale: Id,
    input_qmax: f64,
    weight_scale: WeightScale,
}

enum WeightScale {
    Whole(f64),
    PerChannel { scales: Id, axis: i64, bits: i64 },
}

/// Where the scale is known only as a part of `max_range`, any `qmax` will do.
const INT8_QMAX: f64 = 127.0;

fn qmax_for(bits: i64) -> Option<f64> {
    (2..=32).contains(&bits).then(|| ((1i64 << (bits - 1)) - 1) as f64)
}

/// The axis of the result that holds its channels, and the axis of the weight that they come from.
fn channel_axes(values: &Values, product: &Op) -> Option<(i64, i64)> {
    let is = |name: &str, value: Attribute| product.attribute(name) == Some(&value);
    let is_first = is("data_format", "NCHW".into()) || is("data_format", "AnyLayout".into());
    let is_matrix = values.rank_of(product.operands[1])? == 2;
    match product.name() {
        "conv2d" | "depthwise_conv2d" if is_first => Some((1, 0)),
        "conv2d_transpose" if is_first && is("groups", 1.into()) => Some((1, 1)),
        "matmul_with_flatten" if is_matrix => Some((product.attribute("x_num_col_dims")?.as_int()?, 1)),
        "matmul" if is_matrix => {
            Some((values.rank_of(product.operands[0])? - 1, if is("transpose_y", true.into()) { 0 } else { 1 }))
        }
        _ => None,
    }
}

impl<'s> Frozen<'s> {
    fn find(values: &Values, dequantize: &Draft) -> Option<Self> {
        const PRODUCTS: &[&str] = &["conv2d", "depthwise_conv2d", "conv2d_transpose", "matmul_with_flatten", "matmul"];
        let setting = |name: &str| dequantize.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value);
        let is_product = |op: &&Op| PRODUCTS.contains(&op.name()) && op.refusal().is_none();
        let product = values.made_by(dequantize.operands[0]).filter(is_product)?;
        let scales = dequantize.operands[1];
        let (input_scale, input_qmax, weight_scale) = match setting("max_range") {
            Some(range) => {
                let range = range.as_float().filter(|&range| range >= 1.0)?;
                (scales, INT8_QMAX, WeightScale::Whole(INT8_QMAX * INT8_QMAX / range))
            }
            None => {
                let (result_axis, axis) = channel_axes(values, product)?;
                let (&[scales, input_scale], Attribute::List(bits)) =
                    (&values.made_by(scales)?.operands[..], setting("quant_bits")?)
                else {
                    return None;
                };
                let [bits, input_bits] = [bits.first()?.as_int()?, bits.get(1)?.as_int()?];
                (setting("x_num_col_dims")?.as_int()? == result_axis).then_some(())?;
                (input_scale, qmax_for(input_bits)?, WeightScale::PerChannel { scales, axis, bits })
            }
        };
        let kind = product.kind.clone();
        let operands = product.operands.clone();
        let attributes = product.attributes.clone();
        let product = Draft { kind, operands, attributes, targets: Vec::new() };
        Some(Frozen { product, input_scale, input_qmax, weight_scale })
    }

    fn with_scaled_factors(mut self, values: &mut Values) -> Draft<'s> {
        let input = self.product.operands[0];
        let weight = self.product.operands[1];
        let whole = |quantized, scale, qmax| {
            Draft::new("1.fake_dequantize_max_abs", [quantized, scale]).with("max_range", qmax)
        };
        let weight_values = match self.weight_scale {
            WeightScale::Whole(scale) => {
                let scale = values.constant(scale.into());
                let scale = values.step_like(Draft::new("1.full_like", [self.input_scale, scale]), self.input_scale);
                whole(weight, scale, INT8_QMAX)
            }
            WeightScale::PerChannel { scales, axis, bits } => {
                Draft::new("1.fake_channel_wise_dequantize_max_abs", [weight, values.list(vec![scales])])
                    .with("quant_bits", &[bits][..])
                    .with("quant_axis", axis)
                    .with("x_num_col_dims", 1)
            }
        };
        self.product.operands[0] = values.step_like(whole(input, self.input_scale, self.input_qmax), input);
        self.product.operands[1] = values.step_like(weight_values, weight);
        self.product
    }
}
