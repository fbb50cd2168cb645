//! `unfold` lays an image's sliding windows out as columns, and `fold` sums such columns back into an image.

use super::operands::dims_of;
use crate::lower::prelude::*;
use crate::lower::window::{Slide, Spatial};

pub const OPS: &[Row] = rows! {
    "unfold" => unfold;
    "fold" => fold;
};

/// The windows along one axis.
#[derive(Clone, Copy)]
struct Sliding {
    kernel: i64,
    stride: i64,
    dilation: i64,
    before: i64,
    after: i64,
}

fn numbers<const N: usize>(op: &Op, name: &str, least: i64) -> Result<[i64; N]> {
    let numbers: Vec<i64> = op.attr(name)?;
    for &number in &numbers {
        ensure!(number >= least, attribute, "`{name}` holds {number}; expected at least {least}");
        limits::within(number, limits::WINDOW, name)?;
    }
    numbers.try_into().map_err(|_| Problem::attribute(format!("`{name}` does not have {N} items")))
}

impl Sliding {
    fn read(op: &Op) -> Result<[Self; 2]> {
        let kernel = numbers::<2>(op, "kernel_sizes", 1)?;
        let stride = numbers::<2>(op, "strides", 1)?;
        let dilation = numbers::<2>(op, "dilations", 1)?;
        let pads = numbers::<4>(op, "paddings", 0)?;
        Ok([0, 1].map(|at| Sliding {
            kernel: kernel[at],
            stride: stride[at],
            dilation: dilation[at],
            before: pads[at],
            after: pads[at + 2],
        }))
    }

    fn over(self, size: Dim) -> Slide {
        let kernel = Dim::Known(self.dilation * (self.kernel - 1) + 1);
        Slide { size, kernel, stride: self.stride, before: self.before.into(), after: self.after.into() }
    }

    fn count(self, size: Dim) -> Dim {
        self.over(size).count(false)
    }

    /// The padding at the end. A window may pass the padded input by less than a stride, and reads zeros there.
    fn end(self, size: Dim) -> Dim {
        let slide = self.over(size);
        slide.end_padding(false) + if slide.may_fall_short() { self.stride - 1 } else { 0 }
    }

    /// The padded position that each tap (row) of each window (column) reads.
    fn positions<'g>(self, g: &'g Graph, size: Dim<'g>) -> Val<'g> {
        (g.positions(self.kernel.into()) * self.dilation).unsqueeze(&[1]) + g.positions(self.count(size)) * self.stride
    }

    /// Sums an axis of taps times windows into `size` positions. The axis ends in a spare zero.
    fn summed(self, x: Val<'_>, axis: i64, size: i64) -> Result<Val<'_>> {
        limits::within(size, limits::PIECES, "the side of a folded image")?;
        limits::within(self.kernel * size, limits::GENERATED_ELEMENTS, "a kernel's size times the image's")?;
        let count = self.count(size.into()).known().unwrap_or(0);
        let sources = |position: i64| {
            (0..self.kernel).filter_map(move |tap| {
                let start = position + self.before - tap * self.dilation;
                let is_window = start % self.stride == 0 && (0..count).contains(&(start / self.stride));
                is_window.then(|| tap * count + start / self.stride)
            })
        };
        let sources: Vec<Vec<i64>> = (0..size).map(|position| sources(position).collect()).collect();
        let most = sources.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let source = |at: usize| sources[at % sources.len()].get(at / sources.len()).copied();
        let table =
            |shape| x.graph().generate(DType::I64, shape, |at| source(at).unwrap_or(self.kernel * count) as f64);
        Ok(match most {
            1 => x.gather(axis, table(&[size][..])),
            _ => x.gather(axis, table(&[most as i64, size][..])).reduce(ReduceSum, &[axis], false),
        })
    }
}

fn unfold<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let [down, across] = Sliding::read(op)?;
    let [n, c, h, w] = dims_of(x)?;
    let padded = x.pad_spatial(&[down.before.into(), across.before.into()], &[down.end(h), across.end(w)], x.like(0));
    let taps = padded.gather(3, across.positions(op.g, w)).gather(2, down.positions(op.g, h));
    let dims = [n, c * down.kernel * across.kernel, down.count(h) * across.count(w)];
    Ok(reshaped(taps.transpose(&[0, 1, 2, 4, 3, 5]), &dims))
}

/// `Col2Im` would need opset 18.
fn fold<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let [down, across] = Sliding::read(op)?;
    let [h, w] = numbers(op, "output_sizes", 1)?;
    let [n, taps, _] = dims_of(x)?;
    let rows = down.count(h.into());
    let columns = across.count(w.into());
    let c = taps / (down.kernel * across.kernel);
    let split = reshaped(x, &[n, c, down.kernel.into(), across.kernel.into(), rows, columns]);
    let by_axis = reshaped(split.transpose(&[0, 1, 2, 4, 3, 5]), &[n, c, rows * down.kernel, columns * across.kernel]);
    let padded = by_axis.pad(&[0.into(); 4], &[0, 0, 1, 1].map(Dim::Known), x.like(0));
    across.summed(down.summed(padded, 2, h)?, 3, w)
}
