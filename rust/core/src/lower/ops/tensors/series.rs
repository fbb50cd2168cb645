//! Tensors of one value, or of evenly spaced values, whose sizes come from operands.

use super::operands::Moved;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "full_like" => full_like;
    "fill" => full_like;
    "full_with_tensor" => full_with_tensor;
    "full_batch_size_like" => full_batch_size_like, "an empty input gives the shape that the op states, as in Paddle 2 and in the graph's record; the kernel of 3.3 gives the input's";
    "empty" => empty, "holds zeros, where Paddle leaves the memory as it was";
    "empty_like" => |op| op.operands().and_then(|[x]| filled_like(op, x, op.g.int(0))), "holds zeros, where Paddle leaves the memory as it was";
    "arange" => arange;
    "range_v2" => range;
    "linspace" => linspace;
    "logspace" => logspace;
};

fn real_dtype(op: &Op) -> Result<DType> {
    op.ignore(&["dtype"]);
    let dtype = op.result_dtype(0)?;
    ensure!(dtype.complex_part().is_none(), unsupported, "this op is not converted for complex numbers");
    Ok(dtype)
}

fn full_like<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, value] = op.operands()?;
    filled_like(op, x, value.tensor()?)
}

fn filled_like<'g>(op: &Op<'g>, x: &Item<'g>, value: Val<'g>) -> Result<Val<'g>> {
    let shape = if let Item::Tensor(x) = x { x.shape_tensor() } else { op.g.sizes(&Moved::new(x)?.dims()?) };
    Ok(op.g.fill(shape, value.cast(real_dtype(op)?)))
}

fn full_with_tensor<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [value, shape] = op.operands()?;
    Ok(op.g.fill(op.g.sizes(&shape.dims()?), value.scalar(real_dtype(op)?)?))
}

fn full_batch_size_like<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let dims: Vec<_> = op.attr::<Vec<i64>>("shape")?.into_iter().map(Dim::Known).collect();
    let axis = normalize_axis(op.attr("output_dim_idx")?, dims.len())?;
    let dims = spliced(&dims, axis, &[x.dim(op.attr("input_dim_idx")?)?]);
    Ok(op.g.fill(op.g.sizes(&dims), op.g.scalar(real_dtype(op)?, op.attr("value")?)))
}

fn empty<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [shape] = op.operands()?;
    Ok(op.g.fill(op.g.sizes(&shape.dims()?), op.g.scalar(real_dtype(op)?, 0.0)))
}

fn arange<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [start, end, step] = bounds(op)?;
    if step.dtype().is_integer() || step.as_float() == Some(1.0) {
        return Ok(op.g.node(Range, [start, end, step]).emit());
    }
    // Paddle counts in the result's type and runtimes in float64, which can give one element more.
    Ok(stepped(start, step, ((end - start) / step).apply(Ceil)))
}

/// As `arange`, but the end may be reached.
fn range<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [start, end, step] = bounds(op)?;
    let count = ((end - start) / step + 1).cast(DType::I64).cast(step.dtype());
    Ok(stepped(start, step, count))
}

fn bounds<'g>(op: &Op<'g>) -> Result<[Val<'g>; 3]> {
    let dtype = real_dtype(op)?;
    let [start, end, step] = op.tensors()?.map(|bound| bound.cast(dtype).reshape(&[]));
    ensure!(step.as_float() != Some(0.0), operand, "a range's step is 0");
    Ok([start, end, step])
}

fn stepped<'g>(start: Val<'g>, step: Val<'g>, count: Val<'g>) -> Val<'g> {
    let g = start.graph();
    let dtype = start.dtype();
    if dtype.is_integer() {
        return g.node(Range, [start, start + count * step, step]).emit();
    }
    let (Some(mut next), Some(step), Some(count)) = (start.as_float(), step.as_float(), count.as_float()) else {
        return g.node(Range, [start, start + (count - 0.5) * step, step]).emit();
    };
    // Paddle adds the step again and again, and its rounding errors with it.
    let add = |sum: f64| if dtype == DType::F64 { sum + step } else { (sum as f32 + step as f32).into() };
    g.generate(dtype, &[count.max(0.0) as i64], |_| {
        let value = next;
        next = add(value);
        value
    })
}

/// In float64. Paddle counts the second half back from the end, which is thus exact.
fn spaced<'g>(start: Val<'g>, stop: Val<'g>, count: Dim<'g>) -> Val<'g> {
    let g = start.graph();
    let wide = |val: Val<'g>| val.cast(DType::F64);
    let at = g.positions(count);
    let last = (count - 1).scalar(g);
    let step = wide(stop - start) / wide((count - 1).max(1).scalar(g));
    at.less((count / 2).max(1).scalar(g)).select(wide(start) + step * wide(at), wide(stop) - step * wide(last - at))
}

fn linspace<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [start, stop, count] = op.operands()?;
    let dtype = real_dtype(op)?;
    Ok(spaced(start.scalar(dtype)?, stop.scalar(dtype)?, count.tensor()?.into()).cast(dtype))
}

fn logspace<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [start, stop, count, base] = op.operands()?;
    let dtype = real_dtype(op)?;
    let exponents = spaced(start.scalar(dtype)?, stop.scalar(dtype)?, count.tensor()?.into());
    Ok(base.scalar(dtype)?.cast(DType::F64).with(Pow, exponents).cast(dtype))
}
