//! Indexes the weights: one file of records, or a folder with a file for each. Records have no names, so each is
//! checked against the parameter that it must be.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use super::record::{self, Wanted};
use super::source::{ReadAt, Source, located};
use super::{Program, Recorded};
use crate::ir::limits;
use crate::ir::tensor::WeightStore;
use crate::problem::{Code, Problem, Result};

#[derive(Debug, PartialEq)]
pub struct StoredParameter<'a> {
    /// `None` for a variable of Paddle 2 that no op reads: any record will do.
    wanted: Option<Wanted<'a>>,
    pub bytes: u64,
}

/// In the order of their records: by the bytes of their names.
pub type StoredParameters<'a> = BTreeMap<&'a str, StoredParameter<'a>>;

pub fn stored_parameters<'a>(program: &'a Program) -> Result<StoredParameters<'a>> {
    let mut ops = Vec::new();
    program.body.walk(&mut |op| ops.extend(op.parameter.as_ref().filter(|p| p.stored).map(|p| (op, &*p.name))));
    let mut parameters = StoredParameters::new();
    for (op, name) in ops {
        let damaged = |why: &str| Problem::new(Code::BadGraph, format!("parameter `{name}` {why}")).at(&op.location());
        let is_paddle2 = op.paddle2.is_some();
        let parameter = match op.results.first().map(|result| &result.recorded) {
            Some(Recorded::Tensor(dtype, dims)) => {
                let Some(elements) = record::elements(dims) else {
                    return Err(damaged(&format!("has the shape {dims:?}, which is negative or overflows")));
                };
                let wanted = Wanted { dtype: *dtype, dims, is_paddle2 };
                StoredParameter { wanted: Some(wanted), bytes: elements * dtype.bytes() as u64 }
            }
            _ if is_paddle2 => StoredParameter { wanted: None, bytes: 0 },
            _ => return Err(damaged("is not a tensor of a known type")),
        };
        if parameters.get(name).is_some_and(|twin| *twin != parameter) {
            return Err(damaged("is declared twice, with different types"));
        }
        parameters.insert(name, parameter);
    }
    Ok(parameters)
}

/// Where one parameter's elements are.
#[derive(Debug)]
struct Stretch {
    /// Opened for each read, since a model can have more weights than a process may have open files.
    separate_file: Option<PathBuf>,
    position: u64,
    holds_int8: bool,
}

/// The open weights. They are never memory-mapped: a file cut short under a map kills the process.
///
/// An offset counts as if the parameters lay one after the other, each in the type that the graph declares.
#[derive(Default)]
pub struct WeightsFile {
    /// `None` for a folder, and once it is closed.
    file: RwLock<Option<Box<dyn ReadAt>>>,
    /// `None` for bytes in memory.
    path: Option<PathBuf>,
    offsets: BTreeMap<String, u64>,
    stretches: BTreeMap<u64, Stretch>,
    length: u64,
}

impl WeightsFile {
    /// `None` for a model without weights, which has no such file.
    pub fn open(source: Source, parameters: &StoredParameters) -> Result<Option<Self>> {
        let mut weights = WeightsFile { path: source.path().map(Path::to_owned), ..WeightsFile::default() };
        let indexed = match source {
            Source::Bytes(bytes) => weights.index_file(bytes.len() as u64, Box::new(bytes), parameters),
            Source::Path(folder) if folder.is_dir() => weights.index_folder(&folder, parameters),
            Source::Path(path) => match open_with_size(&path) {
                Ok((file, size)) => weights.index_file(size, Box::new(file), parameters),
                Err(_) if !needs_weights(parameters) => return Ok(None),
                Err(error) => Err(missing(parameters, &format!("their file cannot be read: {error}"))),
            },
        };
        indexed.map_err(|problem| located(problem, weights.path.as_deref()))?;
        Ok(Some(weights))
    }

