//! A weight stays on disk: it is a recipe over ranges of Paddle's file, evaluated in bounded chunks while writing.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::attrs::{Attrs, key};
use super::evaluate::{Call, SliceRange, evaluate, is_total_elementwise};
use super::op_type::OpType::{self, *};
use super::op_type::{Fold, traits};
use super::{weight_product, weight_rounding};
use crate::ir::tensor::{DType, Tensor, WeightStore, broadcast_strides, normalize_axis, strided_indices};
use crate::problem::{Code, Problem, Result};

/// Up to this many elements, a weight may be held in memory whole.
const SMALL: usize = 1 << 18;
/// Recipes share their parts, so this bounds both their depth and the work of evaluating one.
const MOST_STEPS: usize = 96;

#[derive(Clone, Debug)]
pub struct Weight {
    dtype: DType,
    shape: Vec<usize>,
    recipe: Arc<Recipe>,
    /// The first parameter that it is made from.
    name: Option<Arc<str>>,
    steps: usize,
}

/// Gives a weight in a form that no op on tensors computes, such as packed bits.
pub trait Encoder: std::fmt::Debug + Send + Sync {
    /// As [`Weight::read`].
    fn read(&self, file: Option<&dyn WeightStore>, first: usize, out: &mut [u8]) -> Result<()>;
}

#[derive(Debug)]
enum Recipe {
    /// The offset is `None` when the model is only inspected.
    Stored(Option<u64>),
    Literal(Arc<Tensor>),
    /// Runs of other weights' elements, end to end.
    Joined(Vec<(Arc<Weight>, Range<usize>)>),
    /// A matrix of any size times a small one, in float32.
    Product([Arc<Weight>; 2]),
    Encoded(Box<dyn Encoder>),
    /// Float32 as int8, in runs of this length that each keep their sum.
    Rounded(Arc<Weight>, usize),
    /// An op whose inputs are small, or are as large as its result and are read at the same positions.
    Computed {
        op: OpType,
        attrs: Attrs,
        shape: Vec<usize>,
        inputs: Vec<Option<Arc<Weight>>>,
        is_elementwise: bool,
        /// A large weight's factors for each channel, kept from one chunk to the next.
        factors: OnceLock<Arc<Tensor>>,
    },
}

impl Weight {
    pub fn stored(name: &str, dtype: DType, shape: Vec<usize>, offset: Option<u64>) -> Self {
        Weight { dtype, shape, recipe: Arc::new(Recipe::Stored(offset)), name: Some(name.into()), steps: 1 }
    }

    pub fn literal(tensor: Arc<Tensor>) -> Self {
        let dtype = tensor.dtype();
        let shape = tensor.shape().to_vec();
        Weight { dtype, shape, recipe: Arc::new(Recipe::Literal(tensor)), name: None, steps: 0 }
    }

    pub fn encoded(name: &str, dtype: DType, shape: Vec<usize>, encoder: Box<dyn Encoder>) -> Self {
        Weight { dtype, shape, recipe: Arc::new(Recipe::Encoded(encoder)), name: Some(name.into()), steps: 1 }
    }

