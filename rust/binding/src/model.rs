//! An open Paddle model.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use p2o_core::{FolderPlan, Hooks, LoadedModel, Source};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::callbacks::Callbacks;
use crate::fields::{self, dict};
use crate::guard::{detached, refusal};
use crate::options::{self, config};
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

/// Python gets these as strings.
fn texts(paths: &[PathBuf]) -> Vec<&OsStr> {
    paths.iter().map(|path| path.as_os_str()).collect()
}

#[pymethods]
impl Model {
    #[new]
    #[pyo3(signature = (model, weights=None, *, reads_weights=true))]
    fn open(py: Python, model: &Bound<PyAny>, weights: Option<&Bound<PyAny>>, reads_weights: bool) -> PyResult<Self> {
        let model = source(model)?;
        let weights = weights.map(source).transpose()?;
        let opened = detached(py, || p2o_core::open(model, weights, reads_weights))?;
        opened.map(Model).map_err(|problem| refusal(py, problem))
    }

    #[getter]
    fn graph_path(&self) -> Option<&OsStr> {
        self.0.paths.graph.as_deref().map(Path::as_os_str)
    }

    #[getter]
    fn weights_path(&self) -> Option<&OsStr> {
        self.0.paths.weights.as_deref().map(Path::as_os_str)
    }

    #[getter]
    fn is_paddle2(&self) -> bool {
        self.0.is_paddle2()
    }

    fn close(&self) {
        self.0.close();
    }

    fn files(&self) -> Vec<OsString> {
        let paths = self.0.paths.clone();
        paths.graph.into_iter().chain(paths.weights).chain(self.0.side_files()).map(OsString::from).collect()
    }

    fn plan_folder<'py>(&self, options: &Bound<'py, PyDict>, folder: PathBuf) -> PyResult<Bound<'py, PyDict>> {
        let py = options.py();
        let plan = FolderPlan::new(&folder, &self.0.side_files(), &config(&options::without_metadata(options)?)?)
            .map_err(|problem| refusal(py, problem))?;
        dict!(py,
            "copies": texts(&plan.copies), "stale": texts(&plan.stale),
            "checksums": &plan.checksums, "warnings": &plan.warnings,
        )
    }

    fn compile(&self, py: Python, options: &Bound<PyDict>) -> PyResult<Plan> {
        let config = config(options)?;
        let callbacks = Callbacks::new(options::custom_ops(options)?);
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
