"""A table gives the same values however its file is laid out or packed."""

import bz2
import gzip
import io
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from gpuforest.cli.grids import delimited

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "town": RANDOM.choice(["Malmö", "New York", "Umeå"], 40),
        "day": (pd.Timestamp("2023-05-01") + pd.to_timedelta(RANDOM.integers(400, size=40), unit="D")).date,
        "net income": RANDOM.integers(100_000, 9_000_000, 40) / 100,
        "member": RANDOM.random(40) < 0.5,
        "y": RANDOM.integers(-999, 9999, 40) / 100,
    }
)
VALUES = TABLE.to_dict("list")
CLEAN = TABLE.to_csv(index=False)
HEADER, ROWS = CLEAN.split("\n", 1)
SUMS = f"Summa,,{TABLE['net income'].sum():.2f},,{TABLE['y'].sum():.2f}\n"
MEANS = f"平均,,{TABLE['net income'].mean():.1f},,{TABLE['y'].mean():.1f}\n"


def german(table):
    def amount(value):
        return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))

    days = [f"{day:%d.%m.%Y}" for day in table["day"]]
    incomes = [f"{amount(value)} €" for value in table["net income"]]
    members = table["member"].map({True: "WAHR", False: "FALSCH"})
    text = table.assign(day=days, member=members, **{"net income": incomes}).to_csv(sep=";", decimal=",")
    total = f";Gesamt;;{amount(table['net income'].sum())} €;;{amount(table['y'].sum())}\n"
    return f"Kunden, Frühling;;;;;\nStand:;12.06.2025;;;;\n;;;;;\n{text};;;;;\n{total}Quelle: Vertrieb;;;;;\n"


