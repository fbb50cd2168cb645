//! One Paddle op as a lowering sees it. Reading an attribute marks it, and one left unmarked refuses the op.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Item;
use super::aliases::Aliases;
use super::ranks::VaryingRanks;
use crate::ir::tensor::DType;
use crate::ir::{Graph, Val};
use crate::paddle::{self, Attribute, Recorded};
use crate::problem::{Problem, Result, ensure};

/// Attributes that never change what an op computes.
const BOOKKEEPING: &[&str] = &[
    "stop_gradient",
    "persistable",
    "place",
    "op_callstack",
    "op_role",
    "op_namescope",
    "op_device",
    "chunk_id",
    "origin_id",
    "execution_stream",
    "scheduling_priority",
    "force_backend",
    "sym_shape_str",
    "op_dist_attr",
    "is_inplace",
    "with_quant_attr",
    "use_cudnn",
    "use_mkldnn",
    "use_onednn",
    "mkldnn_data_type",
    "onednn_data_type",
    "out_threshold",
];

static FLOAT32: Attribute = Attribute::Text(Cow::Borrowed("float32"));

pub type Lowering = for<'g> fn(&Op<'g>) -> Result<Vec<Item<'g>>>;

pub struct Op<'g> {
    pub g: &'g Graph,
    pub(super) raw: &'g paddle::Op<'g>,
    pub(super) operands: Vec<Item<'g>>,
    aliases: &'g Aliases,
    pub(super) ranks: Rc<VaryingRanks<'g>>,
    /// For real operands.
    pub(super) lowering: Option<Lowering>,
    /// A bit for each attribute that has been read.
    read: Cell<u64>,
    /// Whether the operands are one part of complex ones, so that the results are real too.
    is_on_parts: bool,
    /// Whether float32 takes the place of bfloat16 in the types that the op names.
    pub(super) widens_bfloat16: bool,
    pub(super) warnings: RefCell<Vec<String>>,
}

impl<'g> Op<'g> {
    pub(super) fn new(
        g: &'g Graph,
        raw: &'g paddle::Op<'g>,
        operands: Vec<Item<'g>>,
        aliases: &'g Aliases,
        ranks: Rc<VaryingRanks<'g>>,
        lowering: Option<Lowering>,
    ) -> Self {
        Op {
            g,
            raw,
            operands,
            aliases,
            ranks,
            lowering,
            read: Cell::new(0),
            is_on_parts: false,
            widens_bfloat16: false,
            warnings: RefCell::default(),
        }
    }

