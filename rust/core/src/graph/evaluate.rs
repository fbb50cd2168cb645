//! Computes ONNX ops on tensors in memory.

use super::{Attrs, normalize_axis};
use crate::tensor::{DType, Tensor, broadcast_strides, contiguous_strides, strided_indices};

/// An op whose result's type and shape the shape rules have already found.
pub struct Call<'a> {
    pub op: &'a str,
    pub attrs: &'a Attrs,
    pub dtype: DType,
    pub shape: &'a [usize],
}

pub fn is_reshape(op: &str) -> bool {
    matches!(op, "Reshape" | "Squeeze" | "Unsqueeze" | "Flatten" | "Identity")
}

/// Whether each result depends only on the inputs' elements at its own position, and no element makes it fail.
pub fn is_total_elementwise(call: &Call) -> bool {
    let is_arithmetic = unary(call.op).is_some() || float_binary(call.op).is_some() || call.op == "Clip";
    matches!(call.op, "Cast" | "Where") || comparison(call.op).is_some() || (is_arithmetic && call.dtype.is_float())
}

/// Whether the op succeeds whatever its first input holds.
pub fn is_total_on_first_input(op: &str) -> bool {
    matches!(op, "Transpose" | "Slice" | "Expand" | "Tile") || reduction(op).is_some()
}

