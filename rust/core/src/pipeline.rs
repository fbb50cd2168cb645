//! The stages between parsing and writing, in their order. `convert` and `inspect` both run them.

use crate::graph::{Driver, Graph, RuleRecord};
use crate::model::Model;
use crate::options::Options;
use crate::pir::Program;
use crate::problem::Problems;
use crate::targets::{self, Target};
use crate::{legalize, lower, passes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Lower,
    Tidy,
    Fit,
}

/// `after` sees the model after each stage; after lowering, also one that is then refused.
pub fn run(
    g: &Graph,
    program: &Program,
    options: &Options,
    after: &mut dyn FnMut(Stage, &Model),
) -> Result<(Model, Vec<RuleRecord>), Problems> {
    let target = Target::named(options.target)?;
    let (mut model, problems) = lower::lower(g, program, options)?;
    after(Stage::Lower, &model);
    problems.into_result()?;

    let driver = &mut Driver::new(g, options.is_cancelled, options.explain);
    if options.optimize {
        passes::tidy(driver, &mut model.body)?;
    }
    after(Stage::Tidy, &model);

    let (body, fit) = (&mut model.body, &target.fit(options.opset, options.fp16));
    let has_changed = legalize::come_down(driver, body, &target.chosen(targets::EARLY), fit)?;
    if options.optimize {
        if has_changed {
            passes::tidy(driver, body)?;
        }
        driver.once(body, &target.chosen(targets::TUNING), fit)?;
    }
    if options.fp16 {
        passes::to_half_precision(g, driver, body, options.is_cancelled)?;
    }
    driver.once(body, &target.chosen(targets::WINDOWS), fit)?;
    legalize::into_opset(g, driver, body, &target.chosen(targets::LATE), fit)?;
    after(Stage::Fit, &model);

    let mut record = driver.record.take().unwrap_or_default();
    record.retain(|one| one.fired > 0 || !one.declined.is_empty());
    for one in &mut record {
        one.needed_for = target.rules.get(one.rule).map(|reason| format!("{}: {}", reason.seen, reason.why));
    }
    Ok((model, record))
}
