//! Turns the core's problems and panics into one Python exception.

use std::panic::{AssertUnwindSafe, catch_unwind};

use p2o_core::{Code, Problem, Problems};
use pyo3::prelude::*;

use crate::fields;

/// A `p2o.ConversionError`.
pub fn refusal(py: Python, problems: impl Into<Problems>) -> PyErr {
    let problems = problems.into();
    let error = || {
        let errors = py.import("p2o._errors")?;
        let mut list = Vec::new();
        for fields in fields::problems(py, &problems)? {
            list.push(errors.call_method("Problem", (), Some(fields.cast()?))?);
        }
        errors.call_method1("ConversionError", (list,))
    };
    error().map_or_else(|failure| failure, PyErr::from_value)
}

/// Runs the core without the GIL. Should it ever panic, the caller gets a refusal and not a crash.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        refusal(py, Problem::new(Code::Internal, message.unwrap_or("the core failed")))
    })
}
