//! Gives each node the inputs and attributes that it has in an older opset.

use super::runtime::{Runtime, needs_opset};
use crate::ir::Node;
use crate::rewrite::prelude::*;

fn edited<'g>(node: &NodeRef, inputs: &[Val], attrs: Attrs) -> Result<Change<'g>> {
    Ok(Change::Edit(Node { inputs: inputs.iter().map(|input| Some(input.id())).collect(), attrs, ..(**node).clone() }))
}

fn with_attrs<'g>(node: &NodeRef, attrs: Attrs) -> Planned<'g> {
    let edited = Node { attrs, ..(**node).clone() };
    plan(|| Ok(Change::Edit(edited)))
}

/// They stay as they are for a value of unknown rank.
fn from_front(axes: Vec<i64>, of: Val) -> Vec<i64> {
    axes.into_iter().map(|axis| of.axis(axis).map_or(axis, |axis| axis as i64)).collect()
}

/// Replaces negative axes, which came with opset 11.
pub fn count_axes_from_front<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(11)?;
    let slice = node.view::<Slice>();
    let axes = slice.as_ref().map_or(node.attrs.get(key::axis).map(|axis| vec![axis]), |slice| slice.axes().as_ints());
    let axes = axes.filter(|axes| axes.iter().any(|&axis| axis < 0)).ok_or(Skip("no axis counts from the back"))?;
    let axes = from_front(axes, node.x());
    let Some(slice) = slice else { return with_attrs(&node, node.attrs.clone().axis(axes[0])) };
    plan(move || {
        let inputs = [slice.x(), slice.starts(), slice.ends(), slice.g.ints(&axes)].into_iter().chain(slice.steps());
        edited(&slice, &Vec::from_iter(inputs), Attrs::default())
    })
}

/// The opset from which an op takes its settings as operands.
pub fn takes_operands_from(op: OpType) -> Option<u32> {
    match op {
        Slice | TopK => Some(10),
        Pad | Clip => Some(11),
        Squeeze | Unsqueeze | Split | ReduceSum => Some(13),
        _ => Reduce::covers(op).then_some(18),
    }
}

/// Turns constant operands into the attributes that an older opset has in their place.
pub fn operands_as_attributes<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    if node.view::<TopK>().is_some_and(|top| !top.largest()) && runtime.opset < 11 {
        return refuse(needs_opset("TopK with `largest`", 11));
    }
    let since = takes_operands_from(node.op).unwrap_or(0);
    runtime.require_before(since)?;
    plan(move || edited(&node, &[node.x()], old_attributes(&node, since)?))
}

fn old_attributes(node: &NodeRef, since: u32) -> Result<Attrs> {
    let computed = |name: &str| needs_opset(&format!("{} with `{name}` computed at run time", node.op), since);
    let ints = |val: Val, name| val.as_ints().ok_or_else(|| computed(name));
    // An attribute is a float32, which must hold the value exactly.
    let float = |val: Val, name| {
        val.as_float().filter(|&value| value.is_nan() || f64::from(value as f32) == value).ok_or_else(|| computed(name))
    };
    let attrs = node.attrs.clone();
    Ok(if let Some(slice) = node.view::<Slice>() {
        slice.steps().map_or(Ok(()), |_| Err(needs_opset("Slice with steps", since)))?;
        attrs
            .starts(ints(slice.starts(), "starts")?)
            .ends(ints(slice.ends(), "ends")?)
            .axes(ints(slice.axes(), "axes")?)
    } else if let Some(pad) = node.view::<Pad>() {
        let attrs =
            pad.fill().into_iter().try_fold(attrs, |attrs, fill| float(fill, "value").map(|fill| attrs.fill(fill)))?;
        attrs.pads(ints(pad.pads(), "pads")?)
    } else if let Some(clip) = node.view::<Clip>() {
        // The defaults are finite, and would clip an infinity.
        let low = clip.low().map_or(Ok(f64::NEG_INFINITY), |low| float(low, "min"))?;
        attrs.min(low).max(clip.high().map_or(Ok(f64::INFINITY), |high| float(high, "max"))?)
    } else if let Some(top) = node.view::<TopK>() {
        attrs.k(top.k().as_int().ok_or_else(|| computed("k"))?)
    } else if let Some(split) = node.view::<Split>() {
        attrs.split(ints(split.sizes(), "split")?)
    } else if let Some(axes) = node.operands().nth(1) {
        let mut axes = from_front(ints(axes, "axes")?, if node.op == Unsqueeze { node.result() } else { node.x() });
        axes.sort();
        attrs.axes(axes)
    } else {
        attrs
    })
}

