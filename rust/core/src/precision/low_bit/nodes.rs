//! The nodes that read a quantized weight.

use std::sync::Arc;

use p2o_quantize::Bits;
use rustc_hash::FxHashMap;

use super::quantized_weight::{Part, QuantizedWeight};
use super::uses::WeightUse;
use crate::ir::{Extent, Graph, Node, Type, ValueId};
use crate::rewrite::prelude::*;

/// Lets the kernel round each block of activations to int8, which is what makes it fast.
const INT8_ACCURACY_LEVEL: i64 = 4;

/// The tensors of a quantized weight, or some rows of each.
#[derive(Clone, Copy)]
pub struct Stored<'g, 'w> {
    weight: &'w QuantizedWeight,
    values: Val<'g>,
    scales: Val<'g>,
    zero_points: Option<Val<'g>>,
}

impl<'g, 'w> Stored<'g, 'w> {
    pub fn new(g: &'g Graph, weight: &'w Arc<QuantizedWeight>) -> Self {
        let part = |part| g.weight(weight.part(part));
        let zero_points = weight.format.has_zero_points.then(|| part(Part::ZeroPoints));
        Stored { weight, values: part(Part::Values), scales: part(Part::Scales), zero_points }
    }

    fn multiply(self, product: &NodeRef<'g>) -> Val<'g> {
        let format = self.weight.format;
        let rows = self.weight.rows as i64;
        let operands = [Some(product.x()), Some(self.values), Some(self.scales), self.zero_points];
        let node = product.g.node(MatMulNBits, operands).inner(self.weight.columns as i64).outer(rows);
        let node = node.bits(format.bits.count() as i64).block_size(format.block_size as i64);
        let mut ty = product.result().ty();
        if let Some((_, leading)) = ty.shape.as_deref().and_then(<[_]>::split_last) {
            ty = Type::tensor(ty.dtype, [leading, &[Extent::Known(rows)]].concat());
        }
        node.accuracy_level(INT8_ACCURACY_LEVEL).typed([ty]).emit()
    }

    /// Only the rows that are picked are dequantised.
    fn look_up(self, indices: Val<'g>, result: Type) -> Val<'g> {
        let leading = result.shape.as_deref().and_then(<[_]>::split_last).map_or(&[][..], |(_, leading)| leading);
        let pick = |part: Val<'g>| {
            let row = part.shape().unwrap_or_default();
            let ty = Type::tensor(part.dtype(), [leading, &row[1..]].concat());
            part.graph().node(Gather, [part, indices]).axis(0).typed([ty]).emit()
        };
        let values = pick(self.values);
        let rows = Stored { values, scales: pick(self.scales), zero_points: self.zero_points.map(pick), ..self };
        rows.dequantize(leading.len())
    }

    /// Rows of floats. The first `row_axes` axes count them.
    fn dequantize(self, row_axes: usize) -> Val<'g> {
        let g = self.values.graph();
        let blocks = self.weight.blocks() as i64;
        let block_size = self.weight.format.block_size as i64;
        let in_rows = |val: Val<'g>, row: &[i64]| val.with(Reshape, g.ints(&[&vec![0; row_axes], row].concat()));
        let bits = self.weight.format.bits;
        let values = match bits {
            Bits::Four => in_rows(halves(self.values, row_axes + 2), &[blocks, block_size]),
            Bits::Eight => unfolded_floats(self.values),
        };
        let centered = match self.zero_points {
            None => values - f64::from(bits.middle()),
            Some(zero_points) => {
                let zero_points = in_rows(halves(zero_points, row_axes + 1), &[blocks + blocks % 2, 1]);
                values - zero_points.slice(row_axes as i64, 0, blocks)
            }
        };
        let scaled = centered * self.scales.unsqueeze(&[row_axes as i64 + 1]);
        in_rows(scaled, &[blocks * block_size]).slice(row_axes as i64, 0, self.weight.columns as i64)
    }
}

/// In place of a `MatMul` or a `Gemm`.
pub fn multiply<'g>(pieces: &[Stored<'g, '_>], product: &NodeRef<'g>) -> Val<'g> {
    let columns = Vec::from_iter(pieces.iter().map(|piece| piece.multiply(product)));
    let result = joined(&columns, last_axis(product.result()));
    product.operand_named("c").map_or(result, |bias| result + bias)
}

/// In place of a `Gather`.
pub fn look_up<'g>(pieces: &[Stored<'g, '_>], gather: &NodeRef<'g>) -> Val<'g> {
    let given = gather.arg(1);
    let ty = gather.result().ty();
    let [leading, rest] = pieces else { return pieces[0].look_up(given, ty) };
    let border = rest.weight.first_row as i64;
    let indices = given.less(0).select(given + (border + rest.weight.rows as i64), given);
    let is_leading = indices.less(border);
    let early = leading.look_up(is_leading.select(indices, 0), ty.clone());
    let late = rest.look_up(is_leading.select(indices.like(0), indices - border), ty);
    is_leading.unsqueeze(&[last_axis(gather.result())]).select(early, late)
}

/// The operand that the layer had.
pub fn dequantize<'g>(pieces: &[Stored<'g, '_>], usage: &WeightUse) -> Val<'g> {
    let g = pieces[0].values.graph();
    let rows = joined(&Vec::from_iter(pieces.iter().map(|piece| piece.dequantize(1))), 0);
    if usage.is_read_transposed {
        return rows.transpose(&[1, 0]);
    }
    let shape = g.val(usage.operand).fixed_shape().unwrap_or_default();
    rows.reshape(&Vec::from_iter(shape.iter().map(|&size| size as i64)))
}

fn joined<'g>(parts: &[Val<'g>], axis: i64) -> Val<'g> {
    if let [whole] = parts { *whole } else { parts[0].graph().concat(parts, axis) }
}

fn last_axis(x: Val) -> i64 {
    x.rank().map_or(-1, |rank| rank as i64 - 1)
}

/// Stating the type keeps the cast from being folded.
fn unfolded_floats(bytes: Val) -> Val {
    bytes.graph().node(Cast, [bytes]).to(DType::F32).typed([bytes.ty().with_dtype(DType::F32)]).emit()
}

/// The low and the high half of each byte, on a new last axis.
fn halves(bytes: Val, rank: usize) -> Val {
    let both = unfolded_floats(bytes).unsqueeze(&[rank as i64]);
    let high = (both * 0.0625).apply(Floor);
    bytes.graph().concat(&[both - high * 16.0, high], rank as i64)
}

/// The same node, which reads dequantised weights.
pub fn with_operands<'g>(node: &NodeRef<'g>, floats: &FxHashMap<ValueId, Val<'g>>) -> Change<'g> {
    let inputs = node.inputs.iter().map(|input| input.map(|id| floats.get(&id).map_or(id, |float| float.id())));
    Change::Edit(Node { inputs: inputs.collect(), ..Node::clone(node) })
}
