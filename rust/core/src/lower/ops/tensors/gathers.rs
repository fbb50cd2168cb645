//! Ops that read a tensor at positions which another tensor holds.

use super::operands::{Moved, dims_of, positive};
use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "gather" => gather, "a constant axis";
    "index_select" => index_select;
    "gather_nd" => gather_nd;
    "take_along_axis" => |op| take_along(op, op.attr("axis")?);
    "index_sample" => |op| take_along(op, 1);
    "masked_select" => masked_select;
    "multiplex" => multiplex;
    "gather_tree" => gather_tree;
    "embedding" => embedding;
    "lookup_table" => lookup_table;
    "one_hot" => one_hot;
    "shard_index" => shard_index;
};

/// Paddle takes a column of indices as a vector.
pub fn without_column(index: Val<'_>) -> Result<Val<'_>> {
    Ok(if index.rank()? == 2 { index.squeeze(&[1]) } else { index })
}

fn gather<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, index, axis] = op.operands()?;
    let x = Moved::new(x)?;
    Ok(x.result(x.val.gather(x.axis(axis.int("the axis")?)?, without_column(index.tensor()?)?)))
}

fn index_select<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, index] = op.operands()?;
    let x = Moved::new(x)?;
    Ok(x.result(x.val.gather(x.axis(op.attr("axis")?)?, index.tensor()?.flatten())))
}

fn gather_nd<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [x, index] = op.operands()?;
    let x = Moved::new(x)?;
    let index = index.tensor()?;
    let last = index.axis(-1)?;
    Ok(x.result(match index.extent(-1)? {
        // With no coordinates, each position names the whole tensor.
        Extent::Known(0) => expanded(x.val, &[&index.dims()?[..last], &x.val.dims()?].concat())?,
        // Python's `x[i]`. Gather is faster, and in every opset.
        Extent::Known(1) if index.is_stored() || index.is_made_by(Unsqueeze) => {
            gather_first(x.val, index.squeeze(&[last as i64]))?
        }
        _ => x.val.with(GatherND, index.cast(DType::I64)),
    }))
}

/// Python's `x[:, i]` is saved between two transposes. Moved behind the gather, the first cancels the second.
fn gather_first<'g>(x: Val<'g>, index: Val<'g>) -> Result<Val<'g>> {
    let transpose = x.made_by::<Transpose>().map(|node| (node.x(), node.perm()));
    let Some((source, &[axis, ref others @ ..])) = transpose.as_ref().map(|(source, order)| (source, &order[..]))
    else {
        return Ok(x.gather(0, index));
    };
    let added = index.rank()? as i64;
    let others = others.iter().map(|&other| if other < axis { other } else { other + added - 1 });
    Ok(source.gather(axis, index).transpose(&(axis..axis + added).chain(others).collect::<Vec<_>>()))
}

fn take_along<'g>(op: &Op<'g>, axis: i64) -> Result<Val<'g>> {
    let [x, index] = op.tensors()?;
    if x.rank()? == 0 {
        return Ok(x);
    }
    Ok(op.g.node(GatherElements, [x, index]).axis(x.axis(axis)? as i64).emit())
}

fn masked_select<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let both = broadcast_together(&op.tensors::<2>()?)?;
    Ok(both[0].flatten().gather(0, both[1].flatten().apply(NonZero).squeeze(&[0])))
}

/// Row i comes from the tensor that `index[i]` names.
fn multiplex<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [tensors, index] = op.operands()?;
    let index = index.tensor()?.cast(DType::I64);
    let rows = op.g.positions(index.dim(0)?).unsqueeze(&[1]);
    Ok(op.g.stack(&tensors.list()?, 0).with(GatherND, op.g.concat(&[index, rows], 1)))
}

/// Follows each beam's parents back from the last step, and lists the ids on that path.
fn gather_tree<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let g = op.g;
    let [ids, parents] = op.tensors()?;
    let [steps, batch, width] = dims_of(ids)?;
    let beams = expanded(g.positions(width), &[1.into(), batch, width])?;
    let path = g.repeat(Some(steps.scalar(g)), None, &[beams, beams.slice(0, 0, 0)], |back, carried| {
        let step = steps - 1 - Dim::from(back);
        let beams = carried[0];
        let later = carried[1];
        let parents = g.node(GatherElements, [parents.gather(0, step.vector(g)), beams]).axis(2).emit();
        Ok((None, vec![parents.cast(DType::I64), g.concat(&[beams, later], 0)]))
    })?;
    Ok(g.node(GatherElements, [ids, path[1]]).axis(2).emit().assume_shape(ids.shape()?))
}

fn embedding<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["sparse"]);
    let [ids, table] = op.tensors()?;
    look_up(table, ids, op.attr("padding_idx")?)
}

/// Paddle 1's embedding, whose ids end in an axis of size 1.
fn lookup_table<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    op.ignore(&["is_sparse", "is_distributed", "remote_prefetch", "entry_config", "is_test", "entry", "table_class"]);
    op.ignore(&["table_names", "trainer_id", "slot", "grad_inplace", "epmap", "height_sections"]);
    let [table, ids] = op.tensors()?;
    look_up(table, ids.squeeze(&[ids.axis(-1)? as i64]), op.attr("padding_idx")?)
}

/// The padding id gives zeros, whatever its row holds.
fn look_up<'g>(table: Val<'g>, ids: Val<'g>, padding: i64) -> Result<Val<'g>> {
    let ids = if ids.dtype() == DType::I32 { ids } else { ids.cast(DType::I64) };
    let rows = table.gather(0, ids);
    if padding == -1 {
        return Ok(rows);
    }
    Ok(ids.equal(padding).unsqueeze(&[ids.rank()? as i64]).select(rows.like(0), rows))
}

fn one_hot<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x, classes] = op.tensors()?;
    let g = op.g;
    let x = x.cast(DType::I64);
    let classes = Dim::from(classes);
    // These nodes fold, and OneHot takes no scalar.
    if x.is_stored() || x.rank()? == 0 {
        return Ok(x.unsqueeze(&[x.rank()? as i64]).equal(g.positions(classes)).cast(DType::F32));
    }
    let ty = Type::tensor(DType::F32, [&x.shape()?[..], &[classes.extent()]].concat());
    Ok(g.node(OneHot, [x, classes.scalar(g), g.vector(DType::F32, &[0.0, 1.0])])
        .axis(x.rank()? as i64)
        .typed([ty])
        .emit())
}

fn shard_index<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [x] = op.tensors()?;
    let size = x.like(0) + (positive(op, "index_num")? - 1) / positive(op, "nshards")? + 1;
    let shard = x / size;
    Ok(shard.equal(op.attr::<i64>("shard_id")?).select(x - shard * size, op.attr::<i64>("ignore_value")?))
}
