"""What a warm start refuses, and how it adds trees that were grown on other data."""

from dataclasses import replace

import numpy as np

from gpuforest_kernels.layout import Array

from ..data.targets import Targets
from ..model.forest import Forest
from ..model.merging import Grown, merge
from ..runtime.devices import HOST
from .sampling import draw_seeds
from .settings import Settings


def new_seeds(settings: Settings, taken: Array) -> Array:
    """If some trees were dropped, the seeds that come next may be those of trees that were kept."""
    seeds = draw_seeds(settings.random_state, settings.n_estimators, len(taken))
    if not np.isin(seeds, taken).any():
        return seeds
    more = draw_seeds(settings.random_state, settings.n_estimators + len(taken), len(taken))
    return more[~np.isin(more, taken)][: len(seeds)]


def other_task(settings: Settings, targets: Targets, earlier: Forest) -> str:
    """Why no tree of this fit could join the earlier ones, if that is so."""
    if settings.criterion.code != earlier.criterion:
        return "With warm_start, criterion must be that of the first fit. Restore it, or set warm_start=False."
    if (n_outputs := targets.values.shape[1]) != earlier.n_outputs:
        return f"With warm_start, y must have {earlier.n_outputs} output(s) as before. It has {n_outputs}."
    return ""


def refuse_out_of_bag(settings: Settings, earlier: Grown) -> None:
    """All that needs the earlier trees' own rows."""
    cause = "These rows, weights or sampling parameters are not those that all the trees so far were grown on"
    if settings.locates_rows:
        raise ValueError(f"{cause}, and a quantile forest keeps one table's targets. Set warm_start=False.")
    if settings.oob_score:
        raise ValueError(f"{cause}, so no row is known to be out of their bags. Set oob_score=False.")
    weights = earlier.forest.tree_weights
    is_weighed = earlier.history.get("is_weighed") or (weights is not None and (weights != 1).any())
    if settings.voting == "weighted" and not is_weighed:
        raise ValueError(f"{cause}, so their accuracy is unknown. Use voting='weighted' from the first fit on.")


def add_trees(earlier: Grown, added: Grown, voting: str) -> Grown:
    if voting != "weighted":
        weights = None if voting == "soft" else np.ones(earlier.forest.n_trees)
        earlier = earlier._replace(forest=replace(earlier.forest, tree_weights=weights))
    picks = [(number, tree) for number, grown in enumerate((earlier, added)) for tree in range(grown.forest.n_trees)]
    return merge([earlier, added], picks, HOST)
