//! Element types, under the names and numbers that each format gives them.

use std::fmt;

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    Bool,
    I8,
    U8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    Complex64,
    Complex128,
}

struct Format {
    dtype: DType,
    name: &'static str,
    pir: &'static str,
    record: i32,
    onnx: i32,
    bits: usize,
}

const fn row(dtype: DType, name: &'static str, pir: &'static str, record: i32, onnx: i32, bits: usize) -> Format {
    Format { dtype, name, pir, record, onnx, bits }
}

/// In the order of the enum.
const FORMATS: [Format; 12] = [
    row(DType::Bool, "bool", "0.t_bool", 0, 9, 8),
    row(DType::I8, "int8", "0.t_i8", 21, 3, 8),
    row(DType::U8, "uint8", "0.t_ui8", 20, 2, 8),
    row(DType::I16, "int16", "0.t_i16", 1, 5, 16),
    row(DType::I32, "int32", "0.t_i32", 2, 6, 32),
    row(DType::I64, "int64", "0.t_i64", 3, 7, 64),
    row(DType::F16, "float16", "0.t_f16", 4, 10, 16),
    row(DType::BF16, "bfloat16", "0.t_bf16", 22, 16, 16),
    row(DType::F32, "float32", "0.t_f32", 5, 1, 32),
    row(DType::F64, "float64", "0.t_f64", 6, 11, 64),
    row(DType::Complex64, "complex64", "0.t_c64", 23, 14, 64),
    row(DType::Complex128, "complex128", "0.t_c128", 24, 15, 128),
];

fn find(matches: impl Fn(&Format) -> bool) -> Option<DType> {
    FORMATS.iter().find(|format| matches(format)).map(|format| format.dtype)
}

impl DType {
    /// From numpy's name, which Paddle's attributes use too.
    pub fn from_name(name: &str) -> Option<Self> {
        find(|format| format.name == name)
    }

    pub fn from_pir(kind: &str) -> Option<Self> {
        find(|format| format.pir == kind)
    }

    /// From Paddle's number, as in a weights record.
    pub fn from_paddle_code(code: i32) -> Option<Self> {
        find(|format| format.record == code)
    }

    pub fn from_onnx_code(code: i64) -> Option<Self> {
        find(|format| i64::from(format.onnx) == code)
    }

    pub fn name(self) -> &'static str {
        FORMATS[self as usize].name
    }

    pub fn onnx_code(self) -> i32 {
        FORMATS[self as usize].onnx
    }

    pub fn bits(self) -> usize {
        FORMATS[self as usize].bits
    }

    /// Of one element.
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Float32 in place of bfloat16.
    pub fn without_bfloat16(self) -> Self {
        if self == DType::BF16 { DType::F32 } else { self }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, DType::I8 | DType::U8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// The type of a complex number's two parts.
    pub fn complex_part(self) -> Option<DType> {
        match self {
            DType::Complex64 => Some(DType::F32),
            DType::Complex128 => Some(DType::F64),
            _ => None,
        }
    }

    /// The lowest finite value.
    pub fn lowest(self) -> f64 {
        match self {
            DType::Bool | DType::U8 => 0.0,
            _ if self.is_integer() => -(2f64.powi(self.bits() as i32 - 1)),
            _ => -self.highest(),
        }
    }

    /// The highest finite value.
    pub fn highest(self) -> f64 {
        match self {
            DType::Bool => 1.0,
            DType::U8 => 255.0,
            DType::F16 => f16::MAX.to_f64(),
            DType::BF16 => bf16::MAX.to_f64(),
            DType::F32 | DType::Complex64 => f32::MAX.into(),
            DType::F64 | DType::Complex128 => f64::MAX,
            _ => -self.lowest() - 1.0,
        }
    }

    /// The nearest value of this float type, with the same bits on every processor.
    pub(super) fn round(self, value: f64) -> f64 {
        match self {
            // The NaN of 0 / 0 is negative on x86, and positive on ARM.
            _ if value.is_nan() => f64::NAN,
            // By way of float32, as Paddle does. `from_f64` does so on x86 only.
            DType::F16 => f16::from_f32(value as f32).to_f64(),
            DType::BF16 => bf16::from_f64(value).to_f64(),
            DType::F32 => (value as f32).into(),
            _ => value,
        }
    }

    /// The value of this integer type that a C cast gives.
    pub(super) fn wrap(self, value: i64) -> i64 {
        match self {
            DType::Bool => (value != 0).into(),
            DType::I8 => (value as i8).into(),
            DType::U8 => (value as u8).into(),
            DType::I16 => (value as i16).into(),
            DType::I32 => (value as i32).into(),
            _ => value,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[test]
fn rounding_does_not_depend_on_the_processor() {
    let just_past_a_tie = 1.0 + 1.0 / 2048.0 + 1e-12;
    assert_eq!(DType::F16.round(just_past_a_tie), 1.0);
    assert!(DType::F32.round(-f64::NAN).is_sign_positive());
}
