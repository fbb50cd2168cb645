//! The targets' files, and each of their rules' snapshots.

use std::collections::BTreeSet;

use super::*;
use crate::analysis::{NearZeroError, Sensitivity};
use crate::ir::ops::*;
use crate::ir::tensor::DType::{Bool, F16, F32, F64, I8, I32, I64, U8};
use crate::ir::{Block, Dim, Extent, Graph, Type, Val};
use crate::rewrite::testing::*;

fn all_rules() -> Vec<Rule<Runtime>> {
    [SUBSTITUTIONS, SPEEDUPS, CANONICALIZATIONS, WORKAROUNDS, FIXUPS].concat()
}

fn names<C>(rules: &[Rule<C>]) -> Vec<&'static str> {
    rules.iter().map(|rule| rule.name).collect()
}

#[test]
fn the_targets_name_every_rule_and_no_other() {
    let named = FILES.iter().flat_map(|(name, _)| Target::named(name).unwrap().rules.keys().map(String::as_str));
    let listed = [
        names(&all_rules()),
        names(EXACT_NEAR_ZERO),
        names(BOUNDS),
        names(LARGE_NUMBERS),
        names(NARROWINGS),
        names(ZERO_SIGNS),
        names(EMPTY_INPUTS),
    ]
    .concat();
    assert_eq!(BTreeSet::from_iter(named), BTreeSet::from_iter(listed));
}

#[test]
fn each_unsupported_use_is_spelt_rightly() {
    for entry in FILES.iter().flat_map(|(name, _)| &Target::named(name).unwrap().unsupported) {
        assert!(entry.misspelt().is_empty() && !entry.what.is_empty(), "{entry:?}");
    }
}

fn matrix(g: &Graph) -> Val<'_> {
    input(g, &[4, 4])
}

fn gated(x: Val, slope: f64) -> Val {
    x * x.graph().node(HardSigmoid, [x]).alpha(slope).beta(0.5).emit()
}

fn quantized_weight(g: &Graph) -> Val<'_> {
    g.node(DequantizeLinear, [weight(g, &[4, 4]).cast(I8), g.scalar(F32, 0.1), g.scalar(I8, 0.0)]).emit()
}

fn selection(g: &Graph) -> Val<'_> {
    selection_over(g, input(g, &[1]))
}

fn selection_over<'g>(g: &'g Graph, least: Val<'g>) -> Val<'g> {
    g.node(NonMaxSuppression, [input(g, &[1, 9, 4]), input(g, &[1, 2, 9]), g.ints(&[9]), input(g, &[1]), least]).emit()
}

fn recurrent<'g>(g: &'g Graph, state: Option<Val<'g>>) -> Val<'g> {
    recurrent_on(input(g, &[5, 2, 3]), state)
}

fn recurrent_on<'g>(x: Val<'g>, state: Option<Val<'g>>) -> Val<'g> {
    let g = x.graph();
    let shape = [x.extent(0).unwrap(), Extent::Known(1), x.extent(1).unwrap(), Extent::Known(4)];
    let operands = [x, weight(g, &[1, 12, 3]), weight(g, &[1, 12, 4]), weight(g, &[1, 24])];
    let node = g.node(GRU, operands.map(Some).into_iter().chain([None, state]));
    node.hidden_size(4).direction(Direction::Forward).typed([Type::tensor(F32, shape)]).emit()
}

fn attending<'g>(query: Val<'g>, memory: Val<'g>) -> Val<'g> {
    query.graph().node(Attention, [query, memory, memory]).scale(0.5).emit()
}

fn instance_norm(x: Val) -> Val {
    let g = x.graph();
    g.node(InstanceNormalization, [x, weight(g, &[4]), weight(g, &[4])]).epsilon(1e-5).emit()
}

fn largest_or_sum(x: Val) -> Vec<Val> {
    let g = x.graph();
    let largest = || vec![g.node(TopK, [x, g.ints(&[1])]).axis(1).emit_all(2)[0]];
    either(largest, || vec![x.reduce(ReduceSum, &[1], true)], g)
}

fn rows_added(g: &Graph) -> Vec<Val<'_>> {
    let rows = matrix(g);
    g.repeat(Some(g.int(4)), None, &[input(g, &[4])], |round, sum| Ok((None, vec![sum[0] + rows.gather(0, round)])))
        .unwrap()
}

fn doubled<'g>(rounds: Val<'g>, x: Val<'g>) -> Vec<Val<'g>> {
    x.graph().repeat(Some(rounds), None, &[x], |_, last| Ok((None, vec![last[0] * 2.0]))).unwrap()
}

fn grown<'g>(first: Val<'g>, row: Val<'g>) -> Vec<Val<'g>> {
    let g = row.graph();
    g.repeat(Some(g.int(3)), None, &[first], |_, rows| Ok((None, vec![g.concat(&[rows[0], row], 0)]))).unwrap()
}

fn best_first<'g>(x: Val<'g>, count: Val<'g>) -> Vec<Val<'g>> {
    x.graph().node(TopK, [x, count]).axis(0).emit_all(2)
}

fn backwards(g: &Graph, end: i64) -> Val<'_> {
    matrix(g).slice_axes(&[0], &[2.into()], &[end.into()], &[Dim::Known(-1)])
}

fn scatter_nd(g: &Graph) -> crate::ir::NodeBuilder<'_> {
    g.node(ScatterND, [image(g), g.input(Type::fixed(I64, &[3, 2])), input(g, &[3, 8, 8])])
}

fn summed(x: Val) -> Val {
    x.graph().node(ScatterElements, [x, sizes(x.graph(), 3), x]).axis(0).reduction(Reduction::Add).emit()
}

fn dft(g: &Graph, length: i64) -> Val<'_> {
    g.node(DFT, [input(g, &[1, length, 1])])
        .inverse(false)
        .typed([Type::tensor(F32, [1, length, 2].map(Extent::Known))])
        .emit()
}

fn layer_norm(x: Val) -> Val {
    x.graph().node(LayerNormalization, [x, weight(x.graph(), &[8])]).axis(-1).epsilon(1e-5).emit()
}

fn residual(g: &Graph) -> Val<'_> {
    input(g, &[1, 4, 8]) + input(g, &[1, 4, 8])
}

fn centred(x: Val) -> Val {
    x - x.reduce(ReduceMean, &[-1], true)
}

