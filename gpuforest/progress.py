"""What a fit shows on stderr: a bar in a terminal or a notebook, and the lines of `verbose`."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Iterable, Iterator

from gpuforest_kernels.layout import Trees

QUIET_SECONDS = 2.0  # without `verbose`, a fit that is over by then draws nothing


class Progress:
    def __init__(self, verbose: bool, device: str) -> None:
        self.verbose, self.device, self.start = verbose, device, time.perf_counter()

    def say(self, news: str) -> None:
        if self.verbose:
            print(f"[gpuforest, {self.device}, {time.perf_counter() - self.start:.1f} s] {news}", file=sys.stderr)

    def count(self, batches: Iterable[Trees], n_trees: int) -> Iterator[Trees]:
        """Pass the batches on, and show how many trees they have held."""
        has_screen = _in_terminal() or (self.verbose and _in_notebook())
        return self._draw(batches, n_trees) if has_screen and _fits_alone() else self._list(batches, n_trees)

    def _draw(self, batches: Iterable[Trees], n_trees: int) -> Iterator[Trees]:
        from tqdm import tqdm  # as text, which a notebook shows without widgets

        with tqdm(
            total=n_trees,
            desc=f"gpuforest, {self.device}",
            bar_format="{desc}: {bar} {n:,} of {total:,} trees, {remaining} left",
            delay=0 if self.verbose else QUIET_SECONDS,
            leave=self.verbose,
        ) as bar:
            for batch in batches:
                bar.update(len(batch.node_starts) - 1)
                yield batch

    def _list(self, batches: Iterable[Trees], n_trees: int) -> Iterator[Trees]:
        """A line at each tenth of the trees."""
        n_done = 0
        for batch in batches:
            before, n_done = n_done, n_done + len(batch.node_starts) - 1
            if 10 * n_done // n_trees > 10 * before // n_trees:
                self.say(f"grew {n_done:,} of {n_trees:,} trees")
            yield batch


def _in_terminal() -> bool:
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _fits_alone() -> bool:
    """The workers of a parallel search would draw over one another."""
    return threading.current_thread() is threading.main_thread() and multiprocessing.parent_process() is None
