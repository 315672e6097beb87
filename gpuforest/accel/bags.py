"""Let scikit-learn's own code find the rows that our trees drew.

It rebuilds a tree's bag from the tree's `random_state`: for `estimators_samples_`, for out-of-bag scores, and on behalf
of libraries such as forestci. No seed gives our bags, so a tree that is handed over carries its bag in that place.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from gpuforest_kernels.layout import Array

from ..model.training_record import TrainingRecord, drawn_rows, origin_of
from ..runtime.devices import HOST


class Bag(str):
    """As a string it is the export's note that there is no seed, so code that does not know it fails and says why."""

    history: TrainingRecord
    tree: int

    @property
    def seed(self) -> int:
        """For uses that need some seed, and not this bag."""
        return int(self.history["seeds"][self.tree]) % 2**32

    def __sklearn_clone__(self) -> int:
        return self.seed

    def __reduce__(self) -> tuple:
        return str, (str(self),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Bag":
        return self


def attach_bags(members: Sequence[Any], history: TrainingRecord) -> None:
    for tree, member in enumerate(members):
        member.random_state = Bag(member.random_state)
        member.random_state.history = history
        member.random_state.tree = tree


def knowing_bags(draw: Callable[..., Array]) -> Callable[..., Array]:
    """For a table of another size the draws mean nothing, just as they do with scikit-learn's own trees."""

    @wraps(draw)
    def draw_or_replay(random_state: Any, n_samples: int, *others: Any, **named: Any) -> Array:
        if isinstance(random_state, Bag):
            history, tree = random_state.history, random_state.tree
            if origin_of(history, tree)["n_given"] == n_samples:
                return drawn_rows(history, tree, HOST)
            random_state = random_state.seed
        return draw(random_state, n_samples, *others, **named)

    return draw_or_replay
