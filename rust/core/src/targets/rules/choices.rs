//! A `Where` that loses the sign of a zero.

use crate::analysis::zero_signs::ZeroSigns;
use crate::rewrite::prelude::*;

/// Chooses the magnitude and the sign apart, where the sign of a zero shows.
pub fn choose_sign_apart<'g>(choice: Where<'g>, signs: &ZeroSigns) -> Planned<'g> {
    require(signs.shows_in(choice.result()), "no sign of a zero shows")?;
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
            dividend: |g| chosen(g) / 3.0 => "no sign of a zero shows";
        }
    }
}