fn normalized(x: Val, power: f64, keeps_axis: bool) -> Val {
    x / (x.with(Pow, power).reduce(ReduceMean, &[-1], keeps_axis) + 0.1).apply(Sqrt)
}

fn gathered<'g>(start: Val<'g>, end: Val<'g>, step: i64) -> Val<'g> {
    let g = start.graph();
    matrix(g).gather(0, g.node(Range, [start, end, g.int(step)]).emit())
}

fn rows(g: &Graph) -> Val<'_> {
    input(g, &[-1]).dim(0).unwrap().scalar(g)
}

fn sigmoid(g: &Graph) -> Val<'_> {
    matrix(g).apply(Sigmoid)
}

fn filtered<'g>(op: OpType, x: Val<'g>) -> crate::ir::NodeBuilder<'g> {
    window(op, &[x, weight(x.graph(), &[4, 4, 3, 3])], 1)
}

fn spread(x: Val, outputs: usize) -> Val {
    let g = x.graph();
    let inputs = x.known_size(1).unwrap() as usize;
    let node = g.node(ConvTranspose, [x, weight(g, &[inputs, outputs, 2, 2]), weight(g, &[outputs])]);
    node.kernel_shape([2, 2]).strides([2, 2]).pads([0; 4]).emit()
}

fn gated_layer(g: &Graph, outputs: usize) -> Val<'_> {
    let map = window(Conv, &[image(g), weight(g, &[outputs, 4, 1, 1])], 0).kernel_shape([1, 1]).emit();
    map * input(g, &[1, outputs as i64, 1, 1])
}

fn uneven_pool(g: &Graph, op: OpType) -> Val<'_> {
    window(op, &[image(g)], 0).pads([0, 0, 1, 1]).emit()
}

fn attention<'g>(g: &'g Graph, shape: &[i64]) -> Val<'g> {
    g.node(Softmax, [input(g, shape)]).axis(3).emit().matmul(input(g, shape)).transpose(&[0, 2, 1, 3])
}

fn best(x: Val) -> Val {
    x.graph().node(ArgMax, [x]).axis(1).keepdims(false).emit()
}

fn einsum<'g>(equation: &str, operands: &[Val<'g>], shape: &[usize]) -> Val<'g> {
    operands[0]
        .graph()
        .node(Einsum, operands.iter().copied())
        .equation(equation)
        .typed([Type::fixed(F32, shape)])
        .emit()
}

/// No opset is 0 or 1, so here they stand for half precision and for `--int8`.
fn runtime(_: &Graph, _: &mut Block, opset: u32) -> Runtime {
    let precision = match opset {
        0 => Precision::Float16,
        1 => Precision::Int8,
        _ => Precision::Float32,
    };
    Runtime { precision, ..Target::named("onnxruntime").unwrap().runtime(opset.max(9)).unwrap() }
}

