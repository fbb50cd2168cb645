//! The derivatives of the ops on two operands, which broadcast.

use super::elementwise::one_if;
use super::moves::Role::{Constant, Gradient, Input, Output};
use super::moves::{by_forward, forward};
use super::orders::at_order;
use super::reverse::{power_slope, pull_back, sum_to, zeros_like};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "add_grad" => |op| by_formula(op, &op.operands, |x, y| Ok(x + y));
    "add_double_grad" => |op| sum_second_order(op, 1.0);
    "add_triple_grad" => sum_third_order;
    "subtract_grad" => |op| by_formula(op, &op.operands, |x, y| Ok(x - y));
    "subtract_double_grad" => |op| sum_second_order(op, -1.0);
    "multiply_grad" => multiply;
    "multiply_double_grad" => multiply;
    "multiply_triple_grad" => multiply;
    "divide_grad" => divide;
    "divide_double_grad" => divide_second_order;
    "elementwise_pow_grad" => |op| by_slopes(op, power);
    "remainder_grad" => |op| by_slopes(op, |x, y| [x.like(1.0), -(x / y).apply(Floor)]);
    "atan2_grad" => |op| by_slopes(op, |x, y| [y, -x].map(|side| side / (x * x + y * y)));
    "maximum_grad" => |op| by_slopes(op, |x, y| [share_of_maximum(x, y), share_of_maximum(y, x)]);
    "minimum_grad" => |op| by_slopes(op, |x, y| [share_of_maximum(y, x), share_of_maximum(x, y)]);
    "fmax_grad" => |op| by_slopes(op, |x, y| either(x.at_least(y).or(y.apply(IsNaN)), x));
    "fmin_grad" => |op| by_slopes(op, |x, y| either(x.at_most(y).or(y.apply(IsNaN)), x));
    "lerp_grad" => |op| by_forward(op, &[Input, Input, Constant, Output, Gradient]);
    "where_grad" => |op| by_forward(op, &[Constant, Input, Input, Gradient]);
    "masked_fill_grad" => |op| by_forward(op, &[Input, Constant, Input, Gradient]);
    "prelu_grad" => prelu;
    "dropout_grad" => dropout;

    "matmul_grad" => product;
    "matmul_double_grad" => product;
    "matmul_triple_grad" => product;
    "bmm_grad" => product;
    "mv_grad" => product;
    "dot_grad" => product;
    "cross_grad" => product;
    "addmm_grad" => add_product;
    "linear_v2_grad" => |op| by_forward(op, &[Input, Input, Input, Gradient]);
    "einsum_grad" => einsum, "no term repeats a letter";
};

/// The older format may name the axis from which the operand of lower rank lines up.
fn check_axis(op: &Op) -> Result<()> {
    let ranks = op.operands.iter().filter_map(|operand| operand.tensor().and_then(Val::rank).ok());
    let difference = ranks.clone().max().unwrap_or(0) - ranks.min().unwrap_or(0);
    let is_usual = op.optional_attr::<i64>("axis")?.is_none_or(|axis| axis == -1 || axis == difference as i64);
    ensure!(is_usual, unsupported, "the operands must line up at their last axes");
    Ok(())
}

type Formula<'f, 'g> = &'f dyn Fn(Val<'g>, Val<'g>) -> Result<Val<'g>>;

fn of_two_inputs<'g>(op: &Op<'g>, operands: &[Item<'g>], formula: Formula<'_, 'g>) -> Result<Vec<Item<'g>>> {
    at_order(op, 2, operands, &|inputs, gradient| {
        pull_back(op.g, &[Some(inputs[0]), Some(inputs[1])], &[Some(gradient)], |inputs| {
            let promoted: Vec<_> = inputs.iter().flatten().map(|input| input.cast(gradient.dtype())).collect();
            Ok(vec![Some(formula(promoted[0], promoted[1])?)])
        })
    })
}

fn by_formula<'g>(
    op: &Op<'g>,
    operands: &[Item<'g>],
    formula: impl Fn(Val<'g>, Val<'g>) -> Result<Val<'g>>,
) -> Result<Vec<Item<'g>>> {
    check_axis(op)?;
    of_two_inputs(op, operands, &formula)
}

fn multiply<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    by_formula(op, &op.operands, |x, y| Ok(x * y))
}

fn divide<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [x, y, _, gradient] = op.operands()?;
    by_formula(op, &[x.clone(), y.clone(), gradient.clone()], |x, y| Ok(x / y))
}

fn product<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    of_two_inputs(op, &op.operands, &|x, y| forward(op, vec![x.into(), y.into()])?.tensor())
}

/// Paddle keeps too little of a sum's operands for the general way. A sum is linear, so it is its own second order.
fn sum_second_order<'g>(op: &Op<'g>, sign: f64) -> Result<Val<'g>> {
    check_axis(op)?;
    let [_, gradient, x_seed, y_seed] = op.operands()?;
    let gradient = gradient.tensor()?;
    let terms = x_seed.optional()?.into_iter().chain(y_seed.optional()?.map(|seed| seed * sign));
    let Some(sum) = terms.reduce(|sum, term| sum + term) else { return Ok(zeros_like(gradient)) };
    expanded(sum, &gradient.dims()?)
}

