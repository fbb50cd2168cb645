//! A loaded Paddle model.

use std::path::PathBuf;

use p2o_core::{Config, Hooks, LoadedModel, Source};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use pythonize::{depythonize, pythonize};

use crate::callbacks::Callbacks;
use crate::fields::{self, pairs};
use crate::guard::{detached, refusal};
use crate::plan::Plan;

#[pyclass(frozen, module = "p2o._core")]
pub struct Model(LoadedModel);

/// Bytes are a file's content, and anything else is its path.
fn source(given: &Bound<PyAny>) -> PyResult<Source> {
    match given.cast::<PyBytes>() {
        Ok(bytes) => Ok(Source::Bytes(bytes.as_bytes().to_vec())),
        Err(_) => given.extract::<PathBuf>().map(Source::Path),
    }
}

/// Picks the options that the core knows. `None` stands for the default.
fn config(options: &Bound<PyDict>) -> PyResult<Config> {
    let fields = pythonize(options.py(), &Config::default())?.cast_into::<PyDict>()?;
    for name in fields.keys() {
        if let Some(value) = options.get_item(&name)?.filter(|value| !value.is_none()) {
            fields.set_item(name, value)?;
        }
    }
    Ok(depythonize(&fields)?)
}

#[pymethods]
impl Model {
    #[new]
    #[pyo3(signature = (graph, weights=None))]
    fn load(py: Python, graph: &Bound<PyAny>, weights: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let graph = source(graph)?;
        let weights = weights.map(source).transpose()?;
        detached(py, || p2o_core::load(graph, weights))?.map(Model).map_err(|problem| refusal(py, problem))
    }

    fn compile(&self, py: Python, options: &Bound<PyDict>) -> PyResult<Plan> {
        let config = config(options)?;
        let callbacks = Callbacks::new(pairs(options, "custom_ops")?.into_iter().collect());
        let compiled = detached(py, || {
            let is_cancelled = &|| !callbacks.poll(|_| Ok(()));
            self.0.compile(&config, Hooks { custom_ops: Some(&callbacks), is_cancelled })
        })?;
        callbacks.finish()?;
        compiled.map(|plan| Plan { plan }).map_err(|problems| refusal(py, problems))
    }

    fn inspect<'py>(&self, py: Python<'py>, options: &Bound<PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let config = config(options)?;
        let inspection = detached(py, || self.0.inspect(&config))?;
        fields::inspection(py, inspection.map_err(|problem| refusal(py, problem))?)
    }

    fn flow<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        fields::flow(py, detached(py, || self.0.flow())?)
    }

    fn probing(&self, py: Python, values: Vec<i64>) -> PyResult<String> {
        detached(py, || self.0.probing(&values))?.map_err(|problem| refusal(py, problem))
    }
}
