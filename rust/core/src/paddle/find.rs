//! Finds a model's two files from whatever the user named.

use std::io;
use std::path::{Path, PathBuf};

use super::file_kind::{FileKind, unreadable};
use crate::problem::{Code, Problem, Result};

const MOST_DEPTH: usize = 3;
const MOST_FOLDERS: usize = 1000;
const MOST_LISTED: usize = 12;
/// Where a model is there in both formats, the first is used.
const GRAPH_SUFFIXES: [&str; 2] = [".json", ".pdmodel"];
const PADDLE1_GRAPHS: [&str; 2] = ["__model__", "model"];
const PADDLE1_WEIGHTS: [&str; 2] = ["__params__", "params"];

/// `named` is the graph file, the prefix given to `paddle.jit.save`, or a folder with one model.
pub fn find_graph(named: &Path) -> Result<PathBuf> {
    if named.exists() && !named.is_dir() {
        return Ok(as_listed(named.to_owned()));
    }
    if let Some(graph) = graph_with_prefix(named) {
        return Ok(as_listed(graph));
    }
    if named.is_dir() {
        return only_model_in(named);
    }
    // A checkpoint gets its own message later.
    Some(appended(named, ".pdparams")).filter(|checkpoint| checkpoint.is_file()).ok_or_else(|| absent(named))
}

/// Where the weights are, or ought to be. Paddle 1 also saved a file for each weight, so this may be a folder.
pub fn weights_beside(graph: &Path) -> PathBuf {
    let usual = graph.with_extension("pdiparams");
    if FileKind::of_file(graph) != FileKind::Paddle2Graph {
        return usual;
    }
    let name = name_of(graph);
    let mut candidates = PADDLE1_WEIGHTS.map(|name| graph.with_file_name(name)).to_vec();
    candidates.insert(if name == "__model__" { candidates.len() } else { 0 }, usual.clone());
    let otherwise = if PADDLE1_GRAPHS.contains(&&*name) { folder_of(graph).to_owned() } else { usual };
    candidates.into_iter().find(|path| path.is_file()).unwrap_or(otherwise)
}

/// The graph files in the same folder, but for `path` itself.
pub fn neighbours(path: &Path) -> Vec<PathBuf> {
    let mut models = models_among(&siblings(path));
    models.retain(|model| model.file_name() != path.file_name());
    models
}

pub fn advice_on_neighbours(path: &Path) -> Option<String> {
    match &neighbours(path)[..] {
        [] => None,
        [model] => Some(format!("the model beside it is {}", model.display())),
        models => Some(format!("the models beside it are {}", listed(models))),
    }
}

/// All that is in `path`'s folder, spelt as `path` is.
pub fn siblings(path: &Path) -> Vec<PathBuf> {
    let entries = entries(folder_of(path)).unwrap_or_default();
    entries.iter().filter_map(|entry| entry.file_name()).map(|name| path.with_file_name(name)).collect()
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Windows and macOS find a file in any letter case. In its own, it is not taken for a second model beside itself.
fn as_listed(file: PathBuf) -> PathBuf {
    let mut alike = siblings(&file);
    alike.retain(|other| name_of(other).to_lowercase() == name_of(&file).to_lowercase());
    match &alike[..] {
        [listed] if listed.file_name() != file.file_name() => listed.clone(),
        _ => file,
    }
}

fn graph_with_prefix(prefix: &Path) -> Option<PathBuf> {
    let files: Vec<_> =
        GRAPH_SUFFIXES.iter().map(|suffix| appended(prefix, suffix)).filter(|path| path.is_file()).collect();
    let graph = files.iter().find(|path| FileKind::of_file(path).is_graph());
    // A damaged graph gets its own message later, but any `det.json` may lie beside the folder `det`.
    let is_meant = !prefix.is_dir() || appended(prefix, ".pdiparams").exists();
    graph.or(files.first().filter(|_| is_meant)).cloned()
}

fn absent(named: &Path) -> Problem {
    let shown = named.display();
    if let Ok(target) = named.read_link() {
        let message = format!("{shown} is a link to {}, which does not exist", target.display());
        return Problem::new(Code::Unreadable, message).in_file(named);
    }
    match named.metadata() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => unreadable(named, &error),
        _ => {
            let forms =
                "give a .json or .pdmodel file, the prefix given to paddle.jit.save, or a folder with one model";
            let advice = advice_on_neighbours(named).unwrap_or(forms.to_owned());
            Problem::new(Code::Unreadable, format!("{shown} does not exist")).help(advice).in_file(named)
        }
    }
}

