//! Stage 3: optional tidying.

use crate::graph::{Block, Graph};
use crate::options::Options;
use crate::problem::{Problems, Result};

pub fn optimize(g: &Graph, body: &mut Block, options: &Options) -> Result<(), Problems> {
    g.prune(body);
    Ok(options.check_cancelled()?)
}