FORMS = {
    "index": TABLE.to_csv(),
    "index of names": TABLE.set_axis([f"r{row}" for row in range(40)]).to_csv(quoting=2),
    "index saved twice": pd.read_csv(io.StringIO(TABLE.to_csv())).to_csv(),
    "R's header": TABLE.to_csv(sep="\t", index_label=False),
    "R's write.table": TABLE.to_csv(sep=" ", index_label=False, quoting=2),
    "R's header and decimal commas": TABLE.to_csv(sep=";", decimal=",", index_label=False),
    "title": "Customers, spring\n\n" + CLEAN,
    "title that is the target": "y\n" + CLEAN,
    "title wider than the table": "a, b, c, d, e, f, g\n" + CLEAN,
    "title above R's header": "Customers\n" + TABLE.to_csv(index_label=False),
    "padded titles": "Target:,y,,,\nExported,2025-06-12,,,\n,,,,\n" + CLEAN,
    "many notes": "# one, two\n" * 70 + CLEAN,
    "sep line": "sep=^\n" + TABLE.to_csv(index=False, sep="^"),
    "names of groups": "Who,,What,,\n" + CLEAN,
    "units": f"{HEADER}\n,,EUR,,kg\n{ROWS}",
    "line ends": CLEAN.replace("\n", "\r\n", 10).replace("0\n", "0\r"),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n \t \n,,,,\n\n", 3) + "\n\n",
    "comment inside": CLEAN.replace("\n", "\n# checked, twice\n", 2),
    "two files joined": TABLE[:20].to_csv(index=False) + TABLE[20:].to_csv(index=False),
    "separator after each row": f"{HEADER}\n" + ROWS.replace("\n", ",\n"),
    "separator after the header": f"{HEADER},\n{ROWS}",
    "empty first column": re.sub("(?m)^(?=.)", ",", CLEAN),
    "blank before quotes": TABLE.to_csv(index=False, quoting=1).replace(",", ", "),
    "sums": CLEAN + SUMS,
    "sums above a word": CLEAN + SUMS + "Confidential,,,,\n",
    "aligned, with dates first": TABLE.astype({"day": "datetime64[s]"}).iloc[:, [1, 0, 2, 3, 4]].to_string(),
    "means": CLEAN + MEANS,
    "sums and means": CLEAN + SUMS + MEANS,
    "sum without a name": CLEAN + f",,,,{TABLE['y'].sum():.2f}\n",
    "sums and a count": CLEAN + SUMS.replace(",,", ",40,", 1),
    "footnotes": CLEAN + "\nSource: sales, and our own count\n(40 rows)\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "Markdown": re.sub("(?m)^(.+)$", r"| \1 |", f"{HEADER}\n---,---,---,---,---\n{ROWS}").replace(",", " | "),
    "aligned": TABLE.to_string(index=False),
    "aligned, with an index": TABLE.to_string(),
    "aligned, with a title": "Customers of the year, by town and by day\n\n" + TABLE.to_string(index=False),
    "aligned left": "".join("".join(f"{cell:14}" for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "German export": german(TABLE),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_values(read, form):
    assert read(FORMS[form]) == VALUES


@pytest.mark.parametrize("form", ["index", "R's header", "sums", "aligned", "German export"])
def test_predict_reads_a_form_as_train_does(shell, form):
    shell.train(CLEAN, "--target", "y")
    expected = shell.predict(CLEAN)
    assert shell.predict(FORMS[form]) == expected and len(expected) == 41


def test_train_says_what_it_decided_and_left_out(shell):
    assert shell.train(german(TABLE), "--target", "y") == 0
    lines = "2 lines above the table, from 'Kunden, Frühling'", "sums or means 'Gesamt", "1 line below", "an index"
    lines += "net income +number, in €, decimal comma", "day +date, day first", "member +boolean"
    assert [line for line in lines if not re.search(line, shell.out)] == []


@pytest.mark.parametrize(
    ("content", "target", "expected"),
    [
        ("x;y\n1,5;2,5\n3,5;4,5\n", "y", {"x": [1.5, 3.5], "y": [2.5, 4.5]}),
        ("1,5;2,5\n3,5;4,5\n", "column1", {"column0": [1.5, 3.5], "y": [2.5, 4.5]}),
        ("Plants\na,b\nc,d\ne,f\n", "column1", {"column0": ["a", "c", "e"], "y": ["b", "d", "f"]}),
        (" 1  2.5\n10\t4.5\n", "column1", {"column0": [1, 10], "y": [2.5, 4.5]}),
        ('1.5   8\t"a b"\n2.5   4\t"c"\n', "column1", {"column0": [1.5, 2.5], "column2": ["a b", "c"], "y": [8, 4]}),
        ("1\t2.5\n3\t\t4.5\n", "column1", {"column0": [1, 3], "y": [2.5, 4.5]}),
        ("x   y\n--- -\n1   2\n20  3\n", "y", {"x": [1, 20], "y": [2, 3]}),
        (",a\n1,2\n0,3\n", "column0", {"a": [2, 3], "y": [1, 0]}),
        ("# y,x\n1,5\n2,6\n", "y", {"x": [5, 6], "y": [1, 2]}),
        ("# y x\n1 5\n2 6\n", "y", {"x": [5, 6], "y": [1, 2]}),
        ("0,1\n0,1\n1,0\n", "1", {"0": [0, 1], "y": [1, 0]}),
        ("0,1\n5,2.5\n6,3.5\n", "1", {"0": [5, 6], "y": [2.5, 3.5]}),
        ("x,y\nn,y\ny,n\n", "y", {"x": ["n", "y"], "y": ["y", "n"]}),
        ("tags,y\na;b,1\nc;d,2\n", "y", {"tags": ["a;b", "c;d"], "y": [1, 2]}),
        ("#,y\n1,1\n2,2\n", "y", {"#": [1, 2], "y": [1, 2]}),
        ("x,y\n#a,1\n#b,2\n", "y", {"x": ["#a", "#b"], "y": [1, 2]}),
        ('x,y\n"a\n\nb",1\n5" nail,2\n"c ""d""",3\n', "y", {"x": ["a\n\nb", '5" nail', 'c "d"'], "y": [1, 2, 3]}),
        ('x,y\n"a \\"b\\", c",1\nd,2\n', "y", {"x": ['a "b", c', "d"], "y": [1, 2]}),
        ("x,y\n1,1\n2,2\n3,3\n6,6\n", "y", {"x": [1, 2, 3, 6], "y": [1, 2, 3, 6]}),
        ("x   z   y\n1       5\n2   7   6\n", "y", {"x": [1, 2], "z": [None, 7], "y": [5, 6]}),
    ],
)
def test_small_tables(read, content, target, expected):
    assert read(content, target=target) == expected


@pytest.mark.parametrize(
    ("content", "expected"), [("x\n1,5\n8,5\n", "ab"), ('x\n1\n""\n8\n', "a?b"), ("Title\n\nx\n8\n\n", "b")]
)
def test_a_single_column(shell, content, expected):
    shell.train("x,label\n" + "1,a\n8,b\n" * 9)
    assert re.fullmatch(expected.replace("?", "."), "".join(shell.predict(content)[1:]))


def test_no_row_of_data_is_taken_for_a_total(read):
    """Small whole numbers often equal their mean, and a filled-in value does so exactly."""
    random = np.random.default_rng(1)
    tables = [random.integers(top, size=(n_rows, 4)) for top in (2, 5, 30) for n_rows in (4, 6, 30) for _ in range(4)]
    tables.append(np.r_[random.random((30, 60)) < 0.03, np.zeros((1, 60))])
    tables.append(filled := random.random((30, 3)))
    filled[-1, 1] = filled[:-1, 1].mean()
    for table in tables:
        content = pd.DataFrame(table).add_prefix("c").to_csv(index=False)
        assert read(content, "--task", "regression", target="c0")["y"] == table[:, 0].tolist()


def test_a_total_that_does_not_add_up_is_kept_with_a_warning(shell):
    assert shell.train(CLEAN + "Total,,1.5,,2.5\n", "--target", "y") == 0
    assert "41 rows" in shell.out and "last row says 'Total'" in shell.error


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "Umeå,2024-01-01,1.5,True,2.5,9\n", "Row 41, .*: 6 for 5"),
        (CLEAN + ROWS * 12 + "Umeå,2024-01-01,1.5,True,2.5,9\n", "line 522 has more than 5 fields"),
        (CLEAN + "Umeå", "Row 41, 'Umeå', has not as many fields"),
        (CLEAN.replace("\n", "\nUmeå,1\n", 1), "Row 1, 'Umeå,1'"),
        (CLEAN.replace("Umeå", '"Umeå', 1), "quote that is not closed"),
        (HEADER.partition(",")[2] + "\n" + ROWS, "Row 1, .*: 5 for 4"),
        (HEADER, "no rows"),
        (",,\n,,\n", "no rows"),
    ],
    ids=["long", "long and late", "cut", "short", "quote", "a name short", "header", "separators"],
)
def test_lines_that_are_no_table_are_refused(read, content, words):
    with pytest.raises(ValueError, match=words):
        read(content)


