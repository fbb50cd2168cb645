//! The core's decisions on paths and on a model's settings, for which no model need be open.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use p2o_core::files;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::fields::dict;
use crate::options::config;

#[pyfunction]
fn is_archive(content: &[u8]) -> bool {
    files::FileKind::of_bytes(content) == files::FileKind::Archive
}

#[pyfunction]
fn split_at_archive(path: PathBuf) -> Option<(OsString, OsString)> {
    files::split_at_archive(&path).map(|(archive, inner)| (archive.into(), inner.into()))
}

// A tar's names need not be UTF-8, so these take what a path may be.
#[pyfunction]
fn member_path(name: OsString) -> Option<String> {
    files::member_path(&escaped(name))
}

#[pyfunction]
fn follow_links(path: &str, links: BTreeMap<String, OsString>) -> Option<String> {
    files::follow_links(path, &links.into_iter().map(|(link, target)| (link, escaped(target))).collect())
}

/// Names that differ stay different.
fn escaped(name: OsString) -> String {
    let chunks = name.as_encoded_bytes().utf8_chunks();
    let percent = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("%{byte:02X}")));
    chunks.map(|chunk| format!("{}{}", chunk.valid(), percent(chunk.invalid()))).collect()
}

#[pyfunction]
fn belongs_to_a_model(path: PathBuf) -> bool {
    files::belongs_to_a_model(&path)
}

#[pyfunction]
fn is_side_file(name: PathBuf) -> bool {
    files::is_side_file(&name.to_string_lossy())
}

#[pyfunction]
fn safetensors_folder(named: PathBuf) -> Option<OsString> {
    files::safetensors_folder(&named).map(Into::into)
}

#[pyfunction]
fn default_output(model: PathBuf) -> OsString {
    files::default_output(&model).into()
}

#[pyfunction]
fn folder_name(model: PathBuf) -> String {
    files::folder_name(&model)
}

/// As `float` reads them, since YAML takes `1e-3` for a string.
fn numbers(given: Bound<PyAny>) -> PyResult<Vec<f64>> {
    let items = given.extract::<Vec<Bound<PyAny>>>().unwrap_or(vec![given]);
    items.iter().map(|item| item.extract().or_else(|_| Ok(item.extract::<String>()?.parse()?))).collect()
}

fn step(name: String, settings: &Bound<PyDict>) -> PyResult<files::Step> {
    let setting = |key: &str| PyResult::Ok(settings.get_item(key)?.filter(|value| !value.is_none()));
    let text =
        |value: Bound<PyAny>| value.extract().or_else(|_| value.extract::<f64>().map(|number| number.to_string()));
    Ok(files::Step {
        name,
        mean: setting("mean")?.map(numbers).transpose()?,
        std: setting("std")?.map(numbers).transpose()?,
        scale: setting("scale")?.map(text).transpose()?,
        is_scale: settings.get_item("is_scale")?.map(|value| value.is_truthy()).transpose()?,
        norm_type: setting("norm_type")?.map(text).transpose()?,
    })
}

#[pyfunction]
fn normalisation<'py>(
    name: String,
    settings: &Bound<'py, PyDict>,
    order: &str,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    let found = step(name, settings).ok().and_then(|step| files::Normalisation::of_step(step, order));
    found.map(|found| dict!(settings.py(), "mean": found.mean, "std": found.std, "order": found.order)).transpose()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Stated {
    mean: Vec<f64>,
    std: Vec<f64>,
    order: String,
}

#[pyfunction]
fn pixel_advice(stated: Option<Stated>, options: &Bound<PyDict>) -> PyResult<(Vec<String>, Vec<String>)> {
    let stated = stated.map(|Stated { mean, std, order }| files::Normalisation { mean, std, order });
    let advice = files::PixelAdvice::new(stated.as_ref(), &config(options)?);
    Ok((Vec::from_iter(advice.note), Vec::from_iter(advice.warning)))
}

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MODEL_IN_FOLDER", files::MODEL_IN_FOLDER)?;
    module.add_function(wrap_pyfunction!(is_archive, module)?)?;
    module.add_function(wrap_pyfunction!(split_at_archive, module)?)?;
    module.add_function(wrap_pyfunction!(member_path, module)?)?;
    module.add_function(wrap_pyfunction!(follow_links, module)?)?;
    module.add_function(wrap_pyfunction!(belongs_to_a_model, module)?)?;
    module.add_function(wrap_pyfunction!(is_side_file, module)?)?;
    module.add_function(wrap_pyfunction!(safetensors_folder, module)?)?;
    module.add_function(wrap_pyfunction!(default_output, module)?)?;
    module.add_function(wrap_pyfunction!(folder_name, module)?)?;
    module.add_function(wrap_pyfunction!(normalisation, module)?)?;
    module.add_function(wrap_pyfunction!(pixel_advice, module)?)
}
