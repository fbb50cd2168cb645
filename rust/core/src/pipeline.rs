//! Lowering, and then every pass in the order in which they run. `convert` and `inspect` both come here.

use crate::analysis::inspect::cache_axes;
use crate::analysis::{Emptiness, NearZeroError, Overshoot, Sensitivity, ValueRanges, size_names};
use crate::config::Config;
use crate::ir::Graph;
use crate::ir::model::Model;
use crate::legalize::{self, Runtime};
use crate::lower::{self, Hooks, exact_near_zero, special_values, zero_signs};
use crate::optimize;
use crate::paddle::Program;
use crate::precision::low_bit::{self, LowBitOptions};
use crate::precision::{self, IntegerLayout, Layer, Overflows, Precision, PrecisionPlan, Probe, QdqLayout};
use crate::problem::{Code, Problem, Problems};
use crate::rewrite::rule::Rule;
use crate::rewrite::{Pass, PassManager, RuleRecord, RuleSet};
use crate::targets::{self, Target};
use crate::transformers;

/// The name under which an observer sees the graph before the first pass.
pub const LOWERING: &str = "lower";

#[rustfmt::skip]
fn passes<'a>() -> Vec<Pass<Context<'a>>> {
    type P<'a> = Pass<Context<'a>>;
    let has_low_bit_weights = |c: &Context| c.config.has_low_bit_weights();
    let recognizes = |c: &Context| c.recognizes_transformers();
    let fuses = |c: &Context| c.recognizes_transformers() && c.runtime.has_transformer_ops();
    let optimizes = |c: &Context| c.config.optimize;
    let narrows = |c: &Context| c.config.optimize && !c.target.rules_in(targets::NARROWINGS).is_empty();
    let is_int8 = |c: &Context| c.plan.default == Precision::Int8;
    let has_paddles_ranges = |c: &Context| c.plan.default == Precision::Int8 && !c.plan.ranges.is_empty();
    let is_calibrated = |c: &Context| c.is_calibrated();
    let is_fp16 = |c: &Context| c.plan.default == Precision::Float16;
    let has_fp16_weights = |c: &Context| c.plan.default == Precision::Float16Weights;
    vec![
        P::function("pad-detections", |g, model, _| Ok(legalize::pad_outputs(g, model)?)).only_if(|c| c.config.fixed_nms),
        P::once("means-of-nothing", |_| special_values::means()).only_if(|c| !c.target.takes_plain_forms),
        P::once("plain-forms", |_| special_values::plain_forms()).only_if(|c| c.target.takes_plain_forms),
        P::once("exact-forms", exact_forms).only_if(|c| !c.target.takes_plain_forms),
        P::once("positive-zeros", |_| zero_signs::positive_zeros()),
        P::once("floor-softmax", |_| exact_near_zero::floors()),
        P::once("round-softplus", |_| exact_near_zero::steps()),
        P::to_fixpoint("optimize", |_| optimize::simplifications()).only_if(optimizes),
        P::to_fixpoint("fold-pixels", |_| optimize::pixel_folds()).only_if(|c| c.config.optimize && c.config.preprocessing().is_some()),

        P::function("note-fake-quant", note_fake_quant).only_if(|c| c.plan.default != Precision::Int8),
        P::once("unfreeze-layers", |_| precision::unfreeze_layers()).only_if(is_int8),
        P::function("collect-ranges", collect_ranges).only_if(is_int8),
        P::once("strip-fake-quant", |_| precision::strip_fake_quant()).only_if(is_int8),
        P::function("list-int8-layers", list_layers).only_if(|c| c.config.uses_int8() && c.config.chooses_layers()),
        P::function("propagate-ranges", propagate_ranges).only_if(has_paddles_ranges),
        P::once("insert-qdq", |c| precision::insert_qdq(&c.qdq)).only_if(has_paddles_ranges),
        P::function("probe-activations", probe_activations).only_if(|c| c.is_calibrated() && c.config.probes),
        P::function("choose-integer-layers", choose_integer_layers).only_if(is_calibrated),
        P::once("run-in-integers", |c| precision::run_in_integers(&c.integers)).only_if(is_calibrated),
        P::once("decompose-fake-quant", |_| precision::decompose_fake_quant()),
        P::once("nan-past-quantizers", |_| special_values::quantizers()).only_if(|c| !c.target.takes_plain_forms && !c.config.uses_int8()),

        P::once("target-exact-near-zero", exact_for_target),
        P::once("target-zero-signs", zero_signs_for_target),
        P::once("target-bounds", bounds_for_target),
        P::once("target-large-numbers", large_numbers_for_target),
        P::once("decompose-composites", |c| c.rules(legalize::COMPOSITES, &[])),
        P::once("measure-before-attention", |c| c.rules(transformers::SIZES, &[])).only_if(recognizes),
        P::once("fuse-rotary-embeddings", |_| transformers::rotations()).only_if(fuses),
        P::once("fuse-attention-and-norms", |c| c.rules(transformers::FUSIONS, &[])).only_if(recognizes),
        P::once("keep-masked-rows", |_| transformers::masks()).only_if(fuses),
        P::once("plain-attention-and-norms", |c| c.rules(transformers::PLAIN_FORMS, &[])).only_if(recognizes),
        P::once("target-substitutions", |c| c.rules(&[], targets::SUBSTITUTIONS)),
        P::to_fixpoint("optimize-again", |_| optimize::simplifications()).only_if(optimizes),
        P::function("fuse-caches", fuse_caches).only_if(fuses),
        P::once("merge-heads", |c| c.rules(transformers::LAYOUTS, &[])).only_if(fuses),
        P::to_fixpoint("optimize-layouts", |_| optimize::simplifications()).only_if(fuses),
        P::once("target-speedups", |c| c.rules(&[], targets::SPEEDUPS)).only_if(optimizes),

        P::once("shrink-weights", |c| precision::shrink_weights(&c.plan, c.integers.scheme)).only_if(|c| c.is_calibrated() && c.plan.trial_layers.is_none()),
        P::once("merge-shrunk-weights", |_| optimize::cse()).only_if(is_calibrated),

        P::function("probe-magnitudes", probe_magnitudes).only_if(|c| c.plan.default == Precision::Float16 && c.config.probes),
        P::function("find-overflows", find_overflows).only_if(is_fp16),
        P::function("choose-fp32-layers", choose_fp32_layers).only_if(|c| !c.config.uses_int8() && c.config.chooses_layers()),
        P::once("scale-down", |c| precision::scale_down(&c.plan)).only_if(|c| c.target.computes_in_fp16 && c.plan.default == Precision::Float16 && c.config.calibrates()),
        P::once("to-fp16", |c| precision::to_fp16(&c.plan, c.hooks.is_cancelled)).only_if(is_fp16),
        P::once("merge-fp16-casts", |_| optimize::cse()).only_if(is_fp16),

        P::once("target-canonicalizations", |c| c.rules(&[], targets::CANONICALIZATIONS)),
        P::once("target-empty-inputs", empty_inputs_for_target),
        P::to_fixpoint("decompose", |c| vec![c.rules(legalize::DECOMPOSITIONS, targets::WORKAROUNDS)]),
        P::once("target-narrowings", narrowings_for_target).only_if(narrows),
        P::to_fixpoint("decompose-again", |c| vec![c.rules(legalize::DECOMPOSITIONS, targets::WORKAROUNDS)]).only_if(narrows),
        // The last pass may need a higher opset still, and a refusal names the lowest one for the whole model.
        P::once("cast-unsupported-types", |c| c.rules(legalize::CASTS, &[])).deferring_problems(),
        P::once("weights-to-fp16", |c| precision::weights_to_fp16(&c.plan, c.hooks.is_cancelled)).only_if(has_fp16_weights),
        P::once("merge-weight-casts", |_| optimize::cse()).only_if(has_fp16_weights),
        P::function("quantize-weights", quantize_weights).only_if(has_low_bit_weights),
        P::once("drop-identities", |c| c.rules(legalize::IDENTITIES, &[])),
        P::once("target-fixups", |c| c.rules(&[], targets::FIXUPS)),
        P::once("seal-blocks", |c| c.rules(legalize::BLOCK_OUTPUTS, &[])),
        P::function("seal-outputs", seal_outputs),
        P::once("opset-signatures", |c| c.rules(legalize::SIGNATURES, &[])),
    ]
}

