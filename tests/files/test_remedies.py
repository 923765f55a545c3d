"""Every option that an error names is given as the error spells it. A model remembers it."""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import typer

from torchml.cli.options import table_options
from torchml.errors import InputError
from torchml.files import Reading, read_table, read_text, write_csv

NAN = np.nan
OPTION = re.compile(r"--[a-z]+ (?:'[^']*'|[.,](?= |$)|[^\s,)]+)")
CODED = "a,b\n" + "1,2\n3,5\n-200,-200\n" * 4
RUSSIAN = "имя,рост\nАня,1.5\nБорис,2\n"


def parsed(words):
    """The `Reading` that a command makes of these words."""
    app = typer.Typer()
    app.command()(table_options)
    return typer.main.get_command(app).main(words, standalone_mode=False)


def content_of(path, reading):
    table = read_table(path, reading)
    if "when" in table.names:
        return table.times("when").strftime("%m %d").tolist()
    return table.numbers(gaps="gaps" in path.name).tolist()


def workbook():
    with pd.ExcelWriter(file := io.BytesIO()) as book:
        for name, value in ("North side", 1.5), ("South", 2.5):
            pd.DataFrame({"a": [value]}).to_excel(book, sheet_name=name, index=False)
    return file.getvalue()


CASES = [
    ('a,b\n"1,234",1\n"5,678",2\n', {"--decimal .": [[1234, 1], [5678, 2]], "--decimal ,": [[1.234, 1], [5.678, 2]]}),
    ("a;b\n1.234;1\n5.678;2\n", {"--decimal .": [[1.234, 1], [5.678, 2]], "--decimal ,": [[1234, 1], [5678, 2]]}),
    ("a;b\n1,046;2,5\n955;1\n", {"--decimal ,": [[1.046, 2.5], [955, 1]]}),
    ("a;b;c\n0.5;22,461;1,5\n", {"--decimal ,": [[0.5, 22.461, 1.5]]}),
    ("1,5\n2,5\n", {"--decimal ,": [[1.5], [2.5]], "--delimiter ,": [[1, 5], [2, 5]]}),
    ("a,b\ncm,kg\n1,2\n3,4\n", {"--skip 2": [[1, 2], [3, 4]]}),
    ("n,a\nx,1\ny,2\nTotal,3\n", {"--skip 4": [[1], [2]], "--skip 0": [[1], [2], [3]]}),
    ("n,a\nTotal,3\nx,1\ny,2\n", {"--skip 2": [[1], [2]], "--skip 0": [[3], [1], [2]]}),
    ("a\n1\n3\n2\n5\n11\n", {"--skip 6": [[1], [3], [2], [5]]}),
    ("a b,c\n1,2\nn d,4\n3,6\n", {"--missing 'n d'": [[1, 2], [NAN, 4], [3, 6]], "--ignore 'a b'": [[2], [4], [6]]}),
    (CODED, {"--missing -200": [[1, 2], [3, 5], [NAN, NAN]] * 4, "--missing none": [[1, 2], [3, 5], [-200, -200]] * 4}),
    ("40,42,44,46\n1,2,0,1\n", {"--header 1": [[1, 2, 0, 1]], "--header 0": [[40, 42, 44, 46], [1, 2, 0, 1]]}),
    ("land,2020\nA,7\nB,5\n", {"--header 1": [[7], [5]], "--header 0": [[2020], [7], [5]]}),
    ("7.5,oops\n1,2\n3,4\n", {"--header 1": [[1, 2], [3, 4]]}),
    ("a,b\n1,5,2,5\n3,5,4,5\n", {"--skip 1": [[1, 5, 2, 5], [3, 5, 4, 5]]}),
    ("a,b\n1,2\n3,4,5\n6,7\n", {"--skip 3": [[1, 2], [6, 7]]}),
    ("a,b\n1,2\n6,7\n3\n", {"--skip 4": [[1, 2], [6, 7]]}),
    ("a b\n1 2\n3\n6 7\n8 9\n", {"--skip 3": [[1, 2], [6, 7], [8, 9]]}),
    ("a,b\n1,2\n3,inf\n", {"--skip 3": [[1, 2]], "--ignore b": [[1], [3]]}),
    ("when,y\n01/02/2024,1\n", {"--dates day-first": ["02 01"], "--dates month-first": ["01 02"]}),
    ("when,y\n13/01/2024,1\nsoon,2\n", {"--skip 3": ["01 13"]}),
    (RUSSIAN.encode("cp1251"), {"--encoding windows-1251": [[1.5], [2]]}),
]


