//! Which layers the patterns of `--keep-fp32` name.

use std::collections::BTreeSet;

use glob::Pattern;

use super::layers::Layer;
use crate::problem::{Code, Problem, Result};

const LEAST_SIMILARITY: f64 = 0.5;
const MOST_SUGGESTIONS: usize = 3;
const LONGEST_COMPARED: usize = 200;

/// The names of the layers that any pattern fits. A pattern that fits none is refused.
pub fn matching_layers(patterns: &[String], layers: &[Layer]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for pattern in patterns {
        // A pattern stands for one or more whole steps of a path, so a block's name covers all that is in it.
        let as_steps = wildcard(&format!("*/{}/*", pattern.trim_matches('/')));
        let as_weight = wildcard(&format!("{pattern}.[wb]_*"));
        let fits =
            |alias: &String| as_steps.matches(&format!("/{}/", alias.trim_matches('/'))) || as_weight.matches(alias);
        let found: Vec<_> = layers.iter().filter(|layer| layer.aliases.iter().any(fits)).collect();
        if found.is_empty() {
            return Err(unmatched(pattern, layers));
        }
        names.extend(found.iter().map(|layer| layer.name.clone()));
    }
    Ok(names)
}

/// One that is malformed matches nothing.
fn wildcard(text: &str) -> Pattern {
    // To `glob`, two stars are a wildcard of another kind.
    let mut characters: Vec<char> = text.chars().collect();
    characters.dedup_by(|next, previous| *next == '*' && *previous == '*');
    Pattern::new(&String::from_iter(characters)).unwrap_or_default()
}

fn unmatched(pattern: &str, layers: &[Layer]) -> Problem {
    let compared: String = pattern.chars().take(LONGEST_COMPARED).collect();
    let steps: BTreeSet<&str> =
        layers.iter().flat_map(|layer| &layer.aliases).flat_map(|alias| alias.split('/')).collect();
    let mut near: Vec<_> =
        steps.into_iter().map(|step| (strsim::normalized_levenshtein(&compared, step), step)).collect();
    near.retain(|(similarity, _)| *similarity >= LEAST_SIMILARITY);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<_> = near.iter().take(MOST_SUGGESTIONS).map(|(_, step)| format!("`{step}`")).collect();
    let advice = if nearest.is_empty() {
        "`p2o inspect --values` lists the names".to_owned()
    } else {
        format!("the nearest names are {}", nearest.join(", "))
    };
    let message = format!("--keep-fp32: `{pattern}` matches no layer, op or weight that would be in float16");
    Problem::new(Code::BadOption, message).help(advice)
}
