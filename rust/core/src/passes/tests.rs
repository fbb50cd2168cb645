//! Each pass on small graphs: what it makes of them, and each reason to decline. `tests/graphs` checks the numbers.

use super::*;
use crate::graph::{Dim, Extent, Type, Weight};
use crate::tensor::DType::{self, F16, F32, I8, I32, I64};

fn input<'g>(g: &'g Graph, shape: &[i64]) -> Val<'g> {
    g.input(Type::tensor(
        F32,
        shape.iter().map(|&size| if size < 0 { g.fresh_size() } else { Extent::Known(size) }).collect::<Vec<_>>(),
    ))
}

fn image(g: &Graph) -> Val<'_> {
    input(g, &[1, 4, 8, 8])
}

fn weight<'g>(g: &'g Graph, shape: &[usize]) -> Val<'g> {
    g.weight(Weight::stored("w", F32, shape.to_vec(), None))
}

fn sizes(g: &Graph, count: usize) -> Val<'_> {
    g.input(Type::fixed(I64, &[count]))
}

fn window<'g>(op: &'static str, inputs: &[Val<'g>], pad: i64) -> crate::graph::NodeBuilder<'g> {
    let node = inputs[0].graph().node(op, inputs.iter().copied());
    node.attr("kernel_shape", vec![3i64, 3]).attr("strides", vec![1i64, 1]).attr("pads", vec![pad; 4])
}

fn conv(x: Val) -> Val {
    window("Conv", &[x, weight(x.graph(), &[4, 4, 3, 3]).cast(x.dtype())], 0).emit()
}

fn padded(x: Val, pads: [i64; 4], fill: f64) -> Val {
    x.pad(&pads.map(Dim::Known), &pads.map(Dim::Known), x.like(fill))
}

fn border(x: Val, fill: f64) -> Val {
    padded(x, [0, 0, 1, 1], fill)
}

fn quantized(x: Val, zero_points: [f64; 2]) -> Val {
    let (g, scale) = (x.graph(), x.like(0.1));
    let levels = g.node("QuantizeLinear", [x, scale, g.scalar(I8, zero_points[0])]).emit();
    g.node("DequantizeLinear", [levels, scale, g.scalar(I8, zero_points[1])]).emit()
}

fn channels_last(x: Val) -> Val {
    x.transpose(&[0, 2, 3, 1])
}

/// Keeps `other` alive beside `output`.
fn also<'g>(output: Val<'g>, other: Val<'g>) -> Vec<Val<'g>> {
    vec![output, other]
}

trait Outputs<'g> {
    fn list(self) -> Vec<Val<'g>>;
}

impl<'g> Outputs<'g> for Val<'g> {
    fn list(self) -> Vec<Val<'g>> {
        vec![self]
    }
}

impl<'g> Outputs<'g> for Vec<Val<'g>> {
    fn list(self) -> Self {
        self
    }
}

fn built<'g, O: Outputs<'g>>(g: &'g Graph, build: impl FnOnce(&'g Graph) -> O) -> Block {
    let (nodes, outputs) = g.capture(|| build(g).list());
    assert!(g.take_problem().inspect(|problem| println!("{problem}")).is_none());
    Block { inputs: Vec::new(), nodes, outputs: outputs.iter().map(|output| output.id()).collect() }
}

fn ops(g: &Graph, body: &mut Block) -> String {
    g.prune(body);
    let mut ops = Vec::new();
    g.walk(body, &mut |node| ops.push(node.op.to_string()));
    ops.join(" ")
}

/// Rows of a graph and its ops after all passes. The outputs must keep their types.
macro_rules! becomes {
    ($($name:ident: $build:expr => $ops:literal;)+) => {$(
        #[test]
        fn $name() {
            let g = Graph::new(None, 0);
            let mut body = built(&g, $build);
            let types = |body: &Block| body.outputs.iter().map(|&id| g.val(id).ty()).collect::<Vec<_>>();
            let before = types(&body);
            optimize(&g, &mut body, &Options::default()).unwrap();
            assert_eq!(ops(&g, &mut body), $ops);
            assert_eq!(types(&body), before);
        }
    )+};
}

