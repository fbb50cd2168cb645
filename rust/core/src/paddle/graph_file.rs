//! Reads a graph file, and parses Paddle 3's `model.json`.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use prost::bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::error::Category;

use super::fields::{self, Entry};
use super::source::Source;
use super::{Attribute, Block, Definition, Id, Op, Parameter, Program, Warning, paddle2, validate};
use crate::ir::limits;
use crate::problem::{Code, Problem, Result};

/// What Paddle 3.3 writes.
const NEWEST_VERSION: u64 = 4;

const FILE_SIZE: &str = "the graph file's size in bytes";

pub enum GraphFile {
    Json(String),
    Paddle2(Bytes),
}

impl GraphFile {
    pub fn read(source: Source) -> Result<Self> {
        let bytes = match source {
            Source::Path(path) => read_bytes(&path)?,
            Source::Bytes(bytes) => bytes,
        };
        limits::within(bytes.len(), limits::GRAPH_FILE_BYTES, FILE_SIZE)?;
        if paddle2::is_paddle2(&bytes) {
            Ok(GraphFile::Paddle2(bytes.into()))
        } else {
            decode(bytes).map(GraphFile::Json)
        }
    }

    pub fn parse(&self) -> Result<Program<'_>> {
        match self {
            GraphFile::Json(text) => parse(text),
            GraphFile::Paddle2(bytes) => paddle2::parse(bytes.clone()),
        }
    }
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error| Problem::new(Code::Unreadable, format!("the graph file cannot be read: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let size = limits::within(file.metadata().map_err(unreadable)?.len(), limits::GRAPH_FILE_BYTES, FILE_SIZE)?;
    let mut bytes = Vec::with_capacity(size + 1);
    // A pipe states no size.
    file.take(limits::GRAPH_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

/// From UTF-8 or UTF-16, with or without a byte-order mark.
fn decode(mut bytes: Vec<u8>) -> Result<String> {
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or(match bytes[..] {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark);
    let text = match encoding == UTF_8 {
        true => String::from_utf8(bytes).ok(),
        false => encoding.decode_without_bom_handling_and_without_replacement(&bytes).map(Cow::into_owned),
    };
    text.ok_or_else(|| not_a_model("it is neither UTF-8 nor UTF-16 text"))
}

fn not_a_model(why: &str) -> Problem {
    Problem::new(Code::NotAModel, format!("this is no Paddle model: {why}"))
        .help("pass the .json file that paddle.jit.save wrote, often called inference.json or model.json")
}

pub fn parse(text: &str) -> Result<Program<'_>> {
    let file: RawFile = serde_json::from_str(text).map_err(|error| explain(text, &error))?;
    if file.base_code.magic != "pir" {
        return Err(no_magic());
    }
    let mut warnings = Vec::new();
    if file.base_code.version > NEWEST_VERSION {
        let version = file.base_code.version;
        let text = format!(
            "the file has format version {version}, and the newest known is {NEWEST_VERSION}; check the result with --verify"
        );
        warnings.push(Warning { text, output: None });
    }
    let Ok([mut body]) = <[Block; 1]>::try_from(blocks_of(file.program.regions)) else {
        return Err(Problem::new(Code::BadGraph, "the program does not consist of one block"));
    };
    let op_count = validate::number_and_check(&mut body)?;
    Ok(Program { body, op_count, warnings })
}

fn no_magic() -> Problem {
    not_a_model(r#"it is JSON without "magic": "pir""#)
}

fn explain(text: &str, error: &serde_json::Error) -> Problem {
    #[derive(Deserialize)]
    struct Header {
        base_code: Option<Magic>,
    }
    #[derive(Deserialize)]
    struct Magic {
        magic: Option<String>,
    }
    let damaged = |what: &str| Problem::new(Code::BadGraph, format!("{what}: {error}"));
    let has_magic = |header: Header| header.base_code.and_then(|base| base.magic).as_deref() == Some("pir");
    if text.trim().is_empty() {
        return Problem::new(Code::BadGraph, "the graph file is empty");
    }
    if error.to_string().starts_with("recursion limit") {
        return Problem::new(
            Code::PastLimit,
            format!("the file nests too deeply; the limit is {} blocks", limits::NESTING),
        );
    }
    match error.classify() {
        Category::Eof => damaged("the graph file is cut off"),
        Category::Data if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            match serde_json::from_str(text).is_ok_and(has_magic) {
                true => damaged("the graph file has a malformed entry"),
                false => no_magic(),
            }
        }
        _ if !text.trim_start().starts_with('{') => not_a_model("it is not JSON"),
        _ => damaged("the graph file is not valid JSON"),
    }
}

#[derive(Deserialize)]
struct RawFile<'a> {
    base_code: BaseCode,
    #[serde(borrow)]
    program: RawProgram<'a>,
}

#[derive(Deserialize)]
struct BaseCode {
    magic: String,
    version: u64,
}

#[derive(Deserialize)]
struct RawProgram<'a> {
    #[serde(borrow)]
    regions: Vec<RawRegion<'a>>,
}

#[derive(Deserialize)]
struct RawRegion<'a> {
    #[serde(borrow, default)]
    blocks: Vec<RawBlock<'a>>,
}

