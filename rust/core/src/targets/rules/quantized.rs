//! Keeps a runtime's optimiser from changing the answer of a quantised model, or from breaking it.

use crate::legalize::Runtime;
use crate::precision::Precision;
use crate::rewrite::prelude::*;

const MOST_STEPS: usize = 32;

/// Stores a quantised weight as floats, unless the other factor is quantised too.
pub fn dequantize_lone_weight<'g>(product: NodeRef<'g>) -> Planned<'g> {
    let mut factors = product.args();
    let above = |factor: Option<Val<'g>>, passes: fn(OpType) -> bool| {
        Vec::from_iter(
            factor.into_iter().flat_map(|val| val.ancestors(passes)).take(MOST_STEPS).map_while(Val::producer),
        )
    };
    let first = above(factors[0], |op| op == Transpose);
    let mut second = above(factors[1], |op| op.is(MOVES));
    let weight = second.pop().and_then(|top| top.view::<DequantizeLinear>()).filter(|weight| weight.x().is_stored());
    let weight = weight.ok_or(Skip("the second factor is not a quantised weight"))?;
    require(first.last().is_none_or(|top| top.op != DequantizeLinear), "both factors are quantised")?;
    require(second.iter().all(|step| step.outputs.len() == 1), "the weight is split")?;
    plan(move || {
        let quantized = weight.x().cast(weight.result().dtype());
        let scale = weight.scale();
        let floats = quantized * weight.axis().map_or(Ok(scale), |axis| scale.along_axis_of(quantized, axis))?;
        factors[1] = Some(second.iter().rev().fold(floats, |x, step| step.rebuild_on(x).emit()));
        Ok(product.rebuild(factors).emit())
    })
}

/// Moves int8 values to uint8, with a zero point of 128.
pub fn int8_to_uint8<'g>(dequantize: DequantizeLinear<'g>, runtime: &Runtime) -> Planned<'g> {
    const MIDDLE: f64 = 128.0;
    let g = dequantize.g;
    let quantized = dequantize.x();
    let scale = dequantize.scale();
    require(quantized.dtype() == DType::I8, "the values are unsigned")?;
    require(!(runtime.precision == Precision::Int8 && quantized.is_stored()), "the weights are too small to saturate")?;
    plan(move || {
        let zero_point = |scale: Val<'g>| g.fill(scale.shape_tensor(), g.scalar(DType::U8, MIDDLE));
        let unsigned = match quantized.made_by::<QuantizeLinear>() {
            Some(quantize) => quantize.rebuild([quantize.x(), quantize.scale(), zero_point(quantize.scale())]).emit(),
            None => (quantized.cast(DType::F32) + MIDDLE).cast(DType::U8),
        };
        Ok(dequantize.rebuild([unsigned, scale, zero_point(scale)]).emit())
    })
}

/// Puts a barrier before a `QuantizeLinear` that would be fused inexactly.
pub fn block_qdq_fusion<'g>(quantize: QuantizeLinear<'g>, runtime: &Runtime) -> Planned<'g> {
    let is_spoilt = source(quantize.x()).is_some_and(|node| match node.op {
        DequantizeLinear => runtime.precision != Precision::Int8,
        Conv | Gemm | MatMul
            if runtime.precision == Precision::Int8
                && node.operands().all(|operand| operand.is_made_by(DequantizeLinear)) =>
        {
            false
        }
        // Their integer kernels only approximate; for a resize, in 1.20.
        Softmax | Resize => is_dequantized(node.x()),
        Conv | ConvTranspose | Gemm | MatMul => is_dequantized(node.x()) && !is_integer_product(quantize.x()),
        _ => false,
    });
    require(is_spoilt, "nothing before it would be fused inexactly")?;
    behind_barrier((*quantize).clone())
}

/// Puts a barrier between a `DequantizeLinear` and a node that would run on its integers.
pub fn block_dequantize_fusion(node: NodeRef) -> Planned {
    let counts_pads =
        |pool: AveragePool| pool.count_include_pad() && pool.pads().is_none_or(|pads| pads.iter().any(|&pad| pad != 0));
    require(node.view().is_none_or(counts_pads), "the average counts no padding")?;
    require(is_dequantized(node.x()), "the input is not dequantised")?;
    behind_barrier(node)
}

