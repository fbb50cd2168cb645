//! Random tensors. They have Paddle's distribution and not its numbers, so seeds are ignored.

use super::arithmetic::shifted;
use super::operands::{Along, only};
use super::order::top;
use super::reductions::first_extreme;
use crate::lower::prelude::*;

const OWN_NUMBERS: &str = "the runtime draws its own numbers, whatever the seed";

pub const OPS: &[Row] = rows! {
    "dropout" => dropout, "in training mode, the runtime draws its own numbers";
    "gaussian" => |op| op.operands().and_then(|[shape]| gaussian(op, &shape.dims()?)), OWN_NUMBERS;
    "gaussian_inplace" => |op| gaussian(op, &only(op)?.dims()?), OWN_NUMBERS;
    "uniform" => uniform, OWN_NUMBERS;
    "uniform_inplace" => uniform_inplace, OWN_NUMBERS;
    "uniform_random_batch_size_like" => uniform_batch_size_like, OWN_NUMBERS;
    "randint" => randint, OWN_NUMBERS;
    "randperm" => randperm, OWN_NUMBERS;
    "bernoulli" => |op| only(op).map(|p| uniform_like(p).less(p).cast(p.dtype())), OWN_NUMBERS;
    "exponential" => |op| Ok(exponential_like(only(op)?) / op.attr::<f64>("lam")?), OWN_NUMBERS;
    "multinomial" => multinomial, OWN_NUMBERS;
    "gumbel_softmax" => gumbel_softmax, OWN_NUMBERS;
};

const UNIFORM: [OpType; 2] = [RandomUniform, RandomUniformLike];
const NORMAL: [OpType; 2] = [RandomNormal, RandomNormalLike];

/// The standard form of a distribution. Runtimes draw no half floats.
fn draw<'g>(g: &'g Graph, [fixed, like]: [OpType; 2], dims: &[Dim<'g>], dtype: DType) -> Val<'g> {
    let drawn = if dtype == DType::F64 { dtype } else { DType::F32 };
    let node = match dims.iter().map(|dim| dim.known()).collect::<Option<Vec<_>>>() {
        Some(shape) if !shape.is_empty() => g.node(fixed, [None]).shape(shape),
        _ => g.node(like, [g.fill(g.sizes(dims), g.scalar(drawn, 0.0))]),
    };
    node.dtype(drawn).emit().cast(dtype)
}

/// From 0 up to 1, in the shape and type of `x`.
pub fn uniform_like(x: Val) -> Val {
    x.dims().map_or_else(|problem| x.graph().fail(problem), |dims| draw(x.graph(), UNIFORM, &dims, x.dtype()))
}

fn exponential_like(x: Val) -> Val {
    -(1.0 - uniform_like(x)).apply(Log)
}

fn dropout<'g>(op: &Op<'g>) -> Result<[Option<Val<'g>>; 2]> {
    op.ignore(&["seed", "fix_seed"]);
    let [x, _, p] = op.operands()?;
    let x = x.tensor()?;
    let p = p.scalar(DType::F32)?;
    let upscales = op.choice("mode", &[("upscale_in_train", true), ("downgrade_in_infer", false)])?;
    let kept_share = (1.0 - p).cast(x.dtype());
    if op.attr("is_test")? {
        return Ok([Some(if upscales { x } else { x * kept_share }), None]);
    }
    let is_kept = !draw(op.g, UNIFORM, &x.dims()?, DType::F32).less(p);
    Ok([Some(is_kept.select(if upscales { x / kept_share } else { x }, 0)), Some(is_kept.cast(DType::U8))])
}

fn gaussian<'g>(op: &Op<'g>, dims: &[Dim<'g>]) -> Result<Val<'g>> {
    op.ignore(&["seed", "dtype"]);
    let spread = draw(op.g, NORMAL, dims, op.result_dtype(0)?) * op.attr::<f64>("std")?;
    Ok(shifted(spread, spread.like(op.attr::<f64>("mean")?)))
}

fn uniform<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["seed"]);
    let [shape, low, high] = op.operands()?;
    let dtype = op.attr("dtype")?;
    let low = low.scalar(dtype)?;
    let high = high.scalar(dtype)?;
    Ok(shifted(draw(op.g, UNIFORM, &shape.dims()?, dtype) * (high - low), low))
}

