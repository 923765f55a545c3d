import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew

import torchml
from tests.tables.inputs import customers, fitted
from torchml import TablePreparer

LAWS = {
    "normal": lambda random, n: random.normal(size=n),
    "money": lambda random, n: random.lognormal(5, 2, n),
    "debts": lambda random, n: -random.lognormal(5, 2, n),
    "mostly zero": lambda random, n: random.lognormal(5, 1, n) * (random.random(n) < 0.1),
    "two long tails": lambda random, n: random.standard_cauchy(n),
    "rare flag": lambda random, n: 1.0 * (random.random(n) < 0.05),
    "rating": lambda random, n: 1.0 * random.integers(1, 6, n),
}


def columns_of_every_law(seed, n=500):
    random = np.random.default_rng(seed)
    return pd.DataFrame({name: law(random, n) for name, law in LAWS.items()})


def test_rows_that_differ_in_a_column_are_equally_far_apart_in_every_column():
    table = columns_of_every_law(0).assign(plan=customers(500)["plan"])
    preparer = fitted(TablePreparer({"rating": 3}), table)
    for name, z in zip(table, preparer.transform(table).split(preparer.widths, dim=1), strict=True):
        squares = torch.pdist(z).square()
        assert squares[squares > 0].mean() == pytest.approx(6 if name == "rating" else 2, rel=0.25), name


@given(st.integers(0, 1000), st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([0, 1000]))
def test_units_do_not_matter_order_is_kept_and_the_way_back_is_exact(seed, scale, offset):
    table = columns_of_every_law(seed, 200)
    moved = (table + offset) * scale
    preparer = fitted(TablePreparer(), moved)
    z = preparer.transform(moved)
    torch.testing.assert_close(z, fitted(TablePreparer(), table).transform(table), rtol=1e-6, atol=1e-6)
    assert (z.gather(0, torch.tensor(table.to_numpy()).argsort(0)).diff(dim=0) >= 0).all()
    np.testing.assert_allclose(preparer.inverse(z) / scale - offset, table, rtol=1e-6, atol=1e-6)


def test_skewed_amounts_are_straightened_and_separate_groups_are_not():
    table = columns_of_every_law(0, 2000)[["normal", "money", "debts"]]
    table["groups"] = table["normal"] + np.repeat([0, 12, 25], [1800, 130, 70])
    preparer = fitted(TablePreparer(), table)
    assert preparer.logged.tolist() == [1, 2]
    assert np.abs(skew(preparer.transform(table)[:, 1:3])).max() < 1 < 10 < np.abs(skew(table.iloc[:, 1:3])).min()


def test_wild_values_neither_flatten_a_column_nor_lose_their_order():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    x[:3, 0] = [9999, 1e6, 1e12]
    z = fitted(TablePreparer(), x).transform(x)[:, 0]
    assert z[3:].std() == pytest.approx(1, abs=0.05) and z[3:].max() < z[0] < z[1] < z[2] < 20


def test_rare_unseen_and_missing_categories():
    table = pd.DataFrame({"city": ["Oslo"] * 6 + ["Rome"] * 3 + ["Bern", None], "code": pd.Categorical([7] * 11)})
    preparer = fitted(TablePreparer(), table)
    assert preparer.words == [["Oslo", "Rome"], ["7"]]
    new = pd.DataFrame({"code": [7.0, 7, 8, np.nan, 7], "city": ["ROME ", "Bern", "Lima", "Oslo", ""]})
    z = preparer.transform(new)
    expected = [[0, 1, 0, 1, 0], [0, 0, 1, 1, 0], [0, 0, 1, 0, 1], [1, 0, 0, -1, -1], [-1, -1, -1, 1, 0]]
    assert z.nan_to_num(-1).tolist() == expected
    assert preparer.spell(preparer.inverse(z))["city"][[0, 3, 4]].tolist() == ["Rome", "Oslo", None]


def test_columns_that_are_constant_or_empty_stay_finite():
    table = pd.DataFrame({"same": [5.0] * 4, "none": np.nan, "names": list("abcd"), "x": [1.0, 2, 3, np.nan]})
    z = fitted(TablePreparer(), table).transform(table)
    assert z[:, [0, 2]].std(0).tolist() == [0, 0] and z.isnan().sum(0).tolist() == [0, 4, 0, 1]


def test_without_robustness_it_only_divides_by_the_standard_deviation():
    table = columns_of_every_law(0)
    np.testing.assert_allclose(fitted(TablePreparer(robust=False), table).transform(table), table / table.std(ddof=0))


def test_it_is_a_stage_of_a_pipeline_that_takes_frames(tmp_path):
    table = customers(300).drop(columns="kind")
    pipeline = torchml.fit(torchml.Pipeline(TablePreparer(), torchml.SOM((3, 3))), table)
    torchml.save(pipeline, tmp_path / "model.safetensors")
    loaded = torchml.load(tmp_path / "model.safetensors")
    assert loaded.predict(table.iloc[:5, ::-1]).equal(pipeline.predict(table)[:5])


@pytest.mark.parametrize(
    ("change", "words"),
    [({"spend": "much"}, "'spend' held numbers"), ({"spend": np.inf}, "'spend' is infinite")],
)
def test_a_bad_column_is_named(change, words):
    table = customers(50)
    with pytest.raises(torchml.InputError, match=words):
        fitted(TablePreparer(), table).transform(table.assign(**change))


def test_dates_and_unknown_weights_are_refused():
    with pytest.raises(torchml.InputError, match="'day' holds datetime"):
        fitted(TablePreparer(), customers(50).assign(day=pd.Timestamp(0)))
    with pytest.raises(torchml.InputError, match="'spent'"):
        fitted(TablePreparer({"spent": 2}), customers(50))
