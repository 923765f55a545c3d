"""Each form of a table gives the clean table, or an error that names the cause."""

import gzip
import json
import re
import zipfile
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from torchml.files import text, typed
from torchml.files.options import Reading
from torchml.files.table import read_table

NAN = np.nan
CLEAN = "name,height,count\nZoë,1.72,12\nBo,1.8,1500\nCy,-0.655,7\n"
VALUES = [[1.72, 12], [1.8, 1500], [-0.655, 7]]
CELLS = [["name", "height", "count"], ["Zoë", 1.72, 12], ["Bo", 1.8, 1500], ["Cy", -0.655, 7]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def assert_clean(table):
    assert table.numbers().tolist() == VALUES
    assert table.texts("NAME ") == ["Zoë", "Bo", "Cy"]


FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": 'name,height,count\nZoë,1.72,12\nBo,1.8,"1,500"\nCy,-0.655,7',
    "thousands points": "name;height;count\nZoë;1,72;12\nBo;1,8;1.500\nCy;−0,655;7",
    "thousands spaces": "name;height;count\nZoë;1,72;12\nBo;1,8;1\xa0500\nCy;-0,655;7",
    "units": "name,height,count\nZoë,1.72 m,$12\nBo,1.8 m,$1500\nCy,-0.655 m,$7",
    "aligned": "  name  height\tcount \n  Zoë   1.72   12\n\n  Bo    1.8  1500  \n  Cy   -0.655   7\n",
    "savetxt": "# Made by a program of ours\n# " + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "bars": CLEAN.replace(",", "|"),
    "title": "Heights, 2024\n" + CLEAN,
    "export details": "Exported:,2024-01-01\nRows:,3\nBy,lab,north\n\n" + CLEAN,
    "group names": ",size,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows and columns": ",,,\n,name,,height,count,\n,Zoë,,1.72,12,\n,,,\n \n,Bo,,1.8,1500,\n,Cy,,-0.655,7,\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n").replace("count,", "count"),
    "R's row names": '"name" "height" "count"\n"a" "Zoë" 1.72 12\n"b" "Bo" 1.8 1500\n"c" "Cy" -0.655 7\n',
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(read, form):
    assert_clean(read(FORMS[form]))


def test_other_formats(read, tmp_path):
    frame = pd.DataFrame(CELLS[1:], columns=CELLS[0])
    assert_clean(read(gzip.compress(CLEAN.encode()), "table.CSV.gz"))
    assert_clean(read(frame.to_json(orient="records", lines=True) + "\n", "table.jsonl"))
    assert_clean(read(json.dumps(frame.to_dict("records"), indent=2), "table.json"))
    assert_clean(read(frame.set_index("name").to_parquet(), "table.parquet"))
    rows = [["A title"], [], *([None, *row] for row in CELLS[:2]), [], *([None, *row] for row in CELLS[2:])]
    assert_clean(read_table(workbook(tmp_path / "table.xlsx", data=rows)))


