//! Changes an input's size that was saved as fixed, such as a height.
//!
//! Python read such a size as a number, so any constant may have been derived from it. The model is first lowered with
//! a symbol for the size, which shows the axes that follow it. An op on such an axis passes only if it is known to hold
//! nothing that could have come from the size. Everything else is refused.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ranks::tensors;
use super::{Item, Op, table};
use crate::ir::ops::ConstantOfShape;
use crate::ir::{Dim, Extent, Val};
use crate::paddle::Recorded;
use crate::problem::{Problem, Result, ensure};

/// A longer constant is a table, and not a few sizes.
const MOST_NUMBERS: usize = 16;
/// Wide enough for the border of a 9x9 convolution.
const WIDEST_BORDER: i64 = 4;

/// What an op does to the axes that follow a changed size.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// Its result must have as many as any operand. If it has fewer, a weight or a setting has fixed one.
    Keeps,
    /// It may join them, or reduce over them.
    Merges,
    /// Its settings may have been derived from the size.
    Doubtful,
}

impl Treatment {
    fn only_if(self, is_safe: bool) -> Self {
        if is_safe { self } else { Treatment::Doubtful }
    }
}

const MERGING: &str = "builtin.combine builtin.split builtin.slice if while pylayer shape shape64 numel flatten \
    legacy_flatten legacy_scaled_sizes sum mean mean_all max min amax amin argmax argmin all any logsumexp var std \
    p_norm frobenius_norm yolo_box multiclass_nms3 matrix_nms";
const KEEPING: &str = "concat stack transpose squeeze unsqueeze flip cumsum expand expand_as full_like dropout \
    embedding lookup_table rnn flash_attn linear_v2 matmul_with_flatten affine_channel batch_norm sync_batch_norm \
    group_norm instance_norm lrn norm rms_norm pixel_shuffle pixel_unshuffle channel_shuffle shuffle_channel \
    deformable_conv legacy_align legacy_hardswish legacy_swish legacy_maximum legacy_minimum legacy_mark_empty";
const KEEPING_FAMILIES: [&str; 4] = ["Activations", "Elementwise", "Graph structure", "Quantised models"];

#[derive(Default)]
pub struct ChangedSizes {
    /// Whether a size differs from the saved one, so that each op is checked.
    is_checking: bool,
    /// Whether the check has passed, so that the inputs get the sizes that were asked for.
    is_proven: bool,
    /// Whether one of those is a number.
    wants_number: bool,
    /// The sizes of inputs that the model itself left unknown.
    free: Vec<Extent>,
    /// What each size that follows a changed one was when the model was saved.
    saved: FxHashMap<Extent, i64>,
    /// What Python could have made of those: products with other sizes of their tensor, halves, and last positions.
    derived: FxHashSet<i64>,
}

impl ChangedSizes {
    pub const ADVICE: &'static str = "export the model again, with None or the new size in its InputSpec";

    pub fn is_checking(&self) -> bool {
        self.is_checking && !self.is_proven
    }

    /// The size that an input gets in this walk.
    pub fn change(&mut self, wanted: Extent, symbol: impl FnOnce() -> Extent) -> Extent {
        self.is_checking = true;
        self.wants_number |= wanted.known().is_some();
        if self.is_proven || wanted.known().is_none() { wanted } else { symbol() }
    }

    pub fn declare_input(&mut self, input: Val, saved: &[i64]) {
        let shape = input.ty().shape.unwrap_or_default();
        self.free.extend(shape.iter().zip(saved).filter(|(_, saved)| **saved < 0).map(|(size, _)| *size));
        self.note_saved_sizes(input, saved);
    }

    /// Ends the check. Says whether another walk must follow, at the sizes that were asked for.
    pub fn finish(&mut self) -> bool {
        self.is_proven = true;
        self.wants_number
    }

    /// Whether the size may depend on a changed one.
    fn follows(&self, val: Val, size: Extent) -> bool {
        let mut symbols = val.graph().symbols();
        let is_batch = symbols.is_freed_batch(size) && size.known().is_none();
        let is_free =
            self.free.iter().any(|&free| symbols.exact_div(size, free).is_some_and(|times| times.known().is_some()));
        size.known().is_none() && (self.saved.contains_key(&size) || !is_free && !is_batch)
    }

