//! The parts of Paddle's `framework.proto` that are read.
//!
//! A repeated message stays in bytes until its turn comes: two bytes can stand for an empty one, which is far larger
//! once it is decoded.

use prost::Message;
use prost::bytes::Bytes;

use crate::paddle::record::TensorDesc;

#[derive(Message)]
pub struct ProgramDesc {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub blocks: Vec<Bytes>,
    #[prost(message, optional, tag = 4)]
    pub version: Option<Version>,
}

#[derive(Message)]
pub struct Version {
    #[prost(int64, tag = 1)]
    pub number: i64,
}

#[derive(Message)]
pub struct BlockDesc {
    #[prost(bytes = "bytes", repeated, tag = 3)]
    pub variables: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 4)]
    pub ops: Vec<Bytes>,
}

#[derive(Message)]
pub struct VarDesc {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, required, tag = 2)]
    pub ty: VarType,
    #[prost(bool, tag = 3)]
    pub persistable: bool,
}

#[derive(Message)]
pub struct VarType {
    #[prost(int32, tag = 1)]
    pub kind: i32,
    #[prost(message, optional, tag = 3)]
    pub tensor: Option<LodTensorDesc>,
    #[prost(message, optional, tag = 4)]
    pub array: Option<LodTensorDesc>,
}

impl VarType {
    pub const TENSOR: i32 = 7;
    pub const ARRAY: i32 = 13;
}

#[derive(Message)]
pub struct LodTensorDesc {
    #[prost(message, required, tag = 1)]
    pub tensor: TensorDesc,
    #[prost(int32, tag = 2)]
    pub lod_level: i32,
}

#[derive(Message)]
pub struct OpDesc {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub inputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub outputs: Vec<Bytes>,
    #[prost(string, tag = 3)]
    pub kind: String,
    #[prost(bytes = "bytes", repeated, tag = 4)]
    pub attributes: Vec<Bytes>,
}

#[derive(Message)]
pub struct Slot {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, repeated, tag = 2)]
    pub variables: Vec<String>,
}

/// An attribute's name alone. Most of a file is call stacks, which need not be decoded, nor be UTF-8.
#[derive(Message)]
pub struct AttrName {
    #[prost(bytes = "bytes", tag = 1)]
    pub name: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub enum AttrType {
    Int = 0,
    Float = 1,
    String = 2,
    Ints = 3,
    Floats = 4,
    Strings = 5,
    Boolean = 6,
    Booleans = 7,
    Block = 8,
    Long = 9,
    Blocks = 10,
    Longs = 11,
    Float64s = 12,
    Var = 13,
    Vars = 14,
    Float64 = 15,
    Scalar = 16,
    Scalars = 17,
}

#[derive(Message)]
pub struct Attr {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int32, tag = 2)]
    pub kind: i32,
    #[prost(int32, tag = 3)]
    pub int: i32,
    #[prost(float, tag = 4)]
    pub float: f32,
    #[prost(bytes, tag = 5)]
    pub string: Vec<u8>,
    #[prost(int32, repeated, tag = 6)]
    pub ints: Vec<i32>,
    #[prost(float, repeated, tag = 7)]
    pub floats: Vec<f32>,
    #[prost(bytes, repeated, tag = 8)]
    pub strings: Vec<Vec<u8>>,
    #[prost(bool, tag = 10)]
    pub boolean: bool,
    #[prost(bool, repeated, tag = 11)]
    pub booleans: Vec<bool>,
    #[prost(int32, tag = 12)]
    pub block: i32,
    #[prost(int64, tag = 13)]
    pub long: i64,
    #[prost(int32, repeated, tag = 14)]
    pub blocks: Vec<i32>,
    #[prost(int64, repeated, tag = 15)]
    pub longs: Vec<i64>,
    #[prost(double, repeated, tag = 16)]
    pub float64s: Vec<f64>,
    #[prost(string, tag = 17)]
    pub var: String,
    #[prost(string, repeated, tag = 18)]
    pub vars: Vec<String>,
    #[prost(double, tag = 19)]
    pub float64: f64,
    #[prost(message, optional, tag = 20)]
    pub scalar: Option<Scalar>,
    #[prost(message, repeated, tag = 21)]
    pub scalars: Vec<Scalar>,
}

/// None of these is set in a complex one.
#[derive(Message)]
pub struct Scalar {
    #[prost(bool, optional, tag = 2)]
    pub boolean: Option<bool>,
    #[prost(int64, optional, tag = 3)]
    pub long: Option<i64>,
    #[prost(double, optional, tag = 4)]
    pub float64: Option<f64>,
    #[prost(message, optional, tag = 5)]
    pub complex: Option<Complex>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Complex {
    #[prost(double, tag = 1)]
    pub real: f64,
    #[prost(double, tag = 2)]
    pub imaginary: f64,
}
