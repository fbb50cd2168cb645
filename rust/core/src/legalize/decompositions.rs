//! Decomposes the ops that are unsupported at an opset or in a type, into ops that it has.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::runtime::Runtime;
use crate::rewrite::prelude::*;

/// Below this, a function like `x + x^3` is closer to `x` than its formula with a logarithm is, in float64.
const NEAR_ZERO: f64 = 1e-5;

type Formula = for<'g> fn(&NodeRef<'g>) -> Option<Result<Val<'g>>>;

/// Rows of `Op: |view| formula;`. A view's first operand may be named too.
macro_rules! formulas {
    ($($op:ident: |$node:pat_param $(, $x:ident)?| $formula:expr;)+) => {
        fn formula(op: OpType) -> Option<Formula> {
            match op {
                $($op => Some(|node| node.view().map(|view: $op| {
                    $(let $x = node.x();)?
                    let $node = view;
                    Ok($formula)
                })),)+
                _ => None,
            }
        }
    };
}

formulas! {
    HardSwish: |node, x| x * node.g.node(HardSigmoid, [x]).alpha(1.0 / 6.0).beta(0.5).emit();
    HardSigmoid: |node, x| (x * node.alpha() + node.beta()).clip(0.0, 1.0);
    LeakyRelu: |node, x| below_zero(x, x * node.alpha());
    PRelu: |node, x| below_zero(x, x * node.slope());
    Elu: |node, x| below_zero(x, (x.apply(Exp) - 1.0) * node.alpha());
    Celu: |node, x| x.max(0.0) + (((x / node.alpha()).apply(Exp) - 1.0) * node.alpha()).min(0.0);
    Selu: |node, x| below_zero(x, (x.apply(Exp) - 1.0) * node.alpha()) * node.gamma();
    Relu: |_, x| x.max(0);
    ThresholdedRelu: |node, x| x.greater(node.alpha()).select(x, 0);
    Gelu: |node, x| gelu(x, node.approximate());
    Mish: |_, x| x * x.apply(Softplus).apply(Tanh);
    Softplus: |_, x| x.max(0.0) + ((-x.apply(Abs)).apply(Exp) + 1.0).apply(Log);
    Softsign: |_, x| x / (x.apply(Abs) + 1.0);
    Reciprocal: |_, x| 1.0 / x;
    Sigmoid: |_, x| 1.0 / ((-x).apply(Exp) + 1.0);
    Xor: |node| node.a().or(node.b()).and(!node.a().and(node.b()));
    Tan: |_, x| x.apply(Sin) / x.apply(Cos);
    Cosh: |_, x| (x.apply(Exp) + (-x).apply(Exp)) * 0.5;
    Sinh: |_, x| x.apply(Tanh) * x.apply(Cosh);
    Asinh: |_, x| x.apply(Abs).less(NEAR_ZERO).select(x, x.apply(Sign) * (x.apply(Abs) + (x * x + 1.0).apply(Sqrt)).apply(Log));
    Acosh: |_, x| (x + (x - 1.0).apply(Sqrt) * (x + 1.0).apply(Sqrt)).apply(Log);
    Atanh: |_, x| x.apply(Abs).less(NEAR_ZERO).select(x, ((1.0 + x) / (1.0 - x)).apply(Log) * 0.5);
    Round: |_, x| round(x);
    Sign: |_, x| x.greater(0).select(x.like(1), below_zero(x, x.like(-1)));
    GlobalAveragePool: |_, x| x.reduce(ReduceMean, &Vec::from_iter(2..x.rank()? as i64), true);
    GlobalMaxPool: |_, x| x.reduce(ReduceMax, &Vec::from_iter(2..x.rank()? as i64), true);
    ReduceL2: |node, x| node.g.node(ReduceSum, [x * x, node.axes()]).keepdims(node.keepdims()).emit().apply(Sqrt);
    ReduceMean: |node| mean(&node)?;
    InstanceNormalization: |node, x| standardize(x, 2, node.epsilon())?.scale_and_shift(1, Some(node.scale()), Some(node.bias()))?;
    BatchNormalization: |node| batch_norm(&node)?;
    LayerNormalization: |node| layer_norm(&node)?;
    LessOrEqual: |node| or_equal(node.b(), node.a());
    GreaterOrEqual: |node| or_equal(node.a(), node.b());
    IsNaN: |_, x| is_nan(x);
    IsInf: |_, x| x.greater(x.dtype().highest()).or(x.less(x.dtype().lowest()));
    Max: |node, x| node.operands().skip(1).fold(x, |a, b| a.less(b).select(b, a));
    Min: |node, x| node.operands().skip(1).fold(x, |a, b| b.less(a).select(b, a));
    Sum: |node, x| node.operands().skip(1).fold(x, |a, b| a + b);
    Clip: |node| clip(&node);
    Trilu: |node| triangle(&node)?;
}

pub fn has_formula(op: OpType) -> bool {
    formula(op).is_some()
}

/// Writes an unsupported op as its formula.
pub fn decompose_by_formula<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported(&node)?;
    plan(move || by_formula(&node))
}

pub fn by_formula<'g>(node: &NodeRef<'g>) -> Result<Val<'g>> {
    formula(node.op).and_then(|formula| formula(node)).unwrap_or_else(|| Ok(node.result()))
}

fn below_zero<'g>(x: Val<'g>, instead: Val<'g>) -> Val<'g> {
    x.less(0).select(instead, x)
}

