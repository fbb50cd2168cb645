//! Discrete Fourier transforms. Values here have a last axis of parts: one if they are real, two if complex.

use std::f64::consts::TAU;

use super::complex::pairs;
use super::frames::{frames, window_size};
use crate::ir::sizes::is_positive;
use crate::lower::prelude::*;

const LIMITS: &str =
    "a length that is unknown or over 1000 needs opset 17, and float64 unless it is a known power of two";

pub const OPS: &[Row] = rows! {
    "fft_r2c" => fft_r2c, LIMITS;
    "fft_c2c" => fft_c2c, LIMITS;
    "fft_c2r" => fft_c2r, LIMITS;
    "stft" => stft, LIMITS;
};

/// Up to this length, a product with a matrix is fast, and needs no `DFT`, which came in opset 17.
const LONGEST_BY_MATRIX: i64 = 1000;

#[derive(Clone, Copy)]
struct Transform {
    is_forward: bool,
    /// The result is divided by the length to this power.
    norm: f64,
}

/// The sizes of a transform along one axis.
#[derive(Clone, Copy)]
struct Extents<'g> {
    /// A shorter input counts as padded with zeros.
    length: Dim<'g>,
    /// How many of the results are wanted, and how many parts of each.
    bins: Dim<'g>,
    parts: i64,
}

impl Transform {
    fn new(op: &Op) -> Result<Self> {
        let is_forward = op.attr("forward")?;
        let share = op.choice("normalization", &[("backward", 0.0), ("ortho", 0.5), ("forward", 1.0)])?;
        Ok(Transform { is_forward, norm: if is_forward { share } else { 1.0 - share } })
    }

    fn along<'g>(self, x: Val<'g>, axis: i64, extents: Extents<'g>) -> Result<Val<'g>> {
        let x = x.move_axis(axis, -2)?;
        let batch = &x.dims()?[..x.rank()?.saturating_sub(2)];
        let flat = match (x.dim(-2)?, extents.length, extents.bins) {
            (Dim::Known(size), Dim::Known(length @ 1..=LONGEST_BY_MATRIX), Dim::Known(bins)) => {
                let parts = x.known_size(-1)?;
                let matrix = self.matrix(x, [size, parts], [bins, extents.parts], length);
                let rows = if parts == 1 {
                    x.squeeze(&[-1])
                } else {
                    x.reshape(&[vec![0; batch.len()], vec![size * 2]].concat())
                };
                rows.matmul(matrix)
            }
            _ => self.by_node(x.reshape_to(&[Dim::product(batch), x.dim(-2)?, x.dim(-1)?]), extents)?,
        };
        flat.reshape_to(&[batch, &[extents.bins, extents.parts.into()]].concat()).move_axis(-2, axis)
    }

    /// Takes the parts of each input to the parts of each result.
    fn matrix(self, like: Val, [size, parts]: [i64; 2], [bins, result_parts]: [i64; 2], length: i64) -> Val {
        let columns = bins * result_parts;
        let scale = libm::pow(length as f64, -self.norm);
        let turn = if self.is_forward { -TAU } else { TAU } / length as f64;
        let rotations: Vec<_> = (0..length).map(|step| libm::sincos(step as f64 * turn)).collect();
        like.graph().generate(like.dtype(), &[size * parts, columns], |at| {
            let row = at as i64 / columns;
            let column = at as i64 % columns;
            let (sin, cos) = rotations[((row / parts) * (column / result_parts) % length) as usize];
            // What should be 0 must be, or a real result would get an angle of either sign.
            let entry = [[cos, sin], [-sin, cos]][(row % parts) as usize][(column % result_parts) as usize];
            if entry.abs() < 1e-12 { 0.0 } else { entry * scale }
        })
    }

    /// With one batch axis, `DFT` means the same in every opset.
    fn by_node<'g>(self, x: Val<'g>, Extents { length, bins, parts }: Extents<'g>) -> Result<Val<'g>> {
        let g = x.graph();
        let dtype = if x.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let zero = Dim::Known(0);
        // An empty real signal still has one bin, of 0.
        let length = if is_positive(length) { length } else { length.max(1) };
        let padded = x.cast(dtype).pad(&[zero; 3], &[zero, length - x.dim(1)?, zero], g.scalar(dtype, 0.0));
        let ty = Type::tensor(dtype, [x.extent(0)?, length.extent(), Extent::Known(2)]);
        let all = g.node(DFT, [padded]).inverse(!self.is_forward).typed([ty]).emit();
        let wanted = all.slice(1, 0, bins).slice(2, 0, parts);
        // ONNX's inverse has already divided by the length.
        let power = f64::from(!self.is_forward) - self.norm;
        let scaled = if power == 0.0 { wanted } else { wanted * length.scalar(g).cast(dtype).with(Pow, power) };
        Ok(scaled.cast(x.dtype()))
    }

