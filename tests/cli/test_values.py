"""Numbers, dates, booleans, levels and labels, as people spell them."""

import io
from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest

import gpuforest
from gpuforest.cli.features import FeatureReader
from gpuforest.cli.options import build_parser
from gpuforest.cli.predict import open_for
from tests.cli.test_command_line import as_text

DAYS = [date(2024, 1, 31), date(2023, 5, 2), date(2023, 12, 13)]
MONTHS = [day.replace(day=1) for day in DAYS]
MOMENTS = [datetime(2024, 1, 31, 0, 5), datetime(2023, 5, 2, 12, 30), datetime(2023, 12, 13, 21, 45)]
TIMES = [moment.time() for moment in MOMENTS]


def table(cells, separator=",", other=None):
    rows = zip(cells, other or ["a"] * len(cells), strict=True)
    return as_text([["x", "other", "y"], *([cell, beside, "yes"] for cell, beside in rows)], separator)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,5|-0,25|3", [1.5, -0.25, 3]),
        ("1,250|12,000.5", [1250, 12000.5]),
        ("1.250|12.000,5", [1250, 12000.5]),
        ("1,250|1,000,000", [1250, 1e6]),
        ("1,250|0,125", [1.25, 0.125]),
        ("1.250|4.857", [1.25, 4.857]),
        ("12,34,56,789.5|1,000", [123456789.5, 1000]),
        ("1 250,5|1\u202f000|2\xa0000", [1250.5, 1000, 2000]),
        ("1'250.5|1\u2019000", [1250.5, 1000]),
        ("\u22121.5|(2.5)|3.5-|+4|1.5E+3|.5", [-1.5, -2.5, -3.5, 4, 1500, 0.5]),
        ("$1,200.50|-$5|($3.00)|$-1|0", [1200.5, -5, -3, -1, 0]),
        ("1.234,50 €|EUR 3|€ 4", [1234.5, 3, 4]),
        ("12 kg|1.5kg|3 kg", [12, 1.5, 3]),
        ("\uff11\uff0e\uff15|2", [1.5, 2]),
        ("ham|ham.|ham", ["ham"] * 3),
        ("45%|4.5 %", [45, 4.5]),
        ("-3 °C|4 °C", [-3, 4]),
        ("1 year|2 years", [1, 2]),
        ("1.5|None|.|NAN|\\N|2", [1.5, None, None, None, None, 2]),
        ("TRUE|false|True", [True, False, True]),
        ("Clay|clay|CLAY|clay|No|no", ["clay", "clay", "clay", "clay", "No", "No"]),
        ("Straße|STRASSE|McDonald|MCDONALD", ["Straße", "Straße", "McDonald", "McDonald"]),
        ("Bob's  café|Bob\u2019s café", ["Bob's  café"] * 2),
        ("3. März 2024|15. Okt. 2023|1 de enero de 2022", [date(2024, 3, 3), date(2023, 10, 15), date(2022, 1, 1)]),
        ("March 1st, 2024|2nd Aug 2023|2024-02-03", [date(2024, 3, 1), date(2023, 8, 2), date(2024, 2, 3)]),
        ("01.02.2024|03.04.2024", [date(2024, 2, 1), date(2024, 4, 3)]),
        ("2024Q2|Q4 2023|2024-W02", [date(2024, 4, 1), date(2023, 10, 1), date(2024, 1, 8)]),
        ("2024-01-31T09:30:00Z|2024-01-31 10:30+01:00|31/1/2024 6:00 am -0330", [datetime(2024, 1, 31, 9, 30)] * 3),
        ("9 pm|9.30 a.m.|14h30|0:00:01.5", [time(21), time(9, 30), time(14, 30), time(0, 0, 1, 500000)]),
    ],
)
def test_cells(read, cells, expected):
    assert read(table(cells.split("|")))["x"] == expected


@pytest.mark.parametrize(
    "cells",
    [
        "a|A|b",
        "Co|CO",
        "AaBb|AABb|aabb",
        "1st|2nd|3rd",
        "12A|14A",
        "A1|A2",
        "<50k|>50k",
        "< 1 year|2 years|3 years|10+ years",
        "Q1|Q2",
        "may|jun",
        "None|Some",
        "4WD|2 doors",
    ],
)
def test_codes_stay_as_they_are(read, cells):
    assert read(table(cells.split("|")))["x"] == cells.split("|")


