//! Prints a model's graph after each pass that changes it: `cargo run --example passes -- MODEL.json [CONFIG]`.
//!
//! `CONFIG` is JSON, such as `{"opset": 11, "target": "mnn"}`.

use std::path::PathBuf;

use p2o_core::{Config, Source};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let graph = PathBuf::from(arguments.next().ok_or("name a model.json")?);
    let config: Config = serde_json::from_str(&arguments.next().unwrap_or("{}".to_owned()))?;
    let weights = graph.with_extension("pdiparams");
    let model = p2o_core::load(Source::Path(graph), Some(Source::Path(weights)))?;
    let mut printed = model.print_passes(&config).map_err(|problems| problems[0].to_string())?;
    printed.dedup_by(|(_, later), (_, earlier)| later == earlier);
    for (pass, graph) in printed {
        println!("after {pass}\n{graph}");
    }
    Ok(())
}
