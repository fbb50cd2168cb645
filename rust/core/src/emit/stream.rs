//! Writes bytes and weights in bounded memory. One thread reads and computes while the caller's thread writes.
//!
//! This is faster than `copy_file_range`, since a weight does not lie at the same offset within a page in both files.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::mpsc;

use crate::ir::Weight;
use crate::ir::tensor::WeightStore;
use crate::problem::Problem;

/// Whole pages, and small enough to stay in the processor's cache between being read and being written.
const CHUNK: usize = 1 << 18;
/// An element may straddle the end of a chunk.
const BUFFER: usize = CHUNK + size_of::<f64>();
const CHUNKS_IN_FLIGHT: usize = 3;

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

impl<'a> Segments<'a> {
    pub fn push(&mut self, segment: Segment<'a>) {
        self.size = self.size.saturating_add(segment.size());
        self.list.push(segment);
    }

    pub fn write(
        &self,
        weights: Option<&dyn WeightStore>,
        out: &mut dyn Write,
        progress: &mut dyn FnMut(u64) -> bool,
    ) -> Result<(), WriteError> {
        let (send_chunk, chunks) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
        let (send_spare, spares) = mpsc::channel();
        std::thread::scope(|scope| {
            let filler = Filler { chunks: send_chunk, spares, buffer: vec![0; BUFFER], filled: 0 };
            let filling = std::thread::Builder::new().spawn_scoped(scope, move || filler.fill(&self.list, weights))?;
            let mut done = 0;
            // Leaving the loop drops `chunks`, which stops the other thread.
            for (buffer, length) in chunks {
                out.write_all(&buffer[..length])?;
                done += length as u64;
                send_spare.send(buffer).ok();
                if !progress(done) {
                    return Err(WriteError::Stopped);
                }
            }
            filling.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

struct Filler {
    /// A buffer, and how much of it to write.
    chunks: mpsc::SyncSender<(Vec<u8>, usize)>,
    spares: mpsc::Receiver<Vec<u8>>,
    buffer: Vec<u8>,
    filled: usize,
}

impl Filler {
    fn fill(mut self, segments: &[Segment], weights: Option<&dyn WeightStore>) -> Result<(), WriteError> {
        for segment in segments {
            match segment {
                Segment::Bytes(bytes) => self.append(bytes.len(), 1, |first, out| {
                    out.copy_from_slice(&bytes[first..first + out.len()]);
                    Ok(())
                })?,
                Segment::Weight(weight) => self
                    .append(weight.elements(), weight.dtype().bytes(), |first, out| weight.read(weights, first, out))?,
            }
        }
        self.send(self.filled)
    }

    /// Adds `count` elements of `width` bytes, as many at a time as fill a chunk.
    fn append(
        &mut self,
        count: usize,
        width: usize,
        read: impl Fn(usize, &mut [u8]) -> Result<(), Problem>,
    ) -> Result<(), WriteError> {
        let mut first = 0;
        while first < count {
            let fitting = (CHUNK - self.filled).div_ceil(width).min(count - first);
            read(first, &mut self.buffer[self.filled..][..fitting * width])?;
            self.filled += fitting * width;
            first += fitting;
            if self.filled >= CHUNK {
                self.send(CHUNK)?;
            }
        }
        Ok(())
    }

    /// Passes on the first `length` bytes, and keeps the rest.
    fn send(&mut self, length: usize) -> Result<(), WriteError> {
        let spare = self.spares.try_recv().unwrap_or_else(|_| vec![0; BUFFER]);
        let full = std::mem::replace(&mut self.buffer, spare);
        self.filled -= length;
        self.buffer[..self.filled].copy_from_slice(&full[length..][..self.filled]);
        self.chunks.send((full, length)).map_err(|_| WriteError::Stopped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::tensor::DType;
    use crate::paddle::{SavedModel, Source};

    const ELEMENTS: usize = 1 << 20;

    /// A file with one weight of several buffers' length, and the weight's bytes.
    fn stored() -> (tempfile::NamedTempFile, std::sync::Arc<dyn WeightStore>, Vec<u8>) {
        let graph = r##"{"base_code": {"magic": "pir", "version": 4}, "program": {"regions": [{"blocks": [{"ops": [
            {"#": "p", "A": [0, 1, 1, "w"], "O": {"%": 1, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [1048576]]}}}]}]}]}}"##;
        let bytes: Vec<u8> = (0..ELEMENTS * 4).map(|at| (at % 251) as u8).collect();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&[&[0; 16][..], &[6, 0, 0, 0, 8, 5, 16, 0x80, 0x80, 0x40], &bytes].concat()).unwrap();
        let model = SavedModel::read(Source::Bytes(graph.into()), Some(Source::Path(file.path().into()))).unwrap();
        let weights = model.weights().unwrap().unwrap();
        (file, weights, bytes)
    }

    fn written(weights: &dyn WeightStore, go_on: bool) -> Result<Vec<u8>, WriteError> {
        let weight = Weight::stored("w", DType::F32, vec![ELEMENTS], weights.offset("w"));
        let mut segments = Segments::default();
        let mut out = Vec::new();
        [b"abc".to_vec().into(), Segment::Weight(&weight), b"z".to_vec().into()]
            .into_iter()
            .for_each(|one| segments.push(one));
        segments.write(Some(weights), &mut out, &mut |_| go_on).map(|()| out)
    }

    #[test]
    fn elements_that_straddle_chunks_arrive_whole() {
        let (_file, weights, bytes) = stored();
        assert!(written(&*weights, true).unwrap() == [b"abc", &bytes[..], b"z"].concat());
    }

    #[test]
    fn progress_can_stop_the_writing() {
        assert!(matches!(written(&*stored().1, false), Err(WriteError::Stopped)));
    }

    #[test]
    fn a_file_cut_short_meanwhile_is_refused() {
        let (file, weights, _) = stored();
        file.as_file().set_len(1 << 20).unwrap();
        assert!(written(&*weights, true).unwrap_err().to_string().contains("cut short"));
    }
}
