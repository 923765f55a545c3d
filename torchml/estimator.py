"""Any learner as a scikit-learn estimator."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import torchml
from torchml.errors import InputError
from torchml.learner import Learner
from torchml.pipeline import Pipeline
from torchml.training.progress import StepCounter

FLOATS = (np.float64, np.float32)  # anything else becomes the first
ERRORS = ("quantization_error", "contrast")  # the measures of which `score` is the negative


def as_estimator(model: Learner) -> Any:
    """A scikit-learn estimator whose parameters are the model's arguments. NumPy arrays come out.

    `fit(X, y, **options)` trains a new model as `torchml.fit` would, and keeps it as `model_`. If `model` is fitted
    already, the estimator starts with it.

    >>> from sklearn.base import clone
    >>> estimator = clone(as_estimator(torchml.Whitening())).set_params(n_components=2)
    >>> estimator.fit_transform(np.random.rand(50, 3)).shape
    (50, 2)
    """
    if not isinstance(model, Learner):
        remedy = "wrap each learner, and join them in scikit-learn's Pipeline"
        raise InputError(f"as_estimator takes one learner, not a {type(model).__name__}: {remedy}")
    if isinstance(model, torchml.Forecaster):
        raise InputError("a Forecaster continues series, and an estimator maps rows: use its own forecast method")
    if isinstance(model, torchml.SOMStack):
        raise InputError("a SOMStack gives an answer for each of its maps, and an estimator gives one: wrap one map")
    learner: Any = type(model)
    estimator = _class_for(learner, tuple(model.arguments))(**model.arguments)
    if model.fitted:
        estimator.adopt(model)
    return estimator


def _learner_has(method: str) -> Callable[["Estimator"], bool]:
    return lambda estimator: hasattr(estimator.learner, method)


class Estimator(BaseEstimator):
    """scikit-learn reads an estimator's parameters from its class, so each kind of `learner` gets a subclass."""

    learner: type[Learner]
    model_: Any

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        inputs, labels = self._training_data(X, y)
        counter = StepCounter()
        options["callbacks"] = [counter, *options.get("callbacks", [])]
        self.model_ = torchml.fit(self.learner(**self.get_params(deep=False)), inputs, labels=labels, **options)
        self.n_iter_ = counter.n_steps
        return self

    def adopt(self, model: Learner) -> None:
        self.model_ = model

    @available_if(_learner_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        inputs = self._new_data(X)
        return self.model_.predict(inputs).cpu().numpy()

    @available_if(_learner_has("predict"))
    def fit_predict(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        return self.fit(X, y, **options).predict(X)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")  # a fit that failed leaves `n_features_in_` behind

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        return X, None

    def _new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        return X

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self.learner, tuple(self.get_params(deep=False))), self.__getstate__()


class NumericEstimator(Estimator):
    """For the learners of tables, whose input scikit-learn checks in its own way."""

    def adopt(self, model: Learner) -> None:
        super().adopt(model)
        self.n_features_in_ = model.n_features
        if model.columns:
            self.feature_names_in_ = np.array(model.columns, dtype=object)

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        if not self.learner.needs_labels:
            return self._validated(X, ensure_min_samples=2), None
        X, y = self._validated(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        return X, y

    def _new_data(self, X: Any) -> Any:
        return self._validated(super()._new_data(X), reset=False)

    def _validated(self, X: Any, *y: Any, **settings: Any) -> Any:
        reads_frames = issubclass(self.learner, torchml.TablePreparer | torchml.TableMap | torchml.FeatureSelector)
        if reads_frames and hasattr(X, "iloc"):  # with its categories, and the names that arguments refer to
            return validate_data(self, X, *y, skip_check_array=True, **settings)
        finite = "allow-nan" if self.learner.takes_gaps else True
        return validate_data(self, X, *y, dtype=FLOATS, ensure_all_finite=finite, **settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.learner.takes_gaps
        tags.target_tags.required = self.learner.needs_labels
        return tags


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NumericEstimator):
    """`transform` is the model's `forward`: sources, chosen columns, or the distances to a map's units."""

    def transform(self, X: Any) -> np.ndarray:
        X = self._new_data(X)
        pipeline = Pipeline.of(self.model_)
        with torch.no_grad():
            outputs = pipeline.outputs(pipeline.read(X).to(pipeline.device)).collect()
        return outputs.cpu().numpy().astype(getattr(X, "dtype", np.float64), copy=False)

    @available_if(_learner_has("inverse"))
    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        outputs = torch.tensor(check_array(X, dtype=FLOATS, ensure_all_finite="allow-nan"), device=self.model_.device)
        return self.model_.inverse(outputs).detach().cpu().numpy()

    @available_if(_learner_has("partial_fit"))
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        is_first = not hasattr(self, "model_")
        X = self._validated(X, reset=is_first)
        model: Any = self.learner(**self.get_params(deep=False)) if is_first else self.model_
        self.model_ = model.partial_fit(X)
        return self

    @available_if(lambda self: not self.learner.needs_labels and self.learner.measures is not Learner.measures)
    def score(self, X: Any, y: Any = None) -> float:
        """Higher is better: the negative of a map's quantization error, or of an ICA's contrast."""
        X = self._new_data(X)
        with torch.no_grad():
            measures = self.model_.measures(self.model_.read(X).to(self.model_.device))
        return -next(iter([measures[name] for name in ERRORS if name in measures] or measures.values()))

    @property
    def _n_features_out(self) -> int:
        return self.model_(torch.ones(1, self.n_features_in_, device=self.model_.device)).shape[-1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Selector(Transformer):
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The chosen columns keep their names."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return names[self.model_.selected.tolist()]


class Classifier(ClassifierMixin, NumericEstimator):
    def adopt(self, model: Any) -> None:
        super().adopt(model)
        self.classes_ = np.asarray(model.classes)

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        X, y = super()._training_data(X, y)
        self.classes_ = np.unique(y)
        return X, y

    def predict(self, X: Any) -> np.ndarray:
        X = self._new_data(X)
        found = self.model_.predict(X)
        return np.asarray(found.cpu() if isinstance(found, torch.Tensor) else found, dtype=self.classes_.dtype)


@cache
def _class_for(learner: type[Learner], names: tuple[str, ...]) -> type[Estimator]:
    base: type[Estimator] = Transformer
    if issubclass(learner, torchml.TextCategorizer | torchml.ImageClusterer):
        base = Estimator
    elif issubclass(learner, torchml.FeatureSelector):
        base = Selector
    elif learner.needs_labels and hasattr(learner, "predict"):
        base = Classifier
    declared: dict[str, inspect.Parameter] = {}
    for ancestor in reversed(learner.__mro__):  # a learner may hand **options on to its parent
        declared |= dict(inspect.signature(ancestor.__init__).parameters)  # type: ignore[misc]
    if issubclass(learner, torchml.TableMap):  # which hands them on to its map
        declared = dict(inspect.signature(torchml.SOM).parameters) | declared
    signature = inspect.Signature([declared[name].replace(kind=inspect.Parameter.KEYWORD_ONLY) for name in names])

    def __init__(self: Any, **given: Any) -> None:
        arguments = signature.bind(**given)
        arguments.apply_defaults()
        for name, value in arguments.arguments.items():
            setattr(self, name, value)

    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    __init__.__signature__ = signature.replace(parameters=[receiver, *signature.parameters.values()])  # type: ignore[attr-defined]
    members = {"__init__": __init__, "__doc__": learner.__doc__, "__module__": __name__, "learner": learner}
    return type(f"{learner.__name__}Estimator", (base,), members)


def _blank(learner: Any, names: tuple[str, ...]) -> Estimator:
    return object.__new__(_class_for(learner, names))
