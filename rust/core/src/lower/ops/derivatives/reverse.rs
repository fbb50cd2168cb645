//! Reverse-mode differentiation of the nodes that a function builds.

use rustc_hash::FxHashMap;

use super::node_slopes::node_slope;
use crate::ir::{NodeRef, ValueId};
use crate::lower::prelude::*;

/// `None` stands for zeros, and for an operand that is left out.
pub type Gradients<'g> = Vec<Option<Val<'g>>>;

/// The gradient of each input of `function`, given that of each of its results.
pub fn pull_back<'g>(
    g: &'g Graph,
    inputs: &[Option<Val<'g>>],
    seeds: &[Option<Val<'g>>],
    function: impl FnOnce(&[Option<Val<'g>>]) -> Result<Gradients<'g>>,
) -> Result<Gradients<'g>> {
    // Nothing folds through these copies, and two inputs that are one value stay apart.
    let copy = |input: Val<'g>| g.node(Identity, [input]).typed([input.ty()]).emit();
    let copies: Vec<_> = inputs.iter().map(|input| input.map(copy)).collect();
    let (nodes, results) = g.capture(|| function(&copies));
    let block = crate::ir::Block { nodes, ..Default::default() };
    g.inline(&block);

    let originals = copies.iter().zip(inputs).filter_map(|(copy, input)| Some(((*copy)?.id(), (*input)?)));
    let mut tape = Tape { originals: originals.collect(), gradients: FxHashMap::default() };
    let nodes = tape.nodes_on_path(g, &block);
    for (result, seed) in results?.into_iter().zip(seeds) {
        if let Some((result, seed)) = result.zip(*seed) {
            tape.add(result, seed);
        }
    }
    for node in nodes.iter().rev() {
        tape.step_back(node)?;
    }
    Ok(copies.iter().map(|copy| tape.gradients.get(&(*copy)?.id()).copied()).collect())
}

const PLAIN_FORM: usize = 1;

struct Tape<'g> {
    /// Each value that depends on an input, with what formulas read in its place: for a copy, the input itself.
    originals: FxHashMap<ValueId, Val<'g>>,
    gradients: FxHashMap<ValueId, Val<'g>>,
}

impl<'g> Tape<'g> {
    fn nodes_on_path(&mut self, g: &'g Graph, block: &crate::ir::Block) -> Vec<NodeRef<'g>> {
        let mut nodes = Vec::new();
        for node in block.nodes.iter().filter_map(|&id| g.val(*g.node_at(id).outputs.first()?).producer()) {
            let is_constant = matches!(node.op, Floor | Ceil | Round | Sign) || !node.result().dtype().is_float();
            let reads_input = !node.blocks.is_empty() || node.operands().any(|operand| self.is_on_path(operand));
            if reads_input && !is_constant {
                self.originals.extend(node.results().into_iter().map(|result| (result.id(), result)));
                nodes.push(node);
            }
        }
        nodes
    }

    fn is_on_path(&self, val: Val) -> bool {
        self.originals.contains_key(&val.id())
    }

    fn add(&mut self, val: Val<'g>, gradient: Val<'g>) {
        self.gradients.entry(val.id()).and_modify(|sum| *sum = *sum + gradient).or_insert(gradient);
    }

    fn step_back(&mut self, node: &NodeRef<'g>) -> Result<()> {
        let gradients: Gradients = node.outputs.iter().map(|id| self.gradients.get(id).copied()).collect();
        if gradients.iter().all(Option::is_none) {
            return Ok(());
        }
        ensure!(node.blocks.is_empty(), unsupported, "the derivative of this use of the op is not converted");
        let gradient = match node.view::<Split>() {
            Some(split) => {
                let pieces = gradients.iter().zip(node.results());
                let pieces = pieces.map(|(gradient, piece)| gradient.unwrap_or_else(|| zeros_like(piece)));
                node.g.concat(&pieces.collect::<Vec<_>>(), split.axis())
            }
            None => gradients[0].ok_or_else(|| no_derivative(node))?,
        };
        let original = |operand: Val<'g>| self.originals.get(&operand.id()).copied().unwrap_or(operand);
        let operands: Vec<_> = node.operands().map(original).collect();
        for (position, operand) in node.operands().enumerate() {
            // Both forms of a guarded op have the plain one's derivative.
            if self.is_on_path(operand) && (node.op != Guard || position == PLAIN_FORM) {
                self.add(operand, operand_gradient(node, &operands, position, gradient)?);
            }
        }
        Ok(())
    }
}

fn no_derivative(node: &NodeRef) -> Problem {
    Problem::unsupported(format!("the derivative of this use of the op is not converted: it needs that of {}", node.op))
}

pub fn zeros_like(x: Val) -> Val {
    x.graph().fill(x.shape_tensor(), x.like(0))
}

fn operand_gradient<'g>(
    node: &NodeRef<'g>,
    operands: &[Val<'g>],
    position: usize,
    gradient: Val<'g>,
) -> Result<Val<'g>> {
    let g = node.g;
    let x = operands[position];
    let missing = || no_derivative(node);
    Ok(match (node.op, position) {
        (Identity | Split, 0) | (Guard, _) => gradient,
        (Cast, 0) => gradient.cast(x.dtype()),
        (Neg, 0) => -gradient,
        (Add | Sum, _) | (Sub | Expand, 0) => sum_to(gradient, x)?,
        (Sub, 1) => -sum_to(gradient, x)?,
        (Mul, _) => sum_to(gradient * operands[1 - position], x)?,
        (Div, 0) => sum_to(gradient / operands[1], x)?,
        (Div, 1) => -sum_to(gradient * node.result() / x, x)?,
        (Pow, 0) => sum_to(gradient * power_slope(x, operands[1]), x)?,
        (Where, 1) => sum_to(operands[0].select(gradient, 0.0), x)?,
        (Where, 2) => sum_to(operands[0].select(x.like(0.0), gradient), x)?,
        (MatMul, _) => product_gradient(operands[0], operands[1], position, gradient)?,
        (Einsum, _) => {
            einsum_gradient(&node.view::<Einsum>().ok_or_else(missing)?.equation(), operands, position, gradient)?
        }
        (Reshape | Flatten | Squeeze | Unsqueeze, 0) => reshaped(gradient, &x.dims()?),
        (Transpose, 0) => {
            let [_, back] = to_front(&node.view::<Transpose>().ok_or_else(missing)?.perm(), x.rank()?);
            gradient.transpose(&back)
        }
        (ReduceSum, 0) => spread(gradient, x, &operands[1].as_ints().ok_or_else(missing)?)?,
        (CumSum, 0) => {
            let reverses = node.view::<CumSum>().ok_or_else(missing)?.reverse();
            node.rebuild_on(gradient).reverse(!reverses).emit()
        }
        (Trilu, 0) => node.rebuild_on(gradient).emit(),
        (Concat, _) => {
            let axis = node.view::<Concat>().ok_or_else(missing)?.axis();
            let start = operands[..position]
                .iter()
                .try_fold(Dim::Known(0), |sum, part| part.dim(axis).map(|size| sum + size))?;
            gradient.slice(axis, start, start + x.dim(axis)?).assume_shape(x.shape()?)
        }
        (Pad, 0) if node.view::<Pad>().is_some_and(|pad| pad.mode() == Mode::Constant) => {
            g.node(Pad, [gradient, -operands[1]]).mode(Mode::Constant).emit().assume_shape(x.shape()?)
        }
        (Slice, 0) if operands.len() == 4 => slice_gradient(operands, gradient)?,
        (Gather, 0) if operands[1].rank()? == 0 => {
            let axis = x.axis(node.view::<Gather>().ok_or_else(missing)?.axis())? as i64;
            placed(gradient.unsqueeze(&[axis]), x, &[axis], &[operands[1].into()])?
        }
        (Tile, 0) => {
            let pairs = operands[1].elements()?.into_iter().zip(x.dims()?).flat_map(<[Dim; 2]>::from);
            let copies: Vec<_> = (0..2 * x.rank()? as i64).step_by(2).collect();
            gradient.reshape_to(&pairs.collect::<Vec<_>>()).reduce(ReduceSum, &copies, false)
        }
        (Slice | Gather | GatherElements | GatherND | Pad | DepthToSpace | SpaceToDepth, 0) => {
            let sources = node.rebuild_on(element_numbers(x)?).emit().flatten();
            reshaped(zeros_like(x.flatten()).add_slices(0, sources, gradient.flatten())?, &x.dims()?)
        }
        (ScatterElements | ScatterND, 0 | 2) => {
            let scatter = node.view::<Scatter>().ok_or_else(missing)?;
            match (scatter.reduction(), position) {
                (Some(Reduction::Add), 0) => gradient,
                (None, 0) => node.rebuild([gradient, operands[1], zeros_like(operands[2])]).emit(),
                (None | Some(Reduction::Add), _) if node.op == ScatterND => gradient.with(GatherND, operands[1]),
                (None | Some(Reduction::Add), _) => {
                    g.node(GatherElements, [gradient, operands[1]]).axis(scatter.axis().unwrap_or(0)).emit()
                }
                _ => return Err(missing()),
            }
        }
        _ => gradient * node_slope(node.op, x, node.result()).ok_or_else(missing)?,
    })
}

/// In the shape of `x`, each element's position in the flat tensor.
fn element_numbers(x: Val) -> Result<Val> {
    Ok(x.graph().positions(Dim::product(&x.dims()?)).reshape_to(&x.dims()?))
}

/// An exponent of 0 gives 0, also at a base of 0.
pub fn power_slope<'g>(base: Val<'g>, exponent: Val<'g>) -> Val<'g> {
    let exponent = exponent.cast(base.dtype());
    exponent * base.with(Pow, exponent.equal(0.0).select(exponent, exponent - 1.0))
}

/// Undoes broadcasting: sums over the axes along which `like` was repeated.
pub fn sum_to<'g>(gradient: Val<'g>, like: Val<'g>) -> Result<Val<'g>> {
    let added = gradient.rank()?.saturating_sub(like.rank()?) as i64;
    let mut sum = gradient.reduce(ReduceSum, &Vec::from_iter(0..added), false);
    ensure!(sum.rank()? == like.rank()?, shape, "a gradient has fewer axes than its operand");
    for (axis, &size) in like.shape()?.iter().enumerate() {
        let at = axis as i64;
        if size == sum.extent(at)? || size.known() > Some(1) {
            continue;
        }
        if size == Extent::Known(1) {
            sum = sum.reduce(ReduceSum, &[at], true);
            continue;
        }
        // An unknown size is either the gradient's own or 1.
        let copies = sum.dim(at)? / like.dim(at)?.max(1);
        sum = sum.reshape_to(&spliced(&sum.dims()?, axis, &[copies, like.dim(at)?])).reduce(ReduceSum, &[at], false);
    }
    Ok(sum)
}

/// The result of a reduction of `x` with its axes kept, whether it has them or not.
pub fn with_axes_kept<'g>(reduced: Val<'g>, x: Val<'g>, axes: &[i64]) -> Result<Val<'g>> {
    Ok(if reduced.rank()? == x.rank()? { reduced } else { reduced.unsqueeze(axes) })
}

/// Repeats the result of a reduction of `x` over those axes.
pub fn spread<'g>(reduced: Val<'g>, x: Val<'g>, axes: &[i64]) -> Result<Val<'g>> {
    expanded(with_axes_kept(reduced, x, axes)?, &x.dims()?)
}

/// A vector on the left is a row, and on the right a column.
fn product_gradient<'g>(left: Val<'g>, right: Val<'g>, position: usize, mut gradient: Val<'g>) -> Result<Val<'g>> {
    let mut matrices = [left, right];
    if right.rank()? == 1 {
        matrices[1] = right.unsqueeze(&[1]);
        gradient = gradient.unsqueeze(&[gradient.rank()? as i64]);
    }
    if left.rank()? == 1 {
        matrices[0] = left.unsqueeze(&[0]);
        gradient = gradient.unsqueeze(&[gradient.axis(-1)? as i64]);
    }
    let other = matrices[1 - position].swap_axes(-1, -2)?;
    let product = if position == 0 { gradient.matmul(other) } else { other.matmul(gradient) };
    // The matrices' own axes never broadcast, whatever is known of their sizes.
    let mut shape = product.shape()?.to_vec();
    let first = product.axis(-2)?;
    shape[first..].copy_from_slice(&[matrices[position].extent(-2)?, matrices[position].extent(-1)?]);
    let sum = sum_to(product.assume_shape(shape), matrices[position])?;
    Ok(if [left, right][position].rank()? == 1 { sum.squeeze(&[position as i64]) } else { sum })
}

