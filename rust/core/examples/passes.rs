//! Prints a model's graph after each pass: `cargo run --example passes -- MODEL.json [OPSET [TARGET]]`.

use p2o_core::{Options, print_passes};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (model, usual) = (arguments.first().ok_or("name a model.json")?, Options::default());
    let opset = arguments.get(1).map_or(Ok(usual.opset), |opset| opset.parse())?;
    let options = Options { opset, target: arguments.get(2).map_or(usual.target, |target| target), ..usual };
    for (pass, graph) in print_passes(model.as_ref(), &options).map_err(|problems| problems[0].to_string())? {
        println!("{pass}\n{graph}");
    }
    Ok(())
}
