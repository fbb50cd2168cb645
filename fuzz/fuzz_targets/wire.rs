//! Damages a protobuf so that it stays one: a field is dropped, doubled, or given a value from elsewhere in the file.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

const NUMBERS: &[i64] =
    &[0, 1, 2, 3, 4, 5, 7, 13, -1, -2, -5, 64, 1 << 24, (1 << 31) - 1, -(1 << 31), i64::MAX, i64::MIN];
const FLOATS: &[f32] = &[0.0, -1.0, 0.5, 1.0, 3.0, 1e-30, 1e30, f32::INFINITY, f32::NAN];
/// A program, a block, an op, an attribute; or a program, a block, a variable and the three levels of its type.
const DEEPEST: usize = 6;

#[derive(Clone)]
struct Field {
    key: u64,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Number(u64),
    Fixed(Vec<u8>),
    Text(Vec<u8>),
    Message(Vec<Field>),
}

fn decode(mut bytes: &[u8], depth: usize) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let key = decode_varint(&mut bytes).ok()?;
        let value = match key & 7 {
            0 => Value::Number(decode_varint(&mut bytes).ok()?),
            1 => Value::Fixed(bytes.split_off(..8)?.to_vec()),
            5 => Value::Fixed(bytes.split_off(..4)?.to_vec()),
            2 => {
                let length = decode_varint(&mut bytes).ok()? as usize;
                let inner = bytes.split_off(..length)?;
                let is_message = depth < DEEPEST && !inner.iter().all(u8::is_ascii_graphic);
                is_message
                    .then(|| decode(inner, depth + 1))
                    .flatten()
                    .map_or(Value::Text(inner.to_vec()), Value::Message)
            }
            _ => return None,
        };
        fields.push(Field { key, value });
    }
    Some(fields)
}

fn encode(fields: &[Field]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Field { key, value } in fields {
        encode_varint(*key, &mut bytes);
        let inner = match value {
            Value::Number(number) => {
                encode_varint(*number, &mut bytes);
                continue;
            }
            Value::Fixed(fixed) => {
                bytes.extend(fixed);
                continue;
            }
            Value::Text(text) => text,
            Value::Message(inner) => &encode(inner),
        };
        encode_varint(inner.len() as u64, &mut bytes);
        bytes.extend(inner);
    }
    bytes
}

/// The keys and the positions that lead to a field.
#[derive(Clone, Default)]
struct Place {
    keys: Vec<u64>,
    positions: Vec<usize>,
}

fn list_places(fields: &[Field], parent: &Place, places: &mut Vec<Place>) {
    for (position, field) in fields.iter().enumerate() {
        let mut place = parent.clone();
        place.keys.push(field.key);
        place.positions.push(position);
        if let Value::Message(inner) = &field.value {
            list_places(inner, &place, places);
        }
        places.push(place);
    }
}

fn siblings<'a>(fields: &'a mut Vec<Field>, positions: &[usize]) -> Option<(&'a mut Vec<Field>, usize)> {
    match positions {
        [] => None,
        [last] => Some((fields, *last)),
        [first, rest @ ..] => match &mut fields[*first].value {
            Value::Message(inner) => siblings(inner, rest),
            _ => None,
        },
    }
}

/// `None` if the bytes are no protobuf.
pub fn damage(bytes: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let (mut fields, mut places) = (decode(bytes, 0)?, Vec::new());
    list_places(&fields, &Place::default(), &mut places);
    let place = rng.choice(&places)?;
    let alike: Vec<_> = places.iter().filter(|other| other.keys == place.keys).collect();
    let other = siblings(&mut fields, &rng.choice(alike)?.positions).map(|(all, at)| all[at].clone())?;
    let (all, at) = siblings(&mut fields, &place.positions)?;
    match (rng.u8(..8), &mut all[at].value) {
        (0, _) => drop(all.remove(at)),
        (1, _) => all.insert(at, other),
        (2.., Value::Number(number)) => *number = *rng.choice(NUMBERS)? as u64,
        (2.., Value::Fixed(fixed)) if fixed.len() == 4 => fixed.copy_from_slice(&rng.choice(FLOATS)?.to_le_bytes()),
        _ => all[at] = other,
    }
    Some(encode(&fields))
}
