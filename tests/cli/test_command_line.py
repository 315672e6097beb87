"""The `gpuforest` command."""

import csv
import gzip
import io
import re
import runpy
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuforest
from gpuforest.cli import main


def check_report(report, device):
    assert re.search(rf"^Device: +{device}, because \w+", report, re.MULTILINE)
    assert re.search(r"^Fit: +500 trees in \d+\.\d+ s$", report, re.MULTILINE)
    assert float(re.search(r"^Accuracy: +(\S+) on 360 held-out rows$", report, re.MULTILINE)[1]) > 0.96


@pytest.mark.heavy
def test_the_demo_prints_the_device_the_time_and_the_accuracy(device, capsys):
    assert main(["demo", "--device", device]) == 0
    check_report(capsys.readouterr().out, "cpu" if device == "cpu" else r"cuda:\d+")


def test_the_package_runs_as_a_module_and_chooses_its_own_device(monkeypatch, capsys):
    monkeypatch.setattr(gpuforest.runtime.devices.Work, "on_cpu", lambda *_: 0)
    monkeypatch.setattr(sys, "argv", ["gpuforest", "demo"])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_module("gpuforest", run_name="__main__")
    check_report(capsys.readouterr().out, "cpu")


@pytest.mark.parametrize(("name", "cause"), [("tpu", "'auto', 'cpu', 'cuda' or 'cuda:N'"), ("cuda:99", "no GPU can")])
def test_a_device_that_cannot_be_used_gets_a_message_and_no_traceback(name, cause, capsys):
    assert main(["demo", "--device", name]) == 1
    error = capsys.readouterr().err
    assert error.startswith("gpuforest: ") and cause in error


