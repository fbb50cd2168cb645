//! Follows the elements of short integer tensors, so that `Shape -> Slice -> Concat -> Reshape` keeps its sizes.

use super::evaluate::SliceRange;
use super::{Extent, Graph, Node, Shape, Symbols, Type, Val};
use crate::tensor::DType;

const LONGEST: i64 = 64;

fn tracked_length(ty: &Type) -> Option<usize> {
    match (ty.dtype, ty.shape.as_deref()?) {
        (DType::I32 | DType::I64, []) => Some(1),
        (DType::I32 | DType::I64, &[Extent::Known(length @ 0..=LONGEST)]) => Some(length as usize),
        _ => None,
    }
}

/// Elements that nothing is known of get symbols, so that two uses of one value agree.
pub fn of(val: Val) -> Option<Shape> {
    let g = val.graph();
    let length = tracked_length(&g.value(val.id()).ty)?;
    if let Some(constant) = val.as_constant() {
        return Some(constant.ints()?.iter().map(|&value| Extent::Known(value)).collect());
    }
    let mut value = g.value_mut(val.id());
    Some(value.contents.get_or_insert_with(|| (0..length).map(|_| g.symbols().fresh_integer()).collect()).clone())
}

pub fn infer(g: &Graph, node: &Node, ty: &Type) -> Option<Shape> {
    let length = tracked_length(ty)?;
    let input = |position| node.input(position).map(|id| g.val(id));
    let elements = |position| input(position)?.contents();
    let pairwise = |combine: fn(&mut Symbols, Extent, Extent) -> Extent| {
        let (a, b) = (elements(0)?, elements(1)?);
        let one = |at: usize| {
            Some(combine(&mut g.symbols(), *a.get(at.min(a.len().max(1) - 1))?, *b.get(at.min(b.len().max(1) - 1))?))
        };
        (0..length).map(one).collect::<Option<Shape>>()
    };
    let contents = match &*node.op {
        "Shape" => input(0)?.ty().shape?,
        "Size" => [g.symbols().product(&input(0)?.ty().shape?)].into(),
        "ReduceProd" => {
            let factors = elements(0)?;
            [g.symbols().product(&factors)].into()
        }
        "Identity" | "Reshape" | "Squeeze" | "Unsqueeze" => elements(0)?,
        // Narrowing wraps an arbitrary integer, but no real size.
        "Cast" => elements(0).filter(|own| ty.dtype == DType::I64 || own.iter().all(|&one| fits_32_bits(g, one)))?,
        "Concat" => (0..node.inputs.len()).map(elements).collect::<Option<Vec<_>>>()?.concat().into(),
        "Gather" => {
            let own = elements(0)?;
            let one = |&index: &i64| {
                own.get(usize::try_from(if index < 0 { index + own.len() as i64 } else { index }).ok()?).copied()
            };
            input(1)?.as_ints()?.iter().map(one).collect::<Option<_>>()?
        }
        "Slice" => {
            let (own, step) = (elements(0)?, input(4).map_or(Some(1), Val::as_int)?);
            let range = SliceRange::new(own.len() as i64, input(1)?.as_int()?, input(2)?.as_int()?, step)?;
            (0..range.count).map(|at| own[(range.start + at * range.step) as usize]).collect()
        }
        "Add" => pairwise(Symbols::add)?,
        "Sub" => pairwise(Symbols::sub)?,
        "Mul" => pairwise(Symbols::mul)?,
        "Div" => pairwise(Symbols::div)?,
        "Max" if node.inputs.len() == 2 => pairwise(larger)?,
        _ => return None,
    };
    (contents.len() == length).then_some(contents)
}

fn fits_32_bits(g: &Graph, extent: Extent) -> bool {
    extent.known().map_or_else(|| g.symbols().is_size(extent), |value| i32::try_from(value).is_ok())
}

fn larger(symbols: &mut Symbols, a: Extent, b: Extent) -> Extent {
    match (a, b) {
        (Extent::Known(a), Extent::Known(b)) => Extent::Known(a.max(b)),
        (size, Extent::Known(..=0)) | (Extent::Known(..=0), size) if symbols.is_size(size) => size,
        _ if a == b => a,
        _ => {
            let larger = symbols.opaque("max", a, b);
            if symbols.is_size(a) || symbols.is_size(b) {
                symbols.declare_size(larger);
            }
            larger
        }
    }
}
