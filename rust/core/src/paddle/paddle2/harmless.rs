//! The attributes that any op may carry without computing anything else on a CPU.

use crate::paddle::Attribute;

/// No op reads these, so they are not even decoded.
pub fn is_bookkeeping(name: &[u8]) -> bool {
    matches!(name, b"op_callstack" | b"op_device" | b"op_namescope" | b"op_role" | b"op_role_var" | b"with_quant_attr")
}

/// Whether an attribute that the op's row has not taken may be dropped.
pub fn is_harmless(name: &str, value: &Attribute) -> bool {
    match name {
        // Where and how a kernel runs.
        "use_cudnn"
        | "use_mkldnn"
        | "use_onednn"
        | "use_addto"
        | "exhaustive_search"
        | "workspace_size_MB"
        | "force_cpu"
        | "place_type"
        | "deterministic"
        | "skip_eager_deletion_vars"
        | "inplace"
        | "name"
        | "@ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@"
        | "@ENABLE_CACHE_RUNTIME_CONTEXT@" => true,
        // The ops that compute something else in training take it in their rows.
        "is_test" => true,
        // Only oneDNN's kernels read these.
        "mkldnn_data_type"
        | "use_quantizer"
        | "force_fp32_output"
        | "x_data_format"
        | "y_data_format"
        | "Scale_in"
        | "Scale_in_eltwise"
        | "Scale_out"
        | "Scale_weights"
        | "Scale_x"
        | "Scale_y"
        | "scale_out"
        | "scale_x"
        | "scale_y"
        | "fuse_alpha"
        | "fuse_beta"
        | "fuse_brelu_threshold" => true,
        // What Paddle's quantisation tools note for Paddle Lite and TensorRT.
        "skip_quant" | "quantization_type" | "bit_length" | "activation_bits" | "weight_bits" | "support_int8" => true,
        _ if name.ends_with("_threshold") => true,
        // A fusion that is switched off.
        _ if name.starts_with("fuse") => match value {
            Attribute::Bool(is_on) => !is_on,
            Attribute::Text(text) => text.is_empty(),
            Attribute::List(items) => items.is_empty(),
            _ => false,
        },
        _ => false,
    }
}
