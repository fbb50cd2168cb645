//! Complex numbers, held as real tensors whose last axis has the two parts.

use std::f64::consts::PI;

use crate::lower::op::Lowering;
use crate::lower::prelude::*;
use crate::lower::row::call;

pub const OPS: &[Row] = rows! {
    "complex" => |op| op.tensors().and_then(|[real, imaginary]| Parts { real, imaginary }.broadcast()),
        "complex values take arithmetic, abs, exp, products, sums, and the ops that make or move elements; a complex output or tensor array is refused";
    "as_complex" => as_complex;
    "as_real" => |op| op.operands().and_then(|[x]| pairs(x));
    "real" => |op| Ok(only(op)?.real);
    "imag" => |op| Ok(only(op)?.imaginary);
    "conj" => conj;
    "angle" => angle;
};

/// The lowering of an op that computes with complex numbers.
pub fn arithmetic(name: &str) -> Option<Lowering> {
    Some(match name {
        "abs" => |op| call(op, abs),
        "add" | "subtract" => |op| call(op, sum_or_difference),
        "multiply" => |op| call(op, |op| product(op, |a, b| Ok(a * b))),
        "matmul" | "bmm" | "mv" | "dot" | "kron" => {
            |op| call(op, |op| product(op, |a, b| real_result(op, vec![a.into(), b.into()])))
        }
        "divide" => |op| call(op, divide),
        "exp" => |op| call(op, exp),
        "scale" => |op| call(op, scale),
        "cast" => |op| call(op, cast),
        "square" => |op| call(op, square),
        "einsum" => einsum,
        _ => return None,
    })
}

pub fn is_complex(item: &Item) -> bool {
    if let Item::List(members) = item { members.iter().any(is_complex) } else { matches!(item, Item::Complex(_)) }
}

pub fn pairs<'g>(item: &Item<'g>) -> Result<Val<'g>> {
    if let Item::Complex(pairs) = item { Ok(*pairs) } else { Err(Problem::operand("an operand is not complex")) }
}

#[derive(Clone, Copy)]
pub struct Parts<'g> {
    pub real: Val<'g>,
    pub imaginary: Val<'g>,
}

impl<'g> Parts<'g> {
    /// Of a complex or a real tensor.
    pub fn of(item: &Item<'g>) -> Result<Self> {
        if let Item::Complex(pairs) = item {
            return Ok(Parts { real: pairs.pick(-1, 0), imaginary: pairs.pick(-1, 1) });
        }
        let real = item.tensor()?;
        Ok(Parts { real, imaginary: real.graph().fill(real.shape_tensor(), real.like(0.0)) })
    }

    fn cast(self, dtype: DType) -> Self {
        Parts { real: self.real.cast(dtype), imaginary: self.imaginary.cast(dtype) }
    }

    /// A number near the magnitude, by which the parts are divided so that their squares neither overflow nor vanish.
    fn unit(self) -> Val<'g> {
        let highest = self.real.dtype().highest();
        self.real.apply(Abs).max(self.imaginary.apply(Abs)).clip(4.0 / highest, highest)
    }

    fn over(self, unit: Val<'g>) -> Self {
        Parts { real: self.real / unit, imaginary: self.imaginary / unit }
    }

    fn squared_magnitude(self) -> Val<'g> {
        self.real * self.real + self.imaginary * self.imaginary
    }

    /// `exact` if the parts may be of any scale.
    fn guard(self, plain: Val<'g>, exact: Val<'g>) -> Val<'g> {
        (self.real + self.imaginary).guard(Hazards::RAW | Hazards::EXTREME, plain, || exact)
    }

    pub fn joined(self) -> Item<'g> {
        Item::Complex(self.real.graph().stack(&[self.real, self.imaginary], -1))
    }

    fn broadcast(self) -> Result<Item<'g>> {
        let Parts { real, imaginary } = self;
        Ok(Parts { real: real.expand(imaginary.shape_tensor()), imaginary: imaginary.expand(real.shape_tensor()) }
            .joined())
    }
}

fn only<'g>(op: &Op<'g>) -> Result<Parts<'g>> {
    op.operands().and_then(|[x]| Parts::of(x))
}

/// Two operands, of which one may be real, with the parts that the result has.
fn both<'g>(op: &Op<'g>) -> Result<[Parts<'g>; 2]> {
    let [a, b] = op.operands()?;
    let dtype = op.result_dtype(0)?;
    let dtype = dtype.complex_part().unwrap_or(dtype);
    Ok([Parts::of(a)?.cast(dtype), Parts::of(b)?.cast(dtype)])
}

/// What the op's own lowering makes of real operands.
pub fn real_result<'g>(op: &Op<'g>, operands: Vec<Item<'g>>) -> Result<Val<'g>> {
    op.lower_on(operands)?.first().unwrap_or(&Item::Absent).tensor()
}

fn as_complex<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x] = op.tensors()?;
    let mut shape = x.shape()?.to_vec();
    ensure!(x.extent(-1)?.known().is_none_or(|size| size == 2), shape, "the last axis must have a size of 2");
    shape[x.axis(-1)?] = crate::ir::Extent::Known(2);
    Ok(Item::Complex(x.assume_shape(shape)))
}

