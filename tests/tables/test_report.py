import numpy as np
import pandas as pd
import pytest
import torch

from tests.tables.inputs import customers, fitted
from torchml import TableMap, reports
from torchml.plots import cells, maps
from torchml.som.lattice import Lattice

MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def mapped():
    table = customers(300).rename(columns={"spend": MARKUP, "orders": "cluster"})
    table["plan"] = table["plan"].replace("gold", MARKUP)
    kind = table.pop("kind")
    return fitted(TableMap((4, 5), n_clusters=3), table), table, kind


def test_the_map_in_a_browser(mapped, browser, tmp_path, no_drawing):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.select import Select

    model, table, kind = mapped
    reports.som_report(model, table, kind).save(tmp_path)
    units, rows = pd.read_csv(tmp_path / "units.csv"), pd.read_csv(tmp_path / "assignments.csv")
    browser.get((tmp_path / "report.html").as_uri())

    def find(selector):
        return browser.find_elements("css selector", selector)

    def texts(selector):
        return browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    tiles = find("#map-cells polygon")
    assert len(tiles) == 20 and len(find(".card")) == 3
    Select(find("#map-plane")[0]).select_by_visible_text("recency")
    lowest, highest = tiles[units["recency"].idxmin()], tiles[units["recency"].idxmax()]
    assert (lowest.get_attribute("fill"), highest.get_attribute("fill")) == ("#440154", "#fde725")

    unit = int(rows["unit"].value_counts().index[1])
    browser.execute_script("arguments[0].scrollIntoView()", find("#map")[0])
    ActionChains(browser, duration=0).move_to_element(tiles[unit]).perform()
    values = dict(zip(texts("#map-values dt"), texts("#map-values dd"), strict=True))
    own = rows[rows["unit"] == unit]
    assert values["plan"] == units["plan"][unit] and values["Number of rows"] == str(len(own))
    assert float(values["recency"]) == pytest.approx(units["recency"][unit], rel=1e-3)
    assert list(map(float, texts("#map-rows td:first-child"))) == own["recency"][:5].tolist()

    ActionChains(browser, duration=0).click(tiles[7]).move_to_element(tiles[0]).send_keys(Keys.DOWN).perform()
    assert texts("#map-title")[0].startswith("Tile 12 ")
    assert MARKUP in values and not find("img[src=x]") and browser.get_log("browser") == []


def test_a_number_as_the_label_and_a_column_with_a_results_name(mapped):
    model, table, _ = mapped
    cost = pd.Series(np.linspace(0, 1, len(table)), name="cost").mask(table.index < 5)
    report = reports.som_report(model, table, cost, trained_on_it=False)
    rows = pd.concat(report.tables["assignments.csv"]())
    assert rows["cluster_input"].equals(table["cluster"])
    np.testing.assert_allclose(report.tables["clusters.csv"]["mean_cost"], cost.groupby(rows["cluster"]).mean())
    medians = table["recency"].groupby(rows["cluster"]).median()
    np.testing.assert_allclose(report.tables["clusters.csv"]["typical_recency"], medians)


@pytest.mark.parametrize("topology", ["hexagonal", "triangular", "rectangular"])
def test_borders_lie_between_neighbours_of_different_clusters(topology):
    lattice = Lattice((5, 4), topology)
    outlines = cells.outlines(lattice)
    corners = [set(map(tuple, outline.round(5))) for outline in outlines]
    sharing = [[a, b] for a in range(20) for b in range(20) if len(corners[a] & corners[b]) == 2]
    assert sharing == lattice.links.T.tolist()
    clusters = np.random.default_rng(0).integers(3, size=20).tolist()
    assert 2 * len(cells.borders(outlines, clusters)) == sum(clusters[a] != clusters[b] for a, b in sharing)


def test_one_extreme_unit_does_not_stretch_a_planes_colours():
    values = torch.arange(20.0)[:, None]
    values[-1] = 1e9
    drawn = maps.planes(Lattice((5, 4), "random"), values, clusters=torch.arange(20) // 10)
    drawn.draw_without_rendering()
    assert drawn.axes[0].collections[0].get_clim() == (1, 18)
