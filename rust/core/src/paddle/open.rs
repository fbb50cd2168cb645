//! Opens a model as a user names it, and tells each mistaken file what it is.

use std::path::{Path, PathBuf};

use super::SavedModel;
use super::file_kind::FileKind;
use super::find::{advice_on_neighbours, find_graph, weights_beside};
use super::source::Source;
use crate::problem::{Code, Problem, Result};

const GRAPH_BYTES: &str = "<the model's bytes>";
const WEIGHTS_BYTES: &str = "<the weights' bytes>";

/// Where a model's files were found. `None` for bytes in memory.
#[derive(Clone, Debug, Default)]
pub struct ModelPaths {
    pub graph: Option<PathBuf>,
    pub weights: Option<PathBuf>,
}

/// Unless `weights` are given, they are looked for beside the graph.
pub fn open(model: Source, weights: Option<Source>, reads_weights: bool) -> Result<(SavedModel, ModelPaths)> {
    let graph = match model {
        Source::Path(named) => Source::Path(find_graph(&named)?),
        bytes => bytes,
    };
    let are_named = weights.is_some();
    let weights = weights.or_else(|| graph.path().map(weights_beside).map(Source::Path));
    let kind = check_graph(&graph, weights.as_ref())?;
    let weights = weights.filter(|_| reads_weights);
    if let Some(weights) = &weights {
        // Only the graph can tell whether there are any weights, so a missing default file is reported later.
        let is_absent = !are_named && weights.path().is_some_and(|path| path.symlink_metadata().is_err());
        let is_file_per_weight = kind == FileKind::Paddle2Graph && weights.path().is_some_and(Path::is_dir);
        if !is_absent && !is_file_per_weight {
            check_weights(weights)?;
        }
    }
    let paths = ModelPaths {
        graph: graph.path().map(Path::to_owned),
        weights: weights.as_ref().and_then(Source::path).map(Path::to_owned),
    };
    let saved = SavedModel::read(graph, weights).map_err(|problem| explained(problem, &paths))?;
    Ok((saved, paths))
}

fn check_graph(graph: &Source, weights: Option<&Source>) -> Result<FileKind> {
    let kind = FileKind::of(graph)?;
    let name = shown(graph, GRAPH_BYTES);
    let neighbours = || graph.path().and_then(advice_on_neighbours);
    let refusal = |message: String, advice: &str| {
        Err(Problem::new(Code::NotAModel, message).help(advice).in_file(Path::new(&name)))
    };
    if kind == FileKind::Weights {
        if let Some(weights) = weights.filter(|weights| FileKind::of(weights).is_ok_and(FileKind::is_graph)) {
            let other = shown(weights, WEIGHTS_BYTES);
            let message = format!("the two files are swapped: {name} holds the weights, and {other} the graph");
            return refusal(message, &format!("give {other} as the model"));
        }
        let advice = neighbours().unwrap_or("give the .json or .pdmodel file that was saved with it".to_owned());
        return refusal(format!("{name} holds a model's weights, not its graph"), &advice);
    }
    if let Some((what, advice)) = kind.mistake() {
        return match neighbours().filter(|_| kind == FileKind::Checkpoint) {
            Some(neighbours) => refusal(format!("{name} {what}"), &format!("{advice}; {neighbours}")),
            None => refusal(format!("{name} {what}"), advice),
        };
    }
    if kind == FileKind::Unknown && (name.ends_with(".pdmodel") || name.ends_with("__model__")) {
        let message =
            format!("{name} does not start as a Paddle 2 model does: it is damaged, encrypted or something else");
        return refusal(message, "download or export it again");
    }
    Ok(kind)
}

fn check_weights(weights: &Source) -> Result<()> {
    let name = shown(weights, WEIGHTS_BYTES);
    let mistake = match FileKind::of(weights)? {
        kind if kind.is_graph() => Some((
            "holds a model's graph, not its weights",
            "the weights are the .pdiparams file that was saved with it",
        )),
        // That is right for a model without weights.
        FileKind::Empty => None,
        kind => kind.mistake(),
    };
    match mistake {
        Some((what, advice)) => {
            Err(Problem::new(Code::BadWeights, format!("{name} {what}")).help(advice).in_file(Path::new(&name)))
        }
        None => Ok(()),
    }
}

/// Adds what only the folder, or the way in which the model was given, can tell.
fn explained(mut problem: Problem, paths: &ModelPaths) -> Problem {
    if problem.code == Code::BadWeights && paths.weights.is_none() {
        problem.file = Some(WEIGHTS_BYTES.to_owned());
    }
    match paths.graph.as_deref().filter(|_| problem.code == Code::NotAModel).and_then(advice_on_neighbours) {
        Some(advice) => problem.help(advice),
        None => problem,
    }
}

fn shown(source: &Source, for_bytes: &str) -> String {
    source.path().map_or(for_bytes.to_owned(), |path| path.display().to_string())
}
