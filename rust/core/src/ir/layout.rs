//! Shorthands for the nodes that move, cut, join and reduce tensors.

use super::arena::Graph;
use super::dim::Dim;
use super::node::{Extents, Type};
use super::ops::*;
use super::sizes::{along, expanded, is_positive, may_be_empty, reshaped};
use super::symbols::Extent;
use super::val::Val;
use crate::ir::limits;
use crate::ir::tensor::{DType, Tensor};
use crate::problem::{Problem, Result};

impl<'g> Val<'g> {
    /// The shape as an int64 vector.
    pub fn shape_tensor(self) -> Val<'g> {
        // Reading the target instead may leave a tensor of varying rank without users.
        let reshape = self.made_by::<Reshape>().filter(|reshape| reshape.allowzero() && self.rank().is_err());
        reshape.map_or_else(|| self.apply(Shape), |reshape| reshape.target())
    }

    pub fn dim(self, axis: i64) -> Result<Dim<'g>> {
        let at = self.axis(axis)? as i64;
        Ok(match self.extent(axis)? {
            Extent::Known(size) => Dim::Known(size),
            Extent::Unknown(_) => Dim::from(self.shape_tensor().slice(0, at, at + 1)),
        })
    }

    /// Unused sizes cost nothing: their nodes are dead.
    pub fn dims(self) -> Result<Vec<Dim<'g>>> {
        (0..self.rank()? as i64).map(|axis| self.dim(axis)).collect()
    }

    /// The elements of an integer scalar or a vector of known length.
    pub fn elements(self) -> Result<Vec<Dim<'g>>> {
        if let Some(values) = self.as_ints() {
            return Ok(values.into_iter().map(Dim::Known).collect());
        }
        let flat = self.cast(DType::I64).flatten();
        let length = flat.extent(0)?.known();
        let length = length.ok_or_else(|| Problem::unsupported("the length of a list of sizes is not known"))?;
        limits::within(length, limits::PIECES, "the length of a list of sizes")?;
        Ok((0..length).map(|at| Dim::from(flat.slice(0, at, at + 1))).collect())
    }

    /// As in ONNX, a 0 copies the input's size on that axis and a -1 takes the rest, but also of an empty tensor.
    pub fn reshape(self, shape: &[i64]) -> Val<'g> {
        if shape.contains(&0) && shape.contains(&-1) && may_be_empty(self) {
            let entry = |(axis, &size): (i64, &i64)| if size == 0 { self.dim(axis) } else { Ok(Dim::Known(size)) };
            if let Ok(dims) = (0..).zip(shape).map(entry).collect::<Result<Vec<_>>>() {
                return reshaped(self, &dims);
            }
        }
        self.with(Reshape, self.graph().ints(shape))
    }

    /// Reshapes to exactly these sizes: a size of 0 is 0, also at run time. One of them may be a known -1.
    pub fn reshape_to(self, dims: &[Dim<'g>]) -> Val<'g> {
        let is_computed = |dim: &Dim| dim.known().is_none();
        // A runtime may put a -1 for a computed size, which says nothing beside a 0.
        if dims.contains(&Dim::Known(0)) && dims.iter().any(is_computed) && !dims.contains(&Dim::Known(-1)) {
            return self.graph().fill(self.graph().sizes(dims), self.like(0));
        }
        let input_shape = self.ty().shape.unwrap_or_default();
        let may_copy_wrongly =
            |(axis, &dim): (usize, &Dim)| !is_positive(dim) && input_shape.get(axis) != Some(&dim.extent());
        let node = self.graph().node(Reshape, [self, self.graph().sizes(dims)]);
        if dims.iter().enumerate().any(may_copy_wrongly) && !dims.contains(&Dim::Known(-1)) {
            return node.allowzero(true).emit();
        }
        node.emit()
    }

    pub fn flatten(self) -> Val<'g> {
        match self.rank() {
            Ok(0) => self.unsqueeze(&[0]),
            _ => self.reshape(&[-1]),
        }
    }

    /// The axes count in the result.
    pub fn unsqueeze(self, axes: &[i64]) -> Val<'g> {
        if axes.is_empty() { self } else { self.with(Unsqueeze, self.graph().ints(axes)) }
    }

    /// The elements as a vector that broadcasts along one axis of `x`.
    pub fn along_axis_of(self, x: Val<'g>, axis: i64) -> Result<Val<'g>> {
        let after = (x.axis(axis)? + 1..x.rank()?).len() as i64;
        Ok(self.flatten().unsqueeze(&(1..=after).collect::<Vec<_>>()))
    }

    /// Multiplies by one vector along an axis, and adds another.
    pub fn scale_and_shift(self, axis: i64, scale: Option<Val<'g>>, shift: Option<Val<'g>>) -> Result<Val<'g>> {
        let along = |vector: Option<Val<'g>>| {
            vector.map(|vector| vector.cast(self.dtype()).along_axis_of(self, axis)).transpose()
        };
        let scaled = along(scale)?.map_or(self, |scale| self * scale);
        Ok(along(shift)?.map_or(scaled, |shift| scaled + shift))
    }

    /// Adds each slice of `values` to the slice that a vector names.
    pub fn add_slices(self, axis: usize, index: Val<'g>, values: Val<'g>) -> Result<Val<'g>> {
        let index = expanded(along(index, axis, self.rank()?), &values.dims()?)?;
        Ok(self.graph().node(ScatterElements, [self, index, values]).axis(axis as i64).reduction(Reduction::Add).emit())
    }

    pub fn squeeze(self, axes: &[i64]) -> Val<'g> {
        if axes.is_empty() { self } else { self.with(Squeeze, self.graph().ints(axes)) }
    }

    pub fn transpose(self, permutation: &[i64]) -> Val<'g> {
        self.graph().node(Transpose, [self]).perm(permutation).emit()
    }

    /// Moves one axis, keeping the order of the others.
    pub fn move_axis(self, from: i64, to: i64) -> Result<Val<'g>> {
        let mut permutation: Vec<i64> = (0..self.rank()? as i64).collect();
        let moved = permutation.remove(self.axis(from)?);
        permutation.insert(self.axis(to)?, moved);
        Ok(self.transpose(&permutation))
    }

    pub fn swap_axes(self, a: i64, b: i64) -> Result<Val<'g>> {
        let mut permutation: Vec<i64> = (0..self.rank()? as i64).collect();
        permutation.swap(self.axis(a)?, self.axis(b)?);
        Ok(self.transpose(&permutation))
    }

    /// Python's `start:end` on one axis; `i64::MAX` is the end.
    pub fn slice(self, axis: i64, start: impl Into<Dim<'g>>, end: impl Into<Dim<'g>>) -> Val<'g> {
        self.slice_axes(&[axis], &[start.into()], &[end.into()], &[Dim::Known(1)])
    }

    /// ONNX's `Slice`.
    pub fn slice_axes(self, axes: &[i64], starts: &[Dim<'g>], ends: &[Dim<'g>], steps: &[Dim<'g>]) -> Val<'g> {
        let g = self.graph();
        let steps = steps.iter().any(|step| step.known() != Some(1)).then(|| g.sizes(steps));
        g.node(Slice, [Some(self), Some(g.sizes(starts)), Some(g.sizes(ends)), Some(g.ints(axes)), steps]).emit()
    }

    /// Reverses these axes.
    pub fn flip(self, axes: &[i64]) -> Val<'g> {
        let each = |bound: i64| vec![Dim::Known(bound); axes.len()];
        self.slice_axes(axes, &each(-1), &each(-i64::MAX), &each(-1))
    }

    pub fn gather(self, axis: i64, indices: Val<'g>) -> Val<'g> {
        self.graph().node(Gather, [self, indices]).axis(axis).emit()
    }

    /// These indices, with `sizes` added to the negative ones.
    #[expect(clippy::wrong_self_convention, reason = "it is no conversion")]
    pub fn from_front(self, sizes: Val<'g>) -> Val<'g> {
        self - self.min(0).max(-1) * sizes
    }

    /// One position of an axis, which is dropped.
    pub fn pick(self, axis: i64, index: i64) -> Val<'g> {
        self.gather(axis, self.graph().int(index))
    }

    pub fn split(self, axis: i64, sizes: &[Dim<'g>]) -> Vec<Val<'g>> {
        if self.is_stored() || self.contents().is_some() || sizes.len() < 2 {
            // Slices fold, and a Split does not.
            let mut end = Dim::Known(0);
            let piece = |&size: &Dim<'g>| {
                let start = end;
                end = start + size;
                self.slice(axis, start, end)
            };
            return sizes.iter().map(piece).collect();
        }
        self.graph().node(Split, [self, self.graph().sizes(sizes)]).axis(axis).emit_all(sizes.len())
    }

    /// Broadcasts against a shape, in both directions.
    pub fn expand(self, shape: Val<'g>) -> Val<'g> {
        self.with(Expand, shape)
    }

    /// Pads every axis with a constant of rank 0. A negative amount crops.
    pub fn pad(self, before: &[Dim<'g>], after: &[Dim<'g>], fill: Val<'g>) -> Val<'g> {
        let g = self.graph();
        g.node(Pad, [self, g.sizes(&[before, after].concat()), fill]).mode(Mode::Constant).emit()
    }

    /// One of ONNX's `Reduce...` ops. Over no axes it changes nothing.
    pub fn reduce(self, op: OpType, axes: &[i64], keep: bool) -> Val<'g> {
        if axes.is_empty() {
            return self;
        }
        self.graph().node(op, [self, self.graph().ints(axes)]).keepdims(keep).emit()
    }

    /// The same value, where the caller knows its rank and nothing of its sizes.
    pub fn assume_rank(self, rank: usize) -> Val<'g> {
        self.assume_shape(Vec::from_iter((0..rank).map(|_| self.graph().fresh_size())))
    }

    /// The same value, with a shape that the caller knows better than the shape rules do.
    pub fn assume_shape(self, shape: impl Into<Extents>) -> Val<'g> {
        let ty = Type::tensor(self.dtype(), shape);
        if ty == self.ty() || self.is_stored() { self } else { self.graph().node(Identity, [self]).typed([ty]).emit() }
    }
}

impl Graph {
    pub fn concat<'g>(&'g self, parts: &[Val<'g>], axis: i64) -> Val<'g> {
        self.node(Concat, parts.iter().copied()).axis(axis).emit()
    }

    pub fn stack<'g>(&'g self, parts: &[Val<'g>], axis: i64) -> Val<'g> {
        self.concat(&parts.iter().map(|part| part.unsqueeze(&[axis])).collect::<Vec<_>>(), axis)
    }

    /// Sizes as an int64 vector.
    pub fn sizes<'g>(&'g self, dims: &[Dim<'g>]) -> Val<'g> {
        let known = |dims: &[Dim]| dims.iter().map(|dim| dim.known()).collect::<Option<Vec<_>>>();
        if let Some(sizes) = known(dims) {
            return self.ints(&sizes);
        }
        let runs = dims.chunk_by(|a, b| a.known().is_some() && b.known().is_some());
        let parts: Vec<_> =
            runs.map(|run| known(run).map_or_else(|| run[0].vector(self), |run| self.ints(&run))).collect();
        self.concat(&parts, 0)
    }

    /// A tensor of `shape`, an int64 vector, that holds `value` everywhere.
    pub fn fill<'g>(&'g self, shape: Val<'g>, value: Val<'g>) -> Val<'g> {
        match value.as_constant().filter(|constant| constant.len() == 1) {
            Some(constant) => self.node(ConstantOfShape, [shape]).value(Tensor::pick(&constant, &[1], [0])).emit(),
            None => value.reshape(&[]).expand(shape),
        }
    }

    /// The int64 vector `0, 1, ..., count - 1`.
    pub fn positions<'g>(&'g self, count: Dim<'g>) -> Val<'g> {
        self.node(Range, [self.int(0), count.scalar(self), self.int(1)]).emit()
    }
}
