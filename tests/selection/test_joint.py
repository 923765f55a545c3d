import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import rankdata
from sklearn.datasets import make_friedman1
from sklearn.metrics import mutual_info_score

import torchml
from tests.tables.inputs import fitted
from torchml import FeatureSelector
from torchml.selection.classes import Target, balanced_rows, stratified_rows
from torchml.selection.comparison import compare
from torchml.selection.information import _edges
from torchml.selection.screening import Term, prospects_of


def churn(seed, n=1500):
    """Three copies of one cause, two causes that act only together, a category that matters, and noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 7)), columns=["a", "x1", "x2", "n1", "n2", "n3", "n4"])
    table["a_copy"] = np.exp(table["a"])
    table["a_noisy"] = table["a"] + 0.1 * random.normal(size=n)
    table["contract"] = random.choice(["monthly", "yearly", "trial"], n)
    table["region"] = random.choice(list("NESW"), n)
    logit = 1.5 * table["a"] + 3 * np.sign(table["x1"] * table["x2"]) + 2 * (table["contract"] == "monthly")
    return table, np.where(logit + random.logistic(size=n) > 0, "yes", "no")


@pytest.mark.parametrize("seed", range(3))
def test_one_copy_both_of_a_pair_and_the_category(seed):
    table, labels = churn(seed)
    model = fitted(FeatureSelector(), table, labels)
    copies = {"a", "a_copy", "a_noisy"}
    assert set(model.names) - copies == {"x1", "x2", "contract"} and len(model.names) == 4
    assert model.partners[1:3].tolist() == [2, 1] and (model.repeats >= 0).sum() == 2
    assert set(fitted(FeatureSelector(n_selected=2), table, labels).names) == {"x1", "x2"}
    assert len(copies & set(fitted(FeatureSelector(n_selected=6), table, labels).names)) == 1
    assert copies <= set(fitted(FeatureSelector("score"), table, labels).names)
    with pytest.raises(torchml.InputError, match=r"frame\[selector.names\]"):
        model(torch.zeros(11))


def test_a_categorys_score_is_its_mutual_information_less_its_bias():
    table, labels = churn(0)
    model = fitted(FeatureSelector("score"), table[["contract"]], labels)
    assert model.scores[0] == pytest.approx((mutual_info_score(table["contract"], labels) - 2 / 3000) / np.log(2))


@pytest.mark.parametrize("n_values", [1, 2, 7, 1000])
def test_a_values_bin_is_that_of_its_mean_rank(n_values):
    values = np.random.default_rng(0).integers(n_values, size=240).astype(float)
    with_gaps = torch.tensor([*np.sort(values), np.nan, np.nan])[:, None]
    for n_bins in 2, 7, 32:
        bins = torch.searchsorted(_edges(with_gaps, n_bins)[0], torch.tensor(values), right=True)
        assert bins.tolist() == ((rankdata(values) - 0.5) * n_bins // 240).tolist()


def test_a_pair_is_found_across_the_blocks_of_a_wide_table():
    x = np.random.default_rng(0).normal(size=(600, 80))
    assert sorted(fitted(FeatureSelector(), x, x[:, 5] * x[:, 75] > 0).selected.tolist()) == [5, 75]


def test_copies_of_a_column_do_not_hide_its_partner():
    random = np.random.default_rng(0)
    a, partner, noise = random.normal(size=(3, 2000))
    copies = a[:, None] + 0.02 * random.normal(size=(2000, 20))
    model = fitted(FeatureSelector(), np.column_stack([partner, copies]), 3 * a + 0.6 * a * partner + noise)
    assert len(model.selected) == 2 and 0 in model.selected


def test_a_gain_is_the_variance_that_least_squares_loses_without_the_column():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3)) @ [[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]
    y = x[:, 0] + x[:, 1] + random.normal(size=4000)

    def left(columns):
        return np.linalg.lstsq(np.column_stack([x[:, columns], np.ones(4000)]), y)[1][0] / 4000 / y.var()

    expected = [left([1]) - left([0, 1]), left([0]) - left([0, 1]), 0]
    np.testing.assert_allclose(fitted(FeatureSelector(), x, y).gains, expected, atol=0.005)


def test_a_terms_prospect_is_what_least_squares_gains_with_it():
    table, labels = churn(0, n=300)
    table.loc[::7, "n1"], table["constant"], table["same"] = np.nan, 1.0, table["a"]
    model = fitted(FeatureSelector("score"), table, labels)
    search = model._search(model.read(table).annotated(labels, None))
    search.grow()
    pairs = [Term((3, 9), curved=True), Term((9, 10), curved=True), Term((0, 1), curved=False)]
    for prospects in search.singles.prospects(), prospects_of(pairs, search.rough_curves, search.basis, search.left):
        for term, explained, n_added in zip(*prospects, strict=True):
            design = np.column_stack([np.ones(300), search.basis, term.functions(search.curves)])
            coefficients, _, rank, _ = np.linalg.lstsq(design, search.left.numpy(), rcond=1e-6)
            assert explained.item() == pytest.approx(np.square(design @ coefficients).sum(), abs=1e-4)
            assert n_added.item() == pytest.approx(rank - 1 - search.basis.shape[1], abs=0.2)


def test_categories_that_matter_only_together():
    codes = np.random.default_rng(0).integers(4, size=(1000, 10))
    model = fitted(FeatureSelector(), pd.DataFrame(codes.astype(str)), (codes[:, 3] + codes[:, 8]) % 4 < 2)
    assert sorted(model.names) == ["3", "8"]


def test_a_wide_table_with_few_rows_keeps_several_causes_and_no_noise():
    x, labels = np.random.default_rng(0).normal(size=(80, 300)), np.arange(80) % 2
    x[:, :40] += 1.2 * labels[:, None]
    selected = fitted(FeatureSelector(), x, labels).selected
    assert len(selected) >= 4 and selected.max() < 40


def test_near_copies_both_stay_when_their_difference_matters():
    x = np.random.default_rng(0).normal(size=(1000, 5))
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    assert sorted(fitted(FeatureSelector(), x, x[:, 0] - x[:, 1]).selected.tolist()) == [0, 1]


@pytest.mark.parametrize("rate", [0.03, 0.5])
def test_noise_is_seldom_taken_for_a_cause(rate):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(20):
        table = pd.DataFrame(random.lognormal(size=(400, 8))).assign(rare=random.geometric(0.3, 400).astype(str))
        alarms += fitted(FeatureSelector(), table, np.arange(400) < 400 * rate).gains.any()
    assert alarms <= 2


def test_a_number_as_the_target():
    x, y = make_friedman1(600, 15, noise=1, random_state=0)
    assert sorted(fitted(FeatureSelector(), x, y).selected.tolist()) == [0, 1, 2, 3, 4]
    table = compare(x, y, {}, most_rows=200).set_index("classifier")
    assert table["r2"]["SVM"] > 0.5 and table["r2"]["mean"] == pytest.approx(0, abs=0.02)
    assert Target.of([0, 0, 0, 0, 0, 0, 0, 0, 0, 5], "number").numbers.tolist() == [0] * 9 + [1]


def test_samples_keep_the_classes_shares_or_the_rare_classes_rows():
    numbers = torch.tensor([0] * 900 + [1] * 80 + [2] * 20)
    assert numbers[stratified_rows(numbers, 100, torch.Generator())].bincount().tolist() == [90, 8, 2]
    assert numbers[balanced_rows(numbers, 100, torch.Generator())].bincount().tolist() == [40, 40, 20]


def test_the_checking_account_leads_in_the_german_credit_data(real_data):
    table = pd.read_csv(real_data / "tables/credit.csv").drop(columns="customer_id")
    labels = table.pop("class")
    model = fitted(FeatureSelector(), table, labels)
    assert model.names[0] == table.columns[model.scores.argmax().item()] == "checking_status"
