//! LoD: a tensor that lists the rows of several sequences one after the other, with their lengths kept beside it.
//!
//! ONNX has nothing like it. So an input is one sequence, and lengths that the graph computes itself become ordinary
//! values, which the ops that need them get as an operand.

use super::call::Call;
use super::values::{Draft, Level, Lod, Target, Values};
use crate::ir::tensor::DType;
use crate::paddle::{ABSENT, Attribute, Block, Id, Recorded, Warning};
use crate::problem::{Problem, Result, ensure};

/// How an op's results get their LoD.
pub enum Outcome {
    Given(Option<Lod>),
    /// The result at this position holds the lengths, which replace the last of the `outer` levels.
    Computed {
        position: usize,
        outer: Vec<Level>,
    },
    /// The first result is a list of tensors, and the second a list of their lengths.
    Distributed,
    /// Each image of this tensor gives a sequence, all of one length.
    EachImage(Id),
}

fn lengths_type() -> Recorded {
    Recorded::Tensor(DType::I64, vec![-1])
}

/// For an op that has no row.
pub fn refusal(kind: &str) -> Option<Problem> {
    const OTHERS: &[&str] = &["attention_lstm", "beam_search", "beam_search_decode", "var_conv_2d"];
    let is_about_lod = kind.starts_with("sequence_") || kind.split('_').any(|word| word == "lod");
    (is_about_lod || OTHERS.contains(&kind)).then(|| {
        Problem::unsupported("this op on a ragged (LoD) batch is not converted")
            .help("export the model again with padded batches and their lengths, or cut the op off with --outputs")
    })
}

pub fn lost_lod() -> Problem {
    Problem::unsupported("the lengths of a ragged (LoD) batch depend on a branch, a loop or an array")
        .help("export the model again with padded batches and their lengths, or cut the op off with --outputs")
}

/// The levels of a value that an op needs to have some. Without any, it is an input's, which need not declare its LoD.
fn levels(values: &mut Values, id: Id) -> Result<Vec<Level>> {
    let levels = match values.lods.get(&id) {
        Some(Lod::Levels(levels)) => levels.clone(),
        Some(Lod::Lost) => return Err(lost_lod()),
        None => vec![Level::Whole],
    };
    values.lod_reads += 1;
    values.takes_one_sequence |= levels.contains(&Level::Whole);
    Ok(levels)
}

/// The operand that stands for the innermost level. It is absent for one sequence.
fn lengths_operand(levels: &[Level]) -> Id {
    match levels.last() {
        Some(Level::Even(lengths) | Level::Ragged(lengths)) => *lengths,
        _ => ABSENT,
    }
}

/// Gives the op the lengths of one input as another, and returns that input's levels.
fn pass_lengths<'s>(values: &mut Values, call: &mut Call<'s>, slot: &str, into: &'s str) -> Result<Vec<Level>> {
    let levels = levels(values, call.required_input(slot)?)?;
    call.set_input(into, lengths_operand(&levels));
    Ok(levels)
}

/// The innermost lengths as a tensor, also for one sequence.
fn stated_lengths(values: &mut Values, id: Id) -> Result<Id> {
    let lengths = lengths_operand(&levels(values, id)?);
    Ok(values.step(Draft::new("1.legacy_lengths", [id, lengths]), lengths_type()))
}

fn lod_of(levels: Vec<Level>) -> Outcome {
    Outcome::Given((!levels.is_empty()).then_some(Lod::Levels(levels)))
}

/// For an op that changes each sequence's length, and gives the new ones as its result at `position`.
fn resized(mut levels: Vec<Level>, position: usize) -> Outcome {
    if levels.last() == Some(&Level::Whole) {
        return lod_of(levels);
    }
    levels.pop();
    Outcome::Computed { position, outer: levels }
}

fn counted_by(position: usize) -> Outcome {
    Outcome::Computed { position, outer: Vec::new() }
}

/// Most ops hand on the LoD of their main input.
fn inherited(values: &Values, call: &Call) -> Outcome {
    let main = ["X", "Input", "Ids"].into_iter().filter_map(|slot| call.input(slot));
    Outcome::Given(main.chain(call.inputs()).find_map(|id| values.lods.get(&id).cloned()))
}

