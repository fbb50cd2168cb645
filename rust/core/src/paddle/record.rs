//! One saved tensor: zeros, the length of a description, that description, and the elements.

use std::ops::Range;

use prost::Message;

use super::source::ReadAt;
use crate::ir::limits;
use crate::ir::tensor::DType;

const ZEROS: usize = 16;
const HEADER: usize = ZEROS + 4;
/// A type and a varint for each dim fit in this.
const LONGEST_DESCRIPTION: usize = 12 * (limits::RANK as usize + 1);

#[derive(Message)]
pub struct TensorDesc {
    #[prost(int32, tag = 1)]
    pub dtype: i32,
    #[prost(int64, repeated, packed = "false", tag = 2)]
    pub dims: Vec<i64>,
}

/// A parameter as the graph declares it.
#[derive(Debug, PartialEq)]
pub struct Wanted<'a> {
    pub dtype: DType,
    pub dims: &'a [i64],
    /// Paddle 2 never compares a record with its variable, so its quantisation tools let them differ: in axes of size 1,
    /// and in type.
    pub is_paddle2: bool,
}

pub struct Found {
    /// Their bytes in the file.
    pub elements: Range<u64>,
    /// Quantisation has stored int8 for a weight that is declared as float32.
    pub holds_int8: bool,
}

pub fn elements(dims: &[i64]) -> Option<u64> {
    let product = dims.iter().try_fold(1u64, |product, &size| product.checked_mul(size.try_into().ok()?));
    product.filter(|&elements| elements <= limits::ELEMENTS)
}

/// The record at the start of this part of the file, or what is wrong with it.
pub fn check(file: &dyn ReadAt, rest: Range<u64>, wanted: Option<&Wanted>) -> Result<Found, String> {
    let mut head = [0; HEADER + LONGEST_DESCRIPTION];
    let head = &mut head[..(rest.end - rest.start).min((HEADER + LONGEST_DESCRIPTION) as u64) as usize];
    file.read_at(rest.start, head).map_err(|error| format!("cannot be read: {error}"))?;
    let (found, length) = describe(head)?;
    let dtype = DType::from_paddle_code(found.dtype);
    let holds = || format!("holds {}{:?}", dtype.map_or("an unknown type", DType::name), found.dims);
    let holds_int8 =
        wanted.is_some_and(|wanted| wanted.is_paddle2 && (wanted.dtype, dtype) == (DType::F32, Some(DType::I8)));
    if let Some(wanted) = wanted {
        let matters = |size: &&i64| !wanted.is_paddle2 || **size != 1;
        let has_dims = found.dims.iter().filter(matters).eq(wanted.dims.iter().filter(matters));
        if !(has_dims && (holds_int8 || dtype == Some(wanted.dtype))) {
            return Err(format!("{}, and the graph expects {}{:?}", holds(), wanted.dtype, wanted.dims));
        }
    }
    let bytes =
        dtype.zip(elements(&found.dims)).map(|(dtype, count)| count * dtype.bytes() as u64).ok_or_else(holds)?;
    let start = rest.start + length as u64;
    if bytes > rest.end - start {
        return Err(format!("needs {bytes} bytes, and the file is cut off after {}", rest.end - start));
    }
    Ok(Found { elements: start..start + bytes, holds_int8 })
}

/// The description, and the length of the head that it ends.
fn describe(head: &[u8]) -> Result<(TensorDesc, usize), String> {
    let cut_off = || "is missing: the file is cut off, or belongs to a smaller model".to_owned();
    let (zeros, rest) = head.split_first_chunk::<ZEROS>().ok_or_else(cut_off)?;
    if zeros != &[0; ZEROS] {
        return Err("does not start as a Paddle tensor does".to_owned());
    }
    let (length, rest) = rest.split_first_chunk().ok_or_else(cut_off)?;
    let length = u32::from_le_bytes(*length) as usize;
    if length > LONGEST_DESCRIPTION {
        return Err(format!("claims a description of {length} bytes"));
    }
    let found = TensorDesc::decode(rest.get(..length).ok_or_else(cut_off)?).map_err(|_| "has a damaged description")?;
    Ok((found, HEADER + length))
}
