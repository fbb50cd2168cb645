//! What the rules of legalisation may ask about the file's runtime.

use super::kernels::{Kernels, Row, Support};
use super::unsupported::Unsupported;
use crate::precision::Precision;
use crate::problem::{Code, Problem};
use crate::rewrite::prelude::*;

#[derive(Clone, Copy)]
pub struct Runtime {
    pub opset: u32,
    pub kernels: &'static Kernels,
    /// That of most layers.
    pub precision: Precision,
    /// Whether what the runtime does not support in float64 may be computed in float32.
    pub narrows_float64: bool,
}

impl Runtime {
    pub const TRANSFORMER_OPSET: u32 = 23;

    /// The type to compute in: one that all versions of the runtime have, or else one that newer ones have.
    pub fn working_type(&self, op: OpType, dtype: DType) -> Option<DType> {
        let first = |wanted| {
            exact_types(op, dtype).find(|&candidate| self.kernels.support(op, candidate, self.opset) == wanted)
        };
        first(Support::AllVersions).or_else(|| first(Support::NewerVersions))
    }

    pub fn has_only_in_float32(&self, op: OpType) -> bool {
        let runtime = self.for_types_of(op);
        runtime.working_type(op, DType::F64).is_none() && runtime.working_type(op, DType::F32).is_some()
    }

    /// An old opset has another op in place of `Resize`, with the types of the first `Resize`.
    pub fn for_types_of(&self, op: OpType) -> Runtime {
        let first = self.kernels.row(op).filter(|_| op == Resize).map_or(0, Row::first_opset);
        Runtime { opset: self.opset.max(first), ..*self }
    }

    /// What the runtime does not support for this node, which no cast can make good.
    pub fn unsupported_use(&self, node: &NodeRef) -> Option<&'static Unsupported> {
        let is_final = |entry: &&Unsupported| !entry.is_plain() || entry.types.is_empty();
        self.kernels.unsupported.iter().filter(is_final).find(|entry| entry.matches(node))
    }

    pub fn supports(&self, node: &NodeRef) -> bool {
        self.working_type(node.op, node.x().dtype()).is_some() && self.unsupported_use(node).is_none()
    }

    pub fn require_unsupported(&self, node: &NodeRef) -> Checked<()> {
        require(!self.supports(node), "the target has the op")
    }

    pub fn require_unsupported_or_before(&self, node: &NodeRef, opset: u32) -> Checked<()> {
        self.unsupported_use(node).map_or_else(|| self.require_before(opset), |_| Ok(()))
    }

    /// Whether the opset has `Attention`, `RMSNormalization` and `RotaryEmbedding`.
    pub fn has_transformer_ops(&self) -> bool {
        self.opset >= Runtime::TRANSFORMER_OPSET
    }

    pub fn require_before(&self, opset: u32) -> Checked<()> {
        require(self.opset < opset, "the opset has the newest form")
    }
}

/// The types in which `op` gives the same answer, narrowest first.
fn exact_types(op: OpType, dtype: DType) -> impl Iterator<Item = DType> {
    use DType::*;
    // Integer arithmetic wraps, and casting back wraps the same way.
    let (wider, floats): (&[DType], &[DType]) = match dtype {
        Bool | I8 | U8 | I16 => (&[I32, I64], &[F32]),
        I32 => (&[I64], &[F64]),
        F16 | BF16 => (&[F32], &[]),
        _ => (&[], &[]),
    };
    let floats = if op.is(SELECTS) { floats } else { &[] };
    std::iter::once(dtype).chain(wider.iter().chain(floats).copied())
}

pub fn needs_opset(what: &str, opset: u32) -> Problem {
    let mut problem = Problem::new(Code::OpsetTooLow, format!("{what} needs opset {opset}"));
    problem.lowest_opset = Some(opset);
    problem
}
