//! The ops built so far, and the value that each variable holds after them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::saved::{SavedBlock, SavedProgram};
use crate::ir::tensor::DType;
use crate::paddle::{ABSENT, Attribute, Definition, Id, Op, Paddle2Op, Recorded, Warning};
use crate::problem::{Problem, Result};

pub type Attributes = Vec<(Cow<'static, str>, Attribute<'static>)>;

/// An op that is still to be added.
#[derive(Clone)]
pub struct Draft<'s> {
    /// With its dialect.
    pub kind: Cow<'static, str>,
    pub operands: Vec<Id>,
    pub attributes: Attributes,
    pub targets: Vec<Target<'s>>,
}

/// The variables that one result is written to.
#[derive(Clone, Copy)]
pub enum Target<'s> {
    Unused,
    /// No variable, but later steps read it.
    Inner,
    One(&'s str),
    List(&'s [String]),
}

impl<'s> Draft<'s> {
    pub fn new(kind: &'static str, operands: impl Into<Vec<Id>>) -> Self {
        Draft { kind: kind.into(), operands: operands.into(), attributes: Vec::new(), targets: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Attribute<'static>>) -> Self {
        self.attributes.push((name.into(), value.into()));
        self
    }

    /// Has the op give a result that the file may have no variable for.
    pub fn keep_result(&mut self, position: usize) {
        self.targets.resize(self.targets.len().max(position + 1), Target::Unused);
        if matches!(self.targets[position], Target::Unused | Target::List([])) {
            self.targets[position] = Target::Inner;
        }
    }

    pub fn into_op(self, results: Vec<Definition>, names: Vec<String>) -> Op<'static> {
        Op {
            kind: self.kind,
            index: 0,
            layer: None,
            attributes: self.attributes,
            operands: self.operands,
            results,
            blocks: Vec::new(),
            parameter: None,
            paddle2: Some(Box::new(Paddle2Op { names, refusal: None })),
        }
    }
}

/// How a value's rows divide into sequences.
#[derive(Clone, PartialEq)]
pub enum Lod {
    /// The last level divides the rows, and each other one the sequences of the next.
    Levels(Vec<Level>),
    /// It differs between the sides of a branch, the rounds of a loop or the elements of an array.
    Lost,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    /// One sequence, as in an input of the ONNX file.
    Whole,
    /// A value holds the lengths, which are all the same.
    Even(Id),
    /// A value holds the lengths.
    Ragged(Id),
}

impl Lod {
    /// The values that hold its lengths.
    pub fn lengths(&self) -> impl Iterator<Item = Id> {
        let levels = if let Lod::Levels(levels) = self { &levels[..] } else { &[] };
        levels.iter().filter_map(|level| match level {
            Level::Even(lengths) | Level::Ragged(lengths) => Some(*lengths),
            Level::Whole => None,
        })
    }
}

/// A block that is being translated.
pub struct Scope<'s> {
    saved: &'s SavedBlock,
    pub ops: Vec<Op<'static>>,
    /// What this block has written, also to the variables of the blocks around it.
    held: FxHashMap<&'s str, Id>,
    positions: FxHashMap<Id, usize>,
}

impl<'s> Scope<'s> {
    /// The outer variables that the block writes, with their last values, in the order of those.
    pub fn outer_writes(&self) -> Vec<(&'s str, Id)> {
        let is_outer = |(name, _): &(&str, Id)| !self.saved.variables.contains_key(*name);
        let mut writes: Vec<_> = self.held.iter().map(|(&name, &id)| (name, id)).filter(is_outer).collect();
        writes.sort_unstable_by_key(|&(name, id)| (id, name));
        writes
    }
}

pub struct Values<'s> {
    pub program: &'s SavedProgram,
    outer: Vec<Scope<'s>>,
    pub scope: Scope<'s>,
    /// By id.
    types: Vec<Recorded>,
    pub lods: FxHashMap<Id, Lod>,
    /// How many ops have needed a LoD so far.
    pub lod_reads: usize,
    /// Whether one of them has taken an input as one sequence.
    pub takes_one_sequence: bool,
    /// Whether inputs were joined into a batch, each as one sequence.
    pub joins_inputs: bool,
    pub warnings: Vec<Warning>,
    /// The variable that the op at hand writes. The values on the way there are named after it.
    pub goal: &'s str,
}

