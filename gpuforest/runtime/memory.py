"""Hand freed memory back to the system."""

import ctypes
import sys

# After a sweep over fewer values than this, too little is kept to be worth the time.
WORTH_RELEASING = 2**27


def release_memory(n_values: int) -> None:
    """After a sweep over a table, glibc and Arrow keep several blocks' worth, which growing trees would not reuse."""
    if n_values < WORTH_RELEASING:
        return
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
