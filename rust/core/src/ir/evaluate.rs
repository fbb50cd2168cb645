//! Computes ONNX ops on tensors in memory.

use super::attrs::{Attrs, key};
use super::op_type::OpType::{self, *};
use super::op_type::{Fold, traits};
use crate::ir::tensor::{DType, Tensor, broadcast_strides, contiguous_strides, normalize_axis, strided_indices};

/// An op whose result's type and shape the shape rules have already found.
pub struct Call<'a> {
    pub op: OpType,
    pub attrs: &'a Attrs,
    pub dtype: DType,
    pub shape: &'a [usize],
}

/// Whether each result depends only on the inputs' elements at its own position, and no element makes it fail.
pub fn is_total_elementwise(call: &Call) -> bool {
    match (call.op, call.op.facts().fold) {
        (Cast | Where, _) | (_, Fold::Compare(_)) => true,
        (Clip, _) | (_, Fold::Map(Some(_), _) | Fold::Combine(Some(_), _)) => call.dtype.is_float(),
        _ => false,
    }
}

/// `None` for an op that is not known here, and for one that would fail at run time.
pub fn evaluate(call: &Call, inputs: &[Option<&Tensor>]) -> Option<Tensor> {
    let Call { op, attrs, dtype, shape } = *call;
    let input = |position: usize| inputs.get(position).copied().flatten();
    let x = input(0)?;
    let count = shape.iter().product();
    let view = |strides, base| x.pick(shape, strided_indices(shape, strides, base, 0));
    Some(match op {
        _ if op.is(traits::RESHAPES) => (x.len() == count).then(|| x.pick(shape, 0..count))?,
        Cast => x.cast(dtype),
        ConstantOfShape => attrs.get(key::value)?.pick(shape, std::iter::repeat_n(0, count)),
        Expand => broadcast(x, shape),
        Transpose => {
            let strides = contiguous_strides(x.shape());
            view(attrs.get(key::perm)?.iter().map(|&axis| strides[axis as usize]).collect(), 0)
        }
        Slice => {
            let mut strides = contiguous_strides(x.shape());
            let mut base = 0isize;
            for (at, &axis) in input(3)?.ints()?.iter().enumerate() {
                let axis = normalize_axis(axis, shape.len()).ok()?;
                let bound = |position| input(position)?.ints()?.get(at).copied();
                let range = SliceRange::new(x.shape()[axis] as i64, bound(1)?, bound(2)?, bound(4).unwrap_or(1))?;
                base += range.start as isize * strides[axis];
                strides[axis] *= if range.count > 1 { range.step as isize } else { 0 };
            }
            view(strides, base)
        }
        Tile => {
            let repeats = input(1)?.ints()?.iter().zip(x.shape());
            let doubled: Vec<usize> = repeats.flat_map(|(&times, &size)| [times as usize, size]).collect();
            let strides = contiguous_strides(x.shape()).into_iter().flat_map(|stride| [0, stride]).collect();
            x.pick(shape, strided_indices(if count == 0 { &[0] } else { &doubled }, strides, 0, 0))
        }
        Gather => gather(x, input(1)?.ints()?, normalize_axis(attrs.get(key::axis)?, x.shape().len()).ok()?, shape)?,
        Concat => concat(call, &inputs.iter().copied().collect::<Option<Vec<_>>>()?)?,
        Range => match (x.ints(), input(2)?.ints()) {
            (Some(&[start]), Some(&[step])) => {
                Tensor::from_ints(dtype, shape, (0..count as i64).map(|at| start.wrapping_add(at.wrapping_mul(step))))
            }
            _ => {
                let start = x.floats().next()?;
                let step = input(2)?.floats().next()?;
                Tensor::from_floats(dtype, shape, (0..count).map(|at| start + at as f64 * step))
            }
        },
        Trilu => {
            let (&[.., rows, columns], diagonal) = (shape, input(1).map_or(Some(0), |k| k.ints()?.first().copied())?)
            else {
                return None;
            };
            let offset = |at: usize| (at % columns) as i64 - (at / columns % rows) as i64;
            let is_kept =
                |at| if attrs.get(key::upper) == Some(false) { offset(at) <= diagonal } else { offset(at) >= diagonal };
            let with_zero = Tensor::chain(dtype, &[x, &Tensor::from_ints(dtype, &[1], [0])]);
            with_zero.pick(shape, (0..count).map(|at| if is_kept(at) { at } else { count }))
        }
        Where => {
            let both = Tensor::chain(dtype, &[&broadcast(input(1)?, shape), &broadcast(input(2)?, shape)]);
            both.pick(
                shape,
                broadcast(x, shape).floats().enumerate().map(|(at, is)| if is != 0.0 { at } else { count + at }),
            )
        }
        Clip => {
            let bounded = |x: Tensor, op, bound: Option<&Tensor>| {
                bound.map_or(Some(x.clone()), |b| binary(op, &x, b, dtype, shape))
            };
            bounded(bounded(x.clone(), Max, input(1))?, Min, input(2))?
        }
        Mod if attrs.get(key::fmod) == Some(true) => return None,
        _ => match (op.facts().fold, x.ints(), inputs) {
            (Fold::Total(step), _, [_, axes]) => reduce(call, step, x, (*axes)?.ints()?)?,
            (Fold::Map(_, on_ints), Some(values), _) => {
                Tensor::from_ints(dtype, shape, values.iter().copied().map(on_ints?))
            }
            (Fold::Map(on_floats, _), None, _) => Tensor::from_floats(dtype, shape, x.floats().map(on_floats?)),
            (_, _, [_, other]) => binary(op, x, (*other)?, dtype, shape)?,
            _ => return None,
        },
    })
}

