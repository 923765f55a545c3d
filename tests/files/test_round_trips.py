"""Random tables, written in random forms, read back as they were."""

import csv
import gzip
import io
import json
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchml.files.options import Reading
from torchml.files.results import write_csv, write_table
from torchml.files.table import read_table

WORDS = ["Zoë", "Müller", "£", "a,b", "x;y", 'say "so"', "two\nlines", "tab\there", "=1+1", "it's", "été", "|", "#"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S", "%d %b %Y"]


@st.composite
def frames(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([3, 8, 40, 260]))
    columns = {"level": (random.normal(size=n) * 10.0 ** draw(st.integers(-1, 5))).round(2) + 0.0625}
    columns["level"] = columns["level"].round(4)
    if draw(st.booleans()):
        columns["count"] = random.integers(-5000, 5000, n).astype(float)
    if draw(st.booleans()):
        columns["Größe (°C)"] = np.where(np.arange(n) % 5 == 1, np.nan, random.uniform(0, 50, n).round(3))
    if draw(st.booleans()):
        columns["note"] = [f"no {word} ok" for word in random.choice(WORDS, n)]
    if draw(st.booleans()):
        columns["code"] = [f"0{number}" for number in random.integers(100, 999, n)]
    if draw(st.booleans()):
        columns["when"] = [datetime(2023, 12, 11) + timedelta(days=day) for day in range(n)]
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


def assert_same(table, frame):
    assert len(table) == len(frame) and len(table.names) == frame.shape[1]
    numbers = [n for n, dtype in enumerate(frame.dtypes) if dtype.kind == "f"]
    np.testing.assert_allclose(table.numbers(gaps=True), frame.iloc[:, numbers], rtol=1e-14)
    for position, (name, column) in enumerate(frame.items()):
        assert not table.has_header or table.column(name) == table.names[position]
        if column.dtype.kind == "M":
            assert table.times(position).tolist() == column.tolist()
        elif column.dtype.kind != "f":
            assert table.texts(position) == column.tolist()


@settings(max_examples=100)
@given(frames(), st.data())
def test_delimited_text(tmp_path_factory, frame, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    delimiter, decimal, grouping, dates = pick(",", ";", "\t", "|"), pick(".", ","), pick("", ","), pick(*DATES)
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    pad, case, header = pick("", " "), pick(str, str.lower, str.title), pick(True, True, False)

    def write(value):
        if isinstance(value, float):
            number = "" if value != value else f"{value:{grouping}}".removesuffix(".0")
            return number.translate(str.maketrans(".,", ",.")) if decimal == "," else number
        return value if isinstance(value, str) else value.strftime(dates)

    rows = [[pad + write(value) + pad for value in row] for row in frame.itertuples(index=False)]
    rows.insert(pick(1, 2), pick([], [], [""] * (frame.shape[1] + 1)))
    if header:
        rows = [*pick([], [["Results of the survey"]], [["Results"], []]), list(map(case, frame)), *rows]
    if pick(False, True) and frame.shape[1] > 1:
        rows = [[*row, ""] if len(row) > 1 else row for row in rows]
    buffer = io.StringIO()
    rows = [row if frame.shape[1] > 1 or any(row) else [] for row in rows]
    csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    content = buffer.getvalue().replace("\n", pick("\n", "\r\n", "\r"))
    content = content.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"), "replace")
    path = tmp_path_factory.mktemp("table") / pick("table.csv", "table.txt.gz")
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    try:
        table = read_table(path)
    except ValueError as error:
        assert frame.shape[1] == 1 and not header and "one number or two" in str(error)
    else:
        assert table.has_header == header
        assert_same(table, frame.rename(columns=case))


@settings(max_examples=40)
@given(frames(), st.sampled_from(["t.xlsx", "t.parquet", "t.jsonl", "t.csv", "t.tsv"]))
def test_what_is_written_reads_back(tmp_path_factory, frame, name):
    path = tmp_path_factory.mktemp("table") / name
    write_table(path, [frame[:2], frame[2:]])
    assert_same(read_table(path), frame)


@settings(max_examples=200)
@given(st.text(' \n\t,;"012.-aé#', max_size=60), st.sampled_from(["t.csv", "t.csv", "t.jsonl"]))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, content, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(content, encoding="utf-8")
    try:
        table = read_table(path)
        assert len(table.frame) == len(table) == len(table.numbers(gaps=True))
    except ValueError as error:
        assert name in str(error) and "\n" not in str(error)


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-2.5", "é"], "n": [-1.5, 2, 3, 4, np.nan]})
    write_csv(tmp_path / "t.csv", [frame[:2], frame[2:]])
    expected = "\ufeff'=name,n\n'=1+1,-1.5\n'@x,2.0\n'-2+3,3.0\n-2.5,4.0\né,\n"
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == expected
    write_table(tmp_path / "t.xlsx", frame)
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), (-1.5, "n")]
    write_table(tmp_path / "t.jsonl", frame)
    assert json.loads((tmp_path / "t.jsonl").read_text().splitlines()[-1]) == {"=name": "é", "n": None}


