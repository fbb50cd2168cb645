"""One function for each command. Each returns whether it succeeded."""

import os
from argparse import Namespace
from typing import cast

from .. import _api, _core
from .._errors import ConversionError, bad_option, escaped, shortened
from .._options import ConvertKeywords, Options, checked
from .._output import is_folder, is_standard_output
from .._results import Report
from .._sources import checked_path
from . import summaries, terminal, windows_shell
from .progress import ProgressBar

NAMES = ("convert", "inspect", "verify", "ops", "targets")


def convert(call: Namespace) -> bool:
    options = checked(ConvertKeywords, call.options)
    options = cast(Options, {**options, "lowest_opset": call.lowest_opset})  # only paddle2onnx's command line has it
    _warn(call.warnings)
    call.model = [model for word in call.model for model in windows_shell.matches(word)]
    if len(call.model) > 1:
        return _convert_each(call, options)
    report = _convert(call, call.model[0], call.output, options)
    aside = is_standard_output(report.path) and report.path != "/dev/null"
    if call.json or not call.quiet:
        _show(call, report, summaries.of_report(report), aside=aside)
    return True


def _convert(call: Namespace, model: str, output: str | None, options: Options) -> Report:
    checks = "verifying" if options["verify"] else "checking" if options["check"] else ""
    with ProgressBar("converting", checks, quiet=call.quiet) as bar:
        report = _api.convert_to_file(model, output, options, bar.update, bar.announce)
    _warn(report.warnings)
    return report


def _convert_each(call: Namespace, options: Options) -> bool:
    """One failure does not stop the others."""
    results: list[dict[str, object]] = []
    for model, output in _outputs(call.model, call.output, options):
        try:
            report = _convert(call, model, output, options)
        except ConversionError as error:
            terminal.tell(f"{escaped(shortened(model))} is not converted:\n{summaries.of_problems(error.problems)}")
            results.append({"model": model, "problems": error.problems})
            continue
        results.append({"model": model, "problems": [], **vars(report)})
        if not (call.json or call.quiet):
            terminal.show(summaries.of_report(report))
    done = sum(not result["problems"] for result in results)
    if call.json or not call.quiet:
        _show(call, results, f"{done} of {len(results)} models are converted")
    return done == len(results)


def _outputs(models: list[str], folder: str | None, options: Options) -> list[tuple[str, str]]:
    for model in models[1:]:
        if flag := {".pdiparams": "--params", ".onnx": "-o"}.get(os.path.splitext(model)[1]):
            raise bad_option("MODEL", f"`{model}` is not a model", f"write {flag} before it")
    if options["params"]:
        raise bad_option("--params", "it names one model's weights, and several models are given")
    if folder is None:
        outputs = [_core.default_output(checked_path("MODEL", model)) for model in models]
    elif is_folder(checked_path("--output", folder)) or not (os.path.lexists(folder) or folder.endswith(".onnx")):
        outputs = [os.path.join(folder, _core.folder_name(checked_path("MODEL", model)), "") for model in models]
    else:
        raise bad_option("--output", "several models need a folder", "write -o DIR/")
    places = [os.path.realpath(output).casefold() for output in outputs]  # some file systems ignore case
    for output, place in zip(outputs, places, strict=True):
        if places.count(place) > 1:
            advice = "convert one of them on its own, with -o"
            raise bad_option("MODEL", f"two of the models would both go to {output}", advice)
    return [*zip(models, outputs, strict=True)]


def inspect(call: Namespace) -> bool:
    inspection = _api.inspect(call.model, **call.options)
    _warn(inspection.warnings)
    _show(call, inspection, summaries.of_inspection(inspection, with_values=call.values))
    return True


def verify(call: Namespace) -> bool:
    from .._verify import verify

    with ProgressBar("verifying"):
        result = verify(call.model, call.onnx, **call.options)
    _show(call, result, summaries.of_verification(result))
    return result.ok


def ops(call: Namespace) -> bool:
    supported = _core.supported_ops()
    refused = _core.unconverted_ops()
    if call.refused:
        _show(call, refused, summaries.of_refused_ops(refused))
    else:
        _show(call, supported, f"{summaries.of_refused_ops(refused)}\n\n{summaries.of_ops(supported)}")
    return True


def targets(call: Namespace) -> bool:
    known = [_core.target(name) for name in _core.TARGETS]
    _show(call, known, summaries.of_targets(known))
    return True


def _show(call: Namespace, result: object, summary: str, *, aside: bool = False) -> None:
    terminal.show(terminal.as_json(result) if call.json else summary, aside=aside)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        terminal.tell(f"warning: {escaped(warning)}")
