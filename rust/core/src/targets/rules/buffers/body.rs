//! Builds a loop's body again, node by node, on padded values.

use rustc_hash::FxHashMap;

use super::counts::{Count, Rounds};
use super::nodes::{no_padded_form, rebuilt};
use super::padded::Padded;
use super::{arithmetic, branches, joining, shaping};
use crate::ir::{Block, ValueId};
use crate::rewrite::prelude::*;

/// The operands whose elements set the shape of a result.
const SIZE_OPERANDS: &[&str] = &[
    "target", "sizes", "repeats", "pads", "scales", "k", "depth", "axes", "starts", "ends", "steps", "start", "end",
    "step",
];

pub struct Body<'g> {
    rounds: Rounds<'g>,
    values: FxHashMap<ValueId, Padded<'g>>,
}

impl<'g> Body<'g> {
    pub fn new(rounds: Rounds<'g>, inputs: impl IntoIterator<Item = (ValueId, Padded<'g>)>) -> Self {
        Body { rounds, values: inputs.into_iter().collect() }
    }

    /// What stands for a value of the old body.
    fn of(&self, original: Val<'g>) -> Padded<'g> {
        self.values.get(&original.id()).cloned().unwrap_or_else(|| Padded::plain(original, false))
    }

    pub fn block(&mut self, block: &Block) -> Result<Vec<Padded<'g>>> {
        let g = self.rounds.g;
        let location = g.current_location();
        for &id in &block.nodes {
            let node = g.node_ref(id);
            g.reenter(node.location);
            let results = self.node(&node);
            let results = g.take_problem().map_or(results, Err)?;
            self.values.extend(node.outputs.iter().copied().zip(results));
        }
        g.reenter(location);
        Ok(block.outputs.iter().map(|&id| self.of(g.val(id))).collect())
    }

    fn node(&mut self, node: &NodeRef<'g>) -> Result<Vec<Padded<'g>>> {
        let rounds = self.rounds;
        if let Some(branch) = node.view::<If>() {
            let condition = self.of(branch.condition());
            return branches::branch(rounds, &branch, &condition, |side| self.block(&branch.blocks[side].1));
        }
        let operands = Vec::from_iter(node.operands().map(|operand| self.of(operand)));
        let finds_things = matches!(node.op, NonZero | Unique | NonMaxSuppression | Custom);
        if node.op == Loop || (finds_things && operands.iter().any(|operand| operand.varies)) {
            return Err(no_padded_form(node));
        }
        let mut size_operands = SIZE_OPERANDS.iter().filter_map(|name| node.operand_named(name));
        let has_varying_sizes = size_operands.any(|operand| self.of(operand).varies);
        if !has_varying_sizes && !operands.iter().any(Padded::is_padded) {
            return self.plain_node(node, &operands);
        }
        let result = match node.op {
            Reshape => shaping::reshape(node, &operands[0], &operands[1]),
            Slice => shaping::slice(rounds, node, &operands),
            Range => shaping::range(rounds, node, &operands),
            ConstantOfShape => shaping::filled(rounds, node, &operands[0]),
            Expand => joining::expand(rounds, &operands[0], &operands[1]),
            _ if has_varying_sizes => Err(no_padded_form(node)),
            Shape => shaping::shape(&operands[0]),
            Squeeze | Unsqueeze | Transpose => shaping::move_axes(node, operands),
            Gather => shaping::gather(node, operands),
            Concat => joining::concat(rounds, node, operands),
            MatMul => arithmetic::matmul(rounds, operands),
            Softmax | LogSoftmax | CumSum => arithmetic::along_axis(node, operands),
            op if Reduce::covers(op) || ArgExtreme::covers(op) => arithmetic::reduce(node, operands),
            op if op.is(ELEMENTWISE) && op != CastLike => arithmetic::elementwise(rounds, node, operands),
            _ => return arithmetic::beside_padding(node, &operands),
        };
        Ok(vec![result?])
    }

    fn plain_node(&self, node: &NodeRef<'g>, operands: &[Padded<'g>]) -> Result<Vec<Padded<'g>>> {
        let results = rebuilt(node, operands);
        let reads_elements = !matches!(node.op, Shape | Size);
        let varies = node.op.is(RANDOM) || (reads_elements && operands.iter().any(|operand| operand.varies));
        let holds_counts = |val: Val| val.contents().is_some();
        if varies
            && let [result] = results[..]
            && holds_counts(result)
            && operands.iter().all(|operand| holds_counts(operand.val))
            && let Some(counts) = self.counts(node, operands)?
        {
            return Ok(vec![Padded::of_counts(result, counts)]);
        }
        Ok(results.into_iter().map(|result| Padded::plain(result, varies)).collect())
    }

    /// Follows each element through arithmetic on sizes.
    fn counts(&self, node: &NodeRef<'g>, operands: &[Padded<'g>]) -> Result<Option<Vec<Count<'g>>>> {
        let lists = operands.iter().map(Padded::counts).collect::<Result<Vec<_>>>()?;
        let combine = match node.op {
            Add => Rounds::add,
            Sub => Rounds::sub,
            Mul => Rounds::mul,
            Div => Rounds::div,
            Min => Rounds::min,
            Max => Rounds::max,
            Concat => return Ok(Some(lists.concat())),
            op if op.is(RESHAPES) || op == Cast => return Ok(Some(lists[0].clone())),
            Gather | Slice => {
                // The same node on the elements' positions folds, and so tells which it picks.
                let mut numbered = operands.to_vec();
                numbered[0].val = node.g.positions(Dim::Known(lists[0].len() as i64));
                let picked = rebuilt(node, &numbered)[0].as_ints();
                return Ok(picked.map(|picked| picked.iter().map(|&at| lists[0][at as usize]).collect()));
            }
            _ => return Ok(None),
        };
        let Some([a, b]) = <&[_; 2]>::try_from(&lists[..]).ok().filter(|[a, b]| !a.is_empty() && !b.is_empty()) else {
            return Ok(None);
        };
        let pairs = a.iter().cycle().zip(b.iter().cycle()).take(a.len().max(b.len()));
        Ok(Some(pairs.map(|(&a, &b)| combine(self.rounds, a, b)).collect()))
    }
}
