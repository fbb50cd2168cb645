//! Calls from the core back into Python. The first exception stops the core, and is raised when it returns.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use p2o_core::{Code, CustomAnswer, CustomCall, CustomOps, Problem};
use pyo3::prelude::*;

use crate::fields;

/// Taking the GIL more often would slow the core down while other threads run.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Callbacks {
    custom_ops: HashMap<String, Py<PyAny>>,
    raised: Mutex<Option<PyErr>>,
    last_poll: Mutex<Instant>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Default for Callbacks {
    fn default() -> Self {
        Callbacks::new(HashMap::new())
    }
}

impl Callbacks {
    pub fn new(custom_ops: HashMap<String, Py<PyAny>>) -> Self {
        Callbacks { custom_ops, raised: Mutex::new(None), last_poll: Mutex::new(Instant::now()) }
    }

    /// `None` if Ctrl-C was pressed or the callback raised.
    pub fn call<T>(&self, callback: impl FnOnce(Python) -> PyResult<T>) -> Option<T> {
        let answer = Python::attach(|py| py.check_signals().and_then(|()| callback(py)));
        answer.map_err(|error| *lock(&self.raised) = Some(error)).ok()
    }

    /// Calls only now and then. Tells whether to go on.
    pub fn poll(&self, callback: impl FnOnce(Python) -> PyResult<()>) -> bool {
        let mut last = lock(&self.last_poll);
        if last.elapsed() < POLL_INTERVAL {
            return true;
        }
        *last = Instant::now();
        self.call(callback).is_some()
    }

    pub fn finish(&self) -> PyResult<()> {
        lock(&self.raised).take().map_or(Ok(()), Err)
    }
}

impl CustomOps for Callbacks {
    fn handles(&self, op: &str) -> bool {
        self.custom_ops.contains_key(op)
    }

    fn lower(&self, call: &CustomCall) -> Result<CustomAnswer, Problem> {
        let ask = |py: Python| {
            let arguments = (&self.custom_ops[call.op], fields::custom_call(py, call)?);
            fields::custom_answer(&py.import("p2o._custom")?.call_method1("lower", arguments)?)
        };
        self.call(ask).ok_or_else(|| Problem::new(Code::Cancelled, "a custom op raised an exception"))
    }
}
