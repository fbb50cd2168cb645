//! The stages between parsing and writing, in their order. `convert` and `inspect` both run them.

use crate::graph::ops::QuantizeLinear;
use crate::graph::{Block, Driver, Graph, RuleRecord, TailError};
use crate::half_layer::HalfLayer;
use crate::legalize::Fit;
use crate::model::Model;
use crate::options::Options;
use crate::passes::Halving;
use crate::pir::Program;
use crate::problem::{Code, Problem, Problems};
use crate::targets::{self, Target};
use crate::tensor::{Size, TensorInfo};
use crate::{legalize, lower, passes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Lower,
    Tidy,
    Fit,
}

/// `after` sees the model after each stage; after lowering, also one that is then refused.
pub fn run(
    g: &Graph,
    program: &Program,
    options: &Options,
    after: &mut dyn FnMut(Stage, &Model),
) -> Result<(Model, Vec<RuleRecord>), Problems> {
    let target = Target::named(options.target)?;
    let fit = &Fit { is_int8: options.int8, narrows_float64: options.fp32, ..target.fit(options.opset, options.fp16)? };
    let (mut model, problems) = lower::lower(g, program, options)?;
    after(Stage::Lower, &model);
    problems.into_result()?;
    check_sizes(target, &model.inputs(g))?;

    let driver = &mut Driver::new(g, options.is_cancelled, options.explain);
    lower::tails::follow(g, driver, &mut model.body)?;
    if options.optimize {
        passes::tidy(driver, &mut model.body)?;
        if options.pixels.is_some() {
            passes::fold_pixels(driver, &mut model.body)?;
        }
    }
    after(Stage::Tidy, &model);

    let body = &mut model.body;
    model.notes.extend(choose_arithmetic(g, driver, body, target, options)?);
    g.mark_magnified(body, TailError::Coarse);
    let has_changed = legalize::come_down(driver, body, &target.chosen(targets::EARLY), fit)?;
    if options.optimize {
        if has_changed {
            passes::tidy(driver, body)?;
        }
        driver.once(body, &target.chosen(targets::TUNING), fit)?;
    }
    let kept = options.keep_fp32.as_deref();
    let halving = |body: &mut Block| Halving::measure(g, body, kept.unwrap_or_default(), options.is_cancelled);
    if kept.is_some() {
        model.half_layers = HalfLayer::list(g, body);
    }
    if options.fp16 {
        let halving = halving(body)?;
        passes::to_half_precision(driver, body, &halving)?;
    }
    let store = |driver: &mut Driver, body: &mut Block| {
        let halving = options.fp16_weights.then(|| halving(body)).transpose()?;
        halving.map_or(Ok(()), |halving| passes::store_in_halves(driver, body, &halving))
    };
    driver.once(body, &target.chosen(targets::FORMS), fit)?;
    let fitted = legalize::into_opset(
        g,
        driver,
        body,
        [targets::LATE, targets::LAST].map(|step| target.chosen(step)),
        fit,
        store,
    );
    fitted.map_err(|problems| problems.map(with_way_round_nms))?;
    model.declares_shapes = !target.infers_own_shapes;
    after(Stage::Fit, &model);

    let mut record = driver.record.take().unwrap_or_default();
    record.retain(|one| one.fired > 0 || !one.declined.is_empty());
    for one in &mut record {
        one.needed_for = target.rules.get(one.rule).map(|reason| format!("{}: {}", reason.seen, reason.why));
    }
    Ok((model, record))
}

/// Brings a quantised model to integers if that is asked for. Tells the user in which of the two it will run.
fn choose_arithmetic(
    g: &Graph,
    driver: &mut Driver,
    body: &mut Block,
    target: &Target,
    options: &Options,
) -> Result<Option<String>, Problems> {
    if !options.int8 {
        let mut is_quantized = false;
        g.walk(body, &mut |node| is_quantized |= node.op == QuantizeLinear);
        let remedy = if target.int8.is_some() { "; --int8 runs it in integers, with other rounding" } else { "" };
        return Ok(is_quantized.then(|| format!("the model is quantised. To stay exact it will run in floats{remedy}")));
    }
    let lacking = || Problem::new(Code::BadOption, format!("{} takes no 8-bit levels from an ONNX file", target.title));
    let levels = target.int8.ok_or_else(|| lacking().help("leave --int8 out, and quantise with its own tools"))?;
    let [all, in_integers] = passes::to_integers(g, driver, body, levels)?;
    let counted =
        format!("{in_integers} of {all} layers with weights are in the form that {} runs in integers", target.title);
    Ok(Some(format!("{counted}; the answer differs from Paddle's by rounding")))
}

fn check_sizes(target: &Target, inputs: &[TensorInfo]) -> Result<(), Problem> {
    for TensorInfo { name, shape, .. } in inputs {
        let (fault, remedy) = match shape.as_deref().unwrap_or_default() {
            sizes if target.needs_fixed_sizes && sizes.iter().any(|size| matches!(size, Size::Named(_))) => {
                (format!("takes only fixed sizes, and the input `{name}` has an unknown one"), "give all its sizes")
            }
            [Size::Fixed(batch @ 2..), _, ..] if target.has_no_batch => {
                (format!("has no batch axis, and the input `{name}` has a batch of {batch}"), "make that 1")
            }
            _ => continue,
        };
        return Err(Problem::unsupported(format!("{} {fault}", target.title))
            .help(format!("{remedy} with --input-shape {name}=DIMS")));
    }
    Ok(())
}

fn with_way_round_nms(problem: Problem) -> Problem {
    match problem.place.as_ref().is_some_and(|place| lower::is_final_nms(&place.op))
        && problem.code == Code::UnsupportedUse
    {
        true => problem.help("convert with --no-nms, and suppress the boxes in your own code"),
        false => problem,
    }
}
