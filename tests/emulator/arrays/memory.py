"""Host memory that stands in for a device's, counted as CuPy's pool counts it."""

import threading
import weakref

import numpy as np

ALLOCATION_UNIT = 512  # CuPy rounds each allocation's size up to this, and aligns it likewise.
POISON = 0xCD


class OutOfMemoryError(MemoryError):
    """An allocation would pass the pool's limit."""


class Pool:
    """Counts the bytes that device arrays hold. The scratch space of a sort or a scan is not counted.

    `live_bytes` are held now, and `peak_bytes` is the most that were since `reset_peak`. `limit` may be set to a number
    of bytes, or to None for no limit.
    """

    def __init__(self):
        self.live_bytes = 0
        self.peak_bytes = 0
        self.limit = None
        self._buffers = set()  # The id of each live buffer.
        self._lock = threading.RLock()

    def reset_peak(self):
        self.peak_bytes = self.live_bytes

    def allocate(self, size):
        """Return `size` poisoned bytes, which count as live until the last view of them is gone."""
        charge = -(-size // ALLOCATION_UNIT) * ALLOCATION_UNIT
        with self._lock:
            if charge and self.limit is not None and self.live_bytes + charge > self.limit:
                raise OutOfMemoryError(
                    f"Out of memory allocating {charge:,} bytes "
                    f"(allocated so far: {self.live_bytes:,} bytes, limit set to: {self.limit:,} bytes)."
                )
            buffer = np.full(charge + ALLOCATION_UNIT, POISON, np.uint8)
            self._buffers.add(id(buffer))
            self.live_bytes += charge
            self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        weakref.finalize(buffer, self._release, id(buffer), charge)
        start = -buffer.ctypes.data % ALLOCATION_UNIT
        return buffer[start : start + size]

    def holds(self, values):
        """Whether a NumPy array is a view of memory from this pool."""
        while isinstance(values.base, np.ndarray):
            values = values.base
        return id(values) in self._buffers

    def _release(self, buffer_id, charge):
        with self._lock:
            self._buffers.remove(buffer_id)
            self.live_bytes -= charge


pool = Pool()
