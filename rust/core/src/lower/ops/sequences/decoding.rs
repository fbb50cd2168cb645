//! Finds the best sequence of tags, as the last layer of a CRF tagger does.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "viterbi_decode" => viterbi_decode;
};

fn best(scores: Val, axis: i64) -> Val {
    scores.graph().node(ArgMax, [scores]).axis(axis).keepdims(false).emit()
}

/// The tag at every step of the paths that end in `last`, which is `[1, batch, 1]`.
/// `parents` is `[steps, batch, tags]`, and names the tag one step before.
fn trace_back<'g>(parents: Val<'g>, last: Val<'g>) -> Result<Val<'g>> {
    let g = parents.graph();
    let last_step = (parents.dim(0)? - 1).scalar(g);
    let traced = g.repeat(Some(last_step), None, &[last], |round, traced| {
        let options = parents.gather(0, (last_step - round).unsqueeze(&[0]));
        let tags = traced[0].slice(0, 0, 1);
        let earlier = g.node(GatherElements, [options, tags]).axis(2).emit();
        Ok((None, vec![g.concat(&[earlier, traced[0]], 0)]))
    })?;
    Ok(traced[0])
}

/// With start and stop tags, Paddle reads their scores from the last two rows of the transitions.
fn viterbi_decode<'g>(op: &Op<'g>) -> Result<[Val<'g>; 2]> {
    let [emissions, transitions, lengths] = op.tensors()?;
    let ends = op.attr::<bool>("include_bos_eos_tag")?.then(|| [-1, -2].map(|row| transitions.pick(0, row)));
    best_paths(emissions, transitions, lengths, ends)
}

/// The best scores, and their paths up to the longest length. `ends` scores each tag as the first and as the last.
pub fn best_paths<'g>(
    emissions: Val<'g>,
    transitions: Val<'g>,
    lengths: Val<'g>,
    ends: Option<[Val<'g>; 2]>,
) -> Result<[Val<'g>; 2]> {
    let g = emissions.graph();
    let lengths = lengths.cast(DType::I64).unsqueeze(&[1]);
    let steps = Dim::from(lengths.reduce(ReduceMax, &[0, 1], false)).max(1);
    let first = ends.map_or(emissions.pick(1, 0), |[start, _]| emissions.pick(1, 0) + start);
    // A sequence that has ended keeps its scores, and each tag is its own parent.
    let same_tags = g.positions(emissions.dim(2)?).expand(g.sizes(&[1.into(), emissions.dim(0)?, 1.into()]));
    let last = g.repeat(Some((steps - 1).scalar(g)), None, &[first, same_tags], |round, carried| {
        let totals = carried[0].unsqueeze(&[2]) + transitions;
        let is_running = (round + 1).less(lengths);
        let scores = totals.reduce(ReduceMax, &[1], false) + emissions.gather(1, round + 1);
        let parents = is_running.select(best(totals, 1), same_tags);
        Ok((None, vec![is_running.select(scores, carried[0]), g.concat(&[carried[1], parents], 0)]))
    })?;
    let scores = ends.map_or(last[0], |[_, stop]| lengths.greater(0).select(last[0] + stop, last[0]));
    let path = trace_back(last[1], best(scores, 1).unsqueeze(&[0, 2]))?.squeeze(&[2]).transpose(&[1, 0]);
    Ok([scores.reduce(ReduceMax, &[1], false), g.positions(path.dim(1)?).less(lengths).select(path, 0)])
}