/// What the passes read, and what they leave for later ones.
struct Context<'a> {
    config: &'a Config,
    hooks: Hooks<'a>,
    target: &'static Target,
    runtime: Runtime,
    plan: PrecisionPlan,
    qdq: QdqLayout,
    integers: IntegerLayout,
    layers: Vec<Layer>,
    probes: Option<Vec<Probe>>,
}

impl Context<'_> {
    fn recognizes_transformers(&self) -> bool {
        self.config.optimize
            && self.target.recognizes_transformers_from.is_some_and(|first| self.runtime.opset >= first)
    }

    /// Whether a float model goes into integers.
    fn is_calibrated(&self) -> bool {
        self.plan.default == Precision::Int8 && self.plan.ranges.is_empty()
    }

    fn probe_in_floats(&mut self, g: &Graph, model: &mut Model, watched: &[precision::Watched]) {
        self.probes = Some(precision::add_probes(g, model, watched));
        self.plan.default = Precision::Float32;
    }

    /// Rules for every target, and then those of a phase that this target names.
    fn rules(&self, general: &[Rule<Runtime>], phase: &[Rule<Runtime>]) -> RuleSet<'_> {
        RuleSet::new(&[general, &self.target.rules_in(phase)].concat(), self.runtime)
    }
}

pub struct Outcome {
    pub model: Model,
    pub rules: Vec<RuleRecord>,
    pub layers: Vec<Layer>,
    pub probes: Option<Vec<Probe>>,
}

