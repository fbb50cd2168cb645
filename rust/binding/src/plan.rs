//! A converted model, and the ways to write it.

use std::fs::File;
use std::path::PathBuf;

use p2o_core::{Code, Layer, Problem, RuleRecord, WriteError};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::callbacks::Callbacks;
use crate::fields::{self, dict};
use crate::guard::{detached, refusal};

#[pyclass(frozen, module = "p2o._core")]
pub struct Plan {
    pub plan: p2o_core::Compiled,
}

#[pymethods]
impl Plan {
    #[getter]
    fn opset(&self) -> u32 {
        self.plan.opset
    }

    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        fields::tensors(py, &self.plan.inputs)
    }

    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        fields::tensors(py, &self.plan.outputs)
    }

    #[getter]
    fn node_count(&self) -> usize {
        self.plan.file.node_count()
    }

    #[getter]
    fn rules<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let fields = |record: &RuleRecord| dict!(py, "rule": record.rule, "fired": record.fired, "declined": &record.declined, "needed_for": &record.needed_for);
        self.plan.rules.iter().map(fields).collect()
    }

    #[getter]
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let fields = |layer: &Layer| dict!(py, "name": &layer.name, "size": layer.size, "stays_fp32": layer.stays_fp32, "is_weighted": layer.is_weighted, "saving": layer.saving);
        self.plan.layers.iter().map(fields).collect()
    }

    #[getter]
    fn probes(&self) -> Option<Vec<(&str, Option<usize>)>> {
        Some(self.plan.probes.as_ref()?.iter().map(|probe| (&*probe.name, probe.axis)).collect())
    }

    #[getter]
    fn notes(&self) -> &[String] {
        &self.plan.notes
    }

    #[getter]
    fn warnings(&self) -> &[String] {
        &self.plan.warnings
    }

    #[getter]
    fn size(&self) -> u64 {
        self.plan.file.size()
    }

    #[getter]
    fn needs_external_data(&self) -> bool {
        self.plan.file.needs_external_data()
    }

    #[pyo3(signature = (path, data=None, progress=None))]
    fn write(
        &self,
        py: Python,
        path: PathBuf,
        data: Option<(PathBuf, String)>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let callbacks = Callbacks::default();
        let written = detached(py, || {
            let open = |path: &PathBuf| File::options().write(true).open(path);
            let mut data_file = data.as_ref().map(|(path, _)| open(path)).transpose()?;
            let mut report = |done, total| {
                let report = |py: Python| {
                    progress.as_ref().map_or(Ok(()), |progress| progress.call1(py, (done, total)).map(drop))
                };
                if done == total { callbacks.call(report).is_some() } else { callbacks.poll(report) }
            };
            self.plan.file.write(
                &mut open(&path)?,
                data_file.as_mut().zip(data.as_ref().map(|(_, name)| &**name)),
                &mut report,
            )
        })?;
        callbacks.finish()?;
        written.map_err(|error| raise(py, error))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        if self.needs_external_data() {
            let message = format!("the model comes to {} bytes, and a ModelProto holds only 2 GiB", self.size());
            let advice = "call p2o.convert(model, 'out.onnx'), which puts the weights in a separate file";
            return Err(refusal(py, Problem::new(Code::PastLimit, message).help(advice)));
        }
        PyBytes::new_with(py, self.size() as usize, |mut bytes| {
            let callbacks = Callbacks::default();
            let written =
                detached(py, || self.plan.file.write(&mut bytes, None, &mut |_, _| callbacks.poll(|_| Ok(()))))?;
            callbacks.finish()?;
            written.map_err(|error| raise(py, error))
        })
    }
}

fn raise(py: Python, error: WriteError) -> PyErr {
    match error {
        WriteError::Refused(problem) => refusal(py, problem),
        // With its number, the error becomes the subclass that Python would raise, and has Python's wording.
        WriteError::Output(error) => match error.raw_os_error() {
            Some(number) => {
                let cause = error.to_string().replace(&format!(" (os error {number})"), "");
                // Python on Windows goes by the fourth argument, and elsewhere by the first.
                PyOSError::new_err((number, cause, None::<&str>, number))
            }
            None => error.into(),
        },
        WriteError::Stopped => PyOSError::new_err(error.to_string()),
    }
}
