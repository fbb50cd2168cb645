//! Ops that the caller lowers. Later stages leave their nodes alone.

use rustc_hash::FxHashMap;

use super::{Item, Op};
use crate::ir::ops::Custom;
use crate::ir::tensor::{DType, Size, Tensor, TensorInfo};
use crate::ir::{Extent, Extents, Graph, Type, UsersOp, Val};
use crate::lower::custom_ops::{CustomCall, CustomConstant, CustomInput, CustomNode, CustomOps};
use crate::paddle::Recorded;
use crate::problem::{Code, Problem, Result};

fn fault(message: String) -> Problem {
    Problem::new(Code::BadCustomOp, message).help("correct the function given in custom_ops")
}

/// The values and sizes that one call knows by name.
struct Scope<'g> {
    g: &'g Graph,
    values: FxHashMap<String, Val<'g>>,
    sizes: FxHashMap<String, Extent>,
}

impl<'g> Scope<'g> {
    fn offer(&mut self, val: Val<'g>) -> TensorInfo {
        let info = val.info(&format!("input.{}", self.values.len()));
        for (size, &extent) in info.shape.iter().flatten().zip(val.ty().shape.unwrap_or_default().iter()) {
            if let Size::Named(name) = size {
                self.sizes.insert(name.clone(), extent);
            }
        }
        self.values.insert(info.name.clone(), val);
        info
    }

    fn value(&self, name: &str) -> Result<Val<'g>> {
        self.values
            .get(name)
            .copied()
            .ok_or_else(|| fault(format!("the value `{name}` is used, and nothing defines it")))
    }

    fn ty(&mut self, info: &TensorInfo) -> Type {
        let extent = |size: &Size| match size {
            Size::Fixed(size @ 0..) => Extent::Known(*size),
            Size::Fixed(_) => self.g.fresh_size(),
            Size::Named(name) => *self.sizes.entry(name.clone()).or_insert_with(|| self.g.fresh_size()),
        };
        let ranked = |sizes: &Vec<Size>| Type::tensor(info.dtype, sizes.iter().map(extent).collect::<Extents>());
        info.shape.as_ref().map_or(Type::unranked(info.dtype), ranked)
    }
}

pub fn lower<'g>(
    op: &Op<'g>,
    custom_ops: &dyn CustomOps,
    opset: u32,
    domains: &mut Vec<(String, i64)>,
) -> Result<Vec<Item<'g>>> {
    let mut scope = Scope { g: op.g, values: FxHashMap::default(), sizes: FxHashMap::default() };
    let call = describe(op, opset, &mut scope)?;
    let answer = custom_ops.lower(&call)?.fitted_to(&call)?;
    for (domain, version) in answer.domains {
        match domains.iter().find(|(known, _)| *known == domain) {
            Some((_, known)) if *known != version => {
                return Err(fault(format!("`{domain}` is used at versions {known} and {version}")));
            }
            Some(_) => {}
            None => domains.push((domain, version)),
        }
    }
    for CustomConstant { name, dtype, shape, bytes } in answer.constants {
        scope.values.insert(name, op.g.constant(Tensor::from_bytes(dtype, &shape, &bytes)));
    }
    for CustomNode { op: kind, domain, inputs, outputs, attributes } in answer.nodes {
        let inputs = inputs
            .iter()
            .map(|name| (!name.is_empty()).then(|| scope.value(name)).transpose())
            .collect::<Result<Vec<_>>>()?;
        // A value that only other custom nodes read needs no type: none is written for an unknown rank.
        let declared = |name: &String| answer.results.iter().flatten().find(|result| result.name == *name);
        let types: Vec<_> = outputs
            .iter()
            .map(|name| declared(name).map_or(Type::unranked(DType::F32), |info| scope.ty(info)))
            .collect();
        let node = op.g.node(Custom, inputs).custom(UsersOp { op: kind, domain, attributes });
        let results = node.typed(types).emit_all(outputs.len());
        scope.values.extend(outputs.into_iter().zip(results));
    }
    answer
        .results
        .iter()
        .map(|result| result.as_ref().map(|info| scope.value(&info.name)).transpose().map(Item::from))
        .collect()
}

fn describe<'g>(op: &Op<'g>, opset: u32, scope: &mut Scope<'g>) -> Result<CustomCall<'g>> {
    let mut inputs = Vec::new();
    for operand in &op.operands {
        inputs.push(match operand {
            Item::Absent => CustomInput::Absent,
            Item::List(_) => CustomInput::List(operand.list()?.into_iter().map(|val| scope.offer(val)).collect()),
            _ => CustomInput::Tensor(scope.offer(operand.tensor()?)),
        });
    }
    let attributes: Vec<_> = op.raw.attributes.iter().map(|(name, value)| (&**name, value)).collect();
    attributes.iter().for_each(|(name, _)| op.ignore(&[name]));
    let recorded = |(position, result): (usize, &crate::paddle::Definition)| {
        let Recorded::Tensor(dtype, dims) = &result.recorded else { return None };
        let size = |(axis, &size): (usize, &i64)| {
            if size < 0 { Size::Named(format!("result.{position}.{axis}")) } else { Size::Fixed(size) }
        };
        Some(TensorInfo {
            name: format!("result.{position}"),
            dtype: *dtype,
            shape: Some(dims.iter().enumerate().map(size).collect()),
        })
    };
    let results = op.raw.results.iter().enumerate().map(recorded).collect();
    Ok(CustomCall { op: op.raw.name(), layer: op.raw.layer.as_deref(), opset, inputs, attributes, results })
}
