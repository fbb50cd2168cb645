//! Finds the few matrices whose rounding does the most harm for their size, without any inputs.

use rustc_hash::FxHashSet;

use super::uses::{WeightKey, WeightUse};

/// Each kind of sensitive layer gets 8 bits for up to this share of all elements.
const SMALLEST_SHARE: f64 = 0.1;
const VALUES_SHARE: f64 = 0.1;
const LAST_SHARE: f64 = 0.025;
const PEAKED_SHARE: f64 = 0.025;
const VALUES_SHARE_IN_FLOATS: f64 = 0.04;

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub usage: &'a WeightUse,
    /// The largest magnitude of the weight.
    pub peak: f32,
}

/// For a file in 4 bits. The matrices are in the order in which they run.
pub fn in_8_bits(matrices: &[Candidate]) -> FxHashSet<WeightKey> {
    let budget = |share: f64| share * elements(matrices);
    // Rounding costs each layer about the same share of its result, and more bits cost the smallest layers least.
    let mut by_size = matrices.to_vec();
    by_size.sort_by_key(|matrix| matrix.usage.source.elements());
    let equal_sizes = by_size.chunk_by(|a, b| a.usage.source.elements() == b.usage.source.elements());
    let mut chosen = leading(equal_sizes, budget(SMALLEST_SHARE));
    chosen.extend(leading([&values(matrices)[..]], budget(VALUES_SHARE)));

    let mut others = matrices.to_vec();
    others.retain(|matrix| !chosen.contains(&matrix.usage.key()) && !matrix.usage.is_output_layer());
    // No later layer evens out the errors of the last ones.
    chosen.extend(leading(others.rchunks(1), budget(LAST_SHARE)));
    // A few huge weights at the end of an MLP make the huge activations that steer all attention.
    others.retain(|matrix| !chosen.contains(&matrix.usage.key()) && matrix.usage.is_narrowing());
    others.sort_by(|a, b| b.peak.total_cmp(&a.peak));
    chosen.extend(leading(others.chunks(1), budget(PEAKED_SHARE)));
    chosen
}

/// How many of its first rows a matrix in 4 bits has in 8. Each error of an output layer goes straight into a logit, and
/// a vocabulary starts with its commonest words.
pub fn rows_in_8_bits(matrix: &WeightUse) -> usize {
    if matrix.is_output_layer() { matrix.rows / 8 } else { 0 }
}

/// For a file whose products run in 8 bits.
pub fn in_floats(matrices: &[Candidate]) -> FxHashSet<WeightKey> {
    leading([&values(matrices)[..]], VALUES_SHARE_IN_FLOATS * elements(matrices))
}

/// Most attention goes to one token, whose values cancel to nearly nothing. So their error reaches every token.
fn values<'a>(matrices: &[Candidate<'a>]) -> Vec<Candidate<'a>> {
    matrices.iter().copied().filter(|matrix| matrix.usage.gives_values).collect()
}

fn elements(matrices: &[Candidate]) -> f64 {
    matrices.iter().map(|matrix| matrix.usage.source.elements() as f64).sum()
}

/// The first groups, for as long as their elements are within the budget.
fn leading<'a>(groups: impl IntoIterator<Item = &'a [Candidate<'a>]>, mut budget: f64) -> FxHashSet<WeightKey> {
    let affordable = groups.into_iter().take_while(|group| {
        budget -= elements(group);
        budget >= 0.0
    });
    affordable.flatten().map(|matrix| matrix.usage.key()).collect()
}