fn sum_third_order<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    check_axis(op)?;
    let [x_seed, y_seed, gradient] = op.operands()?;
    let share = |seed: &Item<'g>| seed.optional()?.map(|seed| sum_to(gradient.tensor()?, seed)).transpose();
    Ok(vec![share(x_seed)?.into(), share(y_seed)?.into()])
}

/// Here the quotient counts as an operand, and takes the dividend's place.
fn divide_second_order<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    check_axis(op)?;
    let [y, quotient, gradient, first, x_seed, y_seed] = op.operands()?;
    // The older format keeps the dividend's gradient instead.
    let gradient = gradient.tensor().or_else(|_| Result::<_>::Ok(first.tensor()? * y.tensor()?))?;
    let inputs = [y.tensor()?, quotient.tensor()?, gradient];
    let ones = op.g.fill(gradient.shape_tensor(), gradient.like(1.0));
    let gradients = pull_back(op.g, &inputs.map(Some), &[Some(ones)], |inputs| {
        let &[Some(y), Some(quotient), Some(gradient)] = inputs else { return Ok(Vec::new()) };
        let terms = x_seed.optional()?.into_iter().chain(y_seed.optional()?.map(|seed| -(seed * quotient)));
        Ok(vec![terms.reduce(|sum, term| sum + term).map(|sum| sum * gradient / y)])
    })?;
    let or_zeros = |(gradient, input): (Option<Val<'g>>, Val<'g>)| gradient.unwrap_or_else(|| zeros_like(input)).into();
    Ok(gradients.into_iter().zip(inputs).map(or_zeros).collect())
}

/// For an op with a kink, whose two slopes are written out.
fn by_slopes<'g>(op: &Op<'g>, slopes: impl Fn(Val<'g>, Val<'g>) -> [Val<'g>; 2]) -> Result<[Val<'g>; 2]> {
    check_axis(op)?;
    let [x, y, gradient] = op.tensors()?;
    let [along_x, along_y] = slopes(x.cast(gradient.dtype()), y.cast(gradient.dtype()));
    Ok([sum_to(gradient * along_x, x)?.cast(x.dtype()), sum_to(gradient * along_y, y)?.cast(y.dtype())])
}

fn power<'g>(base: Val<'g>, exponent: Val<'g>) -> [Val<'g>; 2] {
    let is_flat = base.equal(0.0).and(exponent.at_least(0.0));
    [power_slope(base, exponent), is_flat.select(base.like(0.0), base.apply(Log) * base.with(Pow, exponent))]
}

/// Equal operands get a half each.
fn share_of_maximum<'g>(x: Val<'g>, other: Val<'g>) -> Val<'g> {
    (one_if(x.greater(other), x) + one_if(x.at_least(other), x)) * 0.5
}

fn either<'g>(is_first: Val<'g>, like: Val<'g>) -> [Val<'g>; 2] {
    [one_if(is_first, like), one_if(!is_first, like)]
}

fn prelu<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    of_two_inputs(op, &op.operands, &|x, slope| {
        // The ordinary lowering lines the slope up with its axis.
        let node = forward(op, vec![x.into(), slope.into()])?.tensor()?.made_by::<PRelu>();
        let slope =
            node.ok_or_else(|| Problem::unsupported("the derivative of this use of the op is not converted"))?.slope();
        Ok(x.greater(0.0).select(x, x * slope))
    })
}

fn dropout<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [_, gradient, probability] = op.operands()?;
    let gradient = gradient.tensor()?;
    ensure!(op.attr("is_test")?, unsupported, "the derivative of a dropout that is training is not converted");
    let is_scaled = op.choice("mode", &[("upscale_in_train", false), ("downgrade_in_infer", true)])?;
    Ok(if is_scaled { gradient * (1.0 - probability.scalar(gradient.dtype())?) } else { gradient })
}

fn add_product<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [term, x, y, gradient] = op.operands()?;
    let alpha: f64 = op.attr("alpha")?;
    let share = sum_to(gradient.tensor()?, term.tensor()?)? * op.attr::<f64>("beta")?;
    let factors = of_two_inputs(op, &[x.clone(), y.clone(), gradient.clone()], &|x, y| Ok(x.matmul(y) * alpha))?;
    Ok([vec![share.into()], factors].concat())
}

/// The forward op hands each operand on in a list of its own.
fn einsum<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [Item::List(kept), _, gradient] = op.operands()? else { return Err(Problem::operand("expected a list")) };
    let operands = kept.iter().map(|item| Ok(item.list()?.first().copied())).collect::<Result<Vec<_>>>()?;
    let gradients = pull_back(op.g, &operands, &[Some(gradient.tensor()?)], |operands| {
        Ok(vec![forward(op, vec![Vec::from_iter(operands.iter().flatten().copied()).into()])?.optional()?])
    })?;
    Ok(Item::List(gradients.into_iter().map(Item::from).collect()))
}