/// Gives a `Resize` the operands of an older opset.
///
/// Opsets 9 and 10 resize only by scales, with `asymmetric` coordinates. Opsets 11 and 12 leave no operand out.
pub fn resize_in_old_form<'g>(node: Resize<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(13)?;
    let g = node.g;
    let opset = runtime.opset;
    let mode = node.mode();
    plan(move || {
        if opset >= 11 {
            let empty = g.vector(DType::F32, &[]);
            let inputs = [node.x(), empty, node.scales().unwrap_or(empty)].into_iter().chain(node.sizes());
            return edited(&node, &Vec::from_iter(inputs), node.attrs.clone());
        }
        let is_plain = node.coordinates() == Coordinates::Asymmetric
            && (mode == Mode::Linear || node.nearest_mode() == Some(NearestMode::Floor));
        let scales = node
            .scales()
            .map_or_else(|| scales_for_sizes(&node), |scales| Some(scales.as_constant()?.floats().collect()));
        // Where it shrinks, the old `nearest` rounds up.
        let shrinks = |scales: &Vec<f64>| scales.iter().any(|&scale| scale < 1.0);
        let scales = scales.filter(|scales| is_plain && !(mode == Mode::Nearest && shrinks(scales)));
        let scales = scales.ok_or_else(|| needs_opset("Resize with these coordinates or sizes", 11))?;
        if opset < 10 && shrinks(&scales) {
            return Err(needs_opset("Resize to a smaller size", 10));
        }
        let inputs = vec![Some(node.x().id()), Some(g.vector(DType::F32, &scales).id())];
        let op = if opset < 10 { Upsample } else { Resize };
        let attrs = Attrs::default().mode(mode);
        Ok(Change::Edit(Node { op, inputs, attrs, ..(**node).clone() }))
    })
}

/// Scales that give exactly the node's sizes, if there are any.
fn scales_for_sizes(node: &NodeRef) -> Option<Vec<f64>> {
    let from = node.x().ty().shape?;
    let to = node.result().ty().shape?;
    let scale = |(&from, &to): (&Extent, &Extent)| {
        if let Some(times) = node.g.symbols().exact_div(to, from).and_then(Extent::known) {
            return Some(times as f64);
        }
        // A scale that was rounded down would lose the last cell.
        let from = from.known()? as f64;
        let to = to.known()? as f64;
        let nearest = (to / from) as f32;
        [nearest, nearest.next_up()].map(f64::from).into_iter().find(|scale| (from * scale).floor() == to)
    };
    from.iter().zip(to.iter()).map(scale).collect()
}

/// Drops an attribute that the opset does not support, if the node means the same without it.
pub fn drop_newer_attribute<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    let attrs = &node.attrs;
    match (node.op, attrs.get(key::reduction)) {
        (RoiAlign, _) => without(
            &node,
            key::coordinates,
            16,
            attrs.get(key::coordinates) == Some(Coordinates::OutputHalfPixel),
            runtime,
        ),
        (QuantizeLinear | DequantizeLinear, _) => without(&node, key::axis, 13, false, runtime),
        (_, Some(Reduction::Min | Reduction::Max)) => without(&node, key::reduction, 18, false, runtime),
        _ => without(&node, key::reduction, 16, false, runtime),
    }
}

fn without<'g, K: Key + Copy>(
    node: &NodeRef<'g>,
    key: K,
    since: u32,
    is_usual: bool,
    runtime: &Runtime,
) -> Planned<'g> {
    runtime.require_before(since)?;
    require(node.attrs.get(key).is_some(), "the attribute is not set")?;
    if is_usual {
        with_attrs(node, node.attrs.clone().without(key))
    } else {
        refuse(needs_opset(&format!("{} with `{}`", node.op, K::NAME), since))
    }
}

/// Gives a `GridSample`'s linear mode its name from before opset 20.
pub fn name_bilinear<'g>(node: GridSample<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_before(20)?;
    require(node.mode() == Mode::Linear, "the mode has one name")?;
    with_attrs(&node, node.attrs.clone().mode(Mode::Bilinear))
}

/// Refuses the types that an op gained in a later opset.
pub fn refuse_newer_types<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    let yields = || node.blocks.iter().map(|(_, block)| block.outputs.iter().map(|&id| node.g.val(id).ty()));
    let keeps_shapes = || yields().all(|types| types.eq(node.results().into_iter().map(Val::ty)));
    let (what, since) = match node.op {
        If | Loop if yields().flatten().any(|ty| ty.is_sequence) => ("a tensor array in a branch or loop", 13),
        If if !keeps_shapes() => ("If with branches of different shapes", 11),
        Identity if node.result().ty().is_sequence => ("passing on a tensor array", 14),
        Cast if node.result().dtype() == DType::BF16 => ("Cast to bfloat16", 13),
        ConstantOfShape if node.result().dtype() == DType::BF16 => ("ConstantOfShape to bfloat16", 20),
        _ => return Err(Skip("every opset allows these types")),
    };
    runtime.require_before(since)?;
    refuse(needs_opset(what, since))
}
