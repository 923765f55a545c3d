from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.loggers import Logger
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import torchml
from tests.harness import LearnerContract
from tests.tables.inputs import customers, fitted
from torchml import TableMap, TablePreparer
from torchml.tables.imputation import imputation_errors
from torchml.tables.profiles import AVERAGE, Profile, Trait, cluster_names


class TestTableMap(LearnerContract):
    stop_after = 2

    def make(self):
        return TableMap((3, 4), n_clusters=3, epochs=4, final_radius=0.7)

    def inputs(self):
        return customers(200).round()


def test_skewed_amounts_do_not_hide_the_kinds_of_customer():
    table = customers(2000)
    amounts = table[["recency", "orders", "spend"]].copy()
    amounts.loc[:4, "spend"] *= 10_000
    scores = [
        adjusted_rand_score(
            table["kind"], fitted(TableMap(n_clusters=4, robust=robust), amounts).assign(amounts).cluster
        )
        for robust in (True, False)
    ]
    assert scores[0] > 0.88 and scores[1] < 0.7


def test_rows_with_no_clear_groups_are_cut_into_segments_and_two_clear_groups_stay_two():
    x = np.random.default_rng(0).normal(size=(800, 6))
    sizes = fitted(TableMap(), x).assign(x).cluster.bincount()
    assert len(sizes) >= 3 and sizes.max() < 400
    x[:300, :3] += 4
    assert fitted(TableMap(), x).assign(x).cluster.bincount().tolist() == [500, 300]


def test_a_name_is_not_also_true_of_another_cluster():
    def profile(*phrases):
        return Profile([Trait(1 - place / 10, phrase, "") for place, phrase in enumerate(phrases)], {})

    found = [profile("a", "b", "c", "d"), profile("a", "b", "e", "c"), profile(), profile()]
    assert cluster_names(found) == ["a, b, c, d", "a, b, e", f"{AVERAGE} (2)", f"{AVERAGE} (3)"]


def test_case_counts_only_in_short_codes_that_it_tells_apart():
    table = pd.DataFrame({"online": ["yes", "no", "no"] * 4, "gene": ["AA", "Aa", "AA"] * 4})
    preparer = fitted(TablePreparer(), table)
    new = preparer.read(pd.DataFrame({"online": ["YES", "NO"], "gene": ["Aa", "aa"]}))
    assert [own.tolist() for own in preparer.spell(new[:]).values()] == [["yes", "no"], ["Aa", "(other)"]]


def test_a_table_of_categories_alone():
    random = np.random.default_rng(0)
    party = random.random(400) < 0.4
    votes = pd.DataFrame(np.where(party[:, None] ^ (random.random((400, 12)) < 0.2), "y", "n"))
    votes = votes.mask(random.random(votes.shape) < 0.05)
    assert adjusted_rand_score(party, fitted(TableMap(n_clusters=2), votes).assign(votes).cluster) > 0.8


@pytest.mark.parametrize("n_wild", [1, 3])
def test_wild_training_rows_are_the_most_anomalous_and_make_no_cluster(n_wild):
    x = np.random.default_rng(0).normal(size=(1000, 4))
    x[:n_wild] = 9999
    found = fitted(TableMap(n_clusters=3), x).assign(x)
    assert found.anomaly[:n_wild].min() > found.anomaly[n_wild:].max()
    assert found.flagged[:n_wild].all() and found.flagged.sum() < 20 and found.cluster.bincount().min() > 100


def test_one_wild_cell_is_flagged_among_many_columns():
    x = np.random.default_rng(0).normal(size=(300, 200))
    x[7, 5] = 9999
    model = fitted(TableMap((4, 4), n_clusters=2), x)
    assert model.assign(x).flagged.nonzero().tolist() == [[7]] and model.explain(x).shares[7, 5] > 0.99


def test_left_out_rows_are_read_in_the_training_rows_words():
    table, logger = customers(200), Mock(spec=Logger, name="log", save_dir=None)
    left_out = table[table["kind"] == "loyal"]
    model = torchml.fit(TableMap((3, 3), epochs=2), table, validation=left_out, logger=logger)
    logged = [call.args[0] if call.args else call.kwargs["metrics"] for call in logger.log_metrics.call_args_list]
    errors = [value for metrics in logged for name, value in metrics.items() if "val_quantization_error" in name]
    assert len(errors) > 1 and errors[-1] == pytest.approx(model.assign(left_out).distance.mean().item(), rel=0.05)


def test_a_weight_lets_a_column_decide():
    table = customers(500).drop(columns="kind")
    model = fitted(TableMap(n_clusters=4, column_weights={"region": 30}), table)
    assert adjusted_rand_score(table["region"], model.assign(table).cluster) > 0.95
    assert {name.split(",")[0] for name in model.cluster_names} == {f"region is {one}" for one in table["region"]}


def test_gaps_are_filled_in_the_tables_own_units_and_words():
    whole = customers(800).drop(columns="kind").set_axis(range(5, 805))
    table = whole.copy()
    table.iloc[::10, 2] = table.iloc[5::10, 3] = None
    model = fitted(TableMap(), table)
    filled = model.impute(table.assign(note="kept"))
    pd.testing.assert_frame_equal(filled.drop(columns="note").where(table.notna()), table, check_dtype=False)
    assert np.log(filled["spend"] / whole["spend"])[::10].abs().median() < 0.6
    assert (filled["plan"] == whole["plan"])[5::10].mean() > 0.7
    errors = imputation_errors(model, model.read(table))
    assert errors["imputation_rmse"] < 0.8 * errors["column_mean_rmse"]
    assert errors["imputation_accuracy"] > errors["commonest_word_accuracy"]


def test_the_responsible_column_may_be_a_category():
    table = customers(600).drop(columns="kind")
    model = fitted(TableMap(), table)
    shares, expected = model.explain(table[:20].assign(region="the moon"))
    torch.testing.assert_close(shares.sum(1), torch.ones(20, dtype=shares.dtype))
    assert shares.mean(0).argmax() == 4 and set(model.preparer.spell(expected)["region"]) <= set(table["region"])


def read(real_data, name, label):
    table = pd.read_csv(real_data / "tables" / name)
    return table.drop(columns=label), table[label]


def test_the_votes_of_congress_give_the_parties(real_data):
    votes, party = read(real_data, "vote.csv", "Class")
    assert adjusted_rand_score(party, fitted(TableMap(n_clusters=2), votes).assign(votes).cluster) >= 0.55


def test_calcifications_are_anomalies(real_data):
    spots, kind = read(real_data, "mammography.csv.gz", "class")
    assert roc_auc_score(kind, fitted(TableMap(), spots).assign(spots).anomaly) >= 0.86


def test_the_census_gives_segments_of_useful_sizes_and_incomes(real_data):
    people, income = (part[::4] for part in read(real_data, "adult.csv.gz", "income"))
    clusters = fitted(TableMap(), people).assign(people).cluster.numpy()
    shares, rates = np.bincount(clusters) / len(clusters), (income == ">50K").groupby(clusters).mean()
    assert shares.min() > 0.03 and shares.max() < 0.5 and rates.max() - rates.min() > 0.35
