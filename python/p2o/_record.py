"""A base for plain results. It stands in for `dataclasses`, whose import takes longer than a small conversion."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class Record: ...

else:
    from types import SimpleNamespace

    class Record(SimpleNamespace):
        """Takes its fields by keyword; prints, compares and pickles by them."""


def plain(value: object) -> object:
    """`value` in the types that JSON has."""
    if isinstance(value, Record):
        return {name: plain(field) for name, field in vars(value).items()}
    if isinstance(value, dict):
        return {name: plain(field) for name, field in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, float) and value - value != 0:  # JSON has no infinity or NaN
        return None
    return value
