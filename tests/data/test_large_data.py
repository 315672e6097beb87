"""Memory maps, tables in parts and Parquet files in pieces give the ordinary forest, in little memory."""

import re
import tracemalloc
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gpuforest
from gpuforest.cli import reading
from gpuforest.data.partitions import join_parts, outline
from gpuforest.data.tables import Table
from gpuforest.estimators.parameters import read_settings
from gpuforest.runtime import memory as allocators
from gpuforest_kernels.cpu.backend import CpuBackend
from tests.cli.test_command_line import shell as shell
from tests.forests import votes
from tests.partitioned import AMOUNTS, CASES, FRAME, LABELS, NUMBERS, WEIGHTS, cut, forest, learned

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag", "ignore:No row of class")


def fit_parts(model, parts, y, weights=None, read=lambda part: part):
    table = join_parts([partial(read, part) for part in parts], list(map(outline, parts)))
    return model._fit(read_settings(model, model._splitter), table, y, weights)


@pytest.mark.parametrize("name", CASES)
def test_each_option_gives_the_same_forest_from_parts(name, monkeypatch):
    model, X, y, weights = CASES[name]
    expected = learned(clone(model).fit(X, y, weights))
    monkeypatch.setattr(CpuBackend, "block_cells", 500)
    assert learned(fit_parts(clone(model), cut(X), y, weights)) == expected


@pytest.mark.parametrize("name", ["weightless class", "weighted votes"])
def test_parts_give_the_same_forest_on_a_gpu(name, cuda):
    model, X, y, weights = CASES[name]
    model = clone(model).set_params(max_depth=3)
    expected = learned(clone(model).set_params(device="cpu").fit(X, y, weights))
    assert learned(fit_parts(model.set_params(device=cuda), cut(X), y, weights)) == expected


def test_parts_are_read_three_times_and_one_at_a_time():
    reads = []

    def read(part):
        assert not any(earlier() is not None for earlier in reads)
        reads.append(weakref.ref(copy := part.copy()))
        return copy

    fit_parts(forest(n_estimators=100), np.split(NUMBERS, 4), LABELS, read=read)
    assert len(reads) == 3 * 4


@pytest.mark.parametrize(
    ("parts", "read", "error", "words"),
    [
        ([NUMBERS[:300], NUMBERS[300:]], lambda part: part[1:], RuntimeError, "had 300 rows, and now has 299"),
        ([FRAME[:300], FRAME[300:].iloc[:, ::-1]], lambda part: part, ValueError, "the same columns"),
        (
            [pd.DataFrame({"a": pd.Categorical([level] * 300)}) for level in ("x", 1)],
            lambda part: part,
            TypeError,
            r"'a' of X mixes kinds of values \(int, str\)",
        ),
    ],
)
def test_parts_that_do_not_go_together_are_refused(parts, read, error, words):
    with pytest.raises(error, match=words):
        fit_parts(forest(), parts, LABELS, read=read)


@pytest.mark.parametrize("name", ["table", "outputs", "extra trees"])
def test_predictions_do_not_depend_on_the_length_of_a_stretch(name, monkeypatch):
    model, X, y, _ = CASES[name]
    model = clone(model).fit(X, y)
    expected = model.predict(X), votes(model, X)
    monkeypatch.setattr(CpuBackend, "block_cells", 50)
    assert_array_equal(model.predict(X), expected[0], strict=True)
    assert_array_equal(votes(model, X), expected[1], strict=True)


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """400 bytes a row on disk, and 100 as bins. Blocks are scaled down with it."""
    monkeypatch.setattr(CpuBackend, "block_cells", 2**15)
    np.save(tmp_path / "X.npy", np.random.default_rng(0).integers(100, size=(40_000, 100)).astype(np.float32))
    return np.load(tmp_path / "X.npy", mmap_mode="r")


