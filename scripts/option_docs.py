"""Rewrite docs/cli.md from the command's parser and the options' declarations: python scripts/option_docs.py."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from p2o._cli import arguments

PAGE = Path(__file__).parents[1] / "docs/cli.md"
HEAD = """\
# The command line

`scripts/option_docs.py` writes this page. The [Python API](api.md) takes the same options as keywords, and states each
command's behaviour in full. [Convert a model](convert.md) has worked examples.

- `python -m p2o` is the same program as `p2o`, and [other converters' command lines](from-paddle2onnx.md) work too.
- The exit status is 0 when done, 1 after a refusal or a mismatch, and 2 for a wrong call.
  [Errors](errors.md) has the codes.
- `--json` prints the fields of the [Python result](api.md#results), or `{"problems": [...]}` after a refusal.
- With several models, `convert` writes `DIR/NAME/inference.onnx` for each. One failure does not stop the others,
  and makes the status 1. `--json` then prints a list, in which each entry also has `model` and `problems`.
- A list of numbers may be typed with commas, full-width commas or spaces, and with or without brackets.
- With `-o /dev/stdout`, the summary goes to standard error.
"""


def rows(command: argparse.ArgumentParser, group: argparse._ArgumentGroup) -> Iterator[str]:
    declared = command.get_default("declared")
    for action in group._group_actions:
        if action.dest == "help":
            continue
        usage = " ".join(filter(None, (", ".join(action.option_strings), str(action.metavar or ""))))
        option = declared.get(action.dest)
        meaning = f"{option.meaning} {option.details}".rstrip() if option else action.help
        yield f"| `{usage}` | {meaning} |"


def section(name: str, command: argparse.ArgumentParser) -> str:
    summary = str(command.description)
    examples = [line.strip() for line in str(command.epilog).splitlines()[1:]]
    parts = [f"## {name}", f"{summary[0].upper()}{summary[1:]}.", "\n".join(["```text", *examples, "```"])]
    positionals, options, *groups = command._action_groups
    tables = {"Argument": [*rows(command, positionals), *rows(command, options)]}
    tables |= {str(group.title).capitalize(): [*rows(command, group)] for group in groups}
    parts += ["\n".join([f"| {title} | |", "| --- | --- |", *table]) for title, table in tables.items() if table]
    return "".join(f"\n{part}\n" for part in parts)


def render() -> str:
    (commands,) = (action for action in arguments._parser()._actions if isinstance(action, argparse._SubParsersAction))
    return HEAD + "".join(section(name, command) for name, command in commands.choices.items())


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
