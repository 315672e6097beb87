"""Cut work into even parts, and put their results together."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from gpuforest_kernels.backend import Backend, Result, Task
from gpuforest_kernels.layout import Array


def slices(length: int, most: int, multiple_of: int = 1) -> list[slice]:
    """Cut range(length) into even slices of at most `most`: a multiple of this many, if there is enough to cut."""
    n_slices = -(-length // max(most, 1))
    n_slices = min(-(-n_slices // multiple_of) * multiple_of, length)
    return [slice(length * index // n_slices, length * (index + 1) // n_slices) for index in range(n_slices)]


def fill(whole: Array, pieces: Iterable[Array]) -> Array:
    """Copy arrays into `whole` as they arrive, end to end."""
    start = 0
    for piece in pieces:
        whole[start : start + len(piece)] = piece
        start += len(piece)
    return whole


def stack(pieces: Iterator[Array], length: int, empty: Callable[..., Array]) -> Array:
    """As `fill`, into room from `empty(shape, dtype)`. A piece that is the whole is not copied."""
    first = next(pieces)
    if len(first) == length:
        return first
    return fill(empty((length, *first.shape[1:]), first.dtype), itertools.chain([first], pieces))


# Tasks that each thread may finish before their results are used. More would only hold more memory.
TASKS_AHEAD = 8


def in_turns(function: Callable[[Task], Result], tasks: Sequence[Task], backend: Backend) -> Iterator[Result]:
    """As `backend.map`, for results that are too large to keep all at once."""
    for some in slices(len(tasks), TASKS_AHEAD * backend.n_threads):
        yield from backend.map(function, tasks[some])