/// Adds the inputs that stand for LoD.
pub fn prepare<'s>(values: &mut Values<'s>, call: &mut Call<'s>) -> Result<Outcome> {
    let is_padded = call.input("Length").or(call.input("InputLength")).is_some();
    let is_matrix = |slot: &str| call.input(slot).and_then(|id| values.rank_of(id)) == Some(2);
    Ok(match &*call.saved.kind {
        "sequence_conv" | "sequence_enumerate" | "sequence_reverse" | "sequence_softmax" => {
            lod_of(pass_lengths(values, call, "X", "Lengths")?)
        }
        "row_conv" | "add_position_encoding" if is_matrix("X") => lod_of(pass_lengths(values, call, "X", "Lengths")?),
        "lstm" | "lstmp" | "gru" | "box_clip" => lod_of(pass_lengths(values, call, "Input", "Lengths")?),
        "crf_decoding" if !is_padded => lod_of(pass_lengths(values, call, "Emission", "Lengths")?),
        "ctc_align" if !is_padded => resized(pass_lengths(values, call, "Input", "Lengths")?, 1),
        "sequence_erase" | "sequence_reshape" | "sequence_slice" => {
            resized(pass_lengths(values, call, "X", "Lengths")?, 1)
        }
        "sequence_pool" | "sequence_pad" => pooled(pass_lengths(values, call, "X", "Lengths")?),
        "fused_embedding_seq_pool" => pooled(pass_lengths(values, call, "Ids", "Lengths")?),
        "sequence_scatter" => {
            pass_lengths(values, call, "Ids", "Lengths")?;
            Outcome::Given(None)
        }
        "sequence_expand_as" => lod_of(pass_lengths(values, call, "Y", "Lengths")?),
        "sequence_expand" => expand(values, call)?,
        "sequence_concat" => {
            let parts = call.list("X").into_iter().map(|id| levels(values, id)).collect::<Result<Vec<_>>>()?;
            call.set_list("Lengths", parts.iter().map(|levels| lengths_operand(levels)).collect());
            resized(parts.into_iter().next().unwrap_or_default(), 1)
        }
        "match_matrix_tensor" => {
            pass_lengths(values, call, "Y", "YLengths")?;
            resized(pass_lengths(values, call, "X", "Lengths")?, 2)
        }
        "sequence_topk_avg_pooling" => lod_of(pass_lengths(values, call, "ROW", "Lengths")?),
        "sequence_unpad" | "retinanet_detection_output" => counted_by(1),
        "lod_rank_table" => {
            let levels = pass_lengths(values, call, "X", "Lengths")?;
            ensure!(levels.len() == 1, unsupported, "a recurrence over nested sequences is not converted");
            lod_of(levels)
        }
        "lod_tensor_to_array" | "max_sequence_len" => Outcome::Given(None),
        "array_to_lod_tensor" => lod_of(levels(values, call.required_input("RankTable")?)?),
        "reorder_lod_tensor_by_rank" | "shrink_rnn_memory" => match pass_optional_lengths(values, call)? {
            Some(levels) => resized(levels, 1),
            None => Outcome::Given(None),
        },
        "lod_reset" => reset(values, call)?,
        "concat" => concat(values, call)?,
        "im2sequence" => Outcome::EachImage(call.required_input("X")?),
        "write_to_array" => {
            let array = call.saved.output("Out").first().and_then(|name| values.held(name));
            Outcome::Given(values.common_lod(array.into_iter().chain(call.input("X"))))
        }
        "generate_proposals" | "generate_proposals_v2" | "matrix_nms" => counted_by(2),
        "multiclass_nms" | "multiclass_nms2" | "multiclass_nms3" => {
            if is_matrix("Scores") {
                count_regions(values, call, "BBoxes")?;
            }
            counted_by(2)
        }
        "roi_align" | "roi_pool" | "psroi_pool" => {
            let map = values.type_of(call.required_input("X")?);
            if !matches!(map, Recorded::Tensor(_, dims) if dims.first() == Some(&1)) {
                count_regions(values, call, "ROIs")?;
            }
            inherited(values, call)
        }
        "distribute_fpn_proposals" => {
            count_regions(values, call, "FpnRois")?;
            Outcome::Distributed
        }
        "collect_fpn_proposals" => {
            if call.input("MultiLevelRoIsNum").is_none() {
                let counts = call.list("MultiLevelScores").into_iter().map(|scores| stated_lengths(values, scores));
                call.set_list("MultiLevelRoIsNum", counts.collect::<Result<_>>()?);
            }
            counted_by(1)
        }
        _ => inherited(values, call),
    })
}

/// Each of the innermost sequences becomes one row.
fn pooled(mut levels: Vec<Level>) -> Outcome {
    levels.pop();
    lod_of(levels)
}

