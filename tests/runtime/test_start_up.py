"""A new process waits for the GPU only once that would have paid."""

import pytest

from gpuforest.runtime import devices
from gpuforest.runtime.start_up import StartUp
from gpuforest_kernels import cache

HALF_A_SECOND_FASTER = devices.Work(one_core=0.6, n_parts=1, gpu=0.1)


@pytest.mark.parametrize(("is_compiled", "n_on_cpu"), [(True, 4), (False, 44)])
def test_jobs_turn_to_the_gpu_once_they_have_lost_what_it_costs(cuda, monkeypatch, tmp_path, is_compiled, n_on_cpu):
    monkeypatch.setattr(devices, "start_up", StartUp())
    monkeypatch.setenv("GPUFOREST_CACHE", str(tmp_path))
    if is_compiled:
        cache.write(cache.entry("cuda-walk"), b"")
    names = [devices.choose("auto", 1, HALF_A_SECOND_FASTER, None, insist=True).backend.name for _ in range(50)]
    assert names == ["cpu"] * n_on_cpu + ["cuda:0"] * (50 - n_on_cpu)


def test_a_gpu_that_has_been_started_takes_every_job_that_it_does_sooner(cuda, monkeypatch):
    monkeypatch.setattr(devices, "start_up", StartUp())
    devices.choose("cuda", 1, HALF_A_SECOND_FASTER, None, insist=True)
    assert devices.choose("auto", 1, HALF_A_SECOND_FASTER, None, insist=True).backend.name == "cuda:0"
    assert devices.choose("auto", 1, HALF_A_SECOND_FASTER._replace(gpu=0.7), None, insist=True).backend.name == "cpu"
