//! Edits `model.json` so that Paddle loads it, runs it on a CPU, and hands back any of its values.

use serde_json::{Value, json};

use super::Id;
use super::graph_file::GraphFile;
use super::saved_model::SavedModel;
use crate::ir::tensor::DType;
use crate::problem::{Code, Problem, Result};

/// The graph's text with `values` for outputs, each as it stands right after its op: a later op may change it in place.
/// The graph ends at the last of them, so Paddle need not know the later ops.
pub fn probing(model: &SavedModel, values: &[Id]) -> Result<String> {
    let GraphFile::Json(text) = model.file() else {
        return Err(Problem::new(Code::Internal, "a graph in the older format needs no editing"));
    };
    let mut last_id = 0;
    model.program().body.walk(&mut |op| last_id = op.results.iter().fold(last_id, |last, result| last.max(result.id)));
    let mut fresh = |like: &Value| {
        last_id += 1;
        json!([{"%": last_id, "TT": like["TT"]}])
    };
    let mut document: Value =
        serde_json::from_str(text).map_err(|error| Problem::new(Code::BadGraph, error.to_string()))?;
    let block = &mut document["program"]["regions"][0]["blocks"][0];
    mend(block, &mut fresh);
    let mut ops = Vec::new();
    let mut end = 0;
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
            "1.dequantize_linear" | "1.dequantize_linear_" if setting(&op, "only_observer") != true => {
                ops.extend(as_older_dequantize(&op, fresh));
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
    let shape = entry("shape", "1.a_intarray", tensor[1].clone());
    let place = json!([0, 0, ""]);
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
    let [mut above, mut below] = [(); 2].map(|()| new_op(kind, op["A"].clone(), json!([]), fresh(&op["O"][0])));
    not_finite(&mut above, |sign| sign, None);
    not_finite(&mut below, |_| 0.0, Some(1.0));
    let mut divide = new_op("1.divide", json!([]), json!([read(&above), read(&below)]), op["O"].clone());
    let store = op["I"].get(0).map(|target| {
        divide["O"] = fresh(&op["O"][0]);
        new_op("1.assign_out_", json!([]), json!([read(&divide), target]), op["O"].clone())
    });
    [above, below, divide].into_iter().chain(store).collect()
}

/// Outside eager mode, Paddle 3.3 runs `dequantize_linear` with the kernel that quantises. Two older ops do the same sum.
fn as_older_dequantize(op: &Value, fresh: &mut impl FnMut(&Value) -> Value) -> Vec<Value> {
    let axis = setting(op, "quant_axis");
    let bits = setting(op, "bit_length");
    let mut result = op["O"][0].clone();
    let scale = &op["I"][1];
    if !matches!(result["TT"]["D"][0]["#"].as_str(), Some("0.t_f32" | "0.t_f64")) {
        result["TT"]["D"][0] = json!({"#": "0.t_f32"});
    }
    let dtype = result["TT"]["D"][0]["#"].as_str().and_then(DType::from_pir).map(DType::name);
    let cast = new_op("1.cast", json!([entry("dtype", "1.a_dtype", dtype)]), json!([op["I"][0]]), fresh(&result));
    if axis.as_i64().is_none_or(|axis| axis < 0) {
        let top = setting(op, "qmax").as_f64().unwrap_or(libm::exp2(bits.as_f64().unwrap_or(8.0) - 1.0) - 1.0);
        let attributes = json!([entry("max_range", "0.a_f32", top)]);
        let operands = json!([read(&cast), scale]);
        return vec![cast, new_op("1.fake_dequantize_max_abs", attributes, operands, json!([result]))];
    }
    let mut list = json!({"TT": {"#": "0.t_vec", "D": [result["TT"]]}});
    list["TT"]["D"][0]["D"][1] = json!([-1]);
    let scales = new_op("0.combine", json!([]), json!([scale]), fresh(&list));
    let attributes = json!([
        entry("quant_bits", "0.a_array", json!([{"#": "0.a_i32", "D": bits}])),
        entry("quant_axis", "0.a_i32", axis),
        entry("x_num_col_dims", "0.a_i32", 1),
    ]);
    let operands = json!([read(&cast), read(&scales)]);
    vec![cast, scales, new_op("1.fake_channel_wise_dequantize_max_abs", attributes, operands, json!([result]))]
}

fn setting(op: &Value, name: &str) -> Value {
    let entry = op["A"].as_array().into_iter().flatten().find(|entry| entry["N"] == name);
    entry.map_or(Value::Null, |entry| entry["AT"]["D"].clone())
}

fn new_op(kind: &str, attributes: Value, operands: Value, results: Value) -> Value {
    json!({"#": kind, "A": attributes, "I": operands, "O": results, "OA": []})
}

/// The op's first result, as an operand.
fn read(op: &Value) -> Value {
    json!({"%": op["O"][0]["%"]})
}
