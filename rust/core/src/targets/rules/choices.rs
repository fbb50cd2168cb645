//! A `Where` that loses the sign of a zero.

use crate::analysis::zero_signs::ZeroSigns;
use crate::rewrite::prelude::*;

/// Chooses the magnitude and the sign apart, where the sign of a zero shows.
pub fn choose_sign_apart<'g>(choice: Where<'g>, signs: &ZeroSigns) -> Planned<'g> {
    require(signs.shows_in(choice.result()), "no sign of a zero shows")?;
    let tests_for_zero = |test: Equal| test.a() == choice.otherwise() && test.b().as_float() == Some(0.0);
    let fills_zeros = choice.condition().made_by().is_some_and(tests_for_zero);
    let is_unsigned = choice.then().as_float().is_some_and(f64::is_sign_positive);
    require(!(fills_zeros && is_unsigned), "no -0.0 is chosen")?;
    plan(move || {
        let [then, otherwise] = [choice.then(), choice.otherwise()].map(Val::sign_factor);
        let magnitude = choice.rebuild(choice.args()).emit().apply(Abs);
        Ok(magnitude * choice.condition().select(then, otherwise))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Block, Graph};
    use crate::rewrite::testing::*;
    use crate::targets::ZERO_SIGNS;

    fn chosen(g: &Graph) -> Val<'_> {
        input(g, &[3]).less(0).select(input(g, &[3]), 2.0)
    }

    snapshots! {
        ZERO_SIGNS, |g: &Graph, body: &mut Block, _| ZeroSigns::find(g, body, |_| true);

        choose_sign_apart {
            divisor: |g| 1.0 / chosen(g);
            filled: |g| { let x = input(g, &[3]); 1.0 / x.equal(0).select(x.like(0), x) } => "no -0.0 is chosen";
            dividend: |g| chosen(g) / 3.0 => "no sign of a zero shows";
        }
    }
}