/// The positions that ONNX's `Slice` takes along one axis.
pub struct SliceRange {
    pub start: i64,
    pub step: i64,
    pub count: i64,
}

impl SliceRange {
    pub fn new(size: i64, start: i64, end: i64, step: i64) -> Option<Self> {
        let from_front = |bound: i64| if bound < 0 { bound.saturating_add(size) } else { bound };
        let (start, distance) = match step {
            0 => return None,
            _ if size == 0 => (0, 0),
            1.. => {
                (from_front(start).clamp(0, size), from_front(end).clamp(0, size) - from_front(start).clamp(0, size))
            }
            _ => {
                let start = from_front(start).clamp(0, size - 1);
                (start, start - from_front(end).clamp(-1, size - 1))
            }
        };
        Some(SliceRange { start, step, count: (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as i64 })
    }
}

fn broadcast(x: &Tensor, shape: &[usize]) -> Tensor {
    x.pick(shape, strided_indices(shape, broadcast_strides(x.shape(), shape.len()), 0, 0))
}

fn gather(x: &Tensor, indices: &[i64], axis: usize, shape: &[usize]) -> Option<Tensor> {
    let size = x.shape()[axis];
    let rows: Vec<usize> = indices.iter().map(|&index| normalize_axis(index, size).ok()).collect::<Option<_>>()?;
    let inner: usize = x.shape()[axis + 1..].iter().product();
    let position = |at: usize| (at / inner / rows.len() * size + rows[at / inner % rows.len()]) * inner + at % inner;
    Some(x.pick(shape, (0..shape.iter().product()).map(position)))
}

fn concat(call: &Call, parts: &[&Tensor]) -> Option<Tensor> {
    let axis = normalize_axis(call.attrs.get(key::axis)?, call.shape.len()).ok()?;
    let all = Tensor::chain(call.dtype, parts);
    let outer = if all.is_empty() { 0 } else { call.shape[..axis].iter().product() };
    let mut positions = Vec::with_capacity(all.len());
    for row in 0..outer {
        let mut base = 0;
        for part in parts {
            let width = part.len() / outer;
            positions.extend(base + row * width..base + (row + 1) * width);
            base += part.len();
        }
    }
    Some(all.pick(call.shape, positions))
}

fn reduce(call: &Call, step: OpType, x: &Tensor, axes: &[i64]) -> Option<Tensor> {
    let mut kept = x.shape().to_vec();
    for &axis in axes {
        kept[normalize_axis(axis, x.shape().len()).ok()?] = 1;
    }
    let count: usize = kept.iter().product();
    let targets = strided_indices(x.shape(), broadcast_strides(&kept, kept.len()), 0, 0);
    let (Fold::Combine(on_floats, on_ints), false) = (step.facts().fold, x.is_empty()) else { return None };
    let divisor = if call.op == ReduceMean { x.len() / count } else { 1 };
    fn fold<T: Copy>(
        count: usize,
        items: impl Iterator<Item = (usize, T)>,
        step: impl Fn(T, T) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut totals = vec![None; count];
        for (target, item) in items {
            totals[target] = totals[target].map_or(Some(item), |total| step(total, item));
        }
        totals.into_iter().collect()
    }
    Some(match x.ints() {
        Some(values) => {
            let totals = fold(count, targets.zip(values.iter().copied()), on_ints?)?;
            Tensor::from_ints(call.dtype, call.shape, totals.into_iter().map(|total| total / divisor as i64))
        }
        None => {
            let step = on_floats?;
            let totals = fold(count, targets.zip(x.floats()), |a, b| Some(step(a, b)))?;
            Tensor::from_floats(call.dtype, call.shape, totals.into_iter().map(|total| total / divisor as f64))
        }
    })
}

fn binary(op: OpType, a: &Tensor, b: &Tensor, dtype: DType, shape: &[usize]) -> Option<Tensor> {
    let fold = Some(op.facts().fold).filter(|fold| matches!(fold, Fold::Compare(_) | Fold::Combine(..)))?;
    let a = broadcast(a, shape);
    let b = broadcast(b, shape);
    let ints = a.ints().zip(b.ints()).map(|(a, b)| a.iter().zip(b));
    let floats = a.floats().zip(b.floats());
    Some(match (fold, ints) {
        (Fold::Compare(holds), Some(ints)) => {
            Tensor::from_ints(dtype, shape, ints.map(|(a, b)| holds(a.cmp(b)).into()))
        }
        (Fold::Compare(holds), None) => {
            Tensor::from_ints(dtype, shape, floats.map(|(a, b)| a.partial_cmp(&b).is_some_and(holds).into()))
        }
        (Fold::Combine(_, Some(step)), Some(ints)) => {
            Tensor::from_ints(dtype, shape, ints.map(|(&a, &b)| step(a, b)).collect::<Option<Vec<_>>>()?)
        }
        (Fold::Combine(Some(step), _), None) => Tensor::from_floats(dtype, shape, floats.map(|(a, b)| step(a, b))),
        _ => return None,
    })
}
