//! A handle on a value, with arithmetic, so that a lowering reads like its formula.

use std::ops;
use std::sync::Arc;

use super::arena::Graph;
use super::attrs::WithAttrs;
use super::limits;
use super::node::{Extents, LocationId, Source, Type, Value, ValueId};
use super::op_type::OpType::{self, *};
use super::symbols::Extent;
use super::weight::Weight;
use crate::ir::tensor::{DType, Size, Tensor, TensorInfo, normalize_axis};
use crate::problem::{Problem, Result};

#[derive(Clone, Copy)]
pub struct Val<'g> {
    g: &'g Graph,
    id: ValueId,
}

impl PartialEq for Val<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl std::fmt::Debug for Val<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "%{}", self.id.index())
    }
}

/// A value, or a number that becomes a constant of the other operand's type.
pub trait Operand<'g>: Copy {
    fn beside(self, other: Val<'g>) -> Val<'g>;
}

impl<'g> Operand<'g> for Val<'g> {
    fn beside(self, _: Val<'g>) -> Val<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Val<'g>) -> Val<'g> {
        other.g.scalar(other.dtype(), self)
    }
}

impl<'g> Operand<'g> for i64 {
    fn beside(self, other: Val<'g>) -> Val<'g> {
        other.g.constant(Tensor::from_ints(other.dtype(), &[], [self]))
    }
}

impl Graph {
    pub fn val(&self, id: ValueId) -> Val<'_> {
        Val { g: self, id }
    }

    /// Keeps the first problem, since later ones follow from it, and gives a value that stands in for the result.
    pub fn fail(&self, problem: Problem) -> Val<'_> {
        self.problem.borrow_mut().get_or_insert(problem);
        self.input(Type::unranked(DType::F32))
    }

    pub(super) fn add_value(&self, ty: Type, source: Source) -> Val<'_> {
        let mut values = self.values.borrow_mut();
        values.push(Value { ty, source, contents: None, label: None, replaced_by: None });
        self.val(ValueId(values.len() as u32 - 1))
    }

    /// An input of the graph or of a loop's body.
    pub fn input(&self, ty: Type) -> Val<'_> {
        self.add_value(ty, Source::Input)
    }
}

