//! The machinery that every rewrite uses: rules, patterns, passes, and the driver that runs them.

mod driver;
mod pass;
pub mod pattern;
pub mod prelude;
pub mod rule;
mod rule_set;
#[cfg(test)]
mod test_files;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use driver::RuleRecord;
pub use pass::{Pass, PassManager};
pub use rule_set::RuleSet;
