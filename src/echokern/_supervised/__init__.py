"""The estimators that map inputs to targets: `Regressor` and `Classifier`."""
