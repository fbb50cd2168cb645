//! Writes bytes and weights in bounded memory. One thread reads and computes while the caller's thread writes.

use std::borrow::Cow;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::mpsc;

use crate::graph::Weight;
use crate::pir::WeightsFile;
use crate::problem::Problem;

/// Small enough to stay in the processor's cache between being read and being written.
const BUFFER: usize = 1 << 19;
const BUFFERS_IN_FLIGHT: usize = 4;
/// The kernel copies this much between two reports of progress.
const LONGEST_COPY: u64 = 1 << 24;
/// Only Linux copies from file to file inside the kernel.
const COPIES_IN_KERNEL: bool = cfg!(target_os = "linux");

/// Gets the bytes done and the total; `false` stops the writing.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Refused(#[from] Problem),
    #[error(transparent)]
    Output(#[from] io::Error),
    #[error("the writing was stopped")]
    Stopped,
}

pub enum Segment<'a> {
    Bytes(Cow<'a, [u8]>),
    Weight(&'a Weight),
}

impl From<Vec<u8>> for Segment<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Segment::Bytes(bytes.into())
    }
}

impl Segment<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Segment::Bytes(bytes) => bytes.len() as u64,
            Segment::Weight(weight) => weight.elements() as u64 * weight.dtype().bytes() as u64,
        }
    }
}

/// The contents of one file.
#[derive(Default)]
pub struct Segments<'a> {
    pub list: Vec<Segment<'a>>,
    pub size: u64,
}

enum Job {
    /// A buffer, and how much of it is filled.
    Write(Vec<u8>, usize),
    Copy {
        offset: u64,
        length: u64,
    },
}

impl<'a> Segments<'a> {
    pub fn push(&mut self, segment: Segment<'a>) {
        self.size = self.size.saturating_add(segment.size());
        self.list.push(segment);
    }

    pub fn write(
        &self,
        weights: Option<&WeightsFile>,
        out: &mut impl Write,
        progress: &mut dyn FnMut(u64) -> bool,
    ) -> Result<(), WriteError> {
        self.write_copying(COPIES_IN_KERNEL, weights, out, progress)
    }