/// Paddle 2 states how many regions each image has, where Paddle 1 had their LoD.
fn count_regions(values: &mut Values, call: &mut Call, slot: &str) -> Result<()> {
    let regions = call.required_input(slot)?;
    if call.input("RoisNum").is_none() && values.lods.get(&regions) != Some(&Lod::Lost) {
        call.set_input("RoisNum", stated_lengths(values, regions)?);
    }
    Ok(())
}

fn declares_lod(values: &Values, call: &Call, slot: &str) -> bool {
    call.saved.input(slot).first().is_some_and(|name| values.program.lod_levels.contains_key(name))
}

/// A level of `Y` says how often each sequence of `X` is repeated, or each row if `X` has no LoD.
fn expand(values: &mut Values, call: &mut Call) -> Result<Outcome> {
    let reference = levels(values, call.required_input("Y")?)?;
    let level = call.take_attribute("ref_level").and_then(|level| level.as_int()).unwrap_or(-1);
    let depth = usize::try_from(level).map_or(reference.len(), |level| level + 1);
    let (outer, inner) = reference
        .split_at_checked(depth)
        .ok_or_else(|| Problem::attribute(format!("`ref_level` is {level}, and `Y` has no such level")))?;
    call.set_input("Repeats", lengths_operand(outer));
    // An outer level counts the sequences of the next one, and not rows.
    match inner.first() {
        Some(Level::Whole) => call.set_input("Y", values.constant((&[1][..]).into())),
        Some(Level::Even(lengths) | Level::Ragged(lengths)) => call.set_input("Y", *lengths),
        None => {}
    }
    Ok(pass_optional_lengths(values, call)?.map_or(Outcome::Given(None), |_| counted_by(1)))
}

/// For an op that takes `X` as sequences if it has a LoD, and else as rows.
fn pass_optional_lengths(values: &mut Values, call: &mut Call) -> Result<Option<Vec<Level>>> {
    // Some ops give a LoD and do not declare it.
    let has_lengths = values.lods.get(&call.required_input("X")?).is_some_and(|lod| lod.lengths().count() > 0);
    let has_lod = has_lengths || declares_lod(values, call, "X");
    call.set_attribute("has_lod", has_lod);
    has_lod.then(|| pass_lengths(values, call, "X", "Lengths")).transpose()
}

/// Takes the LoD of `Y`, or else offsets from its elements or from an attribute.
fn reset(values: &mut Values, call: &mut Call) -> Result<Outcome> {
    let appends = call.take_attribute("append") == Some(true.into());
    let stated = call.take_attribute("target_lod").unwrap_or(Attribute::List(Vec::new()));
    let like = call.take_input("Y").and_then(|ids| ids.first().copied());
    let may_hold_offsets = |id: Id| matches!(values.type_of(id), Recorded::Tensor(DType::I32, _));
    if let Some(like) = like.filter(|&like| declares_lod(values, call, "Y") || !may_hold_offsets(like)) {
        return Ok(Outcome::Given(values.lods.get(&like).cloned()));
    }
    let offsets = like.unwrap_or_else(|| values.constant(stated));
    let mut outer = Vec::new();
    if appends && declares_lod(values, call, "X") {
        outer = levels(values, call.required_input("X")?)?;
    }
    outer.push(Level::Ragged(values.step(Draft::new("1.legacy_lengths_between", [offsets]), lengths_type())));
    Ok(lod_of(outer))
}

/// Along the first axis, the sequences of all parts make one batch.
fn concat(values: &mut Values, call: &Call) -> Result<Outcome> {
    let parts = call.list("X");
    let axis = call.attribute("axis").and_then(Attribute::as_int).unwrap_or(0);
    let rank = parts.first().and_then(|&id| values.rank_of(id)).unwrap_or(0);
    let is_computed = call.input("AxisTensor").is_some();
    let joins_rows = is_computed || axis == 0 || axis == -rank;
    if parts.len() < 2 || !joins_rows || !parts.iter().all(|id| values.lods.contains_key(id)) {
        return Ok(inherited(values, call));
    }
    let mut lengths = Vec::new();
    for part in parts {
        let operand = match &values.lods[&part] {
            Lod::Levels(levels) if levels.len() == 1 && !is_computed => lengths_operand(levels),
            _ => return Ok(Outcome::Given(Some(Lod::Lost))),
        };
        values.joins_inputs |= operand == ABSENT;
        lengths.push(values.step(Draft::new("1.legacy_lengths", [part, operand]), lengths_type()));
    }
    let operands = [values.list(lengths), values.constant(0.into())];
    Ok(lod_of(vec![Level::Ragged(values.step(Draft::new("1.concat", operands), lengths_type()))]))
}

