"""What the driver asks of a device."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from .layout import Array, Levels, Model, Rules, Sampling, TrainingSet, Trees

Task = TypeVar("Task")
Result = TypeVar("Result")


class KernelError(RuntimeError):
    """This machine cannot compile or load a kernel for its GPU."""


class Backend(Protocol):
    """Arrays belong to the device unless they are called host arrays. A `block` is a 2-D float32 or float64 array."""

    name: str  # "cpu" or "cuda:N"
    xp: Any  # its array module: NumPy or CuPy
    n_threads: int  # how many tasks `map` runs at once

    @property
    def block_cells(self) -> int:
        """How many values of a table suit one task."""

    def running(self) -> AbstractContextManager[None]:
        """The context in which all other calls are made."""

    def free_bytes(self) -> int: ...

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results of independent tasks, in order."""

    def upload(self, array: Array) -> Array:
        """Any array as one of this device, copied only if need be."""

    def download(self, array: Array, out: Array | None = None) -> Array:
        """An array as a host array, in `out` if that is given."""

    def sort_columns(self, block: Array) -> Array:
        """Columns x rows: each column in ascending order, with missing values last. Repeats may be left out."""

    def mark_levels(self, values: Array, floors: Array) -> Array:
        """Raise the `floors` of sorted columns, and return which of their values are levels. See `rules.levels`."""

    def empty_bins(self, n_rows: int, n_columns: int, dtype: Any) -> Array:
        """Room for a binned table, in the layout that this device grows from."""

    def write_ranks(self, block: Array, levels: Levels, first_column: int, missing: int, bins: Array) -> None:
        """Bin a block whose columns start at `first_column` into `bins`, its own part of the table."""

    def count_draws(self, sampling: Sampling, n_rows: int, seeds: Array) -> Array:
        """Trees x rows, int32: how often each tree's bootstrap draws each row. `seeds` is a host array."""

    def grow(
        self, training: TrainingSet, sampling: Sampling, rules: Rules, seeds: Array, masks: Array
    ) -> Iterator[Trees]:
        """One tree per seed, in order, in batches. Each uses only the features in its row of `masks`.

        `seeds` and `masks` are host arrays. A mask has a bit per feature, in uint32 words. A batch's memory may be
        reused once the next is asked for.
        """

    def has_infinity(self, block: Array) -> bool: ...

    def load_model(self, trees: Trees, takes_sets: Array) -> Model:
        """Host arrays in the form that this device walks."""

    def find_leaves(self, model: Model, chosen: range, block: Array) -> Array:
        """Rows x chosen trees, int32: the node that each row ends at, counted within its tree."""

    def add_votes(self, model: Model, chosen: range, block: Array, counts: Array | None, votes: Array) -> None:
        """Add the leaf that each row reaches in each chosen tree to its row of `votes`, in the order of the trees.

        `votes` has a column per class or channel where leaves have shares, and otherwise one. Given `counts`, for
        the chosen trees and these rows, a tree votes only on rows that it never drew.
        """
