//! Quantises the rows of a matrix in blocks, in the layout of ONNX Runtime's `MatMulNBits`.
//!
//! This is a crate of its own so that a debug build optimises it too: it visits each weight many times.

mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bits {
    /// Two values in a byte, the first in the low half. Each block has a zero point, packed alike.
    Four,
    /// Every zero point is [`INT8_ZERO_POINT`], and is not stored.
    Eight,
}

pub const INT8_ZERO_POINT: u8 = 128;

impl Bits {
    pub fn count(self) -> usize {
        if self == Bits::Four { 4 } else { 8 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub bits: Bits,
    /// How many neighbours in a row share a scale. The last block is filled up with zeros.
    pub block_size: usize,
}

/// Little-endian float32 elements, which are finite.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub bytes: &'a [u8],
    pub rows: usize,
    pub columns: usize,
    pub is_column_major: bool,
}

/// The bytes of three tensors, row after row.
#[derive(Default)]
pub struct Packed {
    pub values: Vec<u8>,
    pub scales: Vec<u8>,
    pub zero_points: Vec<u8>,
}

impl Matrix<'_> {
    fn read_row(&self, row: usize, out: &mut [f32]) {
        let (first, step) = if self.is_column_major { (row, self.rows) } else { (row * self.columns, 1) };
        let elements = self.bytes.as_chunks().0[first..].iter().step_by(step);
        for (slot, &element) in out[..self.columns].iter_mut().zip(elements) {
            *slot = f32::from_le_bytes(element);
        }
    }
}

/// Works on all cores.
pub fn quantize(matrix: Matrix, format: Format) -> Packed {
    let share = matrix.rows.div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    let shares = (0..matrix.rows).step_by(share).map(|first| first..matrix.rows.min(first + share));
    std::thread::scope(|scope| {
        let workers = Vec::from_iter(shares.map(|rows| scope.spawn(move || quantize_rows(matrix, rows, format))));
        let mut whole = Packed::default();
        for worker in workers {
            let part = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            whole.values.extend(part.values);
            whole.scales.extend(part.scales);
            whole.zero_points.extend(part.zero_points);
        }
        whole
    })
}

fn quantize_rows(matrix: Matrix, rows: Range<usize>, format: Format) -> Packed {
    let mut packed = Packed::default();
    let mut elements = vec![0.0; matrix.columns.next_multiple_of(format.block_size)];
    for row in rows {
        matrix.read_row(row, &mut elements);
        let mut values = Vec::with_capacity(elements.len());
        let mut zero_points = Vec::new();
        for block in elements.chunks(format.block_size) {
            let params = search::best_params(block, format.bits);
            values.extend(block.iter().map(|&element| params.quantize(element)));
            zero_points.push(params.zero_point as u8);
            packed.scales.extend(params.scale.to_le_bytes());
        }
        if format.bits == Bits::Four {
            packed.values.extend(in_pairs(&values));
            packed.zero_points.extend(in_pairs(&zero_points));
        } else {
            packed.values.extend(values);
        }
    }
    packed
}

fn in_pairs(values: &[u8]) -> impl Iterator<Item = u8> {
    values.chunks(2).map(|pair| pair[0] | pair.get(1).map_or(0, |high| high << 4))
}

pub fn are_finite(bytes: &[u8]) -> bool {
    bytes.as_chunks().0.iter().fold(true, |all, &element| all & f32::from_le_bytes(element).is_finite())
}
