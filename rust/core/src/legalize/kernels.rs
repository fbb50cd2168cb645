//! Which element types ONNX allows and ONNX Runtime computes, for each op and opset.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::tensor::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    None,
    NewerRuntimes,
    AllRuntimes,
}

/// One line of `kernels.txt`, parsed only as far as it is asked: a conversion needs few of them.
#[derive(Clone, Copy)]
pub struct Kernels {
    inputs: &'static str,
    outputs: &'static str,
    steps: &'static str,
}

fn is_marked(marks: &str, position: usize) -> bool {
    marks.as_bytes()[position.min(marks.len() - 1)] == b'T'
}

impl Kernels {
    pub fn of(op: &str) -> Option<Kernels> {
        static TABLE: LazyLock<FxHashMap<&str, Kernels>> = LazyLock::new(|| {
            let parse = |line: &'static str| {
                let mut fields = line.splitn(4, ' ');
                Some((
                    fields.next()?,
                    Kernels { inputs: fields.next()?, outputs: fields.next()?, steps: fields.next()? },
                ))
            };
            include_str!("kernels.txt").lines().filter(|line| !line.starts_with('#')).filter_map(parse).collect()
        });
        TABLE.get(op).copied()
    }

    pub fn has_main_type_at_input(self, position: usize) -> bool {
        is_marked(self.inputs, position)
    }

    pub fn has_main_type_at_output(self, position: usize) -> bool {
        is_marked(self.outputs, position)
    }

    fn steps(self) -> impl Iterator<Item = (u32, &'static str)> {
        self.steps
            .split(' ')
            .filter_map(|step| step.split_once(':').and_then(|(opset, types)| Some((opset.parse().ok()?, types))))
    }

    pub fn first_opset(self) -> u32 {
        self.steps().next().map_or(0, |(opset, _)| opset)
    }

    pub fn support(self, dtype: DType, opset: u32) -> Support {
        let types = self.steps().take_while(|&(first, _)| first <= opset).last().map_or("", |(_, types)| types);
        match types.split(',').find_map(|listed| listed.strip_prefix(dtype.name())) {
            Some("") => Support::AllRuntimes,
            Some(_) => Support::NewerRuntimes,
            None => Support::None,
        }
    }
}

#[test]
fn reads_the_table() {
    let max = Kernels::of("Max").unwrap();
    assert_eq!(max.support(DType::I64, 11), Support::None);
    assert_eq!(max.support(DType::I64, 12), Support::AllRuntimes);
    assert!(max.has_main_type_at_input(5));
    assert!(!Kernels::of("Where").unwrap().has_main_type_at_input(0));
    assert_eq!(Kernels::of("Range").unwrap().first_opset(), 11);
}