/// What is known of the value.
impl<'g> Val<'g> {
    pub fn graph(self) -> &'g Graph {
        self.g
    }

    pub fn id(self) -> ValueId {
        self.id
    }

    pub fn ty(self) -> Type {
        self.g.value(self.id).ty.clone()
    }

    pub fn dtype(self) -> DType {
        self.g.value(self.id).ty.dtype
    }

    pub fn shape(self) -> Result<Extents> {
        self.ty().shape.ok_or_else(|| Problem::unsupported("the rank of an operand is not known until run time"))
    }

    pub fn rank(self) -> Result<usize> {
        Ok(self.shape()?.len())
    }

    /// An axis of this value, counted from the front.
    pub fn axis(self, axis: i64) -> Result<usize> {
        normalize_axis(axis, self.rank()?)
    }

    pub fn extent(self, axis: i64) -> Result<Extent> {
        Ok(self.shape()?[self.axis(axis)?])
    }

    /// The size of an axis, for a lowering that cannot do without the number.
    pub fn known_size(self, axis: i64) -> Result<i64> {
        self.extent(axis)?.known().ok_or_else(|| {
            Problem::unsupported(format!("the size of axis {axis} must be known when converting"))
                .help("fix the input's sizes with --input-shape")
        })
    }

    /// The shape, if every size in it is known.
    pub fn fixed_shape(self) -> Option<Vec<usize>> {
        self.g.value(self.id).ty.fixed_shape()
    }

    /// Whether every size is known to be 1.
    pub fn is_single(self) -> bool {
        self.fixed_shape().is_some_and(|shape| shape.iter().all(|&size| size == 1))
    }

    pub fn as_constant(self) -> Option<Arc<Tensor>> {
        if let Source::Constant(tensor) = &self.g.value(self.id).source { Some(tensor.clone()) } else { None }
    }

    /// The elements of an integer or bool constant.
    pub fn as_ints(self) -> Option<Vec<i64>> {
        Some(self.as_constant()?.ints()?.to_vec())
    }

    /// The element of an integer or bool constant that has just one.
    pub fn as_int(self) -> Option<i64> {
        if let [value] = self.as_constant()?.ints()? { Some(*value) } else { None }
    }

    /// The element of a constant that has just one.
    pub fn as_float(self) -> Option<f64> {
        self.as_constant().filter(|tensor| tensor.len() == 1).map(|tensor| tensor.float_at(0))
    }

    /// Whether the value is an input of the model or of a block.
    pub fn is_input(self) -> bool {
        matches!(self.g.value(self.id).source, Source::Input)
    }

    /// Whether the value is a constant or a weight.
    pub fn is_stored(self) -> bool {
        matches!(self.g.value(self.id).source, Source::Constant(_) | Source::Weight(_))
    }

    pub fn as_weight(self) -> Option<Arc<Weight>> {
        match &self.g.value(self.id).source {
            Source::Weight(weight) => Some(weight.clone()),
            Source::Constant(tensor) => Some(Arc::new(Weight::literal(tensor.clone()))),
            _ => None,
        }
    }

    /// The elements of a constant or a small weight. A lowering must also work without: `inspect` has no weights.
    pub fn read(self) -> Option<Arc<Tensor>> {
        let weight = self.as_weight().filter(|weight| weight.is_small() || self.as_constant().is_some())?;
        weight.tensor(self.g.weights().map(|file| &**file)).ok()
    }

    /// Visits a weight's elements with their flat positions. `None` if it is no weight, or if `visit` says so.
    pub fn read_each(self, mut visit: impl FnMut(usize, f64) -> Option<()>) -> Option<()> {
        const CHUNK: usize = 1 << 16;
        let weight = self.as_weight()?;
        let file = self.g.weights().map(|file| &**file);
        if file.is_none() && weight.name().is_some() {
            // `inspect` has no weights. It takes them to be as usual, so that the opset it names allows the int8 forms.
            return Some(());
        }
        (0..weight.elements()).step_by(CHUNK).try_for_each(|first| {
            let run = first..weight.elements().min(first + CHUNK);
            let chunk = weight.chunk(file, run.clone(), &[run.len()]).ok()?;
            run.zip(chunk.floats()).try_for_each(|(position, element)| visit(position, element))
        })
    }

    /// A weight's largest magnitude for each position of an axis, or the one overall.
    pub fn largest_magnitudes(self, axis: Option<usize>) -> Option<Vec<f64>> {
        let shape = self.fixed_shape().filter(|shape| self.is_stored() && !shape.contains(&0))?;
        let channels = axis.map_or(1, |axis| shape[axis]);
        let run: usize = axis.map_or(1, |axis| shape[axis + 1..].iter().product());
        let mut largest = vec![0f64; limits::within(channels, limits::GENERATED_ELEMENTS, "channels").ok()?];
        self.read_each(|position, element| {
            let channel = position / run % channels;
            largest[channel] = largest[channel].max(element.abs());
            Some(())
        })?;
        Some(largest)
    }

    /// For a report.
    pub fn info(self, name: &str) -> TensorInfo {
        let size = |&extent: &Extent| match extent {
            Extent::Known(size) => Size::Fixed(size),
            Extent::Unknown(symbol) => {
                Size::Named(self.g.symbols().name(symbol).map_or_else(|| symbol.to_string(), str::to_owned))
            }
        };
        let shape = self.ty().shape.map(|shape| shape.iter().map(size).collect());
        TensorInfo { name: name.to_owned(), dtype: self.dtype(), shape }
    }

    /// Takes on a type that is known to describe this value. An input keeps its declared one.
    pub fn refine(self, ty: &Type) {
        let mut value = self.g.value_mut(self.id);
        if matches!(value.source, Source::Node(_)) {
            value.ty = ty.clone();
        }
    }

    /// Takes over the name of a value that this one stands for.
    pub fn take_label_of(self, other: Val) {
        let label = self.g.value_mut(other.id).label.take();
        if let Some((location, result)) = label {
            self.set_label(location, result as usize);
        }
    }

    /// Notes which Paddle result the value equals, unless it already equals an earlier one.
    pub fn set_label(self, location: LocationId, result: usize) {
        let mut value = self.g.value_mut(self.id);
        if matches!(value.source, Source::Node(_)) {
            value.label.get_or_insert((location, result as u32));
        }
    }
}

