//! Paddle 1's recurrent layers and decoders. Without padding, a tensor lists the steps of all sequences as its rows.

use super::decoding::best_paths;
use crate::lower::ops::detection::or_minus_one;
use crate::lower::ops::lod::{Batch, RAGGED, lod_operands};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "lstm" => lstm, RAGGED;
    "lstmp" => projected_lstm, RAGGED;
    "gru" => gru, RAGGED;
    "crf_decoding" => crf_decoding, RAGGED;
    "ctc_align" => ctc_align, RAGGED;
};

/// The rows of a matrix as `[sequences, steps, columns]`.
fn padded<'g>(rows: Val<'g>, batch: Batch<'g>) -> Result<Val<'g>> {
    ensure!(rows.rank()? == 2, shape, "sequences without lengths must be the rows of a matrix");
    batch.padded(rows, 0.0)
}

/// A recurrent layer whose input holds its share of each gate already.
struct Gates<'g> {
    /// `[steps, sequences, gates * hidden]`
    x: Val<'g>,
    batch: Batch<'g>,
    hidden: i64,
    /// For each of ONNX's gates, its position among Paddle's and its sign.
    order: Vec<(i64, f64)>,
}

impl<'g> Gates<'g> {
    fn new(rows: Val<'g>, weight: Val<'g>, lengths: &Item<'g>, order: Vec<(i64, f64)>) -> Result<Self> {
        let hidden = limits::within(weight.known_size(0)?, limits::WINDOW, "the hidden size")? as i64;
        ensure!(hidden > 0 && weight.rank()? == 2, shape, "the weight is no matrix, or is empty");
        let batch = Batch::new(rows, lengths)?;
        Ok(Gates { x: padded(rows, batch)?.transpose(&[1, 0, 2]), batch, hidden, order })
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
        let g = op.g;
        let x = self.x;
        let width = self.hidden * self.order.len() as i64;
        // ONNX multiplies the input by a matrix, which has only the gates to reorder.
        let passing = g.generate(x.dtype(), &[1, width, width], |at| {
            let row = at as i64 / width;
            let column = at as i64 % width;
            let (gate, sign) = self.order[(row / self.hidden) as usize];
            if column == gate * self.hidden + row % self.hidden { sign } else { 0.0 }
        });
        let zeros = g.fill(g.ints(&[1, width]), x.like(0));
        let bias = Some(g.concat(&[bias.map_or(zeros, |bias| self.reordered(bias)), zeros], 1));
        let lengths = (!self.batch.is_even()).then(|| self.batch.lengths.cast(DType::I32));
        let inputs = [Some(x), Some(passing), Some(self.reordered(weight.transpose(&[1, 0]))), bias, lengths];
        let direction = if op.attr("is_reverse")? { Direction::Reverse } else { Direction::Forward };
        let activations: Vec<_> = activations.into_iter().map(OpType::name).collect();
        let shape = [x.extent(0)?, Extent::Known(1), x.extent(1)?, Extent::Known(self.hidden)];
        let node = g.node(node, inputs.iter().chain(rest).copied()).hidden_size(self.hidden);
        let node = node.direction(direction).activations(activations);
        let states = node.typed([Type::tensor(x.dtype(), shape)]).emit().transpose(&[2, 0, 1, 3]);
        if self.batch.is_even() {
            Ok(states.reshape(&[-1, self.hidden]))
        } else {
            self.batch.packed(states.squeeze(&[2]))
        }
    }
}

fn activation(op: &Op, name: &str) -> Result<OpType> {
    op.choice(name, &[("sigmoid", Sigmoid), ("tanh", Tanh), ("relu", Relu), ("identity", Identity)])
}

const LSTM_ACTIVATIONS: [&str; 3] = ["gate_activation", "candidate_activation", "cell_activation"];

fn first_state<'g>(state: &Item<'g>) -> Result<Option<Val<'g>>> {
    Ok(state.optional()?.map(|state| state.unsqueeze(&[0])))
}

