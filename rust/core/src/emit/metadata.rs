//! The `p2o.*` entries of a file's metadata, which tell `verify` and later conversions how it was made.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use indexmap::IndexMap;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::messages::StringEntry;
use crate::config::Config;
use crate::ir::model::Model;

/// For a file that is not for the default target.
const TARGET: &str = "p2o.target";
/// For a file that rounds otherwise than Paddle.
const INT8: &str = "p2o.int8";
/// For a file whose weights are rounded to this many bits.
const WEIGHT_BITS: &str = "p2o.weight_bits";
/// The checksum of each file that was copied beside it.
const SIDE_FILES: &str = "p2o.side_files";

const METADATA_TAG: u32 = 14;
/// A key and a length, as varints.
const LONGEST_FIELD_HEAD: u64 = 20;

pub fn entries(config: &Config, model: &Model) -> Vec<StringEntry> {
    let mut entries: IndexMap<String, String> = config.metadata.clone();
    if config.target != Config::default().target {
        entries.insert(TARGET.to_owned(), config.target.clone());
    }
    if config.uses_int8() {
        entries.insert(INT8.to_owned(), "true".to_owned());
    }
    if config.has_low_bit_weights() {
        entries.insert(WEIGHT_BITS.to_owned(), if config.int4_weights { "4" } else { "8" }.to_owned());
    }
    if !config.side_files.is_empty() {
        entries.insert(SIDE_FILES.to_owned(), serde_json::json!(config.side_files).to_string());
    }
    entries.extend(model.metadata.iter().cloned());
    entries.into_iter().map(|(key, value)| StringEntry { key, value }).collect()
}

/// Empty unless `path` is an ONNX file with such a record.
pub fn recorded_side_files(path: &Path) -> BTreeMap<String, u32> {
    let record = path.is_file().then(|| read_entry(path, SIDE_FILES).ok()).flatten();
    record.and_then(|record| serde_json::from_str(&record).ok()).unwrap_or_default()
}

/// Skips the graph, which may hold gigabytes.
fn read_entry(path: &Path, key: &str) -> io::Result<String> {
    let mut file = BufReader::new(File::open(path)?);
    let mut position = 0;
    loop {
        let head = read_at(&mut file, position, LONGEST_FIELD_HEAD)?;
        let mut rest = &head[..];
        let (tag, wire_type) = decode_key(&mut rest)?;
        let number = decode_varint(&mut rest)?;
        let length = if wire_type == WireType::LengthDelimited { number } else { 0 };
        position += (head.len() - rest.len()) as u64;
        if tag == METADATA_TAG {
            let entry = StringEntry::decode(&read_at(&mut file, position, length)?[..])?;
            if entry.key == key {
                return Ok(entry.value);
            }
        }
        position = position.checked_add(length).ok_or(io::ErrorKind::InvalidData)?;
    }
}

fn read_at(file: &mut BufReader<File>, position: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(position))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
