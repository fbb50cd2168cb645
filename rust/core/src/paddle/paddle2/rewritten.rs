//! The ops that meant something which no row can say. Each changes the op before its row reads it, or adds a step.

use super::call::Call;
use super::values::{Draft, Target, Values};
use super::{quantized, table};
use crate::ir::tensor::DType;
use crate::paddle::{ABSENT, Attribute, Id, Recorded};
use crate::problem::{Problem, Result, ensure};

const PADDLE_2_6: i64 = 2_006_000;

pub fn draft<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let rewrite = match &*call.saved.kind {
        kind if kind.ends_with("_grad") => table::draft,
        "elementwise_floordiv" => floor_divide,
        "equal" | "not_equal" | "less_than" | "less_equal" | "greater_than" | "greater_equal" => elementwise,
        kind if kind.starts_with("elementwise_") => elementwise,
        kind if kind.trim_end_matches("_v2").ends_with("_interp") => interpolate,
        "fake_dequantize_max_abs" | "fake_channel_wise_dequantize_max_abs" => quantized::dequantize,
        "bincount" => bincount,
        "crop" => crop,
        "dot" => dot,
        "fc" => fully_connected,
        "grid_sampler" => grid_sample,
        "im2sequence" => image_to_sequence,
        "multiclass_nms" => multiclass_nms,
        "one_hot" => one_hot,
        "set_value" => set_value,
        "slice" => slice,
        "strided_slice" => strided_slice,
        "take_along_axis" | "put_along_axis" => along_axis,
        "trace" => trace,
        "write_to_array" => write_to_array,
        _ => table::draft,
    };
    rewrite(values, call)
}

fn dtype_of(values: &Values, id: Id) -> Option<DType> {
    if let Recorded::Tensor(dtype, _) = values.type_of(id) { Some(*dtype) } else { None }
}

/// The operand of lower rank lines up with the other from `axis` on. Of two float types, the wider wins.
fn elementwise<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let axis = call.take_attribute("axis").filter(|axis| *axis != Attribute::Int(-1));
    let mut draft = table::draft(values, call)?;
    let [x, y] = [draft.operands[0], draft.operands[1]];
    if let Some(axis) = axis {
        let aligned = |operand, other| Draft::new("1.legacy_align", [operand, other]).with("axis", axis.clone());
        draft.operands = vec![values.step_like(aligned(x, y), x), values.step_like(aligned(y, x), y)];
    }
    if let Some((a, b)) = dtype_of(values, x).zip(dtype_of(values, y))
        && a != b
        && a.is_float()
        && b.is_float()
    {
        let wider = if a == DType::F64 || b == DType::F64 { DType::F64 } else { DType::F32 };
        for id in &mut draft.operands {
            *id = values.step_like(Draft::new("1.cast", [*id]).with("dtype", wider.name()), *id);
        }
    }
    Ok(draft)
}

/// Before Paddle 2.6, it rounded toward zero.
fn floor_divide<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let draft = elementwise(values, call)?;
    Ok(if values.program.version < PADDLE_2_6 { Draft { kind: "1.trunc_divide".into(), ..draft } } else { draft })
}

/// Paddle 2 scales a size in float32. The ops without `_v2` have one scale, and sample by the ratio of the sizes.
fn interpolate<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let is_first_form = !call.saved.kind.ends_with("_v2");
    let is_sized = call.input("SizeTensor").or(call.input("OutSize")).is_some();
    let stated = match call.take_attribute("scale") {
        Some(Attribute::List(scales)) => scales.iter().filter_map(Attribute::as_float).collect(),
        scale => scale.and_then(|scale| scale.as_float()).map_or(Vec::new(), |scale| vec![scale; 3]),
    };
    let is_stated = !stated.is_empty() && stated.iter().all(|&scale| scale > 0.0);
    let is_plain = stated.iter().all(|scale| scale.fract() == 0.0 || !is_first_form && (scale * 64.0).fract() == 0.0);
    let mut scales = Attribute::List(stated.into_iter().map(Attribute::Float).collect());
    let computed = call.input("Scale").or_else(|| (is_stated && !is_plain).then(|| values.constant(scales.clone())));
    if let Some(scale) = computed.filter(|_| !is_sized) {
        let layout = call.attribute("data_layout").cloned().unwrap_or("NCHW".into());
        let sizes = Draft::new("1.legacy_scaled_sizes", [call.required_input("X")?, scale]).with("data_format", layout);
        call.set_input("OutSize", values.step(sizes, Recorded::Tensor(DType::I64, vec![-1])));
    }
    if is_first_form && call.input("OutSize").is_some() {
        call.take_input("Scale");
        scales = Attribute::List(Vec::new());
    }
    call.set_attribute("scale", scales);
    table::draft(values, call)
}

