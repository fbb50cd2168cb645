//! Follows the elements of short integer tensors, so that `Shape -> Slice -> Concat -> Reshape` keeps its sizes.

use super::evaluate::SliceRange;
use super::node::{Extents, Type};
use super::node_ref::NodeRef;
use super::ops::*;
use super::symbols::{Extent, Symbols};
use super::val::Val;
use crate::ir::tensor::{DType, normalize_axis};

const LONGEST: i64 = 64;

fn tracked_length(ty: &Type) -> Option<usize> {
    match (ty.dtype, ty.shape.as_deref()?) {
        (DType::I32 | DType::I64, []) => Some(1),
        (DType::I32 | DType::I64, &[Extent::Known(length @ 0..=LONGEST)]) => Some(length as usize),
        _ => None,
    }
}

impl Val<'_> {
    /// Whether it is a short integer tensor whose elements are known not to be negative.
    pub fn holds_sizes(self) -> bool {
        self.contents().is_some_and(|elements| elements.iter().all(|&element| self.graph().symbols().is_size(element)))
    }

    /// What is known of each element of a short integer vector or scalar. Elements that nothing is known of get symbols,
    /// so that two uses of one value agree.
    pub fn contents(self) -> Option<Extents> {
        let g = self.graph();
        let length = tracked_length(&g.value(self.id()).ty)?;
        if let Some(constant) = self.as_constant() {
            return Some(constant.ints()?.iter().map(|&value| Extent::Known(value)).collect());
        }
        let mut value = g.value_mut(self.id());
        Some(value.contents.get_or_insert_with(|| (0..length).map(|_| g.symbols().fresh_integer()).collect()).clone())
    }
}

pub fn infer(node: &NodeRef, ty: &Type) -> Option<Extents> {
    let g = node.g;
    let length = tracked_length(ty)?;
    let x = node.operands().next()?;
    let pairwise = |combine: fn(&mut Symbols, Extent, Extent) -> Extent| {
        let a = x.contents()?;
        let b = node.operands().nth(1)?.contents()?;
        let one = |at: usize| {
            Some(combine(&mut g.symbols(), *a.get(at.min(a.len().max(1) - 1))?, *b.get(at.min(b.len().max(1) - 1))?))
        };
        (0..length).map(one).collect::<Option<Extents>>()
    };
    let fits_32_bits =
        |one: &Extent| one.known().map_or_else(|| g.symbols().is_size(*one), |one| i32::try_from(one).is_ok());
    let contents = match node.op {
        Shape => x.ty().shape?,
        Size => [g.symbols().product(&x.ty().shape?)].into(),
        ReduceProd => {
            let factors = x.contents()?;
            [g.symbols().product(&factors)].into()
        }
        op if op.is(RESHAPES) => x.contents()?,
        // Narrowing wraps an arbitrary integer, but no real size.
        Cast => x.contents().filter(|elements| ty.dtype == DType::I64 || elements.iter().all(fits_32_bits))?,
        Concat => node.operands().map(Val::contents).collect::<Option<Vec<_>>>()?.concat().into(),
        Gather => {
            let elements = x.contents()?;
            let one = |&index: &i64| normalize_axis(index, elements.len()).ok().map(|at| elements[at]);
            node.view::<Gather>()?.indices().as_ints()?.iter().map(one).collect::<Option<_>>()?
        }
        Slice => {
            let elements = x.contents()?;
            let slice = node.view::<Slice>()?;
            let step = slice.steps().map_or(Some(1), Val::as_int)?;
            let range = SliceRange::new(elements.len() as i64, slice.starts().as_int()?, slice.ends().as_int()?, step)?;
            (0..range.count).map(|at| elements[(range.start + at * range.step) as usize]).collect()
        }
        Add => pairwise(Symbols::add)?,
        Sub => pairwise(Symbols::sub)?,
        Mul => pairwise(Symbols::mul)?,
        Div => pairwise(Symbols::div)?,
        Max if node.inputs.len() == 2 => pairwise(Symbols::max)?,
        _ => return None,
    };
    (contents.len() == length).then_some(contents)
}
