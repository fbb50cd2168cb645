//! Recurrent layers, attention and signals.

use super::Families;

pub const FAMILIES: Families = &[];
