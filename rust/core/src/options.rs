//! What a caller may choose, and the callbacks that it may give.

use std::ops::RangeInclusive;

use crate::lower::CustomOps;
use crate::problem::{Code, Problem, Result};

pub const OPSETS: RangeInclusive<u32> = 9..=24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Default,
    /// Only forms that every known runtime computes rightly.
    Portable,
}

/// One size of an input, as the user gives it or a report shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// -1 is an unknown size without a name.
    Fixed(i64),
    Named(String),
}

#[derive(Clone, Debug)]
pub struct InputShape {
    /// `None` for the only input.
    pub input: Option<String>,
    pub sizes: Vec<Size>,
}

#[derive(Clone)]
pub struct Options<'a> {
    pub opset: u32,
    pub optimize: bool,
    pub profile: Profile,
    pub fp16: bool,
    pub input_shapes: Vec<InputShape>,
    pub rename: Vec<(String, String)>,
    pub outputs: Option<Vec<String>>,
    pub metadata: Vec<(String, String)>,
    pub custom_ops: Option<&'a dyn CustomOps>,
    /// Asked often; `true` stops the work.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Options {
            opset: 17,
            optimize: true,
            profile: Profile::Default,
            fp16: false,
            input_shapes: Vec::new(),
            rename: Vec::new(),
            outputs: None,
            metadata: Vec::new(),
            custom_ops: None,
            is_cancelled: &|| false,
        }
    }
}

impl Options<'_> {
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if (self.is_cancelled)() { Err(Problem::new(Code::Cancelled, "the conversion was stopped")) } else { Ok(()) }
    }
}
