//! Parameters, lists, and the ops that only pass a value on.

use crate::ir::Weight;
use crate::lower::prelude::*;
use crate::paddle::Recorded;

const fn row(name: &'static str, limits: &'static str) -> Row {
    Row { name, lower: None, limits }
}

/// The walk over the graph lowers these itself.
pub const CONTROL_FLOW: &[Row] = &[
    row("if", ""),
    row("while", "a carried value keeps its element type, and has one of at most eight ranks"),
    row("pylayer", ""),
    row("yield", ""),
    row("array_pop", ""),
    row("data", "not complex"),
    row("feed", "not complex"),
];

pub const OPS: &[Row] = rows! {
    "parameter" => parameter;
    "fetch" => |op| pass_on(op, &["name", "col"]);
    "builtin.shadow_output" => |op| pass_on(op, &["output_name"]);
    "builtin.combine" => |op| Ok(Item::List(op.operands.as_slice().into()));
    "builtin.split" => members;
    "builtin.slice" => member;
    "assign" => |op| pass_on(op, &[]);
    "assign_out" => |op| op.operands().map(|[source, _]| source.clone());
    "share_data" => |op| pass_on(op, &[]);
    "memcpy" => |op| pass_on(op, &["dst_place_type"]);
    "memcpy_d2h" => |op| pass_on(op, &["dst_place_type"]);
    "memcpy_h2d" => |op| pass_on(op, &["dst_place_type"]);
    "assign_array" => |op| pass_on(op, &[]);
    "select_input" => select_input;
    "print" => print, "prints nothing";
    "assert" => assert, "checks nothing";
};

fn parameter<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let Recorded::Tensor(dtype, dims) = op.recorded(0)? else { return Ok(Item::Absent) };
    let Some(parameter) = op.raw.parameter.as_ref().filter(|parameter| parameter.stored) else {
        return Ok(Item::Absent);
    };
    // Reading the file has checked the dims.
    let shape = dims.iter().map(|&size| size as usize).chain(dtype.complex_part().map(|_| 2)).collect();
    let offset = op.g.weights().and_then(|file| file.offset(&parameter.name));
    let weight = Weight::stored(&parameter.name, dtype.complex_part().unwrap_or(*dtype), shape, offset);
    Ok(Item::of_dtype(*dtype, op.g.weight(weight)))
}

fn pass_on<'g>(op: &Op<'g>, ignored: &[&str]) -> Result<Item<'g>> {
    op.ignore(ignored);
    op.operands().map(|[x]| x.clone())
}

fn members<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    match op.operands()? {
        [Item::List(items)] => Ok(items.to_vec()),
        _ => Err(Problem::operand("the operand is not a list")),
    }
}

fn member<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let index: i64 = op.attr("index")?;
    members(op)?.get(index as usize).cloned().ok_or_else(|| Problem::attribute(format!("the list has no item {index}")))
}

/// Paddle 2 runs each side of a branch apart, and then chooses between their results by position.
fn select_input<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [position, first, second] = op.operands()?;
    let g = op.g;
    let is_second = position.scalar(DType::Bool)?;
    if let (Item::Array(first), Item::Array(second)) = (first, second) {
        let chosen = g.branch(is_second, || Ok(vec![second.sequence(g)]), || Ok(vec![first.sequence(g)]))?;
        return Ok(Item::Array(Array::Sequence(chosen[0])));
    }
    let side = |item: &Item<'g>| Ok(vec![item.tensor()?.cast(op.result_dtype(0)?)]);
    Ok(g.branch(is_second, || side(second), || side(first))?[0].into())
}

fn print<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    op.warn("the ONNX file prints nothing");
    op.ignore(&[
        "print_tensor_name",
        "print_tensor_type",
        "print_tensor_shape",
        "print_tensor_layout",
        "print_tensor_lod",
    ]);
    pass_on(op, &["first_n", "message", "summarize", "print_phase", "is_forward"])
}

fn assert<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    if op.operands.first().and_then(|condition| condition.tensor().ok()?.as_int()).is_none_or(|holds| holds == 0) {
        op.warn("the ONNX file does not check this condition, and goes on where Paddle stops");
    }
    op.ignore(&["summarize"]);
    Ok(Vec::new())
}