def test_a_memory_map_is_never_in_memory(mapped):
    y, model = mapped[:, 0].astype(int), forest(n_estimators=2, max_depth=3, n_jobs=1, oob_score=False, device="cpu")
    model.fit(mapped, y).predict(mapped)  # compiling takes memory too
    assert peak_bytes(lambda: model.fit(mapped, y)) < mapped.nbytes
    assert peak_bytes(lambda: model.predict(mapped)) < 80 * len(y)  # the votes for 100 classes take 800 bytes a row
    assert learned(model) == learned(clone(model).fit(np.array(mapped), y))


def test_a_memory_map_is_read_in_three_sweeps_however_many_trees_and_columns(mapped, monkeypatch):
    starts, block = [], Table.block
    monkeypatch.setattr(Table, "block", lambda *call: starts.append(call[1].start) or block(*call))
    forest(n_estimators=9, max_depth=1, n_jobs=1, device="cpu").fit(mapped, mapped[:, 0] > 50)
    assert np.count_nonzero(np.diff(starts) < 0) == 2


def test_memory_that_arrow_has_freed_goes_back_to_the_system(monkeypatch):
    monkeypatch.setattr(allocators, "WORTH_RELEASING", NUMBERS.size)
    model, process = forest(n_estimators=1, device="cpu").fit(NUMBERS, LABELS), psutil.Process()
    columns = [pa.repeat(1.0, 2**17) for _ in range(200)]  # 210 MB
    before = process.memory_info().rss
    del columns
    model.fit(NUMBERS, LABELS)
    assert process.memory_info().rss < before - 100e6


def make_sheet():
    """As a file would have it: numbers and dates as text, rows without a label, and a column without a value."""
    sheet = FRAME.assign(price=np.char.mod("%.2f", AMOUNTS), day=FRAME["sown"].dt.strftime("%Y-%m-%d"), nothing=np.nan)
    codes = np.where(np.arange(len(sheet)) < 500, sheet["plot"] % 3, sheet["soil"])  # numbers, then words
    return sheet.assign(code=codes.astype(str), label=np.where(WEIGHTS > 0, LABELS, None))


SHEET = make_sheet()


def write_folder(sheet):
    """Eleven files, which sort wrongly as text. One is empty, and they differ in the order and types of columns."""
    Path("folder").mkdir()
    Path("folder/_SUCCESS").touch()
    for number, part in enumerate(cut(sheet, [0, 1, 1, 50, 100, 200, 230, 300, 400, 450, 500, 600])):
        part = part.astype({"plot": float}).iloc[:, ::-1] if number == 4 else part
        part.to_parquet(f"folder/part.{number}.parquet", index=False)


@pytest.fixture
def in_pieces(monkeypatch):
    def cut_files():
        monkeypatch.setattr(reading, "WHOLE_CELLS", 0)
        monkeypatch.setattr(reading, "PIECE_CELLS", 1500)

    return cut_files


def outcome(shell, data, *options):
    assert shell.train(None, "--categorical", "plot", *options, name=data) == 0, shell.error
    report, warnings = re.sub("(Fit|Device):.*", "", shell.out), shell.error
    return report, warnings, learned(gpuforest.load("model.gpf"))


def test_parquet_in_pieces_gives_the_same_report_model_and_predictions(shell, in_pieces):
    def predictions():
        assert shell("predict", "model.gpf", "new.parquet", "--proba") == 0, shell.error
        return shell.out, shell.error

    SHEET.to_parquet("data.parquet", index=False, row_group_size=40)
    SHEET.assign(soil=SHEET["soil"].replace("sand", "silt")).to_parquet("new.parquet")
    expected = outcome(shell, "data.parquet"), predictions()
    assert re.search(r"(?s)428 rows, and 172 without.*price +number.*day +date.*code +category of 6", expected[0][0])
    assert f"never saw in {(SHEET['soil'] == 'sand').sum()} of 600 rows" in expected[1][1]
    in_pieces()
    assert (outcome(shell, "data.parquet"), predictions()) == expected


def test_a_folder_of_files_is_one_table(shell):
    SHEET.astype({"plot": float}).to_parquet("data.parquet", index=False)
    write_folder(SHEET)
    assert outcome(shell, "folder") == outcome(shell, "data.parquet")
    assert shell("evaluate", "model.gpf", "folder") == 0 and "428 rows" in shell.out
    assert shell("predict", "model.gpf", "folder/part.10.parquet", "folder/part.9.parquet") == 0
    assert len(shell.out.splitlines()) == 1 + 100 + 50