/// Rows of a graph and the reason for which a check leaves the maker of its first output alone.
macro_rules! declines {
    ($check:expr; $($name:ident: $build:expr => $reason:literal;)+) => {$(
        #[test]
        fn $name() {
            let g = Graph::new(None, 0);
            let mut body = built(&g, $build);
            let before = ops(&g, &mut body);
            assert_eq!($check(&g.val(body.outputs[0]).producer().unwrap()).err(), Some(Skip($reason)));
            assert_eq!(ops(&g, &mut body), before);
        }
    )+};
}

mod pad_folding {
    use super::*;

    fn wrapped<'g>(x: Val<'g>, added: i64, dropped: i64, pads: [i64; 5]) -> Val<'g> {
        x.unsqueeze(&[added]).pad(&pads.map(Dim::Known), &[Dim::Known(0); 5], x.like(0)).squeeze(&[dropped])
    }

    becomes! {
        into_conv: |g| conv(border(image(g), 0.0)) => "Conv";
        through_paddles_wrapping: |g| conv(wrapped(image(g), 2, 2, [0, 0, 0, 1, 2])) => "Conv";
        through_quantising: |g| conv(quantized(border(image(g), 0.0), [3.0, 3.0])) => "QuantizeLinear DequantizeLinear Conv";
        through_a_transpose: |g| conv(padded(input(g, &[1, 8, 8, 4]), [0, 1, 1, 0], 0.0).transpose(&[0, 3, 1, 2])) => "Transpose Conv";
        into_an_average: |g| window("AveragePool", &[border(image(g), 0.0)], 0).emit() => "AveragePool";
        into_a_maximum_after_relu: |g| window("MaxPool", &[border(image(g).apply("Relu"), 0.0)], 0).emit() => "Relu MaxPool";
        into_a_maximum_as_infinity: |g| window("MaxPool", &[border(image(g), f64::NEG_INFINITY)], 0).emit() => "MaxPool";
    }

    declines! {
        pads::check_fold;
        no_pad: |g| conv(image(g)) => "the input is not padded";
        mirrored: |g| conv(g.node("Pad", [image(g), g.ints(&[0, 0, 1, 1, 0, 0, 1, 1])]).attr("mode", "reflect").emit()) => "the Pad does not fill with a constant";
        computed_fill: |g| conv(image(g).pad(&[0, 0, 1, 1].map(Dim::Known), &[Dim::Known(0); 4], input(g, &[]))) => "the fill is computed at run time";
        computed_pads: |g| conv(g.node("Pad", [image(g), sizes(g, 8)]).attr("mode", "constant").emit()) => "the pads are computed at run time";
        other_fill: |g| conv(border(image(g), 1.0)) => "the fill is not zero";
        padded_batch: |g| conv(padded(image(g), [1, 0, 0, 0], 0.0)) => "the batch or the channels are padded";
        cropping: |g| conv(padded(image(g), [0, 0, -1, 1], 0.0)) => "a negative pad crops";
        auto_pad: |g| g.node("MaxPool", [border(image(g), 0.0)]).attr("kernel_shape", vec![3i64, 3]).attr("auto_pad", "SAME_UPPER").emit() => "the node's own padding depends on the input's size";
        maximum_of_negatives: |g| window("MaxPool", &[border(image(g), 0.0)], 0).emit() => "the fill may exceed the input";
        exclusive_average: |g| window("AveragePool", &[border(image(g), 0.0)], 1).emit() => "the pool leaves its own padding out of the divisor";
        wide_pad: |g| window("AveragePool", &[padded(image(g), [0, 0, 2, 2], 0.0)], 0).emit() => "a pad would be over half the kernel";
        shifted_zero: |g| conv(quantized(border(image(g), 0.0), [0.0, 3.0])) => "quantising may change the fill";
        clipped_fill: |g| conv(border(image(g), 0.0).clip(1.0, 2.0)) => "clipping may change the fill";
        shared_step: |g| { let x = quantized(border(image(g), 0.0), [0.0, 0.0]); also(conv(x), x) } => "a node after the Pad has other users";
    }

    declines! {
        pads::check_wrapped;
        other_axes: |g| wrapped(image(g), 2, 0, [0, 0, 0, 1, 1]) => "other axes are added than dropped";
        padded_unit_axis: |g| image(g).unsqueeze(&[2]).pad(&[0, 0, 1, 0, 0].map(Dim::Known), &[0, 0, -1, 0, 0].map(Dim::Known), g.scalar(F32, 0.0)).squeeze(&[2]) => "an added axis is padded";
    }
}

