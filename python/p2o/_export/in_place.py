"""Shows whether a layer relies on a write in place, even on inputs for which that write changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock


@contextmanager
def old_tensors_spoilt(names: Sequence[str]) -> Iterator[None]:
    """These functions give a new tensor, as they do in a trace, and leave other numbers in the old one."""
    import paddle

    with ExitStack() as patches:
        for holder in (paddle, paddle.Tensor, paddle.nn.functional):
            for name in filter(vars(holder).__contains__, names):
                patches.enter_context(mock.patch.object(holder, name, _spoiling(getattr(holder, name))))
        yield


def _spoiling(in_place: Callable[..., Any]) -> Callable[..., Any]:
    import paddle

    def call(*arguments: Any, **keywords: Any) -> Any:
        written = in_place(*arguments, **keywords)
        result = written.clone()
        paddle.assign((result == 0).astype(result.dtype), written)
        return result

    return call