snapshots! {
    all_rules(), runtime;

    dequantize_lone_weight {
        transposed: |g| matrix(g).matmul(quantized_weight(g).transpose(&[1, 0]));
        floats: |g| matrix(g).matmul(weight(g, &[4, 4])) => "the second factor is not a quantised weight";
        both: |g| quantized(matrix(g), [0.0; 2]).matmul(quantized_weight(g)) => "both factors are quantised";
        split: |g| matrix(g).matmul(quantized_weight(g).split(1, &[2.into(); 2])[0]) => "the weight is split";
    }

    refresh_selection {
        of_boxes: |g| { let kept = selection(g); either(|| vec![kept.slice(0, 0, 1)], || vec![kept], g) };
        of_floats: |g| either(|| vec![matrix(g)], || vec![matrix(g)], g) => "the branch does not choose boxes";
        of_integers: |g| either(|| vec![sizes(g, 2)], || either(|| vec![sizes(g, 2)], || vec![-sizes(g, 2)], g), g) => "the branch does not choose boxes";
    }

    slice_after_flip {
        from_the_middle: |g| matrix(g).slice_axes(&[1], &[2.into()], &[(-9).into()], &[(-2).into()]);
        from_before_the_start: |g| matrix(g).slice_axes(&[0, 1], &[1, -7].map(Dim::from), &[3, -9].map(Dim::from), &[1, -1].map(Dim::from));
        flip: |g| matrix(g).flip(&[1]) => "each backward axis is only flipped";
        forwards: |g| matrix(g).slice(0, 1, i64::MAX) => "the slice has no known steps";
    }

    bound_backward_slice {
        huge_end: |g| backwards(g, i64::MAX);
        forwards: |g| matrix(g).slice(0, 1, i64::MAX) => "the slice goes forwards";
        small_end: |g| backwards(g, 0) => "no backward end is huge";
    }

    resize_channels_first {
        cubic: |g| resize(image(g), Mode::Cubic, &[1.0, 2.0, 2.0, 1.0]).emit();
        first_already: |g| resize(image(g), Mode::Cubic, &[1.0, 1.0, 2.0, 2.0]).emit() => "the channels come first";
        bilinear: |g| resize(image(g), Mode::Linear, &[1.0, 2.0, 2.0, 1.0]).emit() => "there is a kernel for this resize";
    }

    scatter_sums_by_elements {
        two_coordinates: |g| scatter_nd(g).reduction(Reduction::Add).emit();
        overwriting: |g| scatter_nd(g).emit() => "the scatter does not add";
    }

    reduce_in_rounds {
        sums: |g| summed(input(g, &[3]));
        maxima: |g| g.node(ScatterElements, [matrix(g), g.ints(&[0, -1, 3, 0]).unsqueeze(&[0]), input(g, &[1, 4])]).axis(1).reduction(Reduction::Max).emit();
        overwriting: |g| g.node(ScatterElements, [input(g, &[3]), sizes(g, 3), input(g, &[3])]).axis(0).emit() => "the scatter overwrites";
    }

    scatter_by_coordinates {
        more_updates: |g| g.node(ScatterElements, [input(g, &[1, 2]), g.ints(&[1, 0, 1]).unsqueeze(&[0]), input(g, &[1, 1]).expand(g.ints(&[1, 3]))]).axis(1).emit();
        reducing: |g| summed(input(g, &[3])) => "it reduces, or has no more updates than cells";
    }

    nonzero_by_scatter {
        of_a_matrix: |g| matrix(g).apply(Relu).apply(NonZero);
        of_a_number: |g| input(g, &[]).apply(NonZero) => "the operand has no axes";
    }

    unroll_loop {
        four_rounds: rows_added;
        unknown_count: |g| doubled(rows(g), matrix(g)) => "the number of rounds is not known";
        growing: |g| g.repeat(Some(g.int(2)), None, &[input(g, &[4])], |_, all| Ok((None, vec![g.concat(&[all[0]; 2], 0)]))).unwrap() => "a value changes its shape, or the body has a block of its own";
        long: |g| doubled(g.int(1 << 20), matrix(g)) => "there would be too many nodes";
    }

    lift_top_k_from_branch {
        fixed: |g| largest_or_sum(matrix(g));
        unknown_rows: |g| largest_or_sum(input(g, &[-1, 4])) => "a side may fail where it is not taken";
        without: |g| either(|| vec![matrix(g)], || vec![matrix(g)], g) => "no side has a top k";
    }

    branch_as_loops {
        found_or_none: |g| { let x = matrix(g); either(|| vec![x.apply(Relu).apply(NonZero)], || vec![x.apply(NonZero)], g) };
        of_floats: |g| either(|| vec![matrix(g)], || vec![matrix(g)], g) => "each result is computed on a GPU";
        of_integers: |g| either(|| vec![sizes(g, 2)], || vec![sizes(g, 2)], g);
        floats_from_sizes: |g| either(|| vec![input(g, &[-1]).shape_tensor().cast(F32) * 2.0], || vec![input(g, &[1])], g);
    }

    list_captures {
        computed: |g| { let step = matrix(g).apply(Relu); g.repeat(Some(g.int(2)), None, &[matrix(g)], |_, sum| Ok((None, vec![sum[0] + step]))).unwrap() };
        one_round: |g| { let step = matrix(g).apply(Relu); g.repeat(Some(g.int(1)), None, &[matrix(g)], |_, sum| Ok((None, vec![sum[0] + step]))).unwrap() };
        an_input: rows_added => "it is nested, or reads nothing that is computed outside";
    }

    decompose_rare_op {
        softsign: |g| matrix(g).apply(Softsign);
        float64: |g| matrix(g).cast(F64).apply(Softsign) => "no accelerator would run it anyway";
    }

    or_by_and {
        one_negated: |g| matrix(g).less(0).or(!matrix(g).less(0));
    }

    gate_as_clip {
        one_cell: |g| g.node(HardSigmoid, [conv(input(g, &[1, 4, 3, 3]))]).alpha(0.2).beta(0.5).emit();
        of_a_map: |g| g.node(HardSigmoid, [conv(image(g))]).alpha(0.2).beta(0.5).emit() => "not the only use of a convolution of one cell";
    }

    fuse_hard_swish {
        spelled_out: |g| gated(matrix(g), 0.166_666_7);
        steeper: |g| gated(matrix(g), 0.2) => "no factor is the other one's standard gate";
        old_opset @ 13: |g| gated(matrix(g), 1.0 / 6.0) => "the opset lacks the op";
    }

    block_hard_swish_fusion {
        gate_second: |g| gated(matrix(g), 1.0 / 6.0);
        no_gate: |g| matrix(g) * 2.0 => "the second factor is not the first one's gate";
    }

    nan_by_equality {
        roots: |g| matrix(g).apply(Sqrt).apply(IsNaN);
    }

    widen_half_scatter {
        half: |g| summed(input(g, &[3]).cast(F16));
        single: |g| summed(input(g, &[3])) => "no half floats are reduced";
    }

    invert_dft_by_conjugates {
        double: |g| { let x = input(g, &[1, 8, 2]).cast(F64); g.node(DFT, [x]).inverse(true).typed([x.ty()]).emit() };
        forward: |g| dft(g, 6) => "it is no inverse in float64";
    }

    widen_dft {
        six: |g| dft(g, 6);
        eight: |g| dft(g, 8) => "the transform keeps its digits";
    }

    block_skip_layer_norm_fusion {
        a_sum: |g| layer_norm(residual(g));
        in_half_precision @ 0: |g| layer_norm(residual(g)) => "half precision is for GPUs, which have a fused kernel of their own";
        no_sum: |g| layer_norm(image(g)) => "the input is not a sum";
        shared: |g| { let x = residual(g); vec![layer_norm(x), x] } => "the sum has other users";
        bias: |g| layer_norm(input(g, &[1, 4, 8]) + weight(g, &[8])) => "only float sequences are fused";
    }

    affine_as_batch_norm {
        after_an_activation: |g| conv(image(g)).apply(HardSwish) * 2.0 + 1.0;
        in_half_precision @ 0: |g| conv(image(g)) * 2.0 => "the blocked layout is for float32";
        no_conv: |g| image(g) * 2.0 => "the input is not an activation of a convolution of images";
        computed: |g| conv(image(g)).apply(Relu) * input(g, &[]) => "not a stored scale or shift for each channel";
    }

    gate_the_filter {
        widening: |g| gated_layer(g, 16);
        no_gate: |g| conv(image(g)) * 2.0 => "not the only use of a pointwise convolution, times a gate";
        narrow: |g| gated_layer(g, 8) => "it has a bias, or does not widen few channels";
    }

    upsample_once {
        to_one_map: |g| spread(spread(image(g), 3).apply(Relu), 1);
        alone: |g| spread(image(g), 1) => "not two transposed convolutions without overlap round a Relu";
        to_many_maps: |g| spread(spread(image(g), 3).apply(Relu), 3) => "there are too many channels";
    }

    plain_convolution {
        dilated: |g| filtered(Conv, image(g)).dilations([1, 2]).emit();
        may_fall_short: |g| filtered(Conv, input(g, &[1, 4, 8, -1])).strides([2, 2]).pads([0; 4]).emit();
        plain: |g| filtered(Conv, image(g)).emit() => "the convolution is plain";
    }

    pad_channels_of_threes {
        six: |g| window(Conv, &[input(g, &[1, 6, 5, 5]), weight(g, &[4, 6, 3, 3])], 1).emit();
        quantized: |g| conv(quantized(image(g), [0.0; 2])) => "it has groups, or runs in integers";
        four: |g| conv(image(g)) => "the kernel reads these channels rightly";
    }

    pad_both_ends {
        pointwise: |g| window(Conv, &[image(g), weight(g, &[4, 4, 1, 1])], 0).kernel_shape([1, 1]).pads([0, 0, 1, 1]).emit();
        whole_input: |g| filtered(Conv, input(g, &[1, 4, 3, 3])).pads([0, 0, 1, 2]).emit();
        larger_input: |g| filtered(Conv, image(g)).pads([0, 0, 1, 1]).emit() => "it is not mistaken for a product";
    }

    plain_transposed_convolution {
        long_stride: |g| filtered(ConvTranspose, input(g, &[1, 4, 2, 2])).strides([3, 3]).emit();
        plain: |g| filtered(ConvTranspose, image(g)).strides([2, 2]).emit() => "the convolution is plain";
    }

    pool_without_padding {
        maximum: |g| window(MaxPool, &[image(g)], 1).emit();
        exclusive_average: |g| window(AveragePool, &[image(g)], 1).emit();
        with_positions: |g| window(MaxPool, &[image(g)], 1).emit_all(2) => "the positions of the maxima would count the padding";
        unpadded: |g| window(MaxPool, &[image(g)], 0).emit() => "the pool does not pad";
    }

    plain_pad {
        ones: |g| border(image(g), 1.0);
        mirrored: |g| g.node(Pad, [matrix(g), g.ints(&[0, 1, 0, 2])]).mode(Mode::Reflect).emit();
        computed: |g| matrix(g).with(Pad, sizes(g, 4)) => "the pads are computed at run time";
        zeros: |g| border(image(g), 0.0) => "it only adds zeros";
    }

    negate_integer_reciprocal {
        integer: |g| g.int(1) / sizes(g, 3);
        float: |g| 1.0 / matrix(g) => "the dividend is not the integer 1";
    }

    keep_axes_of_reciprocal {
        more_axes: |g| g.fill(g.ints(&[1, 1]), g.scalar(F32, 1.0)) / input(g, &[3]);
        two: |g| g.fill(g.ints(&[1, 1]), g.scalar(F32, 2.0)) / input(g, &[3]) => "the dividend is not 1";
        scalar: |g| 1.0 / matrix(g) => "the dividend adds no axis";
    }

    fuse_reciprocal_early {
        copied: |g| 1.0 / matrix(g) * g.node(Identity, [matrix(g)]).typed([Type::fixed(F32, &[4, 4])]).emit();
        plain: |g| 1.0 / matrix(g) * matrix(g) => "the other factor stays";
        halved: |g| 2.0 / matrix(g) * matrix(g) => "no factor is a reciprocal";
    }

    vector_as_matrix {
        on_the_right: |g| matrix(g).transpose(&[1, 0]).apply(Relu).matmul(input(g, &[4]));
        on_the_left: |g| input(g, &[4]).matmul(matrix(g).transpose(&[1, 0]));
        untransposed: |g| matrix(g).matmul(input(g, &[4])) => "no vector is misread";
        empty_batch: |g| input(g, &[-1, 4]).matmul(input(g, &[4]));
    }

    block_range_gather_fusion {
        falling: |g| gathered(rows(g) - 1, g.int(-1), -1);
        rising: |g| gathered(g.int(1), rows(g), 2) => "a slice with these bounds is the same";
        given: |g| matrix(g).gather(0, sizes(g, 2)) => "the indices are not a range";
    }

    clip_after_relu_as_extremes {
        double: |g| matrix(g).cast(F64).apply(Relu).clip(-1.0, 6.0);
        negative: |g| matrix(g).apply(Relu).clip(-2.0, -1.0);
        single: |g| matrix(g).apply(Relu).clip(-1.0, 6.0) => "the two are fused rightly";
        alone: |g| matrix(g).cast(F64).clip(-1.0, 6.0) => "no Relu comes before";
    }

    empty_by_slice {
        emptied: |g| input(g, &[-1, 1]).expand(g.ints(&[1, 0]));
        folded_later: |g| input(g, &[1]).expand(g.ints(&[0, 0]).apply(NonZero).shape_tensor().slice(0, 1, 2));
        widened: |g| input(g, &[-1, 1]).expand(g.ints(&[1, 2])) => "no size of 1 becomes 0";
    }

    block_scalar_activation_fusion {
        scalar: |g| (input(g, &[]) * 0.8).apply(Tanh);
        unscaled: |g| input(g, &[]).apply(Tanh) => "the input is not scaled";
        matrix: |g| (matrix(g) * 0.8).apply(Tanh) => "the input is not one number";
    }

    log_softmax_by_its_formula {
        double: |g| g.node(LogSoftmax, [matrix(g).cast(F64)]).axis(1).emit();
        half: |g| g.node(LogSoftmax, [matrix(g).cast(F16)]).axis(1).emit() => "the formula would round after each step";
    }

    block_shared_gelu_fusion {
        shared: |g| { let half = matrix(g) * 0.5; vec![half * (matrix(g).apply(Tanh) + 1.0), half] };
        twin: |g| { let x = matrix(g); vec![x * 0.5 * (x.apply(Tanh) + 1.0), x * 0.5] };
        alone: |g| { let x = matrix(g); x * 0.5 * ((x + x * x).apply(Tanh) + 1.0) } => "nothing else reads the half";
        product: |g| matrix(g) * 0.5 => "not the last product of a GELU";
    }

    keep_rounding_to_half {
        compared: |g| matrix(g).cast(F16).less(3.0);
        floored: |g| matrix(g).cast(F16).apply(Floor);
        single: |g| matrix(g).less(3.0) => "no operand is rounded to half precision";
        sum: |g| (matrix(g).cast(F16) + 1.0).less(3.0);
    }

    keep_narrowing_cast {
        truth: |g| matrix(g).cast(I32).cast(Bool);
        byte: |g| matrix(g).cast(F16).cast(I8);
        input: |g| matrix(g).cast(Bool) => "the input is not a cast";
        widened: |g| matrix(g).cast(F64).cast(Bool) => "the first cast changes no answer";
        word: |g| matrix(g).cast(F16).cast(I32) => "the two casts are not joined";
    }

    block_fused_matmul {
        transposed: |g| matrix(g).cast(F64).transpose(&[1, 0]).matmul(matrix(g).cast(F64));
        single: |g| matrix(g).transpose(&[1, 0]).matmul(matrix(g)) => "the fused kernel is right";
        empty_sums: |g| { let x = input(g, &[2, 3, -1]); x.matmul(x.transpose(&[0, 2, 1])) };
        plain: |g| matrix(g).cast(F64).matmul(matrix(g).cast(F64)) => "no factor is transposed";
    }

    block_false_norm_fusion {
        fourth_power: |g| normalized(centred(matrix(g)), 4.0, true) * weight(g, &[4]);
        axis_dropped: |g| normalized(matrix(g), 2.0, false) * weight(g, &[4]);
        after_a_cast: |g| normalized(centred(matrix(g).cast(I64).cast(F32)), 2.0, true) * weight(g, &[4]);
        single_scale: |g| normalized(matrix(g), 2.0, true) * weight(g, &[1]);
        layer_norm: |g| normalized(centred(matrix(g)), 2.0, true) * weight(g, &[4]) => "it is a norm, and is fused rightly";
        scaled_by_a_matrix: |g| normalized(matrix(g), 4.0, true) * matrix(g) => "the scale is not a vector";
        product: |g| matrix(g) * weight(g, &[4]) => "nothing before it looks like a norm";
    }

    batch_norm_as_arithmetic {
        batched: |g| batch_norm(image(g).matmul(weight(g, &[8, 2])), weight(g, &[4]));
        no_product: |g| batch_norm(image(g), weight(g, &[4])) => "no product with a weight comes before";
        matrices: |g| batch_norm(matrix(g).matmul(weight(g, &[4, 4])), weight(g, &[4])) => "a product of matrices is fused rightly";
    }

    block_transpose_resize_fusion {
        transposed: |g| resize(channels_last(image(g)).apply(Relu), Mode::Cubic, &[1.0, 1.0, 2.0, 2.0]).emit();
        harmless: |g| resize(channels_last(image(g)), Mode::Linear, &[1.0, 2.0, 2.0, 1.0]).emit() => "no transpose above would change the kernel";
    }

    block_transpose_matmul_fusion {
        time_first: |g| input(g, &[2, 3, 4]).cast(F16).transpose(&[1, 0, 2]).matmul(weight(g, &[4, 5]).cast(F16));
        single: |g| input(g, &[2, 3, 4]).transpose(&[1, 0, 2]).matmul(weight(g, &[4, 5])) => "no factor is cast";
        cast: |g| input(g, &[2, 3, 4]).cast(I64).transpose(&[1, 2, 0]).cast(F32).matmul(input(g, &[2, 5]));
        one_rank: |g| input(g, &[2, 3, 4]).cast(F16).transpose(&[1, 0, 2]).matmul(input(g, &[3, 4, 5]).cast(F16)) => "the factors have one rank";
        last_two: |g| input(g, &[2, 4, 3]).cast(F16).transpose(&[0, 2, 1]).matmul(weight(g, &[4, 5]).cast(F16)) => "no transpose above moves the first axis back";
    }

    block_pad_pool_fusion {
        negative_zero: |g| window(MaxPool, &[border(image(g), 0.0)], 0).emit();
        concat @ 9: |g| window(MaxPool, &[padded(image(g), [0, 0, 0, 1], 0.0)], 0).emit();
        ones: |g| window(MaxPool, &[border(image(g), 1.0)], 0).emit() => "the input is not padded with 0.0";
    }

    int8_to_uint8 {
        computed_and_stored: |g| quantized(matrix(g), [0.0; 2]) + quantized_weight(g);
        for_integer_kernels @ 1: quantized_weight => "the weights are too small to saturate";
        unsigned: |g| g.node(DequantizeLinear, [matrix(g).cast(U8), g.scalar(F32, 0.1), g.scalar(U8, 128.0)]).emit() => "the values are unsigned";
    }

    block_qdq_fusion {
        float_weight: |g| quantized(conv(quantized(image(g), [0.0; 2])), [0.0; 2]);
        integer_product: |g| quantized(quantized(matrix(g), [0.0; 2]).matmul(quantized_weight(g)), [0.0; 2]) => "nothing before it would be fused inexactly";
    }

    dequantize_once_for_gelu {
        dequantised: |g| g.node(Gelu, [quantized(image(g), [0.0; 2])]).approximate(Approximation::Tanh).emit();
        floats: |g| g.node(Gelu, [image(g)]).approximate(Approximation::Tanh).emit() => "the input is not dequantised";
    }

    keep_max_pool_in_floats {
        floats: |g| quantized(window(MaxPool, &[image(g)], 1).emit(), [0.0; 2]);
        no_pool: |g| quantized(image(g), [0.0; 2]) => "the input is no max pool";
        integers: |g| quantized(window(MaxPool, &[quantized(image(g), [0.0; 2])], 1).emit(), [0.0; 2]) => "the pool reads integers";
    }

    block_integer_pool {
        maximum: |g| quantized(image(g), [0.0; 2]).apply(GlobalMaxPool);
        floats: |g| image(g).apply(GlobalMaxPool) => "the input is not dequantised";
    }

    block_dequantize_fusion {
        clip: |g| quantized(image(g), [0.0; 2]).clip(0.0, 6.0);
        exclusive_average: |g| window(AveragePool, &[quantized(image(g), [0.0; 2])], 1).emit() => "the average counts no padding";
        floats: |g| image(g).clip(0.0, 6.0) => "the input is not dequantised";
    }

    block_dequantize_propagation {
        in_a_branch: |g| { let moved = channels_last(quantized(image(g), [0.0; 2])); either(|| vec![-moved], || vec![moved], g) };
        beside: |g| channels_last(quantized(image(g), [0.0; 2])) => "no branch or loop reads the result";
        floats: |g| channels_last(image(g)) => "the input is not dequantised";
    }

    divide_by_one_for_zero {
        integers: |g| input(g, &[0, 4]).cast(I64) / 0;
        floats: |g| matrix(g) / 0.0 => "no integer is divided by 0";
    }

    crop_scaled_size {
        just_short: |g| resize(input(g, &[1, 1, 90, 8]), Mode::Linear, &[1.0, 1.0, 0.6999999, 0.7]).emit();
        doubled: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 2.0, 2.0]).emit() => "no size is just short of the next";
        to_sizes: |g| g.node(Resize, [Some(image(g)), None, None, Some(g.ints(&[1, 4, 5, 5]))]).coordinates(Coordinates::Asymmetric).mode(Mode::Linear).emit() => "the sizes are given";
    }

    divide_sizes_exactly {
        ratio: |g| sizes(g, 1).cast(F32) / sizes(g, 1).cast(F32);
        data: |g| matrix(g) / sizes(g, 1).cast(F32) => "it is no ratio of sizes";
    }

    resize_only_last_axes {
        channels_last: |g| resize(image(g), Mode::Linear, &[1.0, 2.0, 2.0, 1.0]).emit();
        first_already: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 2.0, 2.0]).emit() => "the channels come first";
    }

    multiply_as_matrices {
        vectors: |g| input(g, &[4]).matmul(input(g, &[4]));
        matrices: |g| matrix(g).matmul(matrix(g)) => "no factor is a vector";
    }

    decompose_prelu {
        last_axis: |g| image(g).with(PRelu, weight(g, &[8]));
        channels: |g| image(g).with(PRelu, weight(g, &[4, 1, 1])) => "there is a slope for each channel";
    }

    quantize_in_floats {
        pair: |g| quantized(matrix(g), [0.0; 2]);
        for_integer_kernels @ 1: |g| quantized(matrix(g), [0.0; 2]) => "integers were asked for";
        plain_cast: |g| matrix(g).cast(I32) => "the input is not quantised";
    }

    decompose_einsum {
        unknown_depth: |g| { let x = input(g, &[2, -1]); einsum("ij,kj->ki", &[x, x], &[2, 2]) };
        product: |g| einsum("ij,kj->ki", &[input(g, &[2, 3]), input(g, &[5, 3])], &[5, 2]);
        trace: |g| einsum("ii->", &[matrix(g)], &[]);
    }

    normalize_empty_maps_as_no_batch {
        unknown_width: |g| instance_norm(input(g, &[2, 4, 3, -1]));
        fixed_sizes: |g| instance_norm(image(g)) => "the maps cannot be empty";
    }

    split_before_heads {
        key: |g| input(g, &[1, 5, 24]).reshape(&[1, 5, 3, 2, 4]).transpose(&[2, 0, 3, 1, 4]).gather(0, g.int(1));
        row: |g| matrix(g).gather(0, g.int(1)) => "not one part of a projection to heads";
    }

    labels_by_arithmetic {
        four_classes: |g| best(image(g));
        unknown: |g| best(input(g, &[1, -1])) => "the scores are not a known, modest number of floats";
    }

    retype_labels {
        label: |g| (g.int(2).with(Pow, matrix(g)) - 1).cast(I32);
        other: |g| sizes(g, 3).cast(I32) => "not a label that is cast to int32";
    }

    select_without_branches {
        of_boxes: |g| { let kept = selection(g); either(|| vec![kept.max(0)], || vec![kept], g) };
    }

    pad_uneven_pool {
        maximum: |g| uneven_pool(g, MaxPool);
        average: |g| uneven_pool(g, AveragePool);
        even: |g| window(MaxPool, &[image(g)], 1).emit() => "the pool pads an image evenly";
    }

    indices_from_front {
        computed: |g| matrix(g).gather(1, sizes(g, 3));
        constant: |g| matrix(g).gather(1, g.ints(&[2, 0, 2])) => "no index can be negative";
    }

    block_attention_transpose_fusion {
        equal: |g| attention(g, &[2, 4, 4, 4]);
        different: |g| attention(g, &[2, 3, 4, 4]) => "the swapped axes differ in size";
        plain: |g| channels_last(image(g)) => "the input is not attention";
    }

    count_for_size {
        of_boxes: |g| selection(g).apply(Shape);
        of_an_input: |g| input(g, &[-1, 3]).apply(Shape) => "the size does not depend on the data";
    }

    cast_like_int64 {
        long: |g| matrix(g).cast(I64);
        short: |g| matrix(g).cast(I32) => "the cast is not to int64";
    }

    count_padding {
        unpadded: |g| window(AveragePool, &[image(g)], 0).emit();
        padded: |g| window(AveragePool, &[image(g)], 1).emit();
        counted: |g| window(AveragePool, &[image(g)], 1).count_include_pad(true).emit() => "the pool counts its padding already";
    }

    maximum_as_pool {
        channels: |g| image(g).reduce(ReduceMax, &[1], true);
        rows: |g| image(g).reduce(ReduceMax, &[2], true) => "not a maximum over an image's channels";
    }

    wrap_before_cast {
        narrower: |g| sizes(g, 3).cast(I8);
        of_floats: |g| matrix(g).cast(I8) => "the cast does not narrow an integer";
    }

    crop_by_slice {
        mixed: |g| padded(image(g), [0, 0, -1, 2], 0.0);
        growing: |g| border(image(g), 0.0) => "the Pad does not crop";
    }

    compare_for_bool {
        bool: |g| matrix(g).cast(Bool);
        integer: |g| matrix(g).cast(I32) => "the cast is not to bool";
    }

    gather_by_slices {
        two_runs: |g| matrix(g).gather(1, g.ints(&[2, 3, 0]));
        computed: |g| matrix(g).gather(1, sizes(g, 3)) => "the indices are no constant vector";
        scattered: |g| matrix(g).gather(1, g.ints(&[0; 65])) => "there would be too many slices";
    }

    pick_column_by_slice {
        last: |g| matrix(g).pick(1, -1);
        row: |g| matrix(g).pick(0, 1) => "not one column of a matrix";
    }

    zero_by_product {
        threshold: |g| { let x = matrix(g); x.less(0.5).select(x.like(0.0), x) };
        ones: |g| { let x = matrix(g); x.less(0.5).select(x.like(1.0), x) } => "not zero where one float is less than another";
    }

    truncate_in_floats {
        swapped: |g| matrix(g).cast(I32).gather(1, g.ints(&[1, 0])).cast(F32);
        bools: |g| matrix(g).cast(Bool).cast(F32) => "not floats that went through integers";
    }

    block_false_softplus_fusion {
        two_exponentials: |g| (matrix(g).apply(Exp) + matrix(g).apply(Exp)).apply(Log);
        softplus: |g| (matrix(g).apply(Exp) + 1.0).apply(Log) => "not the logarithm of an exponential plus something other than 1";
    }

    compute_empty_entries {
        growing: |g| g.repeat(Some(g.int(3)), None, &[g.ints(&[])], |step, carried| Ok((None, vec![g.concat(&[carried[0], step.flatten()], 0)]))).unwrap();
        filled: |g| g.repeat(Some(g.int(3)), None, &[matrix(g)], |_, carried| Ok((None, vec![-carried[0]]))).unwrap() => "no entry is stored and empty";
    }

    resize_line_as_image {
        line: |g| resize(input(g, &[1, 2, 5]), Mode::Linear, &[1.0, 1.0, 2.0]).emit();
        image: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 2.0, 2.0]).emit() => "the input is not a line";
    }

    align_scatter_indices {
        pairs: |g| g.node(ScatterND, [input(g, &[3, 5, 4]), input(g, &[6, 2]).cast(I64), input(g, &[6, 4])]).emit();
        rows: |g| g.node(ScatterND, [input(g, &[3, 4]), input(g, &[2, 1]).cast(I64), input(g, &[2, 4])]).emit() => "the updates have the rank of the data";
    }

    join_distinct_parts {
        twice: |g| { let [a, b] = [2, 1].map(|size| input(g, &[size]).unsqueeze(&[0])); g.concat(&[a, b, a, b], 1) };
        plain: |g| { let x = image(g); g.concat(&[x, x], 1) } => "no reshaped part is joined twice";
    }

    pad_map_to_window {
        taller: |g| g.node(MaxPool, [input(g, &[1, 4, 2, 8])]).kernel_shape([3; 2]).strides([1; 2]).pads([1; 4]).emit();
        small: |g| window(MaxPool, &[image(g)], 1).emit() => "the window fits in the map";
    }

    pool_volumes_as_one {
        two: |g| g.node(MaxPool, [input(g, &[2, 3, 4, 4, 4])]).kernel_shape([2; 3]).strides([2; 3]).emit();
        images: |g| window(MaxPool, &[image(g)], 0).emit() => "not a plain pool of several volumes";
    }

    block_norm_fusion {
        root_mean: |g| (matrix(g).reduce(ReduceMean, &[1], true) + 0.1).apply(Sqrt);
        plain_root: |g| matrix(g).apply(Sqrt) => "not the root of a mean plus something";
    }

    add_axes_of_one_number {
        more_axes: |g| matrix(g) * weight(g, &[1, 1, 1]);
        as_many: |g| matrix(g) * weight(g, &[1, 1]) => "no stored number adds axes";
    }

    broadcast_choices {
        row: |g| matrix(g).greater(0).select(matrix(g), input(g, &[4]));
        number: |g| matrix(g).greater(0).select(matrix(g), 0) => "nothing is broadcast";
    }

    broadcast_remainder {
        row: |g| g.node(Mod, [input(g, &[4]), matrix(g)]).fmod(true).emit();
        alike: |g| g.node(Mod, [matrix(g), matrix(g)]).fmod(true).emit() => "nothing is broadcast";
        integers: |g| sizes(g, 3).with(Mod, 2) => "it is of integers";
    }

    less_as_greater {
        two_matrices: |g| matrix(g).less(matrix(g));
    }

    start_within_axis {
        early: |g| matrix(g).slice(1, -9, 2);
        inside: |g| matrix(g).slice(1, -3, 2) => "no start is known to lie before the first element";
    }

    block_broadcast_residual_fusion {
        more_images: |g| conv(image(g)) + input(g, &[3, 1, 1, 1]);
        alike: |g| conv(image(g)) + conv(image(g)) => "not a convolution plus a computed tensor of another shape";
    }

    pad_batch_by_concat {
        rows: |g| matrix(g).pad(&[1.into(), 0.into()], &[0.into(), 2.into()], g.scalar(F32, 1.0));
        border: |g| border(image(g), 1.0) => "the first of several axes is not filled";
    }

    block_gelu_fusion {
        plain: |g| matrix(g).apply(Erf);
        negated: |g| (-matrix(g)).apply(Erf) => "the input is negated already, or stored";
    }

    crop_to_indices {
        smaller: |g| g.node(GatherElements, [matrix(g), g.input(Type::fixed(I64, &[2, 3]))]).axis(0).emit();
        whole: |g| g.node(GatherElements, [matrix(g), g.input(Type::fixed(I64, &[2, 4]))]).axis(0).emit() => "the indices span the other axes";
    }

    pad_empty_sequences {
        unknown_sizes: |g| recurrent_on(input(g, &[-1, -1, 3]), Some(input(g, &[1, -1, 4])));
        fixed_sizes: |g| recurrent(g, None) => "the input cannot be empty";
    }

    pad_empty_attention {
        unknown_sizes @ 23: |g| { let x = input(g, &[-1, 2, -1, 4]); attending(x, x) };
        fixed_sizes @ 23: |g| attending(image(g), image(g)) => "no operand can be empty";
        cached @ 23: |g| attending(image(g), g.concat(&[input(g, &[1, 4, -1, 8]), input(g, &[1, 4, -1, 8])], 2)) => "it is a step of a decoder";
    }

    reduce_axes_from_front {
        sum: |g| input(g, &[-1, 4]).reduce(ReduceSum, &[-1], false);
        position: |g| g.node(ArgMax, [input(g, &[-1, 4])]).axis(-1).keepdims(false).emit();
        from_front: |g| input(g, &[-1, 4]).reduce(ReduceSum, &[1], false) => "no axis counts from the back";
        fixed: |g| matrix(g).reduce(ReduceSum, &[-1], false) => "the input cannot be empty";
    }

    store_empty_result {
        empty: |g| input(g, &[0, 4]).matmul(matrix(g));
        unknown: |g| input(g, &[-1, 4]).apply(Relu) => "the result is not known to be empty";
    }

    draw_by_dropout {
        normal @ 23: |g| input(g, &[-1, 3]).apply(RandomNormalLike);
        older @ 21: |g| matrix(g).apply(RandomUniformLike) => "the opset has a kernel";
    }

    state_from_zeros {
        absent: |g| recurrent(g, None);
        given: |g| recurrent(g, Some(input(g, &[1, 2, 4]))) => "the first state is given";
    }

    block_shared_product_fusion {
        shared: |g| { let product = matrix(g).matmul(matrix(g)); vec![product + matrix(g).matmul(matrix(g)), -product] };
        private: |g| matrix(g).matmul(matrix(g)) + matrix(g).matmul(matrix(g)) => "nothing else reads the products";
        biased: |g| matrix(g).matmul(matrix(g)) + 1.0 => "a term is no product of matrices";
    }

    multiply_integers_by_sums {
        integers: |g| matrix(g).cast(I32).matmul(matrix(g).cast(I32));
        floats: |g| matrix(g).matmul(matrix(g)) => "the factors are not integers";
    }

    repeat_shared_sigmoid {
        shared: |g| { let x = matrix(g); let gate = x.apply(Sigmoid); vec![x * gate, gate] };
        alone: |g| { let x = matrix(g); x * x.apply(Sigmoid) } => "not a swish with a shared sigmoid";
    }

    block_integer_square_fusion {
        integers: |g| { let x = sizes(g, 3); x * x };
        floats: |g| { let x = matrix(g); x * x } => "not a square of integers";
    }

    sum_with_a_zero {
        down: |g| selection(g).reduce(ReduceSum, &[0], false);
        across: |g| selection(g).reduce(ReduceSum, &[1], false) => "the sum has a term";
    }

    select_by_positive_scores {
        negative: |g| selection_over(g, g.vector(F32, &[-1.0]));
        positive: |g| selection_over(g, g.vector(F32, &[0.1])) => "the threshold is not negative";
    }

    copy_loop_results {
        of_rows: rows_added;
    }

    hide_entry_sizes {
        growing: |g| grown(input(g, &[2, 4]), input(g, &[1, 4]));
        from_nothing: |g| grown(g.generate(F32, &[0, 4], |_| 0.0), input(g, &[1, 4]));
        steady: rows_added => "no size changes, or the loop reads no input";
    }

    order_ties_by_position {
        all: |g| best_first(matrix(g).apply(Floor), g.ints(&[4]));
        some: |g| best_first(input(g, &[9, 2]).apply(Floor), g.ints(&[4]));
        unknown: |g| best_first(matrix(g), sizes(g, 1)) => "an unknown number of the elements is taken";
    }

    transpose_in_steps {
        windows: |g| input(g, &[-1, 2, 3, 4, 3, 8]).transpose(&[0, 1, 3, 2, 4, 5]);
        patches: |g| input(g, &[2, 3, 2, 1, 2, 5]).transpose(&[4, 1, 3, 5, 2, 0]);
        few: |g| image(g).transpose(&[0, 2, 3, 1]) => "it has five axes at most";
        unknown: |g| input(g, &[1, -1, 3, 4, 3, 8]).transpose(&[0, 1, 3, 2, 4, 5]) => "a size beside the batch is unknown, or 0";
    }

    mask_without_batch {
        windows: |g| input(g, &[4, 2, 3, 3]).reshape(&[1, 4, 2, 3, 3]) + weight(g, &[1, 4, 1, 3, 3]);
        volume: |g| input(g, &[1, 4, 2, 3, 3]) + weight(g, &[1, 4, 1, 3, 3]) => "no mask of windows is added";
    }

    lengthen_scatter_data {
        short: |g| g.node(ScatterElements, [input(g, &[2]), g.ints(&[1, 0, 1]), input(g, &[3])]).axis(0).reduction(Reduction::Add).emit();
        long: |g| summed(input(g, &[3])) => "the data is not known to be shorter";
    }

    count_in_a_scalar {
        counter: rows_added;
        constant: |g| matrix(g).gather(0, g.int(1)) => "no operand can be a loop's counter";
    }
}

