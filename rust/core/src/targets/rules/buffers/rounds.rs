//! Reads from a loop's count or condition how many rounds it can run.

use rustc_hash::FxHashSet;

use crate::ir::{Block, LOOP_INPUTS, LOOP_OUTPUTS, ValueId};
use crate::rewrite::prelude::*;

/// Up to here, float32 counts without rounding.
const LARGEST_WHOLE: f64 = (1 << 23) as f64;

/// A whole number that is the same in every round.
#[derive(Clone, Copy)]
enum Whole<'g> {
    Known(i64),
    Computed(Val<'g>),
}

impl<'g> Whole<'g> {
    fn of(val: Val<'g>) -> Option<Self> {
        match val.as_float() {
            Some(number) => whole(number).map(Whole::Known),
            None => (val.is_single() && follows_from_inputs(val)).then_some(Whole::Computed(val)),
        }
    }

    fn dim(self) -> Dim<'g> {
        match self {
            Whole::Known(number) => Dim::Known(number),
            Whole::Computed(val) => Dim::from(val),
        }
    }
}

/// Whether only arithmetic on sizes and on integer inputs leads to a number, so that buffers can be sized before the run.
fn follows_from_inputs(number: Val) -> bool {
    let mut open = vec![number];
    for _ in 0..REACH {
        let Some(val) = open.pop() else { return true };
        if val.contents().is_none() {
            return false;
        }
        let maker = val.producer().filter(|maker| maker.op != Shape);
        open.extend(maker.iter().flat_map(|maker| maker.operands()));
    }
    false
}

fn whole(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < LARGEST_WHOLE).then_some(number as i64)
}

/// Another round follows round `r` only if `from + offset + step * r < to`.
#[derive(Clone, Copy)]
pub struct Limit<'g> {
    from: Whole<'g>,
    offset: i64,
    step: i64,
    to: Whole<'g>,
}

impl<'g> Limit<'g> {
    /// The tightest one that is known, or else one that is computed before the loop.
    pub fn find(node: &Loop<'g>, local: &FxHashSet<ValueId>) -> Option<Self> {
        let mut path = Path { node, body: &node.blocks[0].1, local, facts: Vec::new() };
        path.assume(node.g.val(path.body.outputs[0]), true);
        let count = node.count().and_then(Whole::of);
        let counted = count.map(|to| Limit { from: Whole::Known(0), offset: 1, step: 1, to });
        let compared = path.facts.iter().filter_map(|&(flag, holds)| path.limit(flag, holds));
        compared.chain(counted).min_by_key(|limit| limit.known_last_round().unwrap_or(i64::MAX))
    }

    pub fn known_last_round(self) -> Option<i64> {
        matches!([self.from, self.to], [Whole::Known(_), Whole::Known(_)]).then(|| self.last_round().known())?
    }

    /// No round has a higher number. The first has 0.
    pub fn last_round(self) -> Dim<'g> {
        (self.to.dim() - self.from.dim() - self.offset).max(0).div_ceil(self.step)
    }
}

/// A carried number, or the size of one axis of a carried value.
#[derive(Clone, Copy, PartialEq)]
struct Counter {
    position: usize,
    axis: Option<usize>,
}

/// The way through the body that leads to another round.
struct Path<'a, 'g> {
    node: &'a Loop<'g>,
    body: &'a Block,
    local: &'a FxHashSet<ValueId>,
    /// Single flags, and what each is on that way.
    facts: Vec<(Val<'g>, bool)>,
}

impl<'g> Path<'_, 'g> {
    fn assume(&mut self, flag: Val<'g>, holds: bool) {
        let (flag, holds) = bare(flag, holds);
        if !flag.is_single() || self.facts.len() > REACH || self.facts.contains(&(flag, holds)) {
            return;
        }
        self.facts.push((flag, holds));
        let Some(maker) = flag.producer().filter(|_| self.local.contains(&flag.id())) else { return };
        match (maker.op, holds) {
            (And, true) | (Or, false) => maker.operands().for_each(|operand| self.assume(operand, holds)),
            (If, _) => {
                let sides = [true, false].map(|side| side_of(&maker, flag, side));
                if let Some(excluded) = sides.iter().position(|side| side.as_int() == Some(i64::from(!holds))) {
                    self.assume(maker.x(), excluded == 1);
                    self.assume(sides[1 - excluded], holds);
                }
            }
            _ => {}
        }
    }

