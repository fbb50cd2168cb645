//! The toolchains that read p2o's files. Each is one file of data here, which names the rules that it needs.

mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;

use crate::graph::rule::Rule;
use crate::legalize::{Fit, Kernels};
use crate::problem::{Code, Problem, Result};
pub use rules::{EARLY, LATE, TUNING, WINDOWS};

const FILES: &[(&str, &str)] =
    &[("onnxruntime", include_str!("onnxruntime.toml")), ("portable", include_str!("portable.toml"))];

static KERNELS: LazyLock<Kernels> = LazyLock::new(|| Kernels::parse("ONNX Runtime", include_str!("onnxruntime.txt")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// A target whose rules this one needs too.
    extends: Option<String>,
    pub rules: BTreeMap<String, Reason>,
}

/// Why a target needs a rule.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    /// The reader and version on which the trouble was seen.
    pub seen: String,
    pub why: String,
}

impl Target {
    pub fn named(name: &str) -> Result<&'static Target> {
        static TARGETS: [OnceLock<Result<Target>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        let unknown = || Problem::new(Code::BadOption, format!("there is no target named `{name}`"));
        let position = FILES.iter().position(|(own, _)| *own == name).ok_or_else(unknown)?;
        TARGETS[position].get_or_init(|| Target::parse(FILES[position].1)).as_ref().map_err(Problem::clone)
    }

    fn parse(text: &str) -> Result<Target> {
        let mut target: Target =
            toml::from_str(text).map_err(|error| Problem::new(Code::Internal, error.to_string()))?;
        if let Some(base) = &target.extends {
            target.rules.extend(Target::named(base)?.rules.clone());
        }
        Ok(target)
    }

    pub fn fit(&self, opset: u32, is_half: bool) -> Fit {
        Fit { opset, kernels: &KERNELS, is_half }
    }

    /// The rules of one step that this target names, in the step's order.
    pub fn chosen(&self, step: &[Rule<Fit>]) -> Vec<Rule<Fit>> {
        step.iter().filter(|rule| self.rules.contains_key(rule.name)).copied().collect()
    }
}
