//! What a caller may choose. The fields bear the names of the Python keywords, and cross the binding as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::ir::tensor::{Size, Statistics};
use crate::problem::{Problem, Result};

pub const OPSETS: RangeInclusive<u32> = 9..=24;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The name of a file in `targets/`.
    #[serde(deserialize_with = "forms::text")]
    pub target: String,
    /// `None` for the target's default, or the lowest higher one that the model needs.
    #[serde(deserialize_with = "forms::opset")]
    pub opset: Option<u32>,
    /// Takes the place of the target's default.
    pub lowest_opset: Option<u32>,
    pub optimize: bool,
    /// Whether to record what each rule did.
    pub explain: bool,

    /// `None` stands for the only input.
    #[serde(deserialize_with = "forms::shapes")]
    pub input_shapes: IndexMap<Option<String>, Vec<Size>>,
    #[serde(deserialize_with = "forms::names")]
    pub outputs: Option<Vec<String>>,
    #[serde(deserialize_with = "forms::texts")]
    pub rename: IndexMap<String, String>,
    /// Ends a detector at the boxes and scores that its NMS would get.
    pub no_nms: bool,
    /// Pads the detections, so that every size follows from those of the inputs.
    pub fixed_nms: bool,
    #[serde(deserialize_with = "forms::texts")]
    pub metadata: IndexMap<String, String>,
    /// The checksums of the files that go beside the model, from its `FolderPlan`.
    pub side_files: BTreeMap<String, u32>,

    pub fp16: bool,
    pub fp16_weights: bool,
    /// The error that a search for `fp32_layers` aims at. Alone, it means `fp16`.
    #[serde(deserialize_with = "forms::number")]
    pub fp16_within: Option<f64>,
    pub int8: bool,
    pub int8_weights: bool,
    pub int4_weights: bool,
    /// The error that a search for `float_layers` aims at. Alone, it means `int8`.
    #[serde(deserialize_with = "forms::number")]
    pub int8_within: Option<f64>,
    /// Patterns for the layers that stay in float32.
    #[serde(deserialize_with = "forms::names")]
    pub keep_fp32: Option<Vec<String>>,
    /// More such layers, by their exact names.
    pub fp32_layers: Vec<String>,
    /// What was measured with those, to end the note on them.
    pub fp32_remark: String,
    /// Whether what the target cannot compute in float64 may be computed in float32.
    pub fp32: bool,

    /// The image input takes uint8 in this layout.
    #[serde(deserialize_with = "forms::layout")]
    pub pixels: Option<Layout>,
    pub swap_channels: bool,
    #[serde(deserialize_with = "forms::numbers")]
    pub mean: Option<Vec<f64>>,
    #[serde(deserialize_with = "forms::numbers")]
    pub std: Option<Vec<f64>>,

    /// Gives the float model, with more outputs for the tensors on which the precision depends.
    pub probes: bool,
    /// Layers that compute in floats under `int8`, though their weights may be stored in 8 bits.
    pub float_layers: Vec<String>,
    /// To measure the harm of some layers alone: no other runs in integers, and no other weight is rounded.
    pub trial_layers: Option<Vec<String>>,
    /// What those outputs held, by their names.
    pub calibration: Option<BTreeMap<String, Statistics>>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            target: "onnxruntime".to_owned(),
            opset: None,
            lowest_opset: None,
            optimize: true,
            explain: false,
            input_shapes: IndexMap::new(),
            outputs: None,
            rename: IndexMap::new(),
            no_nms: false,
            fixed_nms: false,
            metadata: IndexMap::new(),
            side_files: BTreeMap::new(),
            fp16: false,
            fp16_weights: false,
            fp16_within: None,
            int8: false,
            int8_weights: false,
            int4_weights: false,
            int8_within: None,
            keep_fp32: None,
            fp32_layers: Vec::new(),
            fp32_remark: String::new(),
            fp32: false,
            pixels: None,
            swap_channels: false,
            mean: None,
            std: None,
            probes: false,
            float_layers: Vec::new(),
            trial_layers: None,
            calibration: None,
        }
    }
}

impl Config {
    /// How the command line spells a field.
    pub fn flag(field: &str) -> String {
        if field == "input_shapes" { "--input-shape".to_owned() } else { format!("--{}", field.replace('_', "-")) }
    }

