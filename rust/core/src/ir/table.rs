//! The one table of ops. `op_type.rs` makes the enum from it, `ops.rs` the typed views, and `shapes/` its dispatch.
//!
//! A row is a form, `Name(operands; optional ones) { attributes = their defaults; optional ones }`, followed by the ops
//! that have it, each as `Op: shape rule, traits, how it folds;`. Names and forms are those of ONNX's newest opset. The
//! opsets and element types in which an op exists are in each target's table of kernels.

macro_rules! op_table {
    ($consumer:ident) => { $consumer! {
        Unary(x) {} [
            Abs: same, ELEMENTWISE | HALF, Map(Some(f64::abs), Some(i64::wrapping_abs));
            Neg: same, ELEMENTWISE | HALF, Map(Some(|x| -x), Some(i64::wrapping_neg));
            Sign: same, ELEMENTWISE | SELECTS, Map(Some(|x| if x == 0.0 { 0.0 } else { x.signum() }), Some(i64::signum));
            Not: same, ELEMENTWISE, Map(None, Some(|x| (x == 0).into()));
            Floor: same, ELEMENTWISE, floats(f64::floor);
            Ceil: same, ELEMENTWISE, floats(f64::ceil);
            Round: same, ELEMENTWISE, floats(f64::round_ties_even);
            Sqrt: same, ELEMENTWISE, floats(f64::sqrt);
            Reciprocal: same, ELEMENTWISE, floats(f64::recip);
            Exp: same, ELEMENTWISE, floats(libm::exp);
            Log: same, ELEMENTWISE, floats(libm::log);
            Erf: same, ELEMENTWISE, Never;
            Sin: same, ELEMENTWISE, floats(libm::sin);
            Cos: same, ELEMENTWISE, floats(libm::cos);
            Tan: same, ELEMENTWISE, Never;
            Asin: same, ELEMENTWISE, Never;
            Acos: same, ELEMENTWISE, Never;
            Atan: same, ELEMENTWISE, Never;
            Sinh: same, ELEMENTWISE, Never;
            Cosh: same, ELEMENTWISE, Never;
            Tanh: same, ELEMENTWISE | HALF, floats(libm::tanh);
            Asinh: same, ELEMENTWISE, Never;
            Acosh: same, ELEMENTWISE, Never;
            Atanh: same, ELEMENTWISE, Never;
            Relu: same, ELEMENTWISE | SELECTS | HALF, floats(|x| if x > 0.0 { x } else { 0.0 });
            Sigmoid: same, ELEMENTWISE | HALF, floats(|x| 1.0 / (1.0 + libm::exp(-x)));
            HardSwish: same, ELEMENTWISE | HALF, Never;
            Mish: same, ELEMENTWISE, Never;
            Softplus: same, ELEMENTWISE, Never;
            Softsign: same, ELEMENTWISE, Never;
            IsNaN: test, ELEMENTWISE, floats(|x| u8::from(x.is_nan()).into());
            IsInf: test, ELEMENTWISE, Never;
            Identity: same, RESHAPES, Evaluated;
            Shape: int64(layout::shape), HALF, Never;
            Size: int64(scalar), NONE, Never;
            NonZero: int64(selection::non_zero), SELECTS, Never;
            GlobalAveragePool: same_dtype(windows::global_pool), HALF, Never;
            GlobalMaxPool: same_dtype(windows::global_pool), SELECTS | HALF, Never;
            SequenceLength: int64(scalar), NONE, Never;
        ]
        Sloped(x) { alpha } [
            LeakyRelu: same, ELEMENTWISE | HALF, Never;
            Elu: same, ELEMENTWISE | HALF, Never;
            Celu: same, ELEMENTWISE, Never;
            ThresholdedRelu: same, ELEMENTWISE | HALF, Never;
        ]
        Selu(x) { alpha, gamma } [Selu: same, ELEMENTWISE, Never;]
        HardSigmoid(x) { alpha, beta } [HardSigmoid: same, ELEMENTWISE | HALF, Never;]
        Gelu(x) { approximate } [Gelu: same, ELEMENTWISE | HALF, Never;]
        PRelu(x, slope) {} [PRelu: scaled, ELEMENTWISE | HALF, Never;]
        Clip(x; low, high) {} [Clip: clip, ELEMENTWISE | SELECTS | HALF, Evaluated;]
        Cast(x) { ; to } [Cast: cast, ELEMENTWISE, Evaluated;]
        CastLike(x, like) {} [CastLike: cast_like, ELEMENTWISE, Never;]
        Where(condition, then, otherwise) {} [Where: choice, ELEMENTWISE | SELECTS, Evaluated;]

        Binary(a, b) {} [
            Add: common(broadcast), ELEMENTWISE | COMMUTES | HALF, both(|a, b| a + b, |a, b| Some(a.wrapping_add(b)));
            Sub: common(broadcast), ELEMENTWISE | HALF, both(|a, b| a - b, |a, b| Some(a.wrapping_sub(b)));
            Mul: common(broadcast), ELEMENTWISE | COMMUTES | HALF, both(|a, b| a * b, |a, b| Some(a.wrapping_mul(b)));
            Div: common(broadcast), ELEMENTWISE, both(|a, b| a / b, i64::checked_div);
            Pow: same_dtype(broadcast), ELEMENTWISE, both(libm::pow, |a, b| a.checked_pow(b.try_into().ok()?));
            And: common(broadcast), ELEMENTWISE | COMMUTES, ints(|a, b| Some(a & b));
            Or: common(broadcast), ELEMENTWISE | COMMUTES, ints(|a, b| Some(a | b));
            Xor: common(broadcast), ELEMENTWISE | COMMUTES, ints(|a, b| Some(a ^ b));
            BitwiseAnd: common(broadcast), ELEMENTWISE | COMMUTES, ints(|a, b| Some(a & b));
            BitwiseOr: common(broadcast), ELEMENTWISE | COMMUTES, ints(|a, b| Some(a | b));
            BitwiseXor: common(broadcast), ELEMENTWISE | COMMUTES, ints(|a, b| Some(a ^ b));
            Equal: comparison, ELEMENTWISE | COMMUTES | SELECTS, Compare(Ordering::is_eq);
            Less: comparison, ELEMENTWISE | SELECTS, Compare(Ordering::is_lt);
            Greater: comparison, ELEMENTWISE | SELECTS, Compare(Ordering::is_gt);
            LessOrEqual: comparison, ELEMENTWISE | SELECTS, Compare(Ordering::is_le);
            GreaterOrEqual: comparison, ELEMENTWISE | SELECTS, Compare(Ordering::is_ge);
            MatMul: common(products::matmul), WEIGHTED, Never;
        ]
        Mod(a, b) { fmod = false } [Mod: common(broadcast), ELEMENTWISE, ints(floored_remainder);]
        Variadic(x) {} [
            Min: common(broadcast), ELEMENTWISE | VARIADIC | SELECTS | HALF, both(least, |a, b| Some(a.min(b)));
            Max: common(broadcast), ELEMENTWISE | VARIADIC | SELECTS | HALF, both(most, |a, b| Some(a.max(b)));
            Sum: common(broadcast), ELEMENTWISE | VARIADIC, Never;
            SequenceConstruct: sequence, VARIADIC, Never;
        ]
        Gemm(a, b; c) { alpha = 1.0, beta = 1.0, trans_a = false, trans_b = false } [
            Gemm: common(products::gemm), WEIGHTED, Never;
        ]
        MatMulNBits(a, values, scales; zero_points) { inner, outer, bits, block_size, accuracy_level } [
            MatMulNBits: stated, MICROSOFT, Never;
        ]
        Einsum(x) { equation } [Einsum: stated, VARIADIC, Never;]

        Reduce(x, axes) { keepdims } [
            ReduceSum: same_dtype(selection::reduce), NONE, Total(OpType::Add);
            ReduceMean: same_dtype(selection::reduce), NONE, Total(OpType::Add);
            ReduceProd: same_dtype(selection::reduce), NONE, Total(OpType::Mul);
            ReduceMax: same_dtype(selection::reduce), SELECTS, Total(OpType::Max);
            ReduceMin: same_dtype(selection::reduce), SELECTS, Total(OpType::Min);
            ReduceL1: same_dtype(selection::reduce), NONE, Never;
            ReduceL2: same_dtype(selection::reduce), NONE, Never;
            ReduceLogSumExp: same_dtype(selection::reduce), NONE, Never;
            ReduceSumSquare: same_dtype(selection::reduce), NONE, Never;
        ]
        ArgExtreme(x) { axis, keepdims } [
            ArgMax: int64(selection::arg_extreme), SELECTS, Never;
            ArgMin: int64(selection::arg_extreme), SELECTS, Never;
        ]
        AnySoftmax(x) { axis } [
            Softmax: softmax, HALF, Never;
            LogSoftmax: softmax, NONE, Never;
        ]
        CumSum(x, axis) { exclusive = false, reverse = false } [CumSum: same, NONE, Never;]
        TopK(x, k) { axis, largest = true } [TopK: with_indices(selection::top_k), SELECTS, Never;]
        Unique(x) { ; axis } [Unique: stated, SELECTS, Never;]

        Reshape(x, target) { allowzero = false } [Reshape: same_dtype(layout::reshape), RESHAPES | HALF, Evaluated;]
        Flatten(x) { axis } [Flatten: same_dtype(layout::flatten), RESHAPES | HALF, Evaluated;]
        Squeeze(x; axes) {} [Squeeze: same_dtype(layout::squeeze), RESHAPES | HALF, Evaluated;]
        Unsqueeze(x, axes) {} [Unsqueeze: same_dtype(layout::unsqueeze), RESHAPES | HALF, Evaluated;]
        Transpose(x) { perm } [Transpose: same_dtype(layout::transpose), MOVES | HALF, Picks;]
        Slice(x, starts, ends, axes; steps) {} [Slice: same_dtype(selection::slice), MOVES | HALF, Picks;]
        Expand(x, sizes) {} [Expand: same_dtype(layout::expand), MOVES | HALF, Picks;]
        Tile(x, repeats) {} [Tile: same_dtype(layout::tile), MOVES | HALF, Picks;]
        Split(x, sizes) { axis } [Split: split, MOVES | HALF, Never;]
        Concat(x) { axis } [Concat: common(layout::concat), VARIADIC | HALF, Evaluated;]
        Pad(x, pads; fill) { mode = Mode::Constant } [Pad: same_dtype(layout::pad), SELECTS | HALF, Never;]
        Blocks(x) { blocksize; mode } [
            DepthToSpace: same_dtype(layout::blocks), MOVES | HALF, Never;
            SpaceToDepth: same_dtype(layout::blocks), MOVES | HALF, Never;
        ]
        Trilu(x; diagonal) { upper = true } [Trilu: matrices, SELECTS, Evaluated;]
        Gather(x, indices) { axis } [Gather: same_dtype(selection::gather), MOVES | WEIGHTED, Evaluated;]
        GatherElements(x, indices) { axis } [GatherElements: same_dtype(selection::gather_elements), MOVES, Never;]
        GatherND(x, indices) {} [GatherND: same_dtype(selection::gather_nd), MOVES, Never;]
        Scatter(x, indices, updates) { ; axis, reduction } [
            ScatterElements: same, NONE, Never;
            ScatterND: same, NONE, Never;
        ]
        OneHot(indices, depth, values) { axis } [OneHot: stated, NONE, Never;]
        ConstantOfShape(sizes) { ; value } [ConstantOfShape: filled, NONE, Evaluated;]
        Range(start, end, step) {} [Range: common(layout::range), NONE, Evaluated;]

        FirstRows(x, count) {} [FirstRows: stated, COMPOSITE, Never;]

        Pool(x) { kernel_shape, strides, count_include_pad = false; pads, auto_pad } [
            MaxPool: with_indices(windows::pool), SELECTS | HALF, Never;
            AveragePool: same_dtype(windows::pool), HALF, Never;
        ]
        Convolution(x, weight; bias) { kernel_shape, strides, group = 1; pads, auto_pad, dilations, output_padding } [
            Conv: common(windows::conv), WEIGHTED, Never;
            ConvTranspose: common(windows::conv_transpose), WEIGHTED, Never;
        ]
        Resize(x; roi, scales, sizes) { mode, coordinates; nearest_mode } [
            Resize: same_dtype(windows::resize), SELECTS | HALF, Never;
        ]
        Upsample(x, scales) { mode } [Upsample: stated, NONE, Never;]
        GridSample(x, grid) { mode, padding_mode, align_corners } [GridSample: same_dtype(windows::grid_sample), NONE, Never;]
        RoiAlign(x, boxes, images) { mode, coordinates, output_height, output_width, sampling_ratio, spatial_scale } [
            RoiAlign: stated, NONE, Never;
        ]
        MaxRoiPool(x, boxes) { pooled_shape, spatial_scale } [MaxRoiPool: stated, NONE, Never;]
        NonMaxSuppression(boxes, scores, most_kept, overlap_threshold, score_threshold) {} [
            NonMaxSuppression: int64(selection::kept_boxes), NONE, Never;
        ]

        BatchNormalization(x, scale, bias, mean, variance) { epsilon } [BatchNormalization: per_channel, HALF, Never;]
        InstanceNormalization(x, scale, bias) { epsilon } [InstanceNormalization: per_channel, NONE, Never;]
        LayerNormalization(x, scale; bias) { axis, epsilon } [LayerNormalization: scaled, HALF, Never;]
        RMSNormalization(x, scale) { axis, epsilon } [RMSNormalization: scaled, HALF, Never;]
        RotaryEmbedding(x, cos, sin) { interleaved; num_heads } [RotaryEmbedding: same, HALF, Never;]
        Attention(query, key, value; mask, past_key, past_value) { scale; q_num_heads, kv_num_heads } [
            Attention: common(products::fused_attention), HALF, Never;
        ]
        LRN(x) { size, alpha, beta, bias } [LRN: same, NONE, Never;]
        Guard(subject, plain, exact) { hazards } [Guard: stated, COMPOSITE, Never;]
        GroupNorm(x; scale, bias) { num_groups, epsilon } [GroupNorm: same, COMPOSITE, Never;]
        RmsNorm(x; scale) { axis, epsilon; to } [RmsNorm: cast, COMPOSITE, Never;]
        MaskedAttention(query, key, value, scale; bias, sees, sees_any) {} [
            MaskedAttention: same_dtype(products::attention), COMPOSITE, Never;
        ]

        Recurrent(x, input_weight, state_weight, bias; lengths, state, cell, peepholes) {
            hidden_size, direction; activations, linear_before_reset
        } [
            LSTM: stated, WEIGHTED, Never;
            GRU: stated, WEIGHTED, Never;
            RNN: stated, WEIGHTED, Never;
        ]
        DFT(x) { inverse } [DFT: stated, NONE, Never;]
        Quantization(x, scale, zero_point) { ; axis } [
            QuantizeLinear: quantize, NONE, Never;
            DequantizeLinear: dequantize, NONE, Never;
        ]

        FakeQuantizer(x, range) { qmax, rounding } [
            FakeQuant: same, COMPOSITE, Never;
            Quantize: int8, COMPOSITE, Never;
        ]

        Random() { shape; dtype } [
            RandomNormal: drawn, RANDOM, Never;
            RandomUniform: drawn, RANDOM, Never;
        ]
        RandomLike(x) { ; dtype } [
            RandomNormalLike: drawn_like, RANDOM, Never;
            RandomUniformLike: drawn_like, RANDOM, Never;
        ]
        Dropout(x, ratio, is_training) {} [Dropout: same, RANDOM, Never;]
        Multinomial(logits) { sample_size; dtype } [Multinomial: stated, RANDOM, Never;]

        SequenceEmpty() { ; dtype } [SequenceEmpty: sequence, NONE, Never;]
        SequenceInsert(sequence, element; position) {} [SequenceInsert: inserted, NONE, Never;]
        SequenceErase(sequence, position) {} [SequenceErase: same, NONE, Never;]
        SequenceAt(sequence, position) {} [SequenceAt: from_sequence, NONE, Never;]
        ConcatFromSequence(sequence) { axis, new_axis } [ConcatFromSequence: from_sequence, NONE, Never;]
        If(condition) {} [If: stated, NONE, Never;]
        Loop(; count, condition) {} [Loop: stated, VARIADIC, Never;]
        Custom() {} [Custom: stated, VARIADIC, Never;]
    } };
}
pub(super) use op_table;
