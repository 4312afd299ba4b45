"""The record of a model file that the automatic forecaster is saved as."""

from .._forecasting.records import FORECASTER
from .._persistence.mapping import register
from .auto import AutoForecaster

register("auto_forecaster", AutoForecaster, FORECASTER | {"chosen": "best_estimator_", "trials": "_records_"})
