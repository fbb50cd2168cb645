//! Finds the unknown sizes that cannot be 0.

use rustc_hash::FxHashSet;

use crate::ir::ops::*;
use crate::ir::{Block, Extent, Graph};

/// The sizes of the maps that windows read and write: a window finds no place in an empty one.
pub struct Emptiness(FxHashSet<Extent>);

impl Emptiness {
    /// A window in a branch or a loop may never run, and so tells nothing.
    pub fn find(g: &Graph, body: &Block) -> Self {
        let mut filled = FxHashSet::default();
        for window in body.nodes.iter().filter_map(|&id| g.node_ref(id).view::<Window>()) {
            for shape in [window.x(), window.result()].into_iter().filter_map(|map| map.ty().shape) {
                filled.extend(shape.iter().skip(2));
            }
        }
        Emptiness(filled)
    }

    pub fn may_be_zero(&self, size: Extent) -> bool {
        size.known().map_or_else(|| !self.0.contains(&size), |size| size == 0)
    }
}
