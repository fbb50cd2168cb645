"""One function for each command. Each returns whether it succeeded."""

from __future__ import annotations

import sys

from .. import _core
from .._convert import convert_to_file
from .._options import Options
from .._output import is_standard_output
from .._record import Record
from .._text import escaped
from . import summaries, terminal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


class ConvertCall(Record):
    """A conversion, from any of the command lines that ask for one."""

    model: str
    params: str | None
    output: str | None
    options: Options
    external_data: bool = False
    json: bool = False
    quiet: bool = False


def plain_conversion(words: list[str]) -> ConvertCall | None:
    """Read the commonest call without `argparse`, whose start-up takes longer than a small conversion."""
    if len(words) < 2 or words[0] != "convert" or words[1].startswith("-"):
        return None
    rest = words[2:]
    quiet = rest[-1:] in (["--quiet"], ["-q"])
    flags, values = (rest[:-1] if quiet else rest)[::2], (rest[:-1] if quiet else rest)[1::2]
    given = dict(zip(flags, values, strict=False))
    if len(given) != len(flags) or given.keys() - {"-o", "--params", "--opset"}:
        return None
    opset = given.get("--opset")
    if any(value.startswith("-") for value in values) or not (opset is None or (opset.isdecimal() and len(opset) < 3)):
        return None
    options = Options(opset=None if opset is None else int(opset))
    return ConvertCall(
        model=words[1], params=given.get("--params"), output=given.get("-o"), options=options, quiet=quiet
    )


def convert(call: ConvertCall) -> bool:
    arguments = (call.model, call.params, call.output, call.options, call.external_data)
    if _is_watched() and not call.quiet:
        from .progress import ProgressBar

        checks = "verifying" if call.options.verify else "checking" if call.options.check else ""
        with ProgressBar("converting", checks) as bar:
            report = convert_to_file(*arguments, bar.update)
    else:
        report = convert_to_file(*arguments)
    _warn(report.warnings)
    aside = is_standard_output(report.path) and report.path != "/dev/null"
    if call.json:
        terminal.show_json(report, aside=aside)
    elif not call.quiet:
        terminal.show(summaries.of_report(report), aside=aside)
    return True


def inspect(arguments: Namespace) -> bool:
    from .._inspect import inspect

    inspection = inspect(arguments.model, input_shapes=arguments.input_shapes)
    _warn(inspection.warnings)
    if arguments.json:
        terminal.show_json(inspection)
    else:
        terminal.show(summaries.of_inspection(inspection, with_values=arguments.values))
    return True


def verify(arguments: Namespace) -> bool:
    from contextlib import nullcontext

    from .._verify import verify
    from .progress import ProgressBar

    with ProgressBar("verifying") if _is_watched() else nullcontext():
        result = verify(
            arguments.model,
            arguments.onnx,
            params=arguments.params,
            inputs=arguments.inputs,
            input_shapes=arguments.input_shapes,
            seed=arguments.seed,
            tolerance=arguments.tolerance,
        )
    if arguments.json:
        terminal.show_json(result)
    else:
        terminal.show(summaries.of_verification(result))
    return result.ok


def ops(arguments: Namespace) -> bool:
    supported = _core.supported_ops()
    if arguments.json:
        terminal.show_json(supported)
    else:
        terminal.show(summaries.of_ops(supported))
    return True


def _is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        terminal.tell(f"warning: {escaped(warning)}")
