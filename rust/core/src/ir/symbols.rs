//! Sizes that are unknown until run time. The same arithmetic on the same sizes gives the same symbol.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(u32);

/// Stands for a size until the sizes are named.
impl std::fmt::Display for Symbol {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "size.{}", self.0)
    }
}

/// What is known of one size, or of one element of a small integer tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Extent {
    Known(i64),
    Unknown(Symbol),
}

impl Extent {
    pub fn known(self) -> Option<i64> {
        if let Extent::Known(size) = self { Some(size) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Atom,
    Named(String),
    /// An axis of the input of this name.
    InputAxis(String, usize),
    Offset(Symbol, i64),
    /// A coefficient and sorted factors.
    Product(i64, Vec<Symbol>),
    Opaque(&'static str, Extent, Extent),
}

#[derive(Debug)]
struct Facts {
    form: Form,
    /// Never negative. An element of a shape tensor may instead be the -1 of a reshape.
    is_size: bool,
    /// At least 1 in every run that does not fail.
    is_positive: bool,
    /// A multiple of a batch size that was fixed in the model and is freed now.
    is_freed_batch: bool,
}

#[derive(Debug, Default)]
pub struct Symbols {
    facts: Vec<Facts>,
    interned: FxHashMap<Form, Symbol>,
    shown_names: FxHashMap<Symbol, String>,
}

impl Symbols {
    const MOST_FACTORS: usize = 16;

    fn push(&mut self, form: Form, is_size: bool) -> Symbol {
        let is_freed_batch =
            matches!(&form, Form::Product(_, factors) if factors.iter().any(|&f| self.of(f).is_freed_batch));
        let is_positive = is_size && self.keeps_above_zero(&form);
        self.facts.push(Facts { form, is_size, is_positive, is_freed_batch });
        Symbol(self.facts.len() as u32 - 1)
    }

    /// For a form that is not negative.
    fn keeps_above_zero(&self, form: &Form) -> bool {
        match *form {
            Form::Offset(_, offset) => offset > 0,
            Form::Opaque("+" | "max", a, b) => self.is_positive(a) || self.is_positive(b),
            Form::Opaque("broadcast", a, b) => self.is_positive(a) && self.is_positive(b),
            _ => false,
        }
    }

    fn intern(&mut self, form: Form, is_size: bool) -> Extent {
        if let Some(&symbol) = self.interned.get(&form) {
            return Extent::Unknown(symbol);
        }
        let symbol = self.push(form.clone(), is_size);
        self.interned.insert(form, symbol);
        Extent::Unknown(symbol)
    }

    fn of(&self, symbol: Symbol) -> &Facts {
        &self.facts[symbol.0 as usize]
    }

    pub fn fresh_size(&mut self) -> Extent {
        Extent::Unknown(self.push(Form::Atom, true))
    }

    /// An integer of unknown sign.
    pub fn fresh_integer(&mut self) -> Extent {
        Extent::Unknown(self.push(Form::Atom, false))
    }

    /// A size with a name of its own, as from `--input-shape`. Equal names are equal sizes.
    pub fn named(&mut self, name: &str) -> Extent {
        self.intern(Form::Named(name.to_owned()), true)
    }

    /// The size of an input's axis that nobody named.
    pub fn of_input(&mut self, input: &str, axis: usize) -> Extent {
        self.intern(Form::InputAxis(input.to_owned(), axis), true)
    }

    pub fn name(&self, symbol: Symbol) -> Option<&str> {
        match &self.of(symbol).form {
            Form::Named(name) => Some(name),
            _ => self.shown_names.get(&symbol).map(String::as_str),
        }
    }

    pub fn given_names(&self) -> impl Iterator<Item = (Symbol, &str)> {
        (0..).zip(&self.facts).filter_map(|(at, facts)| match &facts.form {
            Form::Named(name) => Some((Symbol(at), name.as_str())),
            _ => None,
        })
    }

    /// Sets the names that reports and the file show. No arithmetic depends on them.
    pub fn show_as(&mut self, names: FxHashMap<Symbol, String>) {
        self.shown_names = names;
    }

    /// Hands a mark on to each symbol that is computed only from symbols with that mark.
    pub fn spread_to_computed<T: Clone + PartialEq>(&self, marks: &mut FxHashMap<Symbol, T>) {
        for (at, facts) in (0..).zip(&self.facts) {
            let operands = match &facts.form {
                Form::Offset(base, _) => vec![*base],
                Form::Product(_, factors) => factors.clone(),
                Form::Opaque(_, a, b) => [*a, *b].into_iter().flat_map(|extent| self.factors(extent).1).collect(),
                Form::Atom | Form::Named(_) | Form::InputAxis(..) => continue,
            };
            let Some(mark) = operands.first().and_then(|first| marks.get(first)) else { continue };
            if operands.iter().all(|operand| marks.get(operand) == Some(mark)) {
                marks.insert(Symbol(at), mark.clone());
            }
        }
    }

    pub fn is_size(&self, extent: Extent) -> bool {
        match extent {
            Extent::Known(size) => size >= 0,
            Extent::Unknown(symbol) => self.of(symbol).is_size,
        }
    }

    /// Notes that `extent` is the length of an axis of a tensor that every run makes.
    pub fn declare_size(&mut self, extent: Extent) {
        if let Extent::Unknown(symbol) = extent {
            self.facts[symbol.0 as usize].is_size = true;
        }
    }

    pub fn is_positive(&self, extent: Extent) -> bool {
        let (coefficient, factors) = self.factors(extent);
        coefficient > 0 && factors.iter().all(|&factor| self.of(factor).is_positive)
    }

    /// Notes that every run fails unless the size `extent` is at least 1.
    pub fn declare_positive(&mut self, extent: Extent) {
        for factor in self.factors(extent).1 {
            let facts = &mut self.facts[factor.0 as usize];
            facts.is_positive |= facts.is_size;
        }
    }

    pub fn declare_freed_batch(&mut self, extent: Extent) {
        if let Extent::Unknown(symbol) = extent {
            self.facts[symbol.0 as usize].is_freed_batch = true;
        }
    }

    pub fn is_freed_batch(&self, extent: Extent) -> bool {
        matches!(extent, Extent::Unknown(symbol) if self.of(symbol).is_freed_batch)
    }

    /// A function of two extents that nothing is known of, except that it is the same each time.
    pub fn opaque(&mut self, function: &'static str, a: Extent, b: Extent) -> Extent {
        let is_size = function != "-" && self.is_size(a) && self.is_size(b);
        self.intern(Form::Opaque(function, a, b), is_size)
    }

    /// The size that two unknown ones broadcast to.
    pub fn broadcast(&mut self, a: Extent, b: Extent) -> Extent {
        let covering = [[a, b], [b, a]].into_iter().find(|&[size, other]| self.broadcast_covers(size, other));
        covering.map_or_else(|| self.opaque("broadcast", a.min(b), a.max(b)), |[size, _]| size)
    }

    /// Whether broadcasting `size` with `other` is sure to give `size`.
    pub fn broadcast_covers(&self, size: Extent, other: Extent) -> bool {
        let parts = self.broadcast_parts(size);
        size == other || self.broadcast_parts(other).iter().all(|part| parts.contains(part) || part.known() == Some(1))
    }

    pub fn is_broadcast(&self, size: Extent) -> bool {
        self.broadcast_parts(size).len() > 1
    }

    /// Sizes that broadcast to this one.
    fn broadcast_parts(&self, size: Extent) -> Vec<Extent> {
        let mut parts = vec![size];
        let mut at = 0;
        while at < parts.len() && parts.len() < Self::MOST_FACTORS {
            if let Extent::Unknown(symbol) = parts[at]
                && let Form::Opaque("broadcast", a, b) = self.of(symbol).form
            {
                parts[at] = a;
                parts.push(b);
            } else {
                at += 1;
            }
        }
        parts
    }

    pub fn add(&mut self, a: Extent, b: Extent) -> Extent {
        match (a, b) {
            (Extent::Known(a), Extent::Known(b)) => Extent::Known(a.saturating_add(b)),
            (Extent::Unknown(symbol), Extent::Known(step)) | (Extent::Known(step), Extent::Unknown(symbol)) => {
                let (base, offset) = self.base_and_offset(symbol);
                let offset = offset.saturating_add(step);
                match offset {
                    0 => Extent::Unknown(base),
                    _ => self.intern(Form::Offset(base, offset), offset > 0 && self.of(base).is_size),
                }
            }
            _ => self.opaque("+", a.min(b), a.max(b)),
        }
    }

    pub fn sub(&mut self, a: Extent, b: Extent) -> Extent {
        match (a, b) {
            (_, Extent::Known(b)) => self.add(a, Extent::Known(b.saturating_neg())),
            (Extent::Unknown(a), Extent::Unknown(b)) if self.base_and_offset(a).0 == self.base_and_offset(b).0 => {
                Extent::Known(self.base_and_offset(a).1.saturating_sub(self.base_and_offset(b).1))
            }
            _ => self.opaque("-", a, b),
        }
    }

    pub fn max(&mut self, a: Extent, b: Extent) -> Extent {
        match (a, b) {
            (Extent::Known(a), Extent::Known(b)) => Extent::Known(a.max(b)),
            (size, Extent::Known(..=0)) | (Extent::Known(..=0), size) if self.is_size(size) => size,
            _ if a == b => a,
            _ => self.intern(Form::Opaque("max", a, b), self.is_size(a) || self.is_size(b)),
        }
    }

    fn base_and_offset(&self, symbol: Symbol) -> (Symbol, i64) {
        if let Form::Offset(base, offset) = self.of(symbol).form { (base, offset) } else { (symbol, 0) }
    }

    fn factors(&self, extent: Extent) -> (i64, Vec<Symbol>) {
        match extent {
            Extent::Known(size) => (size, Vec::new()),
            Extent::Unknown(symbol) => match &self.of(symbol).form {
                Form::Product(coefficient, factors) => (*coefficient, factors.clone()),
                _ => (1, vec![symbol]),
            },
        }
    }

    fn compose(&mut self, coefficient: i64, mut factors: Vec<Symbol>) -> Extent {
        match (coefficient, factors.as_slice()) {
            (0, _) | (_, []) => Extent::Known(coefficient),
            (1, [symbol]) => Extent::Unknown(*symbol),
            _ if factors.len() > Self::MOST_FACTORS => self.fresh_integer(),
            _ => {
                factors.sort();
                let is_size = coefficient > 0 && factors.iter().all(|&factor| self.of(factor).is_size);
                self.intern(Form::Product(coefficient, factors), is_size)
            }
        }
    }

    pub fn mul(&mut self, a: Extent, b: Extent) -> Extent {
        let (left, mut factors) = self.factors(a);
        let (right, more) = self.factors(b);
        factors.extend(more);
        self.compose(left.saturating_mul(right), factors)
    }

    pub fn product(&mut self, extents: &[Extent]) -> Extent {
        extents.iter().fold(Extent::Known(1), |product, &extent| self.mul(product, extent))
    }

    /// `a / b`, if it is certain to leave no remainder.
    pub fn exact_div(&mut self, a: Extent, b: Extent) -> Option<Extent> {
        let (numerator, mut factors) = self.factors(a);
        let (denominator, cancelled) = self.factors(b);
        for factor in cancelled {
            factors.remove(factors.iter().position(|&other| other == factor)?);
        }
        (numerator.checked_rem(denominator)? == 0).then(|| self.compose(numerator / denominator, factors))
    }

    /// Rounds toward zero.
    pub fn div(&mut self, a: Extent, b: Extent) -> Extent {
        match (a, b) {
            (Extent::Known(a), Extent::Known(b)) if a.checked_div(b).is_some() => Extent::Known(a / b),
            _ => self.exact_div(a, b).unwrap_or_else(|| self.opaque("/", a, b)),
        }
    }

    pub fn describe(&self, shape: &[Extent]) -> String {
        let one = |extent: &Extent| match *extent {
            Extent::Known(size) => size.to_string(),
            Extent::Unknown(symbol) => self.name(symbol).unwrap_or("?").to_owned(),
        };
        format!("[{}]", shape.iter().map(one).collect::<Vec<_>>().join(", "))
    }
}
