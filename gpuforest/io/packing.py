"""Trees as the few, narrow tensors of a model file, and back, bit for bit. See docs/model-file.md.

The numbers of children are not stored. They are derived from which nodes are splits, so a file has no way to describe
a cycle, a shared branch or a child outside its tree. Every other index is checked here, while it is still narrow.
"""

from itertools import pairwise

import numpy as np

from gpuforest_kernels.layout import NODE, Array, Trees

from ..model.forest import Forest
from ..model.leaves import mixed_leaves
from .model_checks import require, within

# Trees are unpacked in groups of about this many nodes, so that the passes over them stay in cache.
GROUP_NODES = 2**17

_SIGNED, _UNSIGNED = (np.int8, np.int16, np.int32), (np.uint8, np.uint16, np.uint32)
_LEAF = np.zeros(1, np.bool_)


def pack(trees: Trees) -> dict[str, Array]:
    child = trees.nodes["child"]
    tensors = {
        "node_counts": _narrow(np.diff(trees.node_starts)),
        "share_counts": _narrow(np.diff(trees.share_starts)),
        "features": _narrow(trees.nodes["feature"]),
        "roles": _narrow(np.where(child > 0, ~child & 1, child)),  # 0 or 1: the side of `child`. Or a leaf's -rows
        "share_classes": _narrow(trees.share_classes),
    }
    floats = {name: getattr(trees, name) for name in ("leaf_weights", "leaf_errors", "shares")}
    for name, values in (floats | {"values": trees.nodes["value"]}).items():
        tensors |= _pack_floats(name, np.ascontiguousarray(values))
    return tensors


def _narrow(integers: Array, dtypes: tuple = _SIGNED) -> Array:
    least, greatest = integers.min(initial=0), integers.max(initial=0)
    return integers.astype(next(d for d in dtypes if np.iinfo(d).min <= least and greatest <= np.iinfo(d).max))


def _pack_floats(name: str, values: Array) -> dict[str, Array]:
    """The smallest form that has the same bits: the numbers in some dtype, or places in a table of distinct ones."""
    plain = _narrow_floats(values)
    if plain.itemsize > 1:
        bits, places = np.unique(values.view(np.int64), return_inverse=True)
        table, places = _narrow_floats(bits.view(np.float64)), _narrow(places, (*_UNSIGNED, np.uint64))
        if table.nbytes + places.nbytes < plain.nbytes:
            return {name: places, f"{name}.table": table}
    return {name: plain}


def _narrow_floats(values: Array) -> Array:
    with np.errstate(all="ignore"):
        for dtype in np.uint8, np.uint16, np.float32:
            narrow = values.astype(dtype)
            if np.array_equal(narrow.astype(np.float64).view(np.int64), values.view(np.int64)):
                return narrow
    return values


class _Floats:
    """A column of float64 in either of its packed forms."""

    def __init__(self, tensors: dict[str, Array], name: str, length: int) -> None:
        self.stored, self.table = tensors[name], tensors.get(f"{name}.table")
        require(self.stored.shape == (length,), f"{name} has the wrong length")
        if self.table is not None:
            is_valid = self.table.ndim == 1 and self.stored.dtype in _UNSIGNED and within(self.stored, len(self.table))
            require(is_valid, f"{name} points outside its table")
            self.table = self.table.astype(np.float64, copy=False)

    def __getitem__(self, part: slice) -> Array:
        return self.stored[part] if self.table is None else self.table.take(self.stored[part], mode="clip")

    def whole(self) -> Array:
        if self.table is None:
            return self.stored.astype(np.float64, copy=False)
        result = np.empty(len(self.stored))
        for start in range(0, len(result), GROUP_NODES):
            result[start : start + GROUP_NODES] = self[start : start + GROUP_NODES]
        return result