@pytest.mark.parametrize(
    ("content", "names", "values"),
    [
        ("1.5,2\n3.5,4\n", ["column_0", "column_1"], [[1.5, 2], [3.5, 4]]),
        ("1,5;2,5\n3,5;4\n", ["column_0", "column_1"], [[1.5, 2.5], [3.5, 4]]),
        ("1,5 2,5\n3,5 4,5\n", ["column_0", "column_1"], [[1.5, 2.5], [3.5, 4.5]]),
        (",2.5\n1.5,2\n3.5,4\n", ["column_0", "column_1"], [[NAN, 2.5], [1.5, 2], [3.5, 4]]),
        ("1.5,\n1.5,2\n3.5,4\n", ["column_0", "column_1"], [[1.5, NAN], [1.5, 2], [3.5, 4]]),
        ("NA,NA\n1.5,2\n3.5,4\n", ["column_0", "column_1"], [[NAN, NAN], [1.5, 2], [3.5, 4]]),
        ("level\n1,5\n2\n-3,25\n", ["level"], [[1.5], [2], [-3.25]]),
        ("Level of the lake\nlevel\n1.5\n2\n", ["level"], [[1.5], [2]]),
        ('level\n1.5\n""\n\n2\n', ["level"], [[1.5], [NAN], [2]]),
        ("a,b\n1,5\n2,25\n", ["a", "b"], [[1, 5], [2, 25]]),
        ("a,b\n1,5\nNaN,n/a\n,\n2,\n", ["a", "b"], [[1, 5], [NAN, NAN], [2, NAN]]),
        ("0,1\n0.5,2\n3,4\n", ["0", "1"], [[0.5, 2], [3, 4]]),
        ("land,2019,2020\nA,1.5,2\nB,3,1\n", ["2019", "2020"], [[1.5, 2], [3, 1]]),
        ("2020,2010,2000\n3,2,1\n6,5,4\n", ["2020", "2010", "2000"], [[3, 2, 1], [6, 5, 4]]),
        ("lat,1/22/20,1/23/20\n1.5,0,2\n3.5,1,1\n", ["lat", "1/22/20", "1/23/20"], [[1.5, 0, 2], [3.5, 1, 1]]),
        ("a,b\n2019,2020\n1.5,2\n", ["a", "b"], [[2019, 2020], [1.5, 2]]),
        ("a,b\n0.000000000000000001234,(123.66)\n1e-320,(5)\n", ["a", "b"], [[1.234e-18, -123.66], [1e-320, -5]]),
        ('a,b\n"($1,200.50)",1\n$3.25,2\n', ["a", "b"], [[-1200.5, 1], [3.25, 2]]),
        ("a,b\n$(45.00),(1.5)%\n $ -  ,2%\n$ 3.25,(3%)\n", ["a", "b"], [[-45, -1.5], [0, 2], [3.25, -3]]),
        ('a,b,c\n45.00-,"₹1,23,456.50",USD 3\n2.5,₹7,USD 1\n', ["a", "b", "c"], [[-45, 123456.5, 3], [2.5, 7, 1]]),
        ("x^2,y\n1.5,2\n2.5,9\n", ["x^2", "y"], [[1.5, 2], [2.5, 9]]),
        ('n,a\n5" pipe,1.5\n"b, c",2.5\nd,4\n', ["a"], [[1.5], [2.5], [4]]),
        ("a,b\n\n1.5,2\n3,4,,,\n5,6", ["a", "b"], [[1.5, 2], [3, 4], [5, 6]]),
        ("a;b\n1 749,042;96.7\n1 749,123;1.5\n", ["a", "b"], [[1749.042, 96.7], [1749.123, 1.5]]),
        ("time,1,2\n0.0,5,6\n0.5,7,8\n", ["1", "2"], [[5, 6], [7, 8]]),
        ("400nm,410nm\n5,6\n7,8\n", ["400nm", "410nm"], [[5, 6], [7, 8]]),
        ("Station,Oslo\nExported,2024-01-01\n\nday,mm\n2024-01-01,3\n2024-01-02,4\n", ["mm"], [[3], [4]]),
        ("a,a\n1.5,2\n", ["a", "a_2"], [[1.5, 2]]),
        ("a,b\n1.234,2.345\n3.456,4.567\n", ["a", "b"], [[1.234, 2.345], [3.456, 4.567]]),
        ("a,b\n1,2\n3\n4\n5\n6,7\n8,9\n", ["a", "b"], [[1, 2], [3, NAN], [4, NAN], [5, NAN], [6, 7], [8, 9]]),
    ],
)
def test_layouts(read, content, names, values):
    table = read(content)
    assert table.numeric == names
    np.testing.assert_array_equal(table.numbers(gaps=True), values)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "no rows"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,b\nx,y\nz,w\n", "t.csv", "no column of numbers"),
        ('a,b\n"x,1\ny,2\n"z",3\n', "t.csv", "quote on line 2"),
        (bytes(range(256)), "t.csv", "not text"),
        (gzip.compress(CLEAN.encode())[:-9], "t.csv.gz", "not a whole gzip"),
        (CLEAN, "t.xlsx", "not a whole xlsx"),
        (CLEAN, "t.parquet", "not a whole Parquet"),
        (CLEAN, "t.xls", "save it as CSV or xlsx"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", "line 2 is not JSON"),
    ],
)
def test_broken_files(read, content, name, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(content, name).numbers()


def test_what_comes_late_in_a_long_file_counts(read):
    start = "id;a;b\n" + "".join(f"{1000 - n};{n % 7},5;{n % 5}\n" for n in range(300))
    table = read(start + "007;1.234,5;1.500\n")
    assert table.numbers()[-1].tolist() == [1234.5, 1500] and table.texts("id")[-1] == "007"
    with pytest.raises(ValueError, match="row 303, column 'b': 'ten' is not a number"):
        read(start + "\n1;2;ten\n").numbers()
    with pytest.raises(ValueError, match="row 302 has more"):
        read(start + "1;2;3;4;5;6\n")


@pytest.mark.parametrize(("cell", "value"), [("2.50", 2.5), ("NA", NAN), ('"1,500.5"', 1500.5), ("007", 7), (" 4 ", 4)])
def test_a_late_cell_of_another_form_is_read_and_written_back(read, cell, value):
    start = "note,a,b\n" + '"x,\ny",3,1\nz,5,2\n' * 150
    table = read(f"{start}\nlast,{cell},9\n", skip=[2], ignore=["a"])
    np.testing.assert_array_equal(table.numbers(["a", "b"], gaps=True)[[0, -1]], [[5, 2], [value, 9]])
    assert table.frame["a"].iloc[[0, -1]].tolist() == ["5", cell.strip('" ')] and table.rows[-1] == 303
    with pytest.raises(ValueError, match="row 302 has fewer"):
        read(f"{start}last,{cell}\nz,5,2\n")


def test_the_text_of_numbers_outlives_the_file(read):
    table = read("a,b\n1.50,2\n2.5,9\n")
    table.path.write_text("other\n")
    assert table.texts("a") == ["1.50", "2.5"]


def test_periods_and_nested_values_in_parquet_are_no_measurements(read):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M"), "x": [1.5, 4], "tags": [[1], []]})
    frame["when"] = pd.date_range("2020-01-01 09:00", periods=2, tz="+05:30")
    table = read(frame.to_parquet(), "t.parquet")
    assert table.times("when").hour.tolist() == [9, 9]
    assert table.numeric == ["x"] and table.times("month").month.tolist() == [1, 2]
    assert table.texts("tags") == ["[1]", "[]"]


def test_missing_values_match_as_text_or_as_numbers(read):
    table = read("a;b;c\n-200;1,5;x\n-200,0;?;?\n3;-200;NA\n", missing=["-200", "?"])
    np.testing.assert_array_equal(table.numbers(gaps=True), [[NAN, 1.5], [NAN, NAN], [3, NAN]])
    assert table.texts("c") == ["x", "", "NA"]


def test_a_short_scale_is_no_row_number(read):
    assert read("age,y\n" + "".join(f"{age},{age % 3}.5\n" for age in range(18, 40))).numeric == ["age", "y"]


def test_identifiers_dates_and_text_are_carried(read):
    rows = [f"{n},{70 - 3 * n},0{n}1,{10**17 + n},2024-01-0{n + 1},{n / 4},{n * n % 5},{n % 3},x," for n in range(6)]
    table = read("\n".join([",PatientID,area,card,day,Time (s),hybrid,lipid,note,blank", *rows]))
    assert table.numeric == ["hybrid", "lipid"]
    assert [table.kinds[name] for name in table.carried] == [
        "counter",
        *["identifier"] * 3,
        "clock",
        "clock",
        "category",
        "empty",
    ]
    assert table.frame.iloc[1, :5].tolist() == ["1", "67", "011", str(10**17 + 1), "2024-01-02"]
    assert "used (2): hybrid, lipid" in table.describe() and "PatientID (identifier)" in table.describe()
    assert read("y\n1\n2\n3\n4\n5\n6\n7\n").numeric == ["y"]


def test_columns_by_name_or_position(read):
    table = read(CLEAN)
    assert [table.column(wanted) for wanted in (" HEIGHT", 0, "2", -1)] == ["height", "name", "count", "count"]
    assert table.match(["Count", "height"]) == ["count", "height"]
    assert table.match(["column_0", "column_1"]) == ["height", "count"]
    with pytest.raises(ValueError, match="lacks 'weight'"):
        table.match(["height", "weight"])
    with pytest.raises(ValueError, match=r"no column 'age'.*name, height, count"):
        table.column("age")
    assert list(table.beside({"count": [1, 2, 3]})) == ["name", "height", "count_input", "count"]


def test_labels_differ_by_more_than_case(read):
    assert read("y\nSport\nAa\naa\nSPORT \n").classes("y") == ["Sport", "Aa", "aa", "Sport"]


def test_years_name_the_columns_below_export_details(read):
    years = range(1960, 1975)
    rows = [["Source", "A bank", ""], [], ["Updated", "2018-01-25", ""], [], ["Country", "Code", *years, ""]]
    rows += [[f"Land {n}", f"L{n}", *(900 * n + year * n for year in years[:-1]), "", ""] for n in range(1, 30)]
    table = read("\n".join(",".join(f'"{cell}"' for cell in row) for row in rows))
    assert len(table) == 29 and table.numeric == list(map(str, years[:-1])) and table.rows[0] == 6


def test_long_names_above_categories_are_a_header(read):
    names = ["adoption-of-the-budget-resolution", "How often do you come here?"]
    table = read(",".join(names) + "\n" + "y,n\nn,?\nn,y\n" * 9)
    assert table.features == names and len(table) == 27
    assert not read("y,n\nn,?\nn,y\n" * 9).has_header


@pytest.mark.parametrize("first", ["Hi", "Hello, world", '"Fine', "ok then"])
def test_every_line_of_a_txt_is_a_message(read, first):
    lines = [first, "Thanks, that works", 'she said so"', "No, not yet", "Later, maybe", "Call me, please"]
    table = read("\n\n".join(lines), "messages.txt")
    assert table.texts(0) == lines and not table.has_header
    assert read("\n".join(["text", *lines]), "messages.txt").texts("text")[-1] == lines[-1]
    assert read("level\n1.5\n2\n", "levels.txt").numeric == ["level"]


def test_rows_of_empty_cells_are_lost_samples_only_in_a_recording(read):
    for blank_line in "", "\n":
        table = read(f"a,b\n1.5,2\n,\n,\n{blank_line}3,4\n,\n")
        kept = read_table(table.path, keep_empty=True).numbers(gaps=True)
        np.testing.assert_array_equal(kept, [[1.5, 2], [NAN, NAN], [NAN, NAN], [3, 4]])
        assert table.numbers().tolist() == [[1.5, 2], [3, 4]]
    assert len(read_table(read("a,b\n1.5,2\n\n3,4\n").path, keep_empty=True)) == 2


STORIES = ["The van was found, empty, by the river", "Prices rose again, the bank said", 'He said "no" twice over']


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(STORIES),
        "\n".join(["text", *STORIES]),
        "\n".join(["text\tlabel", *(f"{story}\ta" for story in STORIES)]),
        "Stories of the week\n\n" + pd.DataFrame({"text": STORIES}).to_csv(index=False),
        "Stories\n" + pd.DataFrame({"text": STORIES, "label": list("aba")}).to_csv(index=False),
        pd.DataFrame({"text": STORIES, "label": list("aba")}).to_csv(index=False, header=False),
        pd.DataFrame({"text": STORIES, "label": list("aba")}).to_csv(index=False, sep=" "),
        "text, label\n" + "".join('"' + story.replace('"', '""') + '", a\n' for story in STORIES),
    ],
)
def test_tables_of_text(read, content):
    assert read(content).texts(0) == STORIES