/// The operand's term and the result's change places.
fn einsum_gradient<'g>(equation: &str, operands: &[Val<'g>], position: usize, gradient: Val<'g>) -> Result<Val<'g>> {
    let x = operands[position];
    let (terms, result) = equation.split_once("->").unwrap_or((equation, ""));
    let mut terms: Vec<_> = terms.split(',').collect();
    let term = std::mem::replace(&mut terms[position], result);
    let has_diagonal = term.chars().any(|letter| term.matches(letter).count() > 1);
    ensure!(!has_diagonal, unsupported, "the derivative of a diagonal in `einsum` is not converted");
    let terms = terms.join(",");
    let (kept, summed): (Vec<_>, Vec<_>) = (0..).zip(term.chars()).partition(|(_, letter)| terms.contains(*letter));
    let mut factors = operands.to_vec();
    factors[position] = gradient;
    let letters: String = kept.iter().map(|&(_, letter)| letter).collect();
    let sizes = kept.iter().map(|&(axis, _)| x.extent(axis)).collect::<Result<Vec<_>>>()?;
    let node = x.graph().node(Einsum, factors).equation(format!("{terms}->{letters}"));
    let product = node.typed([Type::tensor(x.dtype(), sizes)]).emit();
    expanded(product.unsqueeze(&Vec::from_iter(summed.iter().map(|&(axis, _)| axis))), &x.dims()?)
}

fn slice_gradient<'g>(operands: &[Val<'g>], gradient: Val<'g>) -> Result<Val<'g>> {
    let axes = operands[3].as_ints().ok_or_else(|| Problem::unsupported("the axes of a slice are not known"))?;
    placed(gradient, operands[0], &axes, &operands[1].elements()?)
}

/// Zeros in the shape of `whole`, with `part` from these positions on. A negative one counts from the end.
fn placed<'g>(part: Val<'g>, whole: Val<'g>, axes: &[i64], starts: &[Dim<'g>]) -> Result<Val<'g>> {
    let g = whole.graph();
    let mut before = vec![Dim::Known(0); whole.rank()?];
    let mut after = before.clone();
    for (&axis, &start) in axes.iter().zip(starts) {
        let size = whole.dim(axis)?;
        let from_front = if is_size(start) { start } else { start.vector(g).from_front(size.vector(g)).into() };
        let at = whole.axis(axis)?;
        before[at] = from_front.max(0).min(size);
        after[at] = size - before[at] - part.dim(axis)?;
    }
    Ok(part.pad(&before, &after, part.like(0)).assume_shape(whole.shape()?))
}
