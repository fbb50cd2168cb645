//! Lowers Paddle's ops into the highest-level nodes that say the same.

mod aliases;
mod changed_sizes;
mod control_flow;
mod custom;
pub mod custom_ops;
pub mod exact_near_zero;
mod freed_batch;
mod hooks;
mod interface;
mod item;
mod nms_inputs;
mod op;
mod ops;
mod pixels;
mod prelude;
mod ranks;
mod renaming;
mod row;
mod shared_memory;
pub mod special_values;
mod table;
mod walk;
mod warnings;
pub mod window;
pub mod zero_signs;

use rustc_hash::FxHashSet;

use aliases::Aliases;
pub use hooks::Hooks;
use item::{Array, Item};
pub use nms_inputs::is_final_nms;
use op::Op;
pub use table::supported_ops;

use crate::config::Config;
use crate::ir::model::{InnerValue, Model};
use crate::ir::ops::RANDOM;
use crate::ir::{Block, Graph, Val};
use crate::paddle::{self, Program};
use crate::problem::{Problem, Problems};
use freed_batch::FreedBatch;
use interface::{Output, Selection};
use pixels::Image;
use ranks::VaryingRanks;
use walk::Walk;
use warnings::Warnings;

/// Fails at once for options that do not suit the model, and otherwise goes on to collect every op's problem.
/// The model is whole only if there is none.
pub fn lower(
    g: &Graph,
    program: &Program,
    config: &Config,
    hooks: Hooks,
    opset: u32,
    widens_bfloat16: bool,
) -> Result<(Model, Problems), Problem> {
    let mut aliases = Aliases::new(&program.body);
    let selection = Selection::new(&program.body, &mut aliases, config)?;
    let writes = shared_memory::check(&program.body, &aliases, &selection);
    // A squeeze of an unknown size may keep its axis, until a walk shows that the ops after it could not go on then.
    let mut certain = FxHashSet::default();
    loop {
        let mut walk = Walk::new(g, &aliases, config, hooks, opset, VaryingRanks::new(certain.clone()));
        walk.widens_bfloat16 = widens_bfloat16;
        let lowered = lower_at_wanted_batch(&mut walk, &program.body, &selection);
        let mut newly_certain = walk.ranks.decided_squeezes();
        if newly_certain.is_empty() && !lowered.as_ref().is_ok_and(|(_, problems)| problems.is_empty()) {
            // A file that stops at a size other than 1 serves better than none.
            newly_certain = walk.ranks.open_squeezes();
        }
        if newly_certain.is_empty() {
            let (model, mut problems) = lowered?;
            writes.into_iter().for_each(|problem| problems.add(problem));
            return Ok((model, problems));
        }
        certain.extend(newly_certain);
    }
}

fn lower_at_wanted_batch<'g>(
    walk: &mut Walk<'g>,
    body: &'g paddle::Block,
    selection: &Selection,
) -> Result<(Model, Problems), Problem> {
    let lowered = lower_body(walk, body, selection)?;
    walk.freed_batch = walk.freed_batch.take().and_then(FreedBatch::at_fixed_size);
    let wants_other_sizes = walk.changed_sizes.finish();
    if (walk.freed_batch.is_some() || wants_other_sizes) && walk.problems.is_empty() {
        return lower_body(walk, body, selection);
    }
    Ok(lowered)
}

/// Names the Paddle ops that draw random numbers.
fn random_notes(g: &Graph, body: &Block) -> Vec<String> {
    let mut notes = Warnings::default();
    g.walk(body, &mut |node| {
        if node.op.is(RANDOM) {
            let text =
                "it draws random numbers, so the outputs differ from Paddle's and from run to run, whatever the seed";
            notes.add(text.to_owned(), g.location(node.location).clone());
        }
    });
    notes.sentences()
}

fn lower_body<'g>(
    walk: &mut Walk<'g>,
    body: &'g paddle::Block,
    selection: &Selection,
) -> Result<(Model, Problems), Problem> {
    let g = walk.g;
    let mut inputs = interface::declare_inputs(walk, body, selection)?;

    let image = walk.config.preprocessing().map(|wanted| Image::find(&inputs, wanted)).transpose()?;
    let record = |image: &Image| (pixels::METADATA_KEY.to_owned(), image.record(&inputs[image.position].0));
    let metadata = image.iter().map(record).collect();
    let mut inner_values = Vec::new();
    let mut outputs: Vec<Option<Val>> = vec![None; selection.outputs.len()];
    let (nodes, walked) = g.capture(|| {
        for (position, op) in body.ops.iter().enumerate().filter(|(position, _)| selection.needs(*position)) {
            if interface::is_input(op) {
                g.enter(op.location());
            } else {
                walk.op(op)?;
            }
            if let Some(image) = &image
                && interface::is_input(op)
                && let Some(result) = op.results.first()
                && let input = &mut inputs[image.position].1
                && walk.item(result.id).tensor().is_ok_and(|value| value == *input)
            {
                let (raw, normalised) = image.normalised(*input);
                *input = raw;
                walk.assign(result.id, normalised.into());
            }
            let results = op.results.iter().enumerate().filter(|_| op.parameter.is_none() && !interface::is_output(op));
            inner_values.extend(results.filter_map(|(result, defined)| {
                Some(InnerValue {
                    location: g.current_location(),
                    result,
                    id: defined.id,
                    value: walk.item(defined.id).tensor().ok()?.id(),
                })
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
    let notes = [selection.notes.clone(), random_notes(g, &body)].concat();
    let mut model = Model {
        body,
        input_names,
        output_names,
        inner_values,
        domains: walk.domains.clone(),
        declares_shapes: true,
        has_local_constants: false,
        metadata,
        notes,
        warnings: walk.warnings.sentences(),
    };
    if walk.problems.is_empty() {
        renaming::rename(&mut model, &walk.config.rename)?;
    }
    Ok((model, walk.problems.clone()))
}
