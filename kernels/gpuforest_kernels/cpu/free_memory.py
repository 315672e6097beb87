"""How much of the host's memory this process can still take, within the limits of its container or its batch job."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


class Controller(NamedTuple):
    """The names that one version of Linux's control groups has for its files on memory."""

    name: str
    limit: str
    usage: str
    file_pages: tuple[str, ...]  # in memory.stat. They count as used, but the kernel drops them before it kills


CONTROLLERS = (
    Controller("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    Controller(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
)


def free_bytes() -> int:
    rooms = [psutil.virtual_memory().available]
    for controller, group in _own_groups():
        with contextlib.suppress(OSError, ValueError):  # the group is hidden from a container, or its limit is "max"
            rooms.append(_room_in(group, controller))
    return max(min(rooms), 0)


def _own_groups() -> Iterator[tuple[Controller, Path]]:
    """The process's groups and all above them, since the limit of each holds."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, names, path = line.split(":", 2)
        innermost = Path(path.lstrip("/"))
        for controller in CONTROLLERS:
            if controller.name in names.split(","):
                yield from ((controller, GROUPS / names / group) for group in (innermost, *innermost.parents))


def _room_in(group: Path, controller: Controller) -> int:
    limit, usage = (int((group / name).read_text()) for name in (controller.limit, controller.usage))
    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return limit - usage + sum(int(counts.get(name, 0)) for name in controller.file_pages)