def unpack(tensors: dict[str, Array], forest: Forest) -> Trees:
    """The trees of a `forest` that has all but those. Raises ValueError unless every kernel can walk them."""
    counts, share_counts, features, roles, share_classes = integers = [
        tensors[name] for name in ("node_counts", "share_counts", "features", "roles", "share_classes")
    ]
    require(all(array.ndim == 1 and array.dtype in _SIGNED for array in integers), "a tensor has the wrong type")
    require(len(counts) and ((counts > 0) & (counts & 1 == 1)).all(), "a tree has an impossible size")
    require(share_counts.shape == counts.shape and share_counts.min() >= 0, "the shares do not match the trees")
    starts, share_starts = (np.append(0, sizes.cumsum(dtype=np.int64)) for sizes in (counts, share_counts))
    require(len(roles) == len(features) == starts[-1] and roles.max() <= 1, "the nodes do not match the trees")
    require(len(share_classes) == share_starts[-1], "the shares do not match the trees")
    require(within(share_classes, forest.n_votes * forest.has_shares), "a share is of an unknown class")

    n_leaves, values = (len(roles) + len(counts)) // 2, _Floats(tensors, "values", len(roles))
    if forest.n_outputs > 1:  # then each leaf stores every vote, so the file itself bounds their number
        require(len(share_classes) == n_leaves * int(forest.n_votes), "the leaves do not have the outputs claimed")
    nodes = np.empty(len(roles), NODE)
    cuts = np.unique(np.append(starts.searchsorted(np.arange(0, len(roles), GROUP_NODES)), len(counts)))
    for first, stop in pairwise(cuts):
        part, group_starts = slice(starts[first], starts[stop]), starts[first : stop + 1] - starts[first]
        _check_features(features[part], roles[part] >= 0, forest)
        nodes["child"][part] = _children(roles[part], group_starts)
        nodes["value"][part], nodes["feature"][part] = values[part], features[part]
        if forest.has_shares:
            _check_shares(nodes[part], group_starts, share_starts[first : stop + 1] - share_starts[first])
    return Trees(
        starts,
        share_starts,
        nodes,
        _Floats(tensors, "leaf_weights", n_leaves).whole(),
        _Floats(tensors, "leaf_errors", 0 if forest.classes else n_leaves).whole(),
        share_classes.astype(np.int32),
        _Floats(tensors, "shares", len(share_classes)).whole(),
    )


def _children(roles: Array, starts: Array) -> Array:
    """The `child` of each node of some trees.

    Siblings form pairs, and so does a root with an imagined leaf before it. In depth-first order, a split's children
    are the very next pair, unless its left sibling is a split too. Such a pair of splits opens a bracket, a pair of
    leaves closes one, and the right split's children follow the pair that closes its bracket.
    """
    is_split = roles >= 0
    sizes = np.diff(starts)
    numbers = np.arange(len(starts))
    pieces = [piece for start, stop in pairwise(starts.tolist()) for piece in (_LEAF, is_split[start:stop])]
    pairs = np.concatenate(pieces).view(np.uint16)
    lasts = (starts + numbers)[1:] // 2 - 1
    is_bracket = (pairs == 0x0101) | (pairs == 0)
    is_bracket[lasts] = False
    brackets = np.flatnonzero(is_bracket)
    opens = (pairs.take(brackets) & 1).astype(np.int32)
    depths = np.append(np.int32(0), (2 * opens - 1).cumsum(dtype=np.int32))
    is_balanced = depths.min() == 0 and not depths[brackets.searchsorted(lasts)].any()
    require(is_balanced and not pairs[lasts].any(), "the nodes do not form trees")

    levels = (depths[:-1] + opens).astype(np.min_scalar_type(depths.max()))  # narrow, so that NumPy sorts by radix
    opening, closing = brackets.take(levels.argsort(kind="stable")).reshape(-1, 2).T
    children = np.arange(1, len(roles) + 1, dtype=np.int32) - starts[:-1].astype(np.int32).repeat(sizes)
    children |= 1
    trees = numbers[:-1].repeat((sizes + 1) // 2).take(opening)
    children[2 * opening - trees] += 2 * (closing - opening).astype(np.int32)
    children *= is_split
    children += roles
    return children


def _check_features(features: Array, is_split: Array, forest: Forest) -> None:
    require(within(features * is_split, forest.n_features), "a split is on an unknown column")
    classes = features * ~is_split
    is_valid = int(classes.max()) < forest.n_votes if forest.has_shares else not classes.any()
    require(is_valid, "a leaf is of an unknown class")


def _check_shares(nodes: Array, starts: Array, share_starts: Array) -> None:
    """The leaves that have shares must divide their own tree's among them."""
    mixed, firsts, counts = mixed_leaves(nodes, starts, share_starts)
    stops = share_starts[1:].repeat(np.diff(mixed.searchsorted(starts)))
    problem = "a leaf points outside its shares"
    require(((counts >= 1) & (counts <= stops - firsts)).all(), problem)
    whole = counts.astype(np.int64)
    begins, ends = np.zeros((2, share_starts[-1] + 1), np.bool_)
    begins[firsts] = begins[-1] = ends[firsts + whole] = ends[0] = True
    require((whole == counts).all() and whole.sum() == share_starts[-1] and (begins == ends).all(), problem)
