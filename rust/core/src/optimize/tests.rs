//! Each rule's snapshot, and what the rules make of a graph together.

use super::*;
use crate::ir::tensor::DType::{self, F16, F32, F64, I32};
use crate::ir::{Block, Dim, Graph, Type, Val};
use crate::rewrite::testing::*;

fn wrapped<'g>(x: Val<'g>, added: i64, dropped: i64, pads: [i64; 5]) -> Val<'g> {
    x.unsqueeze(&[added]).pad(&pads.map(Dim::Known), &[Dim::Known(0); 5], x.like(0)).squeeze(&[dropped])
}

fn product<'g>(g: &'g Graph, rows: &[i64], dtype: DType) -> Val<'g> {
    input(g, rows).cast(dtype).matmul(weight(g, &[4, 3]).cast(dtype))
}

fn exactly<'g>(x: Val<'g>, order: &[i64]) -> Val<'g> {
    x.reshape_to(&order.iter().map(|&axis| x.dim(axis).unwrap()).collect::<Vec<_>>())
}

fn branch(g: &Graph) -> Vec<Val<'_>> {
    let x = image(g);
    either(|| vec![x.apply(Exp), conv(x)], || vec![-x, conv(-x)], g)
}

/// The first value is made from the second, and the third only from itself.
fn looped(g: &Graph, goes_on_by_third: bool) -> Vec<Val<'_>> {
    let entries = [input(g, &[]), input(g, &[]), input(g, &[])];
    let results = g.repeat(Some(g.int(3)), None, &entries, |_, carried| {
        let next = vec![carried[0] + carried[1], carried[1].apply(Exp), carried[2].apply(Sin)];
        Ok((goes_on_by_third.then(|| carried[2].less(0)), next))
    });
    results.unwrap()
}

fn linear(x: Val, outputs: usize) -> Val {
    let g = x.graph();
    let inputs = x.known_size(1).unwrap() as usize;
    g.node(Gemm, [x, weight(g, &[inputs, outputs]), weight(g, &[outputs])]).emit()
}

fn gate(g: &Graph) -> Val<'_> {
    input(g, &[1, 4, 1, 1])
}

fn strided_pool(x: Val) -> Val {
    window(AveragePool, &[x], 0).strides([2, 2]).emit()
}

/// Adds `term` to a matrix in each round.
fn adding<'g>(g: &'g Graph, count: Val<'g>, term: impl Fn(Val<'g>) -> Val<'g>) -> Vec<Val<'g>> {
    let outer = input(g, &[4, 4]);
    g.repeat(Some(count), None, &[input(g, &[4, 4])], |_, carried| Ok((None, vec![carried[0] + term(outer)]))).unwrap()
}

fn flag(g: &Graph) -> Val<'_> {
    g.input(Type::fixed(DType::Bool, &[]))
}

fn per_channel(g: &Graph) -> Val<'_> {
    g.vector(F32, &[1.0, 2.0, 3.0, 4.0]).reshape(&[4, 1, 1])
}

