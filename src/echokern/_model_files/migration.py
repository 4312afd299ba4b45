"""Give a model from a file of an older format version the fields that it lacks."""

from typing import Any

import numpy as np

from .._forecasting.adjusted import Adjusted
from .._forecasting.base import BaseForecaster
from .._forecasting.ensemble import Ensemble
from .._forecasting.stepping import SteppingForecaster
from .._selection.auto import AutoForecaster


def migrate(model: Any, version: int) -> None:
    if version == 1 and isinstance(model, BaseForecaster) and hasattr(model, "schema_"):
        _from_version_1(model)


def _from_version_1(model: Any) -> None:
    """It had no screen and no journal, its seasons counted rows, and only an `Adjusted` knew of floors."""
    width = model.schema_.width
    model.screen_ = model.journal_ = None
    if isinstance(model, SteppingForecaster):
        model.tiers_ = None
    for part in model._parts:
        _from_version_1(part)
    if isinstance(model, Adjusted):
        model.local_clock_ = False
    else:
        model.floor_ = np.any([np.zeros(width, bool), *(part.floor_ for part in model._parts)], axis=0)
    if isinstance(model, Ensemble):
        n_inputs = len(model.schema_.categories or []) or model.schema_.known_width
        model.columns_of_ = [list(range(width)) for _ in model.forecasters_]
        model.inputs_of_ = [list(range(n_inputs)) for _ in model.forecasters_]
    if isinstance(model, AutoForecaster):
        model.lost_to_naive_ = model.validation_error_ > model.naive_error_