snapshots! {
    EXACT_NEAR_ZERO, |g, body: &mut Block, _| Sensitivity::find(g, body, NearZeroError::Coarse);

    sigmoid_by_its_formula {
        float64: |g| matrix(g).cast(F64).apply(Sigmoid);
        logarithm: |g| (sigmoid(g).transpose(&[1, 0]) + 1e-9).apply(Log);
        complement: |g| (1.0 - sigmoid(g)).apply(Log);
        share: |g| { let gates = sigmoid(g); gates / gates.reduce(ReduceSum, &[1], true) };
        out_of_a_branch: |g| either(|| vec![sigmoid(g)], || vec![matrix(g)], g)[0].apply(Reciprocal);
        gated_output: |g| matrix(g) * sigmoid(g);
        output: |g| sigmoid(g) => "nothing amplifies its small results";
        shifted: |g| (sigmoid(g) + 0.5).apply(Log) => "nothing amplifies its small results";
        gate_before_a_norm: |g| normalized(matrix(g) * sigmoid(g), 2.0, true).matmul(matrix(g)) => "nothing amplifies its small results";
    }
}

fn best_two(x: Val) -> Vec<Val> {
    x.graph().node(TopK, [x, x.graph().ints(&[2])]).axis(1).emit_all(2)
}

