//! What a model's output is called where the user does not say.

use std::path::{self, Path, PathBuf};

use super::archive::{archive_stem, split_at_archive};
use super::find::{appended, name_of};

/// The model's name with `.onnx`. For one of several models in an archive, that follows the archive's.
pub fn default_output(model: &Path) -> PathBuf {
    let stem = if let Some((archive, inner)) = split_at_archive(model) {
        let name = name_of(archive);
        let mut parts = vec![archive_stem(&name).unwrap_or(&name).to_owned()];
        parts.extend(inner.iter().map(|step| graph_stem(&step.to_string_lossy()).to_owned()));
        archive.with_file_name(parts.join("-"))
    } else if model.is_dir() {
        named_folder(model)
    } else if model.is_file() {
        model.with_extension("")
    } else {
        model.to_owned()
    };
    appended(&stem, ".onnx")
}

/// The name of its folder, among those of several models. Paddle's downloads all call their graph `inference`.
pub fn folder_name(model: &Path) -> String {
    if model.is_dir() {
        return name_of(&named_folder(model));
    }
    let name = name_of(model);
    let stem = match (archive_stem(&name), graph_stem(&name)) {
        (Some(stem), _) => stem.to_owned(),
        (None, "inference" | "model" | "__model__") => name_of(&named_folder(&model.with_file_name("."))),
        (None, stem) => stem.to_owned(),
    };
    match stem.trim_matches('.') {
        "" => "model".to_owned(),
        stem => stem.to_owned(),
    }
}

fn graph_stem(name: &str) -> &str {
    name.strip_suffix(".json").or(name.strip_suffix(".pdmodel")).unwrap_or(name)
}

/// A path that ends in the folder's name, and not in a slash or in dots.
fn named_folder(folder: &Path) -> PathBuf {
    let named: PathBuf = folder.components().collect();
    if named.file_name().is_some() {
        return named;
    }
    // Windows resolves the dots by itself, and its canonical paths start with `\\?\`.
    let absolute = path::absolute(&named).ok().filter(|absolute| absolute.file_name().is_some());
    absolute.or_else(|| named.canonicalize().ok()).unwrap_or(named)
}