/// Adds the op, and notes the LoD of the values from `first` on.
pub fn finish<'s>(values: &mut Values<'s>, mut draft: Draft<'s>, outcome: Outcome, first: usize) {
    let lod = match outcome {
        Outcome::Given(lod) => {
            values.finish(draft);
            lod
        }
        Outcome::Computed { position, mut outer } => {
            draft.keep_result(position);
            outer.push(Level::Ragged(values.finish(draft)[position]));
            Some(Lod::Levels(outer))
        }
        Outcome::EachImage(images) => {
            let rows = values.finish(draft).first().copied().unwrap_or(ABSENT);
            let lengths = values.step(Draft::new("1.legacy_even_lengths", [rows, images]), lengths_type());
            Some(Lod::Levels(vec![Level::Even(lengths)]))
        }
        Outcome::Distributed => return finish_distributed(values, draft),
    };
    // Beside the counts themselves, which a model may give as an output.
    let counts = lod.as_ref().and_then(|lod| lod.lengths().last());
    for id in (first as Id..values.count() as Id).filter(|&id| Some(id) != counts) {
        values.lods.extend(lod.clone().map(|lod| (id, lod)));
    }
}

fn finish_distributed<'s>(values: &mut Values<'s>, mut draft: Draft<'s>) {
    let members = if let Some(Target::List(members)) = draft.targets.first() { *members } else { &[] };
    draft.keep_result(1);
    let counts = values.finish(draft)[1];
    for (index, name) in members.iter().enumerate() {
        let lengths = values.step(Draft::new("0.slice", [counts]).with("index", index as i64), Recorded::Other);
        values.lods.extend(values.held(name).map(|id| (id, Lod::Levels(vec![Level::Ragged(lengths)]))));
    }
}

pub fn declare_input(values: &mut Values, name: &str, id: Id) {
    if let Some(&depth) = values.program.lod_levels.get(name) {
        values.lods.insert(id, Lod::Levels(vec![Level::Whole; depth]));
    }
}

pub fn warn_of_ragged_output(values: &mut Values, name: &str, id: Id) {
    let is_ragged = match values.lods.get(&id) {
        Some(Lod::Levels(levels)) => levels.iter().any(|level| matches!(level, Level::Ragged(_))),
        Some(Lod::Lost) => true,
        None => false,
    };
    // An output that counts the rows tells them apart.
    let counts = values.lods.get(&id).and_then(|lod| lod.lengths().last());
    if is_ragged && counts.is_none_or(|counts| !values.is_variable(counts)) {
        let text = format!(
            "`{name}` lists the rows of the whole batch, and ONNX lacks the LoD that tells them apart: \
             feed one image or sequence at a time"
        );
        values.add_warning(Warning { text, output: Some(name.to_owned()) });
    }
}

/// Marks the inputs that the file takes as one sequence, and gives the warning that names them.
pub fn mark_inputs(values: &Values, body: &mut Block) -> Option<String> {
    if !(values.takes_one_sequence || values.joins_inputs && values.lod_reads > 0) {
        return None;
    }
    let is_declared = |id: Id| values.lods.contains_key(&id);
    let has_free_rows = |id: Id| matches!(values.type_of(id), Recorded::Tensor(_, dims) if dims.first() < Some(&0));
    let mut feeds: Vec<_> = body.ops.iter_mut().filter(|op| op.name() == "feed" && op.results.len() == 1).collect();
    if feeds.iter().any(|feed| is_declared(feed.results[0].id)) {
        feeds.retain(|feed| is_declared(feed.results[0].id));
    } else if feeds.iter().any(|feed| has_free_rows(feed.results[0].id)) {
        feeds.retain(|feed| has_free_rows(feed.results[0].id));
    }
    const MOST_NAMED: usize = 4;
    let names = feeds.iter().filter_map(|feed| feed.paddle2.as_ref()?.names.first());
    let mut named = names.take(MOST_NAMED).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if feeds.len() > MOST_NAMED {
        named += &format!(" and {} more", feeds.len() - MOST_NAMED);
    }
    feeds.into_iter().for_each(|feed| feed.attributes.push(("is_one_sequence".into(), true.into())));
    Some(format!(
        "the model takes a ragged (LoD) batch in {named}, which ONNX lacks: feed the ONNX file one sequence at a time, \
         since it would read the rows of several as one long sequence"
    ))
}
