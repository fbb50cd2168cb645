"""Reads a command line as people type it: with negative sizes, with spaces in lists, and with paddle2onnx's flags."""

import os
import re
from collections.abc import Mapping

from .._errors import ConversionError, Problem
from .._options import INPUT_SUFFIXES, Option

_TODAY = {
    "--model_dir": "give the folder as MODEL, without a flag",
    "--model_filename": "give the file's path as MODEL, without a flag",
    "--params_filename": "write --params FILE",
    "--save_file": "write -o OUT",
    "--opset_version": "write --opset N",
    "--input_shape_dict": "write --input-shape x=-1,3,640,640, once for each input",
    "--enable_onnx_checker": "write --check",
    "--export_fp16_model": "write --fp16",
    "--deploy_backend": "write --target NAME",
    "--external_filename": "write --external-data, which puts the weights in OUT.data",
    "--output_names": "write --rename OLD=NEW to rename an output, or --outputs A,B to keep only some",
    "--custom_ops": "pass `custom_ops` to p2o.convert in Python",
    "--optimize_tool": "leave it out: p2o's own passes run unless --no-optimize is given",
    "--enable_auto_update_opset": "leave it out, and --opset too: the opset then rises as far as the model needs",
    "--save_calibration_file": "leave it out: a quantised model's scales are in the ONNX file",
    **dict.fromkeys(("--enable_dev_version", "--enable_dist_prim_all", "--enable_verbose"), "leave it out"),
}
_COMMAS = tuple(",\N{FULLWIDTH COMMA}\N{IDEOGRAPHIC COMMA}")
_NUMBER = re.compile(r"-?[\d.]+|\?")


def refuse_old_flags(words: list[str], options: Mapping[str, Option]) -> None:
    """Names today's spelling for each of paddle2onnx's flags, and for each of ours that is spelt with underscores."""
    spellings = _TODAY | {
        spelling: f"write {option.usage}"
        for name, option in options.items()
        for spelling in ("--" + name, "--" + _flag(option)[2:].replace("-", "_"))
        if _flag(option) not in ("", spelling)
    }
    old = [flag for word in words if (flag := word.partition("=")[0]) in spellings]
    if old:
        raise ConversionError(
            Problem(code="bad-option", message=f"{flag}: this command has no such option", help=spellings[flag])
            for flag in dict.fromkeys(old)
        )


def joined(words: list[str], options: Mapping[str, Option]) -> list[str]:
    """`words` with each list as one `--flag=value`. The shell splits `[1, 3]`, and argparse takes `-1,3` for a flag."""
    lists = {_flag(option) for option in options.values() if "," in option.usage or "DIMS" in option.usage}
    result: list[str] = []
    for word in words:
        flag, equals, value = (result[-1] if result else "").partition("=")
        is_flag = bool(re.match(r"-[-a-z]", word))
        if _follows_inputs(result) and _holds_inputs(word):
            result.append(f"--inputs={word}")
        elif flag not in lists or is_flag or (equals and not _goes_on(value, word)):
            result.append(word)
        else:
            result[-1] += f" {word}" if equals else f"={word}"
    return result


def _follows_inputs(words: list[str]) -> bool:
    return words[-2:-1] == ["--inputs"] or "".join(words[-1:]).startswith("--inputs=")


def _holds_inputs(word: str) -> bool:
    """The shell makes several words of a pattern. MODEL may come after them, so each is told by what it names."""
    if not os.path.isdir(word):
        return word.lower().endswith(INPUT_SUFFIXES) and not word.startswith("-")
    names = [name.lower() for _, _, files in os.walk(word) for name in files]
    is_model = any(
        name.endswith((".pdiparams", ".pdmodel", "__model__", ".safetensors", ".onnx", "model.json", "inference.json"))
        for name in names
    )
    return not is_model and any(name.endswith(INPUT_SUFFIXES) for name in names)


def _goes_on(value: str, word: str) -> bool:
    is_open = sum(map(value.count, "[(")) > sum(map(value.count, "])"))
    is_split = value.endswith((*_COMMAS, "=")) or word.startswith((*_COMMAS, "="))
    return is_open or is_split or (bool(_NUMBER.fullmatch(word)) and not any(map(value.count, _COMMAS)))


def _flag(option: Option) -> str:
    return option.usage.partition(" ")[0]