def test_the_limits_of_size(read, monkeypatch):
    assert read(f"x,y\n{'a' * 3_000_000},1\n")["x"] == ["a" * 3_000_000]
    for rows in "", "a,1\n" * 500:
        with pytest.raises(ValueError, match="at most 8 MB"):
            read(f"x,y\n{rows}{'a' * 8_100_000},1\n")
    monkeypatch.setattr(delimited, "MOST_COLUMNS", 4)
    with pytest.raises(ValueError, match="it has 5 columns, and may have at most 4"):
        read(CLEAN)


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-16", "utf-16-be", "utf-32-le", "gb18030"])
def test_an_encoding_must_be_named(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(gzip.compress(CLEAN.encode(encoding)), "--encoding", encoding, name="data.csv.gz") == VALUES


def test_utf_16_without_accents_is_not_taken_for_utf_8(read):
    with pytest.raises(ValueError, match="--encoding"):
        read("x,y\n1,2\n".encode("utf-16-le"))


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("zst", lambda text: pa.compress(text, "zstd", asbytes=True))],
)
def test_a_cut_compressed_file_is_refused(read, suffix, pack):
    assert read(pack(CLEAN.encode()), name=f"data.csv.{suffix}") == VALUES
    packed = pack((CLEAN + ROWS * 300).encode())
    for length in len(packed) // 2, len(packed) - 1:
        with pytest.raises(ValueError, match="cut short"):
            read(packed[:length], name=f"data.csv.{suffix}")


def write_book(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("data.xlsx")
    return book


SHEET = [list(TABLE), *TABLE.to_numpy().tolist()]


def test_a_workbook_gives_the_sheet_with_the_table(read):
    total = [None, "Sum", None, TABLE["net income"].sum(), None, TABLE["y"].sum()]
    write_book(Notes=[["About"], ["nothing"]], Data=[[], ["Customers"], *([None, *row] for row in SHEET), total])
    assert read(None, name="data.xlsx") == VALUES


def test_two_sheets_with_the_table_need_a_choice(read):
    write_book(Old=SHEET[:9], New=SHEET)
    with pytest.raises(ValueError, match="--sheet with one of 'Old', 'New'"):
        read(None, name="data.xlsx")
    with pytest.raises(ValueError, match="no sheet 'Next'"):
        read(None, "--sheet", "Next", name="data.xlsx")
    assert read(None, "--sheet", "new", name="data.xlsx") == read(None, "--sheet", "2", name="data.xlsx") == VALUES


def test_the_cells_of_a_workbook(read):
    book = write_book(Data=[["group", "stored", "typed", "y"], ["a", 1.125, "1,5", 1], [None, 980, "1.250", 2]])
    book["Data"].merge_cells("A2:A3")
    book.save("data.xlsx")
    expected = {"group": ["a", "a"], "stored": [1.125, 980], "typed": [1.5, 1250], "y": [1, 2]}
    assert read(None, name="data.xlsx") == expected
    write_book(Data=[["x", "y"], [1, 1], [2, 1], ["#DIV/0!", 2]])
    with pytest.raises(ValueError, match="'#DIV/0!' in row 3"):
        read(None, name="data.xlsx")
    with pytest.raises(ValueError, match="no workbook"):
        read(CLEAN, name="data.xlsx")


def test_no_file_of_a_folder_is_skipped_in_silence(shell):
    Path("parts").mkdir()
    for start, name in enumerate(["a.parquet", "b.parquet.gzip", "000000_0", "c.pq"]):
        TABLE[start::4].to_parquet(f"parts/{name}", index=False)
    TABLE.to_parquet("parts/_old.parquet")
    Path("parts/README.md").write_text("About")
    assert shell.train(None, "--target", "y", name="parts") == 0
    assert "40 rows" in shell.out and "'README.md', '_old.parquet'" in shell.out
    Path("parts/d.csv").write_text(CLEAN)
    assert shell.train(None, "--target", "y", name="parts") == 1 and "d.csv is not Parquet" in shell.error