    /// Refuses what is wrong whatever the model.
    pub fn validate(&self) -> Result<()> {
        if let Some(opset) = self.opset.filter(|opset| !OPSETS.contains(opset)) {
            let fault = format!("{opset} is not a number from {} to {}", OPSETS.start(), OPSETS.end());
            return Err(Problem::option("--opset", fault));
        }
        if self.rename.iter().any(|(old, new)| old.is_empty() || new.is_empty()) {
            return Err(Problem::option("--rename", "a name is empty"));
        }
        if self.metadata.contains_key("") {
            return Err(Problem::option("--metadata", "a key is empty"));
        }
        if self.fixed_nms && self.no_nms {
            return Err(
                Problem::option("--fixed-nms", "it keeps the NMS, and --no-nms cuts it off").help("leave one out")
            );
        }
        check_names("--outputs", self.outputs.as_deref())?;
        check_names("--keep-fp32", self.keep_fp32.as_deref())?;
        self.check_shapes()?;
        self.check_pixels()?;
        self.check_precision()
    }

    fn check_shapes(&self) -> Result<()> {
        if self.input_shapes.len() > 1 && self.input_shapes.contains_key(&None) {
            return Err(Problem::option("--input-shape", "with several shapes, each needs its input's name"));
        }
        if self.input_shapes.contains_key(&Some(String::new())) {
            return Err(Problem::option("--input-shape", "a name is empty"));
        }
        let wrong = self.input_shapes.values().flatten().find_map(|size| match size {
            Size::Fixed(number) => (*number < 1 && *number != -1).then(|| number.to_string()),
            Size::Named(name) => (!is_identifier(name)).then(|| name.clone()),
        });
        let advice = "a size is a positive number, a name such as `batch`, or -1 for an unknown size";
        wrong.map_or(Ok(()), |size| {
            Err(Problem::option("--input-shape", format!("`{size}` is not a size")).help(advice))
        })
    }

    fn check_pixels(&self) -> Result<()> {
        let largest = f64::from(f32::MAX);
        for (flag, numbers) in [("--mean", &self.mean), ("--std", &self.std)] {
            let Some(numbers) = numbers else { continue };
            if numbers.is_empty() || !numbers.iter().all(|number| number.abs() < largest) {
                return Err(Problem::option(flag, "give one finite number, or one for each channel"));
            }
        }
        if self.std.iter().flatten().any(|number| number.abs() < 1.0 / largest) {
            return Err(Problem::option("--std", "it divides, so it cannot be 0"));
        }
        Ok(())
    }

    fn check_precision(&self) -> Result<()> {
        for (flag, limit) in [("--fp16-within", self.fp16_within), ("--int8-within", self.int8_within)] {
            if let Some(limit) = limit.filter(|limit| !(0.0..f64::INFINITY).contains(limit)) {
                return Err(Problem::option(flag, format!("{limit} is not a number from 0 up")));
            }
        }
        if self.fp16 && self.fp16_weights {
            let fault = "it computes in single precision, and --fp16 in half";
            return Err(Problem::option("--fp16-weights", fault).help("leave one out"));
        }
        let uses_fp16 = self.fp16 || self.fp16_weights || self.fp16_within.is_some();
        if self.uses_int8() && uses_fp16 {
            return Err(Problem::option("--int8", "it does not go with half precision").help("leave one out"));
        }
        if self.has_low_bit_weights() && (uses_fp16 || self.uses_int8() || self.int8_weights == self.int4_weights) {
            let flag = if self.int4_weights { "--int4-weights" } else { "--int8-weights" };
            return Err(Problem::option(flag, "it does not go with another precision").help("leave one out"));
        }
        if self.keep_fp32.is_some() && !self.has_low_bit_weights() && !uses_fp16 && !self.uses_int8() {
            let fault = "it has no effect in single precision";
            return Err(Problem::option("--keep-fp32", fault).help("add --fp16, --fp16-weights or --int8"));
        }
        Ok(())
    }

    pub(crate) fn uses_int8(&self) -> bool {
        self.int8 || self.int8_within.is_some()
    }

