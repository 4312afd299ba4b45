"""The search behind AutoForecaster."""
