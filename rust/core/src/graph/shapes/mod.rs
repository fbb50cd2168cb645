//! The type and shape of each node's results, by ONNX's rules. Paddle's recorded dims can be false, and are not used.

mod layout;
mod products;
mod selection;
mod windows;

use std::cell::RefMut;

use super::{Attrs, Extent, Graph, Node, Shape, Symbols, Type, Val};
use crate::limits;
use crate::problem::{Code, Problem, Result, ensure};
use crate::tensor::{DType, Tensor};

/// An axis or index that may count from the back, counted from the front.
pub fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&from_front), shape, "axis {axis} is out of range for rank {rank}");
    Ok(from_front as usize)
}

pub fn check_type(g: &Graph, ty: &Type) -> Result<()> {
    let Some(shape) = &ty.shape else { return Ok(()) };
    limits::within(shape.len(), limits::RANK, "a tensor's rank")?;
    let mut symbols = g.symbols();
    let mut elements = 1i64;
    for &extent in shape.iter() {
        symbols.declare_size(extent);
        ensure!(symbols.is_size(extent), shape, "the result would have the shape {}", symbols.describe(shape));
        elements = elements.saturating_mul(extent.known().unwrap_or(1).max(1));
    }
    limits::within(elements, limits::ELEMENTS, "the number of elements in a tensor").map(drop)
}

pub fn check_elements(tensor: &Tensor) -> Result<()> {
    limits::within(tensor.shape().len(), limits::RANK, "a constant's rank")?;
    let (count, shape) = (tensor.len(), tensor.shape());
    let elements = shape.iter().fold(1usize, |product, &size| product.saturating_mul(size.max(1)));
    limits::within(elements, limits::ELEMENTS, "the number of elements in a constant")?;
    ensure!(count == shape.iter().product::<usize>(), attribute, "{count} values do not fill the shape {shape:?}");
    Ok(())
}

/// A node whose results are being inferred.
struct Rule<'g> {
    g: &'g Graph,
    node: &'g Node,
    attrs: &'g Attrs,
}

/// `None` where the rank is unknown.
type Inferred = Result<Option<Vec<Extent>>>;

/// Unwraps what a rule needs in order to know the rank.
macro_rules! ranked {
    ($needed:expr) => {
        match $needed {
            Some(known) => known,
            None => return Ok(None),
        }
    };
}
use ranked;

