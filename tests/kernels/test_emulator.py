"""The emulator computes what a GPU would, and catches each fault that it claims to."""

import gc
import importlib.util
import math
import platform
import shutil
from types import SimpleNamespace
from typing import NamedTuple

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from tests.emulator import arrays

CAN_RUN_KERNELS = (
    (platform.system(), platform.machine()) == ("Linux", "x86_64")
    and importlib.util.find_spec("numba_cuda") is not None
    and shutil.which("cc") is not None
)
if CAN_RUN_KERNELS:
    from numba import cuda

    from tests.emulator import kernels

ALL_LANES = 0xFFFFFFFF
POISON = np.uint32(0xCDCDCDCD).astype(np.int32)
RECORD = np.dtype([("gain", np.float64), ("bin", np.uint16)], align=True)
RECORD_TYPE = numba.from_dtype(RECORD)
I32 = ir.IntType(32)


class Scaled(NamedTuple):
    records: np.ndarray
    scale: np.float32


def flatten(value):
    if isinstance(value, np.ndarray):
        return [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
    if isinstance(value, tuple):
        return [word for member in value for word in flatten(member)]
    return [int.from_bytes(np.asarray(value).tobytes(), "little")]


def launch(kernel, blocks, threads, *arguments, reverse=False, cache=None):
    run = kernels.load(kernel, tuple(map(numba.typeof, arguments)), cache)
    run(blocks, threads, np.array(flatten(arguments), np.uint64), reverse)


def warp_reduction(operation):
    @intrinsic
    def reduce(typing_context, value):
        def generate(context, builder, signature, arguments):
            instruction = f"redux.sync.{operation} $0, $1, $2;"
            return builder.asm(ir.FunctionType(I32, [I32, I32]), instruction, "=r,r,r", [arguments[0], I32(-1)], True)

        return types.int32(types.int32), generate

    return reduce


@intrinsic
def sum_of_pair(typing_context, array, index):
    def generate(context, builder, signature, arguments):
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.VectorType(ir.IntType(64), 2).as_pointer())
        pair = builder.load(address, align=16)
        return builder.add(builder.extract_element(pair, I32(0)), builder.extract_element(pair, I32(1)))

    return types.int64(array, types.int64), generate


