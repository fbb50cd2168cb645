//! The graphs that `docs/architecture.md` shows are those that the passes give.

use std::path::Path;

use p2o_core::{Config, Source};

#[test]
fn each_graph_on_the_page_is_printed_after_some_pass() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let [graph, weights] =
        ["model.json", "model.pdiparams"].map(|name| Source::Path(root.join("models/tiny_classifier").join(name)));
    let printed = p2o_core::load(graph, Some(weights)).unwrap().print_passes(&Config::default()).unwrap();
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap().replace('\r', "");
    let shown: Vec<_> = page.split("```text\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert_eq!(shown.len(), 2);
    for graph in shown {
        assert!(printed.iter().any(|(_, text)| text.trim() == graph.trim()), "no pass gives\n{graph}");
    }
}
