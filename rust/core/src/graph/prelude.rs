//! What every file of rules uses.

pub use super::dim::Dim;
pub use super::node_ref::NodeRef;
pub use super::ops::*;
pub use super::rule::{Change, Checked, Planned, REACH, Skip, plan, refuse, require};
pub use super::symbols::Extent;
pub use super::val::Val;
pub use crate::problem::Result;
pub use crate::tensor::DType;
