//! What a caller may choose, and the callbacks that it may give.

use std::ops::RangeInclusive;

use crate::ir::tensor::Size;
use crate::lower::custom_ops::CustomOps;
use crate::precision::{Precision, PrecisionPlan};
use crate::problem::{Problem, Result};

pub const OPSETS: RangeInclusive<u32> = 9..=24;

#[derive(Clone, Debug)]
pub struct InputShape {
    /// `None` for the only input.
    pub input: Option<String>,
    pub sizes: Vec<Size>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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
pub struct Pixels {
    /// `None` keeps the input's type and layout; otherwise it becomes uint8.
    pub layout: Option<Layout>,
    pub swap_channels: bool,
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
}

#[derive(Clone)]
pub struct Options<'a> {
    pub opset: u32,
    pub optimize: bool,
    /// The name of a file in `targets/`.
    pub target: &'a str,
    /// Whether to keep the record of the rules.
    pub explain: bool,
    pub fp16: bool,
    pub fp16_weights: bool,
    /// The names of the layers that half precision leaves alone. If it is given, the plan lists all layers.
    pub keep_fp32: Option<Vec<String>>,
    /// Whether what the target lacks in float64 may be computed in float32.
    pub fp32: bool,
    pub int8: bool,
    pub input_shapes: Vec<InputShape>,
    pub pixels: Option<Pixels>,
    pub rename: Vec<(String, String)>,
    pub outputs: Option<Vec<String>>,
    /// Ends a detector at the boxes and scores that its NMS would get.
    pub no_nms: bool,
    pub metadata: Vec<(String, String)>,
    pub custom_ops: Option<&'a dyn CustomOps>,
    /// Asked often; `true` stops the work.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Options {
            opset: 17,
            optimize: true,
            target: "onnxruntime",
            explain: false,
            fp16: false,
            fp16_weights: false,
            keep_fp32: None,
            fp32: false,
            int8: false,
            input_shapes: Vec::new(),
            pixels: None,
            rename: Vec::new(),
            outputs: None,
            no_nms: false,
            metadata: Vec::new(),
            custom_ops: None,
            is_cancelled: &|| false,
        }
    }
}

impl Options<'_> {
    pub(crate) fn precision_plan(&self) -> PrecisionPlan {
        let asked = [
            (self.fp16, Precision::Float16),
            (self.fp16_weights, Precision::Float16Weights),
            (self.int8, Precision::Int8),
        ];
        let default =
            asked.into_iter().find_map(|(is_asked, precision)| is_asked.then_some(precision)).unwrap_or_default();
        let overrides = self.keep_fp32.iter().flatten().map(|layer| (layer.clone(), Precision::Float32)).collect();
        PrecisionPlan { default, overrides, ..PrecisionPlan::default() }
    }

    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if (self.is_cancelled)() { Err(Problem::cancelled()) } else { Ok(()) }
    }
}