mod affine_folding {
    use super::*;

    fn batch_norm<'g>(x: Val<'g>, scale: Val<'g>) -> Val<'g> {
        x.graph()
            .node("BatchNormalization", [x, scale].into_iter().chain([0; 3].map(|_| weight(x.graph(), &[4]))))
            .emit()
    }

    becomes! {
        bias_norm_and_scale: |g| batch_norm(conv(image(g)) + weight(g, &[1, 4, 1, 1]), weight(g, &[4])) * 0.5 - 1.0 => "Conv";
        grouped_transposed: |g| window("ConvTranspose", &[image(g), weight(g, &[4, 2, 3, 3])], 0).attr("group", 2).emit() / weight(g, &[4, 1, 1]) => "ConvTranspose";
        bias_on_a_shared_filter: |g| { let w = weight(g, &[4, 4, 3, 3]); let y = window("Conv", &[image(g), w], 0).emit(); window("Conv", &[y + 1.0, w], 0).emit() } => "Conv Conv";
    }

    declines! {
        channel_affine::check;
        no_conv: |g| image(g) * 2.0 => "the input is not a convolution";
        shared_result: |g| { let y = conv(image(g)); also(y + 1.0, y) } => "the convolution has other users";
        unknown_channels: |g| window("Conv", &[image(g), input(g, &[-1, 4, 3, 3])], 0).emit() + 1.0 => "the number of channels is unknown";
        computed_operand: |g| conv(image(g)) + input(g, &[4, 1, 1]) => "the operand is computed at run time";
        computed_statistics: |g| batch_norm(conv(image(g)), input(g, &[4])) => "the operand is computed at run time";
        along_the_width: |g| conv(image(g)) + weight(g, &[6]) => "the operand is not one value for each channel";
        computed_bias: |g| window("Conv", &[image(g), weight(g, &[4, 4, 3, 3]), input(g, &[4])], 0).emit() + 1.0 => "the bias is computed at run time";
        computed_filter: |g| window("Conv", &[image(g), input(g, &[4, 4, 3, 3])], 0).emit() * 2.0 => "the filter is computed at run time";
        shared_filter: |g| { let w = weight(g, &[4, 4, 3, 3]); let one = || window("Conv", &[image(g), w], 0).emit(); also(one() * 2.0, one()) } => "another node shares the filter";
        half_precision: |g| conv(image(g).cast(F16)) * 2.0 => "a scaled filter may leave the range of its type";
        infinite_factor: |g| conv(image(g)) / 0.0 => "the factor is not finite";
    }
}

mod gemm_fusion {
    use super::*;

    fn product<'g>(g: &'g Graph, rows: &[i64], dtype: DType) -> Val<'g> {
        input(g, rows).cast(dtype).matmul(weight(g, &[4, 3]).cast(dtype))
    }

    becomes! {
        linear: |g| product(g, &[-1, 4], F32) + weight(g, &[3]) => "Gemm";
        large_transposed_weight: |g| input(g, &[2, 1024]).matmul(weight(g, &[512, 1024]).transpose(&[1, 0])) + weight(g, &[512]) => "Gemm";
    }

    declines! {
        gemm::check;
        shared_product: |g| { let y = product(g, &[2, 4], F32); also(y + 1.0, y) } => "the product has other users";
        batched: |g| product(g, &[5, 2, 4], F32) + 1.0 => "a factor is not a matrix";
        integers: |g| product(g, &[2, 4], I32) + 1 => "runtimes have Gemm only for floats";
        computed_addend: |g| product(g, &[2, 4], F32) + input(g, &[3]) => "the addend is computed at run time";
        larger_addend: |g| product(g, &[1, 4], F32) + weight(g, &[2, 3]) => "the addend would broadcast the product";
    }
}