/// `None` for an op that is not known here, and for one that would fail at run time.
pub fn evaluate(call: &Call, inputs: &[Option<&Tensor>]) -> Option<Tensor> {
    let Call { op, attrs, dtype, shape } = *call;
    let input = |position: usize| inputs.get(position).copied().flatten();
    let x = input(0)?;
    let count = shape.iter().product();
    let view = |strides, base| x.pick(shape, strided_indices(shape, strides, base, 0));
    Some(match op {
        _ if is_reshape(op) => (x.len() == count).then(|| x.pick(shape, 0..count))?,
        "Cast" => x.cast(dtype),
        "ConstantOfShape" => attrs.tensor("value")?.pick(shape, std::iter::repeat_n(0, count)),
        "Expand" => broadcast(x, shape),
        "Transpose" => {
            let strides = contiguous_strides(x.shape());
            view(attrs.ints("perm")?.iter().map(|&axis| strides[axis as usize]).collect(), 0)
        }
        "Slice" => {
            let (mut strides, mut base) = (contiguous_strides(x.shape()), 0isize);
            for (at, &axis) in input(3)?.ints()?.iter().enumerate() {
                let axis = normalize_axis(axis, shape.len()).ok()?;
                let bound = |position| input(position)?.ints()?.get(at).copied();
                let range = SliceRange::new(x.shape()[axis] as i64, bound(1)?, bound(2)?, bound(4).unwrap_or(1))?;
                base += range.start as isize * strides[axis];
                strides[axis] *= if range.count > 1 { range.step as isize } else { 0 };
            }
            view(strides, base)
        }
        "Tile" => {
            let repeats = input(1)?.ints()?.iter().zip(x.shape());
            let doubled: Vec<usize> = repeats.flat_map(|(&times, &size)| [times as usize, size]).collect();
            let strides = contiguous_strides(x.shape()).into_iter().flat_map(|stride| [0, stride]).collect();
            x.pick(shape, strided_indices(if count == 0 { &[0] } else { &doubled }, strides, 0, 0))
        }
        "Gather" => gather(x, input(1)?.ints()?, normalize_axis(attrs.int("axis")?, x.shape().len()).ok()?, shape)?,
        "Concat" => concat(call, &inputs.iter().copied().collect::<Option<Vec<_>>>()?)?,
        "Range" => match (x.ints(), input(2)?.ints()) {
            (Some(&[start]), Some(&[step])) => {
                Tensor::from_ints(dtype, shape, (0..count as i64).map(|at| start.wrapping_add(at.wrapping_mul(step))))
            }
            _ => {
                let (start, step) = (x.floats().next()?, input(2)?.floats().next()?);
                Tensor::from_floats(dtype, shape, (0..count).map(|at| start + at as f64 * step))
            }
        },
        "Trilu" => {
            let (&[.., rows, columns], diagonal) = (shape, input(1).map_or(Some(0), |k| k.ints()?.first().copied())?)
            else {
                return None;
            };
            let offset = |at: usize| (at % columns) as i64 - (at / columns % rows) as i64;
            let is_kept =
                |at| if attrs.int("upper") == Some(0) { offset(at) <= diagonal } else { offset(at) >= diagonal };
            let with_zero = Tensor::chain(dtype, &[x, &Tensor::from_ints(dtype, &[1], [0])]);
            with_zero.pick(shape, (0..count).map(|at| if is_kept(at) { at } else { count }))
        }
        "Where" => {
            let both = Tensor::chain(dtype, &[&broadcast(input(1)?, shape), &broadcast(input(2)?, shape)]);
            both.pick(
                shape,
                broadcast(x, shape).floats().enumerate().map(|(at, is)| if is != 0.0 { at } else { count + at }),
            )
        }
        "Clip" => {
            let bounded = |x: Tensor, op, bound: Option<&Tensor>| {
                bound.map_or(Some(x.clone()), |b| binary(op, &x, b, dtype, shape))
            };
            bounded(bounded(x.clone(), "Max", input(1))?, "Min", input(2))?
        }
        _ if reduction(op).is_some() => reduce(call, x, input(1)?.ints()?)?,
        "Mod" if attrs.flag("fmod") => return None,
        _ if inputs.len() == 2 => binary(op, x, input(1)?, dtype, shape)?,
        _ if inputs.len() > 2 => return None,
        _ => match (x.ints(), op) {
            (Some(values), "Not") => Tensor::from_ints(dtype, shape, values.iter().map(|&value| (value == 0).into())),
            (Some(values), "Neg") => Tensor::from_ints(dtype, shape, values.iter().map(|value| value.wrapping_neg())),
            (Some(values), "Abs") => Tensor::from_ints(dtype, shape, values.iter().map(|value| value.wrapping_abs())),
            (Some(values), "Sign") => Tensor::from_ints(dtype, shape, values.iter().map(|value| value.signum())),
            (Some(_), _) => return None,
            (None, _) => Tensor::from_floats(dtype, shape, x.floats().map(unary(op)?)),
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
    let axis = normalize_axis(call.attrs.int("axis")?, call.shape.len()).ok()?;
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

fn reduction(op: &str) -> Option<&'static str> {
    Some(match op {
        "ReduceSum" | "ReduceMean" => "Add",
        "ReduceProd" => "Mul",
        "ReduceMax" => "Max",
        "ReduceMin" => "Min",
        _ => return None,
    })
}

fn reduce(call: &Call, x: &Tensor, axes: &[i64]) -> Option<Tensor> {
    let mut kept = x.shape().to_vec();
    for &axis in axes {
        kept[normalize_axis(axis, x.shape().len()).ok()?] = 1;
    }
    let count: usize = kept.iter().product();
    let targets = strided_indices(x.shape(), broadcast_strides(&kept, kept.len()), 0, 0);
    let step = reduction(call.op).filter(|_| !x.is_empty())?;
    let divisor = if call.op == "ReduceMean" { x.len() / count } else { 1 };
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
            let totals = fold(count, targets.zip(values.iter().copied()), int_binary(step)?)?;
            Tensor::from_ints(call.dtype, call.shape, totals.into_iter().map(|total| total / divisor as i64))
        }
        None => {
            let step = float_binary(step)?;
            let totals = fold(count, targets.zip(x.floats()), |a, b| Some(step(a, b)))?;
            Tensor::from_floats(call.dtype, call.shape, totals.into_iter().map(|total| total / divisor as f64))
        }
    })
}