fn empty_scope(saved: &SavedBlock) -> Scope<'_> {
    Scope { saved, ops: Vec::new(), held: FxHashMap::default(), positions: FxHashMap::default() }
}

impl<'s> Values<'s> {
    pub fn new(program: &'s SavedProgram) -> Self {
        Values {
            program,
            outer: Vec::new(),
            scope: empty_scope(&program.body),
            types: vec![Recorded::Other],
            lods: FxHashMap::default(),
            lod_reads: 0,
            takes_one_sequence: false,
            joins_inputs: false,
            warnings: Vec::new(),
            goal: "",
        }
    }

    pub fn open(&mut self, block: &'s SavedBlock) {
        self.outer.push(std::mem::replace(&mut self.scope, empty_scope(block)));
    }

    pub fn close(&mut self) -> Scope<'s> {
        let outer = self.outer.pop().unwrap_or_else(|| empty_scope(&self.program.body));
        std::mem::replace(&mut self.scope, outer)
    }

    pub fn count(&self) -> usize {
        self.types.len()
    }

    pub fn add_warning(&mut self, warning: Warning) {
        const MOST: usize = 20;
        if self.warnings.len() < MOST && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn scopes(&self) -> impl Iterator<Item = &Scope<'s>> {
        std::iter::once(&self.scope).chain(self.outer.iter().rev())
    }

    /// A variable's type as the file states it: that of the last op to write it.
    pub fn declared(&self, name: &str) -> Recorded {
        let in_block = self.scopes().find_map(|scope| scope.saved.variables.get(name));
        in_block.or_else(|| self.program.weights.get(name)).cloned().unwrap_or_default()
    }

    pub fn type_of(&self, id: Id) -> &Recorded {
        &self.types[id as usize]
    }

    pub fn rank_of(&self, id: Id) -> Option<i64> {
        if let Recorded::Tensor(_, dims) = self.type_of(id) { Some(dims.len() as i64) } else { None }
    }

    /// A block's own variable hides an outer one of the same name.
    pub fn held(&self, name: &str) -> Option<Id> {
        let has = |scope: &&Scope| scope.held.contains_key(name) || scope.saved.variables.contains_key(name);
        self.scopes().find(has)?.held.get(name).copied()
    }

    pub fn read(&mut self, name: &'s str) -> Result<Id> {
        match (self.held(name), self.declared(name)) {
            (Some(id), _) => Ok(id),
            (None, recorded @ Recorded::Array(_)) => Ok(self.start_array(name, recorded)),
            _ => Err(Problem::unsupported(format!(
                "the variable `{name}` is read, and no op before has computed it for inference"
            ))),
        }
    }

    /// An array is empty from the start of the block that declares it.
    fn start_array(&mut self, name: &'s str, recorded: Recorded) -> Id {
        let result = self.fresh(recorded);
        let id = result.id;
        let mut scopes = std::iter::once(&mut self.scope).chain(self.outer.iter_mut().rev());
        if let Some(scope) = scopes.find(|scope| scope.saved.variables.contains_key(name)) {
            scope.ops.push(Draft::new("1.create_array", []).into_op(vec![result], vec![name.to_owned()]));
            scope.held.insert(name, id);
        }
        id
    }

    pub fn fresh(&mut self, recorded: Recorded) -> Definition {
        self.types.push(recorded.clone());
        Definition { id: self.types.len() as Id - 1, recorded }
    }

    /// A new value, which the variable holds from now on.
    pub fn write(&mut self, name: &'s str) -> Definition {
        let result = self.fresh(self.declared(name));
        self.scope.held.insert(name, result.id);
        result
    }

    /// Lets a variable of this block that only a derivative reads stand for a value that exists.
    pub fn keep_for_derivative(&mut self, name: &'s str, id: Id) {
        if self.scope.saved.variables.contains_key(name) {
            self.scope.held.insert(name, id);
        }
    }

    pub fn push(&mut self, op: Op<'static>) {
        let position = self.scope.ops.len();
        self.scope.positions.extend(op.results.iter().map(|result| (result.id, position)));
        self.scope.ops.push(op);
    }

    /// Where in this block the value is made. One from outside may turn out to be carried by a loop.
    pub fn position_of(&self, id: Id) -> Option<usize> {
        self.scope.positions.get(&id).copied()
    }

    pub fn made_by(&self, id: Id) -> Option<&Op<'static>> {
        self.position_of(id).map(|position| &self.scope.ops[position])
    }

    /// Whether a variable of this block holds the value.
    pub fn is_variable(&self, id: Id) -> bool {
        let Some(op) = self.made_by(id) else { return false };
        let mut named = op.results.iter().zip(op.paddle2.iter().flat_map(|older| &older.names));
        named.any(|(result, name)| result.id == id && self.held(name) == Some(id))
    }

    /// The LoD of a value that may be any of these.
    pub fn common_lod(&self, ids: impl IntoIterator<Item = Id>) -> Option<Lod> {
        let lods = ids.into_iter().filter_map(|id| self.lods.get(&id).cloned());
        lods.reduce(|first, second| if first == second { first } else { Lod::Lost })
    }

    /// Adds the op, writes its results to their variables, and gives their ids.
    pub fn finish(&mut self, mut draft: Draft<'s>) -> Vec<Id> {
        let mut results = Vec::new();
        let mut names = Vec::new();
        let mut lists = Vec::new();
        for target in std::mem::take(&mut draft.targets) {
            names.push(if let Target::One(name) = target { name.to_owned() } else { self.step_name(&draft) });
            results.push(match target {
                Target::Unused => Definition { id: ABSENT, recorded: Recorded::Other },
                Target::Inner => self.fresh(Recorded::Other),
                Target::One(name) => self.write(name),
                Target::List(members) => {
                    let list = self.fresh(Recorded::List(members.iter().map(|name| self.declared(name)).collect()));
                    lists.push((list.id, members));
                    list
                }
            });
        }
        let ids = results.iter().map(|result| result.id).collect();
        self.push(draft.into_op(results, names));
        for (list, members) in lists {
            let targets = members.iter().map(|name| Target::One(name)).collect();
            self.finish(Draft { targets, ..Draft::new("0.split", [list]) });
        }
        ids
    }

    fn step_name(&self, draft: &Draft) -> String {
        // A long name would be copied for each of an op's steps.
        let goal = self.goal.get(..200).unwrap_or(self.goal);
        format!("{goal}/{}", &draft.kind[2..])
    }

    /// Adds an op whose one result no variable holds.
    pub fn step(&mut self, draft: Draft, recorded: Recorded) -> Id {
        let result = self.fresh(recorded);
        let name = self.step_name(&draft);
        let id = result.id;
        self.push(draft.into_op(vec![result], vec![name]));
        id
    }

    /// As `step`, for a result of the element type that `like` has. Its rank is left to the shape rules.
    pub fn step_like(&mut self, draft: Draft, like: Id) -> Id {
        self.step(draft, self.type_of(like).clone())
    }

    /// Adds the op, and drafts another that takes its first result and writes that result's variable instead.
    pub fn then(&mut self, mut first: Draft<'s>, kind: &'static str, others: &[Id]) -> Draft<'s> {
        let targets = std::mem::take(&mut first.targets);
        let recorded = if let [Target::One(name), ..] = targets[..] { self.declared(name) } else { Recorded::Other };
        let between = self.step(first, recorded);
        Draft { targets, ..Draft::new(kind, [&[between], others].concat()) }
    }

    pub fn list(&mut self, members: Vec<Id>) -> Id {
        self.step(Draft::new("0.combine", members), Recorded::Other)
    }

    /// A number as a tensor of rank 0, or a list of numbers as a vector.
    pub fn constant(&mut self, value: Attribute<'static>) -> Id {
        let is_float = |value: &Attribute| matches!(value, Attribute::Float(_));
        let (dims, values) = match value {
            Attribute::List(values) => (vec![values.len() as i64], values),
            value => (Vec::new(), vec![value]),
        };
        let dtype = if values.iter().any(is_float) { DType::F64 } else { DType::I64 };
        let draft = match values.first() {
            Some(value) if dims.is_empty() => Draft::new("1.full", []).with("value", value.clone()),
            _ => Draft::new("1.assign_value", []).with("values", Attribute::List(values)),
        };
        self.step(draft.with("shape", &dims[..]).with("dtype", dtype.name()), Recorded::Tensor(dtype, dims))
    }
}