def test_version(capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out.strip() == gpuforest.__version__


@pytest.mark.parametrize("arguments", [[], ["plant"]])
def test_a_missing_or_unknown_command_shows_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(arguments)
    assert re.search(r"(?s)usage: gpuforest .*demo", capsys.readouterr().err)


def plants(labels=("no", "yes")):
    """The label is the second if the soil is clay or the height is over 5."""
    rows = [["height", "soil", "sown", "label"]]
    for row in range(120):
        height, soil = row * 7 % 10 + 0.5, ["clay", "sand", "tourbé"][row % 3]
        sown = date(2024, 1, 13) + timedelta(row % 11)
        rows.append([str(height), soil, str(sown), labels[soil == "clay" or height > 5]])
    return rows


def as_text(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


CLEAN = as_text(plants())
LABELS = ["prediction", *(row[-1] for row in plants()[1:])]
COMMAS = as_text(plants(), ";").replace(".", ",")
DAY_FIRST = re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN)


class Shell:
    """Runs the command in a folder of its own, and keeps what it printed."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        status = main(arguments)
        self.out, self.error = self.capsys.readouterr()
        return status

    def train(self, content, *options, name="data.csv"):
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        forest = "--n-estimators", "30", "--random-state", "0", "--max-features", "None", "--device", "cpu"
        return self("train", name, "--target", "label", "--output", "model.gpf", *forest, *options)

    def use(self, command, content, *options):
        Path("new.csv").write_bytes(content.encode())
        return self(command, "model.gpf", "new.csv", "--device", "cpu", *options)

    def predict(self, content, *options):
        assert self.use("predict", content, *options) == 0, self.error
        return self.out.splitlines()


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


def test_train_says_what_it_understood(shell):
    assert shell.train(CLEAN + "1.5,sand,2024-01-13,\n2.5,sand,2024-01-13,NA\n?,clay,2024-01-13,yes\n") == 0
    lines = (
        "Data: +121 rows, and 2 without a label left out",
        "height +number, 1 missing",
        "soil +category of 3 levels",
        "sown +date",
        "Task: +classification of 'label', 2 classes: 'no', 'yes'",
        "Device: +cpu",
        "Out of bag: accuracy (1.0|0.9)",
        r"Importance: 0.\d+ +(height|soil)",
    )
    assert [line for line in lines if not re.search(line, shell.out)] == [] and not shell.error


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("data.tsv", as_text(plants(), "\t"), []),
        ("data.CSV.GZ", gzip.compress(CLEAN.encode()), []),
        ("data [1].csv", "\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        ("data.csv", CLEAN.replace(",", " , ").replace("é", "e\u0301"), []),
        ("data.csv", CLEAN.replace("\n", ",\n") + ",,,,\n", []),
        ("data.csv", COMMAS, ["--decimal", ","]),
        ("data.csv", DAY_FIRST, ["--date-format", "%d/%m/%Y"]),
        ("data.csv", CLEAN.encode("latin-1"), ["--encoding", "latin-1"]),
        ("data.csv", CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        ("data.csv", "Plants\n\n" + CLEAN, ["--skip-rows", "2"]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_other_forms_of_a_file_give_the_same_model(shell, name, content, options):
    shell.train(CLEAN, "--max-depth", "1", "--max-features", "1")
    expected = shell.predict(CLEAN, "--proba")
    assert shell.train(content, "--max-depth", "1", "--max-features", "1", *options, name=name) == 0, shell.error
    assert shell.predict(CLEAN, "--proba") == expected


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (CLEAN.replace("7.5", "tall", 1), [], "'height' has 'tall' in row 2.*--missing 'tall'.*--categorical"),
        (CLEAN.replace("7.5", "unknown").replace("4.5", "unknown"), [], "'unknown' in row 2"),
        (CLEAN.replace("7.5", "inf", 1), [], "'inf' in row 2"),
        (CLEAN, ["--decimal", ","], r"'0.5' in row 1.*--decimal \."),
        (CLEAN.encode("latin-1"), [], "--encoding"),
        (CLEAN + "1.5,sand\n", [], "Row 121, '1.5,sand', has not as many fields"),
        (CLEAN.replace("label", "kind"), [], "no column 'label'. It has 'height'"),
        (CLEAN, ["--drop", "age"], "no column 'age'"),
        (CLEAN, ["--drop", "height", "soil", "sown"], "No column is left"),
        (CLEAN, ["--task", "regression"], "'yes' in row 1, not a number"),
        (CLEAN, ["--max-depth", "deep"], "'max_depth'.*'deep'"),
        (as_text(plants(("0.5", "1"))), ["--voting", "hard"], "--voting does not apply to regression"),
        (as_text(plants(("", ""))), [], "No row has a label"),
        (CLEAN, ["--output", "data.csv"], "overwrite the input"),
        (CLEAN, ["--output", "absent/model.gpf"], "Cannot write"),
        ("", [], "no rows"),
        (None, [], "no file data.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_a_doubtful_file_gets_a_short_message_and_leaves_no_model(shell, content, options, words):
    assert shell.train(content, *options) == 1
    assert re.search(words, shell.error) and len(shell.error.splitlines()) <= 2
    assert {path.name for path in Path().iterdir()} <= {"data.csv"}


@pytest.mark.parametrize("labels", [("no", "yes"), ("007", "7"), ("0.0", "1.0"), ("-1", "+1"), ("FALSE", "TRUE")])
def test_labels_are_written_as_they_were_spelled(shell, labels):
    shell.train(as_text(plants(labels)))
    assert shell.predict(CLEAN)[1:] == [row[-1] for row in plants(labels)[1:]]


def test_formulas_stay_text(shell):
    shell.train(as_text(plants(("=1+1", "-A1"))))
    assert set(shell.predict(CLEAN)[1:]) == {"'=1+1", "'-A1"}


def test_predict_matches_columns_by_name_and_keeps_their_kinds(shell):
    shell.train(CLEAN.replace("clay", "01").replace("sand", "1"), "--categorical", "soil")
    new = "note,SOWN,soil,height\na,2024-01-13,01,1\nb,2024-01-13,1,1\nc,2024-01-13,2,9\n"
    assert shell.predict(new) == ["prediction", "yes", "no", "yes"]
    assert "'soil' has values that training never saw in 1 of 3 rows" in shell.error
    assert shell.use("predict", new.replace(",9", ",tall")) == 1 and "'tall' in row 3" in shell.error
    assert shell.use("predict", new.replace("soil", "ground")) == 1 and "no column 'soil'" in shell.error


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_the_output_has_the_format_of_its_name(shell, name):
    shell.train(CLEAN)
    assert shell.predict(CLEAN, "--proba", "--output", name) == []
    written = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    assert list(written) == ["prediction", "probability_no", "probability_yes"]
    assert written["prediction"].tolist() == LABELS[1:] and np.allclose(written.iloc[:, 1:].sum(axis=1), 1)


def test_a_model_from_parquet_reads_text_as_its_own_types(shell):
    frame = pd.read_csv(io.StringIO(CLEAN), parse_dates=["sown"])
    frame = frame.assign(soil=frame["soil"].factorize()[0], tall=frame["height"] > 5, label=frame["label"] == "yes")
    frame.to_parquet("data.parquet")
    assert shell.train(None, "--categorical", "soil", name="data.parquet") == 0, shell.error
    assert shell.predict(frame.to_csv())[1:] == frame["label"].astype(str).tolist() and not shell.error
    assert shell.use("evaluate", frame.to_csv(index=False)) == 0 and re.search("Accuracy: +1.0000", shell.out)


def test_evaluate_matches_labels_by_value_and_counts_the_unknown_as_wrong(shell):
    shell.train(as_text(plants(("0", "1"))))
    assert shell.use("evaluate", as_text(plants(("0.0", "1.0")))) == 0
    assert re.search("Accuracy: +1.0000", shell.out) and re.search("AUC: +1.0000", shell.out)
    assert shell.use("evaluate", as_text(plants(("2", "1")))) == 0
    assert re.search("Accuracy: +0.6667", shell.out) and "40 of 120 rows" in shell.error
    assert shell.use("evaluate", CLEAN) == 1 and "none of its own" in shell.error


def test_evaluate_finds_the_target(shell):
    with_ids = as_text([[number or "id", *row] for number, row in enumerate(plants())])
    shell.train(with_ids, "--drop", "id")
    assert shell.use("evaluate", with_ids) == 0 and re.search("Target: +label", shell.out)

    frame = pd.read_csv(io.StringIO(CLEAN))
    gpuforest.DecisionTreeClassifier(device="cpu").fit(frame.iloc[:, :3], frame["label"]).save("model.gpf")
    assert shell.use("evaluate", CLEAN) == 0 and re.search("Accuracy: +1.0000", shell.out)
    assert shell.use("evaluate", with_ids) == 1 and "--target" in shell.error


def test_levels_and_labels_of_a_model_from_python_are_found_as_it_spells_them(shell):
    X = pd.DataFrame({"country": ["NA", " US", None]})
    gpuforest.DecisionTreeClassifier(device="cpu").fit(X, ["NA", " b", "c"]).save("model.gpf")
    new = "country,label\nNA,NA\nUS,b\n,c\n"
    assert shell.predict(new)[1:] == ["NA", " b", "c"] and not shell.error
    assert shell.use("evaluate", new) == 0 and re.search("3 rows\n.*\nAccuracy: +1.0000", shell.out)


def test_the_words_for_a_missing_value_can_be_changed(shell):
    content = as_text(plants(("NA", "EU"))).replace("7.5", "-", 1)
    assert shell.train(content, "--missing", "-", "--no-default-missing") == 0
    assert "'EU', 'NA'" in shell.out and "number, 1 missing" in shell.out


def test_regression(shell):
    amounts = as_text(plants(("0.5", "2.5")))
    assert shell.train(amounts) == 0 and "regression of 'label', from 0.5 to 2.5" in shell.out
    assert shell.use("evaluate", amounts) == 0 and re.search("R2: +1.0000", shell.out)
    assert shell.use("predict", amounts, "--proba") == 1 and "needs a classifier" in shell.error


def test_an_interrupt_leaves_the_earlier_output_whole(shell, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    shell.train(CLEAN)
    shell.predict(CLEAN, "--output", "out.csv")
    before = sorted(Path().iterdir())
    monkeypatch.setattr("gpuforest.cli.writing._cells", interrupt)
    assert shell.use("predict", CLEAN, "--output", "out.csv") == 130 and shell.error == "gpuforest: interrupted\n"
    assert sorted(Path().iterdir()) == before and Path("out.csv").read_text().splitlines() == LABELS


def test_without_duckdb_the_library_imports_and_the_command_says_what_to_install():
    script = "import sys; sys.modules['duckdb'] = None; from gpuforest.cli import main; sys.exit(main())"
    process = subprocess.run([sys.executable, "-c", script, "predict", "a", "b"], capture_output=True, text=True)
    assert process.returncode == 1 and process.stderr.startswith("gpuforest: Reading files needs duckdb")


@pytest.mark.parametrize(
    ("screen", "verbose", "is_long", "has_bar"),
    [
        ("terminal", 0, True, True),
        ("terminal", 0, False, False),
        ("notebook", 1, False, True),
        ("notebook", 0, True, False),
        ("pipe", 1, True, False),
    ],
)
def test_where_a_bar_is_drawn(monkeypatch, screen, verbose, is_long, has_bar):
    traits = {"isatty": lambda _: screen == "terminal", "__module__": "ipykernel" if screen == "notebook" else "io"}
    monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), traits)())
    monkeypatch.setattr("gpuforest.runtime.progress.QUIET_SECONDS", 0 if is_long else 3600)
    gpuforest.RandomForestClassifier(5, verbose=verbose, device="cpu").fit([[0], [1]], [0, 1])
    assert bool(re.search(r"\r.* of 5 trees, \S+ left", sys.stderr.getvalue())) == has_bar


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_an_id3_model_is_refused(shell, command):
    gpuforest.ID3Classifier().fit(pd.DataFrame({"height": [1, 2, 3]}), [0, 1, 1]).save("model.gpf")
    assert shell.use(command, "height,label\n1,0\n3,1\n") == 1
    assert "no table for an ID3 model" in shell.error and not shell.out
