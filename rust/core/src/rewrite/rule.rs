//! The one shape that every rewrite has: a check that gives a plan, or its reason to decline.
//!
//! A check is a function from a view of a node to a [`Planned`]. It only reads, and the driver makes sure of that. Its
//! plan builds the replacement, or refuses the model.

use crate::ir::{Change, NodeRef};
use crate::problem::{Problem, Result};

/// No check looks more steps up the graph than this, so a change concerns only the nodes this near below it.
pub const REACH: usize = 256;

/// Why a rule leaves a node alone.
#[derive(Debug, PartialEq)]
pub struct Skip(pub &'static str);

pub type Checked<T> = Result<T, Skip>;

pub fn require(holds: bool, reason: &'static str) -> Checked<()> {
    if holds { Ok(()) } else { Err(Skip(reason)) }
}

pub type Planned<'g> = Checked<Box<dyn FnOnce() -> Result<Change<'g>> + 'g>>;

pub fn plan<'g, R: Into<Change<'g>>>(rewrite: impl FnOnce() -> Result<R> + 'g) -> Planned<'g> {
    Ok(Box::new(|| rewrite().map(R::into)))
}

/// The plan for a node that can neither stay nor be rewritten.
pub fn refuse<'g>(problem: Problem) -> Planned<'g> {
    Ok(Box::new(|| Err(problem)))
}

/// `C` is what the rules of one list may read, such as the runtime or an analysis.
pub struct Rule<C> {
    pub name: &'static str,
    /// `None` for an op that the rule does not look at.
    pub check: for<'g> fn(&NodeRef<'g>, &C) -> Option<Planned<'g>>,
}

impl<C> Clone for Rule<C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Rule<C> {}

/// Rows of `module::check,`. The check's first argument says which ops it looks at, and `for Add | Sub` narrows them.
/// `module::check(context)` also passes the list's context.
macro_rules! rules {
    ($($module:ident::$name:ident $(($context:ident))? $(for $ops:pat $(if $guard:expr)?)?,)+) => {
        &[$($crate::rewrite::rule::Rule {
            name: stringify!($name),
            check: |node, _context| {
                $(matches!(node.op, $ops $(if $guard)?).then_some(())?;)?
                $(let $context = _context;)?
                Some($module::$name(node.view()? $(, $context)?))
            },
        }),+]
    };
}
pub(crate) use rules;
