//! Writes the rarer uses of an op in its commoner ones.

use std::collections::{HashMap, HashSet};

use crate::ir::limits;
use crate::legalize::Runtime;
use crate::legalize::padding::{fill_of, pad_by_concat};
use crate::precision::Precision;
use crate::rewrite::prelude::*;

/// Spells out what a reader does with an index that counts from the back.
pub fn indices_from_front<'g>(node: NodeRef<'g>) -> Planned<'g> {
    let (g, x, mut operands) = (node.g, node.x(), node.args());
    let indices = node.operand_named("indices").ok_or(Skip("no index can be negative"))?;
    require(may_be_negative(indices), "no index can be negative")?;
    plan(move || {
        let sizes = match node.attrs.get(key::axis) {
            Some(axis) => x.dim(axis)?.scalar(g),
            None => g.sizes(x.dims()?.get(..indices.known_size(-1)? as usize).unwrap_or_default()),
        };
        operands[1] = Some(indices.from_front(sizes.cast(indices.dtype())));
        Ok(node.rebuild(operands).emit())
    })
}

fn may_be_negative(indices: Val) -> bool {
    !indices.ancestors(|op| op.is(MOVES) || op == Cast).take(REACH).any(|source| {
        let is_position = |maker: NodeRef| {
            matches!(maker.op, NonZero | NonMaxSuppression | ArgMax | ArgMin | Abs)
                || (maker.op == TopK && source != maker.result())
        };
        source.as_ints().is_some_and(|known| known.iter().all(|&index| index >= 0))
            || source.producer().is_some_and(is_position)
    })
}

pub fn crop_by_slice(pad: Pad) -> Planned {
    let pads =
        pad.pads().as_ints().filter(|pads| pads.iter().any(|&pad| pad < 0)).ok_or(Skip("the Pad does not crop"))?;
    plan(move || {
        let (before, after) = pads.split_at(pads.len() / 2);
        let mut x = pad.x();
        for (axis, (&before, &after)) in (0..).zip(before.iter().zip(after)) {
            x = x.slice(axis, before.min(0).saturating_neg(), if after < 0 { after } else { i64::MAX });
        }
        let grown = pad.g.ints(&Vec::from_iter(pads.iter().map(|&pad| pad.max(0))));
        Ok(pad.rebuild([x, grown, fill_of(&pad)]).emit())
    })
}

/// Joins each part once, and picks the repeats from that.
pub fn join_distinct_parts(concat: Concat) -> Planned {
    let mut met = HashSet::new();
    let (distinct, repeats): (Vec<_>, Vec<_>) = concat.operands().partition(|part| met.insert(part.id()));
    let is_reshaped = |part: &Val| part.producer().is_some_and(|own| own.op.is(RESHAPES));
    require(repeats.iter().any(is_reshaped), "no reshaped part is joined twice")?;
    plan(move || {
        let (g, axis) = (concat.g, concat.axis());
        limits::within(concat.result().known_size(axis)?, limits::GENERATED_ELEMENTS, "the length of a join")?;
        let (mut spans, mut end) = (HashMap::new(), 0);
        for part in &distinct {
            let start = end;
            end += part.known_size(axis)?;
            spans.insert(part.id(), start..end);
        }
        let picks = Vec::from_iter(concat.operands().flat_map(|part| spans[&part.id()].clone()));
        Ok(g.concat(&distinct, axis).gather(axis, g.ints(&picks)))
    })
}

pub fn pad_batch_by_concat(pad: Pad) -> Planned {
    let pads_batch = |pads: &Vec<i64>| pads.len() > 2 && (pads[0] > 0 || pads[pads.len() / 2] > 0);
    let pads = pad.pads().as_ints().filter(|pads| pads_batch(pads) && pad.mode() == Mode::Constant);
    let pads = pads.ok_or(Skip("the first of several axes is not filled"))?;
    plan(move || pad_by_concat(pad.x(), &pads, fill_of(&pad)))
}

/// A start before the first element means that element.
pub fn start_within_axis(slice: Slice) -> Planned {
    let known = slice.starts().as_ints().zip(slice.axes().as_ints()).filter(|_| slice.steps().is_none());
    let (starts, axes) = known.ok_or(Skip("no start is known to lie before the first element"))?;
    let is_early = |start: i64, axis| slice.x().known_size(axis).is_ok_and(|size| start < -size);
    let within =
        Vec::from_iter(starts.iter().zip(axes).map(|(&start, axis)| if is_early(start, axis) { 0 } else { start }));
    require(within != starts, "no start is known to lie before the first element")?;
    plan(move || Ok(slice.rebuild([slice.x(), slice.g.ints(&within), slice.ends(), slice.axes()]).emit()))
}

pub fn less_as_greater(less: Less) -> Planned {
    plan(move || Ok(less.g.node(Greater, [less.b(), less.a()]).typed([less.result().ty()]).emit()))
}

pub fn compare_for_bool(cast: Cast) -> Planned {
    require(cast.to() == Some(DType::Bool), "the cast is not to bool")?;
    plan(move || Ok(!cast.x().equal(0)))
}

