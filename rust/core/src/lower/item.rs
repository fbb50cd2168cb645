//! What a Paddle value becomes.

use std::rc::Rc;

use crate::ir::ops::*;
use crate::ir::tensor::DType;
use crate::ir::{Dim, Graph, Type, Val};
use crate::paddle::Recorded;
use crate::problem::{Problem, Result};

#[derive(Clone, Debug)]
pub enum Item<'g> {
    Tensor(Val<'g>),
    /// A real tensor whose last axis holds the real and the imaginary part.
    Complex(Val<'g>),
    /// What `builtin.combine` builds.
    List(Rc<[Item<'g>]>),
    Array(Array<'g>),
    /// An optional operand that is left out, or a result that is not made.
    Absent,
}

/// A tensor array stays a plain list for as long as no branch or loop changes it.
#[derive(Clone, Debug)]
pub enum Array<'g> {
    Listed(DType, Rc<[Val<'g>]>),
    Sequence(Val<'g>),
}

impl<'g> Array<'g> {
    pub fn sequence(&self, g: &'g Graph) -> Val<'g> {
        match self {
            Array::Listed(dtype, items) if items.is_empty() => g.node(SequenceEmpty, [None]).dtype(*dtype).emit(),
            Array::Listed(_, items) => g.node(SequenceConstruct, items.iter().copied()).emit(),
            Array::Sequence(sequence) => *sequence,
        }
    }
}

impl<'g> From<Val<'g>> for Item<'g> {
    fn from(val: Val<'g>) -> Self {
        Item::Tensor(val)
    }
}

impl<'g> From<Option<Val<'g>>> for Item<'g> {
    fn from(val: Option<Val<'g>>) -> Self {
        val.map_or(Item::Absent, Item::Tensor)
    }
}

impl<'g> From<Vec<Val<'g>>> for Item<'g> {
    fn from(vals: Vec<Val<'g>>) -> Self {
        Item::List(vals.into_iter().map(Item::Tensor).collect())
    }
}

impl<'g> Item<'g> {
    /// What takes the place of a failed op's result, so that the ops after it can still be checked.
    pub fn stand_in(g: &'g Graph, recorded: &Recorded) -> Self {
        match recorded {
            Recorded::Tensor(dtype, dims) => {
                let size = |&size: &i64| {
                    if (1..1 << 24).contains(&size) { crate::ir::Extent::Known(size) } else { g.fresh_size() }
                };
                let mut shape: Vec<_> = dims.iter().map(size).collect();
                shape.extend(dtype.complex_part().map(|_| crate::ir::Extent::Known(2)));
                Item::of_dtype(*dtype, g.input(Type::tensor(dtype.complex_part().unwrap_or(*dtype), shape)))
            }
            Recorded::Array(dtype) => Item::Array(Array::Sequence(g.input(Type::sequence(*dtype)))),
            Recorded::List(items) => Item::List(items.iter().map(|item| Item::stand_in(g, item)).collect()),
            Recorded::Other => Item::Absent,
        }
    }

    pub fn of_dtype(dtype: DType, val: Val<'g>) -> Self {
        if dtype.complex_part().is_some() { Item::Complex(val) } else { Item::Tensor(val) }
    }

    fn unexpected(&self, wanted: &str) -> Problem {
        let found = match self {
            Item::Complex(_) => return Problem::unsupported("this op is not converted for complex numbers"),
            Item::Tensor(_) => "a tensor",
            Item::List(_) => "a list of tensors",
            Item::Array(_) => "a tensor array",
            Item::Absent => "absent",
        };
        Problem::operand(format!("an operand is {found}; expected {wanted}"))
    }

    pub fn tensor(&self) -> Result<Val<'g>> {
        if let Item::Tensor(val) = self { Ok(*val) } else { Err(self.unexpected("a tensor")) }
    }

    pub fn optional(&self) -> Result<Option<Val<'g>>> {
        if let Item::Absent = self { Ok(None) } else { self.tensor().map(Some) }
    }

    pub fn list(&self) -> Result<Vec<Val<'g>>> {
        if let Item::List(items) = self {
            items.iter().map(Item::tensor).collect()
        } else {
            Err(self.unexpected("a list"))
        }
    }

    pub fn array(&self) -> Result<Array<'g>> {
        if let Item::Array(array) = self { Ok(array.clone()) } else { Err(self.unexpected("a tensor array")) }
    }

    /// Paddle's `IntArray`: a vector of integers, or a list of tensors with one element each.
    pub fn dims(&self) -> Result<Vec<Dim<'g>>> {
        match self {
            Item::List(_) => Ok(self.list()?.into_iter().map(Dim::from).collect()),
            _ => self.tensor()?.elements(),
        }
    }

    /// An `IntArray` that must be known when converting; `what` names it in the refusal.
    pub fn ints(&self, what: &str) -> Result<Vec<i64>> {
        let known = self.dims()?.into_iter().map(Dim::known).collect::<Option<_>>();
        known.ok_or_else(|| Problem::unsupported(format!("{what} cannot be computed at run time")))
    }

    /// A scalar that must be known when converting.
    pub fn int(&self, what: &str) -> Result<i64> {
        match self.ints(what)?[..] {
            [value] => Ok(value),
            ref values => Err(Problem::operand(format!("{what} has {} values; expected one", values.len()))),
        }
    }

    /// Paddle's `Scalar`: a tensor with one element, as rank 0 and of `dtype`.
    pub fn scalar(&self, dtype: DType) -> Result<Val<'g>> {
        Ok(self.tensor()?.cast(dtype).reshape(&[]))
    }
}

/// What a lowering may return: one result, or the op's first few.
pub trait Results<'g> {
    fn items(self) -> Vec<Item<'g>>;
}

impl<'g> Results<'g> for Val<'g> {
    fn items(self) -> Vec<Item<'g>> {
        vec![self.into()]
    }
}

impl<'g> Results<'g> for Item<'g> {
    fn items(self) -> Vec<Item<'g>> {
        vec![self]
    }
}

impl<'g> Results<'g> for Vec<Item<'g>> {
    fn items(self) -> Vec<Item<'g>> {
        self
    }
}

impl<'g, T: Into<Item<'g>>, const N: usize> Results<'g> for [T; N] {
    fn items(self) -> Vec<Item<'g>> {
        self.into_iter().map(Into::into).collect()
    }
}
