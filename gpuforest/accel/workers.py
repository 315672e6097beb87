"""Switch the accelerator on and off, and have joblib's workers follow.

Each batch of tasks carries the switch's position, ahead of the tasks. So it reaches workers that are already running.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from joblib.parallel import BatchedCalls

from . import patching
from .options import Options, state


def switch(options: Options | None) -> None:
    if options == state.options:
        return
    state.options = options
    state.said.clear()
    if options is None:
        patching.restore()
    else:
        patching.patch()
        _mark_batches()


class _Position:
    """Unpickling it sets the switch as it was in the process that pickled it."""

    def __reduce__(self) -> tuple:
        return switch, (state.options,)


def _rebuild(_: None, build: Callable[..., Any], arguments: tuple) -> Any:
    return build(*arguments)


@cache
def _mark_batches() -> None:
    """Once and for good, since workers must hear of an `uninstall` too."""
    reduce = BatchedCalls.__reduce__

    def reduce_with_position(batch: BatchedCalls) -> tuple:
        build, arguments, *rest = reduce(batch)
        return _rebuild, (_Position(), build, arguments), *rest

    BatchedCalls.__reduce__ = reduce_with_position