    /// The value itself, or what a branch gives for it on this way.
    fn taken(&self, val: Val<'g>) -> Val<'g> {
        let Some(branch) = val.made_by::<If>() else { return val };
        let side = [true, false].into_iter().find(|&side| self.facts.contains(&bare(branch.condition(), side)));
        side.map_or(val, |side| self.taken(side_of(&branch, val, side)))
    }

    fn limit(&self, flag: Val<'g>, holds: bool) -> Option<Limit<'g>> {
        let test = flag.made_by::<Binary>()?;
        let (lower, upper, is_strict) = match (test.op, holds) {
            (Less, true) | (GreaterOrEqual, false) => (test.a(), test.b(), true),
            (LessOrEqual, true) | (Greater, false) => (test.a(), test.b(), false),
            (Greater, true) | (LessOrEqual, false) => (test.b(), test.a(), true),
            (GreaterOrEqual, true) | (Less, false) => (test.b(), test.a(), false),
            _ => return None,
        };
        let to = Whole::of(upper).filter(|_| !self.local.contains(&upper.id()))?;
        let (counter, offset) = self.counter_in(lower)?;
        let entry = self.node.arg(LOOP_INPUTS + counter.position);
        let next = self.node.g.val(self.body.outputs[LOOP_OUTPUTS + counter.position]);
        let (from, (source, step)) = match counter.axis {
            None => (Whole::of(entry)?, self.counter_in(next)?),
            Some(axis) => (
                Whole::Known(entry.known_size(axis as i64).ok()?),
                self.size_in(self.taken(next).extent(axis as i64).ok()?)?,
            ),
        };
        (source == counter && step > 0).then_some(Limit { from, offset: offset - i64::from(!is_strict), step, to })
    }

    /// The counter that a number follows, and by how much the number is larger.
    fn counter_in(&self, mut val: Val<'g>) -> Option<(Counter, i64)> {
        let mut offset = 0;
        for _ in 0..REACH {
            val = self.taken(val);
            if !val.is_single() || !matches!(val.dtype(), DType::I32 | DType::I64 | DType::F32 | DType::F64) {
                return None;
            }
            if let Some(position) = self.body.inputs[LOOP_INPUTS..].iter().position(|&id| id == val.id()) {
                return Some((Counter { position, axis: None }, offset));
            }
            if let Some((counter, more)) = val.contents().and_then(|contents| self.size_in(contents[0])) {
                return Some((counter, offset + more));
            }
            let maker = val.producer()?;
            if maker.op.is(RESHAPES) || maker.op == Cast {
                val = maker.x();
                continue;
            }
            let sign = [(Add, 1), (Sub, -1)].into_iter().find(|&(op, _)| op == maker.op)?.1;
            let (rest, term) = maker.each_order().find_map(|[rest, term]| Some((rest, whole(term.as_float()?)?)))?;
            offset += sign * term;
            val = rest;
        }
        None
    }

    /// The same for a size.
    fn size_in(&self, size: Extent) -> Option<(Counter, i64)> {
        let g = self.node.g;
        for (position, &id) in self.body.inputs[LOOP_INPUTS..].iter().enumerate() {
            for (axis, &carried) in g.val(id).ty().shape.unwrap_or_default().iter().enumerate() {
                let difference = g.symbols().sub(size, carried).known();
                if let (Some(difference), None) = (difference, carried.known()) {
                    return Some((Counter { position, axis: Some(axis) }, difference));
                }
            }
        }
        None
    }
}

/// The same fact, without the negations and reshapes round the flag.
fn bare(flag: Val, holds: bool) -> (Val, bool) {
    match flag.producer() {
        Some(maker) if maker.op == Not => bare(maker.x(), !holds),
        Some(maker) if maker.op.is(RESHAPES) => bare(maker.x(), holds),
        _ => (flag, holds),
    }
}

/// What a branch gives for one of its results, where its condition is `side`.
fn side_of<'g>(branch: &NodeRef<'g>, result: Val<'g>, side: bool) -> Val<'g> {
    let mut pairs = branch.outputs.iter().zip(&branch.blocks[usize::from(!side)].1.outputs);
    pairs.find(|&(&id, _)| id == result.id()).map_or(result, |(_, &given)| branch.g.val(given))
}