fn only_model_in(folder: &Path) -> Result<PathBuf> {
    let entries = entries(folder).map_err(|error| unreadable(folder, &error))?;
    let mut models = models_among(&entries);
    if models.is_empty() {
        models = models_among(&paths_below(entries.clone()));
    }
    let shown = folder.display();
    match &models[..] {
        [model] => Ok(model.clone()),
        [] => entries.into_iter().find(|path| has_own_message(path)).ok_or_else(|| {
            Problem::new(Code::NotAModel, format!("{shown} holds no Paddle model (.json or .pdmodel)"))
                .help("paddle.jit.save writes a model as NAME.json and NAME.pdiparams")
                .in_file(folder)
        }),
        _ => Err(Problem::new(Code::SeveralModels, format!("{shown} holds several models: {}", listed(&models)))
            .help("name one, or name each and give -o DIR/")
            .in_file(folder)),
    }
}

/// Whether the file is what a user may take for a model, and so deserves to be told what it is.
fn has_own_message(path: &Path) -> bool {
    match path.extension().and_then(|suffix| suffix.to_str()) {
        Some("pdparams" | "safetensors") => true,
        Some("json") => FileKind::of_file(path) == FileKind::PaddleJs,
        _ => false,
    }
}

/// The folder of `config.json` and `model.safetensors` that `named` is, wraps, or is one of those two files of. PaddleX
/// publishes models so, and only its own code holds their graph. A saved graph beside them comes first.
pub fn safetensors_folder(named: &Path) -> Option<PathBuf> {
    const FILES: [&str; 2] = ["config.json", "model.safetensors"];
    let has_both = |folder: &Path| FILES.iter().all(|name| folder.join(name).is_file());
    if !named.is_dir() {
        let folder = folder_of(named);
        return (FILES.contains(&&*name_of(named)) && has_both(folder)).then(|| folder.to_owned());
    }
    let inside = entries(named).ok()?;
    if graph_with_prefix(named).is_some() || !models_among(&inside).is_empty() {
        return None;
    }
    if has_both(named) {
        return Some(named.to_owned());
    }
    let below = paths_below(inside.clone());
    let folders: Vec<_> = inside.iter().chain(&below).filter(|path| has_both(path)).collect();
    if let ([only], []) = (&folders[..], &models_among(&below)[..]) { Some(only.to_path_buf()) } else { None }
}

/// A download wraps the model's folder in one or two more.
fn paths_below(mut found: Vec<PathBuf>) -> Vec<PathBuf> {
    let is_searched = |path: &&PathBuf| {
        let name = name_of(path);
        !name.starts_with('.') && name != "__MACOSX" && path.is_dir() && !path.is_symlink()
    };
    let mut paths = Vec::new();
    for _ in 0..MOST_DEPTH {
        let folders = found.iter().filter(is_searched).take(MOST_FOLDERS);
        found = folders.flat_map(|folder| entries(folder).unwrap_or_default()).collect();
        paths.extend_from_slice(&found);
    }
    paths
}

fn models_among(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut models: Vec<_> = paths.iter().filter_map(|path| model_of(path)).collect();
    models.sort();
    models.dedup();
    models
}

/// The graph file of the model that `path` is a graph file of.
fn model_of(path: &Path) -> Option<PathBuf> {
    let name = name_of(path);
    let is_graph = || FileKind::of_file(path).is_graph();
    let counts = match &*name {
        _ if name.starts_with("._") => false,
        "__model__" => true,
        "model" => is_graph(),
        _ if name.ends_with(".json") => path.with_extension("pdiparams").exists() || is_graph(),
        _ => name.ends_with(".pdmodel"),
    };
    counts.then(|| graph_with_prefix(&path.with_extension("")).unwrap_or(path.to_owned()))
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn appended(prefix: &Path, suffix: &str) -> PathBuf {
    let mut text = prefix.as_os_str().to_owned();
    text.push(suffix);
    text.into()
}

fn listed(paths: &[PathBuf]) -> String {
    let shown: Vec<_> = paths.iter().take(MOST_LISTED).map(|path| format!("`{}`", path.display())).collect();
    match paths.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
