//! Where each of a model's values comes from, as far as a comparison with Paddle must know.

use std::collections::{BTreeMap, BTreeSet};

use super::{ABSENT, Attribute, Block, Id, Op, Recorded};

const RANDOM: &str = "bernoulli binomial dirichlet exponential gaussian gaussian_inplace gumbel_softmax multinomial \
    poisson randint randperm standard_gamma top_p_sampling truncated_gaussian_random uniform uniform_inplace \
    uniform_random_batch_size_like";
const READS_ONLY_A_SHAPE: [&str; 5] = ["empty_like", "full_like", "numel", "shape", "shape64"];
const KEEPS_ELEMENTS: [&str; 7] = ["assign", "cast", "fetch", "flatten", "reshape", "squeeze", "unsqueeze"];

/// A result of an op outside any branch or loop.
#[derive(Debug)]
pub struct Origin {
    pub op: String,
    pub result: usize,
    pub operands: Vec<Id>,
    /// Whether it depends on the elements of an input, and not just on its shape.
    pub reads_inputs: bool,
    pub is_random: bool,
    /// The op that computes its elements, which later ones have at most rearranged.
    pub computed_by: String,
    /// For the labels from an argmax: the scores, and their axis.
    pub scores: Option<(Id, i64)>,
    /// In the older format, the name under which Paddle hands it back, unless no variable ends up holding it.
    pub variable: Option<String>,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub origins: BTreeMap<Id, Origin>,
    /// The fetches' results, in the order of the model's outputs.
    pub outputs: Vec<Id>,
    /// Whether each parameter is loaded. Of Paddle 2's, those that no op reads have a record all the same.
    pub parameters: BTreeMap<String, bool>,
}

pub fn flow(body: &Block) -> Flow {
    let mut flow = Flow::default();
    body.walk(&mut |op| {
        let is_tensor = op.results.iter().any(|result| result.recorded != Recorded::Other);
        flow.parameters
            .extend(op.parameter.iter().map(|parameter| (parameter.name.to_string(), parameter.stored && is_tensor)));
    });
    // By value: the op that computes its elements.
    let mut makers: BTreeMap<Id, &Op> = BTreeMap::new();
    let mut fetches = Vec::new();
    let mut random = BTreeSet::new();
    let mut from_inputs = BTreeSet::new();
    for op in &body.ops {
        let maker_of = |op: &Op, operand: usize| op.operands.get(operand).and_then(|id| makers.get(id)).copied();
        let constant = |op: &Op| number(maker_of(op, 1).filter(|maker| maker.name() == "full")?, "value");
        let is_unit_scale = op.name() == "scale" && number(op, "bias") == Some(0.0) && constant(op) == Some(1.0);
        let maker = maker_of(op, 0).filter(|_| is_unit_scale || KEEPS_ELEMENTS.contains(&op.name())).unwrap_or(op);
        let is_argmax = maker.name() == "argmax" && maker.attribute("flatten") != Some(&Attribute::Bool(true));
        let scores = constant(maker).filter(|_| is_argmax).map(|axis| (maker.operands[0], axis as i64));
        let is_random = spread(op, &mut random, draws, |_| true);
        let is_input = |op: &Op| matches!(op.name(), "data" | "feed");
        let reads_inputs = spread(op, &mut from_inputs, is_input, |op| !READS_ONLY_A_SHAPE.contains(&op.name()));
        for (index, result) in op.results.iter().enumerate().filter(|(_, result)| result.id != ABSENT) {
            let name = op.name().to_owned();
            let operands = op.operands.clone();
            let computed_by = maker.name().to_owned();
            let variable = variable(op, index);
            let origin =
                Origin { op: name, result: index, operands, reads_inputs, is_random, computed_by, scores, variable };
            flow.origins.insert(result.id, origin);
            makers.insert(result.id, maker);
            fetches.extend((op.name() == "fetch").then(|| (number(op, "col").unwrap_or(0.0) as i64, result.id)));
        }
    }
    fetches.sort_by_key(|&(column, _)| column);
    flow.outputs = fetches.into_iter().map(|(_, id)| id).collect();
    flow
}

/// Tells whether the op is a source of some trait or passes it on, and if so adds what it writes to `having`.
fn spread(outer: &Op, having: &mut BTreeSet<Id>, is_source: fn(&Op) -> bool, passes_on: fn(&Op) -> bool) -> bool {
    let mut ops = vec![outer];
    outer.blocks.iter().for_each(|block| block.walk(&mut |op| ops.push(op)));
    let has = ops.iter().any(|op| is_source(op) || (passes_on(op) && op.operands.iter().any(|id| having.contains(id))));
    let in_place = ops.iter().filter(|op| op.name().ends_with('_'));
    let changed = in_place.filter_map(|op| op.operands.get(usize::from(op.name() == "assign_out_")).copied());
    having.extend(changed.chain(outer.results.iter().map(|result| result.id)).filter(|&id| has && id != ABSENT));
    has
}

fn draws(op: &Op) -> bool {
    match op.name() {
        "dropout" | "rrelu" => op.attribute("is_test") != Some(&Attribute::Bool(true)),
        name => RANDOM.split(' ').any(|random| random == name.trim_end_matches('_')),
    }
}

fn variable(op: &Op, result: usize) -> Option<String> {
    let names = &op.paddle2.as_ref()?.names;
    match (op.name(), op.attribute("name")) {
        ("fetch", Some(Attribute::Text(name))) => Some(name.to_string()),
        _ => names.get(result).cloned(),
    }
}

fn number(op: &Op, name: &str) -> Option<f64> {
    op.attribute(name)?.as_float()
}
