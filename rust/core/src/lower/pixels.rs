//! Lets the image input take raw pixels: the cast, the normalising and the transposing go into the graph.

use serde_json::json;

use crate::config::{Layout, Pixels};
use crate::ir::tensor::{DType, Size};
use crate::ir::{Extent, Extents, Type, Val};
use crate::problem::{Code, Problem, Result};

/// The key under which the file records what it takes.
pub const METADATA_KEY: &str = "p2o.pixels";

/// Where an image of these sizes has its channels, or `None` if it is no image.
fn layout_of(sizes: &[Option<i64>]) -> Option<Layout> {
    match *sizes {
        [_, Some(1..=4), _, _] => Some(Layout::Nchw),
        [_, _, _, Some(1..=4)] => Some(Layout::Nhwc),
        [_, None, _, _] => Some(Layout::Nchw),
        _ => None,
    }
}

/// The axes of a tensor in `old`, in the order of `new`.
fn permutation(old: Layout, new: Layout) -> [usize; 4] {
    match (old, new) {
        (Layout::Nchw, Layout::Nhwc) => [0, 2, 3, 1],
        (Layout::Nhwc, Layout::Nchw) => [0, 3, 1, 2],
        _ => [0, 1, 2, 3],
    }
}

/// `--input-shape` may give an image's sizes in the order of the pixels. The place of the channels tells.
pub fn in_saved_order(sizes: &[Size], saved: &[i64], pixels: Option<&Pixels>) -> Vec<Size> {
    let saved_layout = layout_of(&Vec::from_iter(saved.iter().map(|&size| (size >= 0).then_some(size))));
    let known = |size: &Size| if let Size::Fixed(size @ 0..) = size { Some(*size) } else { None };
    match (pixels.and_then(|pixels| pixels.layout), layout_of(&Vec::from_iter(sizes.iter().map(known))), saved_layout) {
        (Some(wanted), Some(given), Some(saved_layout)) if given == wanted => {
            permutation(given, saved_layout).map(|axis| sizes[axis].clone()).to_vec()
        }
        _ => sizes.to_vec(),
    }
}

pub struct Image {
    /// Its position among the inputs.
    pub position: usize,
    pixels: Pixels,
    layout: Layout,
    ty: Type,
    shape: Extents,
}

impl Image {
    pub fn find(inputs: &[(String, Val)], pixels: Pixels) -> Result<Self> {
        let image = |(position, (_, val)): (usize, &(String, Val))| {
            let ty = val.ty();
            let shape = val.ty().shape?;
            let layout = layout_of(&Vec::from_iter(shape.iter().map(|size| size.known())))?;
            ty.dtype.is_float().then_some(Image { position, pixels: pixels.clone(), layout, ty, shape })
        };
        let mut images = Vec::from_iter(inputs.iter().enumerate().filter_map(image));
        if images.len() > 1 {
            images.retain(|image| image.channels() == Some(3));
        }
        let (Some(image), None) = (images.pop(), images.pop()) else {
            let names = Vec::from_iter(inputs.iter().map(|(name, _)| &**name)).join(", ");
            let message = format!("raw pixels need exactly one image of floats among the model's inputs: {names}");
            return Err(Problem::shape(message).help("leave out --pixels, --swap-channels, --mean and --std"));
        };
        for (flag, numbers) in [("--mean", &pixels.mean), ("--std", &pixels.std)] {
            if let Some(channels) =
                image.channels().filter(|&channels| ![1, channels].contains(&(numbers.len() as i64)))
            {
                let message = format!("{flag}: {} numbers are given, for {channels} channels", numbers.len());
                return Err(Problem::new(Code::BadOption, message).help("give one number, or one for each channel"));
            }
        }
        if pixels.swap_channels && image.channels() != Some(3) {
            return Err(Problem::new(Code::BadOption, "--swap-channels: the image does not have 3 channels"));
        }
        Ok(image)
    }

    /// As the model says, or else as the options imply.
    fn channels(&self) -> Option<i64> {
        let implied = self.pixels.mean.len().max(self.pixels.std.len()).max(3 * usize::from(self.pixels.swap_channels));
        self.shape[self.layout.channel_axis()].known().or((implied > 1).then_some(implied as i64))
    }

    fn raw(&self) -> (DType, Layout) {
        self.pixels.layout.map_or((self.ty.dtype, self.layout), |layout| (DType::U8, layout))
    }

    /// The new input, and what the model makes of it in place of `old`.
    ///
    /// The mean goes before the swap, since a padded convolution can take over the swap and the division but not the mean.
    pub fn normalised<'g>(&self, old: Val<'g>) -> (Val<'g>, Val<'g>) {
        let g = old.graph();
        let (dtype, layout) = self.raw();
        let Pixels { swap_channels, mean, std, .. } = &self.pixels;
        let axis = layout.channel_axis();
        let mut shape = permutation(self.layout, layout).map(|from| self.shape[from]);
        shape[axis] = self.channels().map_or(shape[axis], Extent::Known);
        let raw = g.input(Type::tensor(dtype, shape));
        let each = |numbers: &[f64]| g.vector(self.ty.dtype, numbers).reshape(&[-1, 1, 1][..4 - axis]);
        let mut x = raw.cast(self.ty.dtype);
        if mean.iter().any(|&one| one != 0.0) {
            x = x - if *swap_channels { each(&Vec::from_iter(mean.iter().rev().copied())) } else { each(mean) };
        }
        if *swap_channels {
            x = x.gather(axis as i64, g.ints(&[2, 1, 0]));
        }
        (raw, (x / each(std)).transpose(&permutation(layout, self.layout).map(|axis| axis as i64)))
    }

    /// What `verify` must know to feed both sides. `name` is Paddle's.
    pub fn record(&self, name: &str) -> String {
        let (dtype, layout) = self.raw();
        let Pixels { swap_channels, mean, std, .. } = &self.pixels;
        let record = json!({
            "input": name, "dtype": dtype.name(), "layout": layout.name(), "model_layout": self.layout.name(),
            "swap_channels": swap_channels, "mean": mean, "std": std,
        });
        record.to_string()
    }
}
