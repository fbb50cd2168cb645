//! The ops that Paddle has and p2o lacks, each with the reason. `p2o ops` and the refusal both give it.

use crate::problem::{Code, Problem};

/// Each name or pattern, with its reason.
pub fn unconverted_ops() -> impl Iterator<Item = (&'static str, &'static str)> {
    let sections = include_str!("unconverted.txt").split("\n[").filter_map(|section| section.split_once("]\n"));
    sections.flat_map(|(reason, names)| names.split_whitespace().map(move |name| (name, reason)))
}

pub fn refusal(op: &str) -> Problem {
    let name = op.trim_end_matches('_');
    let fits = |pattern: &str| pattern.strip_prefix('*').map_or(pattern == name, |ending| name.ends_with(ending));
    let reason = unconverted_ops().find(|(pattern, _)| fits(pattern)).map(|(_, reason)| format!(" ({reason})"));
    Problem::new(Code::UnsupportedOp, format!("the op `{op}` is not supported{}", reason.unwrap_or_default()))
}
