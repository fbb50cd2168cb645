//! All five stages, on a graph of Paddle 1 or 2 followed by its weights.
#![no_main]

mod scratch;
mod wire;

use fastrand::Rng;
use p2o_core::{Code, OPSETS, Options, Problem, WriteError};

/// The weights start with 16 zeros.
fn parts(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.windows(16).position(|window| window == [0; 16]).unwrap_or(bytes.len()))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (graph, weights) = parts(bytes);
    let model = scratch::file_with(graph);
    let params = model.with_extension("pdiparams");
    std::fs::write(&params, weights).expect("the temporary folder is writable");
    let mut rng = Rng::with_seed(bytes.iter().copied().map(u64::from).sum());
    let options = Options { opset: rng.u32(OPSETS), optimize: rng.bool(), ..Options::default() };
    let check = |problem: &Problem| assert_ne!(problem.code, Code::Internal, "{problem}");
    match p2o_core::prepare(&model, &params, &options) {
        Ok(plan) => match plan.file.write(&mut std::io::sink(), None, &mut |_, _| true) {
            Ok(()) => {}
            Err(WriteError::Refused(problem)) => check(&problem),
            Err(error) => panic!("{error}"),
        },
        // Without the weights, the later stages are still reached.
        Err(problems) if problems[0].code == Code::BadWeights => {
            p2o_core::inspect(&model, &options).inspect_err(check).iter().flat_map(|own| &*own.problems).for_each(check)
        }
        Err(problems) => problems.iter().for_each(check),
    }
});

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, longest: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    let (graph, weights) = parts(&bytes[..size]);
    let damaged = wire::damage(graph, &mut rng).map(|graph| [&graph, weights].concat());
    let Some(damaged) = damaged.filter(|damaged| damaged.len() <= longest && rng.u8(..5) > 0) else {
        return libfuzzer_sys::fuzzer_mutate(bytes, size, longest);
    };
    bytes[..damaged.len()].copy_from_slice(&damaged);
    damaged.len()
});
