//! Gives each node the inputs and attributes that it has in the opset. The result is no longer in the newest form, so
//! this step comes last.

use super::needs_opset;
use crate::graph::{Attr, Attrs, Change, Extent, Node, NodeRef, Val, normalize_axis};
use crate::problem::Result;
use crate::tensor::{DType, Tensor};

struct Edit<'a, 'g> {
    old: &'a NodeRef<'g>,
    /// Copied at the first change.
    new: Option<Node>,
    opset: u32,
}

pub fn encode<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    let mut edit = Edit { old: node, new: None, opset };
    let attrs = &node.attrs;
    match (&*node.op, opset) {
        ("Squeeze" | "Unsqueeze" | "ReduceSum", ..13) => edit.axes_to_attribute(13)?,
        (op, ..18) if op.starts_with("Reduce") && op != "ReduceSum" => edit.axes_to_attribute(18)?,
        ("Split", ..13) => edit.ints_to_attributes(&["split"], 13)?,
        ("Slice", ..10) => {
            edit.require(node.optional(4).is_none(), "Slice with steps", 10)?;
            edit.ints_to_attributes(&["starts", "ends", "axes"], 10)?;
            edit.axes_from_front("axes");
        }
        ("Slice", ..11) => {
            let axes = node.arg(3).as_ints().and_then(|axes| from_front(&axes, node.arg(0)));
            edit.set_input(3, axes.map_or(node.arg(3), |axes| node.g.ints(&axes)));
        }
        ("TopK", ..11) => edit.top_k()?,
        ("Pad", ..11) => {
            edit.floats_to_attributes(2, &["value"], 11)?;
            edit.ints_to_attributes(&["pads"], 11)?;
        }
        ("Clip", ..11) => {
            // The defaults are finite, and would clip an infinity.
            edit.node().attrs.set("min", f32::NEG_INFINITY);
            edit.node().attrs.set("max", f32::INFINITY);
            edit.floats_to_attributes(1, &["min", "max"], 11)?;
        }
        ("Resize", ..11) => edit.upsample()?,
        ("Resize", ..13) => {
            let empty = node.g.vector(DType::F32, &[]);
            (1..=2).for_each(|position| edit.set_input(position, node.optional(position).unwrap_or(empty)));
        }
        ("Reshape", ..14) => edit.remove("allowzero"),
        ("DepthToSpace", ..11) => edit.remove("mode"),
        ("ArgMax" | "ArgMin", ..12) => edit.remove_if(!attrs.flag("select_last_index"), "select_last_index", 12)?,
        ("GatherND", ..12) => edit.remove_if(!attrs.flag("batch_dims"), "batch_dims", 12)?,
        ("MaxPool", ..10) => {
            edit.remove_if(attrs.ints("dilations").is_none_or(|all| all.iter().all(|&d| d == 1)), "dilations", 10)?
        }
        ("LSTM" | "GRU" | "RNN", ..14) => edit.remove_if(!attrs.flag("layout"), "layout", 14)?,
        ("ScatterND" | "ScatterElements", ..18) => match attrs.text("reduction") {
            Some("min" | "max") => edit.remove_if(false, "reduction", 18)?,
            Some(reduction) if opset < 16 => edit.remove_if(reduction == "none", "reduction", 16)?,
            _ => {}
        },
        ("RoiAlign", ..16) => {
            let name = "coordinate_transformation_mode";
            edit.remove_if(attrs.text(name) == Some("output_half_pixel"), name, 16)?;
        }
        ("QuantizeLinear" | "DequantizeLinear", ..13) => edit.remove_if(node.arg(1).rank()? == 0, "axis", 13)?,
        ("GridSample", ..20) => {
            if let Some(mode @ ("linear" | "cubic")) = attrs.text("mode") {
                edit.node().attrs.set("mode", format!("bi{mode}"));
            }
        }
        ("If" | "Loop", ..13) => edit.control_flow()?,
        ("Identity", ..14) => edit.require(!node.result().ty().is_sequence, "passing on a tensor array", 14)?,
        ("Cast" | "ConstantOfShape", _) if node.result().dtype() == DType::BF16 => {
            edit.require(false, &format!("{} to bfloat16", node.op), if node.op == "Cast" { 13 } else { 20 })?
        }
        _ => {}
    }
    if opset < 11 && attrs.int("axis").is_some_and(|axis| axis < 0) {
        edit.axes_from_front("axis");
    }
    Ok(edit.new.map_or(Change::Keep, Change::Edit))
}

fn from_front(axes: &[i64], of: Val) -> Option<Vec<i64>> {
    axes.iter().map(|&axis| Some(normalize_axis(axis, of.rank().ok()?).ok()? as i64)).collect()
}

