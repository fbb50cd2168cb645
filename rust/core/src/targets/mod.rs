//! The runtimes that read p2o's files. Each is one file of data here, which says what it takes and names the rules
//! that it needs.

mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::Deserialize;

use crate::ir::tensor::{DType, Size, TensorInfo};
use crate::legalize::{Kernels, Runtime, Unsupported};
use crate::precision::{Precision, QuantScheme};
use crate::problem::{Code, Problem, Result};
use crate::rewrite::rule::Rule;
pub use rules::{
    BOUNDS, CANONICALIZATIONS, EMPTY_INPUTS, EXACT_NEAR_ZERO, FIXUPS, LARGE_NUMBERS, NARROWINGS, SPEEDUPS,
    SUBSTITUTIONS, WORKAROUNDS, ZERO_SIGNS,
};

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!($name, ".toml")))),+] };
}

const FILES: &[(&str, &str)] =
    files!["onnxruntime", "onnx", "openvino", "opencv", "tract", "mnn", "ncnn", "rknn", "ezkl", "tensorrt"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    #[serde(skip)]
    pub name: &'static str,
    pub title: String,
    /// The version with which p2o's files were run, if they ever were.
    pub run_with: Option<String>,
    /// The lowest and the highest.
    pub opsets: [u32; 2],
    pub default_opset: u32,
    /// Whether every input's sizes must be known.
    #[serde(default)]
    pub needs_fixed_sizes: bool,
    /// Whether the first axis of each input is a batch of one, which the runtime leaves out.
    #[serde(default)]
    pub has_no_batch: bool,
    /// Whether each input must be a tensor of float32 with at least one axis.
    #[serde(default)]
    pub takes_only_floats: bool,
    /// Whether the file must leave out the types of inner values, and the names of computed sizes.
    #[serde(default)]
    pub infers_own_shapes: bool,
    /// Whether it treats NaN, infinities and last digits in its own way, so that no exact form would help.
    #[serde(default)]
    pub takes_plain_forms: bool,
    /// Whether a branch or a loop must hold its own copy of each constant that it reads.
    #[serde(default)]
    pub needs_local_constants: bool,
    /// Whether its `NonMaxSuppression` gives other boxes than the standard's, so that NMS is always a fixed search.
    #[serde(default)]
    pub needs_fixed_nms: bool,
    /// Whether it has every type that ONNX allows. If not, it is taken to have those that ONNX Runtime computes.
    #[serde(default)]
    pub has_standard_types: bool,
    /// The opset from which attention, RMS norm and rotary embedding are recognised, and written in its best form.
    pub(crate) recognizes_transformers_from: Option<u32>,
    /// Whether it has ONNX Runtime's `MatMulNBits`, which multiplies by weights in 4 or 8 bits.
    #[serde(default)]
    pub(crate) has_low_bit_products: bool,
    /// Whether it computes in float16 whatever the file says.
    #[serde(default)]
    pub computes_in_fp16: bool,
    #[serde(default)]
    pub unsupported: Vec<Unsupported>,
    /// What `--int8` writes, if the runtime has integer kernels.
    pub(crate) int8: Option<QuantScheme>,
    /// What may go wrong that the graph cannot show.
    #[serde(default)]
    pub limits: Vec<String>,
    #[serde(default)]
    pub rules: BTreeMap<String, Reason>,
    #[serde(skip)]
    kernels: OnceLock<Kernels>,
}

/// Why a target needs a rule.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    /// The runtime and version on which the trouble was seen.
    pub seen: String,
    pub why: String,
}

impl Target {
    /// Those that `--target` takes.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FILES.iter().map(|(name, _)| *name)
    }

    pub fn named(name: &str) -> Result<&'static Target> {
        static TARGETS: [OnceLock<Result<Target>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        let unknown = || {
            let known: Vec<_> = Target::names().collect();
            Problem::option("--target", format!("`{name}` is not one of {}", known.join(", ")))
        };
        let position = FILES.iter().position(|(known, _)| *known == name).ok_or_else(unknown)?;
        TARGETS[position].get_or_init(|| Target::parse(FILES[position])).as_ref().map_err(Problem::clone)
    }

    fn parse((name, text): (&'static str, &str)) -> Result<Target> {
        let parsed = toml::from_str(text).map_err(|error| Problem::new(Code::Internal, error.to_string()))?;
        Ok(Target { name, ..parsed })
    }

    /// In words, each thing once.
    pub fn unsupported_uses(&self) -> Vec<&str> {
        let mut all = Vec::from_iter(self.unsupported.iter().map(|entry| &*entry.what));
        all.dedup();
        all
    }

    pub(crate) fn runtime(&'static self, opset: u32) -> Result<Runtime> {
        let title = &self.title;
        let [lowest, highest] = self.opsets;
        if !(lowest..=highest).contains(&opset) {
            let message = format!("{title} takes the opsets {lowest} to {highest}, and not {opset}");
            return Err(
                Problem::new(Code::BadOption, message).help(format!("use --opset {}", opset.clamp(lowest, highest)))
            );
        }
        let table = if self.has_standard_types {
            include_str!("onnx.kernels.toml")
        } else {
            include_str!("onnxruntime.kernels.toml")
        };
        let kernels = self.kernels.get_or_init(|| Kernels::parse(title, table, lowest..=highest, &self.unsupported));
        Ok(Runtime { opset, kernels, precision: Precision::Float32, narrows_float64: false })
    }

    pub(crate) fn check_inputs(&self, inputs: &[TensorInfo]) -> Result<()> {
        for TensorInfo { name, shape, dtype } in inputs {
            if self.takes_only_floats && (*dtype != DType::F32 || shape.as_deref() == Some(&[])) {
                let message = format!("{} takes only arrays of float32, and the input `{name}` is not one", self.title);
                return Err(Problem::unsupported(message).help("convert for another target, such as --target mnn"));
            }
            let (fault, remedy) = match shape.as_deref().unwrap_or_default() {
                sizes if self.needs_fixed_sizes && sizes.iter().any(|size| matches!(size, Size::Named(_))) => {
                    (format!("takes only fixed sizes, and the input `{name}` has an unknown one"), "give all its sizes")
                }
                [Size::Fixed(batch @ 2..), _, ..] if self.has_no_batch => {
                    (format!("has no batch axis, and the input `{name}` has a batch of {batch}"), "make that 1")
                }
                _ => continue,
            };
            return Err(Problem::unsupported(format!("{} {fault}", self.title))
                .help(format!("{remedy} with --input-shape {name}=DIMS")));
        }
        Ok(())
    }

    pub(crate) fn quant_scheme(&self) -> Result<QuantScheme> {
        self.int8.ok_or_else(|| {
            Problem::new(Code::BadOption, format!("{} takes no 8-bit values from an ONNX file", self.title))
                .help("leave --int8 out, and quantise with its own tools")
        })
    }

    /// The rules of one phase that this target names, in the phase's order.
    pub(crate) fn rules_in<C>(&self, phase: &[Rule<C>]) -> Vec<Rule<C>> {
        phase.iter().filter(|rule| self.rules.contains_key(rule.name)).copied().collect()
    }
}
