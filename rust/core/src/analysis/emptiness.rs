//! Finds the unknown sizes that cannot be 0.

use rustc_hash::FxHashSet;

use crate::ir::ops::*;
use crate::ir::{Block, Extent, Graph};

pub struct Emptiness {
    /// The sizes of the maps that windows read and write: a window finds no place in an empty one.
    filled: FxHashSet<Extent>,
    batches: FxHashSet<Extent>,
}

impl Emptiness {
    /// A window in a branch or a loop may never run, and so tells nothing.
    pub fn find(g: &Graph, body: &Block) -> Self {
        let mut filled = FxHashSet::default();
        let mut batches = FxHashSet::default();
        for window in body.nodes.iter().filter_map(|&id| g.node_ref(id).view::<Window>()) {
            for shape in [window.x(), window.result()].into_iter().filter_map(|map| map.ty().shape) {
                filled.extend(shape.iter().skip(2));
                batches.extend(shape.first());
            }
        }
        Emptiness { filled, batches }
    }

    pub fn may_be_zero(&self, size: Extent) -> bool {
        size.known().map_or_else(|| !self.filled.contains(&size), |size| size == 0)
    }

    /// Whether it is the batch size of a window's input.
    pub fn counts_pictures(&self, size: Extent) -> bool {
        self.batches.contains(&size)
    }
}
