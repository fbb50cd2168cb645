//! Each rule's snapshot.

use std::sync::LazyLock;

use super::kernels::Support;
use super::*;
use crate::ir::tensor::DType::{BF16, Bool, F16, F32, F64, I32, I64};
use crate::ir::{Dim, Graph, Type, Val};
use crate::precision::Precision;
use crate::rewrite::testing::*;

static UNSUPPORTED: LazyLock<[Unsupported; 3]> = LazyLock::new(|| {
    let rows = [
        "what = 'a cumulative sum backwards'\nwith = { reverse = '1' }",
        "what = 'cubic resizing'\nwith = { mode = 'cubic' }",
        "what = 'scatters that multiply'\nwith = { reduction = 'mul' }",
    ];
    rows.map(|row| toml::from_str(row).unwrap())
});
static KERNELS: LazyLock<Kernels> = LazyLock::new(|| {
    Kernels::parse("The runtime", include_str!("../targets/onnxruntime.kernels.toml"), 9..=24, &*UNSUPPORTED)
});

#[test]
fn reads_the_table_of_kernels() {
    assert_eq!(KERNELS.support(Max, I64, 11), Support::None);
    assert_eq!(KERNELS.support(Max, I64, 12), Support::AllVersions);
    assert!(KERNELS.row(Max).unwrap().has_main_type_at_input(5));
    assert!(!KERNELS.row(Where).unwrap().has_main_type_at_input(0));
    assert_eq!(KERNELS.row(Range).unwrap().first_opset(), 11);
    let absent = OpType::ALL.iter().filter(|&&op| KERNELS.row(op).is_none() && !op.is(COMPOSITE) && !op.is(MICROSOFT));
    assert_eq!(Vec::from_iter(absent), [&Custom]);
}

fn vector(g: &Graph) -> Val<'_> {
    input(g, &[3])
}

fn sampled(g: &Graph, mode: Mode) -> Val<'_> {
    g.node(GridSample, [image(g), input(g, &[1, 2, 2, 2])])
        .mode(mode)
        .padding_mode(PaddingMode::Zeros)
        .align_corners(true)
        .emit()
}

fn strided<'g>(g: &'g Graph, step: Dim<'g>) -> Val<'g> {
    image(g).slice_axes(&[-1], &[1.into()], &[7.into()], &[step])
}

fn range<'g>(g: &'g Graph, step: i64) -> Val<'g> {
    g.node(Range, [g.int(0), sizes(g, 1).squeeze(&[0]), g.int(step)]).emit()
}

fn scatter(g: &Graph) -> crate::ir::NodeBuilder<'_> {
    g.node(ScatterElements, [vector(g), sizes(g, 3), vector(g)]).axis(0)
}

fn blocks(g: &Graph) -> Val<'_> {
    g.node(DepthToSpace, [image(g)]).blocksize(2).mode(Mode::ChannelsFirst).emit()
}

/// The cases at this opset are converted with `--fp32`.
const NARROWING: u32 = 21;

