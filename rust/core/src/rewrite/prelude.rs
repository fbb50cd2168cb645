//! What every file of rules uses.

pub use super::rule::{Checked, Planned, REACH, Skip, plan, refuse, require};
pub use crate::ir::ops::*;
pub use crate::ir::tensor::DType;
pub use crate::ir::{Change, Dim, Extent, NodeRef, Val};
pub use crate::problem::Result;