@pytest.mark.parametrize("line", ["Stocks fell {} percent today", "A van was taken, police said on day {}"])
def test_lines_of_one_pattern_are_not_cut_into_columns(read, line):
    lines = [line.format(number) for number in range(9)]
    assert read("\n".join(["text", *lines])).texts("text") == read("\n".join(lines)).texts(0) == lines


def test_long_and_blank_texts_are_kept(read):
    texts = ["A line, and another.\n" * 10_000 + "End", "", "nan", '"Quoted" at the start']
    assert read(pd.DataFrame({"text": texts}).to_csv(index=False)).texts("text") == texts
    assert read('text\tn\n"Open quote\t1\nsay "so" now\t2\n').texts("text") == ['"Open quote', 'say "so" now']


def test_typed_formats_with_awkward_values(read):
    lines = ['{"t": "cut \\ud83d", "n": 1, "ok": true, "k": [1]}', '{"t": "b", "n": "NA", "k": 99999999999999999999}']
    table = read("\n".join(lines), "t.jsonl")
    assert [table.texts(name) for name in ("t", "ok", "k")] == [["cut ?", "b"], ["True", ""], ["[1]", "9" * 20]]
    np.testing.assert_array_equal(table.numbers(["n"], gaps=True), [[1], [NAN]])
    frame = pd.DataFrame({"plan": pd.Categorical(["a", "a", None, "a"]), "x": np.float32([0.5, NAN, 2, 4])})
    frame["price"] = [Decimal("1.10"), Decimal("2.25"), None, Decimal("0.50")]
    frame["when"] = pd.date_range("2024-03-30", periods=4, tz="Europe/Oslo")
    table = read(frame.to_parquet(), "t.parquet")
    assert list(table.kinds.values()) == ["category", "measurement", "measurement", "clock"]
    np.testing.assert_array_equal(table.numbers(gaps=True).T, [[0.5, NAN, 2, 4], [1.1, 2.25, NAN, 0.5]])
    assert table.times("when").day.tolist() == [30, 31, 1, 2] and len(table.frame) == 4


