//! Where each of a model's values comes from, as far as a comparison with Paddle must know.

use std::collections::BTreeMap;
use std::path::Path;

use super::{ABSENT, Attribute, Block, Id, Op, WeightsFile, parse, read_text, stored_parameters};
use crate::problem::Result;

const RANDOM: &str = "bernoulli binomial dirichlet exponential gaussian gaussian_inplace gumbel_softmax multinomial \
    poisson randint randperm standard_gamma top_p_sampling truncated_gaussian_random uniform uniform_inplace \
    uniform_random_batch_size_like";
const KEEPS_ELEMENTS: [&str; 7] = ["assign", "cast", "fetch", "flatten", "reshape", "squeeze", "unsqueeze"];

/// A result of an op outside any branch or loop.
#[derive(Debug)]
pub struct Origin {
    pub operands: Vec<Id>,
    pub is_weight: bool,
    pub is_random: bool,
    /// The op that computes its elements, which later ones have at most rearranged.
    pub computed_by: String,
    /// For the labels from an argmax: the scores, and their axis.
    pub scores: Option<(Id, i64)>,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub origins: BTreeMap<Id, Origin>,
    /// The fetches' results, in the order of the model's outputs.
    pub outputs: Vec<Id>,
    /// Whether the weights file has a record for each parameter.
    pub parameters: BTreeMap<String, bool>,
}

/// Also checks the weights, since Paddle loads another model's without a word.
pub fn flow(model: &Path, params: &Path) -> Result<Flow> {
    let text = read_text(model)?;
    let program = parse(&text)?;
    WeightsFile::open(params, &stored_parameters(&program)?)?;
    Ok(follow(&program.body))
}

fn follow(body: &Block) -> Flow {
    let mut flow = Flow::default();
    body.walk(&mut |op| flow.parameters.extend(op.parameter.iter().map(|own| (own.name.to_string(), own.stored))));
    // By value: the op that computes its elements.
    let mut makers: BTreeMap<Id, &Op> = BTreeMap::new();
    let mut fetches = Vec::new();
    for op in &body.ops {
        let maker_of = |op: &Op, operand: usize| op.operands.get(operand).and_then(|id| makers.get(id)).copied();
        let constant = |op: &Op| number(maker_of(op, 1).filter(|maker| maker.name() == "full")?, "value");
        let is_unit_scale = op.name() == "scale" && number(op, "bias") == Some(0.0) && constant(op) == Some(1.0);
        let maker = maker_of(op, 0).filter(|_| is_unit_scale || KEEPS_ELEMENTS.contains(&op.name())).unwrap_or(op);
        let is_argmax = maker.name() == "argmax" && maker.attribute("flatten") != Some(&Attribute::Bool(true));
        let scores = constant(maker).filter(|_| is_argmax).map(|axis| (maker.operands[0], axis as i64));
        let is_random = spread_randomness(op, &mut flow.origins);
        for result in op.results.iter().filter(|result| result.id != ABSENT) {
            let (operands, is_weight) = (op.operands.clone(), op.parameter.is_some());
            let computed_by = maker.name().to_owned();
            flow.origins.insert(result.id, Origin { operands, is_weight, is_random, computed_by, scores });
            makers.insert(result.id, maker);
            fetches.extend((op.name() == "fetch").then(|| (number(op, "col").unwrap_or(0.0) as i64, result.id)));
        }
    }
    fetches.sort_by_key(|&(column, _)| column);
    flow.outputs = fetches.into_iter().map(|(_, id)| id).collect();
    flow
}

/// Tells whether the op's results are random. If so, what it changes in place becomes random too.
fn spread_randomness(outer: &Op, origins: &mut BTreeMap<Id, Origin>) -> bool {
    let mut ops = vec![outer];
    outer.blocks.iter().for_each(|block| block.walk(&mut |op| ops.push(op)));
    let draws = |op: &Op| match op.name() {
        "dropout" | "rrelu" => op.attribute("is_test") != Some(&Attribute::Bool(true)),
        name => RANDOM.split(' ').any(|random| random == name.trim_end_matches('_')),
    };
    let reads_random = |op: &Op| op.operands.iter().any(|id| origins.get(id).is_some_and(|origin| origin.is_random));
    let is_random = ops.iter().any(|op| draws(op) || reads_random(op));
    for id in ops.iter().filter(|op| is_random && op.name().ends_with('_')).filter_map(|op| op.operands.first()) {
        origins.entry(*id).and_modify(|origin| origin.is_random = true);
    }
    is_random
}

fn number(op: &Op, name: &str) -> Option<f64> {
    match op.attribute(name)? {
        Attribute::Int(number) => Some(*number as f64),
        Attribute::Float(number) => Some(*number),
        _ => None,
    }
}
