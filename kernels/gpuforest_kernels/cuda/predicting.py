"""Walk rows through fitted trees."""

from typing import Any

from llvmlite import ir
from numba import cuda, int64, types, uint32, uint64
from numba.extending import intrinsic

from ..compiler.arithmetic import reinterpret, to_int32
from ..compiler.compilation import inline
from ..layout import Array, Model, Results
from ..rules.leaves import add_shares
from ..rules.routing import child_for, is_set_column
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
def _walk(model: Model, chosen: tuple, values: Array, stride: int, results: Results) -> None:
    """The thread's row has its feature f at values[f * stride]."""
    row = thread_task()
    trees, takes_sets = model
    counts, votes, leaves = results
    total = votes[row, 0] if votes.size else 0.0
    for tree in range(chosen[0], chosen[1]):
        if counts.size and counts[tree - chosen[0], row]:
            continue
        first, number = trees.node_starts[uint64(tree)], uint32(0)
        value, feature, child = _read_node(trees.nodes, first)
        while child > 0:
            is_set = is_set_column(takes_sets, feature)
            number = uint32(child_for(values[uint32(feature * stride)], value, child, is_set))
            value, feature, child = _read_node(trees.nodes, first + number)
        if leaves.size:
            leaves[tree - chosen[0], row] = number
        elif votes.shape[1] == 1:
            total += value
        else:
            add_shares(trees, tree, value, feature, votes, row)
    if votes.shape[1] == 1:
        votes[row, 0] = total


def walk(n_rows: int, model: Model, chosen: tuple, block: Array, results: Results) -> None:
    """A thread per row."""
    if thread_task() < n_rows:
        _walk(model, chosen, block[thread_task()], 1, results)


def walk_narrow(n_rows: int, model: Model, chosen: tuple, block: Array, results: Results) -> None:
    """The same for narrow rows of float32."""
    if thread_task() < n_rows:
        values = cuda.shared.array(SHARED_VALUES, block.dtype)[int64(uint32(cuda.threadIdx.x)) :]
        for feature in range(block.shape[1]):
            values[feature * BLOCK_THREADS] = block[thread_task(), feature]
        _walk(model, chosen, values, BLOCK_THREADS, results)
