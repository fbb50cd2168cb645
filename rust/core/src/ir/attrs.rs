//! The attributes of nodes, each declared once with its type.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bitflags::bitflags;

use crate::ir::tensor::{DType, Tensor};

/// Gives each attribute a [`Key`] and a setter of its name.
macro_rules! attributes {
    ($($($name:ident $(as $spelt:literal)?),+: $ty:ty;)+) => {
        #[expect(non_camel_case_types, reason = "a key is spelt as its attribute is")]
        pub mod key {
            $($(#[derive(Clone, Copy)]
            pub struct $name;)+)+
        }

        $($(impl Key for key::$name {
            type Value = $ty;
            const NAME: &str = [$($spelt,)? stringify!($name)][0];
        })+)+

        #[allow(dead_code, reason = "some attributes are only read")]
        pub trait WithAttrs: Sized {
            fn attrs_mut(&mut self) -> &mut Attrs;

            $($(fn $name(mut self, value: impl Into<$ty>) -> Self {
                self.attrs_mut().set(key::$name, value.into());
                self
            })+)+
        }
    };
}

attributes! {
    axis, batch_dims, blocksize, group, hidden_size, k, num_groups, output_height, output_width, sample_size: i64;
    qmax, sampling_ratio, size: i64;
    accuracy_level, bits, block_size, inner as "K", outer as "N": i64;
    kv_num_heads, num_heads, q_num_heads: i64;
    align_corners, allowzero, count_include_pad, exclusive, fmod, inverse, keepdims, largest, linear_before_reset: bool;
    interleaved, new_axis, reverse, trans_a as "transA", trans_b as "transB", upper: bool;
    alpha, beta, bias, epsilon, fill as "value", gamma, max, min, scale, spatial_scale: f64;
    axes, dilations, ends, kernel_shape, output_padding, pads, perm, pooled_shape, shape, split, starts, strides: Vec<i64>;
    dtype, to: DType;
    value: Arc<Tensor>;
    equation: String;
    activations: Vec<&'static str>;
    approximate: Approximation;
    auto_pad: AutoPad;
    coordinates as "coordinate_transformation_mode": Coordinates;
    direction: Direction;
    hazards: Hazards;
    mode: Mode;
    nearest_mode: NearestMode;
    padding_mode: PaddingMode;
    reduction: Reduction;
    rounding: Rounding;
}

/// Declares the attributes whose value is one of a few words.
macro_rules! words {
    ($($name:ident { $($variant:ident $word:literal),+ })+) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub enum $name {
            #[default]
            $($variant),+
        }

        impl AttrValue for $name {
            fn stored(self) -> Attr {
                Attr::Word(match self { $($name::$variant => $word),+ })
            }

            fn read(attr: &Attr) -> Option<Self> {
                match attr { $(Attr::Word($word) => Some($name::$variant),)+ _ => None }
            }
        }
    )+};
}

words! {
    Approximation { None "none", Tanh "tanh" }
    AutoPad { SameUpper "SAME_UPPER" }
    Coordinates {
        HalfPixel "half_pixel", OutputHalfPixel "output_half_pixel", PytorchHalfPixel "pytorch_half_pixel",
        AlignCorners "align_corners", Asymmetric "asymmetric"
    }
    Direction { Forward "forward", Reverse "reverse", Bidirectional "bidirectional" }
    Mode {
        Constant "constant", Reflect "reflect", Edge "edge", Nearest "nearest", Linear "linear", Cubic "cubic",
        Bilinear "bilinear", ChannelsFirst "CRD", Average "avg"
    }
    NearestMode { Floor "floor", RoundPreferCeil "round_prefer_ceil" }
    PaddingMode { Zeros "zeros", Border "border", Reflection "reflection" }
    Reduction { Add "add", Mul "mul", Max "max", Min "min" }
    Rounding { TiesToEven "ties_to_even", TiesAway "ties_away" }
}

