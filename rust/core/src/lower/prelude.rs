//! What every family of lowerings uses.

pub use super::item::{Array, Item};
pub use super::op::Op;
pub(super) use super::row::{Families, Row, rows};
pub(crate) use crate::ir::limits;
pub use crate::ir::ops::*;
pub use crate::ir::sizes::{along, broadcast_together, expanded, is_size, reshaped, spliced, to_front};
pub use crate::ir::tensor::{DType, Tensor, normalize_axis};
pub use crate::ir::{Dim, Extent, Graph, NodeBuilder, Type, Val};
pub(crate) use crate::problem::{Problem, Result, ensure};
