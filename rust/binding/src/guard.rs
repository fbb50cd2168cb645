//! Turns the core's problems and panics into one Python exception.

use std::panic::{AssertUnwindSafe, catch_unwind};

use p2o_core::{Code, Problem, Problems};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::fields;

pyo3::create_exception!(p2o._core, Refusal, PyException);

pub fn refusal(py: Python, problems: impl Into<Problems>) -> PyErr {
    fields::problems(py, &problems.into()).map_or_else(|error| error, |list| Refusal::new_err((list.unbind(),)))
}

/// Runs the core without the GIL. Should it ever panic, the caller gets a refusal and not a crash.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        refusal(py, Problem::new(Code::Internal, message.unwrap_or("the core failed")))
    })
}