fn binary(op: &str, a: &Tensor, b: &Tensor, dtype: DType, shape: &[usize]) -> Option<Tensor> {
    let (compare, on_floats, on_ints) = (comparison(op), float_binary(op), int_binary(op));
    if compare.is_none() && on_floats.is_none() && on_ints.is_none() {
        return None;
    }
    let (a, b) = (broadcast(a, shape), broadcast(b, shape));
    Some(match (a.ints().zip(b.ints()), compare) {
        (Some((a, b)), Some(holds)) => {
            Tensor::from_ints(dtype, shape, a.iter().zip(b).map(|(a, b)| holds(a.cmp(b)).into()))
        }
        (None, Some(holds)) => {
            let pairs = a.floats().zip(b.floats());
            Tensor::from_ints(dtype, shape, pairs.map(|(a, b)| a.partial_cmp(&b).is_some_and(holds).into()))
        }
        (Some((a, b)), None) => {
            let step = on_ints?;
            Tensor::from_ints(dtype, shape, a.iter().zip(b).map(|(&a, &b)| step(a, b)).collect::<Option<Vec<_>>>()?)
        }
        (None, None) => {
            let step = on_floats?;
            Tensor::from_floats(dtype, shape, a.floats().zip(b.floats()).map(|(a, b)| step(a, b)))
        }
    })
}

fn comparison(op: &str) -> Option<fn(std::cmp::Ordering) -> bool> {
    use std::cmp::Ordering;
    Some(match op {
        "Equal" => Ordering::is_eq,
        "Less" => Ordering::is_lt,
        "Greater" => Ordering::is_gt,
        "LessOrEqual" => Ordering::is_le,
        "GreaterOrEqual" => Ordering::is_ge,
        _ => return None,
    })
}

fn int_binary(op: &str) -> Option<fn(i64, i64) -> Option<i64>> {
    Some(match op {
        "Add" => |a, b| Some(a.wrapping_add(b)),
        "Sub" => |a, b| Some(a.wrapping_sub(b)),
        "Mul" => |a, b| Some(a.wrapping_mul(b)),
        "Div" => i64::checked_div,
        // The remainder has the divisor's sign.
        "Mod" => |a, b| a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest }),
        "Pow" => |a, b| a.checked_pow(b.try_into().ok()?),
        "Min" => |a, b| Some(a.min(b)),
        "Max" => |a, b| Some(a.max(b)),
        "And" | "BitwiseAnd" => |a, b| Some(a & b),
        "Or" | "BitwiseOr" => |a, b| Some(a | b),
        "Xor" | "BitwiseXor" => |a, b| Some(a ^ b),
        _ => return None,
    })
}

/// Rounding an f64 result to f32 gives what f32 arithmetic gives, for the four basic operations and the root.
fn float_binary(op: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match op {
        "Add" => |a, b| a + b,
        "Sub" => |a, b| a - b,
        "Mul" => |a, b| a * b,
        "Div" => |a, b| a / b,
        "Pow" => f64::powf,
        "Min" => |a, b| if a.is_nan() || a < b { a } else { b },
        "Max" => |a, b| if a.is_nan() || a > b { a } else { b },
        _ => return None,
    })
}

fn unary(op: &str) -> Option<fn(f64) -> f64> {
    Some(match op {
        "Neg" => |x| -x,
        "Abs" => f64::abs,
        "Sign" => |x| if x == 0.0 { 0.0 } else { x.signum() },
        "Floor" => f64::floor,
        "Ceil" => f64::ceil,
        "Round" => f64::round_ties_even,
        "Sqrt" => f64::sqrt,
        "Reciprocal" => f64::recip,
        "Exp" => f64::exp,
        "Log" => f64::ln,
        "Sin" => f64::sin,
        "Cos" => f64::cos,
        "Tanh" => f64::tanh,
        "Sigmoid" => |x| 1.0 / (1.0 + (-x).exp()),
        "Relu" => |x| if x < 0.0 { 0.0 } else { x },
        "IsNaN" => |x| u8::from(x.is_nan()).into(),
        _ => return None,
    })
}
