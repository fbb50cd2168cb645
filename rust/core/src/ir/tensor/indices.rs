//! Flat positions in row-major tensors.

use crate::problem::{Result, ensure};

/// An axis or index that may count from the back, counted from the front.
pub fn normalize_axis(axis: i64, rank: usize) -> Result<usize> {
    let from_front = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&from_front), shape, "axis {axis} is out of range for rank {rank}");
    Ok(from_front as usize)
}

pub fn contiguous_strides(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![1isize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as isize);
    }
    strides
}

/// Strides that read a tensor of `shape` as if it were broadcast to `rank` axes.
pub fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<isize> {
    let strides =
        contiguous_strides(shape).into_iter().zip(shape).map(|(stride, &size)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank.saturating_sub(shape.len())).chain(strides).collect()
}

/// The positions of a view of `shape`, from its element `first` on.
pub fn strided_indices(shape: &[usize], strides: Vec<isize>, base: isize, first: usize) -> impl Iterator<Item = usize> {
    let shape = shape.to_vec();
    let count: usize = shape.iter().product();
    let mut counter = vec![0; shape.len()];
    let mut position = base;
    let mut rest = first;
    for axis in (0..shape.len()).rev().filter(|_| count > 0) {
        counter[axis] = rest % shape[axis];
        rest /= shape[axis];
        position += counter[axis] as isize * strides[axis];
    }
    (first..count).map(move |_| {
        let current = position;
        for axis in (0..shape.len()).rev() {
            counter[axis] += 1;
            if counter[axis] < shape[axis] {
                position += strides[axis];
                break;
            }
            position -= strides[axis] * (shape[axis] as isize - 1);
            counter[axis] = 0;
        }
        current as usize
    })
}
