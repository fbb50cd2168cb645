//! Stage 4: the graph into one opset and into forms that the profile's runtimes compute rightly.

mod bitwise;
mod element_types;
mod grid_sample;
mod kernels;
mod missing_ops;
mod narrower_ops;
mod optimizer_faults;
mod outputs;
mod padding;
mod portable;
mod quantized;
mod signatures;

use crate::graph::{Block, Change, Graph, NodeRef};
use crate::options::Profile;
use crate::problem::{Code, Problem, Problems, Result};

/// A spelled-out op may use ops that need spelling out in turn, but no chain is longer than this.
const MOST_ROUNDS: usize = 8;

pub fn legalize(g: &Graph, body: &mut Block, opset: u32, profile: Profile) -> Result<(), Problems> {
    if profile == Profile::Portable {
        g.rewrite(body, portable::rewrite)?;
    }
    for _ in 0..MOST_ROUNDS {
        if !g.rewrite(body, |node| spell_out(node, opset))? {
            break;
        }
    }
    // Both steps run in any case, so that the refusal knows the lowest opset for the whole model.
    let mut caster = element_types::Caster::default();
    let mut problems = Problems::default();
    problems.extend(g.rewrite(body, |node| caster.cast_around(node, opset)).err());
    g.rewrite(body, |node| Ok(outputs::drop_identity(node)))?;
    g.rewrite(body, |node| Ok(outputs::seal_nested(node)))?;
    outputs::seal(g, body);
    problems.extend(g.rewrite(body, |node| signatures::encode(node, opset)).err());
    g.prune(body);
    advise(problems).into_result()
}

fn spell_out<'g>(node: &NodeRef<'g>, opset: u32) -> Result<Change<'g>> {
    for step in [missing_ops::spell_out, narrower_ops::narrow, optimizer_faults::avoid, quantized::protect] {
        match step(node, opset)? {
            Change::Keep => {}
            change => return Ok(change),
        }
    }
    Ok(Change::Keep)
}

fn needs_opset(what: &str, opset: u32) -> Problem {
    let mut problem = Problem::new(Code::OpsetTooLow, format!("{what} needs opset {opset}"));
    problem.lowest_opset = Some(opset);
    problem
}

fn advise(problems: Problems) -> Problems {
    let lowest = problems.iter().filter_map(|problem| problem.lowest_opset).max();
    problems.map(|problem| match (problem.code, lowest) {
        (Code::OpsetTooLow, Some(lowest)) => {
            problem.help(format!("the lowest opset for this model is {lowest}: use --opset {lowest}"))
        }
        _ => problem,
    })
}
