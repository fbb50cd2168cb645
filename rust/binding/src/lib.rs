//! `p2o._core`: passes arguments on, maps errors, and releases the GIL. `_core.pyi` describes it.

mod callbacks;
mod fields;
mod files;
mod guard;
mod model;
mod options;
mod plan;

use p2o_core::{OPSETS, Target};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use fields::dict;
use guard::refusal;
use plan::Plan;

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
    let rules =
        target.rules.iter().map(|(name, reason)| dict!(py, "name": name, "seen": &reason.seen, "why": &reason.why));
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
    files::add_to(module)?;
    module.add_function(wrap_pyfunction!(options::check_options, module)?)?;
    module.add_class::<Plan>()?;
    module.add_class::<model::Model>()?;
    module.add_function(wrap_pyfunction!(unconverted_ops, module)?)?;
    module.add_function(wrap_pyfunction!(supported_ops, module)?)
}
