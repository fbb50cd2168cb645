use super::*;
use crate::ir::tensor::DType::{Bool, F32, F64};
use crate::ir::{Block, Dim, Graph, Type, Val};
use crate::rewrite::testing::*;
use crate::targets::Target;

fn runtime(_: &Graph, _: &mut Block, opset: u32) -> Runtime {
    Target::named("onnxruntime").unwrap().runtime(opset).unwrap()
}

fn heads(g: &Graph) -> Val<'_> {
    input(g, &[1, 4, 3, 8])
}

fn repeated(g: &Graph) -> Val<'_> {
    input(g, &[1, 2, 3, 8]).unsqueeze(&[2]).with(Tile, g.ints(&[1, 1, 2, 1, 1])).reshape(&[1, 4, 3, 8])
}

fn logits(key: Val) -> Val {
    heads(key.graph()).matmul(key.transpose(&[0, 1, 3, 2])) * 0.5
}

fn mixed(logits: Val) -> Val {
    logits.softmax(-1).matmul(heads(logits.graph()))
}

fn filled(logits: Val, number: f64) -> Val {
    logits.graph().input(Type::fixed(Bool, &[3, 3])).select(logits, number)
}

fn masked(mask: Val) -> Val {
    let g = mask.graph();
    g.node(Attention, [heads(g), heads(g), heads(g), mask]).scale(0.5).emit()
}

fn root_mean_square(x: Val, axis: i64) -> Val {
    (x.with(Pow, 2.0).reduce(ReduceMean, &[axis], true) + 1e-5).apply(Sqrt)
}

fn normalized(x: Val) -> Val {
    x * root_mean_square(x, -1).apply(Reciprocal)
}

fn unscaled_norm(g: &Graph) -> Val<'_> {
    g.node(RMSNormalization, [heads(g), g.vector(F32, &[1.0; 8])]).axis(-1).epsilon(1e-5).emit()
}

fn twice(g: &Graph) -> Val<'_> {
    let angles = input(g, &[3, 4]);
    g.concat(&[angles, angles], 1)
}

fn rotated<'g>(x: Val<'g>, angles: Val<'g>) -> Val<'g> {
    x * angles.apply(Cos) + x.graph().concat(&[-x.slice(3, 4, 8), x.slice(3, 0, 4)], 3) * angles.apply(Sin)
}

fn rotated_halves<'g>(x: Val<'g>, angles: Val<'g>) -> Val<'g> {
    let [cos, sin] = [Cos, Sin].map(|op| angles.apply(op));
    let halves = x.split(3, &[Dim::Known(4); 2]);
    x.graph().concat(&[halves[0] * cos - halves[1] * sin, halves[1] * cos + halves[0] * sin], 3)
}

snapshots! {
    SIZES, runtime;

    measure_shared_heads {
        gathered: |g| input(g, &[-1, 2, 3, 8]).gather(1, g.ints(&[0, 0, 1, 1])).apply(Shape);
        in_turns: |g| input(g, &[-1, 2, 3, 8]).gather(1, g.ints(&[0, 1, 0, 1])).apply(Shape) => "no heads are repeated";
    }
    measure_factors {
        product @ 23: |g| logits(input(g, &[1, 4, -1, 8])).apply(Shape);
        old: |g| logits(input(g, &[1, 4, -1, 8])).apply(Shape) => "the opset has no Attention";
        other @ 23: |g| input(g, &[-1]).apply(Shape) => "these are no logits";
    }
}

