//! `--fixed-nms`: each output that has a row for each detection keeps its padding.

use crate::ir::Graph;
use crate::ir::model::Model;
use crate::rewrite::prelude::*;

pub fn pad_outputs(g: &Graph, model: &mut Model) -> Result<()> {
    let nodes = model.body.nodes.iter().map(|&id| g.node_ref(id));
    let detections: Vec<FirstRows> = nodes.filter_map(|node| node.view()).collect();
    let (nodes, outputs) = g.capture(|| {
        let outputs = model.body.outputs.iter().map(|&id| padded(g.val(id), &detections).map(Val::id));
        outputs.collect::<Result<Vec<_>>>()
    });
    model.body.nodes.extend(nodes);
    model.body.outputs = outputs?;
    g.eliminate_dead_code(&mut model.body);
    if g.nodes_in(&model.body).into_iter().any(|id| g.node_at(id).op == FirstRows) {
        let warning = "layers after the NMS need the true number of detections, so their sizes depend on the data. \
            To run wholly in fixed sizes, cut the model at the NMS with --outputs";
        model.warnings.push(warning.to_owned());
    }
    Ok(())
}

fn padded<'g>(output: Val<'g>, detections: &[FirstRows<'g>]) -> Result<Val<'g>> {
    if let Some(found) = output.made_by::<FirstRows>() {
        return Ok(found.x());
    }
    let rows = output.extent(0).ok();
    let Some(source) = detections.iter().find(|found| rows.is_some() && found.result().extent(0).ok() == rows) else {
        return Ok(output);
    };
    let g = output.graph();
    let capacity = source.x().dim(0)?;
    let mut sizes = output.dims()?;
    sizes[0] = capacity - sizes[0];
    let lists_detections = output.dtype().is_float() && output.ty() == source.result().ty();
    let filler = if lists_detections {
        g.generate(output.dtype(), &[output.known_size(1)?], |column| if column == 0 { -1.0 } else { 0.0 })
    } else {
        output.like(0)
    };
    let shape = [&[capacity.extent()], &output.shape()?[1..]].concat();
    Ok(g.concat(&[output, filler.expand(g.sizes(&sizes))], 0).assume_shape(shape))
}

/// Writes the first rows of a padded tensor as a slice.
pub fn decompose_first_rows(node: FirstRows) -> Planned {
    plan(move || Ok(node.x().slice(0, 0, Dim::from(node.count())).assume_shape(node.result().shape()?)))
}
