//! Half precision. It starts at the nodes that hold the weights, and spreads through the ops that are safe in it.
//! Everything else stays in float32: sums, powers and exponentials may overflow, and sizes and coordinates need more
//! digits.

use rustc_hash::FxHashMap;

use super::{Checked, Skip, duplicates, require};
use crate::graph::{Block, Change, Graph, NodeRef, Val, ValueId};
use crate::options::Options;
use crate::problem::{Problems, Result};
use crate::tensor::DType;

const WITH_WEIGHTS: &[&str] = &["Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "Gather"];

const SAFE: &[&str] = &[
    "Abs",
    "Add",
    "AveragePool",
    "BatchNormalization",
    "Clip",
    "Concat",
    "DepthToSpace",
    "Elu",
    "Expand",
    "Flatten",
    "Gelu",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "HardSigmoid",
    "HardSwish",
    "LayerNormalization",
    "LeakyRelu",
    "Max",
    "MaxPool",
    "Min",
    "Mul",
    "Neg",
    "PRelu",
    "Pad",
    "Relu",
    "Reshape",
    "Resize",
    "Shape",
    "Sigmoid",
    "Slice",
    "Softmax",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Sub",
    "Tanh",
    "Tile",
    "Transpose",
    "Unsqueeze",
];

/// Below this, a float16 loses digits.
const SMALLEST_NORMAL: f32 = 6.103_515_6e-5;

pub fn to_half_precision(g: &Graph, body: &mut Block, options: &Options) -> Result<(), Problems> {
    let mut magnitudes = Magnitudes::default();
    g.rewrite(body, |node| {
        for val in halved_inputs(node).filter(|val| val.is_stored() && is_candidate(node)) {
            magnitudes.measure(val, options)?;
        }
        Ok(check(node, &magnitudes).map_or(Change::Keep, |()| halve(node)))
    })?;
    duplicates::merge(g, body).map(drop)
}

fn is_candidate(node: &NodeRef) -> bool {
    WITH_WEIGHTS.contains(&&*node.op) || SAFE.contains(&&*node.op)
}

/// A `Resize` takes its scales in float32, whatever it resizes.
fn halved_inputs<'g>(node: &NodeRef<'g>) -> impl Iterator<Item = Val<'g>> {
    node.args()
        .into_iter()
        .take(if node.op == "Resize" { 1 } else { usize::MAX })
        .flatten()
        .filter(|val| val.dtype() == DType::F32)
}

/// The float16 value that this one was cast from.
fn as_half(val: Val) -> Option<Val> {
    val.made_by("Cast").map(|cast| cast.arg(0)).filter(|source| source.dtype() == DType::F16)
}

/// The largest finite magnitude in each constant and weight.
#[derive(Default)]
pub(super) struct Magnitudes(FxHashMap<ValueId, f32>);

impl Magnitudes {
    pub(super) fn measure(&mut self, val: Val, options: &Options) -> Result<()> {
        const CHUNK: usize = 1 << 17;
        let Some(weight) = val.as_weight().filter(|_| !self.0.contains_key(&val.id())) else { return Ok(()) };
        let (mut bytes, mut largest) = (Vec::new(), 0);
        for first in (0..weight.elements()).step_by(CHUNK) {
            options.check_cancelled()?;
            bytes.resize(CHUNK.min(weight.elements() - first) * 4, 0);
            weight.read(val.graph().weights().map(|file| &**file), first, &mut bytes)?;
            // The bits of magnitudes sort as the numbers do.
            let magnitudes = bytes.as_chunks().0.iter().map(|&single| f32::from_le_bytes(single).abs().to_bits());
            largest =
                magnitudes.map(|bits| if bits < f32::INFINITY.to_bits() { bits } else { 0 }).fold(largest, u32::max);
        }
        self.0.insert(val.id(), f32::from_bits(largest));
        Ok(())
    }
}

pub(super) fn check(node: &NodeRef, magnitudes: &Magnitudes) -> Checked<()> {
    require(is_candidate(node), "the op is not safe in half precision")?;
    let (stored, computed): (Vec<Val>, Vec<Val>) = halved_inputs(node).partition(|val| val.is_stored());
    let holds_weights = WITH_WEIGHTS.contains(&&*node.op) && stored.iter().any(|val| val.as_constant().is_none());
    let follows = !computed.is_empty() && computed.iter().all(|&val| as_half(val).is_some());
    require(holds_weights || follows, "an input is computed in float32")?;
    require(node.op != "Mul" || node.input(0) != node.input(1), "a square may overflow")?;
    for val in stored {
        let largest = *magnitudes.0.get(&val.id()).ok_or(Skip("a weight was not measured"))?;
        require(f64::from(largest) <= DType::F16.highest(), "a weight would overflow")?;
        require(largest == 0.0 || largest >= SMALLEST_NORMAL, "a weight would lose its digits")?;
    }
    Ok(())
}

fn halve<'g>(node: &NodeRef<'g>) -> Change<'g> {
    let halved: Vec<Val> = halved_inputs(node).collect();
    let narrow =
        |val: Val<'g>| if halved.contains(&val) { as_half(val).unwrap_or_else(|| val.cast(DType::F16)) } else { val };
    let results = node.results();
    let types: Vec<_> = results
        .iter()
        .map(|own| if own.dtype() == DType::F32 { own.ty().with_dtype(DType::F16) } else { own.ty() })
        .collect();
    let narrowed =
        node.rebuild(node.args().into_iter().map(|input| input.map(narrow))).typed(types).emit_all(results.len());
    Change::Replace(
        narrowed
            .into_iter()
            .zip(results)
            .map(|(half, own)| {
                half.take_label_of(own);
                half.cast(own.dtype())
            })
            .collect(),
    )
}
