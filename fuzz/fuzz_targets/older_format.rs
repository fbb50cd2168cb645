//! A whole conversion, on a graph of Paddle 1 or 2 followed by its weights.
#![no_main]

mod wire;

use fastrand::Rng;
use p2o_core::{Code, Config, Hooks, OPSETS, Problem, Source, WriteError};

/// The weights start with 16 zeros.
fn parts(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.windows(16).position(|window| window == [0; 16]).unwrap_or(bytes.len()))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (graph, weights) = parts(bytes);
    let mut rng = Rng::with_seed(bytes.iter().copied().map(u64::from).sum());
    let config = Config { opset: Some(rng.u32(OPSETS)), optimize: rng.bool(), ..Config::default() };
    let check = |problem: &Problem| assert_ne!(problem.code, Code::Internal, "{problem}");
    let load = |weights| p2o_core::load(Source::Bytes(graph.into()), weights).inspect_err(check);
    let Ok(model) = load(Some(Source::Bytes(weights.into()))) else {
        // Without the weights, the passes are still reached.
        if let Ok(inspection) = load(None).and_then(|model| model.inspect(&config).inspect_err(check)) {
            inspection.problems.iter().for_each(check);
        }
        return;
    };
    match model.compile(&config, Hooks::default()) {
        Ok(compiled) => match compiled.file.write(&mut std::io::sink(), None, &mut |_, _| true) {
            Ok(()) => {}
            Err(WriteError::Refused(problem)) => check(&problem),
            Err(error) => panic!("{error}"),
        },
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