/// The nearest cell of a tie is the one further from 0.
fn grid_sample<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    if call.attribute("mode") == Some(&"nearest".into()) {
        let x = call.required_input("X")?;
        let grid = call.required_input("Grid")?;
        let centres = Draft::new("1.legacy_nearest_cells", [x, grid])
            .with("padding_mode", call.take_attribute("padding_mode").unwrap_or("zeros".into()))
            .with("align_corners", call.take_attribute("align_corners").unwrap_or(true.into()));
        call.set_input("Grid", values.step_like(centres, grid));
        call.set_attribute("align_corners", false);
    }
    table::draft(values, call)
}

/// An empty input gives no bins, whatever `minlength` says.
fn bincount<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let mut draft = table::draft(values, call)?;
    let count = Recorded::Tensor(DType::I64, Vec::new());
    let elements = values.step(Draft::new("1.numel", [draft.operands[0]]), count.clone());
    let has_any = values.step(Draft::new("1.sign", [elements]), count.clone());
    draft.operands[2] = values.step(Draft::new("1.multiply", [draft.operands[2], has_any]), count);
    Ok(draft)
}

/// The kernels see each tensor as having three axes. That shows where the indices are smaller than the input.
fn along_axis<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let x = call.required_input("Input")?;
    let index = call.required_input("Index")?;
    let is_always_broadcast = (1..PADDLE_2_6).contains(&values.program.version);
    if is_always_broadcast || values.rank_of(x) < Some(3) {
        return table::draft(values, call);
    }
    let axis = call.take_attribute("Axis").unwrap_or(Attribute::Null);
    let like = call.input("Value").map_or(index, |_| x);
    call.set_attribute("Axis", 1);
    let mut draft = table::draft(values, call)?;
    for id in &mut draft.operands {
        *id = values.step_like(Draft::new("1.legacy_around_axis", [*id]).with("axis", axis.clone()), *id);
    }
    let shape = values.step(Draft::new("1.shape64", [like]), Recorded::Other);
    Ok(values.then(draft, "1.reshape", &[shape]))
}

/// The rows are on the earlier axis, whichever is named first.
fn trace<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let mut draft = table::draft(values, call)?;
    let rank = values.rank_of(draft.operands[0]).unwrap_or(0).max(1);
    if let [_, (_, Attribute::Int(first)), (_, Attribute::Int(second))] = &mut draft.attributes[..]
        && first.rem_euclid(rank) > second.rem_euclid(rank)
    {
        std::mem::swap(first, second);
    }
    Ok(draft)
}

/// A second input lends its shape.
fn crop<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    if let Some(like) = call.take_input("Y") {
        call.set_input("Y", values.step(Draft::new("1.shape64", like), Recorded::Tensor(DType::I64, vec![-1])));
    }
    table::draft(values, call)
}

/// Before Paddle 2.5, the summed axis stayed.
fn dot<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let keeps_axis = matches!(values.declared(values.goal), Recorded::Tensor(_, dims) if dims.len() == 2);
    let draft = table::draft(values, call)?;
    if !keeps_axis {
        return Ok(draft);
    }
    let last = values.constant((-1).into());
    Ok(values.then(draft, "1.unsqueeze", &[last]))
}

fn fully_connected<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let bias = call.take_input("Bias");
    let activation = call.take_attribute("activation_type").unwrap_or("".into());
    let has_relu = activation == "relu".into();
    ensure!(has_relu || activation == "".into(), unsupported, "the activation {activation} is not converted");
    let mut draft = table::draft(values, call)?;
    if let Some(bias) = bias {
        draft = values.then(draft, "1.add", &bias);
    }
    Ok(if has_relu { values.then(draft, "1.relu", &[]) } else { draft })
}

