//! Writes the head of a text detector, two transposed convolutions whose windows do not overlap, as plain convolutions.

use crate::legalize::Runtime;
use crate::precision::Precision;
use crate::rewrite::prelude::*;

/// The second filter becomes block-diagonal, and its zeros are free only while its results fill no more than this.
const MOST_RESULTS: i64 = 32;
const MOST_CHANNELS: i64 = 128;

/// A transposed convolution that spreads each position over a square of its own.
struct Spread<'g> {
    conv: Convolution<'g>,
    inputs: i64,
    outputs: i64,
    side: i64,
}

impl<'g> Spread<'g> {
    fn of(conv: Convolution<'g>) -> Option<Self> {
        let &[inputs, outputs, side, width] = &conv.weight().fixed_shape()?[..] else { return None };
        let [inputs, outputs, side, width] = [inputs, outputs, side, width].map(|size| size as i64);
        let all_are = |sizes: Option<Vec<i64>>, wanted| sizes.into_iter().flatten().all(|size| size == wanted);
        let tiles = side == width && conv.strides() == [side; 2] && conv.pads()? == [0; 4] && conv.group() == 1;
        let is_plain = conv.op == ConvTranspose && all_are(conv.dilations(), 1) && all_are(conv.output_padding(), 0);
        let is_stored = conv.operands().skip(1).all(|operand| operand.is_stored() && operand.dtype() == DType::F32);
        (tiles && is_plain && is_stored && side > 1).then_some(Spread { conv, inputs, outputs, side })
    }

    /// As `[row, column, output, input]`.
    fn filter(&self) -> Val<'g> {
        self.conv.weight().transpose(&[2, 3, 1, 0])
    }

    /// Gives each of a square's `cells` its own run of channels.
    fn pointwise(&self, x: Val<'g>, filter: Val<'g>, cells: i64) -> Val<'g> {
        let g = x.graph();
        let bias = self.conv.bias().map(|bias| bias.expand(g.ints(&[cells, self.outputs])).flatten());
        let inputs = [Some(x), Some(filter.reshape(&[cells * self.outputs, -1, 1, 1])), bias];
        g.node(Conv, inputs).kernel_shape([1, 1]).strides([1, 1]).pads([0; 4]).emit()
    }
}

/// Writes two transposed convolutions as pointwise ones and a `DepthToSpace`.
pub fn upsample_once<'g>(last: Convolution<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.precision != Precision::Float16, "the blocked layout is for float32")?;
    let relu = last.x().made_by::<Relu>().filter(|relu| relu.result().uses() == 1 && relu.x().uses() == 1);
    let both = relu.and_then(|relu| Spread::of(relu.x().made_by()?)).zip(Spread::of(last));
    let (first, second) = both.ok_or(Skip("not two transposed convolutions without overlap round a Relu"))?;
    let outer = first.side;
    let inner = second.side;
    let side = first.side * second.side;
    let is_narrow = side * side * second.outputs <= MOST_RESULTS && first.inputs.max(second.inputs) <= MOST_CHANNELS;
    require(is_narrow, "there are too many channels")?;
    plan(move || {
        let g = first.conv.g;
        let cells = outer * outer;
        let hidden = first.pointwise(first.conv.x(), first.filter(), cells).apply(Relu);
        let is_on_diagonal = |at: usize| f64::from(at as i64 / cells == at as i64 % cells);
        let diagonal = g.generate(DType::F32, &[outer, 1, outer, 1, cells, 1], is_on_diagonal);
        let filter = second.filter().reshape(&[1, inner, 1, -1, 1, second.inputs]) * diagonal;
        Ok(g.node(DepthToSpace, [second.pointwise(hidden, filter, side * side)]).blocksize(side).emit())
    })
}
