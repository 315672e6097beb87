"""Peak resident memory of a stretch of code, beyond what the process held before it."""

import re
import threading
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.005


class PeakMemory:
    """A context manager that leaves its measurement in `bytes`.

    Linux keeps an exact high-water mark that can be reset. Elsewhere a thread samples, and may miss a short peak.
    """

    bytes = 0

    def __enter__(self) -> "PeakMemory":
        self._process = psutil.Process()
        self._before = self._peak = self._process.memory_info().rss
        self._done = threading.Event()
        self._sampler = None if _reset_high_water_mark() else threading.Thread(target=self._sample)
        if self._sampler:
            self._sampler.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._sampler:
            self._done.set()
            self._sampler.join()
        else:
            self._peak = _high_water_mark()
        self.bytes = max(self._peak, self._process.memory_info().rss, self._before) - self._before

    def _sample(self) -> None:
        while not self._done.wait(SAMPLE_SECONDS):
            self._peak = max(self._peak, self._process.memory_info().rss)


def _reset_high_water_mark() -> bool:
    try:
        Path("/proc/self/clear_refs").write_text("5")
        return _high_water_mark() > 0
    except OSError:
        return False


def _high_water_mark() -> int:
    match = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(match[1]) if match else 0
