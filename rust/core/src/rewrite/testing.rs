//! Small graphs, and the snapshots that show what a rule makes of them. `tests/passes/` checks the numbers.
//!
//! After a change, `INSTA_UPDATE=always cargo test` rewrites the snapshots; read their diff.

use super::driver::Driver;
use super::rule::Rule;
use super::rule_set::RuleSet;
use super::test_files;
use crate::ir::ops::*;
use crate::ir::tensor::DType::{F32, I8, I64};
use crate::ir::{Block, Dim, Extent, Graph, NodeBuilder, Source, Type, Val, ValueId, Weight};

/// A negative size is unknown.
pub fn input<'g>(g: &'g Graph, shape: &[i64]) -> Val<'g> {
    let extent = |&size: &i64| if size < 0 { g.fresh_size() } else { Extent::Known(size) };
    g.input(Type::tensor(F32, Vec::from_iter(shape.iter().map(extent))))
}

pub fn image(g: &Graph) -> Val<'_> {
    input(g, &[1, 4, 8, 8])
}

/// Between the offsets of two weights, so that each has numbers of its own.
const WEIGHT_SPACING: u64 = 1 << 32;

pub fn weight<'g>(g: &'g Graph, shape: &[usize]) -> Val<'g> {
    g.weight(Weight::stored("w", F32, shape.to_vec(), Some(g.value_count() as u64 * WEIGHT_SPACING)))
}

pub fn sizes(g: &Graph, count: usize) -> Val<'_> {
    g.input(Type::fixed(I64, &[count]))
}

pub fn window<'g>(op: OpType, inputs: &[Val<'g>], pad: i64) -> NodeBuilder<'g> {
    inputs[0].graph().node(op, inputs.iter().copied()).kernel_shape([3, 3]).strides([1, 1]).pads([pad; 4])
}

pub fn conv(x: Val) -> Val {
    window(Conv, &[x, weight(x.graph(), &[4, 4, 3, 3]).cast(x.dtype())], 0).emit()
}

/// A convolution with a bias, which keeps the map's size.
pub fn layer(x: Val, outputs: usize, side: usize) -> NodeBuilder {
    let g = x.graph();
    let inputs = x.known_size(1).unwrap() as usize;
    let node = g.node(Conv, [x, weight(g, &[outputs, inputs, side, side]), weight(g, &[outputs])]);
    node.kernel_shape([side as i64; 2]).strides([1, 1]).pads([side as i64 / 2; 4])
}

pub fn padded(x: Val, pads: [i64; 4], fill: f64) -> Val {
    x.pad(&pads.map(Dim::Known), &pads.map(Dim::Known), x.like(fill))
}

pub fn border(x: Val, fill: f64) -> Val {
    padded(x, [0, 0, 1, 1], fill)
}

pub fn quantized(x: Val, zero_points: [f64; 2]) -> Val {
    let g = x.graph();
    let scale = x.like(0.1);
    let integers = g.node(QuantizeLinear, [x, scale, g.scalar(I8, zero_points[0])]).emit();
    g.node(DequantizeLinear, [integers, scale, g.scalar(I8, zero_points[1])]).emit()
}

pub fn fake_quantized(x: Val) -> Val {
    x.graph().node(FakeQuant, [x, x.like(12.7)]).qmax(127).rounding(Rounding::TiesAway).emit()
}

pub fn channels_last(x: Val) -> Val {
    x.transpose(&[0, 2, 3, 1])
}

pub fn batch_norm<'g>(x: Val<'g>, scale: Val<'g>) -> Val<'g> {
    let statistics = [0; 3].map(|_| weight(x.graph(), &[4]));
    x.graph().node(BatchNormalization, [x, scale].into_iter().chain(statistics)).epsilon(1e-5).emit()
}

pub fn resize<'g>(x: Val<'g>, mode: Mode, scales: &[f64]) -> NodeBuilder<'g> {
    let node = x.graph().node(Resize, [Some(x), None, Some(x.graph().vector(F32, scales))]);
    let node = node.coordinates(Coordinates::Asymmetric).mode(mode);
    if mode == Mode::Nearest { node.nearest_mode(NearestMode::Floor) } else { node }
}

pub fn either<'g>(
    then: impl FnOnce() -> Vec<Val<'g>>,
    otherwise: impl FnOnce() -> Vec<Val<'g>>,
    g: &'g Graph,
) -> Vec<Val<'g>> {
    g.branch(input(g, &[]).less(0), || Ok(then()), || Ok(otherwise())).unwrap()
}

pub trait Outputs<'g> {
    fn list(self) -> Vec<Val<'g>>;
}

impl<'g> Outputs<'g> for Val<'g> {
    fn list(self) -> Vec<Val<'g>> {
        vec![self]
    }
}

