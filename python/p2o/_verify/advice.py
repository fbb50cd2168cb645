"""Names the option that would mend a file of ours which differs from Paddle."""

from .._options import Options
from .._results import Verification
from .._runtimes.onnx_file import OnnxFile


def remedy(file: OnnxFile, options: Options, result: Verification) -> str:
    """`options` are those of the conversion, or of `verify` alone, which knows only what the file records."""
    first = result.first_difference
    if first and first.op in (options["custom_ops"] or {}):
        return f"check the function for `{first.op}` in custom_ops"
    if options["tolerance"] is not None and _is_only_too_strict(result):
        return "--tolerance may be smaller than float32's own rounding; leave it out for the default"
    if advice := _for_fewer_bits(file, options):
        return advice
    if options["provider"]:
        return "run without --provider: if the file is right on the CPU, the provider rounds more or has a fault"
    if options["target"] not in (None, file.target or "onnxruntime"):
        return f"the file was written for another runtime; convert with --target {options['target']}"
    if file.target:
        return (
            f"`p2o targets` lists the limits of {file.target}; fixed sizes from --input-shape, or --no-optimize, "
            "may avoid the fault"
        )
    if options["optimize"]:
        return "try converting with --no-optimize; if the file is this model's, report the mismatch as a fault in p2o"
    return "report this as a fault in p2o; --outputs can cut the model before the value that differs"


def _is_only_too_strict(result: Verification) -> bool:
    return all(output.ok or (output.error is not None and output.error < 1e-4) for output in result.outputs)


def _for_fewer_bits(file: OnnxFile, options: Options) -> str | None:
    if options["int8_within"] is not None:
        return "give --int8-within a smaller bound, or allow this error with --tolerance"
    if options["fp16_within"] is not None:
        return "give --fp16-within a smaller bound and real --inputs, or allow this error with --tolerance"
    if file.is_int8:
        return "convert with --int8-within T to bound the error, or name layers with --keep-fp32"
    if file.weight_bits:
        wider = "--int8-weights" if file.weight_bits == "4" else "--fp16-weights"
        return f"convert with {wider}, or name layers with --keep-fp32"
    if file.has_fp16:
        return "convert with --fp16-within T to bound the error, or name layers with --keep-fp32"
    return None
