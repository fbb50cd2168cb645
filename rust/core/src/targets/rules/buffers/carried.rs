//! Finds bounds on the carried values that hold from each round to the next, and builds the loop on them.

use super::body::Body;
use super::bounds::{Bounds, Line};
use super::counts::Rounds;
use super::padded::{Lengths, Padded, resized};
use crate::ir::{Block, Graph, LOOP_OUTPUTS, Type};
use crate::problem::{Problem, ensure};
use crate::rewrite::prelude::*;

/// A bound that fails this often is dropped.
const MOST_REVISIONS: u8 = 5;
const MOST_ATTEMPTS: usize = 16;

/// What a loop begins with.
pub struct Start<'g> {
    /// The number that the old body has for the first round.
    pub round: i64,
    pub count: Option<Val<'g>>,
    pub condition: Option<Val<'g>>,
    pub entries: Vec<Val<'g>>,
}

/// What is assumed of a carried integer, or of a carried value's length along one axis. It holds for the entry.
struct Assumption {
    position: usize,
    axis: Option<usize>,
    entry: i64,
    bounds: Bounds,
    revisions: u8,
}

impl Assumption {
    /// Tells whether it holds for the next round too, and otherwise makes the next guess: that the number moves by a
    /// fixed step, then that it stays within a range, and then that it rises by no more than some step.
    fn confirm(&mut self, rounds: Rounds, next: Bounds) -> bool {
        let Bounds { low, high } = self.bounds;
        let low_holds = low.is_none() || rounds.is_ordered(low.map(Line::one_round_later), next.low);
        let high_holds = high.is_none() || rounds.is_ordered(next.high, high.map(Line::one_round_later));
        if low_holds && high_holds {
            return true;
        }
        let step = next.exact().map(|line| line.start - self.entry).filter(|&step| step > 0 && self.revisions == 0);
        if let Some(step) = step {
            self.bounds = Bounds::exactly(self.entry, step);
            self.revisions = 1;
        } else if self.revisions < 2 {
            let [low, high] = [next.low, next.high].map(|line| Line::new(line?.start, 0));
            self.bounds = Bounds { low, high }.or(Bounds::exactly(self.entry, 0));
            self.revisions = 2;
        } else {
            self.bounds.low = low.filter(|_| low_holds);
            self.bounds.high = if high_holds { high } else { self.steeper(next.high) };
            self.revisions += 1;
        }
        false
    }

    fn steeper(&self, next: Option<Line>) -> Option<Line> {
        let (high, next) = self.bounds.high.zip(next).filter(|_| self.revisions < MOST_REVISIONS)?;
        let slope = high.slope.max(next.slope).max(next.start - high.start);
        let is_first_step = high.start <= self.entry + slope && high.slope == 0;
        Line::new(if is_first_step { self.entry } else { high.start }, slope)
    }
}

/// A padded axis of a carried value. Its length is carried too.
struct Buffer<'g> {
    position: usize,
    axis: usize,
    size: Dim<'g>,
    bounds: Bounds,
    length: Val<'g>,
}

/// The results of a loop that gives what this body gives from this start, in no round after `last_round`.
pub fn padded_loop<'g>(g: &'g Graph, old: &Block, start: &Start<'g>, last_round: Dim<'g>) -> Result<Vec<Val<'g>>> {
    let mut assumptions = first_assumptions(&start.entries)?;
    for _ in 0..MOST_ATTEMPTS {
        let rounds = Rounds { g, current: g.input(Type::fixed(DType::I64, &[])), last: last_round };
        let results = Attempt::new(rounds, start, &assumptions).and_then(|attempt| attempt.run(old, &mut assumptions));
        if let Some(results) = g.take_problem().map_or(results, Err)? {
            return Ok(results);
        }
    }
    Err(Problem::unsupported("a size has no known bound"))
}

/// That nothing changes.
fn first_assumptions(entries: &[Val]) -> Result<Vec<Assumption>> {
    let mut assumptions = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        let number = entry.as_int().filter(|_| entry.contents().is_some()).map(|number| (None, number));
        let shape = entry.shape()?;
        let sizes = shape.iter().enumerate().filter_map(|(axis, size)| Some((Some(axis), size.known()?)));
        for (axis, entry) in sizes.chain(number) {
            assumptions.push(Assumption { position, axis, entry, bounds: Bounds::exactly(entry, 0), revisions: 0 });
        }
    }
    Ok(assumptions)
}

/// One try at the new body.
struct Attempt<'a, 'g> {
    rounds: Rounds<'g>,
    start: &'a Start<'g>,
    buffers: Vec<Buffer<'g>>,
    /// The body's inputs for the carried values.
    carried: Vec<Val<'g>>,
}

