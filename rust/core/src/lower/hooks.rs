//! The callbacks that a caller may give.

use super::custom_ops::CustomOps;
use crate::problem::{Problem, Result};

#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    pub custom_ops: Option<&'a dyn CustomOps>,
    /// Asked often; `true` stops the work.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Default for Hooks<'_> {
    fn default() -> Self {
        Hooks { custom_ops: None, is_cancelled: &|| false }
    }
}

impl Hooks<'_> {
    pub(super) fn check_cancelled(&self) -> Result<()> {
        if (self.is_cancelled)() { Err(Problem::cancelled()) } else { Ok(()) }
    }
}
