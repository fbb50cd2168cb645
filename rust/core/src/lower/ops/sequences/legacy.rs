//! Paddle 1's ops on sequences. Without lengths, a tensor lists the steps of equally long sequences as its rows; the
//! last operand then has a row for each sequence, or is absent if there is one.

use super::decoding::best_paths;
use crate::lower::ops::detection::or_minus_one;
use crate::lower::prelude::*;

const EVEN: &str = "one sequence, or one for each image of `im2sequence`";
const PADDED_OR_EVEN: &str =
    "padded sequences with their lengths, one sequence, or one for each image of `im2sequence`";

pub const OPS: &[Row] = rows! {
    "lstm" => lstm, EVEN;
    "gru" => gru, EVEN;
    "crf_decoding" => crf_decoding, PADDED_OR_EVEN;
    "ctc_align" => ctc_align, PADDED_OR_EVEN;
};

/// The rows of a matrix as `[sequences, steps, columns]`.
fn as_batch<'g>(rows: Val<'g>, batch: &Item<'g>) -> Result<Val<'g>> {
    ensure!(rows.rank()? == 2, shape, "sequences without lengths must be the rows of a matrix");
    let Some(batch) = batch.optional()? else { return Ok(rows.unsqueeze(&[0])) };
    Ok(rows.reshape_to(&[batch.dim(0)?, rows.dim(0)? / batch.dim(0)?, rows.dim(1)?]))
}

/// A recurrent layer whose input holds its share of each gate already.
struct Gates<'g> {
    /// `[steps, sequences, gates * hidden]`
    x: Val<'g>,
    hidden: i64,
    /// For each of ONNX's gates, its position among Paddle's and its sign.
    order: Vec<(i64, f64)>,
}

impl<'g> Gates<'g> {
    fn new(x: Val<'g>, weight: Val<'g>, batch: &Item<'g>, order: Vec<(i64, f64)>) -> Result<Self> {
        let hidden = limits::within(weight.known_size(0)?, limits::WINDOW, "the hidden size")? as i64;
        ensure!(hidden > 0 && weight.rank()? == 2, shape, "the weight is no matrix, or is empty");
        Ok(Gates { x: as_batch(x, batch)?.transpose(&[1, 0, 2]), hidden, order })
    }

    /// Paddle's gates along the first axis, in ONNX's order.
    fn reordered(&self, x: Val<'g>) -> Val<'g> {
        let gate = |&(at, sign): &(i64, f64)| x.slice(0, at * self.hidden, (at + 1) * self.hidden) * sign;
        x.graph().concat(&self.order.iter().map(gate).collect::<Vec<_>>(), 0).unsqueeze(&[0])
    }

    /// `weight` is `[hidden, gates * hidden]`, and `rest` the node's inputs after the lengths.
    fn run(
        &self,
        op: &Op<'g>,
        node: OpType,
        (weight, bias): (Val<'g>, Option<Val<'g>>),
        rest: &[Option<Val<'g>>],
        activations: Vec<OpType>,
    ) -> Result<Val<'g>> {
        let (g, x, width) = (op.g, self.x, self.hidden * self.order.len() as i64);
        // ONNX multiplies the input by a matrix, which has only the gates to reorder.
        let passing = g.generate(x.dtype(), &[1, width, width], |at| {
            let (row, column) = (at as i64 / width, at as i64 % width);
            let (gate, sign) = self.order[(row / self.hidden) as usize];
            if column == gate * self.hidden + row % self.hidden { sign } else { 0.0 }
        });
        let zeros = g.fill(g.ints(&[1, width]), x.like(0));
        let bias = Some(g.concat(&[bias.map_or(zeros, |bias| self.reordered(bias)), zeros], 1));
        let inputs = [Some(x), Some(passing), Some(self.reordered(weight.transpose(&[1, 0]))), bias, None];
        let direction = if op.attr("is_reverse")? { Direction::Reverse } else { Direction::Forward };
        let activations: Vec<_> = activations.into_iter().map(OpType::name).collect();
        let shape = [x.extent(0)?, Extent::Known(1), x.extent(1)?, Extent::Known(self.hidden)];
        let node = g.node(node, inputs.iter().chain(rest).copied()).hidden_size(self.hidden);
        let node = node.direction(direction).activations(activations);
        Ok(node.typed([Type::tensor(x.dtype(), shape)]).emit().transpose(&[2, 0, 1, 3]).reshape(&[-1, self.hidden]))
    }
}

fn activation(op: &Op, name: &str) -> Result<OpType> {
    op.choice(name, &[("sigmoid", Sigmoid), ("tanh", Tanh), ("relu", Relu)])
}

fn first_state<'g>(state: &Item<'g>) -> Result<Option<Val<'g>>> {
    Ok(state.optional()?.map(|state| state.unsqueeze(&[0])))
}