snapshots! {
    [UNUSED_RESULTS, SIMPLIFICATIONS, PIXELS].concat(), |_, _, _| ();

    fold_pixels {
        divided: |g| window(Conv, &[image(g) / per_channel(g), weight(g, &[2, 4, 3, 3])], 1).emit();
        shifted: |g| conv(image(g) - per_channel(g));
        swapped_channels_last: |g| window(Conv, &[input(g, &[1, 8, 8, 3]).gather(3, g.ints(&[2, 1, 0])).transpose(&[0, 3, 1, 2]), weight(g, &[2, 3, 3, 3])], 1).emit();
        shifted_and_padded: |g| window(Conv, &[image(g) - per_channel(g), weight(g, &[2, 4, 3, 3])], 1).emit() => "the padding would lose the mean too";
        divided_in_groups: |g| window(Conv, &[image(g) / per_channel(g), weight(g, &[2, 2, 3, 3])], 1).group(2).emit();
        swapped_in_groups: |g| window(Conv, &[input(g, &[1, 3, 8, 8]).gather(1, g.ints(&[2, 1, 0])), weight(g, &[3, 1, 3, 3])], 1).group(3).emit() => "the channels would change groups";
        plain: |g| conv(image(g)) => "the input is not normalised";
        later: |g| conv(image(g).apply(Exp) - per_channel(g)) => "the step is not one on an input's pixels";
        by_column: |g| conv(image(g) - g.vector(F32, &[1.0; 8])) => "the step is not one for each channel";
        computed_filter: |g| window(Conv, &[image(g) / per_channel(g), input(g, &[2, 4, 3, 3])], 0).emit() => "the filter cannot be changed";
    }

    measure_raw_pixels {
        divided: |g| (input(g, &[1, 4, -1, -1]) / per_channel(g)).shape_tensor();
    }

    drop_unused_results {
        of_a_branch: |g| branch(g)[0];
        of_a_loop: |g| looped(g, false)[0];
        with_what_they_read: |g| looped(g, false)[2];
        all_read: branch => "every result is needed";
        read_by_the_condition: |g| looped(g, true)[0] => "every result is needed";
    }

    drop_neutral_operand {
        zero_and_one: |g| g.vector(F32, &[1.0; 8]) * (image(g) + 0.0);
        from_zero: |g| 0.0 - image(g) => "no operand is neutral";
        broadcasting_zero: |g| input(g, &[1]) + g.vector(F32, &[0.0; 3]) => "the type or the shape changes";
    }

    drop_repetition {
        twice_each: |g| (-(-image(g))).apply(Relu).apply(Relu);
        once_each: |g| (-image(g)).apply(Relu) => "the op does not repeat";
    }

    drop_cast_and_back {
        lossless: |g| image(g).cast(F64).cast(F32);
        single: |g| image(g).cast(F64) => "the input is not a cast";
        lossy: |g| image(g).cast(F16).cast(F32) => "the first cast loses information";
        onward: |g| image(g).cast(F64).cast(F16) => "the type or the shape changes";
    }

    join_slices {
        two_axes: |g| image(g).slice(2, 1, 3).slice(-1, 0, 4);
        single: |g| image(g).slice(2, 1, 3) => "the input is not a slice";
        shared: |g| { let x = image(g).slice(2, 1, 3); vec![x.slice(3, 0, 4), x] } => "the first slice has other users";
        computed_bound: |g| image(g).slice(2, 1, Dim::from(sizes(g, 1))).slice(3, 0, 4) => "a bound is computed at run time";
        one_axis: |g| image(g).slice(3, 1, 7).slice(-1, 0, 4) => "both cut one axis";
    }

    join_transposes {
        two: |g| channels_last(channels_last(image(g)));
        single: |g| channels_last(image(g)) => "the input is not a transpose";
    }

    sink_transpose {
        through_a_bias: |g| (channels_last(image(g)) + weight(g, &[4])).apply(Relu);
        through_a_join: |g| g.concat(&[channels_last(image(g)), channels_last(image(g))], -1);
        through_pad_slice_and_mean: |g| padded(channels_last(image(g)), [0, 1, 2, 0], 1.0).slice(2, 1, 4).reduce(ReduceMean, &[1], true);
        other_permutation: |g| image(g).transpose(&[0, 2, 1, 3]).apply(Relu) => "no input has its channels moved last";
        plain_operand: |g| channels_last(image(g)) + input(g, &[4]) => "another input would need a transpose";
        computed_pads: |g| channels_last(image(g)).with(Pad, sizes(g, 8)) => "the axes are computed at run time";
        dropped_axis: |g| channels_last(image(g)).reduce(ReduceMean, &[1], false) => "the reduction drops axes";
        shared_source: |g| { let x = channels_last(image(g)); vec![x.slice(1, 0, 2), x] } => "each slice would get a transpose of its own";
    }

    unwrap_pad {
        as_paddle_saves_it: |g| wrapped(image(g), 2, 2, [0, 0, 0, 1, 2]);
        plain_squeeze: |g| image(g).squeeze(&[0]) => "not a wrapped Pad";
        computed_pads: |g| image(g).unsqueeze(&[0]).with(Pad, sizes(g, 10)).squeeze(&[0]) => "the pads are computed at run time";
        other_axes: |g| wrapped(image(g), 2, 0, [0, 0, 0, 1, 1]) => "other axes are added than dropped";
        padded_unit_axis: |g| image(g).unsqueeze(&[2]).pad(&[0, 0, 1, 0, 0].map(Dim::Known), &[0, 0, -1, 0, 0].map(Dim::Known), g.scalar(F32, 0.0)).squeeze(&[2]) => "an added axis is padded";
    }

    fold_pad {
        into_conv: |g| conv(border(image(g), 0.0));
        through_quantising: |g| conv(quantized(border(image(g), 0.0), [3.0, 3.0]));
        through_a_fake_quantizer: |g| conv(fake_quantized(border(image(g), 0.0)));
        through_a_transpose: |g| conv(padded(input(g, &[1, 8, 8, 4]), [0, 1, 1, 0], 0.0).transpose(&[0, 3, 1, 2]));
        into_an_average: |g| window(AveragePool, &[border(image(g), 0.0)], 0).emit();
        into_a_maximum_after_relu: |g| window(MaxPool, &[border(image(g).apply(Relu), 0.0)], 0).emit();
        into_a_maximum_as_infinity: |g| window(MaxPool, &[border(image(g), f64::NEG_INFINITY)], 0).emit();
        no_pad: |g| conv(image(g)) => "the input is not padded";
        mirrored: |g| conv(g.node(Pad, [image(g), g.ints(&[0, 0, 1, 1, 0, 0, 1, 1])]).mode(Mode::Reflect).emit()) => "the Pad does not fill with a constant";
        computed_fill: |g| conv(image(g).pad(&[0, 0, 1, 1].map(Dim::Known), &[Dim::Known(0); 4], input(g, &[]))) => "the fill is computed at run time";
        computed_pads: |g| conv(image(g).with(Pad, sizes(g, 8))) => "the pads are computed at run time";
        computed_axes: |g| conv(input(g, &[4, 8, 8]).with(Pad, g.ints(&[0, 1, 1, 0, 1, 1])).with(Unsqueeze, sizes(g, 1))) => "the axes are computed at run time";
        other_fill: |g| conv(border(image(g), 1.0)) => "the fill is not zero";
        padded_batch: |g| conv(padded(image(g), [1, 0, 0, 0], 0.0)) => "the batch or the channels are padded";
        cropping: |g| conv(padded(image(g), [0, 0, -1, 1], 0.0)) => "a negative pad crops";
        auto_pad: |g| g.node(MaxPool, [border(image(g), 0.0)]).kernel_shape([3, 3]).strides([1, 1]).auto_pad(AutoPad::SameUpper).emit() => "the node's own padding depends on the input's size";
        maximum_of_negatives: |g| window(MaxPool, &[border(image(g), 0.0)], 0).emit() => "the fill may exceed the input";
        with_positions: |g| window(MaxPool, &[border(image(g), f64::NEG_INFINITY)], 0).emit_all(2) => "the positions of the maxima count the padding";
        exclusive_average: |g| window(AveragePool, &[border(image(g), 0.0)], 1).emit() => "the pool leaves its own padding out of the divisor";
        wide_pad: |g| window(AveragePool, &[padded(image(g), [0, 0, 2, 2], 0.0)], 0).emit() => "a pad would be over half the kernel";
        shifted_zero: |g| conv(quantized(border(image(g), 0.0), [0.0, 3.0])) => "quantising may change the fill";
        clipped_fill: |g| conv(border(image(g), 0.0).clip(1.0, 2.0)) => "clipping may change the fill";
        shared_step: |g| { let x = quantized(border(image(g), 0.0), [0.0, 0.0]); vec![conv(x), x] } => "a node after the Pad has other users";
    }

    simplify_reshape {
        there_and_back: |g| image(g).unsqueeze(&[2]).squeeze(&[2]);
        chain: |g| image(g).reshape(&[4, 64]).unsqueeze(&[0]).reshape(&[16, -1]);
        computed_target: |g| exactly(input(g, &[-1, 2, 3]), &[0, 2, 1]);
        element: |g| sizes(g, 3).pick(0, 1).unsqueeze(&[0]);
        unranked: |g| image(g).with(Unsqueeze, sizes(g, 1)) => "the rank is decided at run time";
        alone: |g| image(g).reshape(&[4, 64]) => "there is nothing to join or to make constant";
        two_computed: |g| exactly(input(g, &[-1, -1, 3]), &[1, 0, 2]) => "more than one size is computed";
        maybe_empty: |g| exactly(input(g, &[-1, -1, 3]), &[0, 2, 1]) => "a copied size may be 0";
        empty: |g| { let x = input(g, &[-1, 0, 3]); x.with(Reshape, g.sizes(&[3.into(), 0.into(), x.dim(0).unwrap()])) } => "a 0 in the target would copy a size";
    }

    fold_into_convolution {
        bias_norm_and_scale: |g| batch_norm(conv(image(g)) + weight(g, &[1, 4, 1, 1]), weight(g, &[4])) * 0.5 - 1.0;
        grouped_transposed: |g| window(ConvTranspose, &[image(g), weight(g, &[4, 2, 3, 3])], 0).group(2).emit() / weight(g, &[4, 1, 1]);
        bias_on_a_shared_filter: |g| { let w = weight(g, &[4, 4, 3, 3]); let y = window(Conv, &[image(g), w], 0).emit(); window(Conv, &[y + 1.0, w], 0).emit() };
        no_conv: |g| image(g) * 2.0 => "the input is not a convolution";
        shared_result: |g| { let y = conv(image(g)); vec![y + 1.0, y] } => "the convolution has other users";
        unknown_channels: |g| window(Conv, &[image(g), input(g, &[-1, 4, 3, 3])], 0).emit() + 1.0 => "the number of channels is unknown";
        computed_operand: |g| conv(image(g)) + input(g, &[4, 1, 1]) => "the operand is computed at run time";
        computed_statistics: |g| batch_norm(conv(image(g)), input(g, &[4])) => "the operand is computed at run time";
        along_the_width: |g| conv(image(g)) + weight(g, &[6]) => "the operand is not one value for each channel";
        computed_bias: |g| window(Conv, &[image(g), weight(g, &[4, 4, 3, 3]), input(g, &[4])], 0).emit() + 1.0 => "the bias is computed at run time";
        computed_filter: |g| window(Conv, &[image(g), input(g, &[4, 4, 3, 3])], 0).emit() * 2.0 => "the filter is computed at run time";
        shared_filter: |g| { let w = weight(g, &[4, 4, 3, 3]); let one = || window(Conv, &[image(g), w], 0).emit(); vec![one() * 2.0, one()] } => "another node shares the filter";
        half_precision: |g| conv(image(g).cast(F16)) * 2.0 => "a scaled filter may leave the range of its type";
        infinite_factor: |g| conv(image(g)) / 0.0 => "the factor is not finite";
    }

    move_affine_before_clip {
        shifted_relu: |g| conv(image(g)).apply(Relu) * 2.0 + 0.5;
        negated_clip: |g| conv(image(g)).clip(0.0, 6.0) * -2.0;
        no_clip: |g| image(g) * 2.0 => "the input is not clipped";
        no_conv: |g| image(g).apply(Relu) * 2.0 => "no convolution comes before";
        shared: |g| { let y = conv(image(g)).apply(Relu); vec![y * 2.0, y] } => "a value on the way has other users";
        by_channel: |g| conv(image(g)).apply(Relu) * g.vector(F32, &[1.0, 2.0, 3.0, 4.0]).reshape(&[4, 1, 1]) => "not one stored scale and shift for all channels";
        crossed_bounds: |g| conv(image(g)).clip(1.0, -1.0) * 2.0 => "the bounds are not an interval of known numbers";
    }

    fold_into_next_convolution {
        scale_and_shift: |g| conv(image(g) * 2.0 + g.vector(F32, &[1.0, 2.0, 3.0, 4.0]).reshape(&[4, 1, 1]));
        scale_through_padding: |g| layer(image(g) / 4.0, 2, 3).emit();
        along_the_width: |g| conv(image(g) * g.vector(F32, &[2.0; 8])) => "the input is not scaled or shifted by stored numbers";
        shared: |g| { let x = image(g) * 2.0; vec![conv(x), x] } => "the input has other users";
        computed_filter: |g| window(Conv, &[image(g) * 2.0, input(g, &[4, 4, 3, 3])], 0).emit() => "the filter is not a float32 weight of this node alone";
        shift_through_padding: |g| layer(image(g) + 1.0, 2, 3).emit() => "the padding would be shifted too";
        large_shift: |g| conv(image(g) - 1e4) => "the sums would lose digits to a large shift";
    }

    join_convolutions {
        narrowing: |g| layer(layer(image(g), 8, 3).emit(), 2, 1).emit();
        alone: |g| conv(image(g)) => "the input is not a convolution of one group";
        wide_second: |g| conv(conv(image(g))) => "the second convolution is not pointwise";
        shared: |g| { let y = conv(image(g)); vec![layer(y, 2, 1).emit(), y] } => "the first layer has other users";
        bottleneck: |g| layer(layer(image(g), 1, 1).emit(), 4, 1).emit() => "the two layers have less to compute than one would";
    }

    join_products {
        narrowing: |g| linear(linear(input(g, &[-1, 4]), 4), 2);
        alone: |g| linear(input(g, &[2, 4]), 4) => "the input is not a linear layer";
        shared: |g| { let y = linear(input(g, &[2, 4]), 4); vec![linear(y, 2), y] } => "the first layer has other users";
        computed_matrix: |g| linear(g.node(Gemm, [input(g, &[2, 4]), input(g, &[4, 4])]).emit(), 2) => "a layer is not a float32 matrix of its own and a bias";
        large: |g| linear(linear(input(g, &[2, 1024]), 1024), 1024) => "the layers are too large to multiply when converting";
    }

    merge_branches {
        as_in_repvgg: |g| { let x = image(g); layer(x, 2, 1).emit() + layer(x, 2, 3).emit() };
        two_inputs: |g| conv(image(g)) + conv(image(g)) => "the terms are not convolutions of one input";
        shared: |g| { let x = image(g); let y = conv(x); vec![y + conv(x), y] } => "a term has other users";
        shifted: |g| { let x = image(g); layer(x, 2, 3).pads([2, 2, 0, 0]).emit() + layer(x, 2, 3).emit() } => "neither window lies within the other";
    }

    fold_residual_into_gate {
        residual: |g| { let x = conv(image(g)); x + x * gate(g).apply(Sigmoid) };
        of_an_input: |g| { let x = image(g); x + x * gate(g).apply(Sigmoid) } => "the map may be infinite";
        any_factor: |g| { let x = image(g); x + x * gate(g) } => "the gate may be negative";
        whole_map: |g| { let x = image(g); x + x * image(g) } => "not a map plus the same map times a gate";
        shared: |g| { let x = image(g); let y = x * gate(g); vec![x + y, y] } => "the gated map has other users";
    }

    pool_before_convolution {
        strided: |g| strided_pool(layer(image(g), 2, 1).emit());
        global: |g| { let y = layer(image(g), 8, 1).emit(); vec![y.apply(GlobalAveragePool), y] };
        wide_kernel: |g| strided_pool(conv(image(g))) => "the input is not a pointwise convolution by a stored float32 filter";
        narrowing: |g| layer(image(g), 2, 1).emit().apply(GlobalAveragePool) => "there would be no less to compute";
    }

    fold_crop_into_padding {
        first_row: |g| layer(image(g), 2, 3).emit().slice(2, 1, i64::MAX);
        no_conv: |g| image(g).slice(2, 1, 8) => "not the only use of a convolution";
        two_rows: |g| layer(image(g), 2, 3).emit().slice(2, 2, 8) => "it cuts more than the results of the first pads";
        last_row: |g| layer(image(g), 2, 3).emit().slice(2, 1, 7) => "it cuts more than the results of the first pads";
    }

    hoist_invariants {
        some_rounds: |g| adding(g, g.int(3), |x| x.gather(0, g.ints(&[3, 2, 1, 0])).apply(Exp));
        perhaps_none: |g| adding(g, sizes(g, 1), |x| (x.matmul(weight(g, &[4, 4])) + 1.0).gather(0, sizes(g, 4)));
        random: |g| adding(g, g.int(3), |x| x.apply(RandomNormalLike)) => "no node can leave the loop";
    }

    flag_without_branch {
        as_a_break_leaves_it: |g| { let before = flag(g); either(|| vec![g.scalar(DType::Bool, 1.0)], || vec![before], g) };
        two_flags: |g| either(|| vec![flag(g)], || vec![flag(g)], g);
        computing: branch => "a branch computes something";
        tensors: |g| either(|| vec![image(g)], || vec![image(g)], g) => "a result is not a single flag";
    }

    multiply_by_varying_filters {
        pointwise: |g| window(Conv, &[image(g), input(g, &[-1, 4, 1, 1])], 0).kernel_shape([1, 1]).emit();
        stored: |g| conv(image(g)) => "the number of filters is known";
        window: |g| window(Conv, &[image(g), input(g, &[-1, 4, 3, 3])], 0).emit() => "it is no plain product";
    }

    fuse_gemm {
        linear: |g| product(g, &[-1, 4], F32) + weight(g, &[3]);
        large_transposed_weight: |g| input(g, &[2, 1024]).matmul(weight(g, &[512, 1024]).transpose(&[1, 0])) + weight(g, &[512]);
        no_product: |g| image(g) + 1.0 => "neither term is a matrix product";
        shared_product: |g| { let y = product(g, &[2, 4], F32); vec![y + 1.0, y] } => "the product has other users";
        batched: |g| product(g, &[5, 2, 4], F32) + 1.0 => "a factor is not a matrix";
        integers: |g| product(g, &[2, 4], I32) + 1 => "Gemm is only for floats";
        computed_addend: |g| product(g, &[2, 4], F32) + input(g, &[3]) => "the addend is computed at run time";
        larger_addend: |g| product(g, &[1, 4], F32) + weight(g, &[2, 3]) => "the addend would broadcast the product";
    }
}

