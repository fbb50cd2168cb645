//! Recurrent layers, and the mask of a batch of sequences.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "rnn" => rnn, "float64, and dropout between layers in training mode, are refused";
    "sequence_mask" => sequence_mask;
};

#[derive(Clone, Copy)]
struct Cell {
    node: OpType,
    /// For each of ONNX's gates, its position among Paddle's.
    gates: &'static [i64],
    states: usize,
    activation: Option<OpType>,
}

const CELLS: &[(&str, Cell)] = &[
    (LSTM.name(), Cell { node: LSTM, gates: &[0, 3, 1, 2], states: 2, activation: None }),
    (GRU.name(), Cell { node: GRU, gates: &[1, 0, 2], states: 1, activation: None }),
    ("RNN_TANH", Cell { node: RNN, gates: &[0], states: 1, activation: Some(Tanh) }),
    ("RNN_RELU", Cell { node: RNN, gates: &[0], states: 1, activation: Some(Relu) }),
];

/// What the layers of a stack share.
struct Stack<'g> {
    cell: Cell,
    hidden: i64,
    directions: usize,
    lengths: Option<Val<'g>>,
}

fn rnn<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    op.ignore(&["input_size", "seed"]);
    let [x, states, weights, lengths, _] = op.operands()?;
    let mut x = x.tensor()?;
    let states = states.list()?;
    let weights = weights.list()?;
    ensure!(x.rank().unwrap_or(3) == 3, shape, "the input is not a batch of sequences of vectors");
    let stack = Stack {
        cell: op.choice("mode", CELLS)?,
        hidden: limits::within(op.attr::<i64>("hidden_size")?, limits::WINDOW, "`hidden_size`")? as i64,
        directions: if op.attr("is_bidirec")? { 2 } else { 1 },
        lengths: lengths.optional()?.map(|lengths| lengths.cast(DType::I32)),
    };
    let layers = limits::within(op.attr::<i64>("num_layers")?, limits::PIECES, "`num_layers`")?;
    let drops = (op.attr::<f64>("dropout_prob")? != 0.0) & !op.attr::<bool>("is_test")?;
    ensure!(!drops || layers == 1, unsupported, "the layer was saved in training mode, with random dropout");
    let per_layer = 2 * stack.directions;
    let given = weights.len();
    ensure!(layers > 0 && given == 2 * layers * per_layer, operand, "{given} weights do not suit {layers} layers");
    ensure!(states.len() == stack.cell.states, operand, "{} states do not suit the cell", states.len());

    // Paddle lists the matrices of all layers, then their biases.
    let (matrices, biases) = weights.split_at(given / 2);
    let mut finals = vec![Vec::new(); states.len()];
    for (layer, (matrices, biases)) in matrices.chunks(per_layer).zip(biases.chunks(per_layer)).enumerate() {
        let [first, end] = [layer, layer + 1].map(|layer| (layer * stack.directions) as i64);
        let of_layer = |&state: &Val<'g>| (!is_zeros(state)).then(|| state.slice(0, first, end));
        let (output, last) = stack.layer(x, matrices, biases, &states.iter().map(of_layer).collect::<Vec<_>>())?;
        finals.iter_mut().zip(last).for_each(|(all, state)| all.push(state));
        x = output;
    }
    let finals: Vec<_> = finals.iter().map(|all| op.g.concat(all, 0)).collect();
    Ok(vec![x.into(), Item::Absent, finals.into()])
}

/// Zeros are ONNX's own initial state, and need no input.
fn is_zeros(state: Val) -> bool {
    let filled = state.made_by::<ConstantOfShape>().and_then(|node| node.value());
    filled.or_else(|| state.as_constant()).is_some_and(|values| values.floats().all(|value| value == 0.0))
}

impl<'g> Stack<'g> {
    /// The output and the final states. Each direction has two matrices and two biases: the input's and the state's.
    fn layer(
        &self,
        x: Val<'g>,
        matrices: &[Val<'g>],
        biases: &[Val<'g>],
        states: &[Option<Val<'g>>],
    ) -> Result<(Val<'g>, Vec<Val<'g>>)> {
        let g = x.graph();
        let directions = self.directions as i64;
        let rows = self.hidden * self.cell.gates.len() as i64;
        let matrix =
            |first| self.in_gate_order(matrices.iter().skip(first).step_by(2)).reshape(&[directions, rows, -1]);
        let bias = self.in_gate_order(biases.iter()).reshape(&[directions, 2 * rows]);
        let inputs = [Some(x), Some(matrix(0)), Some(matrix(1)), Some(bias), self.lengths];

        let state_shape = [Extent::Known(directions), x.extent(1)?, Extent::Known(self.hidden)];
        let mut types = vec![Type::tensor(x.dtype(), [&[x.extent(0)?], &state_shape[..]].concat())];
        types.resize(1 + states.len(), Type::tensor(x.dtype(), state_shape));
        let node = g.node(self.cell.node, inputs.iter().chain(states).copied()).attrs(&self.attributes());
        let results = node.typed(types).emit_all(1 + states.len());

        let output = match directions {
            1 => results[0].squeeze(&[1]),
            _ => results[0].transpose(&[0, 2, 1, 3]).reshape(&[0, 0, 2 * self.hidden]),
        };
        // Paddle leaves the state of an empty sequence as it was, and ONNX does not say what it is.
        let kept = |(&last, &first): (&Val<'g>, &Option<Val<'g>>)| match self.lengths {
            Some(lengths) => lengths.greater(0).unsqueeze(&[1]).select(last, first.unwrap_or_else(|| x.like(0))),
            None => last,
        };
        Ok((output, results[1..].iter().zip(states).map(kept).collect()))
    }

    /// Joins weights along their leading axis, so that they stay on disk however large they are.
    fn in_gate_order<'a>(&self, weights: impl Iterator<Item = &'a Val<'g>>) -> Val<'g>
    where
        'g: 'a,
    {
        let gate = |weight: Val<'g>, at: i64| weight.slice(0, at * self.hidden, (at + 1) * self.hidden);
        let parts: Vec<_> =
            weights.flat_map(|&weight| self.cell.gates.iter().map(move |&at| gate(weight, at))).collect();
        parts[0].graph().concat(&parts, 0)
    }

    fn attributes(&self) -> Attrs {
        let direction = if self.directions == 2 { Direction::Bidirectional } else { Direction::Forward };
        let attrs = Attrs::default().hidden_size(self.hidden).direction(direction);
        match self.cell.activation {
            Some(activation) => attrs.activations(vec![activation.name(); self.directions]),
            None if self.cell.node == GRU => attrs.linear_before_reset(true),
            None => attrs,
        }
    }
}

fn sequence_mask<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let g = op.g;
    let [lengths, width] = op.tensors()?;
    // The added 0 gives an empty batch a longest length.
    let longest = || g.concat(&[lengths.flatten().cast(DType::I64), g.ints(&[0])], 0).reduce(ReduceMax, &[0], true);
    let width = match Dim::from(width) {
        Dim::Known(..0) => longest().into(),
        Dim::Computed(width) => width.less(0).select(longest(), width).into(),
        width => width,
    };
    Ok(g.positions(width).cast(lengths.dtype()).less(lengths.unsqueeze(&[-1])).cast(op.attr("out_dtype")?))
}
