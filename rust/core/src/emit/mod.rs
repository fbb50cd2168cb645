//! Writes the graph as protobuf. Every size is known beforehand, so weights stream from file to file.

mod encode;
mod messages;
mod metadata;
mod model_folder;
mod names;
mod stream;

use std::io::Write;
use std::sync::Arc;

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

pub use model_folder::{FolderPlan, MODEL_IN_FOLDER};
pub use stream::{Progress, WriteError};

use crate::config::Config;
use crate::ir::Graph;
use crate::ir::limits;
use crate::ir::model::Model;
use crate::ir::tensor::{DType, WeightStore};
use crate::problem::{Code, Problem};
use encode::{EncodedGraph, Initializer, encode_graph, tensor_head};
use messages::{ModelProto, OperatorSetId, StringEntry};
use stream::{Segment, Segments};

/// Protobuf's parsers refuse a longer message.
const LARGEST_MESSAGE: u64 = i32::MAX as u64;
/// A smaller tensor stays in the model, where shape inference can read it.
const SMALLEST_EXTERNAL: u64 = 1024;
/// So does a vector of integers that is short enough to be the sizes of a `Split`.
const LONGEST_LIST: u64 = limits::PIECES * size_of::<i64>() as u64;
/// Runtimes map external weights, and compute on them in place.
const EXTERNAL_ALIGNMENT: u64 = 4096;

/// The lowest IR version that an opset allows: an older runtime refuses a newer one outright.
fn ir_version(opset: u32) -> i64 {
    match opset {
        ..=9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        _ => 12,
    }
}

/// An ONNX model whose weights are still in Paddle's file.
pub struct OnnxFile {
    head: Vec<u8>,
    graph: EncodedGraph,
    weights: Option<Arc<dyn WeightStore>>,
}

fn field_head(tag: u32, length: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(length, &mut bytes);
    bytes
}

fn entry(key: &str, value: impl ToString) -> StringEntry {
    StringEntry { key: key.to_owned(), value: value.to_string() }
}

impl OnnxFile {
    pub fn new(g: &Graph, model: &Model, config: &Config, opset: u32) -> Self {
        let domains = [(String::new(), opset.into())].into_iter().chain(model.domains.iter().cloned());
        let head = ModelProto {
            ir_version: ir_version(opset),
            producer_name: "p2o".to_owned(),
            producer_version: env!("CARGO_PKG_VERSION").to_owned(),
            opset_import: domains.map(|(domain, version)| OperatorSetId { domain, version }).collect(),
            metadata_props: metadata::entries(config, model),
        };
        OnnxFile { head: head.encode_to_vec(), graph: encode_graph(g, model), weights: g.weights().cloned() }
    }

    #[cfg(test)]
    pub fn with_weights(self, weights: Arc<dyn WeightStore>) -> Self {
        OnnxFile { weights: Some(weights), ..self }
    }

    pub fn node_count(&self) -> usize {
        self.graph.node_count
    }

    /// The bytes of one file that holds the weights too.
    pub fn size(&self) -> u64 {
        self.lay_out(None).0.size
    }

    pub fn needs_external_data(&self) -> bool {
        self.size() > LARGEST_MESSAGE
    }

    /// Writes the model to `out`, and its larger weights to `data`, which the model refers to by the given name.
    pub fn write<W: Write>(
        &self,
        out: &mut W,
        data: Option<(&mut W, &str)>,
        progress: Progress,
    ) -> Result<(), WriteError> {
        let (model, external) = self.lay_out(data.as_ref().map(|(_, name)| *name));
        if model.size > LARGEST_MESSAGE {
            let message = format!("the model would take {} bytes, and one ONNX file holds at most 2 GiB", model.size);
            return Err(Problem::new(Code::PastLimit, message).help("write it with external data").into());
        }
        let weights = self.weights.as_deref();
        let total = model.size + external.size;
        if let Some((data, _)) = data {
            external.write(weights, data, &mut |done| progress(done, total))?;
        }
        model.write(weights, out, &mut |done| progress(external.size + done, total))
    }

    /// The model file and the data file.
    fn lay_out(&self, data_name: Option<&str>) -> (Segments<'_>, Segments<'_>) {
        let mut tensors = Segments::default();
        let mut external = Segments::default();
        for Initializer { name, weight } in &self.graph.initializers {
            let mut head = tensor_head(name, weight.dtype(), weight.shape());
            let data = Segment::Weight(weight);
            let is_list = matches!(weight.dtype(), DType::I32 | DType::I64) && weight.shape().len() < 2;
            let may_be_read = data.size() < SMALLEST_EXTERNAL || (is_list && data.size() <= LONGEST_LIST);
            let (mut bytes, inline) = match data_name.filter(|_| !may_be_read) {
                Some(location) => {
                    let offset = external.size.next_multiple_of(EXTERNAL_ALIGNMENT);
                    head.external_data =
                        vec![entry("location", location), entry("offset", offset), entry("length", data.size())];
                    head.data_location = messages::EXTERNAL;
                    external.push(vec![0; (offset - external.size) as usize].into());
                    external.push(data);
                    (head.encode_to_vec(), None)
                }
                None => {
                    ([head.encode_to_vec(), field_head(messages::TENSOR_RAW_DATA, data.size())].concat(), Some(data))
                }
            };
            bytes.splice(
                ..0,
                field_head(messages::GRAPH_INITIALIZER, bytes.len() as u64 + inline.as_ref().map_or(0, Segment::size)),
            );
            tensors.push(bytes.into());
            inline.into_iter().for_each(|data| tensors.push(data));
        }
        let mut model = Segments::default();
        model.push(Segment::Bytes((&self.head).into()));
        model
            .push(field_head(messages::MODEL_GRAPH, tensors.size.saturating_add(self.graph.bytes.len() as u64)).into());
        model.push(Segment::Bytes((&self.graph.bytes).into()));
        tensors.list.into_iter().for_each(|segment| model.push(segment));
        (model, external)
    }
}
