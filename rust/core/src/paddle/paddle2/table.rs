//! Reads `ops.txt`, whose head explains it, and drafts an op by its row.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::call::{Call, missing_input};
use super::values::{Draft, Target, Values};
use crate::ir::tensor::DType;
use crate::paddle::{ABSENT, Attribute, Id};
use crate::problem::{Problem, Result, ensure};

/// One way to read one op.
pub struct Row {
    /// With its dialect.
    kind: String,
    text: &'static str,
    /// A model uses few of the rows.
    parsed: OnceLock<Columns>,
}

struct Columns {
    operands: Vec<Operand>,
    results: Vec<&'static str>,
    attributes: Vec<Setting>,
}

enum Operand {
    /// The first of these sources that the op has.
    From {
        sources: Vec<Source>,
        is_optional: bool,
    },
    Ignored(&'static str),
}

enum Source {
    Tensor(&'static str),
    List(&'static str),
    Attribute(&'static str, Option<Attribute<'static>>),
}

enum Setting {
    Copied { from: Vec<&'static str>, to: &'static str, default: Option<Attribute<'static>> },
    Required(&'static str, Attribute<'static>),
    Ignored(&'static str),
}

static ROWS: LazyLock<FxHashMap<&str, Vec<Row>>> = LazyLock::new(|| {
    let mut rows = FxHashMap::<_, Vec<_>>::default();
    let lines = include_str!("ops.txt").lines().filter(|line| !line.starts_with('#'));
    for (names, text) in lines.filter_map(|line| line.split_once('|')) {
        for (old, new) in names.split_whitespace().map(renamed) {
            rows.entry(old).or_default().push(Row { kind: format!("1.{new}"), text, parsed: OnceLock::new() });
        }
    }
    rows
});

pub fn has(kind: &str) -> bool {
    ROWS.contains_key(kind)
}

/// By the first row that suits the op. If none does, the last says why.
pub fn draft<'s>(values: &mut Values<'s>, mut call: Call<'s>) -> Result<Draft<'s>> {
    let rows = ROWS.get(&*call.saved.kind).map_or(&[][..], |rows| rows);
    let row = rows.iter().find(|row| row.columns().check(&call).is_ok()).or(rows.last());
    let row = row.ok_or_else(|| Problem::operand("the op has no row"))?;
    let columns = row.columns();
    columns.check(&call)?;
    let mut draft = Draft::new(&row.kind, []);
    for operand in &columns.operands {
        draft.operands.extend(operand.take(values, &mut call)?);
    }
    for setting in &columns.attributes {
        draft.attributes.extend(setting.take(&mut call)?);
    }
    call.check_all_taken()?;
    for slot in &columns.results {
        draft.targets.push(match (call.saved.output(slot.trim_end_matches('*')), slot.ends_with('*')) {
            (members, true) => Target::List(members),
            ([name], _) => Target::One(name),
            ([], _) => Target::Unused,
            _ => return Err(Problem::operand(format!("the result `{slot}` has several variables"))),
        });
    }
    Ok(draft)
}

fn renamed(word: &str) -> (&str, &str) {
    word.split_once('>').unwrap_or((word, word))
}

fn with_default(word: &'static str) -> (&'static str, Option<Attribute<'static>>) {
    word.split_once('=').map_or((word, None), |(name, default)| (name, Some(literal(default))))
}

/// JSON, or else a text without its quotes.
fn literal(word: &'static str) -> Attribute<'static> {
    fn convert(value: Value) -> Attribute<'static> {
        match value {
            Value::Bool(value) => Attribute::Bool(value),
            // Paddle's defaults are float32.
            Value::Number(number) => {
                number.as_i64().map_or(f64::from(number.as_f64().unwrap_or(0.0) as f32).into(), Attribute::Int)
            }
            Value::Array(items) => Attribute::List(items.into_iter().map(convert).collect()),
            _ => Attribute::Null,
        }
    }
    serde_json::from_str(word).map_or(word.into(), convert)
}

impl Row {
    fn columns(&self) -> &Columns {
        self.parsed.get_or_init(|| {
            let mut columns = self.text.split('|').map(str::split_whitespace);
            let mut words = || columns.next().into_iter().flatten();
            Columns {
                operands: words().map(Operand::parse).collect(),
                results: words().collect(),
                attributes: words().map(Setting::parse).collect(),
            }
        })
    }
}

impl Columns {
    fn check(&self, call: &Call) -> Result<()> {
        for operand in &self.operands {
            if let Operand::From { sources, is_optional: false } = operand
                && let [Source::Tensor(slot) | Source::List(slot)] = sources[..]
            {
                call.required_input(slot)?;
            }
        }
        for setting in &self.attributes {
            if let Setting::Required(name, wanted) = setting
                && let Some(found) = call.attribute(name)
            {
                let is_wanted = like(found.clone(), wanted) == *wanted;
                ensure!(is_wanted, unsupported, "`{name}` is {found}; only {wanted} is converted");
            }
        }
        Ok(())
    }
}

/// Python let Paddle 1 write 1 for true, and 6 for 6.0.
fn like(value: Attribute<'static>, pattern: &Attribute) -> Attribute<'static> {
    match (value, pattern) {
        (Attribute::Int(value), Attribute::Bool(_)) => Attribute::Bool(value != 0),
        (Attribute::Int(value), Attribute::Float(_)) => Attribute::Float(value as f64),
        (Attribute::Bool(value), Attribute::Int(_)) => Attribute::Int(value.into()),
        (value @ Attribute::Int(_), Attribute::List(_)) => Attribute::List(vec![value]),
        (value, _) => value,
    }
}

/// A number that needs more digits than float32 has is saved as text, which is empty if it is not used.
fn as_number(value: Attribute<'static>) -> Option<Attribute<'static>> {
    let Attribute::Text(text) = value else { return Some(value) };
    text.parse().map(Attribute::Int).or(text.parse().map(Attribute::Float)).ok()
}

impl Operand {
    fn parse(word: &'static str) -> Self {
        let source = |word: &'static str| match (word.strip_prefix('@'), word.strip_suffix('*')) {
            (Some(attribute), _) => {
                let (name, default) = with_default(attribute);
                Source::Attribute(name, default)
            }
            (_, Some(slot)) => Source::List(slot),
            _ => Source::Tensor(word),
        };
        match word.strip_prefix('-') {
            Some(slot) => Operand::Ignored(slot),
            None if word == "_" => Operand::From { sources: Vec::new(), is_optional: true },
            None => Operand::From {
                sources: word.trim_end_matches('?').split('/').map(source).collect(),
                is_optional: word.ends_with('?'),
            },
        }
    }

    fn take(&self, values: &mut Values, call: &mut Call) -> Result<Option<Id>> {
        let (sources, is_optional) = match self {
            Operand::From { sources, is_optional } => (sources, *is_optional),
            Operand::Ignored(slot) => {
                call.take_input(slot);
                return Ok(None);
            }
        };
        let mut given = None;
        for source in sources {
            given = given.or(source.take(call)?);
        }
        Ok(Some(match (given, sources.last()) {
            (Some(Given::Tensor(id)), _) => id,
            (Some(Given::List(members)), _) => values.list(members),
            (Some(Given::Constant(value)), _) => values.constant(value),
            (None, Some(Source::Attribute(name, _))) if !is_optional => return Err(missing_attribute(name)),
            (None, Some(Source::Tensor(slot) | Source::List(slot))) if !is_optional => return Err(missing_input(slot)),
            (None, _) => ABSENT,
        }))
    }
}

enum Given {
    Tensor(Id),
    List(Vec<Id>),
    Constant(Attribute<'static>),
}

impl Source {
    fn take(&self, call: &mut Call) -> Result<Option<Given>> {
        let tensor = |call: &mut Call, slot: &str| match call.take_input(slot).as_deref() {
            None => Ok(None),
            Some(&[id]) => Ok(Some(Given::Tensor(id))),
            Some(ids) => Err(Problem::operand(format!("the input `{slot}` has {} variables", ids.len()))),
        };
        Ok(match self {
            Source::Tensor(slot) => tensor(call, slot)?,
            Source::List(slot) => call.take_input(slot).map(Given::List),
            Source::Attribute(name, default) => {
                let stated = call.take_attribute(name).and_then(as_number).or_else(|| default.clone());
                let list = call.take_input(&format!("@{name}*")).map(Given::List);
                tensor(call, &format!("@{name}"))?.or(list).or(stated.map(Given::Constant))
            }
        })
    }
}

fn missing_attribute(name: &str) -> Problem {
    Problem::attribute(format!("the attribute `{name}` is missing"))
}

impl Setting {
    fn parse(word: &'static str) -> Self {
        if let Some(name) = word.strip_prefix('-') {
            return Setting::Ignored(name);
        }
        if let Some((name, wanted)) = word.split_once("==") {
            return Setting::Required(name, literal(wanted));
        }
        let (names, default) = with_default(word);
        match names.strip_prefix('+') {
            Some(to) => Setting::Copied { from: Vec::new(), to, default },
            None => Setting::Copied { from: renamed(names).0.split('/').collect(), to: renamed(names).1, default },
        }
    }

    fn take(&self, call: &mut Call) -> Result<Option<(Cow<'static, str>, Attribute<'static>)>> {
        let (from, to, default) = match self {
            Setting::Copied { from, to, default } => (from, *to, default),
            Setting::Required(name, _) | Setting::Ignored(name) => {
                call.take_attribute(name);
                return Ok(None);
            }
        };
        let mut found: Vec<_> = from.iter().filter_map(|name| call.take_attribute(name)).collect();
        if from.len() > 1 && !matches!(default, Some(Attribute::Text(_))) {
            let is_used = |value: &Attribute| *value != Attribute::List(Vec::new());
            found = found.into_iter().filter_map(as_number).filter(is_used).collect();
        }
        let value = match (found.into_iter().next(), default) {
            (Some(value), Some(default)) => like(value, default),
            (Some(value), None) => value,
            (None, Some(default)) => default.clone(),
            (None, None) => return Err(missing_attribute(from.first().unwrap_or(&to))),
        };
        Ok(Some((to.into(), if to.ends_with("dtype") { dtype_name(value)? } else { value })))
    }
}

fn dtype_name(code: Attribute) -> Result<Attribute<'static>> {
    let name = match code {
        Attribute::Int(..0) => Some("Undefined"),
        Attribute::Int(code) => code.try_into().ok().and_then(DType::from_paddle_code).map(DType::name),
        _ => None,
    };
    name.map(Attribute::from).ok_or_else(|| Problem::attribute(format!("{code} is no element type that p2o knows")))
}

#[test]
fn every_row_has_its_columns_and_only_plain_names() {
    let is_plain = |name: &str| {
        !name.is_empty() && name.trim_end_matches("@GRAD").chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for (old, rows) in ROWS.iter() {
        for row in rows {
            assert_eq!(row.text.matches('|').count(), 2, "{old}");
            let mut names: Vec<&str> = row.columns().results.iter().map(|slot| slot.trim_end_matches('*')).collect();
            for operand in &row.columns().operands {
                match operand {
                    Operand::Ignored(name) => names.push(name),
                    Operand::From { sources, .. } => names.extend(sources.iter().map(|source| {
                        let (Source::Tensor(name) | Source::List(name) | Source::Attribute(name, _)) = source;
                        name
                    })),
                }
            }
            for setting in &row.columns().attributes {
                match setting {
                    Setting::Copied { from, to, .. } => names.extend(from.iter().chain([to])),
                    Setting::Required(name, _) | Setting::Ignored(name) => names.push(name),
                }
            }
            assert!(names.iter().all(|name| is_plain(name)), "{old}: {names:?}");
        }
    }
}
