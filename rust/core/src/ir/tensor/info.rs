//! How options and reports describe a tensor.

use serde::{Deserialize, Serialize};

use super::dtype::DType;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Size {
    /// -1 is an unknown size without a name.
    Fixed(i64),
    Named(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    pub name: String,
    pub dtype: DType,
    pub shape: Option<Vec<Size>>,
}