    fn following_axes(&self, val: Val) -> Vec<usize> {
        let shape = val.ty().shape.unwrap_or_default();
        (0..shape.len()).filter(|&axis| self.follows(val, shape[axis])).collect()
    }

    fn note_saved_sizes(&mut self, val: Val, saved: &[i64]) {
        let shape = val.ty().shape.unwrap_or_default();
        let following: Vec<_> =
            self.following_axes(val).into_iter().filter(|&axis| saved.get(axis) > Some(&0)).collect();
        for &axis in &following {
            let size = saved[axis];
            self.saved.insert(shape[axis], size);
            self.derived.extend([size - 1, size / 2].into_iter().filter(|&number| number > 2));
            // Such as the count of a mean over the last few axes.
            for first in 0..=axis {
                for last in axis..saved.len() {
                    let product = saved[first..=last].iter().fold(1i64, |all, &size| all.saturating_mul(size.max(1)));
                    self.derived.extend((product > 1).then_some(product));
                }
            }
        }
    }

    fn may_be_derived(&self, number: f64) -> bool {
        let forms =
            [number.abs(), number.abs().recip(), number * number, (number * number).recip(), 2.0 / number.abs()];
        let is_derived =
            |form: f64| (form - form.round()).abs() <= 1e-6 * form && self.derived.contains(&(form.round() as i64));
        // These three are everywhere, so only a size that is the number itself or its reciprocal counts.
        let is_common = [0.5, 1.0, 2.0].contains(&number.abs());
        forms[..if is_common { 2 } else { 5 }].iter().copied().any(is_derived)
    }

    pub fn check(&mut self, op: &Op, results: &[Item]) -> Result<()> {
        if !self.is_checking() {
            return Ok(());
        }
        self.check_numbers(op)?;
        self.check_new_axes(op, results)?;
        let operands = tensors(&op.operands);
        let most = operands.iter().map(|&operand| self.following_axes(operand).len()).max().unwrap_or(0);
        let treatment = if most > 0 { self.treatment(op, &operands, results)? } else { Treatment::Merges };
        let is_safe = treatment != Treatment::Doubtful;
        ensure!(is_safe, shape, "the op's settings may have been derived from the saved input size");
        if treatment == Treatment::Keeps {
            let used = results.iter().enumerate().filter(|(position, _)| op.is_used(*position));
            let vals: Vec<_> = used.flat_map(|(_, item)| tensors(std::slice::from_ref(item))).collect();
            let keeps_axes = vals.into_iter().all(|result| self.following_axes(result).len() >= most);
            ensure!(
                keeps_axes,
                shape,
                "the saved input size is baked in here: the op's result or weight has a fixed size"
            );
        }
        for (item, result) in results.iter().zip(&op.raw.results) {
            if let (Item::Tensor(val), Recorded::Tensor(_, saved)) = (item, &result.recorded) {
                self.note_saved_sizes(*val, saved);
            }
        }
        Ok(())
    }

    /// The numbers that an op computes with. Unlike a size, a wrong one breaks no shape rule.
    fn check_numbers(&self, op: &Op) -> Result<()> {
        let operands = tensors(&op.operands);
        if op.name() == "fetch" && operands.iter().any(|output| output.is_stored()) {
            return Err(Problem::shape(
                "this output is a constant, which may have been derived from the saved input size",
            ));
        }
        let is_series = matches!(op.name(), "arange" | "range_v2" | "linspace" | "full_like" | "full_with_tensor");
        if !is_series && table::family(op.name()) != Some("Elementwise") {
            return Ok(());
        }
        let stated = ["bias", "value"].into_iter().filter_map(|name| op.raw.attribute(name)?.as_float());
        let values = operands.into_iter().take(if op.name() == "full_with_tensor" { 1 } else { usize::MAX });
        match stated.chain(values.flat_map(few_numbers)).find(|&number| self.may_be_derived(number)) {
            Some(number) => Err(Problem::shape(format!(
                "the constant {} may have been derived from the saved input size",
                number as f32
            ))),
            None => Ok(()),
        }
    }

