//! Spells out the ops that an opset lacks, or lacks for a type, in ops that it has.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::element_types::working_type;
use crate::graph::{Attrs, Change, Dim, NodeRef, Val};
use crate::problem::{Problem, Result};
use crate::tensor::DType;

type Spelling = for<'g> fn(&NodeRef<'g>) -> Result<Option<Val<'g>>>;

fn spelling(op: &str) -> Option<Spelling> {
    Some(match op {
        "HardSwish" => |node| {
            let x = node.arg(0);
            Ok(Some(x * node.g.node("HardSigmoid", [x]).attr("alpha", 1.0 / 6.0).attr("beta", 0.5).emit()))
        },
        "HardSigmoid" => {
            |node| Ok(Some((node.arg(0) * setting(node, "alpha", 0.2) + setting(node, "beta", 0.5)).clip(0.0, 1.0)))
        }
        "LeakyRelu" => |node| Ok(Some(below_zero(node.arg(0), node.arg(0) * setting(node, "alpha", 0.01)))),
        "PRelu" => |node| Ok(Some(below_zero(node.arg(0), node.arg(0) * node.arg(1)))),
        "Elu" => {
            |node| Ok(Some(below_zero(node.arg(0), (node.arg(0).apply("Exp") - 1.0) * setting(node, "alpha", 1.0))))
        }
        "Celu" => |node| {
            let (x, alpha) = (node.arg(0), setting(node, "alpha", 1.0));
            Ok(Some(x.max(0.0) + (((x / alpha).apply("Exp") - 1.0) * alpha).min(0.0)))
        },
        "ThresholdedRelu" => |node| Ok(Some(node.arg(0).greater(setting(node, "alpha", 1.0)).select(node.arg(0), 0.0))),
        "Relu" => |node| Ok(Some(node.arg(0).max(0))),
        "Mish" => |node| Ok(Some(node.arg(0) * node.arg(0).apply("Softplus").apply("Tanh"))),
        "GlobalAveragePool" => |node| over_all_cells(node, "ReduceMean"),
        "GlobalMaxPool" => |node| over_all_cells(node, "ReduceMax"),
        "Selu" => |node| {
            let negative = (node.arg(0).apply("Exp") - 1.0) * setting(node, "alpha", 1.673_263_242_354_377_3);
            Ok(Some(below_zero(node.arg(0), negative) * setting(node, "gamma", 1.050_700_987_355_480_5)))
        },
        "Softplus" => {
            |node| Ok(Some(node.arg(0).max(0.0) + ((-node.arg(0).apply("Abs")).apply("Exp") + 1.0).apply("Log")))
        }
        "Softsign" => |node| Ok(Some(node.arg(0) / (node.arg(0).apply("Abs") + 1.0))),
        "Tan" => |node| Ok(Some(node.arg(0).apply("Sin") / node.arg(0).apply("Cos"))),
        "Cosh" => |node| Ok(Some((node.arg(0).apply("Exp") + (-node.arg(0)).apply("Exp")) * 0.5)),
        "Sinh" => |node| Ok(Some(node.arg(0).apply("Tanh") * node.arg(0).apply("Cosh"))),
        "Asinh" => |node| {
            let x = node.arg(0);
            Ok(Some(x.apply("Sign") * (x.apply("Abs") + (x * x + 1.0).apply("Sqrt")).apply("Log")))
        },
        "Acosh" => |node| Ok(Some((node.arg(0) + (node.arg(0) * node.arg(0) - 1.0).apply("Sqrt")).apply("Log"))),
        "Atanh" => |node| Ok(Some(((1.0 + node.arg(0)) / (1.0 - node.arg(0))).apply("Log") * 0.5)),
        "InstanceNormalization" => |node| {
            let per_channel =
                |at| Ok::<_, Problem>(node.arg(at).unsqueeze(&(1..node.arg(0).rank()? as i64 - 1).collect::<Vec<_>>()));
            Ok(Some(standardize(node, 2)? * per_channel(1)? + per_channel(2)?))
        },
        "Gelu" => gelu,
        "LayerNormalization" => layer_normalization,
        "LessOrEqual" => |node| Ok(Some(or_equal(node.arg(1), node.arg(0)))),
        "GreaterOrEqual" => |node| Ok(Some(or_equal(node.arg(0), node.arg(1)))),
        "Equal" => |node| {
            let (a, b) = (node.arg(0), node.arg(1));
            Ok(a.dtype().is_float().then(|| !a.less(b).or(a.greater(b)).or(is_nan(a)).or(is_nan(b))))
        },
        "IsNaN" => |node| Ok(Some(is_nan(node.arg(0)))),
        "IsInf" => is_infinite,
        "Max" => |node| Ok(node.args().into_iter().flatten().reduce(|a, b| a.less(b).select(b, a))),
        "Min" => |node| Ok(node.args().into_iter().flatten().reduce(|a, b| b.less(a).select(b, a))),
        "Sum" => |node| Ok(node.args().into_iter().flatten().reduce(|a, b| a + b)),
        "Clip" => |node| Ok(Some(clip(node))),
        "BitwiseAnd" | "BitwiseOr" | "BitwiseXor" => |node| Ok(super::bitwise::spell_out(node)),
        "Round" => round,
        "Mod" => remainder,
        "Range" => range,
        "Trilu" => triangle,
        _ => return None,
    })
}

