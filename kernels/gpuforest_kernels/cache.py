"""Keep compiled code on disk between processes.

Each entry is one file, written atomically, in a folder named after a hash of all kernel sources. So an edit to any
helper retires every entry, and processes that start together cannot corrupt each other's work.
"""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import numba
import platformdirs

CHECKSUM_BYTES = hashlib.sha256().digest_size
NOTICE = "gpuforest is compiling for this machine, which takes some seconds. It does so once for each kind of job."


@functools.cache
def source_hash() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


def entry(name: str, *key: object) -> Path:
    """The file for the kernel `name`, as compiled for `key`."""
    folder = Path(os.environ.get("GPUFOREST_CACHE") or platformdirs.user_cache_dir("gpuforest"))
    variant = repr((key, sys.implementation.cache_tag, numba.__version__))
    return folder / source_hash() / f"{name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}"


def read(path: Path) -> bytes | None:
    """The entry's content, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        _announce()
        return None
    checksum, content = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


@functools.cache
def _announce() -> None:
    if hasattr(sys.stderr, "isatty") and sys.stderr.isatty():
        print(NOTICE, file=sys.stderr)


def write(path: Path, content: bytes) -> None:
    """Store an entry if the folder is writable. If it is not, the next process compiles afresh."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(draft, path)
