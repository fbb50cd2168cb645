//! Tensor arrays, which Python lists in a model's control flow are saved as.

use crate::lower::prelude::*;

pub const OPS: &[Row] = rows! {
    "create_array" => create;
    "create_array_like" => create_like;
    "array_length" => |op| op.operands().and_then(|[array]| Ok(array.array()?.length().vector(op.g)));
    "array_read" => read;
    "array_write" => write;
    "array_to_tensor" => to_tensor, "the sizes that it also returns need an array that no loop or branch changes";
    "slice_array_dense" => read;
    "slice_array" => slice;
};

impl<'g> Array<'g> {
    fn length(&self) -> Dim<'g> {
        match self {
            Array::Listed(_, items) => Dim::Known(items.len() as i64),
            Array::Sequence(sequence) => sequence.apply(SequenceLength).into(),
        }
    }

    fn at(&self, g: &'g Graph, index: Dim<'g>) -> Result<Val<'g>> {
        match (self, index) {
            (Array::Listed(_, items), Dim::Known(index)) => Ok(items[position(index, items)?]),
            _ => Ok(self.sequence(g).with(SequenceAt, index.scalar(g))),
        }
    }

    /// The array without one element, and that element.
    pub fn pop(&self, g: &'g Graph, index: i64) -> Result<(Array<'g>, Val<'g>)> {
        let rest = match self {
            Array::Listed(dtype, items) => {
                let at = position(index, items)?;
                Array::Listed(*dtype, [&items[..at], &items[at + 1..]].concat().into())
            }
            Array::Sequence(sequence) => Array::Sequence(sequence.with(SequenceErase, g.int(index))),
        };
        Ok((rest, self.at(g, index.into())?))
    }
}

fn position(index: i64, items: &[Val]) -> Result<usize> {
    normalize_axis(index, items.len())
        .map_err(|_| Problem::shape(format!("an array of {} has no element {index}", items.len())))
}

fn single<'g>(index: &Item<'g>) -> Result<Dim<'g>> {
    index.dims()?.first().copied().ok_or_else(|| Problem::operand("an array's index is empty"))
}

fn create<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    // The attribute may be undefined; the recorded type is right.
    op.ignore(&["dtype"]);
    Ok(Item::Array(Array::Listed(op.result_dtype(0).unwrap_or(DType::F32), [].into())))
}

fn create_like<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [array] = op.operands()?;
    let value = op.attr::<f64>("val")?;
    let Array::Listed(dtype, items) = array.array()? else {
        return Err(Problem::unsupported("an array that a loop or branch changes cannot be copied in shape"));
    };
    Ok(Item::Array(Array::Listed(
        dtype,
        items.iter().map(|item| op.g.fill(item.shape_tensor(), item.like(value))).collect(),
    )))
}

fn read<'g>(op: &Op<'g>) -> Result<Val<'g>> {
    let [array, index] = op.operands()?;
    array.array()?.at(op.g, single(index)?)
}

fn write<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [array, x, index] = op.operands()?;
    let g = op.g;
    let array = array.array()?;
    let x = x.tensor()?;
    let index = single(index)?;
    if let (Array::Listed(_, items), Dim::Known(index)) = (&array, index) {
        ensure!(index >= 0, shape, "an array has no element {index} to write");
        let index = limits::within(index, 1 << 12, "the length of an array outside any loop")?;
        // Paddle leaves the elements in a gap undefined, so copies of this one will do.
        let mut items = items.to_vec();
        items.resize(items.len().max(index + 1), x);
        items[index] = x;
        return Ok(Item::Array(Array::Listed(x.dtype(), items.into())));
    }
    let sequence = match &array {
        Array::Listed(_, items) if items.is_empty() => Array::Listed(x.dtype(), items.clone()).sequence(g),
        _ => array.sequence(g),
    };
    ensure!(
        sequence.dtype() == x.dtype(),
        unsupported,
        "an array of {} is given a tensor of {}",
        sequence.dtype(),
        x.dtype()
    );
    if is_length_of(index, sequence) {
        return Ok(Item::Array(Array::Sequence(sequence.with(SequenceInsert, x))));
    }
    let index = index.scalar(g);
    let length = sequence.apply(SequenceLength);
    let replace = || Ok(vec![g.node(SequenceInsert, [sequence.with(SequenceErase, index), x, index]).emit()]);
    let extend = || {
        g.repeat(Some(index - length + 1), None, &[sequence], |_, grown| {
            Ok((None, vec![grown[0].with(SequenceInsert, x)]))
        })
    };
    Ok(Item::Array(Array::Sequence(g.branch(index.less(length), replace, extend)?[0])))
}

/// Python's `append` is saved as a write at the array's length.
fn is_length_of(index: Dim, sequence: Val) -> bool {
    let Dim::Computed(index) = index else { return false };
    let length = index.made_by::<Unsqueeze>().and_then(|unsqueeze| unsqueeze.x().made_by::<SequenceLength>());
    length.is_some_and(|length| length.x().id() == sequence.id())
}

fn to_tensor<'g>(op: &Op<'g>) -> Result<[Option<Val<'g>>; 2]> {
    let [array] = op.operands()?;
    let axis = op.attr::<i64>("axis")?;
    let stacks = op.attr::<bool>("use_stack")?;
    match array.array()? {
        Array::Listed(_, items) => {
            let joined = if stacks { op.g.stack(&items, axis) } else { op.g.concat(&items, axis) };
            let sizes = || items.iter().map(|item| item.dim(axis)).collect::<Result<Vec<_>>>();
            Ok([Some(joined), op.is_used(1).then(sizes).transpose()?.map(|sizes| op.g.sizes(&sizes).cast(DType::I32))])
        }
        Array::Sequence(sequence) => {
            ensure!(
                !op.is_used(1),
                unsupported,
                "the sizes of an array's elements are not kept through a loop or branch"
            );
            Ok([Some(op.g.node(ConcatFromSequence, [sequence]).axis(axis).new_axis(stacks).emit()), None])
        }
    }
}

fn slice<'g>(op: &Op<'g>) -> Result<Item<'g>> {
    let [array, start, end] = op.operands()?;
    let g = op.g;
    let array = array.array()?;
    let length = array.length();
    let clamp = |bound: Dim<'g>| (bound + length * (Dim::Known(0) - bound.max(-1).min(0))).max(0).min(length);
    let start = clamp(single(start)?);
    let end = clamp(single(end)?);
    if let (Array::Listed(dtype, items), Dim::Known(start), Dim::Known(end)) = (&array, start, end) {
        return Ok(Item::Array(Array::Listed(*dtype, items[start as usize..end.max(start) as usize].into())));
    }
    let source = array.sequence(g);
    let empty = Array::Listed(source.dtype(), [].into()).sequence(g);
    let copied = g.repeat(Some((end - start).max(0).scalar(g)), None, &[empty], |step, kept| {
        Ok((None, vec![kept[0].with(SequenceInsert, source.with(SequenceAt, start.scalar(g) + step))]))
    })?;
    Ok(Item::Array(Array::Sequence(copied[0])))
}
