"""Compiled code is kept between processes, is never stale or half written, and is not needed for an import."""

import errno
import json
import os
import runpy
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuforest_kernels import cache
from gpuforest_kernels.compiler.compilation import cpu_kernel


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUFOREST_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def double(number):
    return 2 * number


def is_compiled_afresh(number=21):
    """A new kernel knows only what is on disk, as in a new process."""
    kernel = cpu_kernel(double)
    assert repr(kernel(number)) == repr(2 * number)
    return not kernel.stats.cache_hits


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_kernel_is_compiled_once_for_each_type(folder):
    assert [is_compiled_afresh(number) for number in (1, 2, 0.5, 1.5, 3)] == [True, False, True, False, False]
    assert len(files(folder)) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:],
    ],
    ids=["empty", "cut short", "one bit flipped"],
)
def test_a_damaged_entry_is_replaced(damage, folder):
    is_compiled_afresh()
    (entry,) = files(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert is_compiled_afresh()
    assert not is_compiled_afresh()


@pytest.mark.parametrize("in_terminal", [True, False])
def test_a_terminal_is_told_once_that_kernels_are_compiled(folder, capsys, monkeypatch, in_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: in_terminal)
    for expected in in_terminal, 0:  # then they are in the cache
        cache._announce.cache_clear()
        is_compiled_afresh(1), is_compiled_afresh(0.5)
        assert capsys.readouterr().err.count("once for each kind of job") == expected


def test_a_folder_that_cannot_be_written_costs_only_compiling(folder):
    folder.write_text("A file is in the way. Unlike a permission, that stops root too.")
    assert is_compiled_afresh() and is_compiled_afresh()


def test_a_write_that_fails_leaves_no_draft_behind(folder):
    entry = cache.entry("kernel")
    entry.mkdir(parents=True)
    cache.write(entry, b"code")
    assert cache.read(entry) is None
    assert files(folder) == []


def test_writers_that_race_leave_one_whole_entry(folder):
    entry, contents = cache.entry("kernel"), [bytes([writer]) * 100_000 for writer in range(4)]

    def write_and_read(content):
        cache.write(entry, content)
        return cache.read(entry)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents * 10)) <= set(contents)
    assert files(folder) == [entry]


def test_an_edit_to_any_source_retires_every_entry(tmp_path):
    def entry():
        return runpy.run_path(str(tmp_path / "cache.py"))["entry"]("kernel")

    shutil.copy(cache.__file__, tmp_path)
    helper = tmp_path / "cpu" / "helper.py"
    helper.parent.mkdir()
    helper.write_text("STEP = 1")
    before = entry()
    assert entry() == before
    helper.write_text("STEP = 2")
    assert entry() != before


WATCH_A_NEW_PROCESS = """
import json, sys
from numba.core import event

def cuda_modules():
    packages = "cupy", "cuda", "numba.cuda", "numba_cuda", "gpuforest_kernels.cuda"
    return [package for package in packages if package in sys.modules]

with event.install_recorder("numba:compile") as compiles:
    import gpuforest, gpuforest.cli
seen = {"compiled by import": len(compiles.buffer), "loaded by import": cuda_modules()}
gpuforest.RandomForestRegressor(1, device="cpu").fit([[0.0], [1.0]], [0.0, 1.0]).predict([[0.0]])
print(json.dumps(seen | {"loaded by use": cuda_modules()}))
"""


@pytest.fixture(scope="module")
def new_process():
    return json.loads(subprocess.check_output([sys.executable, "-c", WATCH_A_NEW_PROCESS]))


def test_import_compiles_nothing_and_loads_nothing_of_cuda(new_process):
    assert new_process["compiled by import"] == 0
    assert new_process["loaded by import"] == []


def test_the_cpu_back_end_loads_nothing_of_cuda(new_process):
    assert new_process["loaded by use"] == []


def test_only_our_folders_that_long_went_unused_are_evicted(folder):
    days = {"0" * 16: 31, "1" * 16: 29, "2" * 16: 31, "photos": 31}
    for name, age in days.items():
        (folder / name).mkdir(parents=True)
        (folder / name / ("notes.txt" if name == "2" * 16 else f"kernel-{'a' * 16}")).touch()
        os.utime(folder / name, (0, time.time() - age * 86_400))
    is_compiled_afresh()
    assert {path.name for path in folder.iterdir()} == {"1" * 16, "2" * 16, "photos", cache.folder().name}


def test_a_folder_that_is_read_counts_as_used(folder):
    is_compiled_afresh()
    os.utime(cache.folder(), (0, 0))
    assert not is_compiled_afresh()
    assert cache.folder().stat().st_mtime > 0


def test_a_filled_cache_that_is_read_only_is_used(folder, monkeypatch):
    """Permissions would not stop root."""

    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    is_compiled_afresh()
    for name in "utime", "mkdir", "replace":
        monkeypatch.setattr(os, name, refuse)
    assert not is_compiled_afresh()
