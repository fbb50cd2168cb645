//! Any bytes as the weights of a valid graph.
#![no_main]

mod scratch;

use p2o_core::{Code, Options};

const GRAPH: &str = include_str!("../../models/tiny_tagger/model.json");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options { fp16: bytes.last().is_some_and(|byte| byte % 2 == 0), ..Options::default() };
    match p2o_core::prepare_text(GRAPH, &scratch::file_with(bytes), &options) {
        Ok(plan) => {
            plan.file.write(&mut std::io::sink(), None, &mut |_, _| true).expect("checked weights can be written")
        }
        Err(problems) => assert!(problems.iter().all(|problem| problem.code == Code::BadWeights)),
    }
});
