"""Write a file so that a reader finds the old one or the whole new one, and never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`, with the same suffixes, that takes its place if the block succeeds.

    As with an ordinary write, links are followed, a file keeps its permissions, and a new one gets the umask's.
    A device or a pipe cannot be replaced, so it is yielded itself.
    """
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}.{Path(path).name[-50:]}")
    try:
        try:
            temporary.touch(exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        mode = (target if target.exists() else temporary).stat().st_mode
        temporary.chmod(mode | 0o600)
        yield temporary
        with open(temporary, "r+b") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)  # again, since the writer may have put a file of its own there
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
