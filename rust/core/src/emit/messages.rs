//! The parts of ONNX's protobuf schema that p2o writes, so that building needs no `protoc`.

use prost::Message;

pub const MODEL_GRAPH: u32 = 7;
pub const GRAPH_INITIALIZER: u32 = 5;
pub const TENSOR_RAW_DATA: u32 = 9;
pub const EXTERNAL: i32 = 1;

/// Without its graph, which is framed by hand around the streamed weights.
#[derive(Message)]
pub struct ModelProto {
    #[prost(int64, tag = 1)]
    pub ir_version: i64,
    #[prost(string, tag = 2)]
    pub producer_name: String,
    #[prost(string, tag = 3)]
    pub producer_version: String,
    #[prost(message, repeated, tag = 8)]
    pub opset_import: Vec<OperatorSetId>,
    #[prost(message, repeated, tag = 14)]
    pub metadata_props: Vec<StringEntry>,
}

#[derive(Message)]
pub struct OperatorSetId {
    #[prost(string, required, tag = 1)]
    pub domain: String,
    #[prost(int64, tag = 2)]
    pub version: i64,
}

#[derive(Message)]
pub struct StringEntry {
    #[prost(string, required, tag = 1)]
    pub key: String,
    #[prost(string, required, tag = 2)]
    pub value: String,
}

/// Its nodes and values are each encoded as soon as they are made, which keeps a large graph small in memory.
#[derive(Message)]
pub struct GraphProto {
    #[prost(bytes = "vec", repeated, tag = 1)]
    pub node: Vec<Vec<u8>>,
    #[prost(string, tag = 2)]
    pub name: String,
    /// Only in a nested block. Those of the main graph are streamed.
    #[prost(message, repeated, tag = 5)]
    pub initializer: Vec<TensorProto>,
    #[prost(bytes = "vec", repeated, tag = 11)]
    pub input: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = 12)]
    pub output: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = 13)]
    pub value_info: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct NodeProto {
    #[prost(string, repeated, tag = 1)]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = 2)]
    pub output: Vec<String>,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub op_type: String,
    /// Encoded `AttributeProto`s, as custom ops give them.
    #[prost(bytes = "vec", repeated, tag = 5)]
    pub attribute: Vec<Vec<u8>>,
    #[prost(string, tag = 6)]
    pub doc_string: String,
    #[prost(string, tag = 7)]
    pub domain: String,
}

#[derive(Clone, Copy)]
pub enum AttributeType {
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Graph = 5,
    Ints = 7,
    Strings = 8,
}

#[derive(Message)]
pub struct AttributeProto {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(float, optional, tag = 2)]
    pub f: Option<f32>,
    #[prost(int64, optional, tag = 3)]
    pub i: Option<i64>,
    #[prost(string, optional, tag = 4)]
    pub s: Option<String>,
    #[prost(message, optional, tag = 5)]
    pub t: Option<TensorProto>,
    #[prost(message, optional, tag = 6)]
    pub g: Option<GraphProto>,
    #[prost(int64, repeated, packed = "false", tag = 8)]
    pub ints: Vec<i64>,
    #[prost(string, repeated, tag = 9)]
    pub strings: Vec<String>,
    #[prost(int32, tag = 20)]
    pub kind: i32,
}

#[derive(Message)]
pub struct TensorProto {
    #[prost(int64, repeated, packed = "false", tag = 1)]
    pub dims: Vec<i64>,
    #[prost(int32, tag = 2)]
    pub data_type: i32,
    #[prost(string, tag = 8)]
    pub name: String,
    #[prost(bytes = "vec", tag = 9)]
    pub raw_data: Vec<u8>,
    #[prost(message, repeated, tag = 13)]
    pub external_data: Vec<StringEntry>,
    #[prost(int32, tag = 14)]
    pub data_location: i32,
}

#[derive(Message)]
pub struct ValueInfoProto {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub ty: TypeProto,
}

#[derive(Message)]
pub struct TypeProto {
    #[prost(message, optional, tag = 1)]
    pub tensor_type: Option<TensorType>,
    #[prost(message, optional, boxed, tag = 4)]
    pub sequence_type: Option<Box<SequenceType>>,
}

#[derive(Message)]
pub struct SequenceType {
    #[prost(message, required, tag = 1)]
    pub elem_type: TypeProto,
}

#[derive(Message)]
pub struct TensorType {
    #[prost(int32, tag = 1)]
    pub elem_type: i32,
    #[prost(message, optional, tag = 2)]
    pub shape: Option<ShapeProto>,
}

#[derive(Message)]
pub struct ShapeProto {
    #[prost(message, repeated, tag = 1)]
    pub dim: Vec<Dimension>,
}

#[derive(Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = 1)]
    pub dim_value: Option<i64>,
    #[prost(string, optional, tag = 2)]
    pub dim_param: Option<String>,
}