pub fn infer(g: &Graph, node: &Node) -> Result<Vec<Type>> {
    let rule = Rule { g, node, attrs: &node.attrs };
    let typed =
        |dtype: DType, shape: Option<Vec<Extent>>| Type { dtype, shape: shape.map(Shape::from), is_sequence: false };
    let one = |dtype: DType, shape: Inferred| Ok(vec![typed(dtype, shape?)]);
    let stated = |name: &str| node.attrs.needed(name, Attrs::dtype);
    match &*node.op {
        "RandomNormal" | "RandomUniform" => {
            let shape = node.attrs.needed("shape", Attrs::ints)?;
            return one(stated("dtype")?, Ok(Some(shape.iter().map(|&size| Extent::Known(size)).collect())));
        }
        "SequenceEmpty" => return Ok(vec![Type::sequence(stated("dtype")?)]),
        _ => {}
    }
    let x = rule.arg(0)?;
    let own = x.dtype();
    let same = |dtype: DType| Ok(vec![x.ty().with_dtype(dtype)]);
    let with_indices = |shape: Inferred| shape.map(|shape| vec![typed(own, shape.clone()), typed(DType::I64, shape)]);
    match &*node.op {
        "Abs" | "Acos" | "Acosh" | "Asin" | "Asinh" | "Atan" | "Atanh" | "BitwiseNot" | "Ceil" | "Celu" | "Cos"
        | "Cosh" | "Elu" | "Erf" | "Exp" | "Floor" | "Gelu" | "HardSigmoid" | "HardSwish" | "Identity"
        | "LeakyRelu" | "Log" | "Mish" | "Neg" | "Not" | "Reciprocal" | "Relu" | "Round" | "Selu" | "Shrink"
        | "Sigmoid" | "Sign" | "Sin" | "Sinh" | "Softplus" | "Softsign" | "Sqrt" | "Tan" | "Tanh"
        | "ThresholdedRelu" | "CumSum" | "Trilu" | "ReverseSequence" | "LRN" | "LpNormalization"
        | "ScatterElements" | "ScatterND" | "SequenceInsert" | "SequenceErase" => same(own),
        "Softmax" | "LogSoftmax" | "Hardmax" => rule.axis_of(x).and_then(|_| same(own)),
        "Clip" => rule.common_dtype(0).and_then(same),
        "PRelu" | "LayerNormalization" => rule.broadcast_inputs().and_then(|_| same(rule.common_dtype(0)?)),
        "BatchNormalization" | "InstanceNormalization" => windows::check_channels(&rule).and_then(|()| same(own)),
        "IsNaN" | "IsInf" => same(DType::Bool),
        "Cast" => same(stated("to")?),
        "RandomNormalLike" | "RandomUniformLike" | "EyeLike" => same(node.attrs.dtype("dtype").unwrap_or(own)),
        "QuantizeLinear" => same(rule.optional(2).map_or(DType::U8, Val::dtype)),
        "DequantizeLinear" => same(rule.arg(1)?.dtype()),
        "Add" | "Sub" | "Mul" | "Div" | "Mod" | "Min" | "Max" | "Sum" | "And" | "Or" | "Xor" | "BitwiseAnd"
        | "BitwiseOr" | "BitwiseXor" | "BitShift" => one(rule.common_dtype(0)?, rule.broadcast_inputs()),
        "Pow" => one(own, rule.broadcast_inputs()),
        "Equal" | "Less" | "Greater" | "LessOrEqual" | "GreaterOrEqual" => {
            rule.common_dtype(0).and_then(|_| one(DType::Bool, rule.broadcast_inputs()))
        }
        "Where" => {
            ensure!(own == DType::Bool, operand, "a condition is {own}, not bool");
            one(rule.common_dtype(1)?, rule.broadcast_inputs())
        }

        "Shape" => one(DType::I64, Ok(Some(vec![rule.rank_extent(x)]))),
        "Size" | "SequenceLength" => one(DType::I64, Ok(Some(Vec::new()))),
        "ConstantOfShape" => one(node.attrs.needed("value", Attrs::tensor)?.dtype(), Ok(rule.sizes(x))),
        "Range" => one(rule.common_dtype(0)?, layout::range(&rule)),
        "Reshape" => one(own, layout::reshape(&rule)),
        "Flatten" => one(own, layout::flatten(&rule)),
        "Squeeze" => one(own, layout::squeeze(&rule)),
        "Unsqueeze" => one(own, layout::unsqueeze(&rule)),
        "Transpose" => one(own, layout::transpose(&rule)),
        "Concat" => one(rule.common_dtype(0)?, layout::concat(&rule)),
        "Split" => Ok(layout::split(&rule)?.into_iter().map(|shape| typed(own, shape)).collect()),
        "Expand" => one(own, layout::expand(&rule)),
        "Tile" => one(own, layout::tile(&rule)),
        "Pad" => one(own, layout::pad(&rule)),
        "DepthToSpace" | "SpaceToDepth" => one(own, layout::blocks(&rule)),

        "Slice" => one(own, selection::slice(&rule)),
        "Gather" => one(own, selection::gather(&rule)),
        "GatherElements" => one(own, Ok(rule.shape(1)?)),
        "GatherND" => one(own, selection::gather_nd(&rule)),
        "Compress" => one(own, selection::compress(&rule)),
        "NonZero" => one(DType::I64, Ok(Some(vec![rule.rank_extent(x), g.fresh_size()]))),
        "NonMaxSuppression" => one(DType::I64, Ok(Some(vec![g.fresh_size(), Extent::Known(3)]))),
        "TopK" => with_indices(selection::top_k(&rule)),
        "ArgMax" | "ArgMin" => {
            one(DType::I64, selection::reduce(&rule, Some(vec![node.attrs.needed("axis", Attrs::int)?])))
        }
        "ReduceSum" | "ReduceMean" | "ReduceProd" | "ReduceMax" | "ReduceMin" | "ReduceL1" | "ReduceL2"
        | "ReduceLogSumExp" | "ReduceSumSquare" => one(own, selection::reduce(&rule, rule.arg(1)?.as_ints())),

        "MatMul" => one(rule.common_dtype(0)?, products::matmul(&rule)),
        "Gemm" => one(rule.common_dtype(0)?, products::gemm(&rule)),

        "Conv" => one(rule.common_dtype(0)?, windows::conv(&rule)),
        "ConvTranspose" => one(rule.common_dtype(0)?, windows::conv_transpose(&rule)),
        "MaxPool" => with_indices(windows::pool(&rule)),
        "AveragePool" | "LpPool" => one(own, windows::pool(&rule)),
        "GlobalAveragePool" | "GlobalMaxPool" => one(own, windows::global_pool(&rule)),
        "Resize" => one(own, windows::resize(&rule)),
        "GridSample" => one(own, windows::grid_sample(&rule)),

        "SequenceConstruct" => Ok(vec![Type::sequence(rule.common_dtype(0)?)]),
        "SequenceAt" | "ConcatFromSequence" => one(own, Ok(None)),
        op => Err(Problem::new(Code::Internal, format!("{op} has no shape rule, and its node states no types"))),
    }
}

