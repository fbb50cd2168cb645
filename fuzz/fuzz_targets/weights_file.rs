//! Any bytes as the weights of a valid graph.
#![no_main]

use p2o_core::{Code, Config, Hooks, Source};

const GRAPH: &str = include_str!("../../models/tiny_tagger/model.json");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let config = Config { fp16: bytes.last().is_some_and(|byte| byte % 2 == 0), ..Config::default() };
    match p2o_core::load(Source::Bytes(GRAPH.into()), Some(Source::Bytes(bytes.into()))) {
        Ok(model) => {
            let compiled = model.compile(&config, Hooks::default()).expect("any weights of the right shapes convert");
            compiled.file.write(&mut std::io::sink(), None, &mut |_, _| true).expect("checked weights can be written")
        }
        Err(problem) => assert_eq!(problem.code, Code::BadWeights),
    }
});
