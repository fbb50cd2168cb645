//! Encodes the graph, except for its weights.

use std::sync::Arc;

use indexmap::IndexMap;
use prost::Message;

use super::messages::{self as proto, AttributeProto, AttributeType, GraphProto, NodeProto, TensorProto, TypeProto};
use super::names::Names;
use crate::ir::model::Model;
use crate::ir::tensor::{DType, Size, Tensor};
use crate::ir::{Attr, Block, Graph, Node, ValueId, Weight};

/// A larger constant is not worth a copy in each block, and is seldom shared with a node outside.
const LARGEST_LOCAL_CONSTANT: usize = 1 << 12;

/// A constant or a weight of the main graph, where nested blocks see it too.
pub struct Initializer {
    pub name: String,
    pub weight: Arc<Weight>,
}

pub struct EncodedGraph {
    pub bytes: Vec<u8>,
    pub initializers: Vec<Initializer>,
    pub node_count: usize,
}

pub fn encode_graph(g: &Graph, model: &Model) -> EncodedGraph {
    let mut encoder = Encoder {
        g,
        names: Names::new(g),
        declares_shapes: model.declares_shapes,
        has_local_constants: model.has_local_constants,
        local_constants: None,
        initializers: Vec::new(),
        node_count: 0,
    };
    let interface =
        model.body.inputs.iter().zip(&model.input_names).chain(model.body.outputs.iter().zip(&model.output_names));
    for (&id, name) in interface {
        encoder.names.assign(id, name);
    }
    let bytes = encoder.block("main", &model.body).encode_to_vec();
    EncodedGraph { bytes, initializers: encoder.initializers, node_count: encoder.node_count }
}

pub fn tensor_head(name: &str, dtype: DType, shape: &[usize]) -> TensorProto {
    let dims = shape.iter().map(|&size| size as i64).collect();
    TensorProto { dims, data_type: dtype.onnx_code(), name: name.to_owned(), ..TensorProto::default() }
}

fn whole_tensor(name: &str, tensor: &Tensor) -> TensorProto {
    let mut proto = tensor_head(name, tensor.dtype(), tensor.shape());
    tensor.write_bytes(&mut proto.raw_data);
    proto
}

struct Encoder<'g> {
    g: &'g Graph,
    names: Names<'g>,
    declares_shapes: bool,
    has_local_constants: bool,
    /// Of the nested block being encoded, if it holds its own.
    local_constants: Option<IndexMap<ValueId, TensorProto>>,
    initializers: Vec<Initializer>,
    node_count: usize,
}

