//! Quantises the rows of a matrix in blocks, in the layout of ONNX Runtime's `MatMulNBits`.
//!
//! This is a crate of its own so that a debug build optimises it too: it visits each weight many times.

mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bits {
    /// Two values in a byte, the first in the low half.
    Four,
    Eight,
}

impl Bits {
    pub fn count(self) -> usize {
        if self == Bits::Four { 4 } else { 8 }
    }

    /// The zero point of a block that stores none.
    pub fn middle(self) -> u8 {
        1 << (self.count() - 1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub bits: Bits,
    /// How many neighbours in a row share a scale. The last block is filled up with zeros.
    pub block_size: usize,
    /// Whether each block stores a zero point, packed as the values are. Without one, its scale may be negative.
    pub has_zero_points: bool,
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

    /// For each column, how much its errors count. No input is known, but in a trained layer the few columns of large
    /// weights meet large activations too. Where there are few rows to show that, all columns count about the same.
    fn importances(&self) -> Vec<f32> {
        const FEW_ROWS: f64 = 16.0;
        let mut energies = vec![0.0; self.columns];
        let square = |&element: &[u8; 4]| f64::from(f32::from_le_bytes(element)).powi(2);
        let elements = self.bytes.as_chunks().0;
        if self.is_column_major {
            for (energy, column) in energies.iter_mut().zip(elements.chunks(self.rows)) {
                *energy = column.iter().map(square).sum();
            }
        } else {
            for row in elements.chunks(self.columns) {
                energies.iter_mut().zip(row).for_each(|(energy, element)| *energy += square(element));
            }
        }
        let usual = (energies.iter().sum::<f64>() / self.columns as f64).max(f64::MIN_POSITIVE);
        let floor = 1.0 + FEW_ROWS / self.rows as f64;
        energies.iter().map(|energy| (floor + energy / usual) as f32).collect()
    }
}

/// Works on all cores.
pub fn quantize(matrix: Matrix, format: Format) -> Packed {
    let share = matrix.rows.div_ceil(std::thread::available_parallelism().map_or(1, usize::from));
    let shares = (0..matrix.rows).step_by(share).map(|first| first..matrix.rows.min(first + share));
    let mut importances = matrix.importances();
    importances.resize(matrix.columns.next_multiple_of(format.block_size), 0.0);
    let work = |rows| quantize_rows(matrix, rows, &importances, format);
    std::thread::scope(|scope| {
        let workers = Vec::from_iter(shares.map(|rows| scope.spawn(move || work(rows))));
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

fn quantize_rows(matrix: Matrix, rows: Range<usize>, importances: &[f32], format: Format) -> Packed {
    let mut packed = Packed::default();
    let mut elements = vec![0.0; importances.len()];
    for row in rows {
        matrix.read_row(row, &mut elements);
        let mut values = Vec::with_capacity(elements.len());
        let mut zero_points = Vec::new();
        for (block, importances) in elements.chunks(format.block_size).zip(importances.chunks(format.block_size)) {
            let params = search::best_params(block, importances, format);
            values.extend(block.iter().map(|&element| params.quantize(element)));
            zero_points.push(params.zero_point as u8);
            packed.scales.extend(params.scale.to_le_bytes());
        }
        pack(&values, format.bits, &mut packed.values);
        if format.has_zero_points {
            pack(&zero_points, format.bits, &mut packed.zero_points);
        }
    }
    packed
}

fn pack(values: &[u8], bits: Bits, out: &mut Vec<u8>) {
    match bits {
        Bits::Four => out.extend(values.chunks(2).map(|pair| pair[0] | pair.get(1).map_or(0, |high| high << 4))),
        Bits::Eight => out.extend(values),
    }
}

/// `None` if an element is not finite.
pub fn largest_magnitude(bytes: &[u8]) -> Option<f32> {
    // Without their signs, floats are in the order of their bits, and NaN comes last.
    let magnitudes = bytes.as_chunks().0.iter().map(|&element| u32::from_le_bytes(element) & (u32::MAX >> 1));
    Some(f32::from_bits(magnitudes.max().unwrap_or(0))).filter(|largest| largest.is_finite())
}