#[derive(Deserialize)]
struct RawBlock<'a> {
    #[serde(default)]
    args: Vec<Definition>,
    #[serde(borrow)]
    ops: Vec<ParsedOp<'a>>,
}

#[derive(Deserialize)]
struct RawOperand {
    #[serde(rename = "%")]
    id: Id,
}

#[derive(Deserialize)]
struct RawOp<'a> {
    #[serde(rename = "#", borrow)]
    kind: Cow<'a, str>,
    #[serde(rename = "A", borrow, default)]
    entries: Vec<Entry<'a>>,
    #[serde(rename = "I", default)]
    operands: Vec<RawOperand>,
    #[serde(rename = "O", default, deserialize_with = "fields::results")]
    results: Vec<Definition>,
    #[serde(rename = "OA", default, deserialize_with = "fields::first_flag")]
    stored: Option<i64>,
    #[serde(borrow, default)]
    regions: Vec<RawRegion<'a>>,
}

#[derive(Deserialize)]
#[serde(try_from = "RawOp<'a>", bound(deserialize = "'de: 'a"))]
struct ParsedOp<'a>(Op<'a>);

impl<'a> TryFrom<RawOp<'a>> for ParsedOp<'a> {
    type Error = &'static str;

    fn try_from(mut raw: RawOp<'a>) -> Result<Self, Self::Error> {
        let mut parameter = None;
        if raw.kind == "p" {
            let Some(Attribute::Text(name)) = raw.entries.drain(..).nth(3).map(|entry| entry.value) else {
                return Err("a parameter has no name");
            };
            let stored = raw.stored.map_or_else(|| !name.ends_with("__non_persistable"), |flag| flag != 0);
            parameter = Some(Parameter { name, stored });
        }
        let (mut layer, mut attributes) = (None, Vec::with_capacity(raw.entries.len()));
        for entry in raw.entries {
            match (entry.name.ok_or("an attribute has no name")?, entry.value) {
                (name, Attribute::Text(path)) if name == "struct_name" => layer = Some(path).filter(|path| path != "/"),
                named => attributes.push(named),
            }
        }
        let operands = raw.operands.into_iter().map(|operand| operand.id).collect();
        let (kind, results, blocks) = (raw.kind, raw.results, blocks_of(raw.regions));
        Ok(ParsedOp(Op { kind, index: 0, layer, attributes, operands, results, blocks, parameter, paddle2: None }))
    }
}

fn blocks_of(regions: Vec<RawRegion<'_>>) -> Vec<Block<'_>> {
    let blocks = regions.into_iter().flat_map(|region| region.blocks);
    blocks.map(|block| Block { arguments: block.args, ops: block.ops.into_iter().map(|op| op.0).collect() }).collect()
}
