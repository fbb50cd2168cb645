//! Products of vectors and matrices.

use super::operands::float_or;
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "matmul" => matmul;
    "legacy_matmul" => |op| Ok(matmul(op)? * op.attr::<f64>("alpha")?);
    "matmul_with_flatten" => matmul_with_flatten;
    "linear_v2" => linear;
    "fused_gemm_epilogue" => fused_linear, "never compared with its kernel, which needs a GPU";
    "bmm" => |op| op.tensors().map(|[x, y]| x.matmul(y));
    "mv" => |op| op.tensors().map(|[x, y]| x.matmul(y));
    "dot" => |op| op.tensors().and_then(|[x, y]| Ok((x * y).reduce(ReduceSum, &[x.axis(-1)? as i64], false)));
    "addmm" => add_product;
    "baddbmm" => add_product;
    "multi_dot" => multi_dot;
    "bilinear" => bilinear;
    "cross" => cross, "without an axis, the sizes up to the first 3 must be known";
};

/// A vector has no transpose.
pub fn transposed_if(x: Val, wanted: bool) -> Result<Val> {
    if wanted && x.rank()? > 1 { x.swap_axes(-1, -2) } else { Ok(x) }
}

fn matmul<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?;
    // Paddle chooses the kernel by its last operand, whatever type it records.
    let dtype = y.dtype();
    // It multiplies integers in float32.
    let [x, y] = [x.cast(dtype), y].map(|factor| float_or(factor, DType::F32));
    Ok(transposed_if(x, op.attr("transpose_x")?)?.matmul(transposed_if(y, op.attr("transpose_y")?)?).cast(dtype))
}

/// Paddle 2's `mul`: each operand is a matrix whose rows are its first few axes.
fn matmul_with_flatten<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y] = op.tensors()?;
    let x_cut = x.axis(op.attr("x_num_col_dims")?)?;
    let y_cut = y.axis(op.attr("y_num_col_dims")?)?;
    let x_dims = x.dims()?;
    let y_dims = y.dims()?;
    let (rows, _) = x_dims.split_at(x_cut);
    let (inner, columns) = y_dims.split_at(y_cut);
    let left = reshaped_before_dequantizing(x, &[rows, &[Dim::product(inner)]].concat())?;
    let right = y.reshape_to(&[Dim::product(inner), Dim::product(columns)]);
    Ok(left.matmul(right).reshape_to(&[rows, columns].concat()))
}

/// A product counts as quantised only if its factor comes straight from a `DequantizeLinear`, so its input is reshaped instead.
fn reshaped_before_dequantizing<'g>(x: Val<'g>, dims: &[Dim<'g>]) -> Result<Val<'g>> {
    if let Some(quantizer) = x.producer().filter(|node| node.op == FakeQuant && x.rank().ok() != Some(dims.len())) {
        return Ok(quantizer.rebuild_on(quantizer.x().reshape_to(dims)).emit());
    }
    let operands = x.producer().filter(|_| x.is_made_by(DequantizeLinear)).map(|node| node.args()).unwrap_or_default();
    Ok(match operands[..] {
        [Some(quantized), Some(scale), zero_point] if scale.rank()? == 0 && x.rank()? != dims.len() => {
            x.graph().node(DequantizeLinear, [Some(quantized.reshape_to(dims)), Some(scale), zero_point]).emit()
        }
        _ => x.reshape_to(dims),
    })
}

fn linear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weight, bias] = op.tensors()?;
    let is_transposed = op.optional_attr("transpose_weight")? == Some(true);
    Ok(x.matmul(transposed_if(weight, is_transposed)?) + bias)
}

fn fused_linear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, weight, bias] = op.tensors()?;
    ensure!(!op.attr("trans_x")? || x.rank()? == 2, unsupported, "a transposed operand has more than two axes");
    let y = transposed_if(x, op.attr("trans_x")?)?.matmul(transposed_if(weight, op.attr("trans_y")?)?) + bias;
    Ok(match op.choice("activation", &[("none", Identity), ("relu", Relu), ("gelu", Gelu)])? {
        // cuBLAS has only this form.
        Gelu => op.g.node(Gelu, [y]).approximate(Approximation::Tanh).emit(),
        other => y.apply(other),
    })
}

fn add_product<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [term, x, y] = op.tensors()?;
    let alpha = op.attr::<f64>("alpha")?;
    let beta = op.attr::<f64>("beta")?;
    Ok(match x.rank()? {
        // BLAS does not read what a 0 scales, so a NaN in it is dropped.
        _ if alpha == 0.0 => {
            let scaled = if beta == 0.0 { x.like(0) } else { term * beta };
            scaled.expand(x.matmul(y).shape_tensor())
        }
        _ if beta == 0.0 => x.matmul(y) * alpha,
        2 => op.g.node(Gemm, [x, y, term]).alpha(alpha).beta(beta).emit(),
        _ => x.matmul(y) * alpha + term * beta,
    })
}

fn multi_dot<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [factors] = op.operands()?;
    factors.list()?.into_iter().reduce(Val::matmul).ok_or_else(|| Problem::operand("there is nothing to multiply"))
}

/// `x W[k] y` for each sample and each matrix `k` of the weight.
fn bilinear<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, y, weight, bias] = op.operands()?;
    let forms = (x.tensor()?.matmul(weight.tensor()?) * y.tensor()?).reduce(ReduceSum, &[2], false).transpose(&[1, 0]);
    Ok(bias.optional()?.map_or(forms, |bias| forms + bias))
}

fn cross<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    const NO_AXIS: i64 = 9;
    let [x, y] = op.tensors()?;
    let mut axis = op.attr("axis")?;
    if axis == NO_AXIS {
        axis = x.shape()?.iter().take_while(|size| size.known().is_some_and(|size| size != 3)).count() as i64;
        ensure!(x.extent(axis)? == Extent::Known(3), unsupported, "the first axis of size 3 is not known");
    }
    let next = op.g.ints(&[1, 2, 0]);
    let previous = op.g.ints(&[2, 0, 1]);
    Ok(x.gather(axis, next) * y.gather(axis, previous) - x.gather(axis, previous) * y.gather(axis, next))
}
