//! What a model does to the product of queries and keys before its softmax, reduced to one scale and one bias.

use super::broadcasting::{at_rank, common_size, is_last_axis};
use crate::legalize::Runtime;
use crate::rewrite::pattern::{any, stored};
use crate::rewrite::prelude::*;

const MOST_STEPS: usize = 10;
/// A logit this far below 0 gets no share beside an ordinary one.
const MASKING: f64 = -1e4;
/// Adding an ordinary logit to a number this far below 0 does not change it.
const ABSORBING: f64 = -1e20;

/// Puts a number in place of the logits where `condition` is `when`.
#[derive(Clone, Copy)]
pub struct Fill<'g> {
    pub condition: Val<'g>,
    pub when: bool,
    pub number: f64,
    /// A tensor of that number, which may broadcast the logits.
    filler: Val<'g>,
}

enum Step<'g> {
    Scale(f64),
    Add(Val<'g>),
    Subtract(Val<'g>),
    Fill(Fill<'g>),
    Reshape(NodeRef<'g>),
    /// Raises `-inf` to a number that absorbs any logit.
    Floor(Val<'g>),
    /// Subtracts each row's largest logit, which a softmax does not notice.
    Stabilize,
}

pub struct Logits<'g> {
    pub product: MatMul<'g>,
    /// From the product on, each with the value that it reads.
    steps: Vec<(Step<'g>, Val<'g>)>,
}

/// The number that a tensor holds everywhere.
fn uniform(val: Val, depth: usize) -> Option<f64> {
    let Some(node) = val.producer() else { return val.is_single().then(|| Some(val.read()?.float_at(0)))? };
    let operand = |position| uniform(node.arg(position), depth.checked_sub(1)?);
    match node.op {
        ConstantOfShape => Some(node.view::<ConstantOfShape>()?.value()?.float_at(0)),
        Add => Some(operand(0)? + operand(1)?),
        Mul => Some(operand(0)? * operand(1)?),
        Cast if val.dtype().is_float() => operand(0),
        op if op.is(MOVES) => operand(0),
        _ => None,
    }
}

fn uniform_number(val: Val) -> Option<f64> {
    let same = |constant: std::sync::Arc<crate::ir::tensor::Tensor>| {
        constant.floats().next().filter(|&first| constant.floats().all(|element| element == first))
    };
    val.as_constant().map_or_else(|| uniform(val, 6), same)
}

impl<'g> Fill<'g> {
    /// With the value that it reads.
    pub fn find(x: Val<'g>) -> Option<(Self, Val<'g>)> {
        let Some(choice) = x.made_by::<Where>() else { return Fill::by_arithmetic(x) };
        let orders = [(true, choice.then(), choice.otherwise()), (false, choice.otherwise(), choice.then())];
        orders.into_iter().find_map(|(when, filler, kept)| {
            Some((Fill { condition: choice.condition(), when, number: uniform_number(filler)?, filler }, kept))
        })
    }

    fn by_arithmetic(x: Val<'g>) -> Option<(Self, Val<'g>)> {
        let formula = any("kept") * any("masked").apply(Not).apply(Cast) + any("masked").apply(Cast) * stored("filler");
        let found = formula.find(&x.producer()?)?;
        let filler = found["filler"];
        Some((Fill { condition: found["masked"], when: true, number: uniform_number(filler)?, filler }, found["kept"]))
    }

    /// 1 for each logit that it leaves, and else 0.
    fn keeps(self, dtype: DType) -> Result<Val<'g>> {
        let holds = at_rank(self.condition.cast(dtype), 1)?;
        Ok(if self.when { 1.0 - holds } else { holds })
    }

    /// 1 for each row in which it leaves a logit, and else 0.
    pub fn keeps_any(self, dtype: DType) -> Result<Val<'g>> {
        Ok(self.keeps(dtype)?.reduce(ReduceMax, &[-1], true))
    }
}

fn is_absorbing(floor: Val) -> bool {
    let choices = floor.made_by::<Where>().map_or(vec![floor], |choice| vec![choice.then(), choice.otherwise()]);
    floor.is_single() && choices.iter().all(|choice| choice.as_float().is_some_and(|number| number <= ABSORBING))
}

fn stabilized(difference: Sub) -> Option<Val> {
    let largest = difference.b().made_by::<ReduceMax>()?;
    let x = difference.a();
    (largest.x() == x && largest.keepdims() && is_last_axis(x, largest.axes().as_int()?)).then_some(x)
}

/// The ways to read a value as a step on another.
fn last_steps(x: Val) -> Vec<(Step, Val)> {
    let Some(node) = x.producer() else { return Vec::new() };
    if let Some((fill, kept)) = Fill::find(x) {
        return vec![(Step::Fill(fill), kept)];
    }
    if let Some(unstable) = node.view().and_then(stabilized) {
        return vec![(Step::Stabilize, unstable)];
    }
    match node.op {
        Add => node.each_order().map(|[logits, term]| (Step::Add(term), logits)).collect(),
        Max if node.inputs.len() == 2 && is_absorbing(node.arg(1)) => vec![(Step::Floor(node.arg(1)), node.x())],
        Sub => vec![(Step::Subtract(node.arg(1)), node.x())],
        Mul | Div => Vec::from_iter(scaled(x).map(|(logits, factor)| (Step::Scale(factor), logits))),
        op if op.is(RESHAPES) => vec![(Step::Reshape(node.clone()), node.x())],
        _ => Vec::new(),
    }
}

/// A value as another times a positive number.
pub fn scaled(x: Val) -> Option<(Val, f64)> {
    let node = x.producer().filter(|node| matches!(node.op, Mul | Div))?;
    node.each_order().find_map(|[unscaled, number]| {
        let number = number.is_single().then(|| number.read())??.float_at(0);
        let factor = if node.op == Div { 1.0 / number } else { number };
        (factor > 0.0 && factor.is_finite() && unscaled.ty() == x.ty()).then_some((unscaled, factor))
    })
}

/// Whether a term comes from a layer, and so is of the size of a logit, and no mask.
fn is_learned(term: Val) -> bool {
    let is_layer = |val: Val| val.producer().is_some_and(|node| node.op.is(WEIGHTED) || node.op == Einsum);
    let is_linear = |op: OpType| op.is(MOVES) || matches!(op, Pad | Mul | Div);
    term.ancestors(is_linear).take(REACH / 2).any(|val| is_layer(val) && !val.is_made_by(Gather))
}

impl<'g> Logits<'g> {
    pub fn find(x: Val<'g>) -> Option<Self> {
        Logits::within(x, MOST_STEPS)
    }

    fn within(x: Val<'g>, steps: usize) -> Option<Self> {
        x.rank().ok()?;
        if let Some(product) = x.made_by::<MatMul>() {
            let is_stack = |factor: Val| (2..=4).contains(&factor.rank().unwrap_or(0));
            let is_product = product.operands().all(is_stack) && !product.b().is_stored();
            return is_product.then_some(Logits { product, steps: Vec::new() });
        }
        let steps = steps.checked_sub(1)?;
        last_steps(x).into_iter().find_map(|(step, earlier)| {
            let mut logits = Logits::within(earlier, steps)?;
            logits.steps.push((step, earlier));
            Some(logits)
        })
    }

    pub fn is_reshaped(&self) -> bool {
        self.steps.iter().any(|(step, _)| matches!(step, Step::Reshape(_)))
    }

    pub fn has_other_users(&self) -> bool {
        self.steps.iter().any(|(step, read)| read.uses() > if matches!(step, Step::Stabilize) { 2 } else { 1 })
    }

    /// Each with its number as the softmax sees it.
    pub fn fills(&self) -> Vec<Fill<'g>> {
        let mut fills = Vec::<Fill>::new();
        for (step, _) in &self.steps {
            match step {
                Step::Fill(fill) => fills.push(*fill),
                Step::Scale(factor) => fills.iter_mut().for_each(|fill| fill.number *= factor),
                _ => {}
            }
        }
        fills
    }

    /// Whether a bias can stand for the fills. It leaves the filled logits in the sum, which shows only where they get
    /// a share: in a row that is filled whole, or whose other logits a second mask lowers as far.
    pub fn has_only_masking_fills(&self) -> bool {
        let may_mask = |(step, _): &(Step, Val)| match step {
            Step::Add(term) | Step::Subtract(term) => !is_learned(*term) && uniform_number(*term) != Some(0.0),
            Step::Reshape(_) => true,
            _ => false,
        };
        let is_order_dependent = |(step, _): &(Step, Val)| matches!(step, Step::Stabilize | Step::Reshape(_));
        let mut later = self.steps.iter().skip_while(|(step, _)| !matches!(step, Step::Stabilize));
        if later.clone().any(|(step, _)| matches!(step, Step::Fill(_) | Step::Floor(_)))
            || (self.is_reshaped() && later.any(is_order_dependent))
        {
            return false;
        }
        let highest = if self.steps.iter().any(may_mask) { ABSORBING } else { MASKING };
        self.fills().iter().all(|fill| fill.number <= highest)
    }

    /// 0 for each row that is filled whole, if the bias does not absorb the logits there. A query of zeros then does.
    pub fn unfilled_rows(&self) -> Result<Option<Val<'g>>> {
        let fills = self.fills();
        if fills.iter().all(|fill| fill.number <= ABSORBING) {
            return Ok(None);
        }
        let keeps = fills.iter().map(|fill| fill.keeps(self.product.a().dtype())).collect::<Result<Vec<_>>>()?;
        Ok(keeps.into_iter().reduce(|a, b| a * b).map(|kept| kept.reduce(ReduceMax, &[-1], true)))
    }

    pub fn scale(&self) -> f64 {
        self.steps.iter().map(|(step, _)| if let Step::Scale(factor) = step { *factor } else { 1.0 }).product()
    }

    /// What the steps make of a product of zeros.
    pub fn bias(&self) -> Result<Option<Val<'g>>> {
        let g = self.product.g;
        let zero = self.product.a().like(0.0);
        let mut bias = None;
        if self.is_reshaped() {
            bias = Some(g.fill(g.sizes(&self.dims_beside(&[])?), zero));
        }
        for (step, _) in &self.steps {
            bias = match step {
                Step::Scale(factor) => bias.map(|bias| bias * *factor),
                Step::Add(term) => Some(bias.map_or(*term, |bias| bias + *term)),
                Step::Subtract(term) => Some(bias.map_or_else(|| -*term, |bias| bias - *term)),
                Step::Fill(fill) => {
                    let kept = bias.unwrap_or(zero);
                    let [then, otherwise] = if fill.when { [fill.filler, kept] } else { [kept, fill.filler] };
                    Some(fill.condition.select(then, otherwise))
                }
                Step::Reshape(node) => bias.map(|bias| node.rebuild_on(bias).typed([node.result().ty()]).emit()),
                Step::Floor(floor) => bias.map(|bias| bias.max(*floor)),
                Step::Stabilize => bias,
            };
        }
        Ok(bias)
    }

    /// The sizes of the product, once it is broadcast with these terms.
    fn dims_beside(&self, terms: &[Val<'g>]) -> Result<Vec<Dim<'g>>> {
        let all = Vec::from_iter(self.product.operands().chain(terms.iter().copied()));
        let rank = all.iter().filter_map(|val| val.rank().ok()).max().unwrap_or_default() as i64;
        let size = |axis: i64| {
            let inner_factor = [(-1, 0), (-2, 1)].into_iter().find(|&(at, _)| at == axis).map(|(_, factor)| factor);
            let has_axis = |&(position, val): &(usize, &Val)| Some(position) != inner_factor && val.axis(axis).is_ok();
            common_size(&Vec::from_iter(all.iter().enumerate().filter(has_axis).map(|(_, val)| *val)), axis)
        };
        (-rank..0).map(size).collect()
    }
}

/// Reads the sizes of the logits from their factors and terms.
pub fn measure_factors<'g>(shape: Shape<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.has_transformer_ops(), "the opset has no Attention")?;
    let x = shape.x().made_by::<Softmax>().map_or(shape.x(), |softmax| softmax.x());
    let logits = Logits::find(x).filter(|logits| !logits.is_reshaped()).ok_or(Skip("these are no logits"))?;
    plan(move || {
        let terms = logits.steps.iter().flat_map(|(step, _)| match step {
            Step::Add(term) | Step::Subtract(term) | Step::Floor(term) => vec![*term],
            Step::Fill(fill) => vec![fill.condition, fill.filler],
            _ => Vec::new(),
        });
        Ok(shape.g.sizes(&logits.dims_beside(&Vec::from_iter(terms))?))
    })
}
