"""How the accelerator was installed, and its verbose mode."""

import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Options(NamedTuple):
    verbose: bool = False
    device: str = "auto"


@dataclass
class State:
    options: Options | None = None  # None unless it is installed
    said: set[str] = field(default_factory=set)


state = State()


def say(estimator: Any, method: str, place: str, reason: str = "") -> None:
    """Each line once, since a search or a boosted model repeats its calls thousands of times."""
    if state.options is None or not state.options.verbose:
        return
    line = f"gpuforest.accel: {type(estimator).__name__}.{method} ran on {place}" + (f": {reason}" if reason else "")
    if line not in state.said:
        state.said.add(line)
        print(line + "\n", end="", file=sys.stderr, flush=True)