pub fn spell_out<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    let Some(spell) = spelling(&node.op) else { return Ok(Change::Keep) };
    if working_type(&node.op, node.arg(0).dtype(), opset).is_some() {
        return Ok(Change::Keep);
    }
    Ok(spell(node)?.map_or(Change::Keep, Change::from))
}

fn setting(node: &NodeRef, name: &str, usual: f64) -> f64 {
    node.attrs.float(name).map_or(usual, f64::from)
}

fn over_all_cells<'g>(node: &NodeRef<'g>, reduction: &'static str) -> Result<Option<Val<'g>>> {
    Ok(Some(node.arg(0).reduce(reduction, &(2..node.arg(0).rank()? as i64).collect::<Vec<_>>(), true)))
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

fn is_infinite<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let (x, highest) = (node.arg(0), node.arg(0).dtype().highest());
    let wanted = |name, test: Val<'g>| (node.attrs.int(name) != Some(0)).then_some(test);
    let tests = [wanted("detect_positive", x.greater(highest)), wanted("detect_negative", x.less(-highest))];
    Ok(tests.into_iter().flatten().reduce(Val::or))
}

pub fn clip<'g>(node: &NodeRef<'g>) -> Val<'g> {
    let raised = node.optional(1).map_or(node.arg(0), |low| node.arg(0).max(low));
    node.optional(2).map_or(raised, |high| raised.min(high))
}

/// In the order that ONNX Runtime fuses back into one kernel.
fn gelu<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let x = node.arg(0);
    Ok(Some(match node.attrs.text("approximate") {
        Some("tanh") => x * 0.5 * (((x + x.with("Pow", 3.0) * 0.044715) * FRAC_2_PI.sqrt()).apply("Tanh") + 1.0),
        _ => x * ((x / SQRT_2).apply("Erf") + 1.0) * 0.5,
    }))
}

fn layer_normalization<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let scaled = standardize(node, node.attrs.needed("axis", Attrs::int)?)? * node.arg(1);
    Ok(Some(node.optional(2).map_or(scaled, |bias| scaled + bias)))
}

/// To mean 0 and variance 1 over the axes from `first` on, computed in float32 at least.
fn standardize<'g>(node: &NodeRef<'g>, first: i64) -> Result<Val<'g>> {
    let own = node.arg(0).dtype();
    let x = if own.bytes() < 4 { node.arg(0).cast(DType::F32) } else { node.arg(0) };
    let axes: Vec<i64> = (x.axis(first)? as i64..x.rank()? as i64).collect();
    let centred = x - x.reduce("ReduceMean", &axes, true);
    let variance = centred.with("Pow", 2.0).reduce("ReduceMean", &axes, true);
    Ok((centred / (variance + setting(node, "epsilon", 1e-5)).apply("Sqrt")).cast(own))
}

/// Ties go to the even neighbour.
fn round<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let x = node.arg(0);
    let below = x.apply("Floor");
    let (rest, is_odd) = (x - below, (below * 0.5).apply("Floor").less(below * 0.5));
    Ok(Some(rest.greater(0.5).or(is_odd.and(!rest.less(0.5))).select(below + 1.0, below)))
}

fn remainder<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let (a, b) = (node.arg(0), node.arg(1));
    if !a.dtype().is_integer() {
        return Ok(None);
    }
    let rest = a - a / b * b;
    let has_other_sign = rest.less(0).and(b.greater(0)).or(rest.greater(0).and(b.less(0)));
    Ok(Some(if node.attrs.flag("fmod") { rest } else { has_other_sign.select(rest + b, rest) }))
}

/// The positions of the ones in a vector of ones are 0, 1, 2 and so on.
fn range<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let (g, [start, end, step]) = (node.g, [0, 1, 2].map(|at| node.arg(at)));
    let count = Dim::from(((end - start).cast(DType::F64) / step.cast(DType::F64)).cast(DType::F32).apply("Ceil"));
    let count = if start.as_int() == Some(0) && step.as_int() == Some(1) { Dim::from(end) } else { count };
    let is_exact = start.dtype().is_integer() && step.as_int().is_some_and(|step| step.abs() == 1);
    let positions = g.fill(count.max(0).vector(g), g.scalar(DType::F32, 1.0)).apply("NonZero").squeeze(&[0]);
    Ok(is_exact.then(|| {
        (positions.cast(start.dtype()) * step + start).assume_shape(node.result().ty().shape.unwrap_or_default())
    }))
}

fn triangle<'g>(node: &NodeRef<'g>) -> Result<Option<Val<'g>>> {
    let (g, x) = (node.g, node.arg(0));
    let offsets = g.positions(x.dim(-1)?) - g.positions(x.dim(-2)?).unsqueeze(&[1]);
    let diagonal = node.optional(1).map_or(g.int(0), |diagonal| diagonal.reshape(&[]));
    let is_dropped =
        if node.attrs.int("upper") == Some(0) { offsets.greater(diagonal) } else { offsets.less(diagonal) };
    Ok(Some(is_dropped.select(x.like(0), x)))
}
