//! `p2o._core`: passes arguments on, maps errors, and releases the GIL. `_core.pyi` describes it.

mod callbacks;
mod fields;
mod plan;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use p2o_core::{Code, InputShape, OPSETS, Options, Problem, Problems, Profile};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use callbacks::Callbacks;
use fields::{PySize, dict};
use plan::Plan;

pyo3::create_exception!(p2o._core, Refusal, PyException);

fn refusal(py: Python, problems: impl Into<Problems>) -> PyErr {
    fields::problems(py, &problems.into()).map_or_else(|error| error, |list| Refusal::new_err((list.unbind(),)))
}

/// Runs the core without the GIL. Should it ever panic, the caller gets a refusal and not a crash.
fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        refusal(py, Problem::new(Code::Internal, message.unwrap_or("the core failed")))
    })
}

type Shapes = Vec<(Option<String>, Vec<PySize>)>;

fn shapes(given: Shapes) -> Vec<InputShape> {
    given
        .into_iter()
        .map(|(input, sizes)| InputShape { input, sizes: sizes.into_iter().map(Into::into).collect() })
        .collect()
}

#[pyfunction]
#[pyo3(signature = (model, params, *, opset, optimize, portable, fp16, input_shapes, rename, outputs, metadata, custom_ops))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn prepare(
    py: Python,
    model: PathBuf,
    params: PathBuf,
    opset: u32,
    optimize: bool,
    portable: bool,
    fp16: bool,
    input_shapes: Shapes,
    rename: Vec<(String, String)>,
    outputs: Option<Vec<String>>,
    metadata: Vec<(String, String)>,
    custom_ops: &Bound<PyAny>,
) -> PyResult<Plan> {
    let callbacks = Callbacks::new(py.get_type::<PyDict>().call1((custom_ops,))?.extract()?);
    let prepared = detached(py, || {
        let options = Options {
            opset,
            optimize,
            profile: if portable { Profile::Portable } else { Profile::Default },
            fp16,
            input_shapes: shapes(input_shapes),
            rename,
            outputs,
            metadata,
            custom_ops: Some(&callbacks),
            is_cancelled: &|| !callbacks.poll(|_| Ok(())),
        };
        p2o_core::prepare(&model, &params, &options)
    })?;
    callbacks.finish()?;
    prepared.map(|plan| Plan { plan, opset }).map_err(|problems| refusal(py, problems))
}

#[pyfunction]
#[pyo3(signature = (model, *, input_shapes))]
fn survey(py: Python<'_>, model: PathBuf, input_shapes: Shapes) -> PyResult<Bound<'_, PyDict>> {
    let survey = detached(py, || p2o_core::survey(&model, shapes(input_shapes)))?;
    fields::survey(py, survey.map_err(|problem| refusal(py, problem))?)
}

#[pyfunction]
fn supported_ops(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    p2o_core::supported_ops()
        .map(|(family, row)| dict!(py, "name": row.name, "family": family, "limits": row.limits))
        .collect()
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    // `detached` reports a panic, so nothing may print it. The hook is this library's alone.
    std::panic::set_hook(Box::new(|_| {}));
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("LOWEST_OPSET", OPSETS.start())?;
    module.add("HIGHEST_OPSET", OPSETS.end())?;
    module.add("Refusal", module.py().get_type::<Refusal>())?;
    module.add_class::<Plan>()?;
    module.add_function(wrap_pyfunction!(prepare, module)?)?;
    module.add_function(wrap_pyfunction!(survey, module)?)?;
    module.add_function(wrap_pyfunction!(supported_ops, module)?)
}
