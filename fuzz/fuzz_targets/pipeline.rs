//! A whole conversion, on graphs that are damaged so that they stay JSON.
#![no_main]

#[path = "../../rust/core/tests/damage/mod.rs"]
mod damage;

use fastrand::Rng;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let weights = serde_json::from_str(text).ok().and_then(|model| damage::weights_for(&model)).unwrap_or_default();
    let seed = text.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    damage::convert_or_refuse(text.as_bytes(), &weights, &mut Rng::with_seed(seed));
});

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, longest: usize, seed: u32| {
    let Ok(mut model) = serde_json::from_slice::<Value>(&bytes[..size]) else {
        return libfuzzer_sys::fuzzer_mutate(bytes, size, longest);
    };
    let mut rng = Rng::with_seed(seed.into());
    (0..rng.u8(1..5)).for_each(|_| damage::damage(&mut model, &mut rng));
    let text = model.to_string();
    if text.len() > longest {
        return size;
    }
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    text.len()
});