mod transpose_sinking {
    use super::*;

    fn nhwc_conv(x: Val) -> Val {
        channels_last(conv(x.transpose(&[0, 3, 1, 2])))
    }

    becomes! {
        between_layers: |g| nhwc_conv((nhwc_conv(input(g, &[1, 8, 8, 4])) + weight(g, &[4])).apply("Relu")) => "Transpose Conv Relu Conv Transpose";
        through_a_join: |g| g.concat(&[channels_last(image(g)), channels_last(image(g))], -1).transpose(&[0, 3, 1, 2]) => "Concat";
        through_pad_slice_and_mean: |g| padded(channels_last(image(g)), [0, 1, 2, 0], 1.0).slice(2, 1, 4).reduce("ReduceMean", &[1], true).transpose(&[0, 3, 1, 2]) => "Pad Slice ReduceMean";
    }

    declines! {
        transposes::check_sink;
        other_permutation: |g| image(g).transpose(&[0, 2, 1, 3]).apply("Relu") => "no input has its channels moved last";
        plain_operand: |g| channels_last(image(g)) + input(g, &[4]) => "another input would need a transpose";
        computed_pads: |g| g.node("Pad", [channels_last(image(g)), sizes(g, 8)]).emit() => "the axes are computed at run time";
        shared_source: |g| { let x = channels_last(image(g)); also(x.slice(1, 0, 2), x) } => "each slice would get a transpose of its own";
        product: |g| channels_last(image(g)).matmul(weight(g, &[4, 2])) => "the op depends on the layout";
    }
}

mod reshape_joining {
    use super::*;

    fn exactly<'g>(x: Val<'g>, order: &[i64]) -> Val<'g> {
        x.reshape_to(&order.iter().map(|&axis| x.dim(axis).unwrap()).collect::<Vec<_>>())
    }

    becomes! {
        there_and_back: |g| image(g).unsqueeze(&[2]).squeeze(&[2]).apply("Relu") => "Relu";
        chain: |g| image(g).reshape(&[4, 64]).unsqueeze(&[0]).reshape(&[16, -1]) => "Reshape";
        computed_target: |g| exactly(input(g, &[-1, 2, 3]), &[0, 2, 1]) => "Reshape";
        element: |g| sizes(g, 3).pick(0, 1).unsqueeze(&[0]) => "Slice";
    }

    declines! {
        reshapes::check;
        alone: |g| image(g).reshape(&[4, 64]) => "there is nothing to join or to make constant";
        two_computed: |g| exactly(input(g, &[-1, -1, 3]), &[1, 0, 2]) => "more than one size is computed";
        maybe_empty: |g| exactly(input(g, &[-1, -1, 3]), &[0, 2, 1]) => "a copied size may be 0";
        empty: |g| exactly(input(g, &[-1, 0, 3]), &[1, 2, 0]) => "a 0 in the target would copy a size";
    }
}

mod dropping {
    use super::*;

    becomes! {
        zero_and_one: |g| ((image(g) + 0.0) * g.vector(F32, &[1.0; 8])).apply("Relu").apply("Relu") => "Relu";
        lossless_casts: |g| (-(-image(g))).cast(DType::F64).cast(F32).apply("Exp") => "Exp";
        slices: |g| image(g).slice(2, 1, 3).slice(-1, 0, 4) => "Slice";
        duplicates: |g| { let x = image(g); x.apply("Exp") + x.apply("Exp") } => "Exp Add";
        equal_sizes: |g| { let x = input(g, &[-1, 2]); x.shape_tensor() * x.apply("Exp").shape_tensor() } => "Shape Mul";
        inside_a_branch: |g| { let x = image(g); g.branch(input(g, &[]).less(0), || Ok(vec![conv(x) + 1.0]), || Ok(vec![conv(x) * 2.0])).unwrap() } => "Less Conv Conv If";
        random_twins_stay: |g| { let x = image(g); x.apply("RandomNormalLike") - x.apply("RandomNormalLike") } => "RandomNormalLike RandomNormalLike Sub";
        twins_in_other_branches_stay: |g| { let x = image(g); let one = || Ok(vec![x.apply("Exp")]); g.branch(input(g, &[]).less(0), one, one).unwrap()[0] + x.apply("Exp") } => "Less Exp Exp If Exp Add";
        negative_zero_stays_apart: |g| { let x = image(g); border(x, 0.0) + border(x, -0.0) } => "Pad Pad Add";
        large_constants_stay_nodes: |g| g.fill(g.ints(&[1024, 1024]), g.scalar(F32, 1.0)) => "ConstantOfShape";
    }

