"""The record of a model file that the automatic forecaster is saved as."""

from .._forecasting.records import WITH_PRIOR
from .._persistence.mapping import register
from .auto import AutoForecaster

register("auto_forecaster", AutoForecaster, WITH_PRIOR | {"chosen": "best_estimator_", "trials": "_records_"})
