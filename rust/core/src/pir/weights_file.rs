//! Indexes `.pdiparams`. Its records have no names, so each is checked against the parameter that it must be.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use prost::Message;

use super::{Program, Recorded};
use crate::file_io;
use crate::limits;
use crate::problem::{Code, Problem, Result};
use crate::tensor::{DType, WeightStore};

const ZEROS: usize = 16;
const HEADER: usize = ZEROS + 4;
/// A type and a varint for each dim fit in this.
const LONGEST_DESCRIPTOR: usize = 12 * (limits::RANK as usize + 1);

#[derive(Message)]
struct Descriptor {
    #[prost(int32, tag = 1)]
    dtype: i32,
    #[prost(int64, repeated, packed = "false", tag = 2)]
    dims: Vec<i64>,
}

#[derive(Debug, PartialEq)]
pub struct StoredParameter<'a> {
    dtype: DType,
    dims: &'a [i64],
    pub bytes: u64,
}

/// In the order of their records: by the bytes of their names.
pub type StoredParameters<'a> = BTreeMap<&'a str, StoredParameter<'a>>;

pub fn stored_parameters<'a>(program: &'a Program) -> Result<StoredParameters<'a>> {
    let mut ops = Vec::new();
    program.body.walk(&mut |op| ops.extend(op.parameter.as_ref().filter(|p| p.stored).map(|p| (op, &*p.name))));
    let mut parameters = StoredParameters::new();
    for (op, name) in ops {
        let damaged = |why: &str| Problem::new(Code::BadGraph, format!("parameter `{name}` {why}")).at(&op.place());
        let Some(Recorded::Tensor(dtype, dims)) = op.results.first().map(|result| &result.recorded) else {
            return Err(damaged("is not a tensor of a known type"));
        };
        let elements = dims.iter().try_fold(1u64, |product, &size| product.checked_mul(size.try_into().ok()?));
        let Some(elements) = elements.filter(|&elements| elements <= limits::ELEMENTS) else {
            return Err(damaged(&format!("has the shape {dims:?}, which is negative or overflows")));
        };
        let parameter = StoredParameter { dtype: *dtype, dims, bytes: elements * dtype.bytes() as u64 };
        if parameters.get(name).is_some_and(|twin| *twin != parameter) {
            return Err(damaged("is declared twice, with different types"));
        }
        parameters.insert(name, parameter);
    }
    Ok(parameters)
}

/// The open weights file. It is never memory-mapped: a file cut short under a map kills the process.
#[derive(Debug)]
pub struct WeightsFile {
    file: File,
    path: PathBuf,
    offsets: BTreeMap<String, u64>,
}

impl WeightsFile {
    /// `None` for a model without weights, which has no such file.
    pub fn open(path: &Path, parameters: &StoredParameters) -> Result<Option<Self>> {
        let opened = match File::open(path) {
            Err(_) if parameters.is_empty() => return Ok(None),
            opened => opened.and_then(|file| Ok((file.metadata()?.len(), file))),
        };
        let (size, file) = opened
            .map_err(|error| {
                let message =
                    format!("the model has {} weights, and their file cannot be read: {error}", parameters.len());
                Problem::new(Code::Unreadable, message)
                    .help("put the .pdiparams file beside the graph, or name it with --params")
            })
            .map_err(|problem| problem.in_file(path))?;
        let mut weights = WeightsFile { file, path: path.to_owned(), offsets: BTreeMap::new() };
        weights.index(size, parameters).map_err(|problem| problem.in_file(path))?;
        Ok(Some(weights))
    }

    fn index(&mut self, size: u64, parameters: &StoredParameters) -> Result<()> {
        let mut position = 0;
        for (number, (name, parameter)) in parameters.iter().enumerate() {
            let fault = |why: String| {
                let record = format!("record {} of {} (`{name}`, at byte {position})", number + 1, parameters.len());
                Problem::new(Code::BadWeights, format!("{record} {why}"))
            };
            let mut head = [0; HEADER + LONGEST_DESCRIPTOR];
            let head = &mut head[..(size - position).min((HEADER + LONGEST_DESCRIPTOR) as u64) as usize];
            self.read_at(position, head)?;
            let start = position + check_head(head, parameter).map_err(fault)? as u64;
            if parameter.bytes > size - start {
                return Err(fault(format!(
                    "needs {} bytes, and the file is cut off after {}",
                    parameter.bytes,
                    size - start
                )));
            }
            self.offsets.insert((*name).to_owned(), start);
            position = start + parameter.bytes;
        }
        match size - position {
            0 => Ok(()),
            extra => Err(Problem::new(
                Code::BadWeights,
                format!("{extra} bytes follow the model's {} weights, from byte {position} on", parameters.len()),
            )),
        }
    }

    fn unreadable(&self, error: &io::Error) -> Problem {
        let message = match error.kind() {
            io::ErrorKind::UnexpectedEof => "the weights file was cut short while it was being read".to_owned(),
            _ => format!("the weights file cannot be read: {error}"),
        };
        Problem::new(Code::Unreadable, message).in_file(&self.path)
    }
}

impl WeightStore for WeightsFile {
    fn offset(&self, name: &str) -> Option<u64> {
        self.offsets.get(name).copied()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        file_io::read_at(&self.file, offset, buffer).map_err(|error| self.unreadable(&error))
    }
}

/// The length of the record's head, or what is wrong with it.
fn check_head(head: &[u8], wanted: &StoredParameter) -> Result<usize, String> {
    let cut_off = || "is missing: the file is cut off, or belongs to a smaller model".to_owned();
    let (zeros, rest) = head.split_first_chunk::<ZEROS>().ok_or_else(cut_off)?;
    if zeros != &[0; ZEROS] {
        return Err("does not start as a Paddle tensor does".to_owned());
    }
    let (length, rest) = rest.split_first_chunk().ok_or_else(cut_off)?;
    let length = u32::from_le_bytes(*length) as usize;
    if length > LONGEST_DESCRIPTOR {
        return Err(format!("claims a description of {length} bytes"));
    }
    let found = Descriptor::decode(rest.get(..length).ok_or_else(cut_off)?).map_err(|_| "has a damaged description")?;
    let dtype = DType::from_paddle_code(found.dtype);
    if dtype != Some(wanted.dtype) || found.dims != wanted.dims {
        let name = dtype.map_or("an unknown type", DType::name);
        return Err(format!("holds {name}{:?}, and the graph expects {}{:?}", found.dims, wanted.dtype, wanted.dims));
    }
    Ok(HEADER + length)
}
