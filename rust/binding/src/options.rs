//! Python's keywords as the core's `Config`. Nothing here names an option of the core's.

use std::collections::HashMap;

use p2o_core::{Config, Problem, Target};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyList, PyMapping, PyString};
use pythonize::{depythonize, pythonize};

use crate::guard::refusal;

/// No option nests deeper, and a list may hold itself.
const MOST_DEPTH: usize = 4;

/// Picks the options that the core knows, and checks them. `None` stands for the default.
pub fn config(options: &Bound<PyDict>) -> PyResult<Config> {
    let py = options.py();
    let fields = PyDict::new(py);
    for (name, default) in as_dict(py, &Config::default())? {
        let Some(given) = options.get_item(&name)?.filter(|value| !value.is_none()) else { continue };
        if default.is_instance_of::<PyBool>() {
            fields.set_item(&name, given.is_truthy()?)?;
            continue;
        }
        fields.set_item(&name, plain(&given, MOST_DEPTH)?)?;
        // serde does not say which field is at fault, so they are added one at a time.
        if let Err(error) = depythonize::<Config>(&fields) {
            let fault = format!("{error}, not {}", short_repr(&given)?);
            return Err(refusal(py, Problem::option(&Config::flag(&name.to_string()), fault)));
        }
    }
    let config: Config = depythonize(&fields)?;
    config.validate().and_then(|()| Target::named(&config.target)).map_err(|problem| refusal(py, problem))?;
    Ok(config)
}

pub fn custom_ops(options: &Bound<PyDict>) -> PyResult<HashMap<String, Py<PyAny>>> {
    let Some(given) = options.get_item("custom_ops")?.filter(|value| !value.is_none()) else {
        return Ok(HashMap::new());
    };
    let py = options.py();
    let functions = plain(&given, 1)?.extract::<HashMap<String, Py<PyAny>>>().ok();
    match functions.filter(|functions| functions.values().all(|function| function.bind(py).is_callable())) {
        Some(functions) => Ok(functions),
        None => {
            let fault = format!("expected a function for each op's name, not {}", short_repr(&given)?);
            Err(refusal(py, Problem::option("custom_ops", fault)))
        }
    }
}

/// The given options of the core's, in their plain forms.
#[pyfunction]
pub fn check_options<'py>(options: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
    custom_ops(options)?;
    let options = &without_metadata(options)?;
    let checked = PyDict::new(options.py());
    for (name, value) in as_dict(options.py(), &config(options)?)? {
        if options.get_item(&name)?.is_some_and(|given| !given.is_none()) {
            checked.set_item(name, value)?;
        }
    }
    Ok(checked)
}

/// Metadata may name files, so it is checked once the wrapper has read them. Anything but a mapping stays, to be refused.
pub fn without_metadata<'py>(options: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
    let rest = options.copy()?;
    if options.get_item("metadata")?.is_some_and(|given| given.cast::<PyMapping>().is_ok()) {
        rest.del_item("metadata")?;
    }
    Ok(rest)
}

fn as_dict<'py>(py: Python<'py>, config: &Config) -> PyResult<Bound<'py, PyDict>> {
    Ok(pythonize(py, config)?.cast_into()?)
}

/// numpy's numbers and arrays, and any mapping or iterable, as built-in values.
fn plain<'py>(value: &Bound<'py, PyAny>, depth: usize) -> PyResult<Bound<'py, PyAny>> {
    let py = value.py();
    if value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>() || value.is_callable() {
        return Ok(value.clone());
    }
    if value.hasattr("tolist")? {
        return value.call_method0("tolist");
    }
    if depth == 0 {
        return Ok(py.Ellipsis().into_bound(py));
    }
    if let Ok(mapping) = value.cast::<PyMapping>() {
        let dict = PyDict::new(py);
        for key in mapping.keys()? {
            dict.set_item(&key, plain(&mapping.get_item(&key)?, depth - 1)?)?;
        }
        return Ok(dict.into_any());
    }
    let Ok(items) = value.try_iter() else { return Ok(value.clone()) };
    let items = items.map(|item| plain(&item?, depth - 1)).collect::<PyResult<Vec<_>>>()?;
    Ok(PyList::new(py, items)?.into_any())
}

fn short_repr(value: &Bound<PyAny>) -> PyResult<String> {
    value.py().import("reprlib")?.call_method1("repr", (value,))?.extract()
}
