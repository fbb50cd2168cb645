//! Mixed precision. Float16 starts at the nodes that hold the weights, and spreads through the ops that are safe in it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Precision, PrecisionPlan};
use crate::ir::{Block, Graph, LocationId, Type, ValueId, Weight};
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// Below this, a float16 loses digits.
const SMALLEST_NORMAL: f32 = 6.103_515_6e-5;

/// What decides whether a node may go to float16.
pub struct MixedPrecision {
    /// The largest finite magnitude in each constant and weight that may be converted.
    magnitudes: FxHashMap<ValueId, f32>,
    /// The layers that the plan keeps in float32.
    kept: FxHashSet<LocationId>,
}

impl MixedPrecision {
    pub fn measure(g: &Graph, body: &Block, plan: &PrecisionPlan, is_cancelled: &dyn Fn() -> bool) -> Result<Self> {
        let mut mixed = MixedPrecision { magnitudes: FxHashMap::default(), kept: FxHashSet::default() };
        for node in g.nodes_in(body).into_iter().map(|id| g.node_ref(id)).filter(|node| node.op.is(HALF)) {
            if plan.of(&node) == Precision::Float32 {
                mixed.kept.insert(node.location);
                continue;
            }
            for input in f32_inputs(&node) {
                if let Some(weight) = input.as_weight().filter(|_| !mixed.magnitudes.contains_key(&input.id())) {
                    mixed.magnitudes.insert(input.id(), largest_finite_magnitude(g, &weight, is_cancelled)?);
                }
            }
        }
        Ok(mixed)
    }

    fn require_planned(&self, node: &NodeRef) -> Checked<()> {
        require(!self.kept.contains(&node.location), "the layer is kept in float32")
    }

    fn require_in_range(&self, stored: Val) -> Checked<()> {
        let largest = self.magnitudes.get(&stored.id()).copied().unwrap_or(0.0);
        require(f64::from(largest) <= DType::F16.highest(), "a weight would overflow")?;
        require(largest == 0.0 || largest >= SMALLEST_NORMAL, "a weight would lose its digits")
    }
}

fn largest_finite_magnitude(g: &Graph, weight: &Weight, is_cancelled: &dyn Fn() -> bool) -> Result<f32> {
    const CHUNK: usize = 1 << 17;
    let mut bytes = Vec::new();
    // The bits of magnitudes sort as the numbers do.
    let mut largest_bits = 0;
    for first in (0..weight.elements()).step_by(CHUNK) {
        if is_cancelled() {
            return Err(Problem::cancelled());
        }
        bytes.resize(CHUNK.min(weight.elements() - first) * size_of::<f32>(), 0);
        weight.read(g.weights().map(|file| &**file), first, &mut bytes)?;
        let all = bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element).abs().to_bits());
        let finite = all.map(|bits| if bits < f32::INFINITY.to_bits() { bits } else { 0 });
        largest_bits = finite.fold(largest_bits, u32::max);
    }
    Ok(f32::from_bits(largest_bits))
}

/// A `Resize` takes its scales in float32, whatever it resizes.
fn f32_inputs<'g>(node: &NodeRef<'g>) -> impl Iterator<Item = Val<'g>> {
    node.operands().take(if node.op == Resize { 1 } else { usize::MAX }).filter(|val| val.dtype() == DType::F32)
}

/// The float16 value that this one was cast from.
fn f16_source(val: Val) -> Option<Val> {
    val.made_by::<Cast>().map(|cast| cast.x()).filter(|source| source.dtype() == DType::F16)
}

/// Computes a node in float16, if it holds weights or all its computed inputs come from float16.
pub fn to_fp16<'g>(node: NodeRef<'g>, mixed: &MixedPrecision) -> Planned<'g> {
    mixed.require_planned(&node)?;
    let (stored, computed): (Vec<Val>, Vec<Val>) = f32_inputs(&node).partition(|val| val.is_stored());
    // An embedding that is also the last layer's matrix reaches that layer through a transpose.
    let takes_weights = node.op.is(WEIGHTED) || (node.op == Transpose && computed.is_empty());
    let holds_weights = takes_weights && stored.iter().any(|val| val.as_constant().is_none());
    let follows = !computed.is_empty() && computed.iter().all(|&val| f16_source(val).is_some());
    require(holds_weights || follows, "an input is computed in float32")?;
    require(node.view::<Mul>().is_none_or(|product| product.a() != product.b()), "a square may overflow")?;
    stored.iter().try_for_each(|&val| mixed.require_in_range(val))?;
    plan(move || Ok(in_f16(&node)))
}

fn in_f16<'g>(node: &NodeRef<'g>) -> Vec<Val<'g>> {
    let converted = Vec::from_iter(f32_inputs(node));
    let narrow = |input: Val<'g>| {
        if !converted.contains(&input) {
            return input;
        }
        f16_source(input).unwrap_or_else(|| input.cast(DType::F16))
    };
    let narrow_type =
        |result: &Val| if result.dtype() == DType::F32 { result.ty().with_dtype(DType::F16) } else { result.ty() };
    let widen = |(narrow, original): (Val<'g>, Val<'g>)| {
        narrow.take_label_of(original);
        narrow.cast(original.dtype())
    };
    let results = node.results();
    let inputs = node.args().into_iter().map(|input| input.map(narrow));
    let types = Vec::from_iter(results.iter().map(narrow_type));
    let narrowed = node.rebuild(inputs).typed(types).emit_all(results.len());
    narrowed.into_iter().zip(results).map(widen).collect()
}

/// Stores a node's weights in float16, each behind a cast that a runtime folds when it loads the file.
pub fn weights_to_fp16<'g>(node: NodeRef<'g>, mixed: &MixedPrecision) -> Planned<'g> {
    /// The cast takes more bytes than a smaller weight would save.
    const FEWEST_ELEMENTS: usize = 128;
    mixed.require_planned(&node)?;
    let is_large = |val: &Val| val.as_weight().is_some_and(|weight| weight.elements() >= FEWEST_ELEMENTS);
    // Other constants are anchors and the like, which need their digits.
    let is_weight = |val: &Val| val.as_constant().is_none() || node.op.is(WEIGHTED);
    let weights = Vec::from_iter(f32_inputs(&node).filter(is_large).filter(is_weight));
    // A variance may be tiny in one channel, and is then divided by.
    require(!weights.is_empty() && node.op != BatchNormalization, "it has no large weight")?;
    weights.iter().try_for_each(|&weight| mixed.require_in_range(weight))?;
    plan(move || {
        let stored_in_f16 = |input: Val<'g>| {
            if !weights.contains(&input) {
                return input;
            }
            // Stating the type keeps the cast from being folded.
            node.g.node(Cast, [input.cast(DType::F16)]).to(DType::F32).typed([input.ty()]).emit()
        };
        let inputs = node.args().into_iter().map(|input| input.map(stored_in_f16));
        let types: Vec<Type> = node.results().iter().map(|result| result.ty()).collect();
        Ok(node.rebuild(inputs).typed(types).emit_all(node.outputs.len()))
    })
}
