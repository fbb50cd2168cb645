//! The file's blocks as a tree, with its variables and ops as they were saved.

use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::harmless;
use super::messages::{Attr, AttrName, AttrType, BlockDesc, OpDesc, ProgramDesc, Scalar, Slot, VarDesc, VarType};
use crate::ir::limits;
use crate::ir::tensor::DType;
use crate::paddle::{Attribute, Recorded};
use crate::problem::{Code, Problem, Result};

pub struct SavedProgram {
    pub body: SavedBlock,
    /// The persistable tensors of all blocks.
    pub weights: BTreeMap<String, Recorded>,
    /// How deep the sequences nest, for each variable that declares a LoD.
    pub lod_levels: FxHashMap<String, usize>,
    /// 2006002 for Paddle 2.6.2. A build from source writes 0.
    pub version: i64,
}

pub struct SavedBlock {
    /// Without the weights, which belong to no block.
    pub variables: FxHashMap<String, Recorded>,
    pub ops: Vec<SavedOp>,
}

pub struct SavedOp {
    pub kind: String,
    /// Without the empty slots. An attribute that names a variable is the slot `@name`, or `@name*` for several.
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub attributes: Vec<(String, Attribute<'static>)>,
    pub block: Option<SavedBlock>,
}

impl SavedOp {
    pub fn input(&self, slot: &str) -> &[String] {
        variables_in(&self.inputs, slot)
    }

    pub fn output(&self, slot: &str) -> &[String] {
        variables_in(&self.outputs, slot)
    }
}

fn variables_in<'a>(slots: &'a [Slot], name: &str) -> &'a [String] {
    slots.iter().find(|slot| slot.name == name).map_or(&[], |slot| &slot.variables)
}

/// No op comes near this, and each is looked up by its name.
const MOST_SLOTS_OR_ATTRIBUTES: u64 = 1 << 10;

pub fn decode(bytes: Bytes) -> Result<SavedProgram> {
    let program: ProgramDesc = message(bytes)?;
    let mut decoder = Decoder::default();
    limits::within(program.blocks.len(), limits::OPS, "the number of blocks")?;
    program.blocks.into_iter().try_for_each(|block| decoder.declare(message(block)?))?;
    let body = decoder.block(0, 0)?;
    let version = program.version.map_or(0, |version| version.number);
    Ok(SavedProgram { body, weights: decoder.weights, lod_levels: decoder.lod_levels, version })
}

fn message<M: Message + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|error| damaged(format!("the graph file is cut off or damaged: {error}")))
}

fn damaged(message: String) -> Problem {
    Problem::new(Code::BadGraph, message)
}

/// A block whose ops are still to be decoded.
struct Declared {
    variables: FxHashMap<String, Recorded>,
    ops: Vec<Bytes>,
}

#[derive(Default)]
struct Decoder {
    /// Each is taken once, so that blocks can neither form a cycle nor multiply.
    blocks: Vec<Option<Declared>>,
    weights: BTreeMap<String, Recorded>,
    lod_levels: FxHashMap<String, usize>,
    ops: usize,
}

impl Decoder {
    fn declare(&mut self, block: BlockDesc) -> Result<()> {
        self.ops = limits::within(self.ops + block.ops.len(), limits::OPS, "the number of ops")?;
        let mut variables = FxHashMap::default();
        for bytes in block.variables {
            let VarDesc { name, ty, persistable } = message(bytes)?;
            if let Some(depth) = ty.tensor.as_ref().map(|tensor| tensor.lod_level).filter(|&depth| depth > 0) {
                self.lod_levels.insert(name.clone(), limits::within(depth, limits::RANK, "the depth of a LoD")?);
            }
            if persistable && ty.kind == VarType::TENSOR {
                self.weights.entry(name).or_insert(recorded(ty)?);
            } else {
                variables.insert(name, recorded(ty)?);
            }
        }
        self.blocks.push(Some(Declared { variables, ops: block.ops }));
        Ok(())
    }

    fn block(&mut self, index: i32, depth: u64) -> Result<SavedBlock> {
        limits::within(depth, limits::NESTING, "the nesting of branches and loops")?;
        let declared = self.blocks.get_mut(index as usize).and_then(Option::take);
        let Declared { variables, ops } =
            declared.ok_or_else(|| damaged(format!("block {index} is missing, or two ops share it")))?;
        let ops = ops.into_iter().map(|op| self.op(message(op)?, depth)).collect::<Result<_>>()?;
        Ok(SavedBlock { variables, ops })
    }