/// Elementwise nodes.
impl<'g> Val<'g> {
    /// A node with this one input and no attributes: `x.apply(Exp)`.
    pub fn apply(self, op: OpType) -> Val<'g> {
        self.g.node(op, [self]).emit()
    }

    /// A node with two inputs and no attributes: `x.with(Pow, 2.0)`.
    pub fn with(self, op: OpType, other: impl Operand<'g>) -> Val<'g> {
        self.g.node(op, [self, other.beside(self)]).emit()
    }

    /// A constant of rank 0 and of this value's type.
    pub fn like(self, number: impl Operand<'g>) -> Val<'g> {
        number.beside(self)
    }

    pub fn cast(self, dtype: DType) -> Val<'g> {
        if self.dtype() == dtype { self } else { self.g.node(Cast, [self]).to(dtype).emit() }
    }

    pub fn equal(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(Equal, other)
    }

    pub fn less(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(Less, other)
    }

    pub fn greater(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(Greater, other)
    }

    pub fn at_most(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(LessOrEqual, other)
    }

    pub fn at_least(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(GreaterOrEqual, other)
    }

    pub fn min(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(Min, other)
    }

    pub fn max(self, other: impl Operand<'g>) -> Val<'g> {
        self.with(Max, other)
    }

    pub fn and(self, other: Val<'g>) -> Val<'g> {
        self.with(And, other)
    }

    pub fn or(self, other: Val<'g>) -> Val<'g> {
        self.with(Or, other)
    }

    /// Both bounds have rank 0.
    pub fn clip(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Val<'g> {
        self.g.node(Clip, [self, low.beside(self), high.beside(self)]).emit()
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(self, then: Val<'g>, otherwise: impl Operand<'g>) -> Val<'g> {
        self.g.node(Where, [self, then, otherwise.beside(then)]).emit()
    }

    pub fn round_ties_away(self) -> Val<'g> {
        // The float just below a half keeps 0.49999997 from rounding up.
        let half = if self.dtype() == DType::F64 { 0.5f64.next_down() } else { 0.5f32.next_down().into() };
        self.apply(Sign) * (self.apply(Abs) + half).apply(Floor)
    }

    /// True for -0.0 too, whose reciprocal is minus infinity.
    pub fn is_signed(self) -> Val<'g> {
        if self.dtype().is_float() { (self + self.apply(OpType::Reciprocal)).less(0) } else { self.less(0) }
    }

    /// 1 or -1, by which a magnitude gets this sign, also if it is 0.
    pub fn sign_factor(self) -> Val<'g> {
        self.is_signed().select(self.like(-1), 1)
    }

    pub fn softmax(self, axis: i64) -> Val<'g> {
        self.g.node(Softmax, [self]).axis(axis).emit()
    }

    pub fn matmul(self, other: Val<'g>) -> Val<'g> {
        self.with(MatMul, other)
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),+) => {$(
        impl<'g, T: Operand<'g>> ops::$name<T> for Val<'g> {
            type Output = Val<'g>;

            fn $method(self, other: T) -> Val<'g> {
                self.with(OpType::$name, other)
            }
        }

        impl<'g> ops::$name<Val<'g>> for f64 {
            type Output = Val<'g>;

            fn $method(self, other: Val<'g>) -> Val<'g> {
                self.beside(other).with(OpType::$name, other)
            }
        }
    )+};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<'g> ops::Neg for Val<'g> {
    type Output = Val<'g>;

    fn neg(self) -> Val<'g> {
        self.apply(Neg)
    }
}

impl<'g> ops::Not for Val<'g> {
    type Output = Val<'g>;

    fn not(self) -> Val<'g> {
        self.apply(Not)
    }
}