    fn write_copying(
        &self,
        in_kernel: bool,
        weights: Option<&WeightsFile>,
        out: &mut impl Write,
        progress: &mut dyn FnMut(u64) -> bool,
    ) -> Result<(), WriteError> {
        let (send_job, jobs) = mpsc::sync_channel(BUFFERS_IN_FLIGHT);
        let (send_spare, spares) = mpsc::channel();
        std::thread::scope(|scope| {
            let filler = Filler { jobs: send_job, spares, buffer: vec![0; BUFFER], filled: 0 };
            let filling =
                std::thread::Builder::new().spawn_scoped(scope, move || filler.fill(&self.list, weights, in_kernel))?;
            let mut done = 0;
            // Leaving the loop drops `jobs`, which stops the other thread.
            for job in jobs {
                match (job, weights) {
                    (Job::Write(buffer, filled), _) => {
                        out.write_all(&buffer[..filled])?;
                        done += filled as u64;
                        send_spare.send(buffer).ok();
                    }
                    (Job::Copy { offset, length }, Some(weights)) => done += copy(weights, offset, length, out)?,
                    (Job::Copy { .. }, None) => return Err(io::Error::other("no weights file is open").into()),
                }
                if !progress(done) {
                    return Err(WriteError::Stopped);
                }
            }
            filling.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Between two files, `io::copy` uses `copy_file_range`, and falls back on plain reads and writes by itself.
fn copy(weights: &WeightsFile, offset: u64, length: u64, out: &mut impl Write) -> Result<u64, WriteError> {
    let mut file = weights.file();
    file.seek(SeekFrom::Start(offset)).map_err(|error| weights.unreadable(&error))?;
    match io::copy(&mut file.take(length), out)? {
        copied if copied == length => Ok(length),
        _ => Err(weights.unreadable(&io::ErrorKind::UnexpectedEof.into()).into()),
    }
}

struct Filler {
    jobs: mpsc::SyncSender<Job>,
    spares: mpsc::Receiver<Vec<u8>>,
    buffer: Vec<u8>,
    filled: usize,
}

impl Filler {
    fn fill(mut self, segments: &[Segment], weights: Option<&WeightsFile>, in_kernel: bool) -> Result<(), WriteError> {
        for segment in segments {
            let size = segment.size();
            match segment {
                Segment::Bytes(bytes) => self.append(bytes.len(), 1, |first, out| {
                    out.copy_from_slice(&bytes[first..first + out.len()]);
                    Ok(())
                })?,
                Segment::Weight(weight) => match weight.offset().filter(|_| in_kernel && size >= BUFFER as u64) {
                    Some(offset) => {
                        self.flush()?;
                        for start in (0..size).step_by(LONGEST_COPY as usize) {
                            self.send(Job::Copy { offset: offset + start, length: LONGEST_COPY.min(size - start) })?;
                        }
                    }
                    None => self.append(weight.elements(), weight.dtype().bytes(), |first, out| {
                        weight.read(weights, first, out)
                    })?,
                },
            }
        }
        self.flush()
    }

    /// Adds `count` elements of `width` bytes, as many at a time as the buffer takes.
    fn append(
        &mut self,
        count: usize,
        width: usize,
        read: impl Fn(usize, &mut [u8]) -> Result<(), Problem>,
    ) -> Result<(), WriteError> {
        let mut first = 0;
        while first < count {
            let fitting = ((BUFFER - self.filled) / width).min(count - first);
            if fitting == 0 {
                self.flush()?;
            } else {
                read(first, &mut self.buffer[self.filled..][..fitting * width])?;
                self.filled += fitting * width;
                first += fitting;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), WriteError> {
        if self.filled == 0 {
            return Ok(());
        }
        let spare = self.spares.try_recv().unwrap_or_else(|_| vec![0; BUFFER]);
        let job = Job::Write(std::mem::replace(&mut self.buffer, spare), std::mem::take(&mut self.filled));
        self.send(job)
    }

    fn send(&self, job: Job) -> Result<(), WriteError> {
        self.jobs.send(job).map_err(|_| WriteError::Stopped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pir;
    use crate::tensor::DType;

    const ELEMENTS: usize = 1 << 20;

    /// A file with one weight of several buffers' length, and the weight's bytes.
    fn stored() -> (tempfile::NamedTempFile, WeightsFile, Vec<u8>) {
        let graph = r##"{"base_code": {"magic": "pir", "version": 4}, "program": {"regions": [{"blocks": [{"ops": [
            {"#": "p", "A": [0, 1, 1, "w"], "O": {"%": 1, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [1048576]]}}}]}]}]}}"##;
        let bytes: Vec<u8> = (0..ELEMENTS * 4).map(|at| (at % 251) as u8).collect();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&[&[0; 16][..], &[6, 0, 0, 0, 8, 5, 16, 0x80, 0x80, 0x40], &bytes].concat()).unwrap();
        let program = pir::parse(graph).unwrap();
        let weights = WeightsFile::open(file.path(), &pir::stored_parameters(&program).unwrap()).unwrap().unwrap();
        (file, weights, bytes)
    }

    fn written(weights: &WeightsFile, in_kernel: bool, go_on: bool) -> Result<Vec<u8>, WriteError> {
        let weight = Weight::stored("w", DType::F32, vec![ELEMENTS], weights.offset("w"));
        let mut segments = Segments::default();
        [b"abc".to_vec().into(), Segment::Weight(&weight), b"z".to_vec().into()]
            .into_iter()
            .for_each(|one| segments.push(one));
        let mut out = tempfile::NamedTempFile::new().unwrap();
        segments.write_copying(in_kernel, Some(weights), out.as_file_mut(), &mut |_| go_on)?;
        Ok(std::fs::read(out).unwrap())
    }

    #[test]
    fn the_kernels_copy_and_the_portable_one_agree() {
        let (_file, weights, bytes) = stored();
        for in_kernel in [COPIES_IN_KERNEL, false] {
            assert!(written(&weights, in_kernel, true).unwrap() == [b"abc", &bytes[..], b"z"].concat());
            assert!(matches!(written(&weights, in_kernel, false), Err(WriteError::Stopped)));
        }
    }

    #[test]
    fn a_file_cut_short_meanwhile_is_refused() {
        let (file, weights, _) = stored();
        file.as_file().set_len(1 << 20).unwrap();
        for in_kernel in [COPIES_IN_KERNEL, false] {
            assert!(written(&weights, in_kernel, true).unwrap_err().to_string().contains("cut short"));
        }
    }
}