fn or_equal<'g>(larger: Val<'g>, smaller: Val<'g>) -> Val<'g> {
    if larger.dtype().is_float() { larger.greater(smaller).or(larger.equal(smaller)) } else { !larger.less(smaller) }
}

/// Every other value is below infinity or above 0.
fn is_nan(x: Val) -> Val {
    !x.less(f64::INFINITY).or(x.greater(0.0))
}

pub fn clip<'g>(node: &Clip<'g>) -> Val<'g> {
    let raised = node.low().map_or(node.x(), |low| node.x().max(low));
    node.high().map_or(raised, |high| raised.min(high))
}

/// In the order that runtimes fuse back into one kernel.
fn gelu(x: Val, approximation: Approximation) -> Val {
    match approximation {
        Approximation::Tanh => x * 0.5 * (((x + x.with(Pow, 3.0) * 0.044715) * FRAC_2_PI.sqrt()).apply(Tanh) + 1.0),
        Approximation::None => x * ((x / SQRT_2).apply(Erf) + 1.0) * 0.5,
    }
}

pub fn batch_norm<'g>(node: &BatchNormalization<'g>) -> Result<Val<'g>> {
    let factors = node.scale() / (node.variance() + node.epsilon()).apply(Sqrt);
    node.x().scale_and_shift(1, Some(factors), Some(node.bias() - node.mean() * factors))
}

fn layer_norm<'g>(node: &LayerNormalization<'g>) -> Result<Val<'g>> {
    let scaled = standardize(node.x(), node.axis(), node.epsilon())? * node.scale();
    Ok(node.bias().map_or(scaled, |bias| scaled + bias))
}

/// To mean 0 and variance 1 over the axes from `first` on, computed in float32 at least.
fn standardize(input: Val, first: i64, epsilon: f64) -> Result<Val> {
    let x = if input.dtype().bits() < 32 { input.cast(DType::F32) } else { input };
    let axes: Vec<i64> = (x.axis(first)? as i64..x.rank()? as i64).collect();
    let centred = x - x.reduce(ReduceMean, &axes, true);
    let variance = centred.with(Pow, 2.0).reduce(ReduceMean, &axes, true);
    Ok((centred / (variance + epsilon).apply(Sqrt)).cast(input.dtype()))
}

fn mean<'g>(node: &ReduceMean<'g>) -> Result<Val<'g>> {
    let g = node.g;
    let x = node.x();
    let count = Dim::product(&x.shape_tensor().gather(0, node.axes()).elements()?).scalar(g);
    Ok(g.node(ReduceSum, [x, node.axes()]).keepdims(node.keepdims()).emit() / count.cast(x.dtype()))
}

/// Ties go to the even neighbour.
fn round(x: Val) -> Val {
    let below = x.apply(Floor);
    let rest = x - below;
    let is_odd = (below * 0.5).apply(Floor).less(below * 0.5);
    rest.greater(0.5).or(is_odd.and(!rest.less(0.5))).select(below + 1.0, below)
}

fn triangle<'g>(node: &Trilu<'g>) -> Result<Val<'g>> {
    let g = node.g;
    let x = node.x();
    let offsets = g.positions(x.dim(-1)?) - g.positions(x.dim(-2)?).unsqueeze(&[1]);
    let diagonal = node.diagonal().map_or(g.int(0), |diagonal| diagonal.reshape(&[]));
    Ok(if node.upper() { offsets.less(diagonal) } else { offsets.greater(diagonal) }.select(x.like(0), x))
}

/// Writes an equality as other comparisons.
pub fn decompose_equal<'g>(node: Equal<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported(&node)?;
    let a = node.a();
    let b = node.b();
    plan(move || Ok(!a.less(b).or(a.greater(b)).or(is_nan(a)).or(is_nan(b))))
}

/// Writes a remainder of integers by way of their quotient.
pub fn decompose_remainder<'g>(node: Mod<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported(&node)?;
    let a = node.a();
    let b = node.b();
    require(a.dtype().is_integer(), "a quotient of floats is rounded")?;
    plan(move || Ok(remainder_by_quotient(a, b, node.fmod())))
}

/// A truncated remainder has the sign of the dividend, and any other that of the divisor.
pub fn remainder_by_quotient<'g>(a: Val<'g>, b: Val<'g>, is_truncated: bool) -> Val<'g> {
    let rest = a - a / b * b;
    if is_truncated {
        return rest;
    }
    rest.less(0).and(b.greater(0)).or(rest.greater(0).and(b.less(0))).select(rest + b, rest)
}

/// Writes a `Range` by way of `NonZero`.
///
/// The positions of the ones in a vector of ones are 0, 1, 2 and so on.
pub fn decompose_range<'g>(node: Range<'g>, runtime: &Runtime) -> Planned<'g> {
    runtime.require_unsupported(&node)?;
    let g = node.g;
    let start = node.start();
    let end = node.end();
    let step = node.step();
    require(step.as_int().is_some_and(|step| step.abs() == 1), "only a step of 1 or -1 is counted exactly")?;
    plan(move || {
        let count = Dim::from(((end - start).cast(DType::F64) / step.cast(DType::F64)).cast(DType::F32).apply(Ceil));
        let count = if start.as_int() == Some(0) && step.as_int() == Some(1) { Dim::from(end) } else { count };
        let positions = g.fill(count.max(0).vector(g), g.scalar(DType::F32, 1.0)).apply(NonZero).squeeze(&[0]);
        Ok((positions.cast(start.dtype()) * step + start).assume_shape(node.result().shape()?))
    })
}