    /// Equal for weights that hold the same elements in the same order, as long as both live.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.recipe).addr()
    }

    /// The matrix that this one was folded from by a `Transpose`.
    pub fn transpose_of(&self) -> Option<Arc<Weight>> {
        let Recipe::Computed { op: Transpose, shape, inputs, .. } = &*self.recipe else { return None };
        inputs[0].clone().filter(|_| shape.len() == 2 && *shape == self.shape)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether it is computed from what Paddle stored.
    pub fn is_derived(&self) -> bool {
        self.steps > 1
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_small(&self) -> bool {
        self.elements() <= SMALL
    }

    /// The result of an op on weights, if it can be computed in bounded memory and is no larger than they are.
    pub(super) fn derive(call: &Call, inputs: Vec<Option<Arc<Weight>>>) -> Option<Weight> {
        let given = || inputs.iter().flatten();
        let first = inputs.first()?.as_ref()?;
        let dtype = call.dtype;
        let shape = call.shape.to_vec();
        if call.op.is(traits::RESHAPES) {
            return Some(Weight { shape, ..(**first).clone() });
        }
        let count: usize = shape.iter().product();
        let steps = given().map(|input| input.steps).sum::<usize>() + 1;
        if count == 0 || steps > MOST_STEPS || count > SMALL.max(given().map(|input| input.elements()).sum()) {
            return None;
        }
        let name = given().find_map(|input| input.name.clone());
        let is_elementwise =
            is_total_elementwise(call) && given().all(|input| input.is_small() || input.elements() == count);
        let has_literal_settings = given().skip(1).all(|input| input.literal_ints().is_some());
        let is_total = call.op == Concat
            || (has_literal_settings
                && (matches!(call.op.facts().fold, Fold::Picks | Fold::Total(_)) || gathers_in_range(call, &inputs)));
        let is_small = count <= SMALL && given().all(|input| input.is_small() && input.elements() > 0);
        let recipe = match leading_runs(call, &inputs) {
            Some(runs) => Recipe::Joined(runs),
            None if is_elementwise || (is_total && is_small) => Recipe::Computed {
                op: call.op,
                attrs: call.attrs.clone(),
                shape: shape.clone(),
                inputs,
                is_elementwise,
                factors: OnceLock::new(),
            },
            None => return None,
        };
        Some(Weight { dtype, shape, recipe: Arc::new(recipe), name, steps })
    }

    pub(super) fn product(left: Arc<Weight>, right: Arc<Weight>) -> Option<Weight> {
        let (&[rows, inner], &[right_rows, columns]) = (&left.shape[..], &right.shape[..]) else { return None };
        let steps = left.steps + right.steps + 2;
        let name = left.name.clone().or(right.name.clone());
        let fits = inner == right_rows && rows * inner * columns > 0 && right.is_small() && steps <= MOST_STEPS;
        (fits && [left.dtype, right.dtype] == [DType::F32; 2]).then(|| {
            let recipe = Arc::new(Recipe::Product([left, right]));
            Weight { dtype: DType::F32, shape: vec![rows, columns], recipe, name, steps }
        })
    }

    /// `run` divides the number of elements.
    pub fn rounded(self: Arc<Self>, run: usize) -> Weight {
        let recipe = Arc::new(Recipe::Rounded(self.clone(), run));
        Weight { dtype: DType::I8, recipe, steps: self.steps + 1, ..(*self).clone() }
    }

    /// Whether these recipes are short enough to be combined with those of another layer.
    pub fn leave_room(weights: &[Arc<Weight>]) -> bool {
        weights.iter().map(|weight| weight.steps).sum::<usize>() <= MOST_STEPS / 2 - 8
    }

    fn literal_ints(&self) -> Option<&[i64]> {
        if let Recipe::Literal(tensor) = &*self.recipe { tensor.ints() } else { None }
    }

    /// The whole weight, which should be small.
    pub fn tensor(&self, file: Option<&dyn WeightStore>) -> Result<Arc<Tensor>> {
        match &*self.recipe {
            Recipe::Literal(tensor) if tensor.shape() == self.shape => Ok(tensor.clone()),
            _ => self.chunk(file, 0..self.elements(), &self.shape).map(Arc::new),
        }
    }

    /// A run of elements, as a tensor of `shape`.
    pub fn chunk(&self, file: Option<&dyn WeightStore>, run: Range<usize>, shape: &[usize]) -> Result<Tensor> {
        let mut bytes = vec![0; run.len() * self.dtype.bytes()];
        self.read(file, run.start, &mut bytes)?;
        Ok(Tensor::from_bytes(self.dtype, shape, &bytes))
    }

    /// Fills `out` with the bytes of the elements from `first` on.
    pub fn read(&self, file: Option<&dyn WeightStore>, first: usize, out: &mut [u8]) -> Result<()> {
        let width = self.dtype.bytes();
        let run = first..first + out.len() / width;
        let tensor = match &*self.recipe {
            Recipe::Stored(offset) => {
                let (file, offset) =
                    file.zip(*offset).ok_or_else(|| Problem::new(Code::Internal, "no weights file is open"))?;
                return file.read_at(offset + (first * width) as u64, out);
            }
            Recipe::Joined(parts) => {
                let mut start = 0;
                for (part, taken) in parts {
                    let from = run.start.max(start);
                    let to = run.end.min(start + taken.len());
                    if from < to {
                        part.read(
                            file,
                            taken.start + from - start,
                            &mut out[(from - first) * width..(to - first) * width],
                        )?;
                    }
                    start += taken.len();
                }
                return Ok(());
            }
            Recipe::Product([left, right]) => {
                let sizes = [right.shape[0], right.shape[1]];
                return weight_product::read(
                    &|at, to| left.read(file, at, to),
                    &|at, to| right.read(file, at, to),
                    sizes,
                    first,
                    out,
                );
            }
            Recipe::Encoded(encoder) => return encoder.read(file, first, out),
            Recipe::Rounded(source, length) => {
                let whole = weight_rounding::covering(run, *length);
                let mut bytes = vec![0; whole.len() * size_of::<f32>()];
                source.read(file, whole.start, &mut bytes)?;
                let numbers = Vec::from_iter(bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)));
                let integers = weight_rounding::round_in_runs(&numbers, *length);
                out.iter_mut().zip(&integers[first - whole.start..]).for_each(|(slot, &integer)| *slot = integer as u8);
                return Ok(());
            }
            Recipe::Literal(tensor) => tensor.pick(&[run.len()], run),
            Recipe::Computed { op, attrs, shape, inputs, is_elementwise, factors } => {
                let call = Call { op: *op, attrs, dtype: self.dtype, shape };
                match is_elementwise {
                    true if read_quickly(&call, inputs, factors, file, first, out)? => return Ok(()),
                    true => compute_run(&call, inputs, file, run)?,
                    false => compute(&call, inputs, |input| input.tensor(file))?.pick(&[run.len()], run),
                }
            }
        };
        let mut bytes = Vec::new();
        tensor.write_bytes(&mut bytes);
        out.copy_from_slice(&bytes);
        Ok(())
    }
}

