"""Compares an ONNX file with Paddle, by running both on the same inputs."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

import numpy as np

from .. import _core, _inference_yml
from .._child import Child
from .._declaring import spelt_out
from .._errors import ConversionError, Problem, bad_option, refusal, unreadable
from .._files import ModelFiles, checked_path
from .._options import ModelArg, Options, PathArg, VerifyKeywords, checked
from .._output import MODEL_IN_FOLDER
from .._results import Difference, Verification
from .._sources import opened
from .._text import listed
from . import first_difference, given_inputs
from .inputs import InputSet, Maker, Shape
from .judging import Judge
from .pairing import Pairing, pair
from .runners import OlderPaddleRunner, OnnxRunner, PaddleRunner
from .toolchains import installed
from .trial import Trial
from .wording import describe_difference, describe_error, describe_inputs

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

Shapes = Mapping[str | None, list[int | str]]


@spelt_out(VerifyKeywords)
def verify(model: ModelArg, onnx: PathArg | ModelProto, **options: Unpack[VerifyKeywords]) -> Verification:
    """Run Paddle and the target's toolchain on the same inputs, and compare. The ONNX file may be from any converter.

    A mismatch is a result that is not `ok`. `ConversionError` means that nothing could be compared.

    Args:
        model: As for `convert`.
        onnx: An ONNX file, or a ModelProto.
    """
    chosen = checked(VerifyKeywords, options)
    with opened(model, chosen["params"]) as files:
        source = (
            onnx.SerializeToString() if hasattr(onnx, "SerializeToString") else _existing(checked_path("ONNX", onnx))
        )
        return _compare(files, source, source if isinstance(source, str) else "the ONNX model", chosen)


def verify_conversion(files: ModelFiles, written: str | bytes, options: Options) -> Verification:
    """Verify a file that is not yet in place, and refuse a mismatch."""
    result = _compare(files, written, "the result", options | {"input_shapes": None})
    if result.ok:
        return result
    problems = []
    for output in result.outputs:
        if not output.ok:
            message = f"`{output.name}` differs from Paddle's at {describe_inputs(output.input_shapes)}"
            problems.append(Problem(code="mismatch", message=f"{message}: {describe_error(output)}"))
    if first := result.first_difference:
        problems.append(Problem(code="mismatch", message=describe_difference(first), op=first.op, layer=first.layer))
    advice = "to look closer, convert without --verify and run `p2o verify`"
    problems[-1].help = "; ".join([*result.notes, advice]) if files.is_paddle2 else advice
    raise ConversionError(problems)


def _existing(path: str) -> str:
    if os.path.isfile(inner := os.path.join(path, MODEL_IN_FOLDER)):
        return inner
    try:
        os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from None
    if not os.path.isfile(path):
        raise refusal("unreadable-file", f"{path} is not a file", file=path)
    return path


def _survey(files: ModelFiles, shapes: object = None) -> _core.Survey:
    return _core.Model(files.graph).inspect(checked(Options, {"input_shapes": shapes}))


def _compare(files: ModelFiles, source: str | bytes, label: str, options: Options) -> Verification:
    if options["target"] or not find_spec("paddle"):
        installed(options["target"])
    given = [] if options["inputs"] is None else given_inputs.read(options["inputs"])
    shapes = cast(Shapes, options["input_shapes"] or {})
    if shapes and any(all(isinstance(value, np.ndarray) for value in own.values()) for own in given):
        raise bad_option("--input-shape", "it sizes seeded inputs and pictures, so it does not go with arrays")
    with tempfile.TemporaryDirectory(prefix="p2o-") as scratch, Child() as for_paddle, Child() as for_onnx:
        onnx = OnnxRunner(for_onnx, options["target"], source, label, scratch)
        if onnx.file.is_ours:
            with suppress(ConversionError):  # the outputs can be compared without the translator
                files.follow_names(sorted(onnx.file.values.union(*onnx.file.output_nodes.values())))
        model = _survey(files)
        paddle = (OlderPaddleRunner if files.is_paddle2 else PaddleRunner)(for_paddle, files, scratch)
        pairing = pair(model, paddle.flow, onnx.file, {new: old for old, new in (options["rename"] or {}).items()})
        pairing.inner = {value: name for value, name in pairing.inner.items() if paddle.can_give(value)}
        given = [given_inputs.fit(own, model["inputs"], pairing.inputs, pairing.pixels) for own in given]
        narrowed = _narrowed_shapes(model, onnx, pairing, shapes)
        for own in given[:1]:  # the model is known to take these sizes
            narrowed |= {name: value.shape for name, value in own.items() if isinstance(value, np.ndarray)}
        normalisation = _inference_yml.read(_inference_yml.path_beside(files.source)).normalisation
        random = np.random.default_rng(options["seed"])
        maker = Maker(model["inputs"], narrowed, model["index_limits"], random, normalisation, pairing.pixels)

        def trial(inputs: InputSet) -> Trial:
            return Trial(paddle, onnx, pairing, model, options["tolerance"], inputs.feeds, inputs.label)

        # Both seeded rounds draw on one series of sizes, so they take the first two that Paddle accepts.
        usual = [maker.around(own) for own in given] or [maker.seeded()] * 2
        judge = Judge(trial, partial(_first_difference, files), [*pairing.notes, *filter(None, [onnx.toolchain.note])])
        verification = judge.verdict(usual, maker.waking(), given=bool(given), file=files.source)
    if not verification.ok and (caveat := paddle.caveat(model["op_counts"])):
        verification.notes.append(caveat)
    verification.runtime = onnx.toolchain.title
    return verification


def _narrowed_shapes(model: _core.Survey, onnx: OnnxRunner, pairing: Pairing, given: Shapes) -> dict[str, Shape]:
    """By Paddle's name for an input: the sizes that the user fixes, and for the rest the ONNX file's."""
    inputs = {tensor["name"]: tensor["shape"] for tensor in model["inputs"]}
    narrowed: dict[str, Shape] = {
        pairing.inputs[name]: shape for name, shape in onnx.file.inputs.items() if shape is not None
    }
    if (pixels := pairing.pixels) and len(narrowed.get(pixels.input, ())) == 4:
        narrowed[pixels.input] = pixels.models_sizes(narrowed[pixels.input])
    for given_name, dims in given.items():
        if given_name is None and len(inputs) != 1:
            raise refusal("bad-inputs", f"--input-shape must name one of the inputs: {listed([*inputs])}")
        name = next(iter(inputs)) if given_name is None else given_name
        name = name if name in inputs else pairing.inputs.get(name, name)
        if name not in inputs:
            raise refusal("bad-inputs", f"--input-shape names `{name}`, but the inputs are {listed([*inputs])}")
        own = narrowed.get(name, inputs[name])
        if own is not None and len(own) != len(dims):
            raise refusal("bad-inputs", f"--input-shape gives {len(dims)} sizes for `{name}`, which has {len(own)}")
        if (
            pixels
            and own
            and name == pixels.input
            and dims[pixels.layout.index("c")] == own[pixels.model_layout.index("c")]
        ):
            dims = pixels.models_sizes(dims)  # they are in the file's order
        merged = []
        for size, files_size in zip(dims, own or [None] * len(dims), strict=True):
            if isinstance(size, int) and size > 0 and isinstance(files_size, int) and size != files_size:
                raise refusal("bad-inputs", f"--input-shape gives {dims} for `{name}`, but the ONNX file takes {own}")
            merged.append(files_size if size == -1 or isinstance(files_size, int) else size)
        narrowed[name] = merged
    return narrowed


def _first_difference(files: ModelFiles, trial: Trial, tolerance: float) -> Difference | None:
    if not (trial.onnx.file.is_ours and trial.onnx.toolchain.shows_inner_values and len(trial.batches()) == 1):
        return None
    values = _survey(files)["values"]
    with suppress(_core.Refusal, ConversionError):
        values = _survey(files, trial.shapes)["values"]
    return first_difference.find(trial, values, tolerance)
