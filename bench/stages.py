"""Where a GPU fit spends its time: by stage of the driver on the host's clock, and by kernel on the GPU's."""

import contextlib
import pkgutil
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

from .report import markdown_table

STAGES = {
    "upload X": "gpuforest.data.tables.Table.on",
    "read y": "gpuforest.estimators.tasks.read_labels",
    "find levels": "gpuforest.training.binning.summarise_table",
    "bin (with finding levels)": "gpuforest.training.plan.bin_table",
    "draw rows": "gpuforest_kernels.cuda.growing.grower._list_samples",
    "grow levels": "gpuforest_kernels.cuda.growing.grower._grow_levels",
    "assemble trees": "gpuforest_kernels.cuda.growing.grower._assemble",
    "download": "gpuforest_kernels.cuda.gpu.Gpu.download",
}


def profile(job: Callable[[], Any]) -> str:
    """Run `job` once, and return a table of its stages and kernels. Waiting after each stage adds a little time."""
    import cupy

    from gpuforest_kernels.cuda.gpu import Gpu

    seconds: dict[str, float] = defaultdict(float)
    calls: Counter[str] = Counter()
    launches, run = [], Gpu.run

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            cupy.cuda.Device().synchronize()
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            cupy.cuda.Device().synchronize()
            seconds[stage] += time.perf_counter() - start
            calls[stage] += 1
            return result

        return call

    def run_between_events(gpu: Gpu, kernel: Callable[..., Any], *launch: Any) -> None:
        before, after = cupy.cuda.Event(), cupy.cuda.Event()
        before.record()
        run(gpu, kernel, *launch)
        after.record()
        launches.append((f"`{kernel.__name__}`", before, after))

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(Gpu, "run", run_between_events))
        for stage, path in STAGES.items():
            patches.enter_context(mock.patch(path, timed(stage, pkgutil.resolve_name(path))))
        timed("all", job)()

    for kernel, before, after in launches:
        seconds[kernel] += cupy.cuda.get_elapsed_time(before, after) / 1000
        calls[kernel] += 1
    shown = [name for name in seconds if seconds[name] > seconds["all"] / 200]
    rows = [(name, str(calls[name]), f"{seconds[name] * 1000:.1f}") for name in shown]
    return markdown_table(("stage or kernel", "calls", "ms"), rows)
