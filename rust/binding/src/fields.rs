//! The core's data as the dictionaries that `_core.pyi` declares, and back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use p2o_core::{
    Attribute, CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, DType, Flow, InspectedValue,
    Inspection, Origin, Problem, Problems, Size, TensorInfo,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList};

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
    let listed = |value: &InspectedValue| {
        let fields = tensor(py, &value.info)?;
        fields.update(dict!(py, "op": &value.location.op, "layer": &value.location.layer)?.as_mapping())?;
        PyResult::Ok(fields)
    };
    let value = |value: &InspectedValue| {
        let fields = listed(value)?;
        fields.update(dict!(py, "id": value.id, "fetched_as": &value.fetched_as)?.as_mapping())?;
        Ok(fields)
    };
    let mut op_counts = Vec::from_iter(&inspection.op_counts);
    op_counts.sort_by_key(|(_, count)| Reverse(**count));
    dict!(py,
        "inputs": tensors(py, &inspection.inputs)?, "outputs": tensors(py, &inspection.outputs)?,
        "values": inspection.values.iter().map(value).collect::<PyResult<Vec<_>>>()?,
        "listed_values": inspection.values.iter().map(listed).collect::<PyResult<Vec<_>>>()?,
        "op_counts": op_counts.into_py_dict(py)?, "weight_count": inspection.weight_count, "weight_bytes": inspection.weight_bytes,
        "index_limits": inspection.index_limits, "cache_axes": inspection.cache_axes,
        "lowest_opset": inspection.lowest_opset,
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
    fields.getattr(key)?.extract().map_err(Into::into)
}

fn each<'py, T>(
    fields: &Bound<'py, PyAny>,
    key: &str,
    read: impl Fn(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    fields.getattr(key)?.try_iter()?.map(|item| read(&item?)).collect()
}

/// From numpy's type or its name.
fn dtype(tensor: &Bound<PyAny>) -> PyResult<DType> {
    let name = tensor.getattr("dtype")?.to_string();
    let dtype = DType::from_name(&name).filter(|dtype| dtype.complex_part().is_none());
    dtype.ok_or_else(|| PyValueError::new_err(format!("p2o has no element type `{name}`")))
}

/// From a `NodeProto`.
fn custom_node(node: &Bound<PyAny>) -> PyResult<CustomNode> {
    Ok(CustomNode {
        op: field(node, "op_type")?,
        domain: field(node, "domain")?,
        inputs: each(node, "input", |name| name.extract())?,
        outputs: each(node, "output", |name| name.extract())?,
        attributes: each(node, "attribute", |entry| entry.call_method0("SerializeToString")?.extract())?,
    })
}

fn custom_constant((name, array): (String, Bound<PyAny>)) -> PyResult<CustomConstant> {
    let bytes = array.call_method0("tobytes")?.extract()?;
    Ok(CustomConstant { name, dtype: dtype(&array)?, shape: field(&array, "shape")?, bytes })
}

/// From a `p2o.Tensor`.
fn tensor_info(tensor: Bound<PyAny>) -> PyResult<TensorInfo> {
    let shape =
        field::<Option<Vec<PySize>>>(&tensor, "shape")?.map(|sizes| sizes.into_iter().map(Size::from).collect());
    Ok(TensorInfo { name: field(&tensor, "name")?, dtype: dtype(&tensor)?, shape })
}

/// From what `_custom.lower` returns.
pub fn custom_answer(answer: &Bound<PyAny>) -> PyResult<CustomAnswer> {
    let constants: Vec<_> = field::<Bound<PyDict>>(answer, "constants")?.items().extract()?;
    let results: Vec<Option<_>> = field(answer, "results")?;
    Ok(CustomAnswer {
        nodes: each(answer, "nodes", custom_node)?,
        constants: constants.into_iter().map(custom_constant).collect::<PyResult<_>>()?,
        results: results.into_iter().map(|result| result.map(tensor_info).transpose()).collect::<PyResult<_>>()?,
        domains: field::<BTreeMap<_, _>>(answer, "domains")?.into_iter().collect(),
    })
}