def test_a_long_table_with_decimal_commas_is_exact(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 3)), columns=list("abc"))
    table = read(frame.to_csv(index=False, sep=";", decimal=","))
    np.testing.assert_array_equal(table.numbers(), frame)


def test_sheets(tmp_path):
    path = workbook(tmp_path / "book.xlsx", first=[["a"], [1]], Second=CELLS)
    with pytest.raises(ValueError, match=r"several sheets.*'first', 'Second'.*--sheet"):
        read_table(path)
    assert_clean(read_table(path, Reading(sheet="second")))
    with pytest.raises(ValueError, match="no sheet 'third'"):
        read_table(path, Reading(sheet="third"))
    with pytest.raises(ValueError, match="row 3, column 'a': 'oops'"):
        read_table(workbook(path, data=[["a"], [1.234], ["oops"], [2]])).numbers()


@pytest.mark.parametrize(
    ("cells", "dates", "expected"),
    [
        (["01-02-2002 01:00", "31-12-2002 02:00"], None, ["2002-02-01 01:00", "2002-12-31 02:00"]),
        (["1/2/2002", "12/31/2002"], None, ["2002-01-02", "2002-12-31"]),
        (["01.02.02", "03.02.02"], "day-first", ["2002-02-01", "2002-02-03"]),
        (["01/02/2002", "03/02/2002"], "month-first", ["2002-01-02", "2002-03-02"]),
        (["2002/01/02", "2002/01/03"], None, ["2002-01-02", "2002-01-03"]),
        (["2002-01-02", "2002-01-02T06:00:00"], None, ["2002-01-02", "2002-01-02 06:00"]),
        (["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"], None, ["2024-03-31 01:00", "2024-03-31 03:00"]),
        (["1 May 2024", "2 Jun 2024"], None, ["2024-05-01", "2024-06-02"]),
        (["1/13/2024 1:00 PM", "1/14/2024 12:00 AM"], None, ["2024-01-13 13:00", "2024-01-14"]),
        (["Jan-24", "Feb-24"], None, ["2024-01-01", "2024-02-01"]),
        (["2024Q1", "2024Q2"], None, ["2024-01-01", "2024-04-01"]),
        (["20240131", "20240201"], None, ["2024-01-31", "2024-02-01"]),
        (["45306", "45306.5"], None, ["2024-01-15", "2024-01-15 12:00"]),
        (["1704067200", "1704070800"], None, ["2024-01-01", "2024-01-01 01:00"]),
        (["2024_01", "2024_02"], "%Y_%m", ["2024-01-01", "2024-02-01"]),
    ],
)
def test_a_column_of_times_has_one_format(read, cells, dates, expected):
    table = read("date,y\n" + "".join(f"{cell},1.5\n" for cell in cells), dates=dates)
    assert table.numeric == ["y"]
    assert table.times("date").tolist() == list(map(pd.Timestamp, expected))