    /// Runs the op's own lowering on real operands, in place of complex ones.
    pub fn lower_on(&self, operands: Vec<Item<'g>>) -> Result<Vec<Item<'g>>> {
        let lowering = self.lowering.ok_or_else(|| Problem::operand("the op has no lowering"))?;
        let other = Op {
            is_on_parts: true,
            widens_bfloat16: self.widens_bfloat16,
            ..Op::new(self.g, self.raw, operands, self.aliases, self.ranks.clone(), self.lowering)
        };
        let results = lowering(&other);
        self.read.set(self.read.get() | other.read.get());
        results
    }

    /// Runs another op's lowering with this one's attributes.
    pub fn lower_as(&self, name: &str, operands: Vec<Item<'g>>) -> Result<Vec<Item<'g>>> {
        let other = Op::new(self.g, self.raw, Vec::new(), self.aliases, self.ranks.clone(), super::table::find(name));
        let results = other.lower_on(operands);
        self.read.set(self.read.get() | other.read.get());
        results
    }

    /// Without the `_` of an in-place form.
    pub fn name(&self) -> &'g str {
        self.raw.name().trim_end_matches('_')
    }

    /// Whether Paddle 1 or 2 saved the op.
    pub fn is_of_older_format(&self) -> bool {
        self.raw.paddle2.is_some()
    }

    /// The operands in Paddle's order, which must be `N`.
    pub fn operands<const N: usize>(&self) -> Result<&[Item<'g>; N]> {
        let count = self.operands.len();
        self.operands[..].try_into().map_err(|_| Problem::operand(format!("the op has {count} operands; expected {N}")))
    }

    /// For an op whose operand count differs between Paddle's versions.
    pub fn operand_count(&self) -> usize {
        self.operands.len()
    }

    /// The operands, which must be `N` tensors.
    pub fn tensors<const N: usize>(&self) -> Result<[Val<'g>; N]> {
        let tensors = self.operands::<N>()?.iter().map(Item::tensor).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|position| tensors[position]))
    }

    pub fn attr<T: FromAttribute<'g>>(&self, name: &str) -> Result<T> {
        self.optional_attr(name)?.ok_or_else(|| Problem::attribute(format!("the attribute `{name}` is missing")))
    }

    /// Only for an attribute that some versions of Paddle do not write.
    pub fn optional_attr<T: FromAttribute<'g>>(&self, name: &str) -> Result<Option<T>> {
        let Some(found) = self.mark(name) else { return Ok(None) };
        let mistyped = || Problem::attribute(format!("`{name}` is {found}; expected {}", T::expected()));
        let value = T::read(found).ok_or_else(mistyped)?;
        // A cast still rounds, and its result is widened afterwards.
        let is_widened = self.widens_bfloat16 && self.name() != "cast" && DType::read(found) == Some(DType::BF16);
        Ok(if is_widened { T::read(&FLOAT32) } else { Some(value) })
    }

    /// A text attribute that must be one of a few words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let found: &str = self.attr(name)?;
        let words = || choices.iter().map(|(word, _)| format!("{word:?}")).collect::<Vec<_>>().join(" or ");
        let chosen = choices.iter().find(|(word, _)| *word == found).map(|(_, choice)| *choice);
        chosen.ok_or_else(|| Problem::attribute(format!("`{name}` is {found:?}; expected {}", words())))
    }

    /// Reads an attribute that names a layout.
    pub fn is_channels_last(&self, name: &str) -> Result<bool> {
        let first = ["NCHW", "NC", "NCL", "NCW", "NCDHW", "AnyLayout"].map(|layout| (layout, false));
        let last = ["NHWC", "NLC", "NWC", "NDHWC"].map(|layout| (layout, true));
        self.choice(name, &[&first[..], &last].concat())
    }

    /// Tells the user that this op is sure to hit one of its listed limits.
    pub fn warn(&self, text: impl Into<String>) {
        self.warnings.borrow_mut().push(text.into());
    }

    /// Names attributes that do not affect the result.
    pub fn ignore(&self, names: &[&str]) {
        for name in names {
            self.mark(name);
        }
    }

    fn mark(&self, name: &str) -> Option<&'g Attribute<'g>> {
        let position = self.raw.attributes.iter().position(|(key, _)| key == name)?;
        self.read.set(self.read.get() | 1u64.checked_shl(position as u32).unwrap_or(0));
        Some(&self.raw.attributes[position].1)
    }

    pub(super) fn check_all_read(&self) -> Result<()> {
        for (position, (name, _)) in self.raw.attributes.iter().enumerate() {
            let is_read = self.read.get().checked_shr(position as u32).is_some_and(|bits| bits & 1 == 1);
            ensure!(is_read || BOOKKEEPING.contains(&&**name), attribute, "the attribute `{name}` is unknown to p2o");
        }
        Ok(())
    }

    /// Whether anything reads this result. A lowering may leave out the results that nothing reads.
    pub fn is_used(&self, result: usize) -> bool {
        self.raw.results.get(result).is_some_and(|result| self.aliases.is_read(result.id))
    }

    /// A result's type as Paddle recorded it. Its dims can be false.
    pub fn recorded(&self, result: usize) -> Result<&'g Recorded> {
        let recorded = self.raw.results.get(result).map(|result| &result.recorded);
        recorded.ok_or_else(|| Problem::operand(format!("the op lacks result {result}")))
    }

    /// The element type in which a value of Paddle's type is held.
    pub fn held_as(&self, dtype: DType) -> DType {
        if self.widens_bfloat16 { dtype.without_bfloat16() } else { dtype }
    }

    pub fn result_dtype(&self, result: usize) -> Result<DType> {
        match self.recorded(result)? {
            Recorded::Tensor(dtype, _) if self.is_on_parts => Ok(dtype.complex_part().unwrap_or(*dtype)),
            Recorded::Tensor(dtype, _) | Recorded::Array(dtype) => Ok(self.held_as(*dtype)),
            _ => Err(Problem::unsupported(format!("result {result} is not a tensor of a known element type"))),
        }
    }
}

pub trait FromAttribute<'a>: Sized {
    fn expected() -> String;
    fn read(attribute: &'a Attribute<'a>) -> Option<Self>;
}

macro_rules! from_attribute {
    ($($target:ty, $expected:literal, { $($pattern:pat $(if $guard:expr)? => $value:expr),+ })+) => {$(
        impl<'a> FromAttribute<'a> for $target {
            fn expected() -> String {
                $expected.to_owned()
            }

            fn read(attribute: &'a Attribute<'a>) -> Option<Self> {
                match attribute {
                    $($pattern $(if $guard)? => $value,)+
                    _ => None,
                }
            }
        }
    )+};
}

from_attribute! {
    bool, "true or false", { Attribute::Bool(value) => Some(*value) }
    i64, "an integer", { Attribute::Int(value) => Some(*value) }
    f64, "a number", { Attribute::Float(value) => Some(*value), Attribute::Int(value) => Some(*value as f64) }
    &'a str, "a text", { Attribute::Text(text) => Some(text) }
    DType, "an element type", { Attribute::Text(text) => DType::from_name(text) }
}

/// An element type that Paddle may leave undefined.
impl<'a> FromAttribute<'a> for Option<DType> {
    fn expected() -> String {
        DType::expected()
    }

    fn read(attribute: &'a Attribute<'a>) -> Option<Self> {
        match attribute {
            Attribute::Text(text) if text.starts_with("Undefined") => Some(None),
            _ => DType::read(attribute).map(Some),
        }
    }
}

impl<'a> FromAttribute<'a> for &'a Attribute<'a> {
    fn expected() -> String {
        "anything".to_owned()
    }

    fn read(attribute: &'a Attribute<'a>) -> Option<Self> {
        Some(attribute)
    }
}

impl<'a, T: FromAttribute<'a>> FromAttribute<'a> for Vec<T> {
    fn expected() -> String {
        format!("a list, each item {}", T::expected())
    }

    fn read(attribute: &'a Attribute<'a>) -> Option<Self> {
        if let Attribute::List(items) = attribute { items.iter().map(T::read).collect() } else { None }
    }
}
