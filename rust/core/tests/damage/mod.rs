//! Damages a graph file so that it stays JSON, and converts it. The seeded tests and the fuzzer share this.

use std::collections::BTreeMap;

use fastrand::Rng;
use p2o_core::{Code, Config, DType, Hooks, OPSETS, Problem, Size, Source, Target, WriteError};
use serde_json::{Value, json};

const NUMBERS: &[i64] =
    &[0, 1, 2, 3, 4, 7, -1, -2, -5, 64, 1 << 16, 1 << 24, (1 << 31) - 1, 1 << 40, i64::MAX, i64::MIN];
const WORDS: &[&str] = &[
    "",
    "NHWC",
    "NCHW",
    "SAME",
    "VALID",
    "max",
    "avg",
    "bool",
    "int32",
    "int64",
    "float16",
    "float64",
    "complex64",
    "0.t_f32",
    "0.t_f64",
    "0.t_i32",
    "0.t_i64",
    "0.t_bool",
    "0.t_c64",
];

/// Applies `change` to one of the values for which `fits` holds, chosen at random.
fn change_one(root: &mut Value, rng: &mut Rng, fits: fn(&Value) -> bool, change: impl FnOnce(&mut Value, &mut Rng)) {
    fn collect(value: &Value, path: &mut String, fits: fn(&Value) -> bool, found: &mut Vec<String>) {
        if fits(value) {
            found.push(path.clone());
        }
        let mut enter = |key: &str, inner| {
            let length = path.len();
            path.extend(["/", key]);
            collect(inner, path, fits, found);
            path.truncate(length);
        };
        match value {
            Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| enter(&at.to_string(), item)),
            // Training flags are most of a file, and nothing reads them.
            Value::Object(fields) => {
                fields.iter().filter(|(key, _)| *key != "OA").for_each(|(key, item)| enter(key, item))
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(root, &mut String::new(), fits, &mut found);
    if let Some(value) = rng.choice(found).and_then(|path| root.pointer_mut(&path)) {
        change(value, rng);
    }
}

pub fn damage(model: &mut Value, rng: &mut Rng) {
    // Most of a file is ids and recorded types, where damage is found before any lowering runs.
    let is_setting = |value: &Value| value.get("AT").is_some() || value["#"] == "1.data";
    match rng.u8(..3) {
        0 => damage_anywhere(model, rng),
        _ => change_one(model, rng, is_setting, |setting, rng| {
            let part = if setting.get("AT").is_some() { "/AT/D" } else { "/O/0/TT/D" };
            setting.pointer_mut(part).into_iter().for_each(|part| damage_anywhere(part, rng));
        }),
    }
}

fn damage_anywhere(model: &mut Value, rng: &mut Rng) {
    let is_list = |value: &Value| value.as_array().is_some_and(|items| !items.is_empty());
    match rng.u8(..12) {
        0..4 => change_one(model, rng, Value::is_number, |value, rng| *value = json!(rng.choice(NUMBERS))),
        4 => change_one(model, rng, Value::is_number, |value, rng| *value = json!(rng.i64(-3..40))),
        5 => change_one(model, rng, Value::is_f64, |value, rng| {
            *value = json!(rng.choice([0.0, -0.5, 1e-30, 1e18, -1e300]))
        }),
        6 => change_one(model, rng, Value::is_boolean, |value, _| *value = json!(*value == false)),
        7 => change_one(model, rng, Value::is_string, |value, rng| *value = json!(rng.choice(WORDS))),
        8 => change_one(
            model,
            rng,
            |value| value.get("%").is_some() && value.get("TT").is_none(),
            |value, rng| value["%"] = json!(rng.i64(0..12)),
        ),
        _ => change_one(model, rng, is_list, |value, rng| {
            let Some(items) = value.as_array_mut() else { return };
            let (one, other) = (rng.usize(..items.len()), rng.usize(..items.len()));
            match rng.u8(..4) {
                0 => drop(items.remove(one)),
                1 => items.insert(other, items[one].clone()),
                2 => items.swap(one, other),
                _ => items.clear(),
            }
        }),
    }
}

/// A weights file that suits the graph's parameters, if they are small.
pub fn weights_for(model: &Value) -> Option<Vec<u8>> {
    let mut records = BTreeMap::new();
    let ops = model.pointer("/program/regions/0/blocks/0/ops")?.as_array()?;
    for op in ops.iter().filter(|op| op["#"] == "p" && op["OA"][0] != 0) {
        let dtype = DType::from_pir(op["O"]["TT"]["D"][0]["#"].as_str()?)?;
        let dims = op["O"]["TT"]["D"][1].as_array()?.iter().map(Value::as_u64).collect::<Option<Vec<_>>>()?;
        let bytes = dims
            .iter()
            .try_fold(dtype.bytes() as u64, |all, &size| all.checked_mul(size))
            .filter(|&bytes| bytes < 1 << 21)?;
        let mut descriptor = vec![8, (0..25).find(|&code| DType::from_paddle_code(code) == Some(dtype))? as u8];
        for size in dims {
            descriptor.push(16);
            prost::encoding::encode_varint(size, &mut descriptor);
        }
        let head = [&[0; 16][..], &(descriptor.len() as u32).to_le_bytes(), &descriptor].concat();
        records.insert(op["A"][3].as_str()?, [head, vec![0x3c; bytes as usize]].concat());
    }
    Some(records.into_values().flatten().collect())
}

/// Converts with options drawn from `rng`. A refusal is fine, unless it is for a fault in p2o itself.
pub fn convert_or_refuse(graph: &[u8], weights: &[u8], rng: &mut Rng) -> bool {
    let sizes = |rng: &mut Rng| (0..rng.usize(1..5)).map(|_| Size::Fixed(rng.i64(-1..9))).collect();
    let config = Config {
        opset: Some(rng.u32(OPSETS)),
        optimize: rng.u8(..4) > 0,
        target: if rng.bool() { rng.choice(Vec::from_iter(Target::names())).unwrap() } else { "onnxruntime" }
            .to_owned(),
        fp16: rng.u8(..4) == 0,
        input_shapes: (rng.u8(..8) == 0).then(|| (None, sizes(rng))).into_iter().collect(),
        ..Config::default()
    };
    let check = |problem: &Problem| assert_ne!(problem.code, Code::Internal, "{problem}");
    let loaded = p2o_core::load(Source::Bytes(graph.into()), Some(Source::Bytes(weights.into())));
    let Ok(model) = loaded.inspect_err(check) else { return false };
    let compiled = model.compile(&config, Hooks::default()).inspect_err(|problems| problems.iter().for_each(check));
    compiled.is_ok_and(|compiled| match compiled.file.write(&mut std::io::sink(), None, &mut |_, _| true) {
        Ok(()) => true,
        Err(WriteError::Refused(problem)) => {
            check(&problem);
            false
        }
        Err(error) => panic!("{error}"),
    })
}
