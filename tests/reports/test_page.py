"""report.html, as a browser shows it."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from torchml import plots
from torchml.reports import Report, page

MARKUP = '</pre></td>"><script>document.title = "ran"</script><img src=x> & {{ 7 * 7 }} 漢'


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent.trim())"
    return browser.execute_script(script, selector)


def test_the_page_alone_shows_everything_and_users_text_stays_text(browser, tmp_path):
    Report(
        MARKUP,
        findings=[MARKUP, f"two\n{MARKUP}"],
        metrics={MARKUP: MARKUP},
        tables={"a #1 & b.csv": pd.DataFrame({MARKUP: [MARKUP], "id": ["007"], "share": [1 / 3]})},
        figures={"drawn.png": plots.figure(2, 1), "sheets/0.png": Image.new("RGB", (2000, 30))},
        captions={"drawn.png": MARKUP},
    ).save(tmp_path / "run")
    shutil.copy(tmp_path / "run" / "report.html", tmp_path)
    browser.get_log("browser")
    browser.get((tmp_path / "report.html").as_uri())

    assert browser.title == MARKUP and not texts(browser, "script") and not browser.get_log("browser")
    assert texts(browser, "h1, #findings p, .caption, th:first-child, dt, dd") == [MARKUP] * 6
    assert texts(browser, "td") == [MARKUP, "007", "0.3333"]
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth)") == [220, 2000]
    link = browser.execute_script("return document.querySelector('#tables a').href")
    assert link == (tmp_path / "a #1 & b.csv").as_uri()


def test_a_long_wide_table_is_computed_once_cut_and_does_not_widen_the_page(browser, tmp_path):
    made = []

    def blocks():
        for start in range(0, 2000, 25):
            made.append(start)
            yield pd.DataFrame(np.arange(start, start + 25)[:, None] * 1000 + np.arange(100))

    Report("Long", tables={"long.csv": blocks}).save(tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    assert len(made) == 80 and len(pd.read_csv(tmp_path / "long.csv")) == 2000
    assert texts(browser, "td:last-child") == [str(1000 * row + 99) for row in range(12)]
    assert "The first 12 of 2,000 rows" in texts(browser, "#tables .note")[0]
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_figures_beyond_the_pages_room_are_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MOST_PICTURE_BYTES", 100)
    Report("Many", figures={f"{number}.png": Image.new("L", (1, 1)) for number in range(3)}).save(tmp_path)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert text.count("data:image/png") == 1 and text.count("no room") == 2


@pytest.mark.parametrize("cell", [None, pd.NA, pd.NaT, np.float32("nan")])
def test_a_gap_is_an_empty_cell(cell):
    assert page.written(cell) == ""
