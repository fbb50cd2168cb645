//! The ops that Paddle has and p2o does not support, each with the reason. `p2o ops` and the refusal both give it.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::problem::{Code, Problem};

#[derive(Deserialize)]
struct Table {
    group: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    reason: String,
    ops: Vec<String>,
}

/// Each name or pattern, with its reason.
pub fn unconverted_ops() -> impl Iterator<Item = (&'static str, &'static str)> {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| toml::from_str(include_str!("unconverted.toml")).expect("the table is part of the source"));
    TABLE.group.iter().flat_map(|group| group.ops.iter().map(|name| (name.as_str(), group.reason.as_str())))
}

pub fn refusal(op: &str) -> Problem {
    let name = op.trim_end_matches('_');
    let fits = |pattern: &str| pattern.strip_prefix('*').map_or(pattern == name, |ending| name.ends_with(ending));
    let reason = unconverted_ops().find(|(pattern, _)| fits(pattern)).map(|(_, reason)| format!(" ({reason})"));
    Problem::new(Code::UnsupportedOp, format!("the op `{op}` is not supported{}", reason.unwrap_or_default()))
}
