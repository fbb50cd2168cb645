//! What every family of lowerings uses.

pub use super::item::{Array, Item};
pub use super::op::Op;
pub(super) use super::row::{Families, Row, rows};
pub use crate::graph::ops::*;
pub use crate::graph::sizes::{along, broadcast_together, expanded, is_size, reshaped, spliced, to_front};
pub use crate::graph::{Dim, Extent, Graph, NodeBuilder, Type, Val};
pub(crate) use crate::limits;
pub(crate) use crate::problem::{Problem, Result, ensure};
pub use crate::tensor::{DType, Tensor, normalize_axis};