/// Paddle's gates are the candidate, input, forget and output; the peepholes of the last three follow in the bias.
fn lstm<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let operands @ [x, weight, bias, hidden, cell, lengths] = lod_operands(op)?;
    let activations = LSTM_ACTIVATIONS.into_iter().map(|name| activation(op, name)).collect::<Result<Vec<_>>>()?;
    // ONNX's node gives only the last cell state, and has no identity among its activations.
    if op.is_used(1) || activations.contains(&Identity) {
        return lstm_by_loop(op, operands, 0.0, &Ok);
    }
    let weight = weight.tensor()?;
    let bias = bias.tensor()?.flatten();
    let gates = Gates::new(x.tensor()?, weight, lengths, [1, 3, 2, 0].map(|at| (at, 1.0)).into())?;
    let part = |at: i64| bias.slice(0, at * gates.hidden, (at + 1) * gates.hidden);
    let peepholes = op.attr::<bool>("use_peepholes")?.then(|| op.g.concat(&[4, 6, 5].map(part), 0).unsqueeze(&[0]));
    let rest = [first_state(hidden)?, first_state(cell)?, peepholes];
    Ok(vec![gates.run(op, LSTM, (weight, Some(bias)), &rest, activations)?.into()])
}

/// A limit of 0 is none.
fn clipped(x: Val, limit: f64) -> Val {
    if limit > 0.0 { x.clip(-limit, limit) } else { x }
}

/// Its state is a projection of an LSTM's.
fn projected_lstm<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [lstm_operands @ .., projection] = lod_operands::<7>(op)?;
    // Paddle applies the cell's activation here, unless this one is the identity.
    let is_plain = activation(op, "proj_activation")? == Identity;
    let squash = if is_plain { Identity } else { activation(op, "cell_activation")? };
    let project = |state: Val<'g>| Ok(clipped(state.matmul(projection.tensor()?).apply(squash), op.attr("proj_clip")?));
    lstm_by_loop(op, lstm_operands, op.attr("cell_clip")?, &project)
}

/// Gives the states and the cells of all steps.
fn lstm_by_loop<'g>(
    op: &Op<'g>,
    [rows, weight, bias, state, cell, lengths]: &[Item<'g>; 6],
    cell_limit: f64,
    project: &dyn Fn(Val<'g>) -> Result<Val<'g>>,
) -> Result<Vec<Item<'g>>> {
    let g = op.g;
    let [rows, weight, bias] = [rows.tensor()?, weight.tensor()?, bias.tensor()?.flatten()];
    let size = weight.known_size(1)? / 4;
    let batch = Batch::new(rows, lengths)?;
    let is_reverse = op.attr("is_reverse")?;
    let in_order = |rows: Val<'g>| if is_reverse { batch.reversed(rows) } else { Ok(rows) };
    let inputs = padded(in_order(rows + bias.slice(0, 0, 4 * size))?, batch)?;
    let [gate, candidate, squash] = LSTM_ACTIVATIONS.map(|name| activation(op, name));
    let [gate, candidate, squash] = [gate?, candidate?, squash?];
    let has_peepholes = op.attr("use_peepholes")?;

    let zeros = |dims: &[Dim<'g>]| g.fill(g.sizes(dims), rows.like(0));
    let widths = [weight.dim(0)?, size.into()];
    let entries = [
        state.optional()?.unwrap_or_else(|| zeros(&[batch.count, widths[0]])),
        cell.optional()?.unwrap_or_else(|| zeros(&[batch.count, widths[1]])),
        zeros(&[batch.count, 0.into(), widths[0]]),
        zeros(&[batch.count, 0.into(), widths[1]]),
    ];
    let last = g.repeat(Some(batch.longest().scalar(g)), None, &entries, |step, carried| {
        let sums = (inputs.gather(1, step) + carried[0].matmul(weight)).split(1, &[size.into(); 4]);
        let opening = |at: i64, cell: Val<'g>| {
            let sum = sums[at as usize];
            if has_peepholes { sum + cell * bias.slice(0, (at + 3) * size, (at + 4) * size) } else { sum }.apply(gate)
        };
        let cell = sums[0].apply(candidate) * opening(1, carried[1]) + carried[1] * opening(2, carried[1]);
        let cell = clipped(cell, cell_limit);
        let state = project(opening(3, cell) * cell.apply(squash))?;
        let appended = |all: Val<'g>, next: Val<'g>| g.concat(&[all, next.unsqueeze(&[1])], 1);
        Ok((None, vec![state, cell, appended(carried[2], state), appended(carried[3], cell)]))
    })?;
    last[2..].iter().map(|&steps| Ok(in_order(batch.packed(steps)?)?.into())).collect()
}

