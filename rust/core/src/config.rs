//! What a caller may choose. The fields bear the names of the Python keywords, and cross the binding as they are.

use std::ops::RangeInclusive;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::ir::tensor::Size;
use crate::problem::{Code, Problem, Result};

pub const OPSETS: RangeInclusive<u32> = 9..=24;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The name of a file in `targets/`.
    pub target: String,
    /// `None` for the target's default, or the lowest higher one that the model needs.
    pub opset: Option<u32>,
    pub optimize: bool,
    /// Whether to record what each rule did.
    pub explain: bool,

    /// `None` stands for the only input.
    pub input_shapes: IndexMap<Option<String>, Vec<Size>>,
    pub outputs: Option<Vec<String>>,
    pub rename: IndexMap<String, String>,
    /// Ends a detector at the boxes and scores that its NMS would get.
    pub no_nms: bool,
    pub metadata: IndexMap<String, String>,

    pub fp16: bool,
    pub fp16_weights: bool,
    pub int8: bool,
    /// The names of the layers that stay in float32. If it is given, the result lists all layers.
    pub keep_fp32: Option<Vec<String>>,
    /// Whether what the target cannot compute in float64 may be computed in float32.
    pub fp32: bool,

    /// The image input takes uint8 in this layout.
    pub pixels: Option<Layout>,
    pub swap_channels: bool,
    pub mean: Option<Vec<f64>>,
    pub std: Option<Vec<f64>>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            target: "onnxruntime".to_owned(),
            opset: None,
            optimize: true,
            explain: false,
            input_shapes: IndexMap::new(),
            outputs: None,
            rename: IndexMap::new(),
            no_nms: false,
            metadata: IndexMap::new(),
            fp16: false,
            fp16_weights: false,
            int8: false,
            keep_fp32: None,
            fp32: false,
            pixels: None,
            swap_channels: false,
            mean: None,
            std: None,
        }
    }
}

impl Config {
    /// Refuses options that do not go together.
    pub fn validate(&self) -> Result<()> {
        let is_half = self.fp16 || self.fp16_weights;
        if self.fp16 && self.fp16_weights {
            let fault = "it computes in single precision, and --fp16 in half";
            return Err(bad_option("--fp16-weights", fault, "leave one out"));
        }
        if self.int8 && is_half {
            return Err(bad_option("--int8", "it does not go with half precision", "leave one out"));
        }
        if self.keep_fp32.is_some() && !is_half {
            let fault = "it has no effect in single precision";
            return Err(bad_option("--keep-fp32", fault, "add --fp16 or --fp16-weights"));
        }
        Ok(())
    }

    /// `None` if the file takes its image as the model does.
    pub(crate) fn preprocessing(&self) -> Option<Pixels> {
        let is_asked = self.pixels.is_some() || self.swap_channels || self.mean.is_some() || self.std.is_some();
        is_asked.then(|| Pixels {
            layout: self.pixels,
            swap_channels: self.swap_channels,
            mean: self.mean.clone().unwrap_or(vec![0.0]),
            std: self.std.clone().unwrap_or(vec![1.0]),
        })
    }
}

fn bad_option(flag: &str, fault: &str, remedy: &str) -> Problem {
    Problem::new(Code::BadOption, format!("{flag}: {fault}")).help(remedy)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Nchw,
    Nhwc,
}

impl Layout {
    pub fn name(self) -> &'static str {
        if self == Layout::Nchw { "nchw" } else { "nhwc" }
    }

    pub(crate) fn channel_axis(self) -> usize {
        if self == Layout::Nchw { 1 } else { 3 }
    }
}

/// What the file does to its image before the model sees it. `mean` and `std` have one number, or one for each channel.
#[derive(Clone, Debug)]
pub(crate) struct Pixels {
    /// `None` keeps the input's type and layout; otherwise it becomes uint8.
    pub layout: Option<Layout>,
    pub swap_channels: bool,
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
}
