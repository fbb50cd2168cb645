//! Rotary embedding as one node. It turns pairs of features, each pair by one angle.

use super::broadcasting::{at_rank, common_size, is_last_axis, with_sizes};
use super::columns::{Column, Numbering};
use crate::ir::{Block, Graph};
use crate::rewrite::pattern::any;
use crate::rewrite::prelude::*;

/// Which features make a pair.
#[derive(Clone, Copy, PartialEq)]
enum Pairing {
    Halves,
    Neighbours,
}

impl Pairing {
    fn pairs(self, width: usize) -> impl Iterator<Item = [usize; 2]> {
        (0..width / 2).map(move |at| if self == Pairing::Halves { [at, at + width / 2] } else { [2 * at, 2 * at + 1] })
    }

    fn is_quarter_turn(self, x: &[Column], turned: &[Column]) -> bool {
        let turns = |[first, second]: [usize; 2]| turned[first] == !x[second] && turned[second] == x[first];
        x.len() == turned.len() && x.len().is_multiple_of(2) && self.pairs(x.len()).all(turns)
    }

    /// One column for each pair.
    fn halved(self, table: Val) -> Result<Val> {
        let width = table.known_size(-1)?;
        let [end, step] = if self == Pairing::Halves { [width / 2, 1] } else { [width, 2] };
        Ok(table.slice_axes(&[table.axis(-1)? as i64], &[Dim::Known(0)], &[end.into()], &[step.into()]))
    }
}

/// The axis of `x` along which the angles stay the same.
fn head_axis(x: Val, tables: [Val; 2]) -> Checked<i64> {
    require(matches!(x.dtype(), DType::F32 | DType::F16), "it is in another type")?;
    let has_ranks = x.rank().ok() == Some(4) && tables.iter().all(|table| (1..=4).contains(&table.rank().unwrap_or(0)));
    let is_shared =
        |axis: &i64| tables.iter().all(|table| table.extent(*axis).ok().is_none_or(|size| size.known() == Some(1)));
    let axis = [-3, -2].into_iter().find(is_shared).filter(|_| has_ranks);
    axis.map(|axis| axis + 4).ok_or(Skip("the heads do not share their angles"))
}

/// `x * cos + turned(x) * sin`.
struct Rotation<'g> {
    x: Val<'g>,
    tables: [Val<'g>; 2],
    pairing: Pairing,
}

impl<'g> Rotation<'g> {
    fn find(sum: &Add<'g>) -> Option<Self> {
        let formula = any("x") * any("cos") + any("turned") * any("sin");
        formula.find_all(sum.result(), |val| val).into_iter().find_map(|found| {
            found["turned"].producer().filter(|node| matches!(node.op, Concat | Reshape | Flatten))?;
            let mut numbering = Numbering::default();
            let x = numbering.start_at(found["x"])?;
            let turned = numbering.of(found["turned"])?;
            let pairing =
                [Pairing::Halves, Pairing::Neighbours].into_iter().find(|way| way.is_quarter_turn(&x, &turned))?;
            Some(Rotation { x: found["x"], tables: [found["cos"], found["sin"]], pairing })
        })
    }
}

/// The columns of every rotation's cosines and sines. The layers share those, so each table is read once.
pub struct Angles(Numbering);

impl Angles {
    pub fn find(g: &Graph, body: &Block) -> Self {
        let mut numbering = Numbering::default();
        let rotations = g.nodes_in(body).into_iter().filter_map(|id| Rotation::find(&g.node_ref(id).view()?));
        for table in rotations.flat_map(|rotation| rotation.tables) {
            numbering.of(table);
        }
        Angles(numbering)
    }
}

/// Fuses `x * cos + turned(x) * sin`.
pub fn fuse_rotary_embedding<'g>(sum: Add<'g>, angles: &Angles) -> Planned<'g> {
    let Rotation { x, tables, pairing } = Rotation::find(&sum).ok_or(Skip("no features are turned in pairs"))?;
    let head_axis = head_axis(x, tables)?;
    let is_paired = |columns: &[Column]| {
        let are_equal = |[first, second]: [usize; 2]| columns[first] == columns[second];
        x.known_size(-1).ok() == Some(columns.len() as i64) && pairing.pairs(columns.len()).all(are_equal)
    };
    let have_one_angle = tables.iter().all(|&table| angles.0.get(table).is_some_and(is_paired));
    require(have_one_angle, "the two features of a pair may have different angles")?;
    plan(move || rotate(x, [pairing.halved(tables[0])?, pairing.halved(tables[1])?], pairing, head_axis))
}

/// Fuses `concat(low * cos - high * sin, high * cos + low * sin)`.
pub fn fuse_rotated_halves(concat: Concat) -> Planned {
    let find = || {
        let [first, second] = Vec::from_iter(concat.operands())[..] else { return None };
        let differences = (any("low") * any("cos") - any("high") * any("sin")).find_all(first, |val| val);
        let sums = (any("high") * any("cos") + any("low") * any("sin")).find_all(second, |val| val);
        differences.into_iter().find_map(|found| {
            sums.iter().find(|sum| ["low", "high", "cos", "sin"].into_iter().all(|name| sum[name] == found[name]))?;
            let x = found["low"].producer().filter(|node| matches!(node.op, Slice | Split))?.x();
            let mut numbering = Numbering::default();
            let is_cut = numbering.start_at(x)? == [numbering.of(found["low"])?, numbering.of(found["high"])?].concat();
            let is_half = |name| found[name].known_size(-1).ok().map(|half| 2 * half) == x.known_size(-1).ok();
            let fits = is_cut && is_last_axis(first, concat.axis()) && ["low", "cos", "sin"].into_iter().all(is_half);
            fits.then(|| (x, [found["cos"], found["sin"]]))
        })
    };
    let (x, angles) = find().ok_or(Skip("no features are turned in pairs"))?;
    let head_axis = head_axis(x, angles)?;
    plan(move || rotate(x, angles, Pairing::Halves, head_axis))
}

fn rotate<'g>(x: Val<'g>, [cos, sin]: [Val<'g>; 2], pairing: Pairing, head_axis: i64) -> Result<Val<'g>> {
    let position_axis = 3 - head_axis;
    let all = [x, at_rank(cos, 4)?, at_rank(sin, 4)?];
    let sizes = [(0, common_size(&all, 0)?), (position_axis as usize, common_size(&all, position_axis)?)];
    let x = with_sizes(x, &sizes)?.swap_axes(1, head_axis)?;
    let cos = with_sizes(all[1], &sizes)?.squeeze(&[head_axis]);
    let sin = with_sizes(all[2], &sizes)?.squeeze(&[head_axis]);
    let node = x.graph().node(RotaryEmbedding, [x, cos, sin]).interleaved(pairing == Pairing::Neighbours);
    node.emit().swap_axes(1, head_axis)
}