fn gathers_in_range(call: &Call, inputs: &[Option<Arc<Weight>>]) -> bool {
    let (Gather, [Some(table), Some(indices)]) = (call.op, inputs) else { return false };
    let axis = call.attrs.get(key::axis).and_then(|axis| normalize_axis(axis, table.shape.len()).ok());
    let is_row = |axis: usize| move |&index: &i64| normalize_axis(index, table.shape[axis]).is_ok();
    axis.zip(indices.literal_ints()).is_some_and(|(axis, indices)| indices.iter().all(is_row(axis)))
}

/// A `Concat` or `Slice` along the first axis that is longer than 1 only moves whole runs, at any size.
fn leading_runs(call: &Call, inputs: &[Option<Arc<Weight>>]) -> Option<Vec<(Arc<Weight>, Range<usize>)>> {
    let source = inputs.first()?.as_ref()?;
    let leading = |axis: i64| {
        normalize_axis(axis, source.shape.len()).ok().filter(|&axis| source.shape[..axis].iter().all(|&size| size == 1))
    };
    let setting = |position: usize| {
        if let [value] = inputs.get(position)?.as_ref()?.literal_ints()? { Some(*value) } else { None }
    };
    match call.op {
        Concat => {
            leading(call.attrs.get(key::axis)?)?;
            Some(inputs.iter().flatten().map(|part| (part.clone(), 0..part.elements())).collect())
        }
        Slice if inputs.len() == 4 => {
            let axis = leading(setting(3)?)?;
            let rows = SliceRange::new(source.shape[axis] as i64, setting(1)?, setting(2)?, 1)?;
            let row: usize = source.shape[axis + 1..].iter().product();
            Some(vec![(source.clone(), rows.start as usize * row..(rows.start + rows.count) as usize * row)])
        }
        _ => None,
    }
}