snapshots! {
    CSE, |g, body: &mut Block, _| Duplicates::find(g, body);

    eliminate_common_subexpression {
        twins: |g| { let x = image(g); x.apply(Exp) + x.apply(Exp) };
        equal_sizes: |g| { let x = input(g, &[-1, 2]); x.shape_tensor() * x.apply(Exp).shape_tensor() };
        random_twins: |g| { let x = image(g); x.apply(RandomNormalLike) - x.apply(RandomNormalLike) } => "each random node draws its own numbers";
        branches: |g| either(|| vec![image(g)], || vec![image(g)], g) => "blocks are not compared";
        in_other_branches: |g| { let x = image(g); let one = || vec![x.apply(Exp)]; either(one, one, g)[0] + x.apply(Exp) } => "no earlier node in reach is the same";
        negative_zero: |g| { let x = image(g); border(x, 0.0) + border(x, -0.0) } => "no earlier node in reach is the same";
    }
}

#[test]
fn the_rules_work_together() {
    fn nhwc_conv(x: Val) -> Val {
        channels_last(conv(x.transpose(&[0, 3, 1, 2])))
    }
    let graphs: [fn(&Graph) -> Val; 4] = [
        |g| nhwc_conv((nhwc_conv(input(g, &[1, 8, 8, 4])) + weight(g, &[4])).apply(Relu)),
        |g| conv(wrapped(image(g), 2, 2, [0, 0, 0, 1, 2])),
        |g| either(|| vec![conv(image(g)) + 1.0], || vec![conv(image(g)) * 2.0], g)[0],
        |g| g.fill(g.ints(&[1024, 1024]), g.scalar(F32, 1.0)),
    ];
    let optimized = graphs.map(|build| {
        let g = Graph::new(None, 0);
        let mut body = built(&g, build);
        let before = g.print(&body);
        run_to_fixpoint(&g, &mut body, &simplifications()).unwrap();
        format!("{before}optimized:\n{}", g.print(&body))
    });
    insta::with_settings!({ prepend_module_to_snapshot => false }, { insta::assert_snapshot!(optimized.join("\n")) });
}
