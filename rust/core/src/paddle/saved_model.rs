//! A model's two files, read and checked against each other once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Program;
use super::graph_file::GraphFile;
use super::source::{Source, located};
use super::weights_file::{WeightsFile, missing, needs_weights, stored_parameters};
use crate::ir::tensor::WeightStore;
use crate::problem::{Problem, Result};

self_cell::self_cell!(
    /// The program borrows its names from the file's text.
    struct ParsedGraph {
        owner: GraphFile,
        #[covariant]
        dependent: Program,
    }
);

pub struct SavedModel {
    graph: ParsedGraph,
    path: Option<PathBuf>,
    weights: Option<Arc<WeightsFile>>,
}

impl SavedModel {
    pub fn read(graph: Source, weights: Option<Source>) -> Result<Self> {
        let path = graph.path().map(Path::to_owned);
        let read = || {
            let graph = ParsedGraph::try_new(GraphFile::read(graph)?, GraphFile::parse)?;
            let parameters = stored_parameters(graph.borrow_dependent())?;
            let file = weights.map(|source| WeightsFile::open(source, &parameters)).transpose()?.flatten();
            Ok(SavedModel { graph, path: path.clone(), weights: file.map(Arc::new) })
        };
        read().map_err(|problem| located(problem, path.as_deref()))
    }

    pub fn file(&self) -> &GraphFile {
        self.graph.borrow_owner()
    }

    pub fn is_paddle2(&self) -> bool {
        matches!(self.file(), GraphFile::Paddle2(_))
    }

    pub fn program(&self) -> &Program<'_> {
        self.graph.borrow_dependent()
    }

    /// `None` for a model that has no weights. One that was read without its weights is refused.
    pub fn weights(&self) -> Result<Option<Arc<dyn WeightStore>>> {
        if self.weights.is_none() {
            let parameters = stored_parameters(self.program())?;
            if needs_weights(&parameters) {
                return Err(missing(&parameters, "none are given"));
            }
        }
        Ok(self.weights.clone().map(|file| file as Arc<dyn WeightStore>))
    }

    pub fn close(&self) {
        if let Some(weights) = &self.weights {
            weights.close();
        }
    }

    /// Names the graph's file in a problem that names no other.
    pub fn locate(&self, problem: Problem) -> Problem {
        located(problem, self.path.as_deref())
    }
}
