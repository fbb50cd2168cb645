"""One function for each command. Each returns whether it succeeded."""

from argparse import Namespace

from .. import _core, _inspect
from .._convert import convert_to_file
from .._options import ConvertKeywords, checked
from .._output import is_standard_output
from .._text import escaped
from . import summaries, terminal
from .progress import ProgressBar

NAMES = ("convert", "inspect", "verify", "ops")


def convert(call: Namespace) -> bool:
    options = checked(ConvertKeywords, call.options)
    checks = "verifying" if options["verify"] else "checking" if options["check"] else ""
    with ProgressBar("converting", checks, quiet=call.quiet) as bar:
        report = convert_to_file(call.model, call.output, options, bar.update, getattr(call, "lowest_opset", None))
    _warn(report.warnings)
    aside = is_standard_output(report.path) and report.path != "/dev/null"
    if call.json or not call.quiet:
        _show(call, report, summaries.of_report(report), aside=aside)
    return True


def inspect(call: Namespace) -> bool:
    inspection = _inspect.inspect(call.model, **call.options)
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
    _show(call, supported, summaries.of_ops(supported))
    return True


def _show(call: Namespace, result: object, summary: str, *, aside: bool = False) -> None:
    terminal.show(terminal.as_json(result) if call.json else summary, aside=aside)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        terminal.tell(f"warning: {escaped(warning)}")
