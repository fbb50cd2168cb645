//! Prints a model's graph after each stage: `cargo run --example stages -- MODEL.json [OPSET [TARGET]]`.

use p2o_core::{Options, print_stages};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (model, usual) = (arguments.first().ok_or("name a model.json")?, Options::default());
    let opset = arguments.get(1).map_or(Ok(usual.opset), |opset| opset.parse())?;
    let options = Options { opset, target: arguments.get(2).map_or(usual.target, |target| target), ..usual };
    for (stage, graph) in print_stages(model.as_ref(), &options).map_err(|problems| problems[0].to_string())? {
        println!("{stage:?}\n{graph}");
    }
    Ok(())
}
