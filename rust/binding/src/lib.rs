//! `p2o._core`: passes arguments on, maps errors, and releases the GIL. `_core.pyi` describes it.

mod callbacks;
mod fields;
mod guard;
mod plan;

use std::path::PathBuf;

use p2o_core::{InputShape, Layout, OPSETS, Options, Pixels, Target};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use callbacks::Callbacks;
use fields::{PySize, dict, field, pairs};
use guard::{Refusal, detached, refusal};
use plan::Plan;

/// The options that are the core's business, by their keywords in `_options.py`.
fn options<'a>(given: &Bound<PyAny>) -> PyResult<Options<'a>> {
    let shape =
        |(input, sizes): (_, Vec<PySize>)| InputShape { input, sizes: sizes.into_iter().map(Into::into).collect() };
    let usual = if field::<String>(given, "profile")? == "portable" { "portable" } else { Options::default().target };
    let target = field::<Option<String>>(given, "target")?.unwrap_or(usual.to_owned());
    Ok(Options {
        opset: field::<Option<u32>>(given, "opset")?.unwrap_or(Options::default().opset),
        optimize: field(given, "optimize")?,
        target: Target::named(&target).map_err(|problem| refusal(given.py(), problem))?.name,
        no_nms: field(given, "no_nms")?,
        explain: field(given, "explain")?,
        fp16: field(given, "fp16")?,
        fp16_weights: field(given, "fp16_weights")?,
        fp32: field(given, "fp32")?,
        keep_fp32: field(given, "keep_fp32")?,
        int8: field(given, "int8")?,
        input_shapes: pairs(given, "input_shapes")?.into_iter().map(shape).collect(),
        pixels: pixels(given)?,
        rename: pairs(given, "rename")?,
        outputs: field(given, "outputs")?,
        metadata: pairs(given, "metadata")?,
        ..Options::default()
    })
}

fn pixels(given: &Bound<PyAny>) -> PyResult<Option<Pixels>> {
    let name: Option<String> = field(given, "pixels")?;
    let layout = [Layout::Nchw, Layout::Nhwc].into_iter().find(|layout| Some(layout.name()) == name.as_deref());
    let (mean, std): (Option<_>, Option<_>) = (field(given, "mean")?, field(given, "std")?);
    let swap_channels = field(given, "swap_channels")?;
    let is_asked = layout.is_some() || swap_channels || mean.is_some() || std.is_some();
    Ok(is_asked.then(|| Pixels {
        layout,
        swap_channels,
        mean: mean.unwrap_or(vec![0.0]),
        std: std.unwrap_or(vec![1.0]),
    }))
}

#[pyfunction]
fn prepare(py: Python, model: PathBuf, params: PathBuf, given: Py<PyAny>) -> PyResult<Plan> {
    let callbacks = Callbacks::new(pairs(given.bind(py), "custom_ops")?.into_iter().collect());
    let prepared = detached(py, || {
        let options = Python::attach(|py| options(given.bind(py)))?;
        let is_cancelled = &|| !callbacks.poll(|_| Ok(()));
        let options = Options { custom_ops: Some(&callbacks), is_cancelled, ..options };
        PyResult::Ok(p2o_core::prepare(&model, &params, &options).map(|plan| Plan { plan, opset: options.opset }))
    })??;
    callbacks.finish()?;
    prepared.map_err(|problems| refusal(py, problems))
}

#[pyfunction]
fn survey(py: Python<'_>, model: PathBuf, given: Py<PyAny>) -> PyResult<Bound<'_, PyDict>> {
    let survey = detached(py, || {
        let options = Python::attach(|py| options(given.bind(py)))?;
        PyResult::Ok(p2o_core::inspect(&model, &options))
    })??;
    fields::survey(py, survey.map_err(|problem| refusal(py, problem))?)
}

#[pyfunction]
fn flow(py: Python<'_>, model: PathBuf, params: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    fields::flow(py, detached(py, || p2o_core::flow(&model, &params))?.map_err(|problem| refusal(py, problem))?)
}

#[pyfunction]
fn probing(py: Python, model: PathBuf, values: Vec<i64>) -> PyResult<String> {
    detached(py, || p2o_core::probing(&model, &values))?.map_err(|problem| refusal(py, problem))
}

#[pyfunction]
fn supported_ops(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    p2o_core::supported_ops()
        .map(|(family, row)| dict!(py, "name": row.name, "family": family, "limits": row.limits))
        .collect()
}

#[pyfunction]
fn unconverted_ops(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    p2o_core::unconverted_ops().map(|(name, reason)| dict!(py, "name": name, "reason": reason)).collect()
}

#[pyfunction]
fn target<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
    let target = Target::named(name).map_err(|problem| refusal(py, problem))?;
    let rules = target.rules.iter().map(|(name, own)| dict!(py, "name": name, "seen": &own.seen, "why": &own.why));
    dict!(py,
        "name": target.name, "title": &target.title, "run_with": &target.run_with, "opsets": target.opsets,
        "default_opset": target.default_opset, "needs_fixed_sizes": target.needs_fixed_sizes,
        "lacks": target.unsupported_uses(), "limits": &target.limits,
        "rules": rules.collect::<PyResult<Vec<_>>>()?,
    )
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    // `detached` reports a panic, so nothing may print it. The hook is this library's alone.
    std::panic::set_hook(Box::new(|_| {}));
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("LOWEST_OPSET", OPSETS.start())?;
    module.add("HIGHEST_OPSET", OPSETS.end())?;
    module.add("TARGETS", Vec::from_iter(Target::names()))?;
    module.add_function(wrap_pyfunction!(target, module)?)?;
    module.add("Refusal", module.py().get_type::<Refusal>())?;
    module.add_class::<Plan>()?;
    module.add_function(wrap_pyfunction!(prepare, module)?)?;
    module.add_function(wrap_pyfunction!(survey, module)?)?;
    module.add_function(wrap_pyfunction!(flow, module)?)?;
    module.add_function(wrap_pyfunction!(probing, module)?)?;
    module.add_function(wrap_pyfunction!(unconverted_ops, module)?)?;
    module.add_function(wrap_pyfunction!(supported_ops, module)?)
}