fn uniform_inplace<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    between_attributes(op, uniform_like(only(op)?))
}

fn uniform_batch_size_like<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let mut dims: Vec<Dim> = op.attr::<Vec<i64>>("shape")?.into_iter().map(Dim::Known).collect();
    let batch_axis = normalize_axis(op.attr("output_dim_idx")?, dims.len())?;
    dims[batch_axis] = only(op)?.dim(op.attr("input_dim_idx")?)?;
    between_attributes(op, draw(op.g, UNIFORM, &dims, op.attr("dtype")?))
}

fn between_attributes<'g>(op: &Op<'g>, standard: Val<'g>) -> Result<Val<'g>> {
    op.ignore(&["seed", "diag_step", "diag_val"]);
    ensure!(op.attr::<i64>("diag_num")? == 0, unsupported, "a fixed diagonal is not converted");
    let low = op.attr::<f64>("min")?;
    let high = op.attr::<f64>("max")?;
    Ok(shifted(standard * (high - low), standard.like(low)))
}

/// A type fine enough to choose evenly among `count` outcomes.
fn resolving(count: f64) -> DType {
    if count <= 65536.0 { DType::F32 } else { DType::F64 }
}

fn randint<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["seed"]);
    let [shape] = op.operands()?;
    let low = op.attr::<i64>("low")?;
    let high = op.attr::<i64>("high")?;
    ensure!(low < high, attribute, "`low` is not below `high`");
    let count = high.abs_diff(low) as f64;
    let offsets = (draw(op.g, UNIFORM, &shape.dims()?, resolving(count)) * count).min(count - 1.0);
    Ok((offsets.cast(DType::I64) + low).cast(op.attr("dtype")?))
}

fn randperm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let count = op.attr::<i64>("n")?;
    let [_, order] = top(draw(op.g, UNIFORM, &[count.into()], resolving(count as f64)), 0, count.into(), true);
    Ok(order.cast(op.attr("dtype")?))
}

fn multinomial<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [weights, count] = op.operands()?;
    let weights = weights.tensor()?;
    let axis = weights.axis(-1)? as i64;
    if !op.attr::<bool>("replacement")? {
        // Each class arrives after a time that is exponential in its weight, and the first ones win.
        let [_, earliest] = top(weights / exponential_like(weights), axis, count.tensor()?.into(), true);
        return Ok(earliest);
    }
    let added: &[i64] = if axis == 0 { &[0] } else { &[] };
    let count = count.int("the number of samples")?;
    let logits = weights.cast(DType::F32).apply(Log).unsqueeze(added);
    let samples = Type::tensor(DType::I64, [logits.extent(0)?, Dim::Known(count).extent()]);
    let node = op.g.node(Multinomial, [logits]).sample_size(count).dtype(DType::I64);
    Ok(node.typed([samples]).emit().squeeze(added))
}

fn gumbel_softmax<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let along = Along::of(op)?;
    let logits = (along.x - exponential_like(along.x).apply(Log)) / op.attr::<f64>("temperature")?;
    if !op.attr::<bool>("hard")? {
        return Ok(along.restored(logits.softmax(along.axis)));
    }
    // One more class, which never wins, gives an empty axis a winner too.
    let none = vec![Dim::Known(0); logits.rank()?];
    let padded =
        logits.pad(&none, &spliced(&none, logits.axis(along.axis)?, &[1.into()]), logits.like(f64::NEG_INFINITY));
    let winner = first_extreme(ArgMax, padded, along.axis, true);
    Ok(along.restored(along.positions()?.equal(winner).cast(along.x.dtype())))
}
