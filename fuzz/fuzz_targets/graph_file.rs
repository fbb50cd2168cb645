//! Any bytes as the graph file.
#![no_main]

use p2o_core::{Code, Config, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let loaded = p2o_core::load(Source::Bytes(bytes.into()), None);
    if let Err(problem) = loaded.and_then(|model| model.inspect(&Config::default())) {
        assert_ne!(problem.code, Code::Internal, "{problem}");
    }
});