@pytest.mark.skipif(not CAN_RUN_KERNELS, reason="needs x86-64 Linux, numba-cuda and cc")
class TestKernels:
    @pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
    def test_shuffles(self, dtype):
        def kernel(values, out):
            lane = cuda.laneid
            out[0, lane] = cuda.shfl_sync(ALL_LANES, values[lane], 5)
            out[1, lane] = cuda.shfl_up_sync(ALL_LANES, values[lane], 2)
            out[2, lane] = cuda.shfl_down_sync(ALL_LANES, values[lane], 2)
            out[3, lane] = cuda.shfl_xor_sync(ALL_LANES, values[lane], 3)

        lanes = np.arange(32)
        values, out = (lanes * -(2**35 + 7)).astype(dtype), np.zeros((4, 32), dtype)
        launch(kernel, 1, 32, values, out)
        sources = [np.full(32, 5), np.r_[0, 1, :30], np.r_[2:32, 30, 31], lanes ^ 3]
        np.testing.assert_array_equal(out, values[np.array(sources)])

    def test_votes_and_bits_in_a_partial_warp(self):
        def kernel(out):
            lane = cuda.laneid
            ballot = cuda.ballot_sync(ALL_LANES, lane % 2 == 1)
            out[0, lane] = ballot
            out[1, lane] = cuda.popc(ballot & cuda.lanemask_lt())
            out[2, lane] = cuda.match_any_sync(ALL_LANES, lane // 2)
            out[3, lane] = cuda.any_sync(ALL_LANES, lane == 3) + 2 * cuda.all_sync(ALL_LANES, lane < 3)
            out[4, lane] = cuda.all_sync(ALL_LANES, lane < 4) + 2 * cuda.any_sync(ALL_LANES, lane == 4)
            out[5, lane] = cuda.ffs(lane)
            out[6, lane] = cuda.clz(lane)

        out = np.zeros((7, 4), np.int32)
        launch(kernel, 1, 4, out)
        assert out.tolist() == [
            [10] * 4,
            [0, 0, 1, 1],
            [3, 3, 12, 12],
            [1] * 4,
            [1] * 4,
            [0, 1, 2, 1],
            [32, 31, 30, 30],
        ]

    @pytest.mark.parametrize(
        ("operation", "expected"),
        [("add.s32", 5), ("min.s32", -4), ("max.s32", 8), ("min.u32", 1), ("max.u32", -4), ("or.b32", -3)],
    )
    def test_warp_reductions(self, operation, expected):
        reduce = warp_reduction(operation)

        def kernel(values):
            values[cuda.laneid] = reduce(values[cuda.laneid])

        values = np.array([1, -4, 8], np.int32)
        launch(kernel, 1, 3, values)
        assert values.tolist() == [expected] * 3

    @pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64])
    def test_atomics_on_shared_and_global_memory(self, dtype):
        def kernel(values, out):
            shared = cuda.shared.array(3, dtype)
            thread = cuda.threadIdx.x
            if thread < 3:
                shared[thread] = 50 if thread else 0
            cuda.syncthreads()
            value = values[cuda.grid(1)]
            cuda.atomic.add(shared, 0, value)
            cuda.atomic.min(shared, 1, value)
            cuda.atomic.max(shared, 2, value)
            cuda.syncthreads()
            if thread == 0:
                cuda.atomic.add(out, 0, shared[0])
                cuda.atomic.min(out, 1, shared[1])
                cuda.atomic.max(out, 2, shared[2])

        out = np.array([0, 50, 50], dtype)
        launch(kernel, 2, 50, np.arange(1, 101, dtype=dtype), out)
        assert out.tolist() == [5050, 1, 100]

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_float_arithmetic_is_not_fused(self, dtype):
        def kernel(x, out):
            out[0] = x[0] * x[1] + x[2]
            out[1] = min(x[2], x[3])
            out[2] = max(x[3], x[2])
            out[3] = abs(x[2])
            out[4] = math.floor(x[1])
            out[5] = math.isnan(x[3]) + 2 * math.isinf(x[3]) + 4 * math.isfinite(x[0])

        epsilon, out = np.finfo(dtype).eps, np.ones(6, dtype)
        launch(kernel, 1, 1, np.array([1 + epsilon, 1 - epsilon, -1, np.nan], dtype), out)
        assert out.tolist() == [0, -1, -1, 1, 0, 5]

    def test_records_and_named_tuples(self):
        def kernel(scaled):
            shared = cuda.shared.array(2, RECORD_TYPE, alignment=8)
            local = cuda.local.array(1, RECORD_TYPE)
            thread = cuda.threadIdx.x
            local[0] = scaled.records[thread]
            local[0].gain *= scaled.scale
            shared[thread] = local[0]
            cuda.syncwarp()
            scaled.records[thread] = shared[1 - thread]

        records = np.array([(1.0, 7), (2.0, 9)], RECORD)
        launch(kernel, 1, 2, Scaled(records, np.float32(0.5)))
        assert records.tolist() == [(1.0, 9), (0.5, 7)]

    def test_shared_records_without_an_alignment_warn(self):
        def kernel():
            cuda.shared.array(2, RECORD_TYPE)[0].gain = 1.0

        with pytest.warns(UserWarning, match="alignment=8"):
            launch(kernel, 1, 1)

    def test_poison_in_fresh_shared_memory_and_from_exited_lanes(self):
        def kernel(out):
            shared = cuda.shared.array(1, np.int32)
            if cuda.laneid == 0:
                out[cuda.blockIdx.x, 0] = shared[0]
                out[cuda.blockIdx.x, 1] = cuda.shfl_sync(ALL_LANES, np.int32(1), 1)
                shared[0] = 0

        out = np.zeros((2, 2), np.int32)
        launch(kernel, 2, 32, out)
        assert (out == POISON).all()

    @pytest.mark.parametrize("reverse", [False, True])
    def test_thread_order(self, reverse):
        def kernel(counter, turns):
            turns[cuda.grid(1)] = cuda.atomic.add(counter, 0, 1)

        turns = np.zeros(80, np.int32)
        launch(kernel, 2, 40, np.zeros(1, np.int32), turns, reverse=reverse)
        assert turns.tolist() == sorted(range(80), reverse=reverse)

    def test_each_fault_is_named_and_leaves_the_emulator_usable(self):
        def faulty(values, case):
            shared = cuda.shared.array(5, np.int64)
            thread = cuda.threadIdx.x
            if case == 0:
                values[0, thread] = 0
            elif case == 1:
                cuda.atomic.or_(shared, thread, 1)
            elif case == 2:
                values[thread][0] = 0
            elif case == 3:
                cuda.syncwarp(1)
            elif case == 4:
                if thread == 0:
                    cuda.syncwarp()
                cuda.syncthreads()
            elif case == 5:
                if thread < 32:
                    cuda.syncthreads()
                cuda.syncthreads()
            elif thread == 0:
                values[0, 0] = sum_of_pair(values, case)

        values = np.arange(12).reshape(3, 4)
        run = kernels.load(faulty, (numba.typeof(values), types.int64))
        faults = {
            0: "thread 4: index 4 is out of range for length 4",
            1: "thread 5: index 5 is out of range for length 5",
            2: "thread 3: index 3 is out of range for length 3",
            3: "thread 1: lane 1 is not in its mask",
            4: "thread 0: warp deadlock",
            5: "thread 32: waits at a different barrier",
            7: "thread 0: misaligned",
        }
        for case, message in faults.items():
            with pytest.raises(RuntimeError, match=f"kernel faulty: block 0, {message}"):
                run(1, 64, np.array(flatten((values, case)), np.uint64), False)
        words = np.array(flatten((values, 10)), np.uint64)
        run(1, 64, words, False)
        assert values[0, 0] == 10 + 11
        with pytest.raises(RuntimeError, match="invalid launch of 0 blocks"):
            run(0, 64, words, False)
        with pytest.raises(TypeError, match="takes 10 uint64 words"):
            run(1, 64, words[1:], False)

    def test_what_a_gpu_would_not_link_is_refused(self):
        @intrinsic
        def warp_sum(typing_context, value):
            def generate(context, builder, signature, arguments):
                function_type = ir.FunctionType(I32, [I32, I32])
                function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.nvvm.redux.sync.add")
                return builder.call(function, [arguments[0], I32(-1)])

            return types.int32(types.int32), generate

        def reduces():
            warp_sum(1)

        def hoards():
            cuda.shared.array(12289, np.int32)[0] = 1

        with pytest.raises(NotImplementedError, match="use inline PTX"):
            launch(reduces, 1, 1)
        with pytest.raises(RuntimeError, match="49156 bytes of static shared memory"):
            launch(hoards, 1, 1)

    def test_cache_is_used_unless_damaged(self, tmp_path):
        def writes_one(out):
            out[0] = 1

        def writes_two(out):
            out[0] = 2

        cache, out = tmp_path / "kernels" / "kernel.o", np.zeros(1)
        launch(writes_one, 1, 1, out, cache=cache)
        launch(writes_two, 1, 1, out, cache=cache)
        assert out[0] == 1
        cache.write_bytes(cache.read_bytes()[:-10])
        launch(writes_two, 1, 1, out, cache=cache)
        assert out[0] == 2

    @pytest.mark.parametrize("real_first", [False, True])
    def test_helpers_are_not_shared_with_real_compiles(self, real_first, monkeypatch):
        @register_jitable
        def inner(values, index):
            return values[index]

        @register_jitable
        def outer(values, index):
            return inner(values, index)

        def kernel(values):
            values[0] = outer(values, cuda.threadIdx.x)

        def compile_for_a_gpu():
            ptx, _ = cuda.compile_ptx(kernel, (types.float64[::1],), cc=(9, 0))
            assert "check_index" not in ptx

        def emulate():
            with pytest.raises(RuntimeError, match="out of range"):
                launch(kernel, 1, 2, np.zeros(1))

        device = SimpleNamespace(compute_capability=(9, 0))
        monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
        if not hasattr(np, "row_stack"):
            monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
        for step in [compile_for_a_gpu, emulate, compile_for_a_gpu, emulate][not real_first :]:
            step()


