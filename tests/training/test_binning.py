"""A column's levels and ranks are right, and do not depend on how its rows are cut up or ordered."""

import functools
import itertools

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuforest import RandomForestRegressor
from gpuforest.data.tables import read_table
from gpuforest.runtime import devices
from gpuforest.runtime.blocks import slices
from gpuforest.training import binning
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.layout import MAX_LEVELS


@pytest.fixture
def backend(device):
    backend = CpuBackend(2) if device == "cpu" else devices.open_gpu(None)
    with backend.running():
        yield backend


def binned(X, backend, max_bins=MAX_LEVELS):
    """Each column's levels, the ranks, and the rank of a missing value."""
    training = binning.bin_table(read_table(X).on(backend), backend.xp.zeros(len(X)), max_bins, backend)
    levels, starts, ranks = map(backend.download, (training.levels.values, training.levels.starts, training.bins))
    return [levels[start:stop] for start, stop in itertools.pairwise(starts)], ranks, training.missing


def assert_same_bins(first, second):
    assert [levels.tobytes() for levels in first[0]] == [levels.tobytes() for levels in second[0]]
    assert_array_equal(first[1], second[1], strict=True)
    assert first[2] == second[2]


def awkward_table(n_rows, dtype=np.float64):
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(size=n_rows),
        np.sort(rng.lognormal(sigma=5, size=n_rows)),
        rng.integers(n_rows * 2 // 3, size=n_rows),
        np.where(np.arange(n_rows) < n_rows // 4, np.nan, rng.random(n_rows)),
        rng.choice([-0.0, 0.0, 1e-40, -1.0], n_rows),
        np.append(np.ones(n_rows - 1), 2),
        np.full(n_rows, np.nan),
    ]
    return np.column_stack(columns).astype(dtype)


sizes = pytest.mark.parametrize("n_rows", [1500, pytest.param(200_000, marks=pytest.mark.heavy)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_distinct_value_has_a_rank(dtype, backend):
    X = awkward_table(1500, dtype)
    levels, ranks, missing = binned(X, backend)
    for values, own_levels, own_ranks in zip(X.T, levels, ranks.T, strict=True):
        present = ~np.isnan(values)
        assert_array_equal(own_levels, np.unique(values[present]))
        assert_array_equal(own_levels[own_ranks[present]], values[present])
        assert_array_equal(own_ranks == missing, ~present)


@pytest.mark.parametrize(
    ("n_levels", "has_missing", "dtype"),
    [
        (1, False, np.uint8),
        (255, True, np.uint8),
        (256, False, np.uint8),
        (256, True, np.uint16),
        (257, False, np.uint16),
        pytest.param(MAX_LEVELS, True, np.uint16, marks=pytest.mark.heavy),
    ],
)
def test_a_table_takes_one_byte_a_value_where_that_is_enough(n_levels, has_missing, dtype, backend):
    X = np.append(np.arange(n_levels), np.nan if has_missing else 0)[:, None]
    _, ranks, missing = binned(X, backend)
    assert ranks.dtype == dtype and missing >= n_levels
    assert_array_equal(ranks, np.nan_to_num(X, nan=missing))


def test_missing_values_count_as_a_level_only_in_their_own_column(backend):
    X = np.column_stack([np.arange(256), np.append(np.zeros(255), np.nan)])
    _, ranks, missing = binned(X, backend)
    assert_array_equal(ranks == missing, np.isnan(X))


@sizes
@pytest.mark.parametrize("max_bins", [2, 9, 255, MAX_LEVELS])
def test_a_value_takes_the_rank_of_the_nearest_level(n_rows, max_bins, backend):
    X = awkward_table(n_rows)[:, :4]
    levels, ranks, _ = binned(X, backend, max_bins)
    for values, own_levels, own_ranks in zip(X.T, levels, ranks.T, strict=True):
        values, own_ranks = values[~np.isnan(values)], own_ranks[~np.isnan(values)].astype(int)
        assert min(max_bins, len(np.unique(values))) / 3 < len(own_levels) <= max_bins
        assert (np.diff(own_levels) > 0).all() and np.isin(own_levels, values).all()
        for step in -1, 1:
            neighbours = own_levels[(own_ranks + step).clip(0, len(own_levels) - 1)]
            assert (abs(values - own_levels[own_ranks]) <= abs(values - neighbours) * (1 + 1e-9)).all()


@sizes
@pytest.mark.parametrize("max_bins", [255, MAX_LEVELS])
def test_bins_do_not_depend_on_the_size_of_the_blocks(n_rows, max_bins, backend, monkeypatch):
    X = awkward_table(n_rows)
    whole = binned(X, CpuBackend(1), max_bins)
    for block_cells in n_rows * 7 // 10, n_rows * 2, n_rows * 4, n_rows * 100:
        monkeypatch.setattr(backend, "block_cells", block_cells)
        assert_same_bins(binned(X, backend, max_bins), whole)


@sizes
def test_bins_do_not_depend_on_the_order_of_the_rows(n_rows, backend, monkeypatch):
    X, order = awkward_table(n_rows), np.random.default_rng(1).permutation(n_rows)
    levels, ranks, missing = binned(X, CpuBackend(1))
    monkeypatch.setattr(backend, "block_cells", n_rows)
    assert_same_bins(binned(X[order], backend), (levels, ranks[order], missing))


@sizes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_summaries_merge_to_the_same_levels_in_any_order(n_rows, dtype, backend):
    X, merge = backend.upload(awkward_table(n_rows, dtype)), functools.partial(binning.merge, backend=backend)
    cuts = [0, 1, n_rows // 10, n_rows // 2, n_rows]
    a, b, c, d = (binning.summarise(X[start:stop], backend) for start, stop in itertools.pairwise(cuts))
    whole = binning.summarise(X, backend)
    for merged in merge(merge(merge(a, b), c), d), merge(merge(d, b), merge(c, a)), merge(c, merge(whole, a)):
        for part, expected in zip(merged, whole, strict=True):
            assert_array_equal(backend.download(part), backend.download(expected))


def test_columns_of_a_wide_table_keep_their_places(backend, monkeypatch):
    ranks = np.argsort(np.random.default_rng(0).random((20, 300)), axis=0)
    monkeypatch.setattr(backend, "block_cells", 1000)
    levels, actual, _ = binned(ranks + 100 * np.arange(300), backend)
    assert_array_equal(actual, ranks)
    assert_array_equal(levels, np.arange(20) + 100 * np.arange(300)[:, None])


def test_a_forest_and_its_votes_do_not_depend_on_the_size_of_the_blocks(monkeypatch):
    X = awkward_table(1500)

    def outcome():
        model = RandomForestRegressor(30, oob_score=True, random_state=0, device="cpu").fit(X, X[:, 0], X[:, 2] % 3 > 0)
        return joblib.hash((model.forest_, model.oob_prediction_, model.predict(X)))

    expected = outcome()
    monkeypatch.setattr(CpuBackend, "block_cells", 700)
    assert outcome() == expected


@pytest.mark.parametrize("multiple_of", [1, 4])
def test_slices_cover_everything_once_and_evenly(multiple_of):
    for length, most in itertools.product([1, 3, 10, 1001], [0, 1, 7, 5000]):
        parts = [range(length)[part] for part in slices(length, most, multiple_of)]
        lengths = [len(part) for part in parts]
        assert list(itertools.chain(*parts)) == list(range(length))
        assert max(1, max(lengths) - 1) <= min(lengths) <= max(lengths) <= max(most, 1)
        assert len(parts) % multiple_of == 0 or len(parts) == length


@pytest.mark.parametrize(
    "column",
    [
        np.concatenate([np.linspace(0, 1e-9, 900), np.linspace(1, 2, 100)]),
        np.concatenate([np.arange(1000), [-1.7e308, 1.7e308]]),
        np.array([-1.7e308, 0, 1, 1.7e308]),
        np.arange(40) * 5e-324,
        2.0 ** np.arange(-500, 500),
    ],
    ids=["crowded", "outliers", "range overflows", "denormal", "exponential"],
)
def test_ranks_are_right_however_unevenly_the_levels_lie(column, backend):
    column = np.random.default_rng(0).permutation(column)
    assert_array_equal(binned(column[:, None], backend)[1][:, 0], column.argsort().argsort())
