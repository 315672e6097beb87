"""Free memory within a container's limit, and on a GPU whose allocator is RMM."""

import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from scipy import sparse

from gpuforest import RandomForestRegressor
from gpuforest_kernels.cpu import free_memory
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.cuda import free_memory as gpu_memory

MACHINE = 10**12


def version_2(limit, used=300):
    stat = "anon 200\nactive_file 30\ninactive_file 50\nshmem 20"
    return {"memory.max": limit, "memory.current": used, "memory.stat": stat}


def version_1(limit):
    stat = "active_file 1\ntotal_active_file 30\ntotal_inactive_file 50"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": 300, "memory.stat": stat}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    monkeypatch.setattr(free_memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(free_memory, "GROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE))

    def write(memberships, groups):
        (tmp_path / "cgroup").write_text(memberships)
        for folder, files in groups.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / folder / name).write_text(f"{content}\n")

    return write


@pytest.mark.parametrize(
    ("memberships", "groups", "expected"),
    [
        pytest.param("0::/", {"": version_2(1000)}, 780, id="a container"),
        pytest.param("0::/", {"": version_2("max")}, MACHINE, id="no limit"),
        pytest.param("0::/", {"": version_2(2 * MACHINE)}, MACHINE, id="beyond the machine"),
        pytest.param("0::/", {"": version_2(100)}, 0, id="over the limit"),
        pytest.param("0::/job/step", {"job": version_2(1000, 900), "job/step": version_2(800)}, 180, id="nested"),
        pytest.param("5:cpu:/a\n4:memory:/docker/a", {"memory": version_1(1000)}, 780, id="version 1"),
        pytest.param("4:memory:/\n0::/", {"memory": version_1(2**63 - 4096)}, MACHINE, id="version 1, no limit"),
    ],
)
def test_the_tightest_limit_holds_and_file_pages_are_free(confine, memberships, groups, expected):
    confine(memberships, groups)
    assert CpuBackend(1).free_bytes() == expected


def test_a_system_without_control_groups_has_all_that_is_available(confine):
    assert CpuBackend(1).free_bytes() == MACHINE


def test_bins_beyond_the_containers_limit_are_refused(confine):
    confine("0::/", {"": version_2(50_000_000)})
    with pytest.raises(MemoryError, match=r"take 100\.0 MB, and 50\.0 MB are free"):
        RandomForestRegressor(device="cpu").fit(sparse.eye_array(10_000), np.zeros(10_000))


class Adaptor:
    """The stand-ins below have the names and methods of those in `rmm.mr`."""

    def __init__(self, upstream, n_bytes=0, limit=None):
        self.upstream, self.n_bytes, self.limit = upstream, n_bytes, limit

    def get_upstream(self):
        return self.upstream


class Pool(Adaptor):
    def pool_size(self):
        return self.n_bytes


class Statistics(Adaptor):
    @property
    def allocation_counts(self):
        return SimpleNamespace(current_bytes=self.n_bytes)


class Tracking(Adaptor):
    def get_allocated_bytes(self):
        return self.n_bytes


class Limiting(Adaptor):
    get_allocated_bytes = Tracking.get_allocated_bytes

    def get_allocation_limit(self):
        return self.limit


class Managed:
    pass


PLAIN = object()


def rmm_cupy_allocator():
    pass


def cupy_with(allocator, pool_limit=0):
    """Of 1,000 bytes, the driver has 100 left. CuPy's own pool has 7 to spare, and 20 in use."""
    runtime = SimpleNamespace(memGetInfo=lambda: (100, 1000))
    pool = SimpleNamespace(free_bytes=lambda: 7, used_bytes=lambda: 20, get_limit=lambda: pool_limit)
    cuda = SimpleNamespace(runtime=runtime, get_allocator=lambda: allocator)
    return SimpleNamespace(cuda=cuda, get_default_memory_pool=lambda: pool)


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        pytest.param(PLAIN, 100, id="no pool"),
        pytest.param(Pool(PLAIN, 800), 900, id="a pool"),
        pytest.param(Adaptor(Pool(PLAIN, 800)), 900, id="a pool that logs"),
        pytest.param(Statistics(Pool(PLAIN, 800), 500), 400, id="a pool with statistics"),
        pytest.param(Tracking(Pool(PLAIN, 800), 500), 400, id="a tracked pool"),
        pytest.param(Limiting(Pool(PLAIN, 800), 500, limit=550), 50, id="a limit on a pool"),
        pytest.param(Pool(Limiting(PLAIN, 800, limit=830), 800), 830, id="a pool within a limit"),
        pytest.param(Adaptor(Pool(Managed(), 5000)), 100, id="managed memory"),
    ],
)
def test_rmms_resources_count_only_where_rmm_is_the_allocator(monkeypatch, resource, expected):
    resources = SimpleNamespace(
        get_current_device_resource=lambda: resource,
        PoolMemoryResource=Pool,
        StatisticsResourceAdaptor=Statistics,
        TrackingResourceAdaptor=Tracking,
        LimitingResourceAdaptor=Limiting,
        ManagedMemoryResource=Managed,
    )
    monkeypatch.setitem(sys.modules, "rmm.mr", resources)
    monkeypatch.setitem(sys.modules, "rmm.allocators.cupy", SimpleNamespace(rmm_cupy_allocator=rmm_cupy_allocator))
    assert gpu_memory.free_bytes(cupy_with(rmm_cupy_allocator, pool_limit=50)) == expected
    assert gpu_memory.free_bytes(cupy_with(None)) == 107
    assert gpu_memory.free_bytes(cupy_with(None, pool_limit=50)) == 30