    pub fn close(&self) {
        *self.file.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    fn index_file(&mut self, size: u64, file: Box<dyn ReadAt>, parameters: &StoredParameters) -> Result<()> {
        let mut position = 0;
        for (number, (name, parameter)) in parameters.iter().enumerate() {
            let found = record::check(&*file, position..size, parameter.wanted.as_ref()).map_err(|why| {
                let record = format!("record {} of {} (`{name}`, at byte {position})", number + 1, parameters.len());
                Problem::new(Code::BadWeights, format!("{record} {why}"))
            })?;
            position = found.elements.end;
            self.add(name, parameter, None, found)?;
        }
        self.file = RwLock::new(Some(file));
        match size - position {
            0 => Ok(()),
            extra => Err(Problem::new(
                Code::BadWeights,
                format!("{extra} bytes follow the model's {} weights, from byte {position} on", parameters.len()),
            )),
        }
    }

    fn index_folder(&mut self, folder: &Path, parameters: &StoredParameters) -> Result<()> {
        for (name, parameter) in parameters.iter().filter(|(_, parameter)| parameter.wanted.is_some()) {
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                let message = format!("the weight `{name}` names a file outside the model's folder");
                return Err(Problem::new(Code::BadGraph, message));
            }
            let path = folder.join(name);
            let (file, size) = open_with_size(&path).map_err(|error| {
                Problem::new(Code::Unreadable, format!("the file of the weight `{name}` cannot be read: {error}"))
                    .help("put each weight's file beside the graph, or name the one file that holds all with --params")
            })?;
            let fault = |why: String| {
                Problem::new(Code::BadWeights, format!("the record of `{name}` {why}"))
                    .help("use the files that were saved together with this graph")
                    .in_file(&path)
            };
            let found = record::check(&file, 0..size, parameter.wanted.as_ref()).map_err(fault)?;
            if found.elements.end < size {
                return Err(fault(format!("is followed by {} more bytes", size - found.elements.end)));
            }
            self.add(name, parameter, Some(path), found)?;
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &str,
        parameter: &StoredParameter,
        separate_file: Option<PathBuf>,
        found: record::Found,
    ) -> Result<()> {
        let stretch = Stretch { separate_file, position: found.elements.start, holds_int8: found.holds_int8 };
        self.offsets.insert(name.to_owned(), self.length);
        self.stretches.insert(self.length, stretch);
        self.length += parameter.bytes;
        limits::within(self.length, limits::ELEMENTS, "the weights' size in bytes").map(drop)
    }
}

impl WeightStore for WeightsFile {
    fn offset(&self, name: &str) -> Option<u64> {
        self.offsets.get(name).copied()
    }

    /// Reads whole elements of one parameter.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let Some((start, stretch)) = self.stretches.range(..=offset).next_back() else {
            return Err(Problem::new(Code::Internal, "no weight lies at this offset"));
        };
        let path = stretch.separate_file.as_deref().or(self.path.as_deref());
        let file = self.file.read().unwrap_or_else(PoisonError::into_inner);
        let read = |position: u64, buffer: &mut [u8]| match (&*file, &stretch.separate_file) {
            (Some(file), _) => file.read_at(stretch.position + position, buffer),
            (None, Some(path)) => File::open(path)?.read_at(stretch.position + position, buffer),
            (None, None) => Err(io::ErrorKind::NotFound.into()),
        };
        if !stretch.holds_int8 {
            return read(offset - start, buffer).map_err(|error| unreadable(&error, path));
        }
        let mut integers = vec![0; buffer.len() / size_of::<f32>()];
        read((offset - start) / size_of::<f32>() as u64, &mut integers).map_err(|error| unreadable(&error, path))?;
        for (element, integer) in buffer.as_chunks_mut().0.iter_mut().zip(integers) {
            *element = f32::from(integer as i8).to_le_bytes();
        }
        Ok(())
    }
}

pub fn needs_weights(parameters: &StoredParameters) -> bool {
    parameters.values().any(|parameter| parameter.wanted.is_some())
}

pub fn missing(parameters: &StoredParameters, why: &str) -> Problem {
    Problem::new(Code::Unreadable, format!("the model has {} weights, and {why}", parameters.len()))
        .help("put the .pdiparams file beside the graph, or name it with --params")
}

fn open_with_size(path: &Path) -> io::Result<(File, u64)> {
    let metadata = path.metadata()?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other("it is no plain file"));
    }
    Ok((File::open(path)?, metadata.len()))
}

fn unreadable(error: &io::Error, path: Option<&Path>) -> Problem {
    let message = match error.kind() {
        io::ErrorKind::UnexpectedEof => "the weights file was cut short while it was being read".to_owned(),
        _ => format!("the weights file cannot be read: {error}"),
    };
    located(Problem::new(Code::Unreadable, message), path)
}