/// `after_pass` sees the model after each pass; after lowering, also one that is then refused.
pub fn run(
    g: &Graph,
    program: &Program,
    config: &Config,
    hooks: Hooks,
    opset: u32,
    after_pass: &mut dyn FnMut(&'static str, &Model),
) -> Result<Outcome, Problems> {
    lower_and_run(g, program, config, hooks, opset, after_pass).map_err(|problems| {
        advise_on_nms(problems, config, |changed| {
            let g = Graph::new(g.weights().cloned(), program.op_count);
            let outcome = lower_and_run(&g, program, changed, hooks, opset, &mut |_, _| {});
            outcome.err().is_none_or(|left| left.opset_that_solves_all().is_some())
        })
    })
}

fn lower_and_run(
    g: &Graph,
    program: &Program,
    config: &Config,
    hooks: Hooks,
    opset: u32,
    after_pass: &mut dyn FnMut(&'static str, &Model),
) -> Result<Outcome, Problems> {
    let target = Target::named(&config.target)?;
    target.runtime(opset)?;
    // Such a target gets the fixed search in any case, but padded outputs only if they are asked for.
    let for_lowering = Config { fixed_nms: config.fixed_nms || target.needs_fixed_nms, ..config.clone() };
    let (model, problems) = lower::lower(g, program, &for_lowering, hooks, opset, !target.has_standard_types)?;
    name_sizes(g, &model);
    after_pass(LOWERING, &model);
    problems.into_result()?;
    target.check_inputs(&model.inputs(g))?;
    let outcome = run_passes(g, model, config, hooks, opset, after_pass)?;
    name_sizes(g, &outcome.model);
    Ok(outcome)
}

fn name_sizes(g: &Graph, model: &Model) {
    let names = size_names(g, model);
    g.symbols().show_as(names);
}

pub fn run_passes(
    g: &Graph,
    mut model: Model,
    config: &Config,
    hooks: Hooks,
    opset: u32,
    after_pass: &mut dyn FnMut(&'static str, &Model),
) -> Result<Outcome, Problems> {
    let target = Target::named(&config.target)?;
    let plan = PrecisionPlan::new(config);
    let runtime = Runtime { precision: plan.default, narrows_float64: config.fp32, ..target.runtime(opset)? };
    model.declares_shapes = !target.infers_own_shapes;
    model.has_local_constants = target.needs_local_constants;
    let mut context = Context {
        config,
        hooks,
        target,
        runtime,
        plan,
        qdq: QdqLayout::default(),
        integers: IntegerLayout::default(),
        layers: Vec::new(),
        probes: None,
    };
    let manager = PassManager { g, is_cancelled: hooks.is_cancelled, explains: config.explain };
    let outcome = manager.run(&passes(), &mut model, &mut context, after_pass);
    let mut rules = outcome.map_err(legalize::advise_on_opset)?;
    for record in &mut rules {
        record.needed_for = target.rules.get(record.rule).map(|reason| format!("{}: {}", reason.seen, reason.why));
    }
    Ok(Outcome { model, rules, layers: context.layers, probes: context.probes })
}

fn note_fake_quant(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    if precision::is_quantized(g, &model.body) {
        let remedy =
            if context.target.int8.is_some() { "; --int8 runs it in integers, with other rounding" } else { "" };
        model.notes.push(format!("the model is quantised. To stay exact it will run in floats{remedy}"));
    }
    Ok(())
}

fn collect_ranges(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    context.target.quant_scheme()?;
    g.eliminate_dead_code(&mut model.body);
    context.plan.ranges = precision::collect_ranges(g, &model.body);
    if context.plan.ranges.is_empty() && !context.config.calibrates() {
        let message =
            "--int8 needs inputs to calibrate on, since Paddle has not quantised this model's activations to 8 bits";
        let advice = "add --inputs with a folder of real pictures or arrays, or use --int8-weights, which needs none";
        return Err(Problem::new(Code::BadOption, message).help(advice).into());
    }
    if !context.plan.ranges.is_empty() && context.config.int8_within.is_some() {
        let fault = "Paddle has quantised this model, so there is no float answer to stay near";
        return Err(Problem::option("--int8-within", fault).help("use --int8").into());
    }
    Ok(())
}

fn propagate_ranges(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    let scheme = context.target.quant_scheme()?;
    context.qdq = precision::propagate_ranges(g, &mut model.body, &context.plan, scheme);
    model.notes.push(format!(
        "{} of {} layers with weights are in the form that {} runs in integers; the answer differs from Paddle's by rounding",
        context.qdq.integer_layer_count(),
        context.qdq.layer_count,
        context.target.title,
    ));
    Ok(())
}

fn probe_activations(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    let watched = precision::watch_activations(g, &mut model.body);
    context.probe_in_floats(g, model, &watched);
    Ok(())
}

fn probe_magnitudes(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    g.eliminate_dead_code(&mut model.body);
    let watched = precision::watch_magnitudes(g, &mut model.body);
    context.probe_in_floats(g, model, &watched);
    Ok(())
}

fn take_calibration(g: &Graph, model: &mut Model, context: &mut Context) {
    if let Some(calibration) = &context.config.calibration {
        g.eliminate_dead_code(&mut model.body);
        context.plan.observed = precision::observed(g, &model.body, calibration);
    }
}

fn choose_integer_layers(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    take_calibration(g, model, context);
    context.integers = IntegerLayout::new(g, &mut model.body, &context.plan, context.target.quant_scheme()?);
    let savings = &context.integers.savings;
    context.layers.iter_mut().for_each(|layer| layer.saving = savings.get(&layer.name).copied().unwrap_or(0.0));
    let weighted = Vec::from_iter(context.layers.iter().filter(|layer| layer.is_weighted));
    let integer = weighted.iter().filter(|layer| layer.saving > 0.0).count();
    let remark = &context.config.fp32_remark;
    model.notes.push(format!("{integer} of {} layers with weights run in integers{remark}", weighted.len()));
    Ok(())
}

fn find_overflows(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    take_calibration(g, model, context);
    let layers = Overflows::find(&context.plan.observed).layers(g, &model.body);
    let Some(first) = layers.first() else { return Ok(()) };
    let remedy = if context.target.computes_in_fp16 { "are scaled down" } else { "stay in float32" };
    model.notes.push(format!("the values that would overflow in float16 {remedy}, first at `{first}`"));
    if !context.target.computes_in_fp16 {
        context.plan.overrides.extend(layers.into_iter().map(|name| (name, Precision::Float32)));
    }
    Ok(())
}

fn exact_forms<'c>(context: &'c Context) -> RuleSet<'c> {
    special_values::exact_forms(context.plan.default == Precision::Int8)
}

fn bounds_for_target<'c>(context: &'c Context) -> RuleSet<'c> {
    RuleSet::with_analysis(&context.target.rules_in(targets::BOUNDS), |g, body| Ok(Overshoot::find(g, body)))
}