impl<'a, 'g> Attempt<'a, 'g> {
    fn new(rounds: Rounds<'g>, start: &'a Start<'g>, assumptions: &[Assumption]) -> Result<Self> {
        let g = rounds.g;
        let mut shapes = start.entries.iter().map(|entry| Ok(entry.shape()?.to_vec())).collect::<Result<Vec<_>>>()?;
        let mut buffers = Vec::new();
        for &Assumption { position, axis, bounds, .. } in assumptions {
            let Some(axis) = axis.filter(|_| bounds.constant().is_none()) else { continue };
            let size = rounds.capacity(bounds.high.map(Line::one_round_later))?;
            shapes[position][axis] = size.extent();
            let bounds = Bounds { low: bounds.low.or(Some(Line::ZERO)), ..bounds };
            buffers.push(Buffer { position, axis, size, bounds, length: g.input(Type::fixed(DType::I64, &[1])) });
        }
        let types = start.entries.iter().zip(shapes).map(|(entry, shape)| Type::tensor(entry.dtype(), shape));
        Ok(Attempt { rounds, start, buffers, carried: types.map(|ty| g.input(ty)).collect() })
    }

    /// `None` if an assumption had to be revised.
    fn run(&self, old: &Block, assumptions: &mut [Assumption]) -> Result<Option<Vec<Val<'g>>>> {
        let g = self.rounds.g;
        let goes_on = g.input(Type::fixed(DType::Bool, &[]));
        let (nodes, outputs) = g.capture(|| -> Result<_> {
            let inputs = [self.round(), Padded::plain(goes_on, true)].into_iter().chain(self.values(assumptions));
            let outputs = Body::new(self.rounds, old.inputs.iter().copied().zip(inputs)).block(old)?;
            let next = &outputs[LOOP_OUTPUTS..];
            let mut all_hold = true;
            for assumption in assumptions {
                let value = &next[assumption.position];
                let bounds = assumption.axis.map_or(Ok(value.bounds()), |axis| value.length_bounds(axis))?;
                all_hold &= assumption.confirm(self.rounds, bounds);
            }
            let next_round = self.rounds.current + 1;
            all_hold.then(|| Ok([vec![outputs[0].val], self.in_buffers(next)?, vec![next_round]].concat())).transpose()
        });
        let Some(outputs) = outputs? else { return Ok(None) };
        let lengths = self.buffers.iter().map(|buffer| buffer.length);
        let carried = Vec::from_iter(self.carried.iter().copied().chain(lengths).chain([self.rounds.current]));
        let inputs =
            [g.input(self.rounds.current.ty()), goes_on].iter().chain(&carried).map(|input| input.id()).collect();
        let body = Block { inputs, nodes, outputs: outputs.into_iter().map(Val::id).collect() };

        let entries = Vec::from_iter(self.start.entries.iter().map(|&entry| Padded::plain(entry, false)));
        let operands = self.in_buffers(&entries)?.into_iter().chain([g.int(0)]).map(Some);
        let node = g.node(Loop, [self.start.count, self.start.condition].into_iter().chain(operands));
        let types = Vec::from_iter(carried.iter().map(|value| value.ty()));
        let mut results = node.block("body", body).typed(types).emit_all(carried.len());
        let lengths = results.split_off(self.carried.len());
        for (buffer, length) in self.buffers.iter().zip(lengths) {
            results[buffer.position] = results[buffer.position].slice(buffer.axis as i64, 0, length);
        }
        Ok(Some(results))
    }

    fn round(&self) -> Padded<'g> {
        let round = self.rounds.current + self.start.round;
        Padded::of_counts(round, vec![self.rounds.varying(round.into(), Bounds::exactly(self.start.round, 1))])
    }

    /// The carried values, as the body sees them.
    fn values(&self, assumptions: &[Assumption]) -> Vec<Padded<'g>> {
        let mut lengths = vec![Lengths::new(); self.carried.len()];
        for buffer in &self.buffers {
            lengths[buffer.position].insert(buffer.axis, self.rounds.varying(buffer.length.into(), buffer.bounds));
        }
        let mut values = Vec::from_iter(self.carried.iter().zip(lengths).map(|(&val, all)| Padded::new(val, all)));
        for number in assumptions.iter().filter(|assumption| assumption.axis.is_none()) {
            let value = &mut values[number.position];
            if !value.is_padded() {
                *value = Padded::of_counts(value.val, vec![self.rounds.varying(value.val.into(), number.bounds)]);
            }
        }
        values
    }

    /// Values in the shapes in which they are carried, followed by their lengths.
    fn in_buffers(&self, values: &[Padded<'g>]) -> Result<Vec<Val<'g>>> {
        let mut vals = Vec::from_iter(values.iter().map(|value| value.val));
        let mut padded_axes: usize = values.iter().map(|value| value.lengths.len()).sum();
        for &Buffer { position, axis, size, .. } in &self.buffers {
            vals[position] = resized(vals[position], axis, size)?;
            vals.push(values[position].length(axis)?.dim.vector(self.rounds.g));
            padded_axes -= usize::from(values[position].lengths.contains_key(&axis));
        }
        let fit = padded_axes == 0 && vals.iter().zip(&self.carried).all(|(val, carried)| val.ty() == carried.ty());
        ensure!(fit, unsupported, "a value changes its rank, or a size that is not known");
        Ok(vals)
    }
}