    /// Whether the precision depends on real inputs.
    pub(crate) fn calibrates(&self) -> bool {
        self.probes || self.calibration.is_some()
    }

    /// Whether single layers may stay in float32.
    pub(crate) fn chooses_layers(&self) -> bool {
        self.keep_fp32.is_some()
            || self.fp16_within.is_some()
            || !self.fp32_layers.is_empty()
            || self.calibration.is_some()
    }

    pub(crate) fn has_low_bit_weights(&self) -> bool {
        self.int8_weights || self.int4_weights
    }

    /// Whether the file has this output of the model's.
    pub(crate) fn keeps_output(&self, name: &str) -> bool {
        !self.no_nms && self.outputs.as_ref().is_none_or(|outputs| outputs.iter().any(|output| output == name))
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

fn check_names(flag: &str, names: Option<&[String]>) -> Result<()> {
    let Some(names) = names else { return Ok(()) };
    if names.is_empty() {
        return Err(Problem::option(flag, "name at least one"));
    }
    let mut seen = BTreeSet::new();
    match names.iter().find(|name| name.is_empty() || !seen.insert(*name)) {
        Some(name) if name.is_empty() => Err(Problem::option(flag, "a name is empty")),
        Some(name) => Err(Problem::option(flag, format!("`{name}` is given twice"))),
        None => Ok(()),
    }
}

fn is_identifier(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
    starts_well && name.chars().all(|character| character.is_alphanumeric() || character == '_')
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

/// The forms in which a value may be given, each with words for a user who gives another.
mod forms {
    use serde::de::{Deserializer, Error};

    use super::{Deserialize, IndexMap, Layout, Size};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum OneOrMany<T> {
        One(T),
        Many(Vec<T>),
    }

    impl<T> From<OneOrMany<T>> for Vec<T> {
        fn from(given: OneOrMany<T>) -> Vec<T> {
            match given {
                OneOrMany::One(item) => vec![item],
                OneOrMany::Many(items) => items,
            }
        }
    }

    /// `None` is an unknown size.
    type Dims = Vec<Option<Size>>;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Shapes {
        Only(Dims),
        ByName(IndexMap<Option<String>, Dims>),
    }

    fn expecting<'de, T: Deserialize<'de>, D: Deserializer<'de>>(given: D, what: &str) -> Result<T, D::Error> {
        T::deserialize(given).map_err(|_| D::Error::custom(format!("expected {what}")))
    }

    pub fn text<'de, D: Deserializer<'de>>(given: D) -> Result<String, D::Error> {
        expecting(given, "a name")
    }

    pub fn texts<'de, D: Deserializer<'de>>(given: D) -> Result<IndexMap<String, String>, D::Error> {
        expecting(given, "a dict of Unicode strings")
    }

    pub fn opset<'de, D: Deserializer<'de>>(given: D) -> Result<Option<u32>, D::Error> {
        expecting(given, "the number of an opset")
    }

    pub fn number<'de, D: Deserializer<'de>>(given: D) -> Result<Option<f64>, D::Error> {
        expecting(given, "a number")
    }

    pub fn layout<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Layout>, D::Error> {
        expecting(given, "nhwc or nchw")
    }

    pub fn names<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Vec<String>>, D::Error> {
        let names: Option<OneOrMany<String>> = expecting(given, "a list of names")?;
        Ok(names.map(Vec::from))
    }

    pub fn numbers<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Vec<f64>>, D::Error> {
        let numbers: Option<OneOrMany<f64>> = expecting(given, "one number, or one for each channel")?;
        Ok(numbers.map(Vec::from))
    }

    pub fn shapes<'de, D: Deserializer<'de>>(given: D) -> Result<IndexMap<Option<String>, Vec<Size>>, D::Error> {
        let by_name = match expecting(given, "a list of whole numbers and names, such as [1, 3, 'h', 'w']")? {
            Shapes::Only(dims) => IndexMap::from([(None, dims)]),
            Shapes::ByName(by_name) => by_name,
        };
        let sizes = |dims: Dims| dims.into_iter().map(|size| size.unwrap_or(Size::Fixed(-1))).collect();
        Ok(by_name.into_iter().map(|(name, dims)| (name, sizes(dims))).collect())
    }
}