impl<'g> Outputs<'g> for Vec<Val<'g>> {
    fn list(self) -> Self {
        self
    }
}

/// The block that `build` makes, with every input that it reads.
pub fn built<'g, O: Outputs<'g>>(g: &'g Graph, build: impl FnOnce(&'g Graph) -> O) -> Block {
    let (nodes, outputs) = g.capture(|| build(g).list());
    assert_eq!(g.take_problem().map(|problem| problem.to_string()), None);
    let mut body = Block { inputs: Vec::new(), nodes, outputs: outputs.iter().map(|output| output.id()).collect() };
    g.eliminate_dead_code(&mut body);
    let mut carried = Vec::new();
    g.walk(&body, &mut |node| carried.extend(node.blocks.iter().flat_map(|(_, block)| block.inputs.clone())));
    let is_input = |id: &ValueId| matches!(g.value(*id).source, Source::Input) && g.val(*id).uses() > 0;
    body.inputs = g.value_ids().filter(|id| is_input(id) && !carried.contains(id)).collect();
    body
}

/// Runs rules as a pass would, for a test of how they work together.
pub fn run_to_fixpoint(g: &Graph, body: &mut Block, rule_sets: &[RuleSet]) -> Result<(), crate::problem::Problems> {
    Driver::new(g, &|| false, false).run_to_fixpoint(body, rule_sets)
}

/// Offers the graph to one rule, which must fire unless `expected` gives its reason to decline or to refuse.
pub fn outcome<C>(g: &Graph, body: &mut Block, rule: Rule<C>, context: C, expected: Option<&str>) -> String {
    let before = g.print(body);
    let mut driver = Driver::new(g, &|| false, true);
    let context = std::cell::Cell::new(Some(context));
    let rules = RuleSet::with_analysis(&[rule], |_, _| Ok(context.take().unwrap()));
    let result = driver.run_once(body, &rules);
    let after = g.print(body);
    let declined = driver.record.unwrap().remove(0).declined;
    match (result, expected) {
        (Ok(true), None) => format!("{before}fired:\n{after}"),
        (Ok(false), Some(reason)) if declined.contains_key(reason) && after == before => {
            format!("{before}declined: {reason}\n")
        }
        (Err(problems), Some(reason)) if problems[0].message == reason => format!("{before}refused: {reason}\n"),
        (result, _) => panic!("expected {expected:?}, and got {result:?} with {declined:?} on\n{before}"),
    }
}

/// Where to write the graphs on which a rule fires, if that is asked for.
pub fn graphs_folder() -> Option<std::path::PathBuf> {
    std::env::var_os("P2O_RULE_GRAPHS").map(Into::into)
}

pub fn write_pair(
    folder: &std::path::Path,
    rule: &str,
    case: &str,
    opset: u32,
    before: (&Graph, Block),
    after: (&Graph, Block),
) {
    let is_signature = crate::legalize::SIGNATURES.iter().any(|signature| signature.name == rule);
    test_files::write(before.0, before.1, None, &folder.join(format!("{rule}.{case}.before.onnx")));
    test_files::write(
        after.0,
        after.1,
        is_signature.then_some(opset),
        &folder.join(format!("{rule}.{case}.after.onnx")),
    );
}

/// One test and one snapshot for each rule. A case is `name: graph;` if the rule fires, and else
/// `name: graph => "its reason";`. `name @ 11: ...` sets the opset, which `$context` gets with the graph.
macro_rules! snapshots {
    ($rules:expr, $context:expr; $($rule:ident { $($case:ident $(@ $opset:literal)?: $build:expr $(=> $reason:literal)?;)+ })+) => {$(
        #[test]
        fn $rule() {
            let rule = *$rules.iter().find(|rule| rule.name == stringify!($rule)).unwrap();
            let mut text = String::new();
            $(
                let opset = [$($opset,)? 17][0];
                let expected = [$(Some($reason),)? None][0];
                let g = Graph::new(None, 0);
                let mut body = built(&g, $build);
                let context = $context(&g, &mut body, opset);
                let shown = outcome(&g, &mut body, rule, context, expected);
                if let Some(folder) = graphs_folder().filter(|_| expected.is_none()) {
                    // Passes change nodes in place, so the graph from before is built again.
                    let untouched = Graph::new(None, 0);
                    let before = (&untouched, built(&untouched, $build));
                    write_pair(&folder, rule.name, stringify!($case), opset, before, (&g, body));
                }
                text += &format!("# {}{}\n{shown}\n", stringify!($case), concat!($(" at opset ", $opset)?));
            )+
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(stringify!($rule), text);
            });
        }
    )+};
}
pub(crate) use snapshots;
