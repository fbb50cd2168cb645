//! What calibration saw of one tensor.

use serde::{Deserialize, Serialize};

/// Gathered over all inputs. `low`, `high` and `mean` have one number for each channel.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Statistics {
    /// In an average run.
    pub elements: f64,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    pub mean: Vec<f64>,
    /// A histogram: the middle of each bin that is not empty, and its count.
    pub values: Vec<f64>,
    pub counts: Vec<f64>,
}

impl Statistics {
    /// For each channel.
    pub fn magnitudes(&self) -> impl Iterator<Item = f64> {
        self.low.iter().zip(&self.high).map(|(low, high)| low.abs().max(high.abs()))
    }

    pub fn magnitude(&self) -> f64 {
        self.magnitudes().fold(0.0, f64::max)
    }
}
