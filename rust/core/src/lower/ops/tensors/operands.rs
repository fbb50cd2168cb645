//! Operands and attributes that several of these families read alike.

use crate::lower::prelude::*;
use crate::paddle::Recorded;

/// A real or complex tensor whose elements are only moved. The axis of a complex one's parts stays last.
#[derive(Clone, Copy)]
pub struct Moved<'g> {
    pub val: Val<'g>,
    is_complex: bool,
}

impl<'g> Moved<'g> {
    pub fn new(item: &Item<'g>) -> Result<Self> {
        match item {
            Item::Complex(pairs) => Ok(Moved { val: *pairs, is_complex: true }),
            _ => Ok(Moved { val: item.tensor()?, is_complex: false }),
        }
    }

    /// The first of a list, and the values of all.
    pub fn list(item: &Item<'g>) -> Result<(Self, Vec<Val<'g>>)> {
        let Item::List(items) = item else { return Err(Problem::operand("the operand is not a list")) };
        let first = Moved::new(items.first().ok_or_else(|| Problem::operand("the list of tensors is empty"))?)?;
        Ok((first, items.iter().map(|item| Ok(Moved::new(item)?.val)).collect::<Result<_>>()?))
    }

    pub fn rank(self) -> Result<usize> {
        Ok(self.val.rank()?.saturating_sub(self.is_complex.into()))
    }

    pub fn dims(self) -> Result<Vec<Dim<'g>>> {
        Ok(self.val.dims()?[..self.rank()?].to_vec())
    }

    /// Counted from the front.
    pub fn axis(self, axis: i64) -> Result<i64> {
        Ok(normalize_axis(axis, self.rank()?)? as i64)
    }

    pub fn axes(self, axes: &[i64]) -> Result<Vec<i64>> {
        limits::within(axes.len(), limits::RANK, "the number of axes")?;
        axes.iter().map(|&axis| self.axis(axis)).collect()
    }

    /// A list with an entry for each of Paddle's axes, extended to the axis of the parts.
    pub fn and_parts<T>(self, entries: impl IntoIterator<Item = T>, last: impl Into<T>) -> Vec<T> {
        entries.into_iter().chain(self.is_complex.then(|| last.into())).collect()
    }

    pub fn result(self, val: Val<'g>) -> Item<'g> {
        if self.is_complex { Item::Complex(val) } else { Item::Tensor(val) }
    }

    pub fn results(self, vals: impl IntoIterator<Item = Val<'g>>) -> Item<'g> {
        Item::List(vals.into_iter().map(|val| self.result(val)).collect())
    }
}

/// An `IntArray` whose length the op knows, also where the tensor's type does not say it.
pub fn counted<'g>(item: &Item<'g>, count: usize) -> Result<Vec<Dim<'g>>> {
    match item {
        Item::Tensor(vector) if vector.fixed_shape().is_none() => vector.reshape(&[count as i64]).elements(),
        _ => item.dims(),
    }
}

/// The length of the list that an op returns.
pub fn result_count(op: &Op) -> Result<usize> {
    let Recorded::List(items) = op.recorded(0)? else { return Err(Problem::operand("the result is not a list")) };
    limits::within(items.len(), limits::PIECES, "the number of results")
}

/// An attribute that counts something.
pub fn positive(op: &Op, name: &str) -> Result<i64> {
    match op.attr(name)? {
        count @ 1.. => Ok(count),
        count => Err(Problem::attribute(format!("`{name}` is {count}; expected at least 1"))),
    }
}

pub fn dims_of<'g, const N: usize>(x: Val<'g>) -> Result<[Dim<'g>; N]> {
    x.dims()?.try_into().map_err(|dims: Vec<_>| Problem::shape(format!("the rank is {}; expected {N}", dims.len())))
}
