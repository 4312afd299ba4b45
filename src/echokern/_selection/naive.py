"""The forecasts that any other has to beat."""

from .._forecasting.adjusted import Adjusted


def naive_forecasters(seasons: list[float]) -> list[tuple[str, Adjusted]]:
    """With their names. There is a seasonal one for each season."""
    seasonal = [("seasonal naive", Adjusted(seasons=[round(each)], level_rate=0, season_rate=1)) for each in seasons]
    return [("mean", Adjusted(level_rate=0)), ("persistence", Adjusted(level_rate=1)), *seasonal]
