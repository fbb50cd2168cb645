//! Rows of a weight in 4 or 8 bits, as a recipe. They are quantised while the file is written, a band of rows at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use p2o_quantize::{Format, Matrix, Packed};

use super::uses::WeightUse;
use crate::ir::tensor::{DType, WeightStore};
use crate::ir::{Encoder, Weight};
use crate::problem::Result;

/// The elements in a band of rows.
const BAND: usize = 1 << 22;
/// The file has the scales after all the values. Past this many bytes they are not kept, but computed again.
const MOST_KEPT: usize = 1 << 26;

/// One of the tensors that a quantized weight is stored as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Values,
    Scales,
    ZeroPoints,
}

#[derive(Debug)]
pub struct QuantizedWeight {
    source: Arc<Weight>,
    source_rows: usize,
    /// In the source.
    pub first_row: usize,
    pub rows: usize,
    pub columns: usize,
    /// Whether the source holds the transpose.
    is_column_major: bool,
    pub format: Format,
    /// What was computed of each band, and is not yet written.
    unwritten: Mutex<Unwritten>,
}

#[derive(Debug, Default)]
struct Unwritten(BTreeMap<(Part, usize), Vec<u8>>);

impl Part {
    fn dtype(self) -> DType {
        if self == Part::Scales { DType::F32 } else { DType::U8 }
    }
}

#[derive(Debug)]
struct PartEncoder(Arc<QuantizedWeight>, Part);

impl Encoder for PartEncoder {
    fn read(&self, file: Option<&dyn WeightStore>, first: usize, out: &mut [u8]) -> Result<()> {
        self.0.read(file, self.1, first, out)
    }
}

impl QuantizedWeight {
    pub fn new(usage: &WeightUse, rows: Range<usize>, format: Format) -> Self {
        QuantizedWeight {
            source: usage.source.clone(),
            source_rows: usage.rows,
            first_row: rows.start,
            rows: rows.len(),
            columns: usage.columns,
            is_column_major: usage.is_column_major,
            format,
            unwritten: Mutex::default(),
        }
    }

    pub fn part(self: &Arc<Self>, part: Part) -> Weight {
        let suffix = match part {
            Part::Values => "quantized",
            Part::Scales => "scales",
            Part::ZeroPoints => "zero_points",
        };
        let piece = if self.first_row > 0 { ".rest" } else { "" };
        let name = format!("{}{piece}.{suffix}", self.source.name().unwrap_or_default());
        Weight::encoded(&name, part.dtype(), self.shape(part), Box::new(PartEncoder(self.clone(), part)))
    }

    pub fn blocks(&self) -> usize {
        self.columns.div_ceil(self.format.block_size)
    }

    fn shape(&self, part: Part) -> Vec<usize> {
        match part {
            Part::Values => vec![self.rows, self.blocks(), self.format.block_size * self.format.bits.count() / 8],
            Part::Scales => vec![self.rows, self.blocks()],
            Part::ZeroPoints => vec![self.rows, self.blocks().div_ceil(2)],
        }
    }

    fn band_rows(&self) -> usize {
        BAND.div_ceil(self.columns)
    }

    /// Fills `out` with a part's bytes, from the element `first` on.
    fn read(&self, file: Option<&dyn WeightStore>, part: Part, first: usize, out: &mut [u8]) -> Result<()> {
        let band_bytes = self.band_rows() * self.shape(part)[1..].iter().product::<usize>() * part.dtype().bytes();
        let Unwritten(unwritten) = &mut *self.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
        let mut done = 0;
        while done < out.len() {
            let position = first * part.dtype().bytes() + done;
            let band = position / band_bytes;
            let bytes = match unwritten.remove(&(part, band)) {
                Some(bytes) => bytes,
                None => self.compute(file, part, band, unwritten)?,
            };
            let rest = &bytes[position % band_bytes..];
            let count = rest.len().min(out.len() - done);
            out[done..][..count].copy_from_slice(&rest[..count]);
            done += count;
            if count < rest.len() {
                unwritten.insert((part, band), bytes);
            }
        }
        Ok(())
    }

    /// Gives one part of a band, and keeps the later ones if there is room.
    fn compute(
        &self,
        file: Option<&dyn WeightStore>,
        wanted: Part,
        band: usize,
        unwritten: &mut BTreeMap<(Part, usize), Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let Packed { values, scales, zero_points } = self.quantize_band(file, band)?;
        let mut found = Vec::new();
        for (part, bytes) in [(Part::Values, values), (Part::Scales, scales), (Part::ZeroPoints, zero_points)] {
            let is_stored = part != Part::ZeroPoints || self.format.has_zero_points;
            if part == wanted {
                found = bytes;
            } else if part > wanted && is_stored && unwritten.values().map(Vec::len).sum::<usize>() < MOST_KEPT {
                unwritten.insert((part, band), bytes);
            }
        }
        Ok(found)
    }

    fn quantize_band(&self, file: Option<&dyn WeightStore>, band: usize) -> Result<Packed> {
        let earlier_rows = band * self.band_rows();
        let first_row = self.first_row + earlier_rows;
        let rows = self.band_rows().min(self.rows - earlier_rows);
        let mut bytes = vec![0; rows * self.columns * size_of::<f32>()];
        if self.is_column_major && rows < self.source_rows {
            for (column, run) in bytes.chunks_mut(rows * size_of::<f32>()).enumerate() {
                self.source.read(file, column * self.source_rows + first_row, run)?;
            }
        } else {
            self.source.read(file, first_row * self.columns, &mut bytes)?;
        }
        let matrix = Matrix { bytes: &bytes, rows, columns: self.columns, is_column_major: self.is_column_major };
        Ok(p2o_quantize::quantize(matrix, self.format))
    }
}
