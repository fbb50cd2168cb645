//! The ops of object detectors.

mod anchors;
mod boxes;
mod deformable_conv;
pub mod fixed;
mod greedy;
mod legacy;
mod legacy_regions;
mod matrix_nms;
mod nms;
mod polygon_rounds;
mod polygons;
mod proposals;
mod ragged;
mod roi;
mod yolo_box;

pub use legacy::or_minus_one;

use crate::lower::prelude::*;

pub const FAMILIES: Families = &[
    ("Detection", nms::OPS),
    ("Detection", matrix_nms::OPS),
    ("Detection", yolo_box::OPS),
    ("Detection", anchors::OPS),
    ("Detection", proposals::OPS),
    ("Detection", roi::OPS),
    ("Detection", deformable_conv::OPS),
    ("Paddle 1 and 2", legacy::OPS),
    ("Paddle 1 and 2", legacy_regions::OPS),
];
