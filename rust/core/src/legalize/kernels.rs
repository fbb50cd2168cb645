//! Which element types a runtime computes each op in, at each opset. A table's head describes its format.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::Deserialize;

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
    inputs: String,
    outputs: String,
    /// The types from each opset on.
    steps: Vec<(u32, Vec<(DType, Support)>)>,
}

#[derive(Deserialize)]
struct Table {
    kernel: Vec<ListedRow>,
}

#[derive(Deserialize)]
struct ListedRow {
    ops: Vec<String>,
    inputs: String,
    outputs: String,
    from: BTreeMap<u32, ListedTypes>,
}

#[derive(Deserialize)]
struct ListedTypes {
    types: Vec<String>,
    #[serde(default)]
    newer: Vec<String>,
}

impl ListedRow {
    fn row(&self) -> Row {
        let with = |names: &[String], support| {
            Vec::from_iter(names.iter().filter_map(|name| DType::from_name(name)).map(|dtype| (dtype, support)))
        };
        let step = |(&opset, listed): (&u32, &ListedTypes)| {
            (opset, [with(&listed.types, Support::AllVersions), with(&listed.newer, Support::NewerVersions)].concat())
        };
        Row { inputs: self.inputs.clone(), outputs: self.outputs.clone(), steps: self.from.iter().map(step).collect() }
    }
}

fn is_marked(marks: &str, position: usize) -> bool {
    marks.as_bytes()[position.min(marks.len() - 1)] == b'T'
}

impl Row {
    pub fn has_main_type_at_input(&self, position: usize) -> bool {
        is_marked(&self.inputs, position)
    }

    pub fn has_main_type_at_output(&self, position: usize) -> bool {
        is_marked(&self.outputs, position)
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
        let table: Table = toml::from_str(table).expect("the table is part of the source");
        let mut rows = FxHashMap::default();
        for listed in &table.kernel {
            let row = listed.row();
            rows.extend(listed.ops.iter().filter_map(|name| OpType::named(name)).map(|op| (op, row.clone())));
        }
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