    declines! {
        identities::check;
        lossy_cast: |g| image(g).cast(F16).cast(F32) => "the first cast loses information";
        broadcasting_zero: |g| input(g, &[1]) + g.vector(F32, &[0.0; 3]) => "the type or the shape changes";
    }

    declines! {
        identities::check_slices;
        shared_slice: |g| { let x = image(g).slice(2, 1, 3); also(x.slice(3, 0, 4), x) } => "the first slice has other users";
        computed_bound: |g| image(g).slice(2, 1, Dim::from(sizes(g, 1))).slice(3, 0, 4) => "a bound is computed at run time";
        one_axis: |g| image(g).slice(3, 1, 7).slice(-1, 0, 4) => "both cut one axis";
    }
}

mod dropping_results {
    use super::*;

    fn branch(g: &Graph) -> Vec<Val<'_>> {
        let x = image(g);
        g.branch(input(g, &[]).less(0), || Ok(vec![x.apply("Exp"), conv(x)]), || Ok(vec![-x, conv(-x)])).unwrap()
    }

    /// The first value is made from the second, and the third only from itself.
    fn looped(g: &Graph, goes_on_by_third: bool) -> Vec<Val<'_>> {
        let entries = [input(g, &[]), input(g, &[]), input(g, &[])];
        let results = g.repeat(Some(g.int(3)), None, &entries, |_, own| {
            let next = vec![own[0] + own[1], own[1].apply("Exp"), own[2].apply("Sin")];
            Ok((goes_on_by_third.then(|| own[2].less(0)), next))
        });
        results.unwrap()
    }

    becomes! {
        of_a_branch: |g| branch(g)[0] => "Less Exp Neg If";
        of_a_loop: |g| looped(g, false)[0] => "Add Exp Loop";
        with_what_they_read: |g| looped(g, false)[2] => "Sin Loop";
    }

    declines! {
        unused_results::check;
        all_read: branch => "every result is needed";
        read_by_the_condition: |g| looped(g, true)[0] => "every result is needed";
    }
}

mod residuals {
    use super::*;

    fn norm(x: Val) -> Val {
        x.graph().node("LayerNormalization", [x, weight(x.graph(), &[8])]).attr("axis", -1).emit()
    }

    fn residual(g: &Graph) -> Val<'_> {
        input(g, &[1, 4, 8]) + input(g, &[1, 4, 8])
    }

    becomes! {
        a_sum: |g| norm(residual(g)) => "Sum LayerNormalization";
    }

    declines! {
        residual_norms::check;
        shared: |g| { let x = residual(g); also(norm(x), x) } => "the sum has other users";
        bias: |g| norm(input(g, &[1, 4, 8]) + weight(g, &[8])) => "the runtime fuses only float sequences";
    }
}

mod halving {
    use super::*;

    fn check(node: &NodeRef) -> Checked<()> {
        let mut magnitudes = half::Magnitudes::default();
        node.args().into_iter().flatten().for_each(|val| magnitudes.measure(val, &Options::default()).unwrap());
        half::check(node, &magnitudes)
    }

    fn from_half(g: &Graph) -> Val<'_> {
        g.input(Type::fixed(F16, &[2])).cast(F32)
    }

    declines! {
        check;
        exponential: |g| from_half(g).apply("Exp") => "the op is not safe in half precision";
        coordinates: |g| image(g) + 1.0 => "an input is computed in float32";
        square: |g| { let x = from_half(g); x * x } => "a square may overflow";
        large_constant: |g| from_half(g) + 1e9 => "a weight would overflow";
        tiny_constant: |g| from_half(g) + 1e-9 => "a weight would lose its digits";
    }
}