/// Paddle's gates are the candidate, input, forget and output; the peepholes of the last three follow in the bias.
fn lstm<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weight, bias, hidden, cell, batch] = op.operands()?;
    let (weight, bias) = (weight.tensor()?, bias.tensor()?.flatten());
    let gates = Gates::new(x.tensor()?, weight, batch, [1, 3, 2, 0].map(|at| (at, 1.0)).into())?;
    let part = |at: i64| bias.slice(0, at * gates.hidden, (at + 1) * gates.hidden);
    let peepholes = op.attr::<bool>("use_peepholes")?.then(|| op.g.concat(&[4, 6, 5].map(part), 0).unsqueeze(&[0]));
    let activations = ["gate_activation", "candidate_activation", "cell_activation"].map(|name| activation(op, name));
    let rest = [first_state(hidden)?, first_state(cell)?, peepholes];
    gates.run(op, LSTM, (weight, Some(bias)), &rest, activations.into_iter().collect::<Result<_>>()?)
}

/// The weight's memory holds one matrix for the two gates, and then one for the candidate.
fn gru<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weight, bias, hidden, batch] = op.operands()?;
    let activations = vec![activation(op, "gate_activation")?, activation(op, "activation")?];
    // Outside `origin_mode`, the update gate weighs the candidate and not the old state.
    let sign = if op.attr("origin_mode")? { 1.0 } else { -1.0 };
    ensure!(sign > 0.0 || activations[0] == Sigmoid, unsupported, "only sigmoid gates are converted");
    let gates = Gates::new(x.tensor()?, weight.tensor()?, batch, vec![(0, sign), (1, 1.0), (2, 1.0)])?;
    let (flat, size) = (weight.tensor()?.flatten(), gates.hidden);
    let matrices = [flat.slice(0, 0, 2 * size * size), flat.slice(0, 2 * size * size, i64::MAX)];
    let weight = op.g.concat(&matrices.map(|matrix| matrix.reshape(&[size, -1])), 1);
    gates.run(op, GRU, (weight, bias.optional()?.map(Val::flatten)), &[first_state(hidden)?], activations)
}

/// The first two rows of the transitions score each tag as the start and as the end.
fn crf_decoding<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [emissions, transitions, lengths, batch] = op.operands()?;
    let (g, emissions, transitions, lengths) = (op.g, emissions.tensor()?, transitions.tensor()?, lengths.optional()?);
    let emissions = if lengths.is_some() { emissions } else { as_batch(emissions, batch)? };
    let (count, steps, none) = (emissions.dim(0)?, emissions.dim(1)?, Dim::Known(0));
    let each = lengths.map_or_else(|| g.fill(count.vector(g), steps.scalar(g)), Val::flatten);
    let ends = [0, 1].map(|row| transitions.pick(0, row));
    let [_, paths] = best_paths(emissions, transitions.slice(0, 2, i64::MAX), each, Some(ends))?;
    if lengths.is_none() {
        return Ok(paths.reshape(&[-1, 1]));
    }
    let padded = paths.pad(&[none; 2], &[none, steps - paths.dim(1)?], g.int(0));
    Ok(padded.assume_shape([count.extent(), steps.extent()]))
}

/// Drops the blanks, and each token that repeats the one before.
fn ctc_align<'g>(op: &Op<'g>) -> Result<[Option<Val<'g>>; 2]> {
    let [tokens, lengths, batch] = op.operands()?;
    let (g, given, lengths, none) = (op.g, tokens.tensor()?, lengths.optional()?, Dim::Known(0));
    let tokens = if lengths.is_some() { given } else { as_batch(given, batch)?.squeeze(&[2]) };
    let (steps, filler) = (tokens.dim(1)?, tokens.like(op.attr::<i64>("padding_value")?));
    let mut is_kept = !tokens.equal(op.attr::<i64>("blank")?);
    if op.attr("merge_repeated")? {
        let before = tokens.pad(&[none, 1.into()], &[none; 2], tokens.like(-1)).slice(1, 0, -1);
        is_kept = is_kept.and(!tokens.equal(before));
    }
    let Some(lengths) = lengths else {
        return Ok([Some(or_minus_one(given.gather(0, is_kept.flatten().apply(NonZero).squeeze(&[0])))?), None]);
    };
    let is_kept = is_kept.and(g.positions(steps).less(lengths.cast(DType::I64).reshape(&[-1, 1])));
    let counts = is_kept.cast(DType::I64);
    // The others land in a spare column.
    let places = is_kept.select(counts.with(CumSum, g.int(1)) - 1, steps.scalar(g));
    let empty = g.fill(g.sizes(&[tokens.dim(0)?, steps + 1]), filler);
    let packed = g.node(ScatterElements, [empty, places, tokens]).axis(1).emit().slice(1, 0, -1);
    Ok([packed.assume_shape(tokens.shape()?), counts.reduce(ReduceSum, &[1], true).cast(tokens.dtype())].map(Some))
}
