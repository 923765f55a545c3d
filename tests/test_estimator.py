import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import torchml
from torchml import as_estimator

IN_TIME = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "a row's winner depends on the rows before it",
)
X, _ = load_iris(return_X_y=True, as_frame=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "exceptions"),
    [
        (torchml.Whitening(), {}),
        (torchml.FastICA(max_iter=5), {}),
        (torchml.NaturalGradientICA(max_iter=5), {}),
        (torchml.SOM((2, 3), epochs=2), {}),
        (torchml.FuzzyARTMAP(), {}),
        (torchml.RecurrentSOM((2, 2), epochs=1), IN_TIME),
    ],
    ids=lambda value: type(value).__name__,
)
def test_scikit_learns_own_checks(model, exceptions):
    check_estimator(as_estimator(model), expected_failed_checks=exceptions)


def test_a_search_reaches_the_arguments():
    assert as_estimator(torchml.FastICA(2)).get_params() == torchml.FastICA(2).arguments
    pipeline = make_pipeline(as_estimator(torchml.Whitening()), LogisticRegression())
    is_wide = X.iloc[:, 1] > 3  # which the first component hardly tells
    search = GridSearchCV(pipeline, {"whiteningestimator__n_components": [1, 3]}, cv=3).fit(X, is_wide)
    assert search.best_estimator_[0].model_.rank == 3 and search.best_score_ > 0.8
    assert GridSearchCV(as_estimator(torchml.SOM()), {"shape": [(1, 2), (4, 4)]}, cv=2).fit(
        X.sample(frac=1, random_state=0)
    ).best_params_ == {"shape": (4, 4)}


def test_a_fitted_model_is_ready_and_gives_frames_and_its_inverse():
    ica = torchml.fit(torchml.FastICA(), X)
    estimator = as_estimator(ica).set_output(transform="pandas")
    sources = estimator.transform(X)
    assert isinstance(sources, pd.DataFrame)
    np.testing.assert_allclose(sources, ica(torch.tensor(X.to_numpy())))
    np.testing.assert_allclose(estimator.inverse_transform(sources), X, atol=1e-6)


def test_texts_go_in_as_they_are():
    texts = [
        f"{a} {b} {c}"
        for words in (["goal", "team", "match"], ["bank", "loan", "rate"])
        for a in words
        for b in words
        for c in words
    ]
    found = as_estimator(torchml.TextCategorizer(2)).fit(texts).predict(texts)
    assert len(set(found[:27])) == len(set(found[27:])) == 1 and found[0] != found[-1]


@pytest.mark.parametrize(
    "model", [torchml.Pipeline(torchml.FastICA()), torchml.Forecaster(3), torchml.SOMStack([torchml.SOM((2, 2))])]
)
def test_what_is_no_estimator_is_refused(model):
    with pytest.raises(torchml.InputError):
        as_estimator(model)


def test_the_learners_of_tables_get_names_and_categories():
    frame = X.assign(kind=np.repeat(["a", "b", "c"], 50))
    model = torchml.TableMap((3, 3), column_weights={"kind": 2}, epochs=2)
    estimator = clone(as_estimator(model)).set_params(wrap=False)
    assert estimator.fit_predict(frame).tolist() == torchml.fit(model, frame).predict(frame).tolist()
    assert estimator.set_output(transform="pandas").transform(frame).shape == (150, 9) and estimator.score(frame) < 0
    prepared = as_estimator(torchml.TablePreparer()).fit_transform(frame)
    np.testing.assert_allclose(prepared, torchml.fit(torchml.TablePreparer(), frame).transform(frame))

    selector = as_estimator(torchml.FeatureSelector(n_selected=2)).set_output(transform="pandas")
    chosen = selector.fit_transform(X, frame.kind)
    pd.testing.assert_frame_equal(chosen, X[selector.model_.names])


def test_a_failed_fit_leaves_it_unfitted():
    estimator = as_estimator(torchml.FastICA()).set_params(n_components=-1)
    with pytest.raises(torchml.InputError):
        estimator.fit(X)
    with pytest.raises(NotFittedError):
        estimator.transform(X)