fn compute(
    call: &Call,
    inputs: &[Option<Arc<Weight>>],
    read: impl Fn(&Weight) -> Result<Arc<Tensor>>,
) -> Result<Tensor> {
    let inputs = inputs.iter().map(|input| input.as_deref().map(&read).transpose()).collect::<Result<Vec<_>>>()?;
    evaluate(call, &inputs.iter().map(Option::as_deref).collect::<Vec<_>>())
        .ok_or_else(|| Problem::new(Code::Internal, format!("{} cannot be computed on a weight", call.op)))
}

fn compute_run(
    call: &Call,
    inputs: &[Option<Arc<Weight>>],
    file: Option<&dyn WeightStore>,
    run: Range<usize>,
) -> Result<Tensor> {
    let count = call.shape.iter().product::<usize>();
    let flat = [run.len()];
    compute(&Call { shape: &flat, ..*call }, inputs, |input| {
        if input.elements() == count {
            return input.chunk(file, run.clone(), &flat).map(Arc::new);
        }
        let positions = strided_indices(call.shape, broadcast_strides(&input.shape, call.shape.len()), 0, run.start);
        Ok(Arc::new(input.tensor(file)?.pick(&flat, positions.take(run.len()))))
    })
}

/// The recipes that touch most of a model's bytes, on raw floats: a scale for each channel, and the casts from bf16 and to f16.
fn read_quickly(
    call: &Call,
    inputs: &[Option<Arc<Weight>>],
    kept: &OnceLock<Arc<Tensor>>,
    file: Option<&dyn WeightStore>,
    first: usize,
    out: &mut [u8],
) -> Result<bool> {
    let Some(Some(source)) = inputs.first() else { return Ok(false) };
    if (call.op, source.dtype, call.dtype) == (Cast, DType::BF16, DType::F32) {
        let mut bytes = vec![0; out.len() / 2];
        source.read(file, first, &mut bytes)?;
        for (slot, &[low, high]) in out.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
            *slot = [0, 0, low, high];
        }
        return Ok(true);
    }
    if source.dtype != DType::F32 || source.elements() != call.shape.iter().product::<usize>() {
        return Ok(false);
    }
    match (call.op, inputs) {
        (Cast, _) if call.dtype == DType::F16 => {
            let mut bytes = vec![0; out.len() * 2];
            source.read(file, first, &mut bytes)?;
            let wide: Vec<f32> = bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)).collect();
            let mut narrow = vec![f16::ZERO; wide.len()];
            narrow.convert_from_f32_slice(&wide);
            out.as_chunks_mut().0.iter_mut().zip(narrow).for_each(|(slot, element)| *slot = element.to_le_bytes());
        }
        (Mul, [_, Some(factors)]) if factors.is_small() => {
            source.read(file, first, out)?;
            let strides = broadcast_strides(&factors.shape, call.shape.len());
            let varying = strides.iter().rposition(|&stride| stride != 0).map_or(0, |axis| axis + 1);
            let width: usize = call.shape[varying..].iter().product();
            let factors = kept.get().cloned().map_or_else(|| factors.tensor(file), Ok)?;
            if factors.len() <= source.elements() / 256 {
                kept.get_or_init(|| factors.clone());
            }
            let mut rest = out.as_chunks_mut().0;
            let mut skipped = first % width;
            for position in strided_indices(&call.shape[..varying], strides, 0, first / width) {
                let (run, later) = rest.split_at_mut((width - skipped).min(rest.len()));
                let factor = factors.float_at(position) as f32;
                run.iter_mut().for_each(|slot| *slot = (f32::from_le_bytes(*slot) * factor).to_le_bytes());
                if later.is_empty() {
                    break;
                }
                (rest, skipped) = (later, 0);
            }
        }
        _ => return Ok(false),
    }
    Ok(true)
}
