//! Edits `model.json` so that Paddle loads it, runs it on a CPU, and hands back any of its values.

use std::path::Path;

use serde_json::{Value, json};

use super::{Id, parse, read_text};
use crate::problem::{Code, Problem, Result};
use crate::tensor::DType;

/// The graph's text with `values` for outputs, each as it stands right after its op: a later op may change it in place.
/// The graph ends at the last of them, so Paddle need not know the later ops.
pub fn probing(model: &Path, values: &[Id]) -> Result<String> {
    let text = read_text(model)?;
    let mut last_id = 0;
    parse(&text)?.body.walk(&mut |op| last_id = op.results.iter().fold(last_id, |last, result| last.max(result.id)));
    let mut fresh = |like: &Value| {
        last_id += 1;
        json!([{"%": last_id, "TT": like["TT"]}])
    };
    let mut document: Value =
        serde_json::from_str(&text).map_err(|error| Problem::new(Code::BadGraph, error.to_string()))?;
    let block = &mut document["program"]["regions"][0]["blocks"][0];
    mend(block, &mut fresh);
    let (mut ops, mut end) = (Vec::new(), 0);
    for op in items(&mut block["ops"]) {
        let is_fetch = op["#"] == "1.fetch";
        ops.extend((!is_fetch).then(|| op.clone()));
        for result in op["O"].as_array().map_or(std::slice::from_ref(&op["O"]), Vec::as_slice) {
            for (column, id) in values.iter().enumerate().filter(|(_, id)| result["%"] == **id) {
                ops.push(json!({
                    "#": "1.fetch",
                    "A": [entry("name", "0.a_str", format!("p2o_probe_{column}")), entry("col", "0.a_i32", column)],
                    "I": if is_fetch { op["I"].clone() } else { json!([{"%": id}]) },
                    "O": fresh(result),
                    "OA": [entry("persistable", "0.a_array", json!([{"#": "0.a_bool", "D": true}]))],
                }));
                end = ops.len();
            }
        }
    }
    ops.truncate(end);
    block["ops"] = ops.into();
    Ok(document.to_string())
}

fn entry(name: &str, kind: &str, value: impl Into<Value>) -> Value {
    json!({"N": name, "AT": {"#": kind, "D": value.into()}})
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

fn attributes(op: &mut Value) -> impl Iterator<Item = &mut Value> {
    items(&mut op["A"]).filter_map(|entry| entry.get_mut("AT"))
}

/// Takes out what stops Paddle from loading or running its own file on a CPU.
fn mend(block: &mut Value, fresh: &mut impl FnMut(&Value) -> Value) {
    let mut ops = Vec::new();
    for mut op in items(&mut block["ops"]).map(Value::take) {
        for region in op.get_mut("regions").into_iter().flat_map(items) {
            items(&mut region["blocks"]).for_each(|inner| mend(inner, fresh));
        }
        // 0 is any device, and 1 the CPU.
        for place in attributes(&mut op).filter(|value| value["#"] == "1.a_place" && value["D"][0] != 0) {
            place["D"] = json!([1, 0, ""]);
        }
        // Paddle writes infinities and NaN as "VD", but cannot read that back.
        match op["#"].as_str().unwrap_or_default() {
            "1.feed" => feed_as_data(&mut op),
            "1.hardtanh" => not_finite(&mut op, |sign| sign * f64::from(f32::MAX), None),
            "1.full" | "1.assign_value" | "1.assign_value_" if op["A"].to_string().contains(r#""VD":"#) => {
                ops.extend(as_division_by_zero(&op, fresh));
                continue;
            }
            _ => {}
        }
        ops.push(op);
    }
    block["ops"] = ops.into();
}

/// The executor feeds only `data`.
fn feed_as_data(op: &mut Value) {
    let tensor = op["O"][0]["TT"]["D"].clone();
    let dtype = tensor[0]["#"].as_str().and_then(DType::from_pir).map(DType::name);
    let name = items(&mut op["A"]).find(|entry| entry["N"] == "name").map(Value::take);
    let (shape, place) = (entry("shape", "1.a_intarray", tensor[1].clone()), json!([0, 0, ""]));
    op["A"] = json!([name, shape, entry("dtype", "1.a_dtype", dtype), entry("place", "1.a_place", place)]);
    op["#"] = "1.data".into();
}

/// Replaces each infinity or NaN among the op's floats by a function of its sign, and the other floats by `finite`.
fn not_finite(op: &mut Value, by_sign: fn(f64) -> f64, finite: Option<f64>) {
    for attribute in attributes(op) {
        let numbers =
            if attribute["#"] == "0.a_array" { items(&mut attribute["D"]).collect() } else { vec![attribute] };
        for number in numbers.into_iter().filter(|number| number["#"] == "0.a_f32" || number["#"] == "0.a_f64") {
            let sign = number["VD"].as_str().map(|text| f64::from(i8::from(text == "INF") - i8::from(text == "-INF")));
            if let Some(value) = sign.map(by_sign).or(finite) {
                *number = json!({"#": number["#"], "D": value});
            }
        }
    }
}

/// A `full` or an `assign_value`, as the quotient of two that hold only finite numbers.
fn as_division_by_zero(op: &Value, fresh: &mut impl FnMut(&Value) -> Value) -> Vec<Value> {
    let kind = op["#"].as_str().unwrap_or_default().trim_end_matches('_');
    let like = |kind: &str, attributes: &Value, operands: Value, results: Value| json!({"#": kind, "A": attributes, "I": operands, "O": results, "OA": op["OA"]});
    let read = |op: &Value| json!({"%": op["O"][0]["%"]});
    let [mut above, mut below] = [(); 2].map(|()| like(kind, &op["A"], json!([]), fresh(&op["O"][0])));
    not_finite(&mut above, |sign| sign, None);
    not_finite(&mut below, |_| 0.0, Some(1.0));
    let mut divide = like("1.divide", &json!([]), json!([read(&above), read(&below)]), op["O"].clone());
    let store = op["I"].get(0).map(|target| {
        divide["O"] = fresh(&op["O"][0]);
        like("1.assign_out_", &json!([]), json!([read(&divide), target]), op["O"].clone())
    });
    [above, below, divide].into_iter().chain(store).collect()
}