def test_times_are_local_and_keep_their_offsets(read):
    table = read("when,y\n2024-03-30 23:00+01:00,1\n,2\n2024-03-31T23:00:00+0200,2\n2024-04-01 01:00Z,2\n")
    assert table.times("when").hour.dropna().tolist() == [23, 23, 1]
    np.testing.assert_array_equal(table.offsets("when") / pd.Timedelta("1h"), [1, NAN, 2, 0])
    assert read("when,y\n2024-03-30 23:00,1\n").offsets("when") is None


def test_a_workbook_has_far_dates_and_needs_its_formulas_computed(tmp_path):
    dates = [datetime(2024, 1, 2), datetime(9999, 12, 31), datetime(1900, 3, 1)]
    table = read_table(workbook(tmp_path / "t.xlsx", data=[["until", "y"], *zip(dates, [1.5, 2, 4], strict=True)]))
    assert table.times("until").tolist() == table.frame["until"].tolist() == dates
    path = workbook(tmp_path / "t.xlsx", data=[["a", "b"], [1, 2], [3, "=A3*2"]])
    with pytest.raises(ValueError, match="formula in B3 has no stored value"):
        read_table(path)
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved:
        for name in source.namelist():  # as a spreadsheet program saves it
            saved.writestr(name, re.sub(rb"</f><v ?(/|></v)>", b"</f><v>6</v>", source.read(name)))
    assert read_table(tmp_path / "saved.xlsx").numbers().tolist() == [[1, 2], [3, 6]]


