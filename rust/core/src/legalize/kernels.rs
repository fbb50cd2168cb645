//! Which element types a runtime computes each op in, at each opset. A table's head describes its format.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::unsupported::Unsupported;
use crate::ir::ops::OpType;
use crate::ir::tensor::DType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    None,
    NewerVersions,
    AllVersions,
}

pub struct Kernels {
    /// The runtime's name, for refusals.
    pub title: &'static str,
    pub opsets: RangeInclusive<u32>,
    pub unsupported: &'static [Unsupported],
    rows: FxHashMap<OpType, Row>,
}

#[derive(Clone)]
pub struct Row {
    inputs: &'static str,
    outputs: &'static str,
    /// The types from each opset on.
    steps: Vec<(u32, Vec<(DType, Support)>)>,
}

fn is_marked(marks: &str, position: usize) -> bool {
    marks.as_bytes()[position.min(marks.len() - 1)] == b'T'
}

impl Row {
    pub fn has_main_type_at_input(&self, position: usize) -> bool {
        is_marked(self.inputs, position)
    }

    pub fn has_main_type_at_output(&self, position: usize) -> bool {
        is_marked(self.outputs, position)
    }

    pub fn first_opset(&self) -> u32 {
        self.steps.first().map_or(0, |(opset, _)| *opset)
    }
}

impl Kernels {
    pub fn parse(
        title: &'static str,
        table: &'static str,
        opsets: RangeInclusive<u32>,
        unsupported: &'static [Unsupported],
    ) -> Self {
        let listed = |name: &str| match name.strip_suffix('+') {
            Some(name) => Some((DType::from_name(name)?, Support::NewerVersions)),
            None => Some((DType::from_name(name)?, Support::AllVersions)),
        };
        let step = |step: &str| {
            let (opset, types) = step.split_once(':')?;
            Some((opset.parse().ok()?, types.split(',').filter_map(listed).collect()))
        };
        let rows = |line: &'static str| {
            let mut fields = line.split(' ');
            let ops = fields.next()?;
            let inputs = fields.next()?;
            let outputs = fields.next()?;
            let row = Row { inputs, outputs, steps: fields.filter_map(step).collect() };
            Some(ops.split(',').filter_map(OpType::named).map(move |op| (op, row.clone())))
        };
        let mut rows: FxHashMap<_, Row> = table.lines().filter_map(rows).flatten().collect();
        for entry in unsupported.iter().filter(|entry| entry.is_plain()) {
            for (&op, row) in &mut rows {
                row.steps.iter_mut().for_each(|(_, types)| types.retain(|&(dtype, _)| !entry.covers(op, dtype)));
            }
        }
        Kernels { title, opsets, unsupported, rows }
    }

    pub fn row(&self, op: OpType) -> Option<&Row> {
        self.rows.get(&op)
    }

    pub fn support(&self, op: OpType, dtype: DType, opset: u32) -> Support {
        let step = self.row(op).and_then(|row| row.steps.iter().rfind(|(first, _)| *first <= opset));
        step.and_then(|(_, types)| types.iter().find(|(listed, _)| *listed == dtype))
            .map_or(Support::None, |found| found.1)
    }
}
