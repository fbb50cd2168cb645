//! Reads Paddle's graph file as typed ops, and its weights file as an index of offsets.

pub mod archive;
pub mod attribute;
mod fields;
mod file_kind;
mod find;
mod flow;
mod graph_file;
pub mod normalisation;
mod open;
pub mod output_names;
mod paddle2;
mod probing;
mod record;
mod saved_model;
mod side_files;
mod source;
pub mod unconverted;
mod validate;
mod weights_file;

use std::borrow::Cow;

use crate::config::Config;
use crate::ir::tensor::DType;
use crate::problem::{Location, Problem};

pub use attribute::Attribute;
pub use file_kind::{FileKind, unreadable};
pub use find::{name_of, safetensors_folder};
pub use flow::{Flow, Origin, flow};
pub use open::{ModelPaths, open};
pub use probing::probing;
pub use saved_model::SavedModel;
pub use side_files::{SETTINGS, belongs_to_a_model, describes_preprocessing, is_side_file, side_files};
pub use source::Source;
pub use weights_file::stored_parameters;

/// A value's `%` in the graph file.
pub type Id = i64;

/// The id of an optional operand that is left out.
pub const ABSENT: Id = 0;

#[derive(Debug)]
pub struct Program<'a> {
    pub body: Block<'a>,
    /// Nested ones too.
    pub op_count: usize,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, PartialEq)]
pub struct Warning {
    pub text: String,
    /// The output that it is about, if it holds for no other.
    pub output: Option<String>,
}

impl Program<'_> {
    /// Those that hold for the outputs that are kept.
    pub fn warnings_for(&self, config: &Config) -> Vec<String> {
        let holds = |warning: &&Warning| warning.output.as_ref().is_none_or(|name| config.keeps_output(name));
        self.warnings.iter().filter(holds).map(|warning| warning.text.clone()).collect()
    }
}

#[derive(Debug, Default)]
pub struct Block<'a> {
    pub arguments: Vec<Definition>,
    pub ops: Vec<Op<'a>>,
}

#[derive(Debug)]
pub struct Op<'a> {
    /// With its dialect: `1.pool2d`, `0.combine`, or `p` for a parameter.
    pub kind: Cow<'a, str>,
    pub index: usize,
    pub layer: Option<Cow<'a, str>>,
    pub attributes: Vec<(Cow<'a, str>, Attribute<'a>)>,
    pub operands: Vec<Id>,
    pub results: Vec<Definition>,
    pub blocks: Vec<Block<'a>>,
    pub parameter: Option<Parameter<'a>>,
    pub paddle2: Option<Box<Paddle2Op>>,
}

/// What an op has besides if it comes from the older format.
#[derive(Debug)]
pub struct Paddle2Op {
    /// The variable of each result.
    pub names: Vec<String>,
    /// Why the op could not be read. It then has the name, operands and attributes that it was saved with.
    pub refusal: Option<Problem>,
}

#[derive(Debug)]
pub struct Parameter<'a> {
    pub name: Cow<'a, str>,
    /// Whether the weights file has a record for it.
    pub stored: bool,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub id: Id,
    pub recorded: Recorded,
}

/// A value's type as the file states it. Element types and ranks hold; dims can be false.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Recorded {
    Tensor(DType, Vec<i64>),
    Array(DType),
    List(Vec<Recorded>),
    /// An unused result, or a type that is no tensor.
    #[default]
    Other,
}

impl<'a> Op<'a> {
    /// The name without the dialect of Paddle's ops: `pool2d`, but `builtin.split`.
    pub fn name(&self) -> &str {
        match &*self.kind {
            "p" => "parameter",
            "0.combine" => "builtin.combine",
            "0.split" => "builtin.split",
            "0.slice" => "builtin.slice",
            "0.shadow_output" => "builtin.shadow_output",
            kind => kind.split_once('.').map_or(kind, |(_, name)| name),
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute<'a>> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn location(&self) -> Location {
        let names = self.paddle2.as_ref().map_or(Vec::new(), |old| old.names.clone());
        Location {
            op: self.name().to_owned(),
            index: self.index,
            layer: self.layer.as_deref().map(str::to_owned),
            names,
        }
    }

    pub fn refusal(&self) -> Option<&Problem> {
        self.paddle2.as_ref()?.refusal.as_ref()
    }
}

impl<'a> Block<'a> {
    /// Visits every op, the nested ones after their parent.
    pub fn walk<'b>(&'b self, visit: &mut impl FnMut(&'b Op<'a>)) {
        for op in &self.ops {
            visit(op);
            op.blocks.iter().for_each(|block| block.walk(visit));
        }
    }
}
