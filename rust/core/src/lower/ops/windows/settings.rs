//! The attributes that window ops share.

use crate::lower::prelude::*;
use crate::lower::window::{Slide, same_padding};

/// Where the channels are. ONNX has them first, so other tensors are transposed on the way in and out.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    ChannelsFirst,
    ChannelsLast,
}

impl Layout {
    pub fn of(op: &Op) -> Result<Self> {
        Ok(if op.is_channels_last("data_format")? { Layout::ChannelsLast } else { Layout::ChannelsFirst })
    }

    pub fn enter(self, x: Val, axes: usize) -> Result<Val> {
        let rank = x.rank()?;
        ensure!(rank == axes + 2, shape, "the input has rank {rank}; expected {}", axes + 2);
        if self == Layout::ChannelsLast { x.move_axis(-1, 1) } else { Ok(x) }
    }

    pub fn leave(self, y: Val) -> Result<Val> {
        if self == Layout::ChannelsLast { y.move_axis(1, -1) } else { Ok(y) }
    }
}

/// Checks that there is one value for each axis, none below `lowest`.
pub fn check_per_axis(name: &str, values: &[i64], axes: usize, lowest: i64) -> Result<()> {
    ensure!(values.len() == axes, attribute, "`{name}` is {values:?}; expected {axes} values");
    ensure!(
        values.iter().all(|&value| value >= lowest),
        attribute,
        "`{name}` is {values:?}; each must be at least {lowest}"
    );
    values
        .iter()
        .try_for_each(|&value| limits::within(value, limits::WINDOW, &format!("a value of `{name}`")).map(drop))
}

pub fn per_axis(op: &Op, name: &str, axes: usize, lowest: i64) -> Result<Vec<i64>> {
    let values: Vec<i64> = op.attr(name)?;
    check_per_axis(name, &values, axes, lowest).map(|()| values)
}

pub enum Padding {
    /// Before and after, for each axis.
    Explicit(Vec<(i64, i64)>),
    Same,
}

impl Padding {
    pub fn of(op: &Op, axes: usize) -> Result<Self> {
        op.ignore(&["paddings"]);
        match op.choice("padding_algorithm", &[("EXPLICIT", None), ("VALID", Some(false)), ("SAME", Some(true))])? {
            None => Padding::explicit(op, axes),
            Some(false) => Ok(Padding::none(axes)),
            Some(true) => Ok(Padding::Same),
        }
    }

    pub fn none(axes: usize) -> Self {
        Padding::Explicit(vec![(0, 0); axes])
    }

    /// `paddings` has one value for each axis, or two.
    pub fn explicit(op: &Op, axes: usize) -> Result<Self> {
        let pads: Vec<i64> = op.attr("paddings")?;
        let each = if pads.len() == 2 * axes { 2 } else { 1 };
        check_per_axis("paddings", &pads, each * axes, 0)?;
        Ok(Padding::Explicit(pads.chunks(each).map(|pair| (pair[0], pair[each - 1])).collect()))
    }

    pub fn is_same(&self) -> bool {
        matches!(self, Padding::Same)
    }

    /// The windows over a tensor that has its channels first.
    pub fn slides<'g>(&self, x: Val<'g>, kernel: &[Dim<'g>], strides: &[i64]) -> Result<Vec<Slide<'g>>> {
        let one = |(axis, (&kernel, &stride)): (usize, (&Dim<'g>, &i64))| {
            let size = x.dim(axis as i64 + 2)?;
            let (before, after) = match self {
                Padding::Explicit(pads) => (pads[axis].0.into(), pads[axis].1.into()),
                Padding::Same => same_padding(size, kernel, stride),
            };
            Ok(Slide { size, kernel, stride, before, after })
        };
        kernel.iter().zip(strides).enumerate().map(one).collect()
    }
}

/// ONNX's `pads`, all the begins and then all the ends, if they are known.
pub fn known_pads<'g>(slides: &[Slide<'g>], ceil_mode: bool) -> Option<Vec<i64>> {
    let ends = slides.iter().map(|slide| slide.end_padding(ceil_mode));
    slides.iter().map(|slide| slide.before).chain(ends).map(Dim::known).collect()
}

/// Whether ONNX's `SAME_UPPER` is Paddle's SAME. With a stride over the kernel, runtimes let its padding go negative.
pub fn suits_auto_pad(slides: &[Slide]) -> bool {
    slides.iter().all(|slide| slide.kernel.known().is_some_and(|kernel| kernel >= slide.stride))
}