@pytest.mark.parametrize(("content", "remedies"), CASES, ids=range(len(CASES)))
def test_a_remedy_works_as_it_is_spelt_and_is_remembered(tmp_path, content, remedies):
    path = tmp_path / "gaps.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError) as error:
        content_of(path, Reading())
    assert set(remedies) <= set(OPTION.findall(str(error.value)))
    for remedy, expected in remedies.items():
        reading = parsed(shlex.split(remedy))
        np.testing.assert_array_equal(content_of(path, reading), expected)
        if not reading.ignore and "soon" not in str(content):  # columns go by name, and a wrong date is news
            remembered = Reading.from_json(json.loads(json.dumps(reading.to_json())))
            np.testing.assert_array_equal(content_of(path, Reading().after(remembered)), expected)


def test_remedies_that_leave_the_choice_to_the_user(read, tmp_path):
    with pytest.raises(InputError, match=r"row 3, column 'a'.*missing.*--skip 3.*--ignore a"):
        read("a,b\n1,2\n,4\n").numbers()
    assert read("a,b\n1,2\n,4\n", skip=[3]).numbers().tolist() == [[1, 2]]
    with pytest.raises(InputError, match="--use"):
        read("id,zip\n1,2\n").numbers()
    assert read("id,zip\n1,2\n", use=["zip"]).numbers().tolist() == [[2]]
    with pytest.raises(InputError, match=r"'North side', 'South' with --sheet"):
        read(workbook(), "t.xlsx")
    for reading in Reading(sheet="North side"), Reading().after(Reading(sheet="North side")):
        assert content_of(tmp_path / "t.xlsx", reading) == [[1.5]]
    with pytest.raises(InputError, match="give the format"):
        read("when,y\n2024_03,1\n").times("when")
    assert read("when,y\n2024_03,1\n", dates="%Y_%m").times("when")[0].month == 3
    with pytest.raises(InputError, match="is no format"):
        read("when,y\n2024_03,1\n", dates="%Q").times("when")


def test_remembered_options_do_not_spoil_a_clean_file(tmp_path):
    trained = Reading(decimal=",", delimiter=";", header=3, skip=[2, 4], encoding="windows-1251", dates="%d.%m.%y")
    frame = pd.DataFrame({"day": ["2024-01-02", "2024-01-03", "2024-01-05"], "рост": [1.234, 2.345, 7.456]})
    write_csv(tmp_path / "t.csv", frame)
    table = read_table(tmp_path / "t.csv", Reading().after(trained))
    assert table.numbers(["рост"])[:, 0].tolist() == [1.234, 2.345, 7.456] and table.times(0).day.tolist() == [2, 3, 5]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("內容,類別\n呼吸是如是的空禪定觀照。,禪\n", "big5"),
        ("名称,数量\n苹果,3\n", "gbk"),
        ("名前,数\nりんご,3\n", "shift_jis"),
        ("이름,수\n사과,3\n", "euc-kr"),
        (RUSSIAN, "windows-1251"),
        (RUSSIAN, "koi8-r"),
        ("όνομα,n\nμήλο,3\n", "windows-1253"),
        ("miasto,n\nWrocław,3\n", "windows-1250"),
        ("jméno,n\nDvořák,3\n", "windows-1250"),
        ("grad,n\nČakovec,3\n", "windows-1250"),
        ("ad,n\nSarıyer,3\nKadıköy,1\nBeşiktaş,2\nIğdır,4\nAğrı,5\nKırıkkale,6\n", "windows-1254"),
        ("sex,n\n男,3\n女,1\n", "gbk"),
        ("name,n\nRenée,3\n", "mac-roman"),
        ("name,n\nRenée,3\n", "cp850"),
    ],
)
def test_another_encoding_is_asked_for(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_text(tmp_path / "t.csv")
    assert read_text(tmp_path / "t.csv", encoding) == read_text(tmp_path / "t.csv", legacy=encoding) == text


@pytest.mark.parametrize("text", ["Größe,Straße", "ação,coração", "hääyö,päivä", "€€€€,£5,m³", "«été» – d’où", "¿Qué?"])
def test_western_text_needs_no_option(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    assert read_text(tmp_path / "t.csv") == text


def test_a_long_western_text_may_have_a_slip(read):
    table = read(("name,n\n" + "Sète,1\nForlì,3\nTromsø,2\nÞórður,7\n" * 20 + "cafÃ©,2\n").encode("cp1252"))
    assert table.texts("name")[:4] == ["Sète", "Forlì", "Tromsø", "Þórður"]


@pytest.mark.parametrize("text", ["José", "it’s", "Łódź", "苹果"])
def test_a_stray_byte_does_not_garble_utf8(read, text):
    content = f"name,n\n{text},1\nx".encode() + b"\xe9,2\n"
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    for wrong in "utf-8", "klingon":
        with pytest.raises(InputError, match=f"not text in {wrong}"):
            read(content, encoding=wrong)