/// Each window of each image becomes a row.
fn image_to_sequence<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let columns = table::draft(values, call)?;
    let rows = values.then(columns, "1.transpose", &[]).with("perm", &[0, 2, 1][..]);
    Ok(values.then(rows, "1.flatten", &[]).with("start_axis", 0).with("stop_axis", 1))
}

fn multiclass_nms<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let mut detections = table::draft(values, call)?;
    let targets = std::mem::replace(&mut detections.targets, vec![Target::Inner, Target::Unused, Target::Inner]);
    let results = values.finish(detections);
    Ok(Draft { targets, ..Draft::new("1.legacy_mark_empty", [results[0], results[2]]) })
}

/// The ids end in an axis of size 1, which the classes replace.
fn one_hot<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let ids = call.required_input("X")?;
    let last = values.constant((-1).into());
    call.set_input("X", values.step_like(Draft::new("1.squeeze", [ids, last]), ids));
    table::draft(values, call)
}

/// Indexes a tensor array too.
fn slice<'s>(values: &mut Values<'s>, call: Call<'s>) -> Result<Draft<'s>> {
    let draft = table::draft(values, call)?;
    let x = draft.operands[0];
    let start = draft.operands[1];
    let replacement = match (values.type_of(x), values.declared(values.goal)) {
        (Recorded::Array(_), Recorded::Array(_)) => Draft::new("1.slice_array", draft.operands),
        (Recorded::Array(_), _) => Draft::new("1.slice_array_dense", [x, start]),
        _ => return Ok(draft),
    };
    Ok(Draft { targets: draft.targets, ..replacement })
}

/// Replaces the starts and ends among the last three operands by those with which Python takes the same elements.
fn with_pythons_bounds<'s>(values: &mut Values, mut draft: Draft<'s>, dropped: Attribute<'static>) -> Draft<'s> {
    let first = draft.operands.len() - 3;
    let is_positive = |step: &Attribute| step.as_int() > Some(0);
    let goes_forwards = match values.made_by(draft.operands[first + 2]).and_then(|steps| steps.attribute("values")) {
        Some(Attribute::List(steps)) => steps.iter().all(is_positive),
        _ => draft.operands[first + 2] == ABSENT,
    };
    if goes_forwards && dropped == Attribute::List(Vec::new()) {
        return draft;
    }
    let bounds = Draft::new("1.legacy_slice_bounds", [&draft.operands[..1], &draft.operands[first..]].concat());
    let mut bounds = bounds.with("decrease_axis", dropped).with("stops_at_first", draft.kind == "1.strided_slice");
    bounds.attributes.extend(draft.attributes.iter().find(|(name, _)| name == "axes").cloned());
    for (at, bound) in ["starts", "ends"].into_iter().enumerate() {
        draft.operands[first + at] = values.step(bounds.clone().with("gives", bound), Recorded::Other);
    }
    draft
}

fn strided_slice<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let none = Attribute::List(Vec::new());
    let dropped = call.take_attribute("decrease_axis").unwrap_or(none.clone());
    let draft = table::draft(values, call)?;
    let draft = with_pythons_bounds(values, draft, dropped.clone());
    if dropped == none {
        return Ok(draft);
    }
    let dropped = values.constant(dropped);
    Ok(values.then(draft, "1.squeeze", &[dropped]))
}

fn set_value<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let none = Attribute::List(Vec::new());
    if call.attribute("steps") == Some(&none) {
        call.take_attribute("steps");
    }
    let dropped = call.attribute("decrease_axes").cloned().unwrap_or(none);
    let draft = table::draft(values, call)?;
    Ok(with_pythons_bounds(values, draft, dropped))
}

/// The array is among the op's results only.
fn write_to_array<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let array = call.saved.output("Out").first().ok_or_else(|| Problem::operand("the op has no array"))?;
    call.set_input("Array", values.read(array)?);
    table::draft(values, call)
}