@pytest.mark.parametrize(
    ("values", "forms"),
    [
        (DAYS, "%d/%m/%Y|%m/%d/%Y|%-m/%-d/%y|%d.%m.%y|%d-%m-%Y|%Y/%m/%d|%Y.%m.%d|%Y年%m月%d日|%Y-%m-%d 00:00:00"),
        (DAYS, "%d %b %Y|%d-%b-%y|%d%b%Y|%b %d, %Y|%A, %B %d, %Y|%a %d %B %Y|%Y-%b-%d|%d. %m. %Y"),
        (MONTHS, "%Y-%m|%b-%y|%B %Y|%m/%Y|%YM%m"),
        (MOMENTS, "%m/%d/%Y %I:%M %p|%-m/%-d/%y %-I:%M:%S%p|%d.%m.%Y %H.%M|%d.%m.%Y, %H:%M Uhr|%d%b%Y:%H:%M:%S"),
        (MOMENTS, "%a %b %d %H:%M:%S %Y|%a, %d %b %Y %H:%M:%S GMT|%Y%m%dT%H%M%S|%Y-%m-%d %H:%M:%S.%f"),
        (TIMES, "%H:%M|%I:%M %p|%I:%M:%S %p|%H.%M|%H.%M.%S"),
    ],
)
def test_dates_and_times(read, values, forms):
    for form in forms.split("|"):
        cells = [value.strftime(form.replace("%-", "~%")).replace("~0", "").replace("~", "") for value in values]
        assert read(table(cells))["x"] == values, form


@pytest.mark.parametrize(
    ("cells", "separator", "words", "options", "expected"),
    [
        ("1,250|980", ",", "'1,250'.*`--decimal ,` or `--thousands ,`", ["--thousands", ","], [1250, 980]),
        ("1,250|980", ";", "'1,250'", ["--decimal", ","], [1.25, 980]),
        ("1.250|2.500", ";", r"`--decimal \.` or `--thousands \.`", ["--thousands", "."], [1250, 2500]),
        ("1.250 €", "\t", "'1.250'", ["--thousands", "."], [1250]),
        ("1.250|980", ",", "'1.250'", ["--decimal", "."], [1.25, 980]),
        ("01/02/2024", ",", "%d/%m/%Y` or `.*%m/%d/%Y", ["--date-format", "%m/%d/%Y"], [date(2024, 1, 2)]),
        ("1/2/24 9:30", ",", "'1/2/24'", ["--date-format", "%d/%m/%y"], [datetime(2024, 2, 1, 9, 30)]),
        ("24-01-31|24-05-02", ",", "%y-%m-%d", ["--date-format", "%y-%m-%d"], [DAYS[0], date(2024, 5, 2)]),
    ],
)
def test_what_is_ambiguous_needs_the_flag_that_is_named(read, cells, separator, words, options, expected):
    content = table(cells.split("|"), separator)
    with pytest.raises(ValueError, match=f"Column 'x'.*{words}"):
        read(content)
    assert read(content, *options)["x"] == expected


@pytest.mark.parametrize(
    ("cell", "other", "expected"),
    [
        ("1.250", "0,5", 1250),
        ("1.250", "0.5", 1.25),
        ("1,250", "0.5", 1250),
        ("01/02/2024", "31/01/2024", date(2024, 2, 1)),
        ("01/02/2024", "01/31/2024", date(2024, 1, 2)),
    ],
)
def test_another_column_settles_it_even_if_it_is_dropped(read, cell, other, expected):
    assert read(table([cell], ";", [other]), "--drop", "other")["x"] == [expected]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1.5", "2.5", "3,5"], "'3,5' in row 3, among numbers whose decimal mark is '.'"),
        ([*(f"{amount} kg" for amount in range(30)), "500 g"], "'500 g' in row 31, among amounts in 'kg'"),
        (["1", "2", "<5"], "'<5' in row 3"),
        (["1", "2", "1e999"], "'1e999' in row 3"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "'01/31/2024' in row 3"),
        (["2024-01-31", "2024-02-30"], "'2024-02-30' in row 2"),
        (["9:30", "25:00"], "'25:00' in row 2"),
    ],
)
def test_a_cell_that_is_unlike_its_column_is_named(read, cells, words):
    with pytest.raises(ValueError, match=words):
        read(table(cells))


