//! The candidates of each class, and the padded rows that the kept ones become.

use crate::lower::ops::detection::boxes::coordinates;
use crate::lower::ops::detection::nms::Foreground;
use crate::lower::ops::detection::ragged::largest;
use crate::lower::prelude::*;

/// `0, 1, ..., count - 1`.
pub fn positions<'g>(g: &'g Graph, count: Dim<'g>) -> Val<'g> {
    g.node(Range, [g.scalar(DType::I32, 0.0), int32(g, count), g.scalar(DType::I32, 1.0)]).emit()
}

pub fn int32<'g>(g: &'g Graph, size: Dim<'g>) -> Val<'g> {
    size.scalar(g).cast(DType::I32)
}

/// The `k` largest values along the last axis, and their positions. A shorter axis is made up with `floor`.
pub fn best_of<'g>(values: Val<'g>, k: i64, floor: f64) -> Result<[Val<'g>; 2]> {
    let g = values.graph();
    if k == 0 {
        let none = values.slice(-1, 0, 0);
        return Ok([none, none.cast(DType::I32)]);
    }
    let size = values.dim(-1)?;
    let missing = size.known().map_or(k, |size| (k - size).max(0));
    let mut after = vec![Dim::Known(0); values.rank()?];
    after[values.axis(-1)?] = missing.into();
    let padded = values.pad(&vec![Dim::Known(0); after.len()], &after, values.like(floor));
    let [best, ranks] = largest(padded, k.into());
    let table = positions(g, size + missing).min(int32(g, size - 1));
    Ok([best, table.gather(0, ranks)])
}

/// The flat positions at which a matrix of bools holds, in order, followed by zeros up to `capacity`.
pub fn compact<'g>(mask: Val<'g>, capacity: Dim<'g>) -> Result<Val<'g>> {
    let g = mask.graph();
    let marks = mask.cast(DType::I32);
    // A GPU may take quadratic time for one long sum, so each row is summed apart.
    let totals = marks.reduce(ReduceSum, &[1], true);
    let earlier = totals.with(CumSum, g.int(0)) - totals;
    let spare_slot = int32(g, capacity);
    let slots = mask.select(marks.with(CumSum, g.int(1)) + (earlier - 1), spare_slot);
    let row_starts = (positions(g, mask.dim(0)?) * int32(g, mask.dim(1)?)).unsqueeze(&[1]);
    let sources = marks * positions(g, mask.dim(1)?) + row_starts;
    let zeros = g.fill((capacity + 1).vector(g), marks.like(0));
    let filled = g.node(ScatterElements, [zeros, slots.flatten(), sources.flatten()]).axis(0).emit();
    Ok(filled.gather(0, positions(g, capacity)))
}

pub struct Lists<'g> {
    /// `[lists, candidates]`. What is no candidate has the score `floor`.
    pub scores: Val<'g>,
    pub floor: f64,
    /// Whether each list has its best candidate first.
    pub is_sorted: bool,
    /// Like `scores`: each one's row in `boxes`.
    pub box_rows: Val<'g>,
    /// `[images * boxes, coordinates]`.
    pub boxes: Val<'g>,
    pub images: Dim<'g>,
    pub classes: Dim<'g>,
    foreground: Foreground<'g>,
}

impl<'g> Lists<'g> {
    /// Each list has its best `most_candidates`, or all boxes if that is negative.
    pub fn new(boxes: Val<'g>, foreground: Foreground<'g>, threshold: f64, most_candidates: i64) -> Result<Self> {
        let g = boxes.graph();
        let all = foreground.scores;
        let [images, classes, count] = [all.dim(0)?, all.dim(1)?, all.dim(2)?];
        // There must be room below it for the marks of the kept boxes.
        let floor = threshold.max(all.dtype().lowest() / 8.0);
        let raised = all.without_nan(floor).max(floor);
        let is_sorted = most_candidates >= 0 && count.known().is_none_or(|count| count > most_candidates);
        let [scores, anchors] = if is_sorted {
            best_of(raised, most_candidates, floor)?
        } else {
            [raised, positions(g, count).expand(g.sizes(&[images, classes, count]))]
        };
        let first_rows = (positions(g, images) * int32(g, count)).unsqueeze(&[1, 2]);
        let sizes = [images * classes, scores.dim(2)?];
        Ok(Lists {
            scores: reshaped(scores, &sizes),
            floor,
            is_sorted,
            box_rows: reshaped(anchors + first_rows, &sizes),
            boxes: boxes.reshape(&[-1, coordinates(boxes)]),
            images,
            classes,
            foreground,
        })
    }

    /// The same lists, each best first.
    pub fn sorted(self) -> Result<Self> {
        let g = self.scores.graph();
        let length = self.scores.dim(1)?;
        let [scores, ranks] = largest(self.scores, length);
        let starts = (positions(g, self.scores.dim(0)?) * int32(g, length)).unsqueeze(&[1]);
        let box_rows = self.box_rows.flatten().gather(0, positions(g, length).gather(0, ranks) + starts);
        Ok(Lists { scores, box_rows, is_sorted: true, ..self })
    }

    /// The most detections of one image.
    pub fn most_kept(&self, keep_top_k: i64) -> Result<Dim<'g>> {
        Ok(if keep_top_k < 0 { self.classes * self.scores.dim(1)? } else { keep_top_k.into() })
    }

    /// Paddle's three results. `kept` holds flat positions in the lists, of which the first `sum(counts)` count.
    pub fn detections(&self, kept: Val<'g>, scores: Val<'g>, counts: Val<'g>) -> Result<[Val<'g>; 3]> {
        let g = kept.graph();
        let list = kept / int32(g, self.scores.dim(1)?);
        let classes = int32(g, self.classes);
        let label = self.foreground.label(list - list / classes * classes).cast(scores.dtype());
        let box_row = self.box_rows.flatten().gather(0, kept);
        let rows = g.concat(&[label.unsqueeze(&[1]), scores.unsqueeze(&[1]), self.boxes.gather(0, box_row)], 1);
        let no_detection =
            g.generate(rows.dtype(), &[rows.known_size(1)?], |column| if column == 0 { -1.0 } else { 0.0 });
        let total = counts.reduce(ReduceSum, &[0], true);
        let is_found = positions(g, kept.dim(0)?).less(total).unsqueeze(&[1]);
        let padded = [is_found.select(rows, no_detection), is_found.select(box_row.unsqueeze(&[1]), 0)];
        let [rows, index] = found_rows(padded, total)?;
        Ok([rows, index, counts])
    }
}

/// Paddle's own rows of each padded tensor. Where they are outputs, `--fixed-nms` gives the padded ones instead.
pub fn found_rows<'g, const N: usize>(padded: [Val<'g>; N], count: Val<'g>) -> Result<[Val<'g>; N]> {
    let g = count.graph();
    let rows = g.fresh_size();
    let mut found = padded;
    for val in &mut found {
        let ty = Type::tensor(val.dtype(), [&[rows], &val.shape()?[1..]].concat());
        *val = g.node(FirstRows, [*val, count]).typed([ty]).emit();
    }
    Ok(found)
}
