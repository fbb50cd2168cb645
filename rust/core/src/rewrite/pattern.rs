//! Patterns that read as formulas, such as `any("x") * any("x").apply(Sigmoid)`.
//!
//! A name binds a value, and a name that stands twice must bind the same one. The operands of a commutative op match in
//! either order.

use std::ops;

use crate::ir::ops::{COMMUTES, OpType, View};
use crate::ir::{NodeRef, Val};

#[derive(Clone)]
pub enum Pattern {
    /// Any value that meets a condition.
    Value(fn(Val) -> bool),
    /// A stored number, as far as float32 can tell.
    Number(f64),
    /// The result of an op. Its first operands match, and any further ones are left open.
    Node(OpType, Vec<Pattern>),
    Named(&'static str, Box<Pattern>),
    /// Any of these, tried in order.
    Either(Vec<Pattern>),
}

pub fn any(name: &'static str) -> Pattern {
    value(name, |_| true)
}

/// A constant or a weight.
pub fn stored(name: &'static str) -> Pattern {
    value(name, |val| val.is_stored())
}

pub fn value(name: &'static str, condition: fn(Val) -> bool) -> Pattern {
    Pattern::Value(condition).named(name)
}

/// The result of an op, whatever its operands.
pub fn result_of(op: OpType) -> Pattern {
    Pattern::Node(op, Vec::new())
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        Pattern::Number(number)
    }
}

/// The values that one match has bound.
#[derive(Clone, Default)]
pub struct Match<'g>(Vec<(&'static str, Val<'g>)>);

impl<'g> Match<'g> {
    /// `None` for a name in an alternative that was not taken.
    pub fn get(&self, name: &str) -> Option<Val<'g>> {
        self.0.iter().find(|(bound, _)| *bound == name).map(|&(_, val)| val)
    }

    /// The node that makes a named value.
    pub fn node<V: View<'g>>(&self, name: &str) -> Option<V> {
        self.get(name)?.made_by()
    }
}

impl<'g> ops::Index<&str> for Match<'g> {
    type Output = Val<'g>;

    fn index(&self, name: &str) -> &Val<'g> {
        let binding = self.0.iter().find(|(bound, _)| *bound == name);
        &binding.unwrap_or_else(|| panic!("the pattern binds no `{name}`")).1
    }
}

/// Gives the value that stands for another while matching, such as the one before an `Identity`.
pub type Resolve = for<'g> fn(Val<'g>) -> Val<'g>;

impl Pattern {
    pub fn named(self, name: &'static str) -> Pattern {
        Pattern::Named(name, Box::new(self))
    }

    pub fn apply(self, op: OpType) -> Pattern {
        Pattern::Node(op, vec![self])
    }

    pub fn with(self, op: OpType, second: impl Into<Pattern>) -> Pattern {
        Pattern::Node(op, vec![self, second.into()])
    }

    /// This pattern, with or without an `op` after it.
    pub fn maybe(self, op: OpType) -> Pattern {
        self.clone().apply(op).or(self)
    }

    pub fn or(self, other: Pattern) -> Pattern {
        Pattern::Either(vec![self, other])
    }

    /// The first way in which the node's result matches.
    pub fn find<'g>(&self, node: &NodeRef<'g>) -> Option<Match<'g>> {
        self.find_all(node.result(), |val| val).into_iter().next()
    }

    /// Every way in which a value matches, where each operand on the way is first resolved.
    pub fn find_all<'g>(&self, val: Val<'g>, resolve: Resolve) -> Vec<Match<'g>> {
        self.extend(Match::default(), val, resolve)
    }

    fn extend<'g>(&self, mut found: Match<'g>, val: Val<'g>, resolve: Resolve) -> Vec<Match<'g>> {
        match self {
            Pattern::Value(condition) => Vec::from_iter(condition(val).then_some(found)),
            Pattern::Number(number) => Vec::from_iter(is_number(val, *number).then_some(found)),
            Pattern::Named(name, pattern) => match found.get(name) {
                Some(bound) => Vec::from_iter((bound == val).then_some(found)),
                None => {
                    found.0.push((name, val));
                    pattern.extend(found, val, resolve)
                }
            },
            Pattern::Either(patterns) => {
                patterns.iter().flat_map(|pattern| pattern.extend(found.clone(), val, resolve)).collect()
            }
            Pattern::Node(op, patterns) => {
                let Some(node) = val.producer().filter(|node| node.op == *op) else { return Vec::new() };
                let mut operands = Vec::from_iter(node.operands().map(resolve));
                let mut matches = match_operands(found.clone(), patterns, &operands, resolve);
                if op.is(COMMUTES) && !patterns.is_empty() {
                    operands.reverse();
                    matches.extend(match_operands(found, patterns, &operands, resolve));
                }
                matches
            }
        }
    }
}

fn match_operands<'g>(
    found: Match<'g>,
    patterns: &[Pattern],
    operands: &[Val<'g>],
    resolve: Resolve,
) -> Vec<Match<'g>> {
    if operands.len() < patterns.len() {
        return Vec::new();
    }
    let mut matches = vec![found];
    for (pattern, &operand) in patterns.iter().zip(operands) {
        matches = matches.into_iter().flat_map(|found| pattern.extend(found, operand, resolve)).collect();
    }
    matches
}

fn is_number(val: Val, number: f64) -> bool {
    val.is_single() && val.read().is_some_and(|stored| stored.float_at(0) as f32 == number as f32)
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),+) => {$(
        impl<T: Into<Pattern>> ops::$name<T> for Pattern {
            type Output = Pattern;

            fn $method(self, other: T) -> Pattern {
                self.with(OpType::$name, other)
            }
        }
    )+};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Graph;
    use crate::ir::ops::*;
    use crate::rewrite::testing::image;

    fn matches(pattern: &Pattern, val: Val) -> bool {
        pattern.find(&val.producer().unwrap()).is_some()
    }

    #[test]
    fn only_a_commutative_op_matches_in_either_order() {
        let g = Graph::new(None, 0);
        let x = image(&g);
        assert!(matches(&(any("x") * 2.0), 2.0 * x));
        assert!(matches(&(any("x") / 2.0), x / 2.0));
        assert!(!matches(&(any("x") / 2.0), 2.0 / x));
        assert!(!matches(&(any("x") * 2.0), x * 3.0));
    }

    #[test]
    fn a_name_binds_one_value() {
        let g = Graph::new(None, 0);
        let x = image(&g);
        let silu = any("x") * any("x").apply(Sigmoid);
        assert!(matches(&silu, x.apply(Sigmoid) * x));
        assert!(!matches(&silu, image(&g).apply(Sigmoid) * x));
    }

    #[test]
    fn a_later_operand_can_undo_an_earlier_choice() {
        let g = Graph::new(None, 0);
        let [a, b] = [image(&g), image(&g)];
        let quotient = ((a + b) / b).producer().unwrap();
        let found = ((any("x") + any("y")) / any("x")).find(&quotient).unwrap();
        assert_eq!([found["x"], found["y"]], [b, a]);
    }

    #[test]
    fn an_optional_op_may_be_absent() {
        let g = Graph::new(None, 0);
        let x = image(&g).apply(Exp);
        let pattern = result_of(Exp).maybe(Neg).apply(Abs);
        assert!(matches(&pattern, x.apply(Abs)));
        assert!(matches(&pattern, (-x).apply(Abs)));
        assert!(!matches(&pattern, x.apply(Log).apply(Abs)));
    }
}