@pytest.fixture
def read_later(shell):
    """A column as `predict` reads it, after training on other cells."""

    def train_and_read(trained, later, *options, separators=",,"):
        assert shell.train(table(trained.split("|") * 5, separators[0]), "--target", "y", *options) == 0, shell.error
        with open("new.csv", "w", encoding="utf-8") as file:
            file.write(table(later.split("|"), separators[1]))
        model = gpuforest.load("model.gpf")
        source = open_for(model, build_parser().parse_args(["predict", "model.gpf", "new.csv"]))
        return FeatureReader(source, model).read(source.pieces[0])["x"].to_pylist()

    return train_and_read


@pytest.mark.parametrize(
    ("trained", "later", "options", "separators", "expected"),
    [
        ("1.000|90.000|5", "1.250", ["--thousands", "."], ";;", [1250]),
        ("1.000|90.000|5", "1.250", ["--thousands", "."], ",,", [1250]),
        ("1000|90000", "1.250", [], ",;", [1250]),
        ("0|90000", "1,250", [], ",,", [1250]),
        ("0.5|3.5", "1,250", [], ",;", [1.25]),
        ("0,5|9000,5", "1.250", [], ";;", [1250]),
        ("0,5|9000,5", "1.250", [], ";,", [1.25]),
        ("0,5|9000,5", "12.5", [], ";;", [12.5]),
        ("0.25|0.75", "50%", [], ",,", [0.5]),
        ("25|75", "50%", [], ",,", [50]),
        ("25%|75%", "|".join(["0.5"] * 10), [], ",,", [50] * 10),
        ("25 €|75 €", "50|60 EUR", [], ",,", [50, 60]),
        ("5|-999", "-999|6", ["--missing=-999"], ",,", [None, 6]),
        ("31/01/2024", "01/02/2024", [], ",,", [date(2024, 2, 1)]),
        ("01/31/2024", "01/02/2024", [], ",,", [date(2024, 1, 2)]),
        ("01/31/2024", "13/02/2024", [], ",,", [date(2024, 2, 13)]),
        ("24/01/02", "24/03/04", ["--date-format", "%y/%m/%d"], ",,", [date(2024, 3, 4)]),
        ("2024-01-31", "45383", [], ",,", [date(2024, 4, 1)]),
        ("2024-01-31", "20240301", [], ",,", [date(2024, 3, 1)]),
        ("09:30|14:00", "14.30", [], ",,", [time(14, 30)]),
        ("True|False", "1.0|no|WAHR", [], ",,", [True, False, True]),
        ("1|2", "2.0|1,0|3|other", ["--categorical", "x"], ",,", [2, 1, None, None]),
        ("1|2|x", "2.0|02", ["--categorical", "x"], ",,", ["2", None]),
        ("Clay|a", "CLAY|A", [], ",,", ["Clay", None]),
        ("1.5|2.5", "|NA", [], ",,", [None, None]),
        ("2024-01-31", "|NA", [], ",,", [None, None]),
        ("09:30", "|NA", [], ",,", [None, None]),
    ],
)
def test_the_model_settles_what_the_file_cannot(read_later, trained, later, options, separators, expected):
    assert read_later(trained, later, *options, separators=separators) == expected


@pytest.mark.parametrize(
    ("trained", "later", "words"),
    [
        ("0.5|9000.5", "1,250", "--thousands"),
        ("2024-01-31", "01/02/2024", "--date-format"),
        ("5 kg|6 kg", "5 lb", "is in 'lb', and was in 'kg'"),
        ("25%|75%", "0.5", "percentage or a fraction"),
    ],
)
def test_what_the_model_cannot_settle_is_refused(read_later, trained, later, words):
    with pytest.raises(ValueError, match=words):
        read_later(trained, later, separators=",;")