fn conj<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    Ok(match op.operands()? {
        [Item::Complex(pairs)] => Item::Complex(*pairs * op.g.vector(pairs.dtype(), &[1.0, -1.0])),
        [real] => real.tensor()?.into(),
    })
}

fn angle<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let Parts { real, imaginary } = only(op)?;
    if let [Item::Tensor(x)] = op.operands()? {
        return Ok(x.apply(IsNaN).select(*x, x.less(0.0).cast(x.dtype()) * PI));
    }
    // The sign of a zero chooses the side, and its reciprocal shows it.
    let is_negative = |x: Val<'g>| (x + 1.0 / x).less(0.0);
    let half_turn = (1.0 - is_negative(imaginary).cast(real.dtype()) * 2.0) * PI;
    let ratio =
        imaginary.apply(Abs).equal(real.apply(Abs)).select(imaginary.apply(Sign) * real.apply(Sign), imaginary / real);
    // A zero has the slope 0 beside any real part but NaN, and two infinities the slope 1.
    let slope = imaginary.equal(0.0).and(!real.apply(IsNaN)).select(imaginary, ratio);
    Ok(slope.apply(Atan) + is_negative(real).cast(real.dtype()) * half_turn)
}

fn abs<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let z = only(op)?;
    let unit = z.unit();
    let scaled = z.over(unit).squared_magnitude().apply(Sqrt) * unit;
    // One infinite part decides, also beside a NaN.
    let is_infinite = z.real.apply(IsInf).or(z.imaginary.apply(IsInf));
    Ok(z.guard(z.squared_magnitude().apply(Sqrt), is_infinite.select(scaled.like(f64::INFINITY), scaled)))
}

fn exp<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let Parts { real, imaginary } = only(op)?;
    let radius = real.apply(Exp);
    Ok(Parts { real: radius * imaginary.apply(Cos), imaginary: radius * imaginary.apply(Sin) }.joined())
}

fn sum_or_difference<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [a, b] = both(op)?;
    let node = if op.name() == "add" { Add } else { Sub };
    Ok(Parts { real: a.real.with(node, b.real), imaginary: a.imaginary.with(node, b.imaginary) }.joined())
}

fn product<'g>(op: &Op<'g>, times: impl Fn(Val<'g>, Val<'g>) -> Result<Val<'g>>) -> Result<Item<'g>> {
    let [a, b] = both(op)?;
    let real = times(a.real, b.real)? - times(a.imaginary, b.imaginary)?;
    Ok(Parts { real, imaginary: times(a.real, b.imaginary)? + times(a.imaginary, b.real)? }.joined())
}

fn square<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let Parts { real, imaginary } = only(op)?;
    Ok(Parts { real: real * real - imaginary * imaginary, imaginary: real * imaginary * 2.0 }.joined())
}

/// Paddle saves a longer product as several, each of one or two operands.
fn einsum<'g>(op: &Op<'g>) -> Result<Vec<Item<'g>>> {
    let [Item::List(operands)] = op.operands()? else { return Err(Problem::operand("the operand is not a list")) };
    let sum = |factors: &[Val<'g>]| real_result(op, vec![factors.to_vec().into()]);
    let result = match operands.iter().map(Parts::of).collect::<Result<Vec<_>>>()?[..] {
        [z] => Parts { real: sum(&[z.real])?, imaginary: sum(&[z.imaginary])? },
        [a, b] => Parts {
            real: sum(&[a.real, b.real])? - sum(&[a.imaginary, b.imaginary])?,
            imaginary: sum(&[a.real, b.imaginary])? + sum(&[a.imaginary, b.real])?,
        },
        _ => return Err(Problem::unsupported("a product of more than two complex operands is not converted")),
    };
    let caches = Item::List(operands.iter().map(|operand| Item::List([operand.clone()].into())).collect());
    Ok(vec![result.joined(), caches.clone(), caches])
}

fn divide<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let quotient = |a: Parts<'g>, b: Parts<'g>| {
        let real = a.real * b.real + a.imaginary * b.imaginary;
        let imaginary = a.imaginary * b.real - a.real * b.imaginary;
        Parts { real, imaginary }.over(b.squared_magnitude())
    };
    let [a, b] = both(op)?;
    let unit = b.unit();
    let plain = quotient(a, b);
    let exact = quotient(a, b.over(unit)).over(unit);
    Ok(Parts { real: b.guard(plain.real, exact.real), imaginary: b.guard(plain.imaginary, exact.imaginary) }.joined())
}

/// The bias is real, so the imaginary part is only scaled.
fn scale<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, factor] = op.operands()?;
    let Parts { real, imaginary } = Parts::of(x)?;
    let imaginary = imaginary * factor.scalar(imaginary.dtype())?;
    Ok(Parts { real: real_result(op, vec![real.into(), factor.clone()])?, imaginary }.joined())
}

fn cast<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let x = only(op)?;
    let dtype = op.attr::<DType>("dtype")?;
    Ok(dtype.complex_part().map_or_else(|| x.real.cast(dtype).into(), |part| x.cast(part).joined()))
}
