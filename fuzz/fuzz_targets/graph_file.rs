//! Any bytes as the graph file.
#![no_main]

mod scratch;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(problem) = p2o_core::inspect(&scratch::file_with(bytes), &p2o_core::Options::default()) {
        assert_ne!(problem.code, p2o_core::Code::Internal, "{problem}");
    }
});