def labelled(labels):
    return as_text([["x", "label"], *([place % len(labels), label] for place, label in enumerate(labels * 12))])


@pytest.mark.parametrize(
    ("labels", "classes", "written"),
    [
        (["10", "2"], [2, 10], ["10", "2"]),
        (["1.0", "0.0", "1", "1.0"], [0, 1], ["1.0", "0.0", "1.0", "1.0"]),
        (["1.000e+00", "0.000e+00"], [0, 1], ["1.000e+00", "0.000e+00"]),
        (["TRUE", "FALSE"], [False, True], ["TRUE", "FALSE"]),
        (["yes", "No", "Yes", "yes"], ["No", "yes"], ["yes", "No", "yes", "yes"]),
        (["007", "7"], ["007", "7"], ["007", "7"]),
    ],
)
def test_labels_are_values_in_python_and_keep_their_spelling_in_files(shell, labels, classes, written):
    assert shell.train(labelled(labels)) == 0
    assert repr(gpuforest.load("model.gpf").classes_.tolist()) == repr(classes)
    assert shell.predict(labelled(labels))[1 : len(labels) + 1] == written
    assert shell.use("evaluate", labelled(labels)) == 0 and "Accuracy:   1.0000" in shell.out


def test_a_model_scores_the_frame_that_pandas_reads_from_its_file(shell):
    content = labelled(["0", "1", "1"])
    shell.train(content, "--categorical", "x")
    frame = pd.read_csv(io.StringIO(content))
    assert gpuforest.load("model.gpf").score(frame[["x"]], frame["label"]) == 1


@pytest.mark.parametrize("key", ["1", "'1'"])
def test_a_class_weight_names_a_number_either_way(shell, key):
    assert shell.train(labelled(["0", "1"]), "--class-weight", f"{{{key}: 5}}") == 0
    assert gpuforest.load("model.gpf").class_weight == {1: 5}


def test_amounts_never_become_a_class_each(shell):
    assert (
        shell.train(labelled(["5 EUR", "10 EUR"])) == 0 and "regression of 'label', from 5 to 10, in EUR" in shell.out
    )
    assert shell.train(as_text([["x", "label"], *([row, row * 70] for row in range(15))])) == 0
    assert "regression" in shell.out
    content = as_text([["x", "label"], *([row, f"about {row}"] for row in range(30))])
    assert shell.train(content) == 1 and "30 different labels in 30 rows" in shell.error
    assert shell.train(content, "--task", "classification") == 0


def test_text_that_parquet_stores_is_text(read):
    columns = {"region": ["NA", "EU", "null"], "zip": ["01234", "99999", "12345"], "y": ["1", "2", "1"]}
    pd.DataFrame(columns | {"size": ["1.5", "NA", "2.5"]}).to_parquet("data.parquet")
    assert read(None, name="data.parquet") == columns | {"size": [1.5, None, 2.5]}


def test_a_model_without_notes_on_its_file_still_reads_one(shell):
    X = pd.DataFrame({"flag": ["True", "False"] * 9, "code": ["1", "2", "2"] * 6, "size": np.arange(18) / 2})
    gpuforest.DecisionTreeClassifier(device="cpu").fit(X, ["1", "0"] * 9).save("model.gpf")
    content = "flag;code;size;label\nTRUE;1,0;2,5;1,0\nFALSE;2,0;3;0,0\n"
    assert shell.predict(content)[1:] == ["1", "0"] and not shell.error
    assert shell.use("evaluate", content) == 0 and "Accuracy:   1.0000" in shell.out


def test_numbers_among_many_words_are_levels_with_a_warning_but_no_classes(shell):
    cells = [*range(30), "low", "high", "none given", "refused", "lost"] * 5
    content = as_text([["x", "label"], *([cell, place % 2] for place, cell in enumerate(cells))])
    assert shell.train(content) == 0 and "read as a category for values such as 'low'" in shell.error
    assert (
        shell.train(content, "--target", "x") == 1 and "35 different labels in 175 rows, such as 'low'" in shell.error
    )