/// A reader that knows only a slope for each channel takes any vector for one.
pub fn decompose_prelu(node: PRelu) -> Planned {
    let (x, slope) = (node.x(), node.slope());
    let is_along_channels = |shape: Vec<usize>| {
        shape.iter().rev().enumerate().all(|(from_back, &size)| size == 1 || x.rank().ok() == Some(from_back + 2))
    };
    require(
        !slope.is_stored() || !slope.fixed_shape().is_some_and(is_along_channels),
        "there is a slope for each channel",
    )?;
    plan(move || Ok(x.max(0.0) + x.min(0.0) * slope))
}

pub fn resize_only_last_axes(resize: Resize) -> Planned {
    require(resizes_second_axis(&resize), "the channels come first")?;
    with_channels_first(resize)
}

/// Computed scales are joined from one for each axis.
pub fn resizes_second_axis(resize: &Resize) -> bool {
    let scale =
        resize.scales().and_then(Val::made_by::<Concat>).and_then(|scales| scales.operands().nth(1)?.as_float());
    scale != Some(1.0) && resize.x().extent(1).ok() != resize.result().extent(1).ok()
}

pub fn with_channels_first(resize: Resize) -> Planned {
    plan(move || {
        let rank = resize.x().rank()? as i64;
        let order = resize.g.ints(&Vec::from_iter([0, rank - 1].into_iter().chain(1..rank - 1)));
        let [scales, sizes] = [resize.scales(), resize.sizes()].map(|own| own.map(|own| own.gather(0, order)));
        resize.rebuild([Some(resize.x().move_axis(-1, 1)?), None, scales, sizes]).emit().move_axis(1, -1)
    })
}

/// Keeps quantised values in floats throughout. The node is a dequantise, or a cast of the levels.
pub fn quantize_in_floats<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.precision != Precision::Int8, "integers were asked for")?;
    let (x, quantize) = (node.x(), node.x().made_by::<Quantization>().filter(|own| own.op == QuantizeLinear));
    require(quantize.is_some() || node.op == DequantizeLinear, "the input is not quantised")?;
    let beside = |node: &Quantization<'g>, setting: Val<'g>| {
        let setting = setting.cast(node.scale().dtype());
        node.axis().map_or(Ok(setting), |axis| setting.along_axis_of(node.x(), axis))
    };
    plan(move || {
        let levels = match &quantize {
            Some(own) => {
                let unbounded = (own.x() / beside(own, own.scale())?).apply(Round) + beside(own, own.zero_point())?;
                unbounded.clip(x.dtype().lowest(), x.dtype().highest())
            }
            None => x,
        };
        let levels = levels.cast(node.result().dtype());
        node.view::<Quantization>()
            .map_or(Ok(levels), |own| Ok((levels - beside(&own, own.zero_point())?) * beside(&own, own.scale())?))
    })
}

/// ONNX lets the indices be smaller than the data on the other axes too.
pub fn crop_to_indices<'g>(gather: GatherElements<'g>) -> Planned<'g> {
    let (x, indices) = (gather.x(), gather.indices());
    let is_cut = |&axis: &i64| {
        x.axis(axis).ok() != x.axis(gather.axis()).ok() && x.extent(axis).ok() != indices.extent(axis).ok()
    };
    let axes = Vec::from_iter((0..x.rank().unwrap_or(0) as i64).filter(is_cut));
    require(!axes.is_empty(), "the indices span the other axes")?;
    plan(move || {
        // A reader may drop a `Slice` here as needless, and then fail without it.
        let crop = |x: Val<'g>, &axis: &i64| indices.dim(axis).map(|size| x.gather(axis, gather.g.positions(size)));
        let cropped = axes.iter().try_fold(x, crop)?;
        Ok(gather.rebuild_on(cropped).emit())
    })
}

pub fn state_from_zeros(node: Recurrent) -> Planned {
    require(node.state().is_none(), "the first state is given")?;
    plan(move || {
        let (g, x, mut operands) = (node.g, node.x(), node.args());
        let sizes = g.sizes(&[node.state_weight().dim(0)?, x.dim(1)?, node.hidden_size().into()]);
        operands.resize(5, None);
        operands.resize(if node.op == LSTM { 7 } else { 6 }, Some(g.fill(sizes, x.like(0.0))));
        let types = Vec::from_iter(node.results().iter().map(|result| result.ty()));
        Ok(node.rebuild(operands).typed(types).emit_all(node.outputs.len()))
    })
}

/// For a reader whose casts saturate.
pub fn wrap_before_cast(cast: Cast) -> Planned {
    let (x, to) = (cast.x(), cast.result().dtype());
    let is_narrowed = matches!(x.dtype(), DType::I32 | DType::I64) && to.is_integer() && to.bytes() < 4;
    require(is_narrowed, "the cast does not narrow an integer")?;
    plan(move || Ok(((x - to.lowest()).with(Mod, to.highest() - to.lowest() + 1.0) + to.lowest()).cast(to)))
}