class TestArrays:
    def test_results_stay_on_the_device(self):
        a = arrays.asarray([3, 1, 3, 2], np.int32)
        for result, expected in [
            (a.sum(), 9),
            (a[1], 1),
            (arrays.count_nonzero(a > 1), 3),
            (arrays.array_equal(a, a), True),
            (np.int32(10) - a, [7, 9, 7, 8]),
            (a[arrays.argsort(a)], [1, 2, 3, 3]),
            (a[a != 3] << 1, [2, 4]),
            (a.reshape(2, 2).T.cumsum(axis=1), [[3, 6], [1, 3]]),
            (arrays.unique(a, return_counts=True)[1], [1, 1, 2]),
            (arrays.searchsorted(arrays.sort(a), a, side="right"), [4, 1, 4, 2]),
            (arrays.concatenate([a[:1], arrays.arange(2)]), [3, 0, 1]),
            (arrays.where(a > 2, a, 0), [3, 0, 3, 0]),
            (arrays.bincount(a, minlength=5), [0, 1, 1, 2, 0]),
        ]:
            assert isinstance(result, arrays.ndarray)
            assert result.get().tolist() == expected

    def test_views_share_memory_and_transfers_do_not(self):
        host = np.zeros((2, 3), np.int32, order="F")
        a = arrays.asarray(host)
        assert a.flags.f_contiguous
        assert a[1, 1].data.ptr == a.data.ptr + 12
        a[:, 1] += 5
        a[a == 0] = 1
        a.get()[:] = 9
        assert not host.any()
        assert a.get(out=host).tolist() == [[1, 5, 1], [1, 5, 1]]
        assert (arrays.empty(3, np.int32).get() == POISON).all()

    @pytest.mark.parametrize(
        "mistake",
        [
            lambda a: np.asarray(a),
            lambda a: a + np.ones(4),
            lambda a: np.ones(4) + a,
            lambda a: a == [1, 2, 3, 4],
            lambda a: a.__setitem__(slice(None), np.ones(4)),
            lambda a: a.set(np.ones(4, np.float32)),
            lambda a: a.get(out=np.ones(4, np.float32)),
            lambda a: a.astype(np.longdouble),
            lambda a: a.max(initial=0),
            lambda a: range(a.argmax()),
            lambda a: arrays.zeros(a.argmax()),
            lambda a: arrays.zeros(1, object),
            lambda a: arrays.asarray(["a"]),
            lambda a: arrays.cumsum(np.ones(4)),
            lambda a: arrays.ascontiguousarray(np.ones(4)),
            lambda a: arrays.concatenate([a, np.ones(4)]),
            lambda a: arrays.searchsorted(a, np.float32(1)),
        ],
    )
    def test_host_data_and_odd_types_are_refused(self, mistake):
        with pytest.raises(TypeError):
            mistake(arrays.ones(4))

    def test_strided_views_cannot_be_sorted_or_set(self):
        column = arrays.zeros((3, 2))[:, 0]
        with pytest.raises(NotImplementedError, match="non-contiguous"):
            column.sort()
        with pytest.raises(RuntimeError, match="non-contiguous"):
            column.set(np.ones(3))

    def test_memory_is_counted_and_limited(self, monkeypatch):
        pool = arrays.pool
        gc.collect()
        before = pool.live_bytes
        pool.reset_peak()
        monkeypatch.setattr(pool, "limit", before + 2048)
        view = (arrays.zeros(1000, np.uint8) + 1)[:1]
        assert (pool.live_bytes - before, pool.peak_bytes - before) == (1024, 2048)
        with pytest.raises(MemoryError):
            arrays.empty(1025, np.uint8)
        del view
        assert pool.live_bytes == before