fn zero_signs_for_target<'c>(context: &'c Context) -> RuleSet<'c> {
    RuleSet::with_analysis(&context.target.rules_in(targets::ZERO_SIGNS), |g, body| Ok(zero_signs::find(g, body)))
}

fn large_numbers_for_target<'c>(context: &'c Context) -> RuleSet<'c> {
    RuleSet::with_analysis(&context.target.rules_in(targets::LARGE_NUMBERS), |g, body| Ok(ValueRanges::find(g, body)))
}

fn empty_inputs_for_target<'c>(context: &'c Context) -> RuleSet<'c> {
    RuleSet::with_analysis(&context.target.rules_in(targets::EMPTY_INPUTS), |g, body| Ok(Emptiness::find(g, body)))
}

fn narrowings_for_target<'c>(context: &'c Context) -> RuleSet<'c> {
    RuleSet::with_analysis(&context.target.rules_in(targets::NARROWINGS), |g, body| Ok(ValueRanges::find(g, body)))
}

fn exact_for_target<'c>(context: &'c Context) -> RuleSet<'c> {
    let rules = context.target.rules_in(targets::EXACT_NEAR_ZERO);
    RuleSet::with_analysis(&rules, |g, body| Ok(Sensitivity::find(g, body, NearZeroError::Coarse)))
}