def test_only_the_cells_that_need_quotes_get_them(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"a": ['x,"y"', "z", ""], "b": ["007", "p;q", None], "n": [1, 2, 3]}))
    assert (tmp_path / "t.csv").read_text() == 'a,b,n\n"x,""y""",007,1\nz,"p;q",2\n,,3\n'


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def blocks():
        yield pd.DataFrame({"a": [2]})
        raise OSError(28, "No space left on device")

    write_csv(tmp_path / "t.csv", pd.DataFrame({"a": [1]}))
    with pytest.raises(OSError, match=r"t\.csv'"):
        write_csv(tmp_path / "t.csv", blocks())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a\n1\n"]


CARRIED = st.one_of(
    st.sampled_from(["250.10", "250.1", "007", "1e3", "+5", "-0", "1,5", "NA", "True", "2024-1-2", "+5V", "a;=1;"]),
    st.text('ab ,;"\n=-é', min_size=1, max_size=6).map(str.strip).filter(bool),
)


@settings(max_examples=40)
@given(st.lists(CARRIED, min_size=1, max_size=6))
def test_carried_cells_come_back_as_they_went_in(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    pd.DataFrame({"x": np.arange(len(cells)) + 0.5, "y": 2.25, "kept": cells}).to_csv(path, index=False)
    write_csv(path, read_table(path, Reading(ignore=["kept"], header=1)).beside({"unit": np.zeros(len(cells), int)}))
    assert read_table(path, Reading(header=1)).texts("kept") == cells
    written = pd.read_csv(path, dtype=str, keep_default_na=False)["kept"]
    assert written.str.replace("'", "").tolist() == cells


def test_labels_and_numbers_keep_their_digits(read):
    table = read("code;price;n\n250,10;1.200,50;007\n250,1;3,0;12\n")
    assert table.classes("code") == ["250,10", "250,1"]
    assert table.frame.to_numpy().tolist() == [["250.10", "1200.50", "007"], ["250.1", "3.0", "12"]]


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.csv"])
def test_long_whole_numbers_beside_a_blank_stay_apart(tmp_path, name):
    keys = pd.array([2**60 + 1, None, 2**60 + 2], "Int64")
    write_table(tmp_path / name, pd.DataFrame({"key": keys, "x": [1.5, 2, 4]}))
    table = read_table(tmp_path / name)
    write_csv(tmp_path / "out.csv", table.frame)
    assert table.numeric == ["x"]
    assert read_table(tmp_path / "out.csv").texts("key") == [str(2**60 + 1), "", str(2**60 + 2)]


def test_names_like_formulas_read_back(tmp_path):
    names = ["+5V", "-12V", "=sum", "@home"]
    write_csv(tmp_path / "t.csv", pd.DataFrame([[1.5, 2, 3, 5]], columns=names))
    assert (tmp_path / "t.csv").read_text().startswith("'+5V,'-12V")
    assert read_table(tmp_path / "t.csv").match(names) == names


@pytest.mark.parametrize("delimiter", ",;")
def test_no_spreadsheet_finds_a_formula(tmp_path, delimiter):
    cells = ["hi;=1+1;", "a;@x", "-1+1", "=2,=3"]
    for second in cells, 1.5:
        write_csv(tmp_path / "t.csv", pd.DataFrame({"first": cells, "second": second}))
        with (tmp_path / "t.csv").open(newline="") as file:
            rows = list(csv.reader(file, delimiter=delimiter))
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
        assert read_table(tmp_path / "t.csv").texts("first") == cells
    assert pd.read_csv(tmp_path / "t.csv")["first"][0] == "hi;=1+1;"
