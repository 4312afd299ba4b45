"""Choose a forecaster by its errors on held-out rows: `AutoForecaster`, and backtests."""

from . import records as records  # so that whatever is imported from this layer can be saved
