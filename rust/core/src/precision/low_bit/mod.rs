//! Weights in 8 or 4 bits, with activations in floats at the layers' borders. It needs no inputs.
//!
//! Where the runtime has a kernel for such weights, matrix products use it. Elsewhere standard nodes dequantise the
//! weight, and the runtime folds them when it loads the file.

mod choice;
mod nodes;
mod quantized_weight;
mod sensitive;
mod uses;

use rustc_hash::FxHashMap;

use crate::ir::model::Model;
use crate::ir::ops::MatMulNBits;
use crate::ir::{Graph, Val};
use crate::problem::Result;
use choice::Choice;
pub use choice::LowBitOptions;
use nodes::Stored;
use uses::Role;

pub fn quantize_weights(g: &Graph, model: &mut Model, options: &LowBitOptions) -> Result<()> {
    g.eliminate_dead_code(&mut model.body);
    let uses = uses::find(g, &model.body, options.plan);
    let choice = Choice::new(g, &model.body, &uses, options)?;
    let mut stored = FxHashMap::default();
    let mut floats = FxHashMap::<_, Val>::default();
    let mut planned = FxHashMap::default();
    // A weight is dequantised ahead of all branches and loops.
    let (prologue, ()) = g.capture(|| {
        for (node, usage) in &uses {
            let Some(quantized) = choice.quantized(usage) else { continue };
            g.reenter(g.node_at(*node).location);
            let new_pieces = || Vec::from_iter(quantized.iter().map(|piece| Stored::new(g, piece)));
            let pieces = stored.entry(usage.key()).or_insert_with(new_pieces);
            if usage.role == Role::Filter || (usage.role == Role::Matrix && !choice.uses_kernel) {
                floats.entry(usage.operand).or_insert_with(|| nodes::dequantize(pieces, usage));
            }
            planned.insert(*node, usage);
        }
    });
    g.sweep(&mut model.body, |id, node| {
        let usage = *planned.get(&id)?;
        let pieces = &stored[&usage.key()];
        g.reenter(node.location);
        Some(match usage.role {
            Role::Table => nodes::look_up(pieces, node).into(),
            Role::Matrix if choice.uses_kernel => nodes::multiply(pieces, node).into(),
            _ => nodes::with_operands(node, &floats),
        })
    });
    model.body.nodes.splice(..0, prologue);
    if choice.uses_kernel && !model.domains.iter().any(|(domain, _)| domain == MatMulNBits.domain()) {
        model.domains.push((MatMulNBits.domain().to_owned(), 1));
    }
    model.notes.push(choice.note());
    g.take_problem().map_or(Ok(()), Err)
}
