//! The JSON fields whose form varies, read without building a tree of the whole file.

use std::borrow::Cow;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::{Attribute, Definition, Id, Recorded};
use crate::ir::tensor::DType;

#[derive(Deserialize)]
#[serde(field_identifier)]
enum Key {
    #[serde(rename = "#")]
    Kind,
    #[serde(rename = "N")]
    Name,
    #[serde(rename = "D", alias = "AT")]
    Data,
    #[serde(rename = "VD")]
    NotFinite,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An entry of an op's `A`: a named attribute, or one of a parameter's bare fields.
pub struct Entry<'a> {
    pub name: Option<Cow<'a, str>>,
    pub value: Attribute<'a>,
}

struct EntryVisitor;

fn bare<E>(value: Attribute<'_>) -> Result<Entry<'_>, E> {
    Ok(Entry { name: None, value })
}

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an attribute")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        bare(Attribute::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        bare(Attribute::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        bare(Attribute::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        bare(i64::try_from(value).map_or(Attribute::Float(value as f64), Attribute::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        bare(Attribute::Float(value))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Self::Value, E> {
        bare(Attribute::Text(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        bare(Attribute::Text(value.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut values = Vec::new();
        while let Some(item) = items.next_element::<Entry>()? {
            values.push(item.value);
        }
        bare(Attribute::List(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut entry = Entry { name: None, value: Attribute::Null };
        while let Some(key) = fields.next_key()? {
            match key {
                Key::Name => entry.name = Some(fields.next_value::<Text>()?.0),
                Key::Data => entry.value = fields.next_value::<Entry>()?.value,
                Key::NotFinite => {
                    entry.value = Attribute::Float(match &*fields.next_value::<Text>()?.0 {
                        "INF" => f64::INFINITY,
                        "-INF" => f64::NEG_INFINITY,
                        "NaN" => f64::NAN,
                        other => return Err(A::Error::unknown_variant(other, &["INF", "-INF", "NaN"])),
                    })
                }
                Key::Kind | Key::Other => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(entry)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Entry<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor)
    }
}

/// A type, or anything found inside one.
enum TypePart {
    Number(i64),
    Element(DType),
    Type(Recorded),
    List(Vec<TypePart>),
    Other,
}

struct TypePartVisitor;

impl TypePart {
    fn compose(kind: &str, parts: Vec<TypePart>) -> Option<TypePart> {
        let number = |part: &TypePart| if let TypePart::Number(number) = part { Some(*number) } else { None };
        Some(match (kind, parts.as_slice()) {
            ("0.t_dtensor", [TypePart::Element(dtype), TypePart::List(dims), ..]) => {
                TypePart::Type(Recorded::Tensor(*dtype, dims.iter().map(number).collect::<Option<_>>()?))
            }
            // An element type that p2o does not know is refused where the value is used.
            ("0.t_dtensor", [TypePart::Other, TypePart::List(_), ..]) => TypePart::Other,
            ("0.t_dtensor", _) => return None,
            ("1.t_dense_tensor_array", [TypePart::Element(dtype), ..]) => TypePart::Type(Recorded::Array(*dtype)),
            ("0.t_vec", _) => TypePart::Type(Recorded::List(parts.into_iter().map(TypePart::recorded).collect())),
            _ => DType::from_pir(kind).map_or(TypePart::Other, TypePart::Element),
        })
    }

    fn recorded(self) -> Recorded {
        if let TypePart::Type(recorded) = self { recorded } else { Recorded::Other }
    }
}

impl<'de> Visitor<'de> for TypePartVisitor {
    type Value = TypePart;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a type, with sizes that are 64-bit integers")
    }

    fn visit_unit<E>(self) -> Result<TypePart, E> {
        Ok(TypePart::Other)
    }

    fn visit_i64<E>(self, value: i64) -> Result<TypePart, E> {
        Ok(TypePart::Number(value))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<TypePart, E> {
        i64::try_from(value).map(TypePart::Number).map_err(|_| E::custom(format!("the size {value} overflows")))
    }

    fn visit_str<E>(self, _: &str) -> Result<TypePart, E> {
        Ok(TypePart::Other)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<TypePart, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(TypePart::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<TypePart, A::Error> {
        let mut kind = Cow::Borrowed("");
        let mut parts = Vec::new();
        while let Some(key) = fields.next_key()? {
            match key {
                Key::Kind => kind = fields.next_value::<Text>()?.0,
                Key::Data => parts = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        TypePart::compose(&kind, parts)
            .ok_or_else(|| A::Error::custom("a tensor type is missing its element type or dims"))
    }
}

impl<'de> Deserialize<'de> for TypePart {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypePartVisitor)
    }
}

impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Value {
            // A block's arguments keep their id under `#`.
            #[serde(rename = "%", alias = "#")]
            id: Id,
            #[serde(rename = "TT")]
            recorded: TypePart,
        }
        Value::deserialize(deserializer).map(|value| Definition { id: value.id, recorded: value.recorded.recorded() })
    }
}

/// An op's `O`: a list, but a single object for a parameter.
pub fn results<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Definition>, D::Error> {
    struct ResultsVisitor;

    impl<'de> Visitor<'de> for ResultsVisitor {
        type Value = Vec<Definition>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an op's results")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
            let mut results = Vec::deserialize(SeqAccessDeserializer::new(items))?;
            results.shrink_to_fit();
            Ok(results)
        }

        fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
            Ok(vec![Definition::deserialize(MapAccessDeserializer::new(fields))?])
        }
    }

    deserializer.deserialize_any(ResultsVisitor)
}

/// The first flag of an op's `OA`. Only a parameter has bare flags there; other ops' are skipped unread.
pub fn first_flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    struct FlagVisitor;

    impl<'de> Visitor<'de> for FlagVisitor {
        type Value = Option<i64>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of flags")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let first = items.next_element::<Entry>()?;
            while items.next_element::<IgnoredAny>()?.is_some() {}
            Ok(match first {
                Some(Entry { name: None, value: Attribute::Int(flag) }) => Some(flag),
                _ => None,
            })
        }
    }

    deserializer.deserialize_seq(FlagVisitor)
}