    fn op(&mut self, op: OpDesc, depth: u64) -> Result<SavedOp> {
        if op.kind.is_empty() {
            return Err(damaged("an op has no type".to_owned()));
        }
        let entries = op.inputs.len() + op.outputs.len() + op.attributes.len();
        limits::within(entries, MOST_SLOTS_OR_ATTRIBUTES, "the number of an op's slots and attributes")?;
        let inputs = slots(op.inputs)?;
        let outputs = slots(op.outputs)?;
        let mut saved = SavedOp { kind: op.kind, inputs, outputs, attributes: Vec::new(), block: None };
        for bytes in op.attributes {
            if !harmless::is_bookkeeping(&message::<AttrName>(bytes.clone())?.name) {
                self.attribute(message(bytes)?, &mut saved, depth)?;
            }
        }
        Ok(saved)
    }

    fn attribute(&mut self, attr: Attr, op: &mut SavedOp, depth: u64) -> Result<()> {
        let name = attr.name;
        let kind = AttrType::try_from(attr.kind);
        let value = match kind.map_err(|_| damaged(format!("the attribute `{name}` has an unknown type")))? {
            AttrType::Int => int(attr.int),
            AttrType::Long => int(attr.long),
            AttrType::Float => float(attr.float),
            AttrType::Float64 => float(attr.float64),
            AttrType::Boolean => Attribute::Bool(attr.boolean),
            AttrType::String => text(attr.string),
            AttrType::Scalar => attr.scalar.map_or(Attribute::Null, scalar),
            AttrType::Ints => list(attr.ints, int),
            AttrType::Longs => list(attr.longs, int),
            AttrType::Floats => list(attr.floats, float),
            AttrType::Float64s => list(attr.float64s, float),
            AttrType::Booleans => list(attr.booleans, Attribute::Bool),
            AttrType::Strings => list(attr.strings, text),
            AttrType::Scalars => list(attr.scalars, scalar),
            AttrType::Var => {
                op.inputs.push(Slot { name: format!("@{name}"), variables: vec![attr.var] });
                return Ok(());
            }
            AttrType::Vars => {
                op.inputs.push(Slot { name: format!("@{name}*"), variables: attr.vars });
                return Ok(());
            }
            // Of several blocks, the first is the forward pass.
            AttrType::Block | AttrType::Blocks => {
                op.block = Some(self.block(attr.blocks.first().copied().unwrap_or(attr.block), depth + 1)?);
                return Ok(());
            }
        };
        op.attributes.push((name, value));
        Ok(())
    }
}

fn slots(encoded: Vec<Bytes>) -> Result<Vec<Slot>> {
    let mut slots = encoded.into_iter().map(message).collect::<Result<Vec<Slot>>>()?;
    slots.retain(|slot| slot.variables.iter().any(|variable| variable != "@EMPTY@"));
    Ok(slots)
}

fn recorded(ty: VarType) -> Result<Recorded> {
    let (VarType { kind: VarType::TENSOR, tensor: Some(held), .. }
    | VarType { kind: VarType::ARRAY, array: Some(held), .. }) = ty
    else {
        return Ok(Recorded::Other);
    };
    limits::within(held.tensor.dims.len(), limits::RANK, "a tensor's rank")?;
    Ok(match DType::from_paddle_code(held.tensor.dtype) {
        Some(dtype) if ty.kind == VarType::ARRAY => Recorded::Array(dtype),
        Some(dtype) => Recorded::Tensor(dtype, held.tensor.dims),
        None => Recorded::Other,
    })
}

fn int(value: impl Into<i64>) -> Attribute<'static> {
    Attribute::Int(value.into())
}

fn float(value: impl Into<f64>) -> Attribute<'static> {
    Attribute::Float(value.into())
}

fn text(bytes: Vec<u8>) -> Attribute<'static> {
    Attribute::Text(String::from_utf8_lossy(&bytes).into_owned().into())
}

fn scalar(scalar: Scalar) -> Attribute<'static> {
    let value = scalar.boolean.map(Attribute::Bool).or(scalar.long.map(int)).or(scalar.float64.map(float));
    let complex = scalar.complex.map(|parts| list(vec![parts.real, parts.imaginary], float));
    value.or(complex).unwrap_or(Attribute::Null)
}

fn list<T>(items: Vec<T>, convert: impl Fn(T) -> Attribute<'static>) -> Attribute<'static> {
    Attribute::List(items.into_iter().map(convert).collect())
}
