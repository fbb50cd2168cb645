//! Folds the normalising of raw pixels into the first convolution, step by step from the last.

use crate::analysis::filters::{by_input_channel, is_unpadded};
use crate::rewrite::prelude::*;

/// The last step of the normalising, and the change of layout after it, if there is one.
struct Step<'g> {
    node: NodeRef<'g>,
    transpose: Option<Transpose<'g>>,
}

impl<'g> Step<'g> {
    fn behind(x: Val<'g>) -> Checked<Self> {
        let transpose = x.made_by::<Transpose>();
        let is_step =
            |node: &NodeRef| matches!(node.op, Sub | Gather | Div) && node.operands().skip(1).all(is_constant);
        let node = transpose.as_ref().map_or(x, |transpose| transpose.x()).producer().filter(is_step);
        let node = node.ok_or(Skip("the input is not normalised"))?;
        let source = (0..3).fold(node.x(), |x, _| match x.producer() {
            Some(earlier) if earlier.op == Cast || is_step(&earlier) => earlier.x(),
            _ => x,
        });
        let is_first = source.producer().is_none();
        require(is_first && node.x().ty() == node.result().ty(), "the step is not one on an input's pixels")?;
        Ok(Step { node, transpose })
    }

    fn bypassed(&self) -> Val<'g> {
        self.transpose.as_ref().map_or(self.node.x(), |transpose| transpose.rebuild_on(self.node.x()).emit())
    }
}

fn is_constant(val: Val) -> bool {
    val.as_constant().is_some()
}

/// Folds the last step of the normalising into the filter and the bias.
pub fn fold_pixels(conv: Convolution) -> Planned {
    let step = Step::behind(conv.x())?;
    let filter = conv.weight();
    let operand = step.node.operands().last().unwrap_or(conv.x());
    let is_small = filter.as_weight().is_some_and(|weight| weight.is_small() && weight.dtype() == DType::F32);
    require(is_small && conv.bias().is_none_or(Val::is_stored), "the filter cannot be changed")?;
    require(step.node.op != Gather || conv.group() == 1, "the channels would change groups")?;
    let axis = step.transpose.as_ref().map_or(1, |transpose| transpose.perm()[1]);
    let shape = operand.fixed_shape().unwrap_or_default();
    let rank = filter.rank().unwrap_or(0) as i64;
    let is_per_channel = match step.node.view::<Gather>() {
        Some(gather) => gather.axis() == axis && operand.as_ints().as_deref() == Some(&[2, 1, 0]),
        None => shape.iter().rev().zip((0..rank).rev()).all(|(&size, at)| size == 1 || at == axis),
    };
    require(is_per_channel, "the step is not one for each channel")?;
    require(step.node.op != Sub || is_unpadded(&conv), "the padding would lose the mean too")?;
    plan(move || {
        let (filter, bias) = match step.node.op {
            Div => (by_input_channel(&conv, operand, |filter, each| filter / each)?, conv.bias()),
            // A reversal is its own inverse.
            Gather => (filter.gather(1, operand), conv.bias()),
            _ => {
                let shift = by_input_channel(&conv, operand, |filter, each| filter * each)?.reduce(
                    ReduceSum,
                    &Vec::from_iter(1..rank),
                    false,
                );
                (filter, Some(conv.bias().map_or_else(|| -shift, |bias| bias - shift)))
            }
        };
        Ok(conv.rebuild([Some(step.bypassed()), Some(filter), bias]).typed([conv.result().ty()]).emit())
    })
}

/// Takes a shape from before a folded step, or that step would still run, only to be measured.
pub fn measure_raw_pixels(shape: NodeRef) -> Planned {
    let step = Step::behind(shape.x())?;
    plan(move || Ok(shape.rebuild_on(step.bypassed()).emit()))
}
