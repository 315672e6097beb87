"""The hashes behave like independent, uniform draws. Seeds are fixed, so no result here is left to chance."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from gpuforest import RandomForestRegressor
from gpuforest.estimators.parameters import read_settings
from gpuforest.training.sampling import draw_seeds, plan_sampling
from gpuforest_kernels.cpu.backend import CpuBackend
from gpuforest_kernels.rules.draws import child_key, feature_at, order_length, root_key
from tests import naive_forest

SIGNIFICANCE = 1e-5  # the tests below make some hundreds of comparisons
N_NODES = 20_000
FEATURE_COUNTS = [2, 3, 5, 10, 16, 17, 28, 32, 54, 100, 784]


@numba.njit
def write_keys(seed, keys):
    """The keys of a full tree, level by level: node n has the children 2n + 1 and 2n + 2."""
    keys[0] = root_key(seed)
    for node in range(1, len(keys)):
        keys[node] = child_key(keys[(node - 1) // 2], node % 2 == 0)


@numba.njit
def places_in_order(keys, n_features):
    places = np.empty((len(keys), order_length(n_features)), np.int16)
    for node in range(len(keys)):
        for place in range(places.shape[1]):
            places[node, place] = feature_at(keys[node], place, n_features)
    return places


def node_keys(n_nodes):
    keys = np.empty(n_nodes, np.int64)
    write_keys(1, keys)
    return keys


def orders(n_features, n_nodes=N_NODES):
    """Nodes x features: each node's order."""
    places = places_in_order(node_keys(n_nodes), n_features)
    return places[places >= 0].reshape(n_nodes, n_features)


def assert_uniform(counts):
    assert stats.chisquare(np.ravel(counts)).pvalue > SIGNIFICANCE


def pair_counts(first, second, n):
    return np.bincount(first.astype(int) * n + second, minlength=n * n).reshape(n, n)


@pytest.mark.parametrize("n_features", FEATURE_COUNTS)
def test_an_order_holds_each_feature_once_and_is_the_naive_one(n_features):
    some = orders(n_features, 50)
    assert (np.sort(some) == np.arange(n_features)).all()
    assert some.tolist() == [naive_forest.feature_order(int(key) % 2**64, n_features) for key in node_keys(50)]


def test_no_two_nodes_share_a_key():
    assert len(np.unique(node_keys(N_NODES))) == N_NODES


@pytest.mark.parametrize("n_features", FEATURE_COUNTS)
def test_each_feature_is_as_likely_as_any_other_at_each_place(n_features):
    every = orders(n_features)
    for place in 0, 1, n_features // 2, -1:
        assert_uniform(np.bincount(every[:, place], minlength=n_features))


@pytest.mark.parametrize("n_features", FEATURE_COUNTS[1:])
def test_each_pair_of_features_is_as_likely_to_be_drawn_first(n_features):
    """The last step of the order is a rotation, so the pairs differ only in the distance between their features."""
    first, second = orders(n_features)[:, :2].T
    assert_uniform(np.bincount((second - first) % n_features, minlength=n_features)[1:])


@pytest.mark.parametrize(("n_features", "n_drawn"), [(5, 2), (10, 3), (10, 5), (16, 4), (28, 5), (54, 7), (100, 10)])
def test_each_pair_of_features_is_drawn_together_as_often(n_features, n_drawn):
    drawn = np.zeros((N_NODES, n_features))
    np.put_along_axis(drawn, orders(n_features)[:, :n_drawn], 1, axis=1)
    together = (drawn.T @ drawn)[np.triu_indices(n_features, 1)]
    chance = n_drawn * (n_drawn - 1) / (n_features * (n_features - 1))
    least, greatest = stats.binom.interval(1 - SIGNIFICANCE / len(together), N_NODES, chance)
    assert least <= together.min() and together.max() <= greatest


@pytest.mark.parametrize("n_features", [5, 10, 16, 17, 32, 54, 100, 300])
def test_features_that_vary_are_drawn_alike_wherever_the_constant_ones_lie(n_features):
    every, rng = orders(n_features), np.random.default_rng(0)
    neighbours_and_a_stray, evenly_spaced = [0, 1, 2, n_features // 2 + 1], np.arange(0, n_features, 2)[:5]
    for varying in neighbours_and_a_stray, evenly_spaced, *(rng.permutation(n_features)[:n] for n in (2, 3, 5)):
        numbers = np.full(n_features, -1, np.int8)
        numbers[varying] = range(len(varying))
        first, second = numbers[every][numbers[every] >= 0].reshape(N_NODES, -1)[:, :2].T
        assert_uniform(np.bincount(first, minlength=len(varying)))
        assert_uniform(pair_counts(first, second, len(varying))[~np.eye(len(varying), dtype=bool)])


@pytest.mark.parametrize("n_features", [2, 5, 16, 28])
def test_the_orders_of_parents_children_and_siblings_are_independent(n_features):
    firsts = orders(n_features, 2 * N_NODES + 1)[:, 0]
    parents, lefts, rights = firsts[:N_NODES], firsts[1::2], firsts[2::2]
    for pair in (parents, lefts), (parents, rights), (lefts, rights):
        assert_uniform(pair_counts(*pair, n_features))


def bootstraps(n_rows, seeds, weights=None):
    cpu = CpuBackend(1)
    return cpu.count_draws(
        plan_sampling(read_settings(RandomForestRegressor(), "best"), weights, np.zeros(n_rows), 0, cpu), n_rows, seeds
    )


def test_a_bootstrap_draws_each_row_a_poisson_number_of_times():
    counts = bootstraps(5000, draw_seeds(0, 40))
    assert_array_equal(counts.sum(axis=1), 5000)
    assert_uniform(counts.sum(axis=0))
    chances = np.append(stats.poisson.pmf(range(5), 1), stats.poisson.sf(4, 1))
    assert stats.chisquare(np.bincount(counts.clip(max=5).ravel()), chances * counts.size).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    "seeds",
    [draw_seeds(0, 60), np.concatenate([draw_seeds(state, 6) for state in range(10)])],
    ids=["one forest", "forests of consecutive random states"],
)
def test_the_bootstraps_of_different_trees_are_uncorrelated(seeds):
    correlations = np.corrcoef(bootstraps(5000, seeds))[np.triu_indices(len(seeds), 1)]
    assert stats.kstest(correlations * np.sqrt(5000), "norm").pvalue > SIGNIFICANCE
    assert np.abs(correlations).max() < 5.5 / np.sqrt(5000)


def test_neighbouring_rows_are_drawn_independently():
    counts = bootstraps(5000, draw_seeds(0, 40))
    for lag in 1, 2, 32:
        assert stats.pearsonr(counts[:, lag:].ravel(), counts[:, :-lag].ravel()).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("scale", [1, 1e-200, 1e100])
def test_rows_are_drawn_in_proportion_to_their_weights(scale):
    weights = np.random.default_rng(0).lognormal(size=300)
    totals = bootstraps(300, draw_seeds(0, 1000), weights * scale).sum(axis=0)
    assert stats.chisquare(totals, weights / weights.sum() * totals.sum()).pvalue > SIGNIFICANCE
