//! Errors as data. The caller renders them.

use std::fmt;
use std::ops::{Deref, DerefMut};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// The kind of a problem. Programs match on its name, so a name never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    Unreadable,
    Unwritable,
    NotAModel,
    SeveralModels,
    BadGraph,
    BadWeights,
    BadAttribute,
    BadOperand,
    BadShape,
    BadOption,
    UnknownName,
    UnsupportedOp,
    UnsupportedUse,
    OpsetTooLow,
    PastLimit,
    BadCustomOp,
    Cancelled,
    Internal,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Code::Unreadable => "unreadable-file",
            Code::Unwritable => "unwritable-file",
            Code::NotAModel => "not-a-model",
            Code::SeveralModels => "several-models",
            Code::BadGraph => "bad-graph",
            Code::BadWeights => "bad-weights",
            Code::BadAttribute => "bad-attribute",
            Code::BadOperand => "bad-operand",
            Code::BadShape => "bad-shape",
            Code::BadOption => "bad-option",
            Code::UnknownName => "unknown-name",
            Code::UnsupportedOp => "unsupported-op",
            Code::UnsupportedUse => "unsupported-use",
            Code::OpsetTooLow => "opset-too-low",
            Code::PastLimit => "past-limit",
            Code::BadCustomOp => "bad-custom-op",
            Code::Cancelled => "cancelled",
            Code::Internal => "internal",
        }
    }

    fn usual_help(self) -> Option<&'static str> {
        match self {
            Code::BadGraph => Some("the file is damaged; download or export the model again"),
            Code::BadWeights => Some("use the whole .pdiparams file that was saved together with this graph"),
            Code::BadAttribute | Code::BadOperand | Code::BadShape => {
                Some("if Paddle runs this model, report it with this message")
            }
            Code::UnsupportedOp => {
                Some("cut it off with --outputs, or lower it with custom_ops in Python; `p2o ops` lists the known ops")
            }
            Code::UnsupportedUse => Some("change this layer and export again, or cut it off with --outputs"),
            Code::PastLimit => Some("if this is a real model, report it with this message"),
            Code::Internal => Some("this is a fault in p2o; report it with this message"),
            _ => None,
        }
    }
}

/// The Paddle op that a node or a problem comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    pub op: String,
    /// The op's position in the graph file, counting nested ops too.
    pub index: usize,
    pub layer: Option<String>,
    /// Paddle 2's variable for each result.
    pub names: Vec<String>,
}

impl Location {
    /// The name of one of the op's results, shared by the ONNX file, `inspect`, `--outputs` and `verify`.
    pub fn label(&self, result: usize) -> String {
        if let Some(name) = self.names.get(result) {
            return name.clone();
        }
        let layer = self.layer.as_deref().unwrap_or_default();
        match result {
            0 => format!("{layer}{}.{}", self.op, self.index),
            _ => format!("{layer}{}.{}:{result}", self.op, self.index),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Details {
    pub code: Code,
    pub message: String,
    pub help: Option<String>,
    pub file: Option<String>,
    pub location: Option<Location>,
    /// How many ops share the problem; `place` is the first.
    pub count: usize,
    pub lowest_opset: Option<u32>,
}

/// One reason to refuse a model. Boxed, so that a `Result` stays small.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Problem(Box<Details>);

impl Problem {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let help = code.usual_help().map(str::to_owned);
        let message = message.into();
        Problem(Box::new(Details { code, message, help, file: None, location: None, count: 1, lowest_opset: None }))
    }

    /// A use of an op that Paddle allows and ONNX cannot express exactly.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Problem::new(Code::UnsupportedUse, message)
    }

    pub fn attribute(message: impl Into<String>) -> Self {
        Problem::new(Code::BadAttribute, message)
    }

    pub fn operand(message: impl Into<String>) -> Self {
        Problem::new(Code::BadOperand, message)
    }

    pub fn shape(message: impl Into<String>) -> Self {
        Problem::new(Code::BadShape, message)
    }

    pub fn option(flag: &str, fault: impl fmt::Display) -> Self {
        Problem::new(Code::BadOption, format!("{flag}: {fault}"))
    }

    pub fn cancelled() -> Self {
        Problem::new(Code::Cancelled, "the conversion was stopped")
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub fn at(mut self, location: &Location) -> Self {
        self.0.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn in_file(mut self, file: &std::path::Path) -> Self {
        self.0.file.get_or_insert_with(|| file.display().to_string());
        self
    }
}

impl Deref for Problem {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Problem {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl std::error::Error for Details {}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code.name(), self.message)?;
        match &self.location {
            Some(location) => write!(f, " (at {})", location.label(0)),
            None => Ok(()),
        }
    }
}

/// Every cause of a refusal, each once.
#[derive(Clone, Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// More causes than this help nobody, and merging them would take quadratic time.
    const MOST: usize = 200;

    pub fn add(&mut self, problem: Problem) {
        let op = |problem: &Problem| problem.location.as_ref().map(|location| location.op.clone());
        let is_same = |known: &Problem| known.message == problem.message && op(known) == op(&problem);
        match self.0.iter().position(is_same) {
            Some(known) => self.0[known].count += problem.count,
            None if self.0.len() < Self::MOST => self.0.push(problem),
            None => {}
        }
    }

    pub fn extend(&mut self, more: Option<Problems>) {
        more.into_iter().flat_map(|more| more.0).for_each(|problem| self.add(problem));
    }

    /// The opset that the model needs, if a higher one is all that it needs.
    pub fn opset_that_solves_all(&self) -> Option<u32> {
        let needs: Option<Vec<u32>> = self.iter().map(|problem| problem.lowest_opset).collect();
        needs?.into_iter().max()
    }

    pub fn into_result(self) -> Result<(), Problems> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }

    pub fn map(self, change: impl FnMut(Problem) -> Problem) -> Self {
        Problems(self.0.into_iter().map(change).collect())
    }
}

impl Deref for Problems {
    type Target = [Problem];

    fn deref(&self) -> &[Problem] {
        &self.0
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Problems(vec![problem])
    }
}

/// Returns `Problem::$kind(message)` unless the condition holds: `ensure!(k > 0, attribute, "k is {k}")`.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::problem::Problem::$kind(format!($($message)+)).into());
        }
    };
}
pub(crate) use ensure;