    /// An op that stretches a tensor to a stated shape, or makes one, must not state a saved size.
    fn check_new_axes(&self, op: &Op, results: &[Item]) -> Result<()> {
        let stretches = matches!(op.name(), "expand" | "tile" | "repeat_interleave") || op.name().ends_with("_interp");
        let Some(result) = tensors(results).first().and_then(|result| result.ty().shape) else { return Ok(()) };
        if !(stretches || op.name() == "full" && result.len() > 2) {
            return Ok(());
        }
        let source = tensors(&op.operands).first().and_then(|source| source.ty().shape).unwrap_or_default();
        let grown = result.iter().rev().enumerate().filter(|&(at, size)| source.iter().rev().nth(at) != Some(size));
        let is_saved = |size: i64| size > 1 && self.saved.values().any(|&saved| saved == size);
        match grown.filter_map(|(_, size)| size.known()).find(|&size| is_saved(size)) {
            Some(size) => {
                Err(Problem::shape(format!("the size {size} may have been derived from the saved input size")))
            }
            None => Ok(()),
        }
    }

    /// For an op on an axis that follows a changed size.
    fn treatment(&self, op: &Op, operands: &[Val], results: &[Item]) -> Result<Treatment> {
        let x = operands[0];
        let is_fixed_axis = |axis: i64| x.axis(axis).is_ok_and(|axis| !self.following_axes(x).contains(&axis));
        let axis_operand = |position: usize| op.operands.get(position).and_then(|axis| axis.int("the axis").ok());
        let is_listed = |names: &str| names.split_whitespace().any(|name| name == op.name());
        Ok(match op.name() {
            _ if is_listed(MERGING) => Treatment::Merges,
            _ if is_listed(KEEPING) => Treatment::Keeps,
            // Attention sums over such an axis. A weight that has one has a fixed size.
            "matmul" | "bmm" | "legacy_matmul" => {
                let has_weight = operands.iter().any(|&factor| self.following_axes(factor).is_empty());
                if has_weight { Treatment::Keeps } else { Treatment::Merges }
            }
            "reshape" | "legacy_reshape" => Treatment::Merges.only_if(self.is_safe_reshape(x, results)),
            "pool2d" | "pool3d" | "max_pool2d_with_index" => self.pool_treatment(op, x)?,
            "slice" | "strided_slice" => Treatment::Keeps.only_if(self.is_safe_slice(op, x)?),
            "pad" | "pad2d" | "pad3d" => Treatment::Keeps.only_if(self.is_safe_pad(x, results, op)),
            "split" | "gather" => Treatment::Keeps.only_if(axis_operand(2).is_some_and(is_fixed_axis)),
            "split_with_num" => Treatment::Keeps.only_if(axis_operand(1).is_some_and(is_fixed_axis)),
            "unbind" | "unstack" | "index_select" => Treatment::Keeps.only_if(is_fixed_axis(op.attr("axis")?)),
            "layer_norm" => {
                let mut normalised = op.attr("begin_norm_axis")?..x.rank()? as i64;
                Treatment::Keeps.only_if(operands.len() == 1 || normalised.all(is_fixed_axis))
            }
            name if name.ends_with("_interp") => {
                let is_whole = |factor: f64| [factor, factor.recip()].iter().any(|times| times.fract() == 0.0);
                let factors = op.optional_attr::<Vec<f64>>("scale")?.unwrap_or_default();
                Treatment::Keeps.only_if(factors.into_iter().all(is_whole))
            }
            name if name.contains("conv2d") || name.contains("conv3d") => Treatment::Keeps,
            name => {
                Treatment::Keeps.only_if(table::family(name).is_some_and(|family| KEEPING_FAMILIES.contains(&family)))
            }
        })
    }

    /// The target's numbers must come from the axes that stay fixed.
    fn is_safe_reshape(&self, x: Val, results: &[Item]) -> bool {
        let Some(&result) = tensors(results).first() else { return false };
        let Some((before, after)) = self.fixed_sizes(x).zip(self.fixed_sizes(result)) else { return false };
        let product = |sizes: &[i64]| sizes.iter().fold(1i64, |all, &size| all.saturating_mul(size));
        if before.iter().zip(&after).all(|(old, new)| product(old) == product(new)) {
            return true;
        }
        let stated = after.concat();
        product(&before.concat()).checked_rem(product(&stated)) == Some(0)
            && stated.iter().all(|size| !self.derived.contains(size))
    }

