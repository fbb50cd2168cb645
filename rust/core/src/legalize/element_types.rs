//! Casts around an op in an unsupported element type, where that is exact, and refuses what is still unsupported.

use super::kernels::Row;
use super::runtime::{Runtime, needs_opset};
use crate::problem::Problem;
use crate::rewrite::prelude::*;

/// Refuses a use of an op that the target does not support, and that no rule could rewrite.
pub fn refuse_unsupported<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    let entry = runtime.unsupported_use(&node).ok_or(Skip("the target takes this use of the op"))?;
    let message = format!(
        "{} does not support {}, which this layer needs for its {}",
        runtime.kernels.title, entry.what, node.op
    );
    refuse(
        Problem::unsupported(message)
            .help("cut the model before this layer with --outputs, or choose another --target"),
    )
}

/// Computes a node in a wider type that gives the same answer, or refuses it.
pub fn cast_around<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    let Some(row) = runtime.kernels.row(node.op) else {
        return refuse(refusal(node.op, node.result().dtype(), runtime));
    };
    let main = main_operand(&node, row);
    let dtype = main.unwrap_or_else(|| node.result()).dtype();
    match runtime.for_types_of(node.op).working_type(node.op, dtype) {
        Some(working) if working == dtype => Err(Skip("the target has the op for this type")),
        Some(working) if main.is_some_and(|main| !main.ty().is_sequence) => {
            plan(move || Ok(recast(&node, row, dtype, working)))
        }
        _ => refuse(refusal(node.op, dtype, runtime)),
    }
}

pub(super) fn main_operand<'g>(node: &NodeRef<'g>, row: &Row) -> Option<Val<'g>> {
    node.args().into_iter().enumerate().find_map(|(at, input)| input.filter(|_| row.has_main_type_at_input(at)))
}

pub(super) fn recast<'g>(node: &NodeRef<'g>, row: &Row, dtype: DType, working: DType) -> Vec<Val<'g>> {
    let widen = |(at, input): (usize, Option<Val<'g>>)| {
        input.map(|val| if row.has_main_type_at_input(at) { val.cast(working) } else { val })
    };
    let widened = |(at, val): (usize, &Val)| {
        if row.has_main_type_at_output(at) && val.dtype() == dtype { val.ty().with_dtype(working) } else { val.ty() }
    };
    let results = node.results();
    let types: Vec<_> = results.iter().enumerate().map(widened).collect();
    let wide = node.rebuild(node.args().into_iter().enumerate().map(widen)).typed(types).emit_all(results.len());
    wide.into_iter().zip(results).map(|(wide, original)| wide.cast(original.dtype())).collect()
}

fn refusal(op: OpType, dtype: DType, runtime: &Runtime) -> Problem {
    let opset = runtime.opset;
    let title = runtime.kernels.title;
    let works_at = |&opset: &u32| Runtime { opset, ..*runtime }.working_type(op, dtype).is_some();
    match (
        (opset + 1..=*runtime.kernels.opsets.end()).find(works_at),
        (*runtime.kernels.opsets.start()..opset).rfind(works_at),
    ) {
        (Some(later), _) if runtime.kernels.row(op).is_some_and(|row| row.first_opset() > opset) => {
            needs_opset(op.name(), later)
        }
        (Some(later), _) => needs_opset(&format!("{op} on {dtype}"), later),
        (None, Some(earlier)) => Problem::unsupported(format!("{title} has no {op} at opset {opset}"))
            .help(format!("use --opset {earlier} or lower")),
        (None, None)
            if dtype == DType::F64 && !runtime.narrows_float64 && (runtime.has_only_in_float32(op) || op == Cast) =>
        {
            Problem::unsupported(format!("{title} has no {op} for {dtype}, and no other type gives the same answer"))
                .help("add --fp32 to compute this in float32, or --target onnx to write it as it is")
        }
        (None, None) => {
            Problem::unsupported(format!("{title} has no {op} for {dtype}, and no other type gives the same answer"))
                .help("cast to another type, such as float32, before this op, and export again")
        }
    }
}