def test_a_bad_cell_in_a_later_piece_is_named_by_its_row_in_the_file(shell, in_pieces):
    in_pieces()
    SHEET.to_parquet("data.parquet")
    SHEET.assign(price=SHEET["price"].mask(SHEET.index == 554, "much")).to_parquet("bad.parquet")
    words = r"'price' has 'much' in row 555 of \S*bad.parquet, not a number"
    assert shell.train(None, name="bad.parquet") == 1 and re.search(words, shell.error)
    assert shell.train(None, name="data.parquet") == 0
    assert shell("predict", "model.gpf", "bad.parquet") == 1 and re.search(words, shell.error) and not shell.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.parquet", "b.parquet"], "same columns. Only one of a.parquet and b.parquet has 'soil'"),
        (["a.parquet", "text.parquet"], "columns of text.parquet do not go with those of the files before it"),
        (["a.parquet", "cut.parquet"], "Cannot read cut.parquet"),
        (["a.parquet", "c.csv"], "must all be Parquet, and c.csv is not"),
        (["."], "has folders in it, such as 'year=2024'"),
        (["year=2024"], "a folder without Parquet files"),
        (["empty.parquet", "empty.parquet"], "no rows"),
        (["b.parquet", "a.parquet", "--output", "a.parquet"], "overwrite the input"),
    ],
)
def test_files_that_are_not_one_table_are_refused(shell, arguments, words):
    sheets = {"a": SHEET, "b": SHEET.drop(columns="soil"), "empty": SHEET[:0], "text": SHEET.astype({"plot": str})}
    for name, sheet in sheets.items():
        sheet.to_parquet(f"{name}.parquet", index=False)
    Path("cut.parquet").write_bytes(Path("a.parquet").read_bytes()[:999])
    Path("c.csv").touch(), Path("year=2024").mkdir()
    assert shell("train", "--target", "label", "--output", "model.gpf", *arguments) == 1 and words in shell.error


def test_parquet_has_many_types_for_the_same_values(shell):
    plain = pa.Table.from_pandas(SHEET[["soil", "code", "plot", "label"]]).replace_schema_metadata()
    plain = plain.append_column("wait", pa.array(np.arange(600) % 7, pa.duration("s")))
    odd = {"soil": plain["soil"].dictionary_encode(), "code": plain["code"].cast(pa.string_view())}
    odd |= {"plot": plain["plot"].cast(pa.uint8()), "label": plain["label"], "wait": plain["wait"]}
    odd |= {"id": pa.array([bytes(16)] * 600, pa.uuid()), "list": pa.array([[1]] * 600)}
    pq.write_table(plain, "plain.parquet"), pq.write_table(pa.table(odd), "odd.parquet")
    assert outcome(shell, "odd.parquet", "--drop", "id", "list") == outcome(shell, "plain.parquet")
    assert re.search("wait +duration", shell.out)
    assert shell.train(None, name="odd.parquet") == 1 and "--drop 'id'" in shell.error


@pytest.mark.parametrize("twin", ["size", " size"])
def test_a_name_that_repeats_gets_a_suffix(shell, twin):
    pq.write_table(pa.table([np.zeros(600), LABELS, AMOUNTS], ["size", "label", twin]), "data.parquet")
    assert shell.train(None, name="data.parquet") == 0 and "Importance: 1.000  size_1" in shell.out


@pytest.mark.parametrize("name", [None, "__null_dask_index__"], ids=["pandas", "dask"])
def test_an_unnamed_index_is_no_feature(shell, name):
    SHEET.to_parquet("data.parquet", index=False)
    Path("folder").mkdir()
    SHEET[:300].to_parquet("folder/1.parquet", index=False)
    SHEET[300:].rename_axis(name).to_parquet("folder/2.parquet", index=True)
    SHEET.rename_axis(name).to_parquet("indexed.parquet", index=True)
    assert outcome(shell, "indexed.parquet") == outcome(shell, "folder") == outcome(shell, "data.parquet")
