"""The estimators that map inputs to targets: `Regressor` and `Classifier`."""

from . import records as records  # so that whatever is imported from this layer can be saved
