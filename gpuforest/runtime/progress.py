"""What a long job shows on stderr: a bar in a terminal or a notebook, and the lines of `verbose`."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from gpuforest_kernels.layout import Trees

QUIET_SECONDS = 2.0  # without `verbose`, a job that is over by then draws nothing

Part = TypeVar("Part")


class Goal(NamedTuple):
    """The words of "grew 10 of 100 trees"."""

    verb: str
    total: int
    unit: str


class Progress:
    def __init__(self, verbose: bool, device: str) -> None:
        self.verbose = verbose
        self.device = device
        self.start = time.perf_counter()

    def say(self, news: str) -> None:
        if self.verbose:
            print(f"[gpuforest, {self.device}, {time.perf_counter() - self.start:.1f} s] {news}", file=sys.stderr)

    def count(self, batches: Iterable[Trees], n_trees: int) -> Iterator[Trees]:
        """Pass the batches on, and show how many trees they have held."""
        return self.track(batches, Goal("grew", n_trees, "trees"), lambda batch: len(batch.node_starts) - 1)

    def track(self, parts: Iterable[Part], goal: Goal, size: Callable[[Part], int] = lambda _: 1) -> Iterator[Part]:
        """Pass the parts of a job on, and show how much of it they have done."""
        has_screen = _in_terminal() or (self.verbose and _in_notebook())
        return (self._draw if has_screen and _fits_alone() else self._list)(parts, goal, size)

    def _draw(self, parts: Iterable[Part], goal: Goal, size: Callable[[Part], int]) -> Iterator[Part]:
        from tqdm import tqdm  # as text, which a notebook shows without widgets

        with tqdm(
            total=goal.total,
            desc=f"gpuforest, {self.device}",
            bar_format="{desc}: {bar} {n:,} of {total:,} " + goal.unit + ", {remaining} left",
            delay=0 if self.verbose else QUIET_SECONDS,
            leave=self.verbose,
        ) as bar:
            for part in parts:
                bar.update(size(part))
                yield part

    def _list(self, parts: Iterable[Part], goal: Goal, size: Callable[[Part], int]) -> Iterator[Part]:
        """A line at each tenth of the job."""
        n_done = 0
        for part in parts:
            before, n_done = n_done, n_done + size(part)
            if 10 * n_done // goal.total > 10 * before // goal.total:
                self.say(f"{goal.verb} {n_done:,} of {goal.total:,} {goal.unit}")
            yield part


def _in_terminal() -> bool:
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _fits_alone() -> bool:
    """The workers of a parallel search would draw over one another."""
    return threading.current_thread() is threading.main_thread() and multiprocessing.parent_process() is None
