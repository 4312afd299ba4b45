"""Choose a forecaster by its errors on held-out rows: `AutoForecaster`, and backtests."""
