"""scikit-learn's estimator protocol, without importing scikit-learn."""

from __future__ import annotations

import inspect
import reprlib
from typing import Any, ClassVar, Self

import numpy as np

from gmmcore._types import Array, Data
from gmmcore.data import Rows, Source, as_source
from gmmcore.data.validation import check_columns
from gmmcore.exceptions import InvalidParameterError, NotFittedError, compatible

_WEIGHTED_METHODS = ("fit", "partial_fit", "score")


class Estimator:
    """`__init__` only stores its arguments. A fit publishes all its results at once, at its end."""

    _estimator_type: ClassVar[str]

    n_features_in_: int
    feature_names_in_: Array

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep the constructor's `locals()`, unchecked, as scikit-learn requires."""
        vars(self).update({n: v for n, v in arguments.items() if n not in ("self", "__class__")})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in sorted(self._defaults())}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, by name."""
        valid = sorted(self._defaults())
        if unknown := params.keys() - valid:
            name = min(unknown)
            raise InvalidParameterError(
                f"Invalid parameter {name!r} for estimator {self}. Valid parameters are: {valid}."
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}={reprlib.repr(value)}"
            for name, default in self._defaults().items()
            if repr(value := getattr(self, name)) != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=self._estimator_type, target_tags=TargetTags(required=False))

    def get_metadata_routing(self) -> Any:
        """Which methods want `sample_weight` from scikit-learn's meta-estimators."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if hasattr(self, "_metadata_request"):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in _WEIGHTED_METHODS:
            function = getattr(self, method, None)
            if function and "sample_weight" in inspect.signature(function).parameters:
                getattr(request, method).add_request(param="sample_weight", alias=None)
        return request

    def _request(self, method: str, alias: bool | str | None) -> Self:
        request = self.get_metadata_routing()
        getattr(request, method).add_request(param="sample_weight", alias=alias)
        self._metadata_request: Any = request
        return self

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether, or under what name, meta-estimators pass `sample_weight` to `fit`."""
        return self._request("fit", sample_weight)

    def set_partial_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """As `set_fit_request`, for `partial_fit`."""
        return self._request("partial_fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """As `set_fit_request`, for `score`."""
        return self._request("score", sample_weight)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise compatible(
                NotFittedError,
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.",
            )

    @property
    def _names(self) -> Array | None:
        return getattr(self, "feature_names_in_", None)

    def _width(self) -> int:
        return self.n_features_in_

    def _known_source(self, X: Data, sample_weight: Data = None) -> Source:
        """X, if it has the columns that this estimator was fitted on."""
        self._require_fit()
        source = as_source(X, sample_weight)
        check_columns(source, type(self).__name__, self._width(), self._names)
        return source

    def _require_same_columns(self, other: Any) -> None:
        self._require_fit()
        columns = Rows(np.empty((0, self._width())), names=self._names)
        if not hasattr(other, "n_features_in_"):
            raise compatible(NotFittedError, f"The other {type(other).__name__} is not fitted yet.")
        names = getattr(other, "feature_names_in_", None)
        check_columns(columns, "the other model", other.n_features_in_, names)

    def _publish(self, n_features: int, names: Array | None, **fitted: Any) -> Self:
        """Replace the last fit's attributes in one step, which nothing can interrupt halfway."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        named = {} if names is None else {"feature_names_in_": names}
        self.__dict__ = {**kept, "n_features_in_": n_features, **named, **fitted}
        return self


def weight_argument(sample_weight: Data) -> dict[str, Data]:
    """For calling a `fit` that may take no weights."""
    return {} if sample_weight is None else {"sample_weight": sample_weight}


def last_step(model: Any) -> Any:
    """The estimator that ends a Pipeline; anything else as it is."""
    return last_step(model.steps[-1][1]) if hasattr(model, "steps") else model
