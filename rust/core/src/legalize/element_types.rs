//! Casts around an op that lacks an element type, where that is exact.

use rustc_hash::FxHashMap;

use super::kernels::{Kernels, Support};
use super::needs_opset;
use crate::graph::{Change, NodeRef, Type, Val};
use crate::options::OPSETS;
use crate::problem::{Problem, Result};
use crate::tensor::DType;

/// Ops whose result is one of their inputs' elements or a comparison of them, so that any type that holds the
/// elements will do.
const SELECTING: &[&str] = &[
    "ArgMax",
    "ArgMin",
    "Clip",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
    "Max",
    "Min",
    "MaxPool",
    "GlobalMaxPool",
    "NonZero",
    "Pad",
    "ReduceMax",
    "ReduceMin",
    "Relu",
    "Sign",
    "TopK",
    "Trilu",
    "Unique",
    "Where",
    "Split",
    "Tile",
    "Expand",
    "DepthToSpace",
    "SpaceToDepth",
    "Resize",
    "ReverseSequence",
];

/// The types in which `op` gives the same answer, narrowest first.
fn exact_types(op: &str, dtype: DType) -> impl Iterator<Item = DType> {
    use DType::*;
    // Integer arithmetic wraps, and casting back wraps the same way.
    let (wider, floats): (&[DType], &[DType]) = match dtype {
        Bool | I8 | U8 | I16 => (&[I32, I64], &[F32]),
        I32 => (&[I64], &[F64]),
        F16 | BF16 => (&[F32], &[]),
        _ => (&[], &[]),
    };
    let floats = if SELECTING.contains(&op) { floats } else { &[] };
    std::iter::once(dtype).chain(wider.iter().chain(floats).copied())
}

/// The type to compute in: one that every runtime has, or else one that newer ones have.
pub fn working_type(op: &str, dtype: DType, opset: u32) -> Option<DType> {
    let kernels = Kernels::of(op)?;
    let first = |wanted| exact_types(op, dtype).find(|&candidate| kernels.support(candidate, opset) == wanted);
    first(Support::AllRuntimes).or_else(|| first(Support::NewerRuntimes))
}

/// Remembers its answers, since a model has many nodes of few kinds.
#[derive(Default)]
pub struct Caster(FxHashMap<(String, DType), Option<DType>>);

impl Caster {
    pub fn cast_around<'g>(&mut self, node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
        let Some(kernels) = Kernels::of(&node.op).filter(|_| node.blocks.is_empty()) else { return Ok(Change::Keep) };
        // An old opset has another op in place of Resize.
        let opset_of_types = if node.op == "Resize" { opset.max(kernels.first_opset()) } else { opset };
        let main =
            (0..node.inputs.len()).filter(|&at| kernels.has_main_type_at_input(at)).find_map(|at| node.optional(at));
        let dtype = main.unwrap_or_else(|| node.result()).dtype();
        let working =
            self.0.entry((node.op.to_string(), dtype)).or_insert_with(|| working_type(&node.op, dtype, opset_of_types));
        match *working {
            Some(working) if working == dtype => Ok(Change::Keep),
            Some(working) if main.is_some_and(|main| !main.ty().is_sequence) => {
                Ok(recast(node, kernels, dtype, working))
            }
            _ => Err(refusal(node, dtype, opset)),
        }
    }
}

fn recast<'g>(node: &NodeRef<'g>, kernels: Kernels, dtype: DType, working: DType) -> Change<'g> {
    let widen = |(at, input): (usize, Option<Val<'g>>)| {
        input.map(|val| if kernels.has_main_type_at_input(at) { val.cast(working) } else { val })
    };
    let is_widened = |at: usize, val: Val| kernels.has_main_type_at_output(at) && val.dtype() == dtype;
    let results = node.results();
    let types: Vec<Type> = results
        .iter()
        .enumerate()
        .map(|(at, &val)| if is_widened(at, val) { val.ty().with_dtype(working) } else { val.ty() })
        .collect();
    let wide = node.rebuild(node.args().into_iter().enumerate().map(widen)).typed(types).emit_all(results.len());
    Change::Replace(wide.into_iter().zip(results).map(|(wide, own)| wide.cast(own.dtype())).collect())
}

fn refusal(node: &NodeRef, dtype: DType, opset: u32) -> Problem {
    let op = &node.op;
    let works_at = |other: &u32| working_type(op, dtype, *other).is_some();
    match ((opset + 1..=*OPSETS.end()).find(works_at), (*OPSETS.start()..opset).rfind(works_at)) {
        (Some(later), _) if Kernels::of(op).is_some_and(|kernels| kernels.first_opset() > opset) => {
            needs_opset(op, later)
        }
        (Some(later), _) => needs_opset(&format!("{op} on {dtype}"), later),
        (None, Some(earlier)) => Problem::unsupported(format!("ONNX Runtime has no {op} at opset {opset}"))
            .help(format!("use --opset {earlier} or lower")),
        (None, None) => Problem::unsupported(format!(
            "ONNX Runtime has no {op} for {dtype}, and no other type gives the same answer"
        ))
        .help("cast to another type, such as float32, before this op, and export again"),
    }
}
