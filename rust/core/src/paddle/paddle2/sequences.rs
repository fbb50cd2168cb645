//! LoD: a tensor that lists the rows of several sequences one after the other, with their lengths kept beside it.
//!
//! ONNX has nothing like it. But an input can be one sequence, and the rows of `im2sequence` form one for each image.

use super::call::Call;
use super::values::{Lod, Values};
use crate::paddle::Id;
use crate::problem::{Problem, Result};

fn needs_lod() -> Problem {
    Problem::unsupported("the op needs a ragged (LoD) batch, which ONNX lacks")
        .help("export the model again with padded batches and their lengths, or cut the op off with --outputs")
}

/// For an op that has no row, since it makes no sense without LoD.
pub fn refusal(kind: &str) -> Option<Problem> {
    const OTHERS: &[&str] = &[
        "attention_lstm",
        "beam_search",
        "beam_search_decode",
        "box_clip",
        "generate_proposals",
        "lstmp",
        "match_matrix_tensor",
        "max_sequence_len",
        "retinanet_detection_output",
        "row_conv",
        "shrink_rnn_memory",
        "var_conv_2d",
    ];
    let is_about_lod = kind.starts_with("sequence_") || kind.split('_').any(|word| word == "lod");
    (is_about_lod || OTHERS.contains(&kind)).then(needs_lod)
}

/// The LoD of the op's results. An op that works on each sequence gets the input `Batch`, whose rows count them.
pub fn follow(values: &mut Values, call: &mut Call) -> Result<Option<Lod>> {
    let kind = &*call.saved.kind;
    let given = call.input("X").into_iter().chain(call.inputs()).find_map(|id| values.lods.get(&id).copied());
    let is_padded = call.input("Length").or(call.input("InputLength")).is_some();
    if matches!(kind, "lstm" | "gru" | "crf_decoding" | "ctc_align") && !is_padded {
        match given {
            Some(Lod::EvenAs(images)) => call.set_input("Batch", images),
            Some(Lod::Ragged) => return Err(needs_lod()),
            None => values.warn(
                "the model takes a ragged (LoD) batch, which ONNX lacks: feed the ONNX file one sequence at a time"
                    .to_owned(),
            ),
        }
    }
    Ok(match kind {
        "im2sequence" => call.input("X").map(Lod::EvenAs),
        "ctc_align" if !is_padded => given.map(|_| Lod::Ragged),
        "multiclass_nms" | "multiclass_nms2" => Some(Lod::Ragged),
        _ => given,
    })
}

pub fn warn_of_ragged_output(values: &mut Values, name: &str, id: Id) {
    if values.lods.get(&id) == Some(&Lod::Ragged) {
        values.warn(format!(
            "`{name}` lists the rows of the whole batch, and ONNX lacks the LoD that tells them apart: \
             feed one image at a time"
        ));
    }
}