def test_unclear_times(read):
    with pytest.raises(ValueError, match=r"'01/02/2024'.*--dates day-first"):
        read("when,y\n01/01/2024,1\n01/02/2024,2\n").times("when")
    with pytest.raises(ValueError, match="row 3: '02/13/2024' is not a date like '13/01/2024'"):
        read("when,y\n13/01/2024,1\n02/13/2024,2\n").times("when")


def test_limits(read, tmp_path, monkeypatch):
    far = openpyxl.Workbook()
    far.active["A1"], far.active["XFD9000"] = 1, 2
    far.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match=f"{typed.CELL_LIMIT:,} cells"):
        read_table(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="100,001 columns"):
        read("1.5," * text.COLUMN_LIMIT + "2")
    monkeypatch.setattr(text, "UNPACKED_LIMIT", 10**5)
    with pytest.raises(ValueError, match="unpacks to more"):
        read(gzip.compress(b"1,2\n" * 10**5), "big.csv.gz")
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10**6)
    with pytest.raises(ValueError, match="unpacks to more"):
        read_table(tmp_path / "big.xlsx")


def test_real_files(real_data):
    air = read_table(real_data / "series/AirQualityUCI_semicolon.csv", Reading(missing=["-200"]))
    with pytest.raises(ValueError, match="--missing -200"):
        read_table(air.path).numbers(["PT08.S1(CO)"])
    assert air.carried == ["Time"] and air.numbers(gaps=True)[0, 0] == 2.6
    assert np.nanmin(air.numbers(gaps=True)) > -10
    load = read_table(real_data / "series/PJME_hourly.csv").times(0)
    assert len(load) == 145_366 and load.duplicated().sum() == 4 and load[-1] == pd.Timestamp("2018-01-02")
    assert read_table(real_data / "series/SN_m_tot_V2.0.csv").numbers(["3"])[0, 0] == 96.7
    assert read_table(real_data / "series/santafe_A.dat").numbers().shape == (1000, 1)
    assert len(read_table(real_data / "text/bbc_news.csv.gz").texts("text")) == 2225
