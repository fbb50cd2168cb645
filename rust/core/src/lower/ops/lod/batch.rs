//! How the rows of a tensor divide into sequences. One sequence, or several of one length, need no index arithmetic.

use crate::lower::prelude::*;

/// The limit that all these ops share.
pub const RAGGED: &str = "an input with LoD is one sequence";

/// Paddle 3's format has some of these ops too, and there nothing follows the lengths.
pub fn lod_operands<'o, 'g, const N: usize>(op: &'o Op<'g>) -> Result<&'o [Item<'g>; N]> {
    if !op.is_of_older_format() {
        return Err(Problem::unsupported("a ragged (LoD) batch is converted only from the format of Paddle 1 and 2")
            .help("convert the model's .pdmodel or __model__ file"));
    }
    op.operands()
}

#[derive(Clone, Copy)]
pub struct Batch<'g> {
    /// An int64 vector.
    pub lengths: Val<'g>,
    pub count: Dim<'g>,
    /// The length of every sequence, if they are known to have the same.
    even: Option<Dim<'g>>,
}

impl<'g> Batch<'g> {
    /// Without lengths, the rows are one sequence.
    pub fn new(rows: Val<'g>, lengths: &Item<'g>) -> Result<Self> {
        match lengths.optional()?.map(Batch::from_lengths).transpose()? {
            Some(batch) if !batch.is_single() => Ok(batch),
            _ => Ok(Batch::evenly(rows.graph(), 1.into(), rows.dim(0)?)),
        }
    }

    pub fn evenly(g: &'g Graph, count: Dim<'g>, length: Dim<'g>) -> Self {
        let lengths = if count.is(1) { length.vector(g) } else { g.fill(count.vector(g), length.scalar(g)) };
        Batch { lengths, count, even: Some(length) }
    }

    pub fn from_lengths(lengths: Val<'g>) -> Result<Self> {
        let lengths = lengths.cast(DType::I64).flatten();
        let count = lengths.dim(0)?;
        let even = if count.is(1) { Some(lengths.into()) } else { repeated_element(lengths) };
        Ok(Batch { lengths, count, even })
    }

    fn graph(self) -> &'g Graph {
        self.lengths.graph()
    }

    pub fn is_single(self) -> bool {
        self.count.is(1)
    }

    pub fn is_even(self) -> bool {
        self.even.is_some()
    }

    pub fn longest(self) -> Dim<'g> {
        self.even.unwrap_or_else(|| Dim::from(self.lengths.reduce(ReduceMax, &[0], true)).max(0))
    }

    /// The first row of each sequence.
    pub fn starts(self) -> Val<'g> {
        let g = self.graph();
        if self.is_single() { g.ints(&[0]) } else { self.lengths.with(CumSum, g.int(0)) - self.lengths }
    }

    /// `[sequences, longest]`: whether the sequence has this step.
    pub fn mask(self) -> Val<'g> {
        self.graph().positions(self.longest()).less(self.lengths.unsqueeze(&[1]))
    }

    /// Each row's sequence.
    pub fn owners(self) -> Val<'g> {
        self.mask().apply(NonZero).pick(0, 0)
    }

    /// Each row's position within its sequence.
    pub fn steps(self) -> Val<'g> {
        if self.is_single() { self.graph().positions(self.longest()) } else { self.mask().apply(NonZero).pick(0, 1) }
    }

    /// From a row for each sequence, what broadcasts to a row for each step.
    pub fn for_each_row(self, per_sequence: Val<'g>) -> Val<'g> {
        if self.is_single() { per_sequence.slice(0, 0, 1) } else { per_sequence.gather(0, self.owners()) }
    }

    /// Each sequence backwards.
    pub fn reversed(self, rows: Val<'g>) -> Result<Val<'g>> {
        let last = self.for_each_row(self.starts() + self.lengths - 1);
        Ok(rows.gather(0, last - self.steps()).assume_shape(rows.shape()?))
    }

    /// `[sequences, longest, ...]`, with `fill` after the end of each.
    pub fn padded(self, rows: Val<'g>, fill: f64) -> Result<Val<'g>> {
        if self.is_single() {
            return Ok(rows.unsqueeze(&[0]));
        }
        let dims = rows.dims()?;
        if let Some(length) = self.even {
            return Ok(rows.reshape_to(&spliced(&dims, 0, &[self.count, length])));
        }
        let g = self.graph();
        let positions = self.starts().unsqueeze(&[1]) + g.positions(self.longest());
        let with_filler = g.concat(&[rows, filled_rows(rows, 1, fill)?], 0);
        Ok(with_filler.gather(0, self.mask().select(positions, rows.dim(0)?.scalar(g))))
    }

    /// The inverse of `padded`.
    pub fn packed(self, padded: Val<'g>) -> Result<Val<'g>> {
        if self.is_single() {
            return Ok(padded.squeeze(&[0]));
        }
        let rows = merge_first_axes(padded)?;
        Ok(if self.is_even() { rows } else { rows_where(rows, self.mask()) })
    }

    /// `[rows, size, ...]`: for each step, the `size` steps from `offset` on. `before` and `after` stand around each
    /// sequence, and have as many rows as a window can reach.
    pub fn windows(self, rows: Val<'g>, offset: i64, size: i64, [before, after]: [Val<'g>; 2]) -> Result<Val<'g>> {
        let g = self.graph();
        let lead = before.known_size(0)?;
        let table = g.concat(&[before, rows, after], 0);
        let reach = g.generate(DType::I64, &[size], |at| (at as i64 + offset + lead) as f64);
        let within = self.steps().unsqueeze(&[1]) + reach;
        if self.is_single() {
            return Ok(table.gather(0, within));
        }
        let [start, length] = [self.starts(), self.lengths].map(|each| self.for_each_row(each).unsqueeze(&[1]));
        let shift = (within - lead).less(length).select(start, rows.dim(0)?.vector(g) - length);
        Ok(table.gather(0, within.less(lead).select(within, within + shift)))
    }
}

/// The number that fills a vector, where the graph shows that one does.
fn repeated_element(vector: Val) -> Option<Dim> {
    if let Some(elements) = vector.as_ints() {
        return elements.first().filter(|first| elements.iter().all(|other| other == *first)).map(|&size| size.into());
    }
    if let Some(filled) = vector.made_by::<ConstantOfShape>() {
        return filled.value()?.ints()?.first().map(|&size| size.into());
    }
    Some(vector.made_by::<Expand>()?.x()).filter(|element| element.is_single()).map(Dim::from)
}

/// `count` rows of one number, of the same shape as the rows of `like`.
pub fn filled_rows(like: Val, count: i64, fill: f64) -> Result<Val> {
    let g = like.graph();
    like.axis(0)?;
    Ok(g.fill(g.sizes(&spliced(&like.dims()?, 0, &[count.into()])), like.like(fill)))
}

pub fn merge_first_axes(x: Val) -> Result<Val> {
    let rows = x.dim(0)? * x.dim(1)?;
    Ok(reshaped(x, &spliced(&x.dims()?[1..], 0, &[rows])))
}

pub fn rows_where<'g>(rows: Val<'g>, mask: Val<'g>) -> Val<'g> {
    rows.gather(0, mask.flatten().apply(NonZero).squeeze(&[0]))
}
