"""Keep compiled code on disk between processes.

Each entry is one file, written atomically, in a folder named after a hash of all kernel sources and of the compiler's
version. So an edit to any helper retires every entry, and processes that start together cannot corrupt each other's.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numba
import platformdirs

CHECKSUM_BYTES = hashlib.sha256().digest_size
KEPT_SECONDS = 30 * 24 * 3600  # after its last use, for the folder of another version
NOTICE = "gpuforest is compiling for this machine, which takes some seconds. It does so once for each kind of job."


@functools.cache
def source_hash() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


def root() -> Path:
    return Path(os.environ.get("GPUFOREST_CACHE") or platformdirs.user_cache_dir("gpuforest"))


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def folder() -> Path:
    """That of this version."""
    return root() / _digest(source_hash(), sys.implementation.cache_tag, numba.__version__)


def entry(name: str, *key: object) -> Path:
    """The file for the kernel `name`, as compiled for `key`."""
    return folder() / f"{name}-{_digest(*key)}"


def read(path: Path) -> bytes | None:
    """The entry's content, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        _announce()
        return None
    with contextlib.suppress(OSError):  # a cache that is read-only serves as well
        os.utime(path.parent)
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
        with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
            draft = Path(drafts, path.name)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            os.replace(draft, path)
        _evict(path.parent.parent)


def _evict(cache: Path) -> None:
    """Delete the folders that have long gone unused. The cache may lie among a user's files, so they must be ours."""
    for version in cache.glob("[0-9a-f]" * 16):
        is_stale = version.stat().st_mtime < time.time() - KEPT_SECONDS
        if is_stale and version.is_dir() and all(path.match("*-" + "[0-9a-f]" * 16) for path in version.iterdir()):
            shutil.rmtree(version, ignore_errors=True)