impl<'g> Rule<'g> {
    fn optional(&self, position: usize) -> Option<Val<'g>> {
        self.node.input(position).map(|id| self.g.val(id))
    }

    fn arg(&self, position: usize) -> Result<Val<'g>> {
        self.optional(position).ok_or_else(|| Problem::operand(format!("{} lacks input {position}", self.node.op)))
    }

    fn args(&self) -> impl Iterator<Item = Val<'g>> {
        self.node.inputs.iter().flatten().map(|&id| self.g.val(id))
    }

    fn shape(&self, position: usize) -> Inferred {
        Ok(self.arg(position)?.ty().shape.map(|shape| shape.to_vec()))
    }

    fn symbols(&self) -> RefMut<'g, Symbols> {
        self.g.symbols()
    }

    fn describe(&self, shape: &[Extent]) -> String {
        self.symbols().describe(shape)
    }

    fn fresh(&self, rank: usize) -> Vec<Extent> {
        (0..rank).map(|_| self.g.fresh_size()).collect()
    }

    fn rank_extent(&self, val: Val) -> Extent {
        val.rank().map_or_else(|_| self.g.fresh_size(), |rank| Extent::Known(rank as i64))
    }

    /// The elements of a tensor that holds sizes.
    fn sizes(&self, val: Val) -> Option<Vec<Extent>> {
        val.contents().map(|contents| contents.to_vec())
    }

    /// The `axis` attribute, if the rank is known.
    fn axis_of(&self, val: Val) -> Result<Option<usize>> {
        let axis = self.attrs.needed("axis", Attrs::int)?;
        val.rank().ok().map(|rank| normalize_axis(axis, rank)).transpose()
    }

    /// The one type of the inputs from `first` on.
    fn common_dtype(&self, first: usize) -> Result<DType> {
        let dtype = self.arg(first)?.dtype();
        match self.args().skip(first).find(|arg| arg.dtype() != dtype) {
            Some(other) => Err(Problem::operand(format!("operands of {dtype} and {} do not mix", other.dtype()))),
            None => Ok(dtype),
        }
    }

    /// The size that two sizes which must be equal have; `None` if they cannot be equal.
    fn unify(&self, a: Extent, b: Extent) -> Option<Extent> {
        let is_freed_batch = |extent| self.symbols().is_freed_batch(extent);
        match (a, b) {
            _ if a == b => Some(a),
            // A batch that was fixed must now take any size.
            _ if is_freed_batch(a) || is_freed_batch(b) => None,
            (Extent::Known(_), Extent::Known(_)) => None,
            _ => Some(a.min(b)),
        }
    }

    fn broadcast(&self, a: &[Extent], b: &[Extent]) -> Result<Vec<Extent>> {
        let rank = a.len().max(b.len());
        let at = |shape: &[Extent], axis: usize| {
            (axis + shape.len()).checked_sub(rank).map_or(Extent::Known(1), |own| shape[own])
        };
        let one = |axis| match (at(a, axis), at(b, axis)) {
            (Extent::Known(1), size) | (size, Extent::Known(1)) => Some(size),
            (a @ Extent::Unknown(_), b @ Extent::Unknown(_)) if a != b => {
                self.unify(a, b).map(|_| self.symbols().opaque("broadcast", a.min(b), a.max(b)))
            }
            (a, b) => self.unify(a, b),
        };
        let mismatch =
            || Problem::shape(format!("the shapes {} and {} do not broadcast", self.describe(a), self.describe(b)));
        (0..rank).map(one).collect::<Option<_>>().ok_or_else(mismatch)
    }

    fn broadcast_inputs(&self) -> Inferred {
        let mut shape = Vec::new();
        for arg in self.args() {
            shape = self.broadcast(&shape, &ranked!(arg.ty().shape))?;
        }
        Ok(Some(shape))
    }
}
