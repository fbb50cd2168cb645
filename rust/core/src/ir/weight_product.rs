//! The product of two stored matrices, as a recipe. It is what merging two linear layers comes to.

use crate::problem::Result;

/// The left factor is read in blocks of about this many elements.
const BLOCK: usize = 1 << 16;

/// Fills its buffer with a matrix's bytes, from an element on.
type ReadMatrix<'r> = &'r dyn Fn(usize, &mut [u8]) -> Result<()>;

fn read_f32(read: ReadMatrix, first: usize, count: usize) -> Result<Vec<f32>> {
    let mut bytes = vec![0; count * 4];
    read(first, &mut bytes)?;
    Ok(bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)).collect())
}

/// Fills `out` with the product's elements from `first` on. The sizes are the right factor's.
pub fn read(
    left: ReadMatrix,
    right: ReadMatrix,
    [inner, columns]: [usize; 2],
    first: usize,
    out: &mut [u8],
) -> Result<()> {
    let rows = first / columns..(first + out.len() / 4).div_ceil(columns);
    let block = BLOCK.div_ceil(inner);
    let right = read_f32(right, 0, inner * columns)?;
    let mut sums = vec![0f32; rows.len() * columns];
    for (start, sums) in rows.clone().step_by(block).zip(sums.chunks_mut(block * columns)) {
        let factors = read_f32(left, start * inner, block.min(rows.end - start) * inner)?;
        for (factors, sums) in factors.chunks(inner).zip(sums.chunks_mut(columns)) {
            for (factor, row) in factors.iter().zip(right.chunks(columns)) {
                sums.iter_mut().zip(row).for_each(|(sum, element)| *sum += factor * element);
            }
        }
    }
    let wanted = &sums[first % columns..];
    out.as_chunks_mut().0.iter_mut().zip(wanted).for_each(|(slot, sum)| *slot = sum.to_le_bytes());
    Ok(())
}
