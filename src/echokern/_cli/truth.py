"""What was really measured after a forecast's origin, and how near the forecast came to it."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.clock import TimeError
from .._data.scaling import mean_and_std
from .._tables.columns import UnknownColumnError
from .data import Data, note, note_table
from .origin import Origin

_TITLE = "The truth: "


class Truth(NamedTuple):
    """A row for each step after the origin, labelled as the forecast is, with NaN where the file has none."""

    y: pd.DataFrame
    known: pd.DataFrame | None  # those of the known inputs that the file has

    @classmethod
    def read(
        cls, file: Path, reading: dict[str, Any], origin: Origin, horizon: int | None, held: Collection[int]
    ) -> Truth:
        """By default, as far as the file goes. It may lack the inputs at the positions `held`."""
        from .._forecasting.forecasts import require_room

        data = _read_columns(file, reading, origin, held)
        steps = _steps_by_time(file, data, origin) if _goes_by_time(data, origin) else _steps_by_position(data, origin)
        is_measured = (steps > 0) & (steps <= (horizon or np.inf)) & data.y.notna().any(axis=1).to_numpy()
        if not is_measured.any():
            raise ValueError(
                f"{file} has no values for the forecast, which starts at {origin.clock.labels(1, 1)[0]}. "
                "To compare from its first row on, leave its times out."
            )
        horizon = horizon or int(steps[is_measured].max())
        require_room(horizon, data.y.shape[1])

        def at_steps(rows: pd.DataFrame) -> pd.DataFrame:
            return rows.set_axis(steps).reindex(range(1, horizon + 1)).set_axis(origin.clock.labels(1, horizon))

        return cls(at_steps(data.y), None if data.known is None else at_steps(data.known))


def _read_columns(file: Path, reading: dict[str, Any], origin: Origin, held: Collection[int]) -> Data:
    """The forecast's columns, and its inputs if they are there. They go by name, or without a header by position."""
    names = list(origin.past)
    chosen = {"columns": reading.get("columns"), "inputs": reading.get("inputs")}
    if origin.has_labels and all(isinstance(name, str) for name in [*names, *origin.inputs]):
        inputs = [name for position, name in enumerate(origin.inputs) if position not in held]
        chosen = {"columns": names, "inputs": inputs or None, "categories": None}
    without_inputs = {"columns": chosen["columns"], "inputs": None, "categories": None}
    for options in (chosen, without_inputs):
        try:
            data = Data.read_whole(file, reading | options, origin.clock if origin.has_labels else None, _TITLE)
            return data._replace(y=_with_names(file, data.y, names))
        except UnknownColumnError as error:
            fault = error
            if str(file) == "-":  # which cannot be read again
                raise
    with suppress(UnknownColumnError):
        data = Data.read_whole(file, reading | without_inputs | {"columns": None}, title=_TITLE)
        if data.y.shape[1] == len(names) and data.y.columns.str.fullmatch(r"y\d*").all():
            return data._replace(y=_with_names(file, data.y, names))
    raise fault


def _with_names(file: Path, y: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    if y.shape[1] != len(names):
        raise ValueError(f"{file} has {y.shape[1]} columns, but the forecast has {len(names)}.")
    return y.set_axis(names, axis=1)


def _goes_by_time(data: Data, origin: Origin) -> bool:
    """A forecast that only counts rows is at no time, unless the truth counts them under the same name."""
    return data.timed and (not origin.clock.counts_rows or data.y.index.name == origin.clock.origin.name)


def _steps_by_time(file: Path, data: Data, origin: Origin) -> Any:
    """How many steps after the origin each row is."""
    times = data.y.index
    first = origin.clock.labels(1, 1)[0]
    if not origin.clock.understands(times):
        raise ValueError(f"The times of {file}, such as {times[0]}, are not like the forecast's, such as {first}.")
    try:
        return origin.clock.positions(times, sparse=True)
    except TimeError as error:
        raise ValueError(f"{file} is not on the forecast's grid of times, which starts at {first}. {error}") from None


def _steps_by_position(data: Data, origin: Origin) -> Any:
    """The first row is the first step, unless the file holds the whole record, with the rows before the origin."""
    n_before = origin.clock.origin[0] + 1 if origin.clock.counts_rows and origin.has_labels else len(origin.past)
    n_compared = min(len(origin.past), n_before)
    theirs = data.y.to_numpy()[n_before - n_compared : n_before]
    ours = origin.past.to_numpy()[len(origin.past) - n_compared :]
    repeats_past = n_compared > 1 and theirs.shape == ours.shape and np.array_equal(theirs, ours, equal_nan=True)
    if not repeats_past:
        return np.arange(1, len(data.y) + 1)
    note(f"Its first {n_before:,} rows are those before the forecast.")
    return np.arange(1, len(data.y) + 1) - n_before


def report_scores(
    truth: Truth, origin: Origin, future: pd.DataFrame, bounds: list[pd.DataFrame], seasons: list[float]
) -> None:
    """Print the errors of the forecast, and of naive ones from the same rows."""
    from .._data.schema import read_batch
    from .._selection.backtest import best_season, error_tables
    from .._selection.naive import naive_forecasters

    measured = truth.y.to_numpy(float)
    past = origin.past.to_numpy(float)
    forecasts = {"model": future.to_numpy(float)[None]}
    if len(past) > 1 and origin.past.notna().any().all():
        batch = read_batch(past, None, ("FILE", ""), None)
        seasons = best_season(batch, [season for season in seasons if 2 * season <= len(past)])
        for name, naive in naive_forecasters(seasons):
            forecasts[name] = naive._fitted(batch).forecast(len(future))[None]
    limits = np.array(bounds, float)[:, None] if bounds else np.full((2, 1, *measured.shape), np.nan)
    rows = np.concatenate([past, measured])
    _, std = mean_and_std(rows[:, ~np.isnan(rows).all(axis=0)])
    summary, _ = error_tables(forecasts, measured[None], limits, float(np.hypot.reduce(std)) or 1.0)
    n_measured = int(truth.y.notna().any(axis=1).sum())
    note(f"Against the truth, at {n_measured:,} of {len(future):,} steps:")
    note_table(summary if bounds else summary.drop(columns="coverage"))