snapshots! {
    FUSIONS, runtime;

    fuse_attention {
        shared_heads @ 23: |g| (logits(repeated(g)) + input(g, &[3])).softmax(-1).matmul(repeated(g));
        fill @ 23: |g| mixed(filled(logits(heads(g)), -1e4));
        old: |g| mixed(logits(heads(g))) => "the opset has no Attention";
        columns @ 23: |g| logits(heads(g)).softmax(2).matmul(heads(g)) => "the left factor is no softmax of rows";
        given @ 23: |g| mixed(input(g, &[3, 3])) => "the logits are no product of queries and keys";
        returned @ 23: |g| { let scores = logits(heads(g)); vec![scores, mixed(scores)] }
            => "the logits or their softmax have other users";
        double @ 23: |g| logits(heads(g)).softmax(-1).cast(F64).matmul(heads(g).cast(F64)) => "it is in another type";
        five_axes @ 23: |g| mixed(logits(heads(g)) + input(g, &[2, 1, 1, 3, 3])) => "the op takes no such shapes";
        mild_fill @ 23: |g| mixed(filled(logits(heads(g)), -1.0)) => "no mask gives the same answer";
    }
    fuse_rms_norm {
        reciprocal: |g| normalized(heads(g));
        product: |g| heads(g) * heads(g) => "it is no RMS norm";
        channels: |g| { let x = heads(g); x / root_mean_square(x, 1) } => "it is not over the last axis alone";
        double: |g| normalized(heads(g).cast(F64)) => "it is in another type";
        centered: |g| normalized(heads(g) - heads(g)) => "it is part of a layer norm";
        quotient: |g| { let x = heads(g); x / root_mean_square(x, -1) } => "it is in the form that runtimes fuse";
    }
    fold_scale_into_rms_norm {
        vector @ 23: |g| weight(g, &[8]) * unscaled_norm(g);
        matrix: |g| unscaled_norm(g) * weight(g, &[3, 8]) => "the factor is not one number for each feature";
        other: |g| heads(g) * weight(g, &[8]) => "no factor is an unscaled RMS norm";
    }
}

snapshots! {
    PLAIN_FORMS, runtime;

    multiply_by_groups {
        keys: |g| logits(repeated(g));
        distinct: |g| logits(heads(g)) => "no heads are repeated";
        one_head: |g| input(g, &[3, 3]).matmul(repeated(g)) => "the left factor broadcasts";
    }
    decompose_rms_normalization {
        old: unscaled_norm;
        new @ 23: unscaled_norm => "the opset has the newest form";
    }
}

fn split_heads(g: &Graph) -> Val<'_> {
    input(g, &[1, 3, 4, 8]).transpose(&[0, 2, 1, 3])
}

fn rotary(x: Val) -> Val {
    let g = x.graph();
    g.node(RotaryEmbedding, [x, input(g, &[1, 3, 4]), input(g, &[1, 3, 4])]).interleaved(false).emit()
}

snapshots! {
    LAYOUTS, runtime;

    merge_rotated_heads {
        split @ 23: |g| rotary(split_heads(g));
        given: |g| rotary(heads(g)) => "the heads were not split off the features";
    }
    merge_attended_heads {
        split @ 23: |g| g.node(Attention, [0; 3].map(|_| split_heads(g))).scale(0.5).emit();
    }
}

snapshots! {
    ROTATIONS, |g: &Graph, body: &mut Block, _| Angles::find(g, body);

    fuse_rotary_embedding {
        halves @ 23: |g| rotated(heads(g), twice(g));
        free_angles: |g| rotated(heads(g), input(g, &[3, 8])) => "the two features of a pair may have different angles";
        by_head: |g| rotated(heads(g), heads(g)) => "the heads do not share their angles";
        double: |g| rotated(heads(g).cast(F64), twice(g).cast(F64)) => "it is in another type";
        other: |g| heads(g) * heads(g) + heads(g) * heads(g) => "no features are turned in pairs";
    }
    fuse_rotated_halves {
        split @ 23: |g| rotated_halves(heads(g), input(g, &[3, 4]));
        other: twice => "no features are turned in pairs";
    }
}

snapshots! {
    MASKS, |g: &Graph, body: &mut Block, _| ValueRanges::find(g, body);

    keep_masked_rows {
        given @ 23: |g| masked(input(g, &[3, 3]));
        ordinary: |g| masked(filled(g.scalar(F32, 0.0), -1e4)) => "the mask holds only ordinary numbers";
        none: |g| g.node(Attention, [heads(g); 3]).scale(0.5).emit() => "it has no mask";
    }
}
