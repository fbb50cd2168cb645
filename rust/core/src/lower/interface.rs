//! The graph's inputs and outputs: their names, their shapes, and which of them are kept.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Aliases;
use super::freed_batch::FreedBatch;
use super::nms_inputs;
use super::pixels;
use super::walk::Walk;
use crate::config::Config;
use crate::ir::limits;
use crate::ir::tensor::Size;
use crate::ir::{Extent, Extents, Type, Val};
use crate::paddle::{Attribute, Block, Id, Op, Recorded};
use crate::problem::{Code, Problem, Result};

pub fn is_input(op: &Op) -> bool {
    matches!(op.name(), "data" | "feed")
}

pub fn is_output(op: &Op) -> bool {
    op.name() == "fetch"
}

fn name_of<'a>(op: &'a Op) -> Result<&'a str> {
    match op.attribute("name") {
        Some(Attribute::Text(name)) if !name.is_empty() => Ok(name),
        _ => Err(Problem::new(Code::BadGraph, "an input or output has no name").at(&op.location())),
    }
}

/// The inputs or the outputs with their positions, in the order of `col` where they have one.
fn by_column<'a>(body: &'a Block<'a>, is_wanted: fn(&Op) -> bool) -> Vec<(usize, &'a Op<'a>)> {
    let mut ops: Vec<_> = body.ops.iter().enumerate().filter(|(_, op)| is_wanted(op)).collect();
    ops.sort_by_key(|(_, op)| if let Some(Attribute::Int(column)) = op.attribute("col") { *column } else { 0 });
    ops
}

pub fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Problem {
    let known = known.into_iter().collect::<Vec<_>>().join(", ");
    Problem::new(Code::UnknownName, format!("the model has no {what} named `{name}`; it has: {known}"))
}

pub struct Output {
    pub name: String,
    /// The position of the op after which the variable `id` is read.
    position: usize,
    pub id: Id,
}

/// The outputs that are asked for, and the ops that they need.
pub struct Selection {
    pub outputs: Vec<Output>,
    pub notes: Vec<String>,
    slots: FxHashMap<usize, Vec<usize>>,
    /// `None` when nothing is cut off.
    needed: Option<Vec<bool>>,
}

impl Selection {
    pub fn new(body: &Block, aliases: &mut Aliases, config: &Config) -> Result<Self> {
        let inputs = by_column(body, is_input)
            .into_iter()
            .map(|(_, op)| name_of(op).map(str::to_owned))
            .collect::<Result<FxHashSet<_>>>()?;
        let mut taken = inputs.clone();
        let mut outputs = Vec::new();
        let mut notes = Vec::new();
        let mut suffix = FxHashMap::default();
        for (position, op) in by_column(body, is_output) {
            let saved_name = name_of(op)?;
            let &[id] = &op.operands[..] else {
                return Err(Problem::new(Code::BadGraph, "an output does not have one operand").at(&op.location()));
            };
            let mut name = saved_name.to_owned();
            while !taken.insert(name.clone()) {
                name =
                    format!("{saved_name}_{}", suffix.entry(saved_name).and_modify(|count| *count += 1).or_insert(1));
            }
            if name != saved_name {
                notes.push(format!("the output `{saved_name}` is called `{name}`, since that name is taken"));
            }
            // The fetch's own result follows the same path as any other op's.
            outputs.push(Output { name, position, id: op.results.first().map_or(id, |result| result.id) });
        }
        if config.no_nms {
            let cuts = ["boxes", "scores"].into_iter().zip(nms_inputs::find(body, aliases)?);
            // An input of that name keeps it.
            let free = |name: &str| if inputs.contains(name) { format!("{name}_1") } else { name.to_owned() };
            outputs = cuts.map(|(name, (position, id))| Output { name: free(name), position, id }).collect();
        }
        if let Some(wanted) = &config.outputs {
            outputs = wanted.iter().map(|name| find_output(body, &outputs, name)).collect::<Result<_>>()?;
            if let Some(twice) = wanted.iter().enumerate().find(|(at, name)| wanted[..*at].contains(name)) {
                return Err(Problem::new(Code::BadOption, format!("--outputs names `{}` twice", twice.1)));
            }
        }
        let needed = (config.no_nms || config.outputs.is_some()).then(|| needed_ops(body, aliases, &outputs));
        if outputs.is_empty() {
            return Err(Problem::new(Code::BadGraph, "the model has no outputs")
                .help("save it with paddle.jit.save and an input_spec"));
        }
        let mut slots = FxHashMap::<usize, Vec<usize>>::default();
        for (slot, output) in outputs.iter().enumerate() {
            aliases.mark_read(output.id);
            slots.entry(output.position).or_default().push(slot);
        }
        Ok(Selection { outputs, notes, slots, needed })
    }

    pub fn needs(&self, position: usize) -> bool {
        self.needed.as_ref().is_none_or(|needed| needed[position])
    }

    pub fn outputs_at(&self, position: usize) -> impl Iterator<Item = (usize, &Output)> {
        self.slots.get(&position).into_iter().flatten().map(|&slot| (slot, &self.outputs[slot]))
    }
}

/// For each op of the body, whether the outputs depend on it.
pub fn needed_ops(body: &Block, aliases: &Aliases, outputs: &[Output]) -> Vec<bool> {
    aliases.needed_ops(body, &Vec::from_iter(outputs.iter().map(|output| (output.position, output.id))))
}

