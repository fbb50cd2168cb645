//! Small tensors held in memory.

mod dtype;
mod indices;
mod info;
mod statistics;

use std::hash::{Hash, Hasher};

use half::{bf16, f16};

pub use dtype::DType;
pub use indices::{broadcast_strides, contiguous_strides, normalize_axis, strided_indices};
pub use info::{Size, TensorInfo};
pub use statistics::Statistics;

/// Where a model's weights lie. Two threads may read at once.
pub trait WeightStore: Send + Sync {
    fn offset(&self, name: &str) -> Option<u64>;
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> crate::problem::Result<()>;
}

/// Elements in their widest form, each already rounded to the tensor's type.
#[derive(Clone, Debug)]
pub enum Elements {
    Ints(Vec<i64>),
    Floats(Vec<f64>),
}

#[derive(Clone, Debug)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    elements: Elements,
}

impl Tensor {
    pub fn from_ints(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Self {
        let values = values.into_iter();
        let elements = if dtype.is_float() {
            Elements::Floats(values.map(|value| dtype.round(value as f64)).collect())
        } else {
            Elements::Ints(values.map(|value| dtype.wrap(value)).collect())
        };
        Tensor { dtype, shape: shape.to_vec(), elements }
    }

    pub fn from_floats(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter();
        let elements = match dtype {
            DType::Bool => Elements::Ints(values.map(|value| (value != 0.0).into()).collect()),
            _ if dtype.is_float() => Elements::Floats(values.map(|value| dtype.round(value)).collect()),
            _ => Elements::Ints(values.map(|value| dtype.wrap(value as i64)).collect()),
        };
        Tensor { dtype, shape: shape.to_vec(), elements }
    }

    /// From row-major, little-endian bytes.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Self {
        fn read<const N: usize, T>(bytes: &[u8], one: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks::<N>().0.iter().map(|chunk| one(*chunk)).collect()
        }
        let elements = match dtype {
            DType::Bool => Elements::Ints(read(bytes, |[byte]| (byte != 0).into())),
            DType::U8 => Elements::Ints(read(bytes, |[byte]| byte.into())),
            DType::I8 => Elements::Ints(read(bytes, |b| i8::from_le_bytes(b).into())),
            DType::I16 => Elements::Ints(read(bytes, |b| i16::from_le_bytes(b).into())),
            DType::I32 => Elements::Ints(read(bytes, |b| i32::from_le_bytes(b).into())),
            DType::I64 => Elements::Ints(read(bytes, i64::from_le_bytes)),
            DType::F16 => Elements::Floats(read(bytes, |b| f16::from_le_bytes(b).to_f64())),
            DType::BF16 => Elements::Floats(read(bytes, |b| bf16::from_le_bytes(b).to_f64())),
            DType::F32 | DType::Complex64 => Elements::Floats(read(bytes, |b| f32::from_le_bytes(b).into())),
            DType::F64 | DType::Complex128 => Elements::Floats(read(bytes, f64::from_le_bytes)),
        };
        Tensor { dtype, shape: shape.to_vec(), elements }
    }

    /// Appends the elements as row-major, little-endian bytes.
    pub fn write_bytes(&self, out: &mut Vec<u8>) {
        let width = self.dtype.bytes();
        out.reserve(self.len() * width);
        match (&self.elements, self.dtype) {
            (Elements::Ints(values), _) => values.iter().for_each(|v| out.extend(&v.to_le_bytes()[..width.min(8)])),
            (Elements::Floats(values), DType::F16) => {
                out.extend(values.iter().flat_map(|&v| f16::from_f64(v).to_le_bytes()))
            }
            (Elements::Floats(values), DType::BF16) => {
                out.extend(values.iter().flat_map(|&v| bf16::from_f64(v).to_le_bytes()))
            }
            (Elements::Floats(values), DType::F32) => out.extend(values.iter().flat_map(|&v| (v as f32).to_le_bytes())),
            (Elements::Floats(values), _) => out.extend(values.iter().flat_map(|v| v.to_le_bytes())),
        }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn elements(&self) -> &Elements {
        &self.elements
    }

    pub fn len(&self) -> usize {
        match &self.elements {
            Elements::Ints(values) => values.len(),
            Elements::Floats(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements of an integer or bool tensor.
    pub fn ints(&self) -> Option<&[i64]> {
        match &self.elements {
            Elements::Ints(values) => Some(values),
            Elements::Floats(_) => None,
        }
    }

    pub fn float_at(&self, index: usize) -> f64 {
        match &self.elements {
            Elements::Ints(values) => values[index] as f64,
            Elements::Floats(values) => values[index],
        }
    }

    pub fn floats(&self) -> impl Iterator<Item = f64> + '_ {
        (0..self.len()).map(|index| self.float_at(index))
    }

    pub fn cast(&self, dtype: DType) -> Self {
        match &self.elements {
            Elements::Ints(values) => Tensor::from_ints(dtype, &self.shape, values.iter().copied()),
            Elements::Floats(values) => Tensor::from_floats(dtype, &self.shape, values.iter().copied()),
        }
    }

    /// A tensor of `shape` that holds the elements at these flat positions.
    pub fn pick(&self, shape: &[usize], positions: impl IntoIterator<Item = usize>) -> Self {
        let positions = positions.into_iter();
        let elements = match &self.elements {
            Elements::Ints(values) => Elements::Ints(positions.map(|at| values[at]).collect()),
            Elements::Floats(values) => Elements::Floats(positions.map(|at| values[at]).collect()),
        };
        Tensor { dtype: self.dtype, shape: shape.to_vec(), elements }
    }

    /// The elements of tensors of one type, end to end.
    pub fn chain(dtype: DType, parts: &[&Tensor]) -> Self {
        let shape = [parts.iter().map(|part| part.len()).sum()];
        if dtype.is_float() {
            Tensor::from_floats(dtype, &shape, parts.iter().flat_map(|part| part.floats()))
        } else {
            Tensor::from_ints(dtype, &shape, parts.iter().filter_map(|part| part.ints()).flatten().copied())
        }
    }

    fn bits(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.len()).map(|index| match &self.elements {
            Elements::Ints(values) => values[index] as u64,
            Elements::Floats(values) => values[index].to_bits(),
        })
    }
}

/// By bits, so that -0.0 never merges with 0.0: a target's rule relies on the difference.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.bits().eq(other.bits())
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.dtype.hash(state);
        self.shape.hash(state);
        self.bits().for_each(|bits| state.write_u64(bits ^ (bits >> 32)));
    }
}