/// The weight's memory holds one matrix for the two gates, and then one for the candidate.
fn gru<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weight, bias, hidden, lengths] = lod_operands(op)?;
    let activations = vec![activation(op, "gate_activation")?, activation(op, "activation")?];
    ensure!(!activations.contains(&Identity), unsupported, "the identity is not converted as an activation");
    // Outside `origin_mode`, the update gate weighs the candidate and not the old state.
    let sign = if op.attr("origin_mode")? { 1.0 } else { -1.0 };
    ensure!(sign > 0.0 || activations[0] == Sigmoid, unsupported, "only sigmoid gates are converted");
    let gates = Gates::new(x.tensor()?, weight.tensor()?, lengths, vec![(0, sign), (1, 1.0), (2, 1.0)])?;
    let flat = weight.tensor()?.flatten();
    let size = gates.hidden;
    let matrices = [flat.slice(0, 0, 2 * size * size), flat.slice(0, 2 * size * size, i64::MAX)];
    let weight = op.g.concat(&matrices.map(|matrix| matrix.reshape(&[size, -1])), 1);
    gates.run(op, GRU, (weight, bias.optional()?.map(Val::flatten)), &[first_state(hidden)?], activations)
}

/// The first two rows of the transitions score each tag as the start and as the end.
fn crf_decoding<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [emissions, transitions, stated_lengths, lengths] = lod_operands(op)?;
    let emissions = emissions.tensor()?;
    let transitions = transitions.tensor()?;
    let ends = [0, 1].map(|row| transitions.pick(0, row));
    let decode = |emissions, lengths| best_paths(emissions, transitions.slice(0, 2, i64::MAX), lengths, Some(ends));
    let Some(stated_lengths) = stated_lengths.optional()? else {
        let batch = Batch::new(emissions, lengths)?;
        let [_, paths] = decode(padded(emissions, batch)?, batch.lengths)?;
        return Ok(if batch.is_even() { paths } else { batch.packed(paths)? }.reshape(&[-1, 1]));
    };
    let [_, paths] = decode(emissions, stated_lengths.flatten())?;
    let none = Dim::Known(0);
    let padded = paths.pad(&[none; 2], &[none, emissions.dim(1)? - paths.dim(1)?], op.g.int(0));
    Ok(padded.assume_shape([emissions.extent(0)?, emissions.extent(1)?]))
}

/// Drops the blanks, and each token that repeats the one before. Also gives how many each sequence keeps.
fn ctc_align<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [given, stated_lengths, lengths] = lod_operands(op)?;
    let g = op.g;
    let given = given.tensor()?;
    let none = Dim::Known(0);
    let blank: i64 = op.attr("blank")?;
    let filler = given.like(op.attr::<i64>("padding_value")?);
    let merges = op.attr("merge_repeated")?;
    let kept_among = |tokens: Val<'g>| {
        let is_token = !tokens.equal(blank);
        let before = tokens.pad(&[none, 1.into()], &[none; 2], tokens.like(-1)).slice(1, 0, -1);
        if merges { is_token.and(!tokens.equal(before)) } else { is_token }
    };
    let Some(stated_lengths) = stated_lengths.optional()? else {
        let tokens = Batch::new(given, lengths)?.padded(given.flatten(), blank as f64)?;
        let is_kept = kept_among(tokens);
        let rows = tokens.reshape(&[-1, 1]).gather(0, is_kept.flatten().apply(NonZero).squeeze(&[0]));
        return Ok([or_minus_one(rows)?, is_kept.cast(DType::I64).reduce(ReduceSum, &[1], false)]);
    };
    let steps = given.dim(1)?;
    let is_kept = kept_among(given).and(g.positions(steps).less(stated_lengths.cast(DType::I64).reshape(&[-1, 1])));
    let counts = is_kept.cast(DType::I64);
    // The others land in a spare column.
    let places = is_kept.select(counts.with(CumSum, g.int(1)) - 1, steps.scalar(g));
    let empty = g.fill(g.sizes(&[given.dim(0)?, steps + 1]), filler);
    let packed = g.node(ScatterElements, [empty, places, given]).axis(1).emit().slice(1, 0, -1);
    Ok([packed.assume_shape(given.shape()?), counts.reduce(ReduceSum, &[1], true).cast(given.dtype())])
}
