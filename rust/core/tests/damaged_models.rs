//! No damage to a valid model may cause a panic or an internal error.

mod damage;

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::Value;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn models() -> impl Iterator<Item = (String, Vec<u8>)> {
    ["tiny_classifier", "tiny_segmenter", "tiny_tagger"].into_iter().map(|name| {
        let folder = in_repository("models").join(name);
        (fs::read_to_string(folder.join("model.json")).unwrap(), fs::read(folder.join("model.pdiparams")).unwrap())
    })
}

fn converts(text: &str, weights: &[u8], rng: &mut Rng) -> bool {
    damage::convert_or_refuse(text.as_bytes(), weights, rng)
}

#[test]
fn a_damaged_graph_converts_or_is_refused() {
    let mut verdicts = Vec::new();
    for (text, weights) in models() {
        let whole: Value = serde_json::from_str(&text).unwrap();
        for mut rng in (0..200).map(Rng::with_seed) {
            let mut model = whole.clone();
            (0..rng.u8(1..3)).for_each(|_| damage::damage(&mut model, &mut rng));
            verdicts.push(converts(
                &model.to_string(),
                damage::weights_for(&model).as_ref().unwrap_or(&weights),
                &mut rng,
            ));
        }
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}

#[test]
fn files_cut_off_anywhere_are_refused() {
    let mut rng = Rng::with_seed(1);
    for (text, weights) in models() {
        for _ in 0..50 {
            assert!(!converts(&text[..rng.usize(..text.trim_end().len())], &weights, &mut rng));
            assert!(!converts(&text, &weights[..rng.usize(..weights.len())], &mut rng));
        }
    }
}

#[test]
fn any_change_to_the_first_records_head_is_refused() {
    let (text, weights) = models().next().unwrap();
    for position in 0..20 + usize::from(weights[16]) {
        let mut changed = weights.clone();
        changed[position] ^= 1;
        assert!(!converts(&text, &changed, &mut Rng::with_seed(2)), "byte {position}");
    }
}