/// Puts a barrier before a GELU of dequantised values, so that they are dequantised once.
pub fn dequantize_once_for_gelu(gelu: Gelu) -> Planned {
    require(gelu.x().is_made_by(DequantizeLinear), "the input is not dequantised")?;
    behind_barrier((*gelu).clone())
}

/// Puts a barrier between a max pool of floats and a `QuantizeLinear`, which would be moved before the pool.
pub fn keep_max_pool_in_floats(quantize: QuantizeLinear) -> Planned {
    let pool = quantize.x().made_by::<MaxPool>().ok_or(Skip("the input is no max pool"))?;
    require(!is_dequantized(pool.x()), "the pool reads integers")?;
    behind_barrier((*quantize).clone())
}

/// Puts a barrier before a pool from which first operands lead up to a `DequantizeLinear`.
pub fn block_integer_pool(pool: NodeRef) -> Planned {
    let is_below_integers = pool.x().ancestors(|_| true).take(REACH - 1).any(|val| val.is_made_by(DequantizeLinear));
    require(is_below_integers && pool.outputs.len() == 1, "the input is not dequantised")?;
    // The constant comes first, so that the way up ends at it.
    plan(move || Ok(pool.rebuild_on(pool.x().like(f64::from(f32::MIN)).max(pool.x())).emit()))
}

/// Puts a barrier after a `DequantizeLinear` that would be moved as far as a branch or loop.
pub fn block_dequantize_propagation(node: NodeRef) -> Planned {
    require(is_dequantized(node.x()), "the input is not dequantised")?;
    require(node.result().is_read_in_a_block(), "no branch or loop reads the result")?;
    behind_barrier(node)
}

/// No optimiser looks past a `Max`, and one with the lowest float changes nothing.
fn behind_barrier(node: NodeRef) -> Planned {
    plan(move || Ok(node.rebuild_on(node.x().max(f64::from(f32::MIN))).emit()))
}

fn is_dequantized(x: Val) -> bool {
    x.dtype() == DType::F32 && source(x).is_some_and(|node| node.op == DequantizeLinear)
}

/// Both factors are quantised and nothing is added, so an integer kernel loses nothing.
fn is_integer_product(x: Val) -> bool {
    let product = x.made_by::<Relu>().map_or(x, |relu| relu.x()).producer();
    product.is_some_and(|node| node.operands().map(|factor| factor.is_made_by(DequantizeLinear)).eq([true, true]))
}

/// The nearest node above `x` that the optimiser can neither step over, drop nor fold into a weight.
fn source(x: Val) -> Option<NodeRef> {
    std::iter::successors(x.producer(), |node| passed_through(node)?.producer()).take(MOST_STEPS).last()
}

fn passed_through<'g>(node: &NodeRef<'g>) -> Option<Val<'g>> {
    match node.op {
        Add | Sub | Mul | Div => node.each_order().find(|[_, other]| other.is_stored()).map(|[x, _]| x),
        BatchNormalization | Cast | Clip | Expand | Identity | MaxPool | Pad | ReduceMax | ReduceMin | Relu
        | Reshape | Slice | Squeeze | Transpose | Unsqueeze => Some(node.x()),
        _ => None,
    }
}

/// Keeps quantised values in floats throughout. The node is a dequantise, or a cast of such values.
pub fn quantize_in_floats<'g>(node: NodeRef<'g>, runtime: &Runtime) -> Planned<'g> {
    require(runtime.precision != Precision::Int8, "integers were asked for")?;
    let x = node.x();
    let quantize = node.x().made_by::<Quantization>().filter(|node| node.op == QuantizeLinear);
    require(quantize.is_some() || node.op == DequantizeLinear, "the input is not quantised")?;
    let beside = |node: &Quantization<'g>, setting: Val<'g>| {
        let setting = setting.cast(node.scale().dtype());
        node.axis().map_or(Ok(setting), |axis| setting.along_axis_of(node.x(), axis))
    };
    plan(move || {
        let quantized = match &quantize {
            Some(quantize) => {
                let unbounded = (quantize.x() / beside(quantize, quantize.scale())?).apply(Round)
                    + beside(quantize, quantize.zero_point())?;
                unbounded.clip(x.dtype().lowest(), x.dtype().highest())
            }
            None => x,
        };
        let quantized = quantized.cast(node.result().dtype());
        node.view::<Quantization>().map_or(Ok(quantized), |dequantize| {
            Ok((quantized - beside(&dequantize, dequantize.zero_point())?) * beside(&dequantize, dequantize.scale())?)
        })
    })
}