snapshots! {
    [COMPOSITES, DECOMPOSITIONS, CASTS, IDENTITIES, BLOCK_OUTPUTS, SIGNATURES].concat(),
    |_, _, opset| Runtime { opset, kernels: &KERNELS, precision: Precision::Float32, narrows_float64: opset == NARROWING };

    decompose_attention {
        shared_heads: |g| g.node(MaskedAttention, [input(g, &[1, 3, 4, 8]), input(g, &[1, 5, 2, 8]), input(g, &[1, 5, 2, 6]), g.scalar(F32, 0.5)]).emit();
    }

    decompose_first_rows {
        two: |g| g.node(FirstRows, [input(g, &[5, 6]), g.ints(&[2])]).typed([Type::tensor(F32, [g.fresh_size(), crate::ir::Extent::Known(6)])]).emit();
    }

    decompose_group_norm {
        scaled: |g| g.node(GroupNorm, [image(g), weight(g, &[4]), weight(g, &[4])]).num_groups(2).epsilon(1e-5).emit();
    }

    decompose_rms_norm {
        in_half: |g| g.node(RmsNorm, [image(g).cast(F16), weight(g, &[8]).cast(F16)]).axis(3).epsilon(1e-5).to(F16).emit();
    }

    decompose_by_formula {
        for_its_opset @ 13: |g| vector(g).apply(HardSwish);
        for_its_type: |g| vector(g).cast(F64).apply(Softsign);
        present: |g| vector(g).apply(HardSwish) => "the target has the op";
    }

    decompose_equal {
        floats @ 9: |g| vector(g).equal(1.0);
        present: |g| vector(g).equal(1.0) => "the target has the op";
    }

    decompose_remainder {
        integers @ 9: |g| sizes(g, 3).with(Mod, 5);
        present: |g| sizes(g, 3).with(Mod, 5) => "the target has the op";
        floats @ 9: |g| g.node(Mod, [vector(g), vector(g)]).fmod(true).emit() => "a quotient of floats is rounded";
    }

    decompose_range {
        by_one @ 9: |g| range(g, 1);
        present: |g| range(g, 1) => "the target has the op";
        by_two @ 9: |g| range(g, 2) => "only a step of 1 or -1 is counted exactly";
    }

    decompose_bitwise_mask {
        with_bools: |g| sizes(g, 3).with(BitwiseOr, vector(g).less(0).cast(I64));
        present @ 18: |g| sizes(g, 3).with(BitwiseAnd, 1) => "the target has the op";
        with_integers: |g| sizes(g, 3).with(BitwiseAnd, 6) => "neither operand is made of bools";
    }

    decompose_grid_sample {
        nearest @ 15: |g| sampled(g, Mode::Nearest);
        present: |g| sampled(g, Mode::Nearest) => "the opset has the newest form";
    }

    resize_as_gathers {
        cubic: |g| resize(image(g), Mode::Cubic, &[1.0, 1.0, 1.0, 0.5]).emit();
        present: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 1.0, 0.5]).emit() => "the target has the op";
        unknown: |g| resize(input(g, &[1, 4, 8, -1]), Mode::Cubic, &[1.0, 1.0, 1.0, 0.5]).emit() => "a size is unknown";
    }

    scatter_by_mask {
        product: |g| scatter(g).reduction(Reduction::Mul).emit();
        present: |g| scatter(g).reduction(Reduction::Add).emit() => "the target has the op";
        long: |g| { let x = input(g, &[9000]); g.node(ScatterElements, [x, sizes(g, 9000), x]).axis(0).reduction(Reduction::Mul).emit() } => "the mask would be too large";
    }

    softmax_on_last_axis {
        channels @ 11: |g| g.node(Softmax, [image(g)]).axis(1).emit();
        newest: |g| g.node(Softmax, [image(g)]).axis(1).emit() => "the opset has the newest form";
        last @ 11: |g| g.node(Softmax, [image(g)]).axis(3).emit() => "the axis is the last";
    }

    split_as_slices {
        computed @ 11: |g| image(g).split(1, &sizes(g, 2).elements().unwrap());
        newest: |g| image(g).split(1, &sizes(g, 2).elements().unwrap()) => "the opset has the newest form";
        constant @ 11: |g| image(g).split(1, &[1.into(), 3.into()]) => "the old form can state the settings";
    }

    reshape_without_allowzero {
        empty @ 13: |g| input(g, &[2, 0]).reshape_to(&[0.into(), 3.into()]);
        maybe_empty @ 13: |g| { let x = input(g, &[-1, -1]); x.reshape_to(&[x.dim(1).unwrap(), x.dim(0).unwrap()]) };
        newest: |g| input(g, &[2, 0]).reshape_to(&[0.into(), 3.into()]) => "the opset has the newest form";
        full @ 13: |g| image(g).reshape(&[4, 64]) => "the target states no size of 0";
    }

    clip_as_max_and_min {
        computed @ 9: |g| vector(g).clip(input(g, &[]), 6.0);
        newest: |g| vector(g).clip(input(g, &[]), 6.0) => "the opset has the newest form";
        constant @ 9: |g| vector(g).clip(0.0, 6.0) => "the old form can state the settings";
    }

    cast_exponent {
        integer @ 11: |g| vector(g).with(Pow, sizes(g, 3));
        newest: |g| vector(g).with(Pow, sizes(g, 3)) => "the opset has the newest form";
        alike @ 11: |g| vector(g).with(Pow, 2.0) => "the base is no float of another type";
    }

    depth_to_space_as_reshapes {
        old @ 9: blocks;
        channels_last @ 9: |g| g.node(DepthToSpace, [image(g)]).blocksize(2).emit() => "the old form has this order of channels";
        newest: blocks => "the opset has the newest form";
    }

    nearest_as_gather {
        by_a_half @ 9: |g| resize(image(g), Mode::Nearest, &[1.0, 1.0, 1.0, 1.5]).emit();
        newest: |g| resize(image(g), Mode::Nearest, &[1.0, 1.0, 1.0, 1.5]).emit() => "the opset has the newest form";
        linear @ 9: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 1.0, 1.5]).emit() => "the resize does not take the cell below";
        unknown @ 9: |g| resize(input(g, &[1, 4, 8, -1]), Mode::Nearest, &[1.0, 1.0, 1.0, 1.5]).emit() => "a size is unknown";
        twice @ 9: |g| resize(image(g), Mode::Nearest, &[1.0, 1.0, 2.0, 2.0]).emit() => "the scales are whole numbers";
    }

    slice_as_gather {
        with_a_step @ 9: |g| strided(g, 2.into());
        newest: |g| strided(g, 2.into()) => "the opset has the newest form";
        plain @ 9: |g| strided(g, 1.into()) => "the old form can state the settings";
        computed_step @ 9: |g| strided(g, sizes(g, 1).into()) => "the axes or steps are computed at run time";
    }

    pad_without_operands {
        integers @ 9: |g| border(image(g).cast(I32), 1.0);
        computed @ 9: |g| vector(g).with(Pad, sizes(g, 2));
        newest: |g| vector(g).with(Pad, sizes(g, 2)) => "the opset has the newest form";
        floats @ 9: |g| border(image(g), 1.0) => "the old form can state the settings";
    }

    refuse_unsupported {
        backwards: |g| g.node(CumSum, [vector(g), g.int(0)]).reverse(true).emit() => "The runtime does not support a cumulative sum backwards, which this layer needs for its CumSum";
        forwards: |g| vector(g).with(CumSum, g.int(0)) => "the target takes this use of the op";
    }

    compute_in_float32 {
        convolution @ 21: |g| conv(image(g).cast(F64));
        not_asked: |g| conv(image(g).cast(F64)) => "float64 must stay exact";
        present @ 21: |g| vector(g).cast(F64).apply(Exp) => "float32 is not needed, or does not help";
    }

    skip_float64 {
        there_and_back @ 21: |g| vector(g).cast(F64).cast(F32);
        not_asked: |g| vector(g).cast(F64).cast(F32) => "float64 must stay exact";
        computed @ 21: |g| g.input(Type::fixed(F64, &[3])).cast(F32) => "the input is no cast to float64";
        integers @ 21: |g| sizes(g, 3).cast(F64).cast(I32) => "neither end is float32";
    }

    cast_around {
        bools: |g| vector(g).cast(Bool).reduce(ReduceMax, &[0], true);
        present: |g| vector(g).apply(Exp) => "the target has the op for this type";
        newer_op @ 9: |g| vector(g).with(CumSum, g.int(0)) => "CumSum needs opset 11";
        unsupported_type: |g| conv(image(g).cast(F64)) => "The runtime has no Conv for float64, and no other type gives the same answer";
    }

    drop_identity {
        better_shape: |g| image(g).with(Unsqueeze, sizes(g, 1)).assume_shape([0; 5].map(|_| g.fresh_size()));
        in_a_branch: |g| { let x = image(g).with(Unsqueeze, sizes(g, 1)); either(|| vec![x.assume_rank(5)], || vec![x], g) } => "the rank is known only in this block";
        two_ranks: |g| g.node(Squeeze, [input(g, &[-1])]).typed([Type { ranks: crate::ir::Ranks::down_from(1, 1), ..Type::unranked(F32) }]).emit().assume_rank(1) => "the value may have another rank";
        carried: |g| g.input(Type::unranked(F32)).assume_shape([g.fresh_size()]) => "a loop's value may have another rank on entry";
    }

    seal_blocks {
        outer_value: |g| { let x = vector(g); either(|| vec![x.apply(Exp)], || vec![x], g) };
    }

    count_axes_from_front {
        attribute_and_operand @ 10: |g| strided(g, 2.into()).pick(-1, 0);
        newest: |g| image(g).pick(-1, 0) => "the opset has the newest form";
        positive @ 10: |g| image(g).pick(1, 0) => "no axis counts from the back";
    }

    operands_as_attributes {
        of_each_op @ 9: |g| g.node(TopK, [border(image(g), 1.0).clip(0.0, 6.0).slice(2, 1, 3).unsqueeze(&[-1]).reduce(ReduceMax, &[-2], false), g.ints(&[1])]).axis(1).emit().split(2, &[1.into(); 2]);
        newest @ 18: |g| image(g).reduce(ReduceMax, &[1], true) => "the opset has the newest form";
        computed @ 11: |g| image(g).with(Unsqueeze, sizes(g, 1)) => "Unsqueeze with `axes` computed at run time needs opset 13";
        smallest @ 10: |g| g.node(TopK, [vector(g), g.ints(&[1])]).axis(0).largest(false).emit() => "TopK with `largest` needs opset 11";
    }

    resize_in_old_form {
        upsample @ 9: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 2.0, 2.0]).emit();
        with_all_operands @ 11: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 2.0, 2.0]).emit();
        newest: |g| resize(image(g), Mode::Linear, &[1.0, 1.0, 2.0, 2.0]).emit() => "the opset has the newest form";
        cubic @ 10: |g| resize(image(g), Mode::Cubic, &[1.0, 1.0, 2.0, 2.0]).emit() => "Resize with these coordinates or sizes needs opset 11";
    }

    drop_newer_attribute {
        newest: |g| scatter(g).reduction(Reduction::Add).emit() => "the opset has the newest form";
        unset @ 11: |g| scatter(g).emit() => "the attribute is not set";
        needed: |g| scatter(g).reduction(Reduction::Max).emit() => "ScatterElements with `reduction` needs opset 18";
    }

    name_bilinear {
        linear: |g| sampled(g, Mode::Linear);
        newest @ 20: |g| sampled(g, Mode::Linear) => "the opset has the newest form";
        nearest: |g| sampled(g, Mode::Nearest) => "the mode has one name";
    }

    refuse_newer_types {
        bfloat16 @ 11: |g| vector(g).cast(BF16) => "Cast to bfloat16 needs opset 13";
        other_shapes @ 10: |g| either(|| vec![vector(g)], || vec![input(g, &[4])], g) => "If with branches of different shapes needs opset 11";
        newest: |g| vector(g).cast(BF16) => "the opset has the newest form";
        usual @ 9: |g| vector(g).cast(F64) => "every opset allows these types";
    }
}
