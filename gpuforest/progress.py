"""What `verbose` prints."""

import sys
import time
from collections.abc import Iterable, Iterator

from gpuforest_kernels.layout import Trees


class Progress:
    def __init__(self, verbose: bool, device: str) -> None:
        self.verbose, self.device, self.start = verbose, device, time.perf_counter()

    def say(self, news: str) -> None:
        if self.verbose:
            print(f"[gpuforest, {self.device}, {time.perf_counter() - self.start:.1f} s] {news}", file=sys.stderr)

    def count(self, batches: Iterable[Trees], n_trees: int) -> Iterator[Trees]:
        """Pass the batches on, with a line at each tenth of the trees."""
        n_done = 0
        for batch in batches:
            before, n_done = n_done, n_done + len(batch.node_starts) - 1
            if 10 * n_done // n_trees > 10 * before // n_trees:
                self.say(f"grew {n_done:,} of {n_trees:,} trees")
            yield batch
