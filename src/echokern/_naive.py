"""The forecasts that any other has to beat."""

from ._adjusted import Adjusted


def naive_forecasters(seasons: list[float]) -> dict[str, Adjusted]:
    """The seasonal one repeats the shortest season."""
    found = {"mean": Adjusted(level_rate=0), "persistence": Adjusted(level_rate=1)}
    if seasons:
        found["seasonal naive"] = Adjusted(seasons=[round(min(seasons))], level_rate=0, season_rate=1)
    return found
