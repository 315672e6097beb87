"""A saved model comes back bit for bit, and no other file gets past the loader."""

import contextlib
import copy
import datetime
import itertools
import json
import os
import pickle
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.exceptions import NotFittedError

import gpuforest
from gpuforest.io import model_file, packing, plain_values
from gpuforest.io.atomic import replacing
from tests.fitted_models import CASES, CLASSES, WEIGHTS, X, Y, fitted, with_sets
from tests.models.make import predictions

FIXTURES = sorted((Path(__file__).parents[1] / "models").glob("format-*"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpf"


def reloaded(model, path):
    model.save(path)
    return gpuforest.load(path)


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert_same(*(a.tolist() if a.dtype.kind in "OT" else a.tobytes() for a in (actual, expected)))
    elif isinstance(expected, dict):
        assert_same(*(sorted(a.items(), key=lambda pair: repr(pair[0])) for a in (actual, expected)))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif type(expected).__module__.startswith("gpuforest"):
        assert_same(actual.__getstate__(), expected.__getstate__())
    else:
        assert repr(actual) == repr(expected)


@pytest.mark.parametrize("group_nodes", [50, packing.GROUP_NODES])
@pytest.mark.parametrize("name", CASES)
def test_a_model_comes_back_bit_for_bit(name, group_nodes, path, monkeypatch):
    monkeypatch.setattr(packing, "GROUP_NODES", group_nodes)
    loaded = reloaded(fitted(name), path)
    assert_same(loaded, fitted(name))
    assert_same(loaded.predict(X), fitted(name).predict(X))


def test_a_loaded_model_predicts_alike_on_any_device(device, path):
    loaded = reloaded(fitted("hard"), path).set_params(device=device)
    assert_same(loaded.predict_proba(X), fitted("hard").predict_proba(X))


def test_sets_keep_their_bits_and_levels(path):
    assert_same(reloaded(with_sets(), path), with_sets())


def test_an_id3_tree_comes_back(path):
    frame = pd.DataFrame({"number": X[:, 1], "word": CLASSES.astype(str), "flag": Y > 1})
    model = gpuforest.ID3Classifier(max_depth=4).fit(frame, X[:, 0] > 0)
    assert reloaded(model, path).to_text() == model.to_text()
    assert_same(gpuforest.load(path).predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize("make", [int, np.random.RandomState])
def test_a_warm_start_goes_on_as_if_never_saved(make, path):
    model = gpuforest.RandomForestRegressor(2, random_state=make(1), warm_start=True).fit(X, Y)
    loaded = reloaded(model, path)
    assert_same(*(each.set_params(n_estimators=4).fit(X, Y).forest_ for each in (loaded, model)))


def test_one_model_gives_one_file(path):
    fitted("weights").save(path)
    content = path.read_bytes()
    gpuforest.load(path).save(path)
    assert path.read_bytes() == content


DAY = datetime.date(2020, 2, 29)
OBJECTS = ["é\0\ud800", 2**70, True, b"\xff", DAY, Decimal("1.10"), datetime.time(1), datetime.timedelta(-1, 2, 3)]


@pytest.mark.parametrize(
    "value",
    [
        *(np.array([0, 1]).astype(dtype) for dtype in "? i1 u8 f2 f4 U3 S2 T O M8[D] m8[ns]".split()),  # noqa: SIM905
        np.array(OBJECTS, object),
        np.empty((0, 3)),
        np.arange(12).reshape(3, 4).T,
        [{0: 1.5, 2: 2, "a": np.float32(0.1), np.str_("b"): np.int8(3)}, (None, float("nan"), float("-inf"))],
        datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC),
    ],
)
def test_values_keep_their_types(value):
    tensors = {}
    text = json.dumps(plain_values.encode(value, tensors), allow_nan=False)
    assert_same(plain_values.decode(json.loads(text), tensors), value)


def test_code_is_not_saved(path):
    model = gpuforest.RandomForestRegressor(30, oob_score=lambda y, predicted: 0.25).fit(X, Y)
    loaded = reloaded(model, path)
    assert (loaded.oob_score, loaded.oob_score_) == (True, 0.25)
    with pytest.raises(TypeError, match="cannot hold <built-in function len>"):
        model.set_params(max_features=len).save(path)
    with pytest.raises(TypeError, match="subclass Mine"):
        type("Mine", (gpuforest.DecisionTreeRegressor,), {})().fit(X, Y).save(path)
    with pytest.raises(NotFittedError):
        gpuforest.RandomForestRegressor().save(path)


def test_a_file_is_a_sixth_of_scikit_learns_nodes(path):
    model = gpuforest.RandomForestRegressor(50, random_state=0).fit(X, Y)
    model.save(path)
    assert path.stat().st_size < 72 / 6 * model.forest_.n_nodes


class OwnNames(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("gpuforest") or name == "Forest" or name in gpuforest.__all__
        return super().find_class(module, name)


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_old_files_and_pickles_predict_as_they_did(folder):
    with open(folder / "all.pickle", "rb") as file:
        unpickled = OwnNames(file).load()
    for name, expected in json.loads((folder / "predictions.json").read_text()).items():
        assert predictions(gpuforest.load(folder / f"{name}.gpf")) == predictions(unpickled[name]) == expected


def test_the_current_format_has_fixtures():
    assert f"format-{model_file.FORMAT}" in [folder.name for folder in FIXTURES]


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps([1]), safetensors.numpy.save({"a": Y})], ids=len)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"model\.gpf is not a gpuforest model file"):
        gpuforest.load(path)


