//! The fused attention ops that Paddle's GPU builds save. They take `[batch, positions, heads, features]`.

use crate::lower::prelude::*;

const LIMITS: &str = "dropout in training mode, and a use of any result but the first, are refused";

pub const OPS: &[Row] = rows! {
    "flash_attn" => flash_attn, LIMITS;
    "flash_attn_qkvpacked" => flash_attn_qkvpacked, LIMITS;
    "flash_attn_unpadded" => flash_attn_unpadded, LIMITS;
    "memory_efficient_attention" => memory_efficient_attention,
        "dropout in training mode, sequences of different lengths and a shifted diagonal are refused";
};

struct Attention<'g> {
    /// `None` is one over the root of the number of features.
    scale: Option<f64>,
    bias: Option<Val<'g>>,
    /// `[queries, keys]`: whether the query may see the key.
    sees: Option<Val<'g>>,
    /// `[queries]`, if some query may see no key at all. Such a query gives zeros.
    sees_any: Option<Val<'g>>,
}

impl<'g> Attention<'g> {
    fn apply(&self, [query, key, value]: [Val<'g>; 3]) -> Result<Val<'g>> {
        let features = query.dim(3)?.scalar(query.graph()).cast(DType::F32);
        let usual_scale = (1.0 / features.apply(Sqrt)).cast(query.dtype());
        let scale = self.scale.map_or(usual_scale, |scale| query.like(scale));
        let attend = |bias: Option<Val<'g>>| {
            let inputs = [query, key, value, scale].map(Some).into_iter().chain([bias, self.sees, self.sees_any]);
            query.graph().node(MaskedAttention, inputs).emit()
        };
        let plain = attend(self.bias);
        let Some(bias) = self.bias else { return Ok(plain) };
        // A query whose keys the bias masks whole sees none either.
        let visible = self.sees.map_or(bias, |sees| sees.select(bias, f64::NEG_INFINITY));
        let sees_any = !visible.reduce(ReduceMax, &[-1], true).less(bias.dtype().lowest());
        let missing_axes = Vec::from_iter(0..4 - sees_any.rank()? as i64);
        let is_kept = sees_any.cast(query.dtype()).unsqueeze(&missing_axes).transpose(&[0, 2, 1, 3]);
        Ok(bias.guard(Hazards::NEG_INF, plain, || attend(Some(sees_any.select(bias, 0.0))) * is_kept))
    }
}

fn refuse_dropout(op: &Op, name: &str) -> Result<()> {
    let rate: f64 = op.attr(name)?;
    let is_test: bool = op.attr("is_test")?;
    ensure!(is_test || rate == 0.0, unsupported, "the layer was saved in training mode, with random dropout");
    Ok(())
}

fn is_causal_flash(op: &Op) -> Result<bool> {
    op.ignore(&["return_softmax", "rng_name"]);
    refuse_dropout(op, "dropout")?;
    op.attr("causal")
}

/// A causal mask here ends at the last key: with a cache of earlier keys, the queries are the newest positions.
fn flash<'g>(op: &Op<'g>, [query, key, value]: [Val<'g>; 3], bias: Option<Val<'g>>) -> Result<Val<'g>> {
    let mut attention = Attention { scale: None, bias, sees: None, sees_any: None };
    if is_causal_flash(op)? {
        let cached = key.dim(1)? - query.dim(1)?;
        let last_seen = op.g.positions(query.dim(1)?) + cached.vector(op.g);
        attention.sees = Some(op.g.positions(key.dim(1)?).at_most(last_seen.unsqueeze(&[1])));
        attention.sees_any = cached.known().is_none_or(|cached| cached < 0).then(|| last_seen.at_least(0));
    }
    attention.apply([query, key, value])
}

fn flash_attn<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [query, key, value, _, bias] = op.operands()?;
    flash(op, [query.tensor()?, key.tensor()?, value.tensor()?], bias.optional()?)
}

/// The third axis holds the groups of query heads, then the key, then the value.
fn flash_attn_qkvpacked<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [packed, _, bias] = op.operands()?;
    let packed = packed.tensor()?;
    let groups = packed.dim(2)? - 2;
    let shape = [packed.dim(0)?, packed.dim(1)?, groups * packed.dim(3)?, packed.dim(4)?];
    let [key, value] = [-2, -1].map(|at| packed.pick(2, at));
    flash(op, [packed.slice(2, 0, groups).reshape_to(&shape), key, value], bias.optional()?)
}

/// The sequences lie end to end in `[positions, heads, features]`, and each sees only itself.
fn flash_attn_unpadded<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    // Paddle 3.0 has the longest lengths as attributes, and later versions as two more operands.
    op.ignore(&["max_seqlen_q", "max_seqlen_k"]);
    let operands = if op.operand_count() == 7 { &op.operands::<7>()?[..] } else { &op.operands::<9>()?[..] };
    ensure!(operands[6].optional()?.is_none(), unsupported, "a mask on unpadded sequences is not converted");
    let given = operands[..5].iter().map(|one| one.tensor()).collect::<Result<Vec<_>>>()?;
    let [query_bounds, key_bounds] = [given[3], given[4]].map(|bounds| bounds.cast(DType::I64));
    let [queries, keys] = [given[0].dim(0)?, given[1].dim(0)?].map(|count| op.g.positions(count));

    let has_ended = queries.unsqueeze(&[1]).at_least(query_bounds.slice(0, 1, -1));
    let sequence = has_ended.cast(DType::I64).reduce(ReduceSum, &[1], false);
    let first = key_bounds.gather(0, sequence);
    let mut end = key_bounds.gather(0, sequence + 1);
    if is_causal_flash(op)? {
        end = end - (query_bounds.gather(0, sequence + 1) - queries - 1);
    }
    let sees = keys.at_least(first.unsqueeze(&[1])).and(keys.less(end.unsqueeze(&[1])));
    let attention =
        Attention { scale: Some(op.attr("scale")?), bias: None, sees: Some(sees), sees_any: Some(first.less(end)) };
    Ok(attention.apply([0, 1, 2].map(|at| given[at].unsqueeze(&[0])))?.squeeze(&[0]))
}

/// A causal mask here starts at the first key, and a negative scale asks for the usual one.
fn memory_efficient_attention<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["max_seqlen_q", "max_seqlen_k"]);
    refuse_dropout(op, "dropout_p")?;
    let operands = if op.operand_count() == 8 { &op.operands::<8>()?[..] } else { &op.operands::<10>()?[..] };
    for ragged in &operands[4..8] {
        ensure!(ragged.optional()?.is_none(), unsupported, "attention in blocks of different lengths is not converted");
    }
    let query = operands[0].tensor()?;
    let key = operands[1].tensor()?;
    let value = operands[2].tensor()?;
    let [queries, keys] = [query.dim(1)?, key.dim(1)?].map(|count| op.g.positions(count));
    let sees = op.attr::<bool>("causal")?.then(|| keys.at_most(queries.unsqueeze(&[1])));
    let scale = Some(op.attr::<f64>("scale")?).filter(|&scale| scale >= 0.0);
    Attention { scale, bias: operands[3].optional()?, sees, sees_any: None }.apply([query, key, value])
}