    /// The complex transform over each of `axes`.
    fn over<'g>(self, x: Val<'g>, axes: &[i64]) -> Result<Val<'g>> {
        let whole = |length| Extents { length, bins: length, parts: 2 };
        axes.iter().try_fold(x, |x, &axis| self.along(x, axis, whole(x.dim(axis)?)))
    }

    fn of_real<'g>(self, x: Val<'g>, axis: i64, is_one_sided: bool) -> Result<Val<'g>> {
        let length = x.dim(axis)?;
        let bins = if is_one_sided { length / 2 + 1 } else { length };
        self.along(x.unsqueeze(&[-1]), axis, Extents { length, bins, parts: 2 })
    }
}

/// In the spectrum of a real signal, a bin that is its own mirror image is real. Any noise left in its imaginary part
/// would give the angle either sign. `is_real` tells at run time which complex signals have no imaginary part.
fn with_real_bins<'g>(spectrum: Val<'g>, signal: Val<'g>, axes: &[i64], is_real: Option<Val<'g>>) -> Result<Val<'g>> {
    let g = signal.graph();
    // A matrix has exact zeros there.
    if axes.iter().all(|&axis| signal.known_size(axis).is_ok_and(|length| length <= LONGEST_BY_MATRIX)) {
        return Ok(spectrum);
    }
    let is_imaginary = g.ints(&[0, 1]).equal(1);
    let mut is_zero = is_real.map_or(is_imaginary, |is_real| is_imaginary.and(is_real));
    for &axis in axes {
        let is_real_bin = is_self_conjugate(g.positions(spectrum.dim(axis)?), signal.dim(axis)?);
        is_zero = is_zero.and(is_real_bin.along_axis_of(spectrum, axis)?);
    }
    let exact = is_zero.select(spectrum.like(0.0), spectrum).assume_shape(spectrum.shape()?);
    Ok(signal.guard(Hazards::ALWAYS, spectrum, || exact))
}

fn is_self_conjugate<'g>(bins: Val<'g>, length: Dim<'g>) -> Val<'g> {
    bins.equal(0).or((bins * 2).equal(length.vector(bins.graph())))
}

/// The op's axes among `rank`, counted from the front: all but the last, and the last.
fn axes(op: &Op, rank: usize) -> Result<(Vec<i64>, i64)> {
    let given: Vec<i64> = op.attr("axes")?;
    limits::within(given.len(), limits::RANK, "the number of axes")?;
    let from_front = given.into_iter().map(|axis| Ok(crate::ir::tensor::normalize_axis(axis, rank)? as i64));
    let mut axes = from_front.collect::<Result<Vec<_>>>()?;
    let last = axes.pop().ok_or_else(|| Problem::attribute("`axes` is empty"))?;
    Ok((axes, last))
}

fn fft_r2c<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x] = op.tensors()?;
    let transform = Transform::new(op)?;
    let (others, last) = axes(op, x.rank()?)?;
    let spectrum = transform.over(transform.of_real(x, last, op.attr("onesided")?)?, &others)?;
    Ok(Item::Complex(with_real_bins(spectrum, x, &[others, vec![last]].concat(), None)?))
}

fn fft_c2c<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x] = op.operands()?;
    let x = pairs(x)?;
    let (others, last) = axes(op, x.rank()?.saturating_sub(1))?;
    let axes = [others, vec![last]].concat();
    let spectrum = Transform::new(op)?.over(x, &axes)?;
    let distinct_axes = Vec::from_iter((0..x.rank()? as i64).filter(|axis| axes.contains(axis)));
    let is_real = x.slice(-1, 1, 2).apply(Abs).reduce(ReduceSum, &distinct_axes, true).equal(0.0);
    Ok(Item::Complex(with_real_bins(spectrum, x, &axes, Some(is_real))?))
}

/// Each bin stands for its mirror image too, except the first and, at an even length, the last.
fn fft_c2r<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.operands()?;
    let g = op.g;
    let x = pairs(x)?;
    let transform = Transform::new(op)?;
    let (others, last) = axes(op, x.rank()?.saturating_sub(1))?;
    let given: i64 = op.attr("last_dim_size")?;
    ensure!(given >= 0, attribute, "`last_dim_size` is negative");
    let length = if given == 0 { (x.dim(last)? - 1) * 2 } else { given.into() };
    let half = transform.over(x, &others)?.slice(last, 0, length / 2 + 1);
    let bins = g.positions(half.dim(last)?);
    let is_single = is_self_conjugate(bins, length);
    let trailing: Vec<i64> = (1..x.rank()? as i64 - last).collect();
    let weights = (2.0 - is_single.cast(x.dtype())).unsqueeze(&trailing);
    Ok(transform.along(half * weights, last, Extents { length, bins: length, parts: 1 })?.squeeze(&[-1]))
}

fn stft<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, window] = op.tensors()?;
    ensure!(x.rank()? == 2, shape, "expected signals of rank 2");
    let windowed = frames(x, 1, window_size(op, "n_fft")?, window_size(op, "hop_length")?, true)? * window;
    let transform = Transform { is_forward: true, norm: if op.attr("normalized")? { 0.5 } else { 0.0 } };
    let spectrum = transform.of_real(windowed, 2, op.attr("onesided")?)?;
    Ok(Item::Complex(with_real_bins(spectrum, windowed, &[2], None)?.transpose(&[0, 2, 1, 3])))
}
