//! Finds the weights that can be stored in fewer bits, and how each layer reads them.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::ir::{Block, Graph, NodeId, ValueId, Weight};
use crate::precision::{Precision, PrecisionPlan};
use crate::rewrite::prelude::*;

/// The nodes that dequantise a smaller weight take about as many bytes as it saves.
const FEWEST_ELEMENTS: usize = 1024;
/// Shorter rows, such as those of a depthwise filter, would pay too much for their scales.
const FEWEST_COLUMNS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The right factor of a matrix product.
    Matrix,
    /// An embedding, of which a `Gather` reads rows.
    Table,
    /// Of a convolution or a recurrent layer.
    Filter,
}

/// A layer's weight, seen as rows that each give one result.
pub struct WeightUse {
    pub role: Role,
    pub operand: ValueId,
    /// The operand, or its transpose.
    pub source: Arc<Weight>,
    pub rows: usize,
    pub columns: usize,
    /// Whether the source holds the transpose of the rows.
    pub is_column_major: bool,
    /// Whether the operand does.
    pub is_read_transposed: bool,
    /// Whether the product gives the values of an attention.
    pub gives_values: bool,
}

/// Equal for the uses that can share one quantized weight, such as an embedding and the output layer tied to it.
pub type WeightKey = (usize, usize, bool);

impl WeightUse {
    pub fn key(&self) -> WeightKey {
        (self.source.identity(), self.rows, self.is_column_major)
    }

    /// Whether it gives a number for each word of a vocabulary, or the like.
    pub fn is_output_layer(&self) -> bool {
        self.rows > 16 * self.columns
    }

    /// Whether it reads a much wider layer, as the end of an MLP does.
    pub fn is_narrowing(&self) -> bool {
        self.columns > 2 * self.rows
    }
}

pub fn find(g: &Graph, body: &Block, plan: &PrecisionPlan) -> Vec<(NodeId, WeightUse)> {
    let features = used_as_features(g, body);
    let values = used_as_values(g, body);
    let mut uses = Vec::new();
    for id in g.nodes_in(body) {
        let node = g.node_ref(id);
        if !node.op.is(WEIGHTED) || plan.of(&node) == Precision::Float32 {
            continue;
        }
        let found = match node.op {
            MatMul => vec![matrix(node.arg(1), true)],
            Gemm => vec![node.view().and_then(|gemm| gemm_matrix(&gemm))],
            Gather if features.contains(&node.outputs[0]) => vec![node.view().and_then(|gather| table(&gather))],
            Conv | ConvTranspose => vec![filter(node.arg(1), 1)],
            LSTM | GRU | RNN => vec![filter(node.arg(1), 2), filter(node.arg(2), 2)],
            _ => Vec::new(),
        };
        let pays = |usage: &WeightUse| usage.columns >= FEWEST_COLUMNS && usage.source.elements() >= FEWEST_ELEMENTS;
        for usage in found.into_iter().flatten().filter(pays) {
            let gives_values = usage.role == Role::Matrix && values.contains(&node.outputs[0]);
            uses.push((id, WeightUse { gives_values, ..usage }));
        }
    }
    uses
}

/// The values that are more than factors. A table that only gives factors holds the sines of a rotary embedding or the
/// like, which need their digits.
fn used_as_features(g: &Graph, body: &Block) -> FxHashSet<ValueId> {
    let mut features = FxHashSet::from_iter(body.outputs.iter().copied());
    for node in g.nodes_in(body).into_iter().rev().map(|id| g.node_ref(id)) {
        features.extend(node.blocks.iter().flat_map(|(_, block)| &block.outputs));
        let reads_features = match node.op {
            Shape | RotaryEmbedding => false,
            Mul if !node.operands().any(Val::is_stored) => false,
            op if op.is(MOVES) || matches!(op, Concat | Cast | Mul) => {
                node.outputs.iter().any(|output| features.contains(output))
            }
            _ => true,
        };
        if reads_features {
            features.extend(node.inputs.iter().flatten());
        }
    }
    features
}

/// What an attention mixes, back to the product that gives it.
fn used_as_values(g: &Graph, body: &Block) -> FxHashSet<ValueId> {
    let are_shares = |x: Val| {
        let mut sources = x.ancestors(|op| op.is(MOVES) || op == Cast).take(REACH);
        sources.any(|source| source.is_made_by(Softmax))
    };
    let mut values = FxHashSet::default();
    for node in g.nodes_in(body).into_iter().rev().map(|id| g.node_ref(id)) {
        let passes_on =
            node.op.is(MOVES) || node.op == Concat || (node.op == Add && node.operands().any(Val::is_stored));
        if let Some(attention) = node.view::<Attention>() {
            values.insert(attention.value().id());
        } else if let Some(product) = node.view::<MatMul>().filter(|product| are_shares(product.a())) {
            values.insert(product.b().id());
        } else if passes_on && node.outputs.iter().any(|output| values.contains(output)) {
            values.extend(node.inputs.iter().flatten());
        }
    }
    values
}

/// Constants are anchors, transforms and the like, and not learned.
fn learned(val: Val) -> Option<Arc<Weight>> {
    val.as_weight().filter(|weight| weight.name().is_some() && weight.dtype() == DType::F32)
}

fn matrix(operand: Val, is_read_transposed: bool) -> Option<WeightUse> {
    let [first, second] = operand.fixed_shape()?[..] else { return None };
    let transpose = match operand.made_by::<Transpose>() {
        Some(node) => Some(learned(node.x())?),
        None => learned(operand)?.transpose_of(),
    };
    let is_column_major = is_read_transposed != transpose.is_some();
    let source = transpose.or_else(|| learned(operand))?;
    let [rows, columns] = if is_read_transposed { [second, first] } else { [first, second] };
    Some(WeightUse {
        role: Role::Matrix,
        operand: operand.id(),
        source,
        rows,
        columns,
        is_column_major,
        is_read_transposed,
        gives_values: false,
    })
}

fn gemm_matrix(gemm: &Gemm) -> Option<WeightUse> {
    let is_plain = !gemm.trans_a() && gemm.alpha() == 1.0 && gemm.beta() == 1.0;
    matrix(gemm.b(), !gemm.trans_b()).filter(|_| is_plain)
}

fn table(gather: &Gather) -> Option<WeightUse> {
    let picks_rows = gather.x().axis(gather.axis()).ok() == Some(0) && gather.indices().rank().is_ok();
    Some(WeightUse { role: Role::Table, ..matrix(gather.x(), false).filter(|_| picks_rows)? })
}

/// The first `row_axes` axes count the rows.
fn filter(operand: Val, row_axes: usize) -> Option<WeightUse> {
    let source = learned(operand)?;
    let (leading, rest) = source.shape().split_at_checked(row_axes)?;
    Some(WeightUse {
        role: Role::Filter,
        operand: operand.id(),
        rows: leading.iter().product(),
        columns: rest.iter().product(),
        source,
        is_column_major: false,
        is_read_transposed: false,
        gives_values: false,
    })
}
