//! `--rename`: other names for the inputs and outputs.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::interface::unknown_name;
use crate::ir::model::Model;
use crate::problem::{Code, Problem, Result};

/// The new name for each of `names`. A `*` in an old name stands for any text, which a `*` in the new one repeats. A name
/// that is given in full goes before the patterns, and an earlier pattern before a later one.
pub fn renamed(names: &[String], changes: &IndexMap<String, String>) -> Result<Vec<String>> {
    let mut new = Vec::from_iter(names.iter().map(|name| changes.get(name).cloned()));
    for (from, to) in changes.iter().filter(|(from, _)| !names.contains(from)) {
        if from.matches('*').count() > 1 {
            return Err(Problem::option("--rename", format!("`{from}` has more than one `*`")));
        }
        let mut is_used = false;
        for (name, new) in names.iter().zip(&mut new) {
            let text = from.split_once('*').and_then(|(start, end)| name.strip_prefix(start)?.strip_suffix(end));
            if let Some(text) = text {
                new.get_or_insert_with(|| to.replace('*', text));
                is_used = true;
            }
        }
        if !is_used {
            return Err(unknown_name("input or output", from, names.iter().map(String::as_str)));
        }
    }
    Ok(new.into_iter().zip(names).map(|(new, old)| new.unwrap_or_else(|| old.clone())).collect())
}

pub fn rename(model: &mut Model, changes: &IndexMap<String, String>) -> Result<()> {
    let mut new = renamed(&[&model.input_names[..], &model.output_names].concat(), changes)?;
    let mut seen = FxHashSet::default();
    if let Some(clash) = new.iter().find(|name| name.is_empty() || !seen.insert(*name)) {
        let message = format!("--rename would leave the name `{clash}` empty or used twice");
        return Err(Problem::new(Code::BadOption, message));
    }
    model.output_names = new.split_off(model.input_names.len());
    model.input_names = new;
    Ok(())
}
