//! The core's data as the dictionaries that `_core.pyi` declares, and back.

use std::collections::BTreeMap;

use p2o_core::{
    Attribute, CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, DType, Flow, InspectedValue,
    Inspection, Origin, Problem, Problems, Size, TensorInfo,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

macro_rules! dict {
    ($py:expr, $($key:literal: $value:expr),+ $(,)?) => {{
        let dict = PyDict::new($py);
        $(dict.set_item($key, $value)?;)+
        PyResult::Ok(dict)
    }};
}
pub(crate) use dict;

#[derive(FromPyObject, IntoPyObject)]
pub enum PySize {
    Fixed(i64),
    Named(String),
}

impl From<PySize> for Size {
    fn from(size: PySize) -> Size {
        match size {
            PySize::Fixed(size) => Size::Fixed(size),
            PySize::Named(name) => Size::Named(name),
        }
    }
}

type Dict<'py> = PyResult<Bound<'py, PyDict>>;

fn tensor<'py>(py: Python<'py>, info: &TensorInfo) -> Dict<'py> {
    let size = |size: &Size| match size {
        Size::Fixed(size) => PySize::Fixed(*size),
        Size::Named(name) => PySize::Named(name.clone()),
    };
    let shape = info.shape.as_ref().map(|sizes| sizes.iter().map(size).collect::<Vec<_>>());
    dict!(py, "name": &info.name, "dtype": info.dtype.name(), "shape": shape)
}

pub fn tensors<'py>(py: Python<'py>, infos: &[TensorInfo]) -> PyResult<Vec<Bound<'py, PyDict>>> {
    infos.iter().map(|info| tensor(py, info)).collect()
}

pub fn problems<'py>(py: Python<'py>, problems: &Problems) -> PyResult<Bound<'py, PyList>> {
    let one = |problem: &Problem| {
        let location = problem.location.as_ref();
        dict!(py,
            "code": problem.code.name(), "message": &problem.message, "help": &problem.help, "file": &problem.file,
            "op": location.map(|location| &location.op), "index": location.map(|location| location.index),
            "layer": location.and_then(|location| location.layer.as_ref()),
            "count": problem.count, "lowest_opset": problem.lowest_opset,
        )
    };
    PyList::new(py, problems.iter().map(one).collect::<PyResult<Vec<_>>>()?)
}

pub fn inspection(py: Python<'_>, inspection: Inspection) -> Dict<'_> {
    let value = |value: &InspectedValue| {
        let fields = dict!(py, "id": value.id, "op": &value.location.op, "layer": &value.location.layer, "fetched_as": &value.fetched_as)?;
        fields.update(tensor(py, &value.info)?.as_mapping())?;
        Ok(fields)
    };
    dict!(py,
        "inputs": tensors(py, &inspection.inputs)?, "outputs": tensors(py, &inspection.outputs)?,
        "values": inspection.values.iter().map(value).collect::<PyResult<Vec<_>>>()?,
        "op_counts": inspection.op_counts, "weight_count": inspection.weight_count, "weight_bytes": inspection.weight_bytes,
        "index_limits": inspection.index_limits, "lowest_opset": inspection.lowest_opset,
        "problems": problems(py, &inspection.problems)?, "warnings": inspection.warnings,
    )
}

pub fn flow(py: Python<'_>, flow: Flow) -> Dict<'_> {
    let origins = PyDict::new(py);
    for (id, Origin { op, result, operands, reads_inputs, is_random, computed_by, scores, variable }) in flow.origins {
        let fields = dict!(py,
            "op": op, "result": result, "operands": operands, "reads_inputs": reads_inputs, "is_random": is_random,
            "computed_by": computed_by, "scores": scores, "variable": variable,
        );
        origins.set_item(id, fields?)?;
    }
    dict!(py, "origins": origins, "outputs": flow.outputs, "parameters": flow.parameters)
}

fn attribute<'py>(py: Python<'py>, value: &Attribute) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Attribute::Bool(value) => value.into_bound_py_any(py),
        Attribute::Int(value) => value.into_bound_py_any(py),
        Attribute::Float(value) => value.into_bound_py_any(py),
        Attribute::Text(text) => text.into_bound_py_any(py),
        Attribute::List(items) => {
            items.iter().map(|item| attribute(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Attribute::Null => Ok(py.None().into_bound(py)),
    }
}

pub fn custom_call<'py>(py: Python<'py>, call: &CustomCall) -> Dict<'py> {
    let input = |input: &CustomInput| match input {
        CustomInput::Tensor(info) => tensor(py, info)?.into_bound_py_any(py),
        CustomInput::List(infos) => tensors(py, infos)?.into_bound_py_any(py),
        CustomInput::Absent => Ok(py.None().into_bound(py)),
    };
    let attributes = call.attributes.iter().map(|&(name, value)| Ok((name, attribute(py, value)?)));
    let results = call.results.iter().map(|result| result.as_ref().map(|info| tensor(py, info)).transpose());
    dict!(py,
        "op": call.op, "layer": call.layer, "opset": call.opset,
        "inputs": call.inputs.iter().map(input).collect::<PyResult<Vec<_>>>()?,
        "attributes": attributes.collect::<PyResult<BTreeMap<_, _>>>()?,
        "results": results.collect::<PyResult<Vec<_>>>()?,
    )
}

fn field<'py, T: FromPyObjectOwned<'py>>(fields: &Bound<'py, PyAny>, key: &str) -> PyResult<T> {
    fields.get_item(key)?.extract().map_err(Into::into)
}

fn each<'py, T>(
    fields: &Bound<'py, PyAny>,
    key: &str,
    read: impl Fn(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    fields.get_item(key)?.try_iter()?.map(|item| read(&item?)).collect()
}

fn dtype(fields: &Bound<PyAny>) -> PyResult<DType> {
    let name: String = field(fields, "dtype")?;
    let dtype = DType::from_name(&name).filter(|dtype| dtype.complex_part().is_none());
    dtype.ok_or_else(|| PyValueError::new_err(format!("p2o has no element type `{name}`")))
}

pub fn custom_answer(answer: &Bound<PyAny>) -> PyResult<CustomAnswer> {
    let node = |node: &Bound<PyAny>| {
        Ok(CustomNode {
            op: field(node, "op_type")?,
            domain: field(node, "domain")?,
            inputs: field(node, "inputs")?,
            outputs: field(node, "outputs")?,
            attributes: field(node, "attributes")?,
        })
    };
    let constant = |constant: &Bound<PyAny>| {
        Ok(CustomConstant {
            name: field(constant, "name")?,
            dtype: dtype(constant)?,
            shape: field(constant, "shape")?,
            bytes: field(constant, "data")?,
        })
    };
    let info = |tensor: &Bound<PyAny>| {
        let shape =
            field::<Option<Vec<PySize>>>(tensor, "shape")?.map(|sizes| sizes.into_iter().map(Size::from).collect());
        Ok(TensorInfo { name: field(tensor, "name")?, dtype: dtype(tensor)?, shape })
    };
    Ok(CustomAnswer {
        nodes: each(answer, "nodes", node)?,
        constants: each(answer, "constants", constant)?,
        results: each(answer, "results", |result| (!result.is_none()).then(|| info(result)).transpose())?,
        domains: field::<BTreeMap<_, _>>(answer, "domains")?.into_iter().collect(),
    })
}
