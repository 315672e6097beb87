"""How much of the current GPU's memory CuPy can still take, from its own pool or from that of RMM."""

import sys
from typing import Any


def free_bytes(cupy: Any) -> int:
    unclaimed, total = cupy.cuda.runtime.memGetInfo()
    allocators = sys.modules.get("rmm.allocators.cupy")  # importing cuDF is enough to make it CuPy's allocator
    if allocators and cupy.cuda.get_allocator() is allocators.rmm_cupy_allocator:
        return min(_free_under_rmm(sys.modules["rmm.mr"], unclaimed), total)
    pool = cupy.get_default_memory_pool()
    free = unclaimed + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def _free_under_rmm(resources: Any, unclaimed: int) -> int:
    """Follow the chain of resources down to the driver, to which all of a pool is in use.

    A pool does not say how much it has handed out. Unless an adaptor above it counts that, all of it is taken to be
    free, and a batch that then fails is halved.
    """
    resource = resources.get_current_device_resource()
    used, spare, allowed = 0, 0, sys.maxsize
    while hasattr(resource, "get_upstream"):
        if isinstance(resource, resources.PoolMemoryResource):
            spare += max(resource.pool_size() - used, 0)
        elif isinstance(resource, resources.StatisticsResourceAdaptor):
            used = resource.allocation_counts.current_bytes
        elif isinstance(resource, resources.TrackingResourceAdaptor):
            used = resource.get_allocated_bytes()
        elif isinstance(resource, resources.LimitingResourceAdaptor):
            used = resource.get_allocated_bytes()
            allowed = min(allowed, spare + resource.get_allocation_limit() - used)
        resource = resource.get_upstream()
    is_managed = isinstance(resource, resources.ManagedMemoryResource)  # its pool takes no room until it is written
    return min(unclaimed if is_managed else unclaimed + spare, allowed)