impl Encoder<'_> {
    fn block(&mut self, name: &str, block: &Block) -> GraphProto {
        let mut graph = GraphProto { name: name.to_owned(), ..GraphProto::default() };
        for &id in &block.inputs {
            if self.names.get(id).is_none() {
                self.names.assign(id, &format!("{name}/input"));
            }
            graph.input.push(self.value_info(id));
        }
        let outputs: rustc_hash::FxHashSet<_> = block.outputs.iter().collect();
        for &id in &block.nodes {
            let node = self.g.node_at(id);
            graph.node.push(self.node(&node).encode_to_vec());
            for &result in node.outputs.iter().filter(|result| !outputs.contains(result)) {
                if self.declares_shapes && self.g.value(result).ty.shape.is_some() {
                    graph.value_info.push(self.value_info(result));
                }
            }
        }
        graph.output = block.outputs.iter().map(|&id| self.value_info(id)).collect();
        graph
    }

    fn nested_block(&mut self, name: &str, block: &Block) -> GraphProto {
        let outer = std::mem::replace(&mut self.local_constants, self.has_local_constants.then(IndexMap::new));
        let graph = self.block(name, block);
        let local = std::mem::replace(&mut self.local_constants, outer);
        GraphProto { initializer: local.into_iter().flat_map(IndexMap::into_values).collect(), ..graph }
    }

    fn name(&mut self, id: ValueId) -> String {
        let small = || self.g.val(id).as_constant().filter(|constant| constant.len() <= LARGEST_LOCAL_CONSTANT);
        if let Some(local) = &mut self.local_constants
            && let Some(constant) = small()
        {
            let tensor = local.entry(id).or_insert_with(|| whole_tensor(&self.names.unique("constant"), &constant));
            return tensor.name.clone();
        }
        let known = self.names.get(id);
        let name = known.unwrap_or_else(|| {
            let name = self.names.define_stored(id);
            self.initializers
                .extend(self.g.val(id).as_weight().map(|weight| Initializer { name: name.to_string(), weight }));
            name
        });
        name.to_string()
    }

    fn node(&mut self, node: &Node) -> NodeProto {
        self.node_count += 1;
        let (name, result) = self.names.define(node);
        let input = node.inputs.iter().map(|input| input.map(|id| self.name(id)).unwrap_or_default()).collect();
        let output: Vec<String> = node.outputs.iter().map(|&id| self.name(id)).collect();
        // Where neither the node nor its output bears the name of Paddle's value, `verify` finds it here.
        let doc_string = result.filter(|result| **result != output[0]).unwrap_or_default().to_string();
        let name = name.to_string();
        if let Some(custom) = &node.custom {
            return NodeProto {
                input,
                output,
                name,
                doc_string,
                op_type: custom.op.clone(),
                attribute: custom.attributes.clone(),
                domain: custom.domain.clone(),
            };
        }
        let mut attribute: Vec<_> =
            node.attrs.iter().map(|(key, value)| encode_attribute(key, value).encode_to_vec()).collect();
        for (key, block) in &node.blocks {
            let g = Some(self.nested_block(&format!("{name}/{key}"), block));
            attribute.push(AttributeProto { g, ..attribute_head(key, AttributeType::Graph) }.encode_to_vec());
        }
        NodeProto {
            input,
            output,
            name,
            doc_string,
            op_type: node.op.to_string(),
            attribute,
            domain: node.op.domain().to_owned(),
        }
    }

    fn value_info(&mut self, id: ValueId) -> Vec<u8> {
        let inferred = self.g.val(id).ty();
        let names_sizes = self.declares_shapes || self.g.val(id).producer().is_none();
        let dimension = |size| match size {
            Size::Fixed(size) => proto::Dimension { dim_value: Some(size), dim_param: None },
            Size::Named(name) => proto::Dimension { dim_value: None, dim_param: Some(name).filter(|_| names_sizes) },
        };
        let shape = self
            .g
            .val(id)
            .info("")
            .shape
            .map(|sizes| proto::ShapeProto { dim: sizes.into_iter().map(dimension).collect() });
        let mut ty = TypeProto {
            tensor_type: Some(proto::TensorType { elem_type: inferred.dtype.onnx_code(), shape }),
            sequence_type: None,
        };
        if inferred.is_sequence {
            ty = TypeProto { tensor_type: None, sequence_type: Some(Box::new(proto::SequenceType { elem_type: ty })) };
        }
        proto::ValueInfoProto { name: self.name(id), ty }.encode_to_vec()
    }
}

fn attribute_head(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.to_owned(), kind: kind as i32, ..AttributeProto::default() }
}

fn encode_attribute(name: &str, value: &Attr) -> AttributeProto {
    let head = |kind| attribute_head(name, kind);
    match value {
        Attr::Int(value) => AttributeProto { i: Some(*value), ..head(AttributeType::Int) },
        Attr::Ints(values) => AttributeProto { ints: values.clone(), ..head(AttributeType::Ints) },
        Attr::Float(value) => AttributeProto { f: Some(*value), ..head(AttributeType::Float) },
        Attr::Type(dtype) => AttributeProto { i: Some(dtype.onnx_code().into()), ..head(AttributeType::Int) },
        Attr::Word(word) => AttributeProto { s: Some(word.to_string()), ..head(AttributeType::String) },
        Attr::Text(text) => AttributeProto { s: Some(text.to_string()), ..head(AttributeType::String) },
        Attr::Words(texts) => AttributeProto {
            strings: texts.iter().map(|&text| text.to_owned()).collect(),
            ..head(AttributeType::Strings)
        },
        Attr::Tensor(tensor) => AttributeProto { t: Some(whole_tensor("", tensor)), ..head(AttributeType::Tensor) },
    }
}