bitflags! {
    /// Unusual elements, on which the plain form of an op differs from Paddle's kernel.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub struct Hazards: u8 {
        const NAN = 1;
        const NEG_INF = 1 << 1;
        const POS_INF = 1 << 2;
        /// A finite number near a bound of its type, such as the lowest float that marks a mask.
        const EXTREME = 1 << 3;
        /// A number that is not whole.
        const FRACTION = 1 << 4;
        /// A number of any scale and offset, such as an input's element that no layer has mixed with others.
        const RAW = 1 << 5;
        /// Any element at all: the plain form is only close.
        const ALWAYS = 1 << 6;

        const INFINITE = Self::NEG_INF.bits() | Self::POS_INF.bits();
        const NOT_FINITE = Self::NAN.bits() | Self::INFINITE.bits();
    }
}

impl AttrValue for Hazards {
    fn stored(self) -> Attr {
        Attr::Words(self.iter_names().map(|(name, _)| name).collect())
    }

    fn read(attr: &Attr) -> Option<Self> {
        let Attr::Words(names) = attr else { return None };
        names.iter().map(|name| Hazards::from_name(name)).collect()
    }
}

pub trait Key {
    type Value: AttrValue;
    const NAME: &'static str;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Attr {
    Int(i64),
    Ints(Vec<i64>),
    Float(f32),
    Type(DType),
    Word(&'static str),
    Words(Vec<&'static str>),
    Text(String),
    Tensor(Arc<Tensor>),
}

pub trait AttrValue: Sized {
    fn stored(self) -> Attr;
    fn read(attr: &Attr) -> Option<Self>;
}

macro_rules! attr_values {
    ($($ty:ty: $variant:ident, $store:expr, $read:expr;)+) => {$(
        impl AttrValue for $ty {
            fn stored(self) -> Attr {
                Attr::$variant($store(self))
            }

            fn read(attr: &Attr) -> Option<Self> {
                if let Attr::$variant(stored) = attr { Some($read(Clone::clone(stored))) } else { None }
            }
        }
    )+};
}

attr_values! {
    i64: Int, From::from, From::from;
    bool: Int, From::from, |stored| stored != 0;
    f64: Float, |value| value as f32, From::from;
    Vec<i64>: Ints, From::from, From::from;
    DType: Type, From::from, From::from;
    Vec<&'static str>: Words, From::from, From::from;
    String: Text, From::from, From::from;
    Arc<Tensor>: Tensor, From::from, From::from;
}

/// In the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(Vec<(&'static str, Attr)>);

impl Attrs {
    pub fn get<K: Key>(&self, _: K) -> Option<K::Value> {
        self.0.iter().find(|(name, _)| *name == K::NAME).and_then(|(_, attr)| K::Value::read(attr))
    }

    pub fn set<K: Key>(&mut self, _: K, value: K::Value) {
        match self.0.iter_mut().find(|(name, _)| *name == K::NAME) {
            Some(entry) => entry.1 = value.stored(),
            None => self.0.push((K::NAME, value.stored())),
        }
    }

    pub fn without<K: Key>(mut self, _: K) -> Self {
        self.0.retain(|(name, _)| *name != K::NAME);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = &(&'static str, Attr)> {
        self.0.iter()
    }
}

impl WithAttrs for Attrs {
    fn attrs_mut(&mut self) -> &mut Attrs {
        self
    }
}

/// Attributes that hold a NaN equal nothing, which only keeps their node from being merged.
impl Eq for Attrs {}

impl Hash for Attrs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for (_, attr) in &self.0 {
            match attr {
                Attr::Int(value) => value.hash(state),
                Attr::Ints(values) => values.hash(state),
                Attr::Float(value) => value.to_bits().hash(state),
                Attr::Type(dtype) => dtype.hash(state),
                Attr::Tensor(tensor) => tensor.hash(state),
                _ => {}
            }
        }
    }
}