fn find_output(body: &Block, outputs: &[Output], name: &str) -> Result<Output> {
    if let Some(output) = outputs.iter().find(|output| output.name == name) {
        return Ok(Output { name: name.to_owned(), ..*output });
    }
    for (position, op) in body.ops.iter().enumerate().filter(|(_, op)| op.paddle2.is_some() || name.contains(op.name()))
    {
        let location = op.location();
        if let Some(result) = (0..op.results.len()).find(|&result| location.label(result) == name) {
            return Ok(Output { name: name.to_owned(), position, id: op.results[result].id });
        }
    }
    let known = outputs.iter().map(|output| &*output.name);
    Err(unknown_name("output or inner value", name, known).help("`p2o inspect` lists the inner values"))
}

/// Makes the graph's inputs, with the shapes that the user asks for.
pub fn declare_inputs<'g>(
    walk: &mut Walk<'g>,
    body: &'g Block,
    selection: &Selection,
) -> Result<Vec<(String, Val<'g>)>> {
    let inputs = by_column(body, is_input);
    let names = inputs.iter().map(|(_, op)| name_of(op)).collect::<Result<Vec<_>>>()?;
    let mut requests: FxHashMap<&str, &[Size]> = FxHashMap::default();
    for (input, sizes) in &walk.config.input_shapes {
        let name = match (input, &names[..]) {
            (Some(name), _) => names
                .iter()
                .find(|known| *known == name)
                .ok_or_else(|| unknown_name("input", name, names.iter().copied()))?,
            (None, [only]) => only,
            (None, _) => {
                let message =
                    format!("--input-shape must name its input, as NAME=DIMS; the model has: {}", names.join(", "));
                return Err(Problem::new(Code::BadOption, message));
            }
        };
        if requests.insert(name, sizes).is_some() {
            return Err(Problem::new(Code::BadOption, format!("--input-shape is given twice for `{name}`")));
        }
    }
    let mut declared = Vec::new();
    let mut seen = FxHashSet::default();
    for ((position, op), name) in inputs.into_iter().zip(names) {
        if !seen.insert(name) {
            return Err(Problem::new(Code::BadGraph, format!("two inputs are named `{name}`")).at(&op.location()));
        }
        if selection.needs(position) {
            declared.push((
                name.to_owned(),
                declare(walk, op, name, requests.get(name).copied()).map_err(|problem| problem.at(&op.location()))?,
            ));
        }
    }
    Ok(declared)
}

fn declare<'g>(walk: &mut Walk<'g>, op: &Op, name: &str, request: Option<&[Size]>) -> Result<Val<'g>> {
    let (id, dtype, dims) = match op.results.first().map(|result| (result.id, &result.recorded)) {
        Some((id, Recorded::Tensor(dtype, dims))) if dtype.complex_part().is_none() => (id, walk.held_as(*dtype), dims),
        _ => {
            return Err(Problem::unsupported(format!("the input `{name}` is not a tensor of real numbers"))
                .help("pass plain tensors"));
        }
    };
    if let Some(sizes) = request.filter(|sizes| sizes.len() != dims.len()) {
        let message =
            format!("the input `{name}` has the shape {dims:?}, and --input-shape gives {} sizes", sizes.len());
        return Err(Problem::shape(message).help("give one size for each axis"));
    }
    let request = request.map(|sizes| pixels::in_saved_order(sizes, dims, walk.config.preprocessing().as_ref()));
    let mut shape = Vec::new();
    for (axis, &saved) in dims.iter().enumerate() {
        let extent = match request.as_ref().map_or(&Size::Fixed(saved), |sizes| &sizes[axis]) {
            Size::Fixed(..0) if axis == 0 && op.attribute("is_one_sequence").is_some() => {
                walk.g.symbols().named(&format!("{name}.rows_of_one_sequence"))
            }
            Size::Fixed(..0) => walk.g.symbols().of_input(name, axis),
            Size::Fixed(size) => Extent::Known(*size),
            Size::Named(size_name) => walk.g.symbols().named(size_name),
        };
        shape.push(if saved < 0 || extent == Extent::Known(saved) {
            extent
        } else {
            change_fixed_size(walk, axis, saved, extent)
        });
    }
    let elements = shape.iter().fold(1i64, |all, size| all.saturating_mul(size.known().unwrap_or(1).max(1)));
    limits::within(elements, limits::ELEMENTS, "the number of elements in an input")?;
    let val = walk.g.input(Type::tensor(dtype, Extents::from(shape)));
    walk.changed_sizes.declare_input(val, dims);
    walk.assign(id, val.into());
    Ok(val)
}

fn change_fixed_size(walk: &mut Walk, axis: usize, saved: i64, wanted: Extent) -> Extent {
    let agrees = walk
        .freed_batch
        .as_ref()
        .is_none_or(|batch| batch.saved == saved && (batch.wanted == wanted || wanted.known().is_none()));
    if axis > 0 || saved == 0 || !agrees {
        return walk.changed_sizes.change(wanted, || walk.g.fresh_size());
    }
    let batch = walk.freed_batch.get_or_insert_with(|| {
        let size = if wanted.known().is_some() { walk.g.fresh_size() } else { wanted };
        walk.g.symbols().declare_freed_batch(size);
        FreedBatch { saved, size, wanted, reshapes: FxHashMap::default() }
    });
    batch.size
}