fn list_layers(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    context.layers = Layer::list(g, &mut model.body);
    let patterns = context.config.keep_fp32.as_deref().unwrap_or_default();
    let named = precision::matching_layers(patterns, &context.layers)?;
    context.plan.overrides.extend(named.into_iter().map(|name| (name, Precision::Float32)));
    for layer in &mut context.layers {
        layer.stays_fp32 = context.plan.overrides.get(&layer.name) == Some(&Precision::Float32);
    }
    Ok(())
}

fn choose_fp32_layers(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    list_layers(g, model, context)?;
    let weighted: Vec<_> = context.layers.iter().filter(|layer| layer.size > 0).collect();
    let kept = weighted.iter().filter(|layer| layer.stays_fp32).count();
    let remark = &context.config.fp32_remark;
    model.notes.push(format!("{kept} of {} layers with weights stay in float32{remark}", weighted.len()));
    Ok(())
}

fn fuse_caches(g: &Graph, model: &mut Model, _: &mut Context) -> Result<(), Problems> {
    transformers::fuse_caches(g, &mut model.body);
    Ok(())
}

fn quantize_weights(g: &Graph, model: &mut Model, context: &mut Context) -> Result<(), Problems> {
    let has_kernel = context.target.has_low_bit_products;
    let has_cache = !cache_axes(g, model).is_empty();
    let options =
        LowBitOptions { plan: &context.plan, has_kernel, has_cache, is_cancelled: context.hooks.is_cancelled };
    Ok(low_bit::quantize_weights(g, model, &options)?)
}

fn seal_outputs(g: &Graph, model: &mut Model, _: &mut Context) -> Result<(), Problems> {
    legalize::seal(g, &mut model.body);
    Ok(())
}

/// Tells each refusal at an NMS with which options the model `converts`, if with any.
fn advise_on_nms(problems: Problems, config: &Config, converts: impl Fn(&Config) -> bool) -> Problems {
    let is_at_nms = |problem: &Problem| {
        problem.code == Code::UnsupportedUse && problem.location.as_ref().is_some_and(|at| lower::is_final_nms(&at.op))
    };
    if !problems.iter().any(is_at_nms) {
        return problems;
    }
    let can_fix = !config.fixed_nms && converts(&Config { fixed_nms: true, ..config.clone() });
    let can_cut = converts(&Config { fixed_nms: false, no_nms: true, ..config.clone() });
    let advice = match (can_fix, can_cut) {
        (true, true) => "convert with --fixed-nms; or with --no-nms, and suppress the boxes in your own code",
        (true, false) => "convert with --fixed-nms",
        (false, true) => "convert with --no-nms, and suppress the boxes in your own code",
        (false, false) => return problems,
    };
    problems.map(|problem| if is_at_nms(&problem) { problem.help(advice) } else { problem })
}
