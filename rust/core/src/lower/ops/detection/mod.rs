//! The ops of object detectors.

use super::Families;

pub const FAMILIES: Families = &[];
