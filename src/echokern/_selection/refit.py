"""Fit the chosen models again on all rows, and check that they are still sound."""

from typing import Any

from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._forecasting.base import BaseForecaster
from .._forecasting.ensemble import Ensemble
from .trials import SEARCHED_ROWS, Trial, leaves_range, newest

_ENOUGH_WEIGHT, _MILD_STRAYING = 0.3, 0.2
# Factors on alpha, tried in turn if a refit strays where its trial did not.
_STEADYING = (1, 5, 30)


def combined(weights: dict[BaseForecaster, float], batch: LabelledBatch) -> BaseForecaster:
    """Of members that are fitted on these rows."""
    if len(weights) == 1:
        return next(iter(weights))
    return Ensemble([clone(member) for member in weights], list(weights.values()))._of(batch, list(weights))


def on_all_rows(chosen: dict[Trial, float], batch: LabelledBatch) -> dict[Trial, BaseForecaster]:
    """Without the members that stray more than their trials did, unless too little else is left."""
    refits, tolerated = {trial: _refitted(trial, batch) for trial in chosen}, 0.0
    if sum(chosen[trial] for trial, (_, excess) in refits.items() if excess <= 0) < _ENOUGH_WEIGHT:
        tolerated = max(_MILD_STRAYING, min(excess for _, excess in refits.values()))
    return {trial: model for trial, (model, excess) in refits.items() if excess <= tolerated}


def _refitted(trial: Trial, batch: LabelledBatch) -> tuple[BaseForecaster, float]:
    """The model that strays least, and the share of its long forecasts by which that is more than its trial."""
    if not trial.track:
        return clone(trial.fitted)._fitted(batch), 0.0
    tried, recent = {}, newest(batch, SEARCHED_ROWS)
    for factor in _STEADYING:
        model: Any = clone(trial.fitted)
        getattr(model, "forecaster", model).alpha *= factor
        model = model._fitted(batch)
        inner, left = (model.forecaster_, model._left_of(recent)[0]) if trial.track.adjusted else (model, recent)
        tried[model] = leaves_range(inner, left) - (trial.leaves_range or 0) - 0.1 * bool(trial.leaves_range)
        if tried[model] <= 0:
            break
    return min(tried.items(), key=lambda item: item[1])
