"""Walk rows through fitted trees."""

from typing import Any

from llvmlite import ir
from numba import cuda, int64, types, uint32, uint64
from numba.extending import intrinsic

from ..arithmetic import reinterpret, to_int32
from ..compilation import inline
from ..layout import Array, Trees
from ..leaves import add_class_votes, next_node
from .toolchain import BLOCK_THREADS
from .warp import thread_task

# Rows of at most this many bytes are copied to shared memory, where the lanes of a warp never contend for a bank.
NARROW_BYTES = 128
SHARED_VALUES = BLOCK_THREADS * NARROW_BYTES // 4


@intrinsic
def _load_words(typing: Any, nodes: Any, index: Any) -> Any:
    """A node's 16 bytes in one access. Field by field, a walk would make three times as many scattered loads."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(nodes)(context, builder, values[0]).data
        pointer = builder.bitcast(data, ir.VectorType(ir.IntType(64), 2).as_pointer())
        words = builder.load(builder.gep(pointer, [values[1]]), align=16)
        pair = [builder.extract_element(words, ir.IntType(32)(half)) for half in range(2)]
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(types.int64, 2)(nodes, types.int64), emit


@inline
def _read_node(nodes: Array, index: int) -> tuple[float, int, int]:
    value, fields = _load_words(nodes, index)
    return reinterpret(value), to_int32(fields), to_int32(fields >> 32)


@inline
def _vote(trees: Trees, chosen: tuple, values: Array, stride: int, counts: Array, votes: Array) -> None:
    """The thread's row has its feature f at values[f * stride]."""
    row = thread_task()
    total = votes[row, 0]
    for tree in range(chosen[0], chosen[1]):
        if counts.size and counts[tree - chosen[0], row]:
            continue
        first = trees.node_starts[uint64(tree)]
        value, feature, child = _read_node(trees.nodes, first)
        while child > 0:
            child = next_node(values[uint32(feature * stride)], value, child)
            value, feature, child = _read_node(trees.nodes, first + uint32(child))
        if votes.shape[1] == 1:
            total += value
        else:
            add_class_votes(trees, tree, value, feature, votes, row)
    if votes.shape[1] == 1:
        votes[row, 0] = total


def add_votes(n_rows: int, trees: Trees, chosen: tuple, block: Array, counts: Array, votes: Array) -> None:
    """A thread per row. See `Backend.add_votes`; `counts` may be empty."""
    if thread_task() < n_rows:
        _vote(trees, chosen, block[thread_task()], 1, counts, votes)


def add_narrow_votes(n_rows: int, trees: Trees, chosen: tuple, block: Array, counts: Array, votes: Array) -> None:
    """The same for narrow rows of float32."""
    if thread_task() < n_rows:
        own = cuda.shared.array(SHARED_VALUES, block.dtype)[int64(uint32(cuda.threadIdx.x)) :]
        for feature in range(block.shape[1]):
            own[feature * BLOCK_THREADS] = block[thread_task(), feature]
        _vote(trees, chosen, own, BLOCK_THREADS, counts, votes)
