//! Half precision. It starts at the nodes that hold the weights, and spreads through the ops that are safe in it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::prelude::*;
use crate::graph::{Block, Graph, Type, ValueId};
use crate::problem::Problem;

/// Below this, a float16 loses digits.
const SMALLEST_NORMAL: f32 = 6.103_515_6e-5;

/// A `Resize` takes its scales in float32, whatever it resizes.
fn halved_inputs<'g>(node: &NodeRef<'g>) -> impl Iterator<Item = Val<'g>> {
    node.operands().take(if node.op == Resize { 1 } else { usize::MAX }).filter(|val| val.dtype() == DType::F32)
}

/// The float16 value that this one was cast from.
fn as_half(val: Val) -> Option<Val> {
    val.made_by::<Cast>().map(|cast| cast.x()).filter(|source| source.dtype() == DType::F16)
}

pub struct Halving {
    /// The largest finite magnitude in each constant and weight that may be halved.
    magnitudes: FxHashMap<ValueId, f32>,
    /// The names of the layers that stay in float32.
    kept: FxHashSet<String>,
}

impl Halving {
    fn require_wanted(&self, node: &NodeRef) -> Checked<()> {
        let is_kept = !self.kept.is_empty() && self.kept.contains(&node.g.place(node.place).label(0));
        require(!is_kept, "the layer is kept in float32")
    }

    fn require_in_range(&self, stored: Val) -> Checked<()> {
        let largest = self.magnitudes.get(&stored.id()).copied().unwrap_or(0.0);
        require(f64::from(largest) <= DType::F16.highest(), "a weight would overflow")?;
        require(largest == 0.0 || largest >= SMALLEST_NORMAL, "a weight would lose its digits")
    }

    pub fn measure(g: &Graph, body: &mut Block, kept: &[String], is_cancelled: &dyn Fn() -> bool) -> Result<Self> {
        const CHUNK: usize = 1 << 17;
        let (mut magnitudes, mut bytes) = (FxHashMap::default(), Vec::new());
        g.prune(body);
        g.walk(body, &mut |node| {
            let inputs =
                node.inputs.iter().flatten().filter(|&&id| node.op.is(HALF) && g.val(id).dtype() == DType::F32);
            magnitudes.extend(inputs.map(|&id| (id, 0.0)));
        });
        for (&id, magnitude) in &mut magnitudes {
            let Some(weight) = g.val(id).as_weight() else { continue };
            for first in (0..weight.elements()).step_by(CHUNK) {
                if is_cancelled() {
                    return Err(Problem::cancelled());
                }
                bytes.resize(CHUNK.min(weight.elements() - first) * 4, 0);
                weight.read(g.weights().map(|file| &**file), first, &mut bytes)?;
                // The bits of magnitudes sort as the numbers do.
                let all = bytes.as_chunks().0.iter().map(|&single| f32::from_le_bytes(single).abs().to_bits());
                let finite = all.map(|bits| if bits < f32::INFINITY.to_bits() { bits } else { 0 });
                *magnitude = f32::from_bits(finite.fold(f32::to_bits(*magnitude), u32::max));
            }
        }
        Ok(Halving { magnitudes, kept: kept.iter().cloned().collect() })
    }
}

pub fn halve<'g>(node: NodeRef<'g>, halving: &Halving) -> Planned<'g> {
    halving.require_wanted(&node)?;
    let (stored, computed): (Vec<Val>, Vec<Val>) = halved_inputs(&node).partition(|val| val.is_stored());
    let holds_weights = node.op.is(WEIGHTED) && stored.iter().any(|val| val.as_constant().is_none());
    let follows = !computed.is_empty() && computed.iter().all(|&val| as_half(val).is_some());
    require(holds_weights || follows, "an input is computed in float32")?;
    require(node.view::<Mul>().is_none_or(|product| product.a() != product.b()), "a square may overflow")?;
    stored.iter().try_for_each(|&val| halving.require_in_range(val))?;
    plan(move || Ok(halved(&node)))
}

/// Stores a node's weights in float16, each behind a cast that a runtime folds when it loads the file.
pub fn halve_weights<'g>(node: NodeRef<'g>, halving: &Halving) -> Planned<'g> {
    /// The cast takes more bytes than a smaller weight would save.
    const FEWEST_ELEMENTS: usize = 128;
    halving.require_wanted(&node)?;
    let is_large = |val: &Val| val.as_weight().is_some_and(|own| own.elements() >= FEWEST_ELEMENTS);
    // Other constants are anchors and the like, which need their digits.
    let is_weight = |val: &Val| val.as_constant().is_none() || node.op.is(WEIGHTED);
    // A variance may be tiny in one channel, and is then divided by.
    let weights = Vec::from_iter(
        halved_inputs(&node).filter(|own| is_large(own) && is_weight(own) && node.op != BatchNormalization),
    );
    require(!weights.is_empty(), "it has no large weight")?;
    weights.iter().try_for_each(|&val| halving.require_in_range(val))?;
    plan(move || {
        let widened = |val: Val<'g>| node.g.node(Cast, [val.cast(DType::F16)]).to(DType::F32).typed([val.ty()]).emit();
        let inputs =
            node.args().into_iter().map(|own| own.map(|own| if weights.contains(&own) { widened(own) } else { own }));
        let types: Vec<Type> = node.results().iter().map(|result| result.ty()).collect();
        Ok(node.rebuild(inputs).typed(types).emit_all(node.outputs.len()))
    })
}

fn halved<'g>(node: &NodeRef<'g>) -> Vec<Val<'g>> {
    let halved: Vec<Val> = halved_inputs(node).collect();
    let narrow =
        |val: Val<'g>| if halved.contains(&val) { as_half(val).unwrap_or_else(|| val.cast(DType::F16)) } else { val };
    let results = node.results();
    let in_half = |own: &Val| if own.dtype() == DType::F32 { own.ty().with_dtype(DType::F16) } else { own.ty() };
    let inputs = node.args().into_iter().map(|input| input.map(narrow));
    let narrowed = node.rebuild(inputs).typed(Vec::from_iter(results.iter().map(in_half))).emit_all(results.len());
    let widen = |(half, own): (Val<'g>, Val<'g>)| {
        half.take_label_of(own);
        half.cast(own.dtype())
    };
    narrowed.into_iter().zip(results).map(widen).collect()
}