def test_a_newer_or_absent_file_is_refused(path):
    with pytest.raises(FileNotFoundError):
        gpuforest.load(path)
    path.write_bytes(safetensors.numpy.save({"a": Y}, {"gpuforest": "99"}))
    with pytest.raises(ValueError, match="format 99, from a newer gpuforest"):
        gpuforest.load(path)


def test_damage_is_noticed(path):
    fitted("hard").save(path)
    content, random = path.read_bytes(), np.random.default_rng(0)
    for place in random.integers(64, len(content), 300):
        changed = bytearray(content)
        changed[place] ^= 1 << random.integers(8)
        for damaged in content[:place], changed:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="is damaged"):
                gpuforest.load(path)


def linked_by_a_walk(is_split):
    """The left children in depth-first order, or None if these nodes are no tree."""
    children, pending, n_used = [-1] * len(is_split), [0], 1
    while pending and n_used <= len(is_split):
        if is_split[node := pending.pop()]:
            children[node], n_used = n_used, n_used + 2
            pending += [n_used - 1, n_used - 2]
    return children if n_used == len(is_split) else None


@pytest.mark.parametrize("sizes", [(1,), (11,), (3, 7), (5, 1, 5)])
def test_every_pattern_of_splits_is_a_forest_or_is_refused(sizes):
    starts = np.cumsum([0, *sizes])
    for flags in itertools.product([0, 1], repeat=sum(sizes)):
        expected = [linked_by_a_walk(flags[start:stop]) for start, stop in itertools.pairwise(starts)]
        with pytest.raises(ValueError, match="do not form trees") if None in expected else contextlib.nullcontext():
            children = packing._children(np.array(flags, np.int8) - 1, starts)
        assert None in expected or children.tolist() == list(itertools.chain(*expected))


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    2**31,
    2**70,
    0.5,
    "",
    "<f8",
    "|O",
    "<U1",
    "<M8[0s]",
    [],
    [1],
    {},
    {"tuple": []},
]


def mutate_description(description, random):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    everywhere = list(places(description["attributes"]))
    (holder, key), (other, other_key) = (everywhere[index] for index in random.integers(len(everywhere), size=2))
    holder[key] = copy.deepcopy([*ODD_VALUES, other[other_key]][random.integers(len(ODD_VALUES) + 1)])
    if random.random() < 0.1:
        del holder[key]


def mutate_tensor(tensor, random):
    tensor, (one, other) = tensor.copy(), random.integers(max(len(tensor), 1), size=2)
    match random.integers(6) if len(tensor) else 0:
        case 0:
            return np.resize(tensor, random.integers(len(tensor) + 3))
        case 1:
            return tensor.astype(random.choice(["i1", "i4", "u1", "u4", "f4", "f8"]))
        case 2:
            tensor[[one, other]] = tensor[[other, one]]
        case 3:
            tensor.view(np.uint8)[random.integers(tensor.nbytes)] = random.integers(256)
        case _:
            tensor[one] = np.array(random.choice([-1, 0, 1, 2, 4, 127, -128, 2**31 - 1, np.nan])).astype(tensor.dtype)
    return tensor