impl<'g> Edit<'_, 'g> {
    fn node(&mut self) -> &mut Node {
        self.new.get_or_insert_with(|| (**self.old).clone())
    }

    fn require(&self, is_plain: bool, what: &str, since: u32) -> Result<()> {
        if is_plain || self.opset >= since { Ok(()) } else { Err(needs_opset(what, since)) }
    }

    fn remove(&mut self, name: &str) {
        if self.old.attrs.get(name).is_some() {
            self.node().attrs.remove(name);
        }
    }

    /// Drops an attribute that the opset lacks, if the node means the same without it.
    fn remove_if(&mut self, is_usual: bool, name: &str, since: u32) -> Result<()> {
        self.require(is_usual, &format!("{} with `{name}`", self.old.op), since)?;
        self.remove(name);
        Ok(())
    }

    fn set_input(&mut self, position: usize, val: Val) {
        let inputs = &mut self.node().inputs;
        inputs.resize(inputs.len().max(position + 1), None);
        inputs[position] = Some(val.id());
    }

    /// Turns the inputs from `first` on into attributes.
    fn inputs_to_attributes(
        &mut self,
        first: usize,
        names: &[&'static str],
        since: u32,
        read: fn(Val) -> Option<Attr>,
    ) -> Result<()> {
        for (position, &name) in (first..).zip(names) {
            let Some(input) = self.old.optional(position) else { continue };
            let value = read(input)
                .ok_or_else(|| needs_opset(&format!("{} with `{name}` computed at run time", self.old.op), since))?;
            self.node().attrs.set(name, value);
        }
        self.node().inputs.truncate(first);
        Ok(())
    }

    fn ints_to_attributes(&mut self, names: &[&'static str], since: u32) -> Result<()> {
        self.inputs_to_attributes(1, names, since, |val| val.as_ints().map(Attr::from))
    }

    fn floats_to_attributes(&mut self, first: usize, names: &[&'static str], since: u32) -> Result<()> {
        // An attribute is a float32, which must hold the value exactly.
        let read = |val: Val| {
            val.as_float().filter(|&value| value.is_nan() || f64::from(value as f32) == value).map(Attr::from)
        };
        self.inputs_to_attributes(first, names, since, read)
    }

    fn axes_to_attribute(&mut self, since: u32) -> Result<()> {
        self.ints_to_attributes(&["axes"], since)?;
        self.axes_from_front("axes");
        Ok(())
    }

    /// Axes may be negative only from opset 11 on.
    fn axes_from_front(&mut self, name: &'static str) {
        let of = if self.old.op == "Unsqueeze" { self.old.result() } else { self.old.arg(0) };
        let attrs = &mut self.node().attrs;
        if let Some(mut axes) = attrs.ints(name).and_then(|axes| from_front(axes, of)) {
            // A slice's axes pair up with its bounds.
            if attrs.get("starts").is_none() {
                axes.sort();
            }
            attrs.set(name, axes);
        } else if let Some(&[axis]) = attrs.int(name).and_then(|axis| from_front(&[axis], of)).as_deref() {
            attrs.set(name, axis);
        }
    }

    fn top_k(&mut self) -> Result<()> {
        self.remove_if(self.old.attrs.int("largest") != Some(0), "largest", 11)?;
        self.remove("sorted");
        match self.opset {
            ..10 => self.inputs_to_attributes(1, &["k"], 10, |k| k.as_int().map(Attr::from)),
            _ => Ok(()),
        }
    }

    /// Opsets 9 and 10 resize only by scales, with `asymmetric` coordinates.
    fn upsample(&mut self) -> Result<()> {
        let (node, attrs) = (self.old, &self.old.attrs);
        let mode = attrs.text("mode").unwrap_or("nearest");
        let is_plain = attrs.text("coordinate_transformation_mode") == Some("asymmetric")
            && (mode == "linear" || (mode == "nearest" && attrs.text("nearest_mode") == Some("floor")));
        let scales = node
            .optional(2)
            .map_or_else(|| scales_for_sizes(node), |scales| Some(scales.as_constant()?.floats().collect()));
        // Where it shrinks, the old `nearest` rounds up.
        let shrinks = |scales: &Vec<f64>| scales.iter().any(|&scale| scale < 1.0);
        let scales = scales.filter(|scales| is_plain && !(mode == "nearest" && shrinks(scales)));
        let scales = scales.ok_or_else(|| needs_opset("Resize with these coordinates or sizes", 11))?;
        self.require(!shrinks(&scales), "Resize to a smaller size", 10)?;
        let scales = node.g.constant(Tensor::from_floats(DType::F32, &[scales.len()], scales));
        let op = if self.opset < 10 { "Upsample" } else { "Resize" };
        let edited = self.node();
        (edited.op, edited.inputs, edited.attrs) =
            (op.into(), vec![node.input(0), Some(scales.id())], Attrs::default());
        edited.attrs.set("mode", mode.to_owned());
        Ok(())
    }

    fn control_flow(&self) -> Result<()> {
        let node = self.old;
        let blocks = || node.blocks.iter().map(|(_, block)| block.outputs.iter().map(|&id| node.g.val(id).ty()));
        self.require(!blocks().flatten().any(|ty| ty.is_sequence), "a tensor array in a branch or loop", 13)?;
        let keeps_shapes = node.op == "Loop" || blocks().all(|types| types.eq(node.results().into_iter().map(Val::ty)));
        self.require(keeps_shapes, "If with branches of different shapes", 11)
    }
}

/// Scales that give exactly the node's sizes, if there are any.
fn scales_for_sizes(node: &NodeRef) -> Option<Vec<f64>> {
    let (from, to) = (node.arg(0).ty().shape?, node.result().ty().shape?);
    let scale = |(&from, &to): (&Extent, &Extent)| {
        if let Some(times) = node.g.symbols().exact_div(to, from).and_then(Extent::known) {
            return Some(times as f64);
        }
        // A scale that was rounded down would lose the last cell.
        let (from, to) = (from.known()? as f64, to.known()? as f64);
        let nearest = (to / from) as f32;
        [nearest, nearest.next_up()].map(f64::from).into_iter().find(|scale| (from * scale).floor() == to)
    };
    from.iter().zip(to.iter()).map(scale).collect()
}