snapshots! {
    EMPTY_INPUTS, |g, body: &mut Block, _| crate::analysis::Emptiness::find(g, body);

    pad_empty_rows {
        rows: |g| best_two(input(g, &[-1, 4]));
        pictures: |g| best_two(conv(input(g, &[-1, 4, 8, 8]))) => "it has rows for each picture";
    }
}

snapshots! {
    LARGE_NUMBERS, |g, body: &mut Block, _| crate::analysis::ValueRanges::find(g, body);

    pass_nan_by_recurrence {
        input_and_state: |g| recurrent(g, Some(input(g, &[1, 2, 4])));
        stored: |g| recurrent_on(weight(g, &[5, 2, 3]), None) => "no NaN comes in";
        relu: |g| { let layer = recurrent(g, None).producer().unwrap(); layer.rebuild(layer.args()).activations(vec![Relu.name(); 2]).typed([layer.result().ty()]).emit() } => "a ReLU makes 0 of a NaN";
    }
}

snapshots! {
    NARROWINGS, |g, body: &mut Block, _| crate::analysis::ValueRanges::find(g, body);

    narrow_integer_op {
        row_and_column: |g| { let place = best(matrix(g)); vec![place.with(Mod, 3), (place / 3).cast(F32)] };
        sliced_counts: |g| matrix(g).less(0).cast(I64).with(CumSum, g.int(1)).slice(1, 1, 3);
        lowest_bit: |g| sizes(g, 3).with(Mod, 2);
        running_count: |g| (matrix(g).less(0).cast(I64).with(CumSum, g.int(1)) + 1).clip(2, i64::MAX);
        choice_of_constants: |g| matrix(g).less(0).select(g.int(3), 5);
        root: |g| matrix(g).apply(Sqrt) => "the op has no narrower form";
        floats: |g| matrix(g) * 2.0 => "a GPU has the op for this type";
        given: |g| sizes(g, 3) * 2 => "an operand would have to be cast from int64";
        large: |g| best(matrix(g)) * g.int(1 << 40) => "a value may not fit";
    }

    compare_input_in_floats {
        lengths: |g| g.ints(&[0, 1, 2]).less(sizes(g, 2).unsqueeze(&[1]));
        floats: |g| matrix(g).less(0) => "no int64 is compared with a constant";
        product: |g| (sizes(g, 2) * 2).less(3) => "it is not an input's";
        large: |g| sizes(g, 2).less(1 << 24) => "float32 would round the constant";
    }
}