def assert_safe_to_walk(model):
    """What the kernels rely on, a node at a time."""
    forest = model.forest_
    if isinstance(model, gpuforest.RandomForestQuantileRegressor):
        assert (np.diff(forest.trees.node_starts) > model._training_rows_["leaves"].T).all()
    assert len(forest.trees.leaf_weights) == np.count_nonzero(forest.trees.nodes["child"] < 0)
    assert forest.n_classes or len(forest.trees.leaf_errors) == len(forest.trees.leaf_weights)
    assert all(0 <= own < forest.n_votes for own in forest.trees.share_classes)
    for tree, n_shares in enumerate(np.diff(forest.trees.share_starts)):
        nodes = forest.tree_nodes(tree).tolist()
        for (value, feature, child), left in zip(nodes, linked_by_a_walk([n[2] > 0 for n in nodes]), strict=True):
            if child >= 0:
                assert child in (left, left + 1) and 0 <= feature < model.n_features_in_
            else:
                assert 0 <= feature < forest.n_votes or 0 <= ~feature < ~feature + value <= n_shares


@pytest.mark.parametrize("name", ["weights", "four classes", "class outputs", "weighted", "id3", "quantiles"])
def test_a_wrong_file_with_a_right_checksum_is_refused_or_harmless(name, path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    others = {
        "id3": gpuforest.ID3Classifier(max_depth=3),
        "quantiles": gpuforest.RandomForestQuantileRegressor(3, max_depth=4, bootstrap=False, random_state=0),
    }
    (others[name].fit(X, CLASSES, WEIGHTS) if name in others else fitted(name)).save(path)
    original, random, n_loaded = model_file.read_tensors(path)[0], np.random.default_rng(0), 0
    for _ in range(int(os.environ.get("FUZZ_CASES", 400))):
        tensors, key = dict(original), random.choice(sorted(original))
        if random.random() < 0.4:
            mutate_description(description := json.loads(tensors["description"].tobytes()), random)
            tensors["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
        else:
            with np.errstate(all="ignore"):
                tensors[key] = mutate_tensor(tensors[key], random)
        model_file.write_tensors(tensors, path)
        try:
            model = gpuforest.load(path)
        except ValueError as error:
            assert "is not a valid gpuforest model" in str(error)
            continue
        n_loaded += 1
        with warnings.catch_warnings(action="ignore"):
            if name != "id3":
                assert_safe_to_walk(model)
                assert len(model.feature_importances_) == 4 and len(model.estimators_samples_) == model.forest_.n_trees
            assert len(model.predict(X)) == len(X)
    assert n_loaded > 20


@pytest.mark.parametrize("key, position", [(np.ones(624, "u4"), 625), (np.ones(624, "u4"), -1), (np.zeros(624), 0)])
def test_a_broken_generator_is_refused(key, position):
    tensors = {}
    with pytest.raises(ValueError, match="random_state"):
        plain_values.decode({"random_state": plain_values.encode(("MT19937", key, position, 0, 0.0), tensors)}, tensors)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        assert (temporary.parent, temporary.suffix) == (path.parent, path.suffix)
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_errors_name_the_path_that_was_given(path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.gpf"):
        fitted("hard").save(path.parent / "absent" / path.name)
    with pytest.raises(IsADirectoryError):
        fitted("hard").save(path.parent)


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
def test_permissions_and_links_are_those_of_an_ordinary_write(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("link")
    ordinary.touch()
    fitted("hard").save(path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    fitted("tree").save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert isinstance(gpuforest.load(path), gpuforest.DecisionTreeRegressor)


@pytest.mark.parametrize(
    ("name", "claims", "problem"),
    [
        ("tree", {"n_features": 2**31 - 1}, "claims 2,147,483,647 columns"),
        ("tree", {"n_features": 10**6}, "not those of the training data"),
        ("weights", {"n_outputs": 2**31 - 1}, "do not have the outputs claimed"),
        ("outputs", {"n_outputs": 10**8}, "do not have the outputs claimed"),
        ("four classes", {"n_outputs": 10**8}, "classes do not fit the outputs"),
        ("four classes", {"classes": (np.empty((10**12, 0), np.int64),)}, "claims 1,000,000,000,000 rows"),
    ],
)
def test_a_small_file_cannot_claim_a_huge_model(name, claims, problem, path):
    model = copy.deepcopy(fitted(name))
    vars(model.forest_).update(claims)
    model.n_features_in_, model.n_outputs_ = model.forest_.n_features, model.forest_.n_outputs
    model.save(path)
    with pytest.raises(ValueError, match=problem):
        gpuforest.load(path)