    /// The known sizes before the first axis that follows a changed size, and those after it.
    fn fixed_sizes(&self, val: Val) -> Option<[Vec<i64>; 2]> {
        let shape = val.ty().shape?;
        let (leading, trailing) = shape.split_at(*self.following_axes(val).first()?);
        Some([leading, trailing].map(|sizes| sizes.iter().filter_map(|size| size.known()).collect()))
    }

    /// A kernel that spans the whole axis, or a large part of it, may have been computed.
    fn pool_treatment(&self, op: &Op, x: Val) -> Result<Treatment> {
        let kernel = match op.operands.get(1) {
            Some(kernel) => kernel.dims()?,
            None => op.attr::<Vec<i64>>("kernel_size")?.into_iter().map(Dim::Known).collect(),
        };
        if op.attr("global_pooling")? {
            return Ok(Treatment::Merges);
        }
        if op.attr("adaptive")? {
            return Ok(Treatment::Merges.only_if(kernel.iter().all(|bins| bins.known().is_none_or(|bins| bins == 1))));
        }
        let is_last = op.optional_attr::<&str>("data_format")?.is_some_and(|layout| layout.ends_with('C'));
        let strides: Vec<i64> = op.attr("strides")?;
        let pads: Vec<i64> = op.attr("paddings")?;
        let is_safe = |(position, size): (usize, &Dim)| {
            let Some(size) = size.known() else { return true };
            let saved =
                x.extent(position as i64 + if is_last { 1 } else { 2 }).ok().and_then(|axis| self.saved.get(&axis));
            let keeps_size = strides.get(position) == Some(&1) && pads.get(position) == Some(&(size / 2));
            keeps_size || size <= 3 && saved != Some(&size)
        };
        Ok(Treatment::Keeps.only_if(kernel.iter().enumerate().all(is_safe)))
    }

    /// On an axis that follows the size, a slice may drop a cell at either end and take every other one, and no more.
    fn is_safe_slice(&self, op: &Op, x: Val) -> Result<bool> {
        let following = self.following_axes(x);
        let bounds =
            op.operands[1..].iter().map(|bound| if let Item::Absent = bound { Ok(Vec::new()) } else { bound.dims() });
        let bounds = bounds.collect::<Result<Vec<_>>>()?;
        for (position, axis) in op.attr::<Vec<i64>>("axes")?.into_iter().enumerate() {
            let known = |which: usize| bounds.get(which)?.get(position)?.known();
            let is_safe = known(0).is_none_or(|start| matches!(start, 0 | 1))
                && known(1).is_none_or(|end| end == -1 || end >= i32::MAX.into())
                && known(2).is_none_or(|step| matches!(step, 1 | 2));
            if !is_safe && following.contains(&x.axis(axis)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A thin border of one width all round, as before a convolution. A pad of 0, or an uneven one, fills up to a size.
    fn is_safe_pad(&self, x: Val, results: &[Item], op: &Op) -> bool {
        let amounts = match op.raw.attribute("paddings") {
            Some(_) => op.attr::<Vec<i64>>("paddings").ok(),
            None => op.operands.get(1).and_then(|amounts| amounts.ints("the pads").ok()),
        };
        let Some(amounts) = amounts else { return true };
        let Some(&result) = tensors(results).first() else { return false };
        let widths: Vec<_> = amounts.into_iter().filter(|&width| width != 0).collect();
        let following = self.following_axes(x);
        let grows = |&axis: &usize| result.extent(axis as i64).ok() != x.extent(axis as i64).ok();
        if !following.iter().any(grows) {
            return !widths.is_empty();
        }
        widths.len() == 2 * following.len()
            && widths.iter().all(|&width| width == widths[0] && (1..=WIDEST_BORDER).contains(&width))
    }
}

/// The elements of a short constant or weight, or the one that fills a tensor.
fn few_numbers(val: Val) -> Vec<f64> {
    if let Some(filler) = val.made_by::<ConstantOfShape>().and_then(|node| node.value()) {
        return filler.floats().collect();
    }
    let Some(tensor) = val.read() else { return Vec::new() };
    let first = tensor.floats().next();
    if tensor.len() <= MOST_NUMBERS {
        return tensor.floats().collect();
    }
    first.filter(|&first| tensor.floats().all(|number| number == first)).into_iter().collect()
}
