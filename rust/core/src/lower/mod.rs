//! Stage 2: Paddle's ops into ONNX nodes, in their newest form.

mod aliases;
mod control_flow;
mod custom;
mod freed_batch;
mod interface;
mod item;
mod op;
mod ops;
mod table;
mod walk;

pub use aliases::Aliases;
pub use custom::{CustomAnswer, CustomCall, CustomConstant, CustomInput, CustomNode, CustomOps};
use item::{Array, Item};
use op::Op;
pub use table::supported_ops;

use crate::graph::{Block, Graph, Val};
use crate::model::Model;
use crate::options::Options;
use crate::pir::{self, Program};
use crate::problem::{Problem, Problems};
use freed_batch::FreedBatch;
use interface::{Output, Selection};
use walk::Walk;

/// A result of an op outside any branch or loop.
pub struct InnerValue<'g> {
    pub op: &'g pir::Op<'g>,
    pub result: usize,
    pub val: Val<'g>,
}

/// The model is whole only if there are no problems.
pub struct Lowered<'g> {
    pub model: Model,
    pub inner_values: Vec<InnerValue<'g>>,
    pub problems: Problems,
}

/// Fails at once for options that do not suit the model, and otherwise goes on to collect every op's problem.
pub fn lower<'g>(
    g: &'g Graph,
    program: &'g Program,
    aliases: &'g mut Aliases,
    options: &'g Options,
) -> Result<Lowered<'g>, Problem> {
    let selection = Selection::new(&program.body, aliases, options)?;
    let mut walk = Walk::new(g, aliases, options);
    let lowered = lower_body(&mut walk, &program.body, &selection)?;
    walk.freed_batch = walk.freed_batch.take().and_then(FreedBatch::settle);
    if walk.freed_batch.is_some() && lowered.problems.is_empty() {
        return lower_body(&mut walk, &program.body, &selection);
    }
    Ok(lowered)
}

fn lower_body<'g>(walk: &mut Walk<'g>, body: &'g pir::Block, selection: &Selection) -> Result<Lowered<'g>, Problem> {
    let g = walk.g;
    let inputs = interface::declare_inputs(walk, body, selection)?;
    let mut inner_values = Vec::new();
    let mut outputs: Vec<Option<Val>> = vec![None; selection.outputs.len()];
    let (nodes, walked) = g.capture(|| {
        for (position, op) in body.ops.iter().enumerate().filter(|(position, _)| selection.needs(*position)) {
            if !interface::is_input(op) {
                walk.op(op)?;
            }
            let results = op.results.iter().enumerate().filter(|_| op.parameter.is_none() && !interface::is_output(op));
            inner_values
                .extend(results.filter_map(|(result, own)| {
                    Some(InnerValue { op, result, val: walk.item(own.id).tensor().ok()? })
                }));
            for (slot, Output { id, .. }) in selection.outputs_at(position) {
                outputs[slot] = walk.output(op, *id);
            }
        }
        Ok(())
    });
    walked?;
    let (output_names, outputs): (Vec<_>, Vec<_>) = selection
        .outputs
        .iter()
        .zip(outputs)
        .filter_map(|(output, val)| Some((output.name.clone(), val?.id())))
        .unzip();
    let (input_names, inputs) = inputs.into_iter().map(|(name, val)| (name, val.id())).unzip();
    let body = Block { inputs, nodes, outputs };
    let mut model =
        Model { body, input_names, output_names, domains: walk.domains.clone(), notes: selection.notes.clone() };
    if let Some(problem) = walk.baked_size.take().filter(|_| walk.problems.is_empty()) {
        return Err(problem);
    }
    if walk.problems.is_empty() {
        interface::rename(&mut model, &walk.options.rename)?;
    }
    Ok(Lowered { model, inner_values, problems: walk.problems.clone() })
}
