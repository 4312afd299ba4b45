"""The passage between users' data and the scaled arrays that a forecaster computes on."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._clock import Clock
from ._devices.base import Array, Device, as_tensor, is_tensor, to_host
from ._labelled import by_name, names_of, on_grid, rows_at
from ._maths.training import Rows
from ._scaling import Scaling
from ._series import Series, is_labelled, is_list_of_series, read_known, read_series


@dataclass(frozen=True, eq=False)
class Layout:
    """The form in which series came, and in which their forecasts go back."""

    single: bool
    flat: bool
    dtype: str
    names: list[Any] | None
    clock: Clock | None  # at the last row read
    tensors: bool = field(default=False, metadata={"saved": False})

    def restore(self, forecasts: Array) -> Any:
        """From (n, horizon, d)."""
        forecasts = as_tensor(forecasts) if self.tensors else to_host(forecasts)
        if not self.single:
            return forecasts
        rows = forecasts[0, :, 0] if self.flat else forecasts[0]
        if self.names is None or self.clock is None:
            return rows
        index = self.clock.labels(1, len(rows))
        return (
            pd.Series(rows, index, name=self.names[0]) if self.flat else pd.DataFrame(rows, index, pd.Index(self.names))
        )

    def moved(self, n_rows: int, clock: Clock | None) -> "Layout":
        """After that many more rows, whose own clock is given if they had labels."""
        if clock is None and self.clock is not None:
            clock = self.clock.at(self.clock.labels(n_rows, 1))
        return replace(self, clock=clock)


class Given(NamedTuple):
    """Validated series, with NaN in their gaps."""

    series: Series
    known: Array
    layout: Layout
    clocks: list[Clock | None]  # at the end of each series; there is one in all for a 3-D array

    @property
    def clock(self) -> Clock | None:
        return self.clocks[0]


def _first(data: Any) -> Any:
    return data[0] if is_list_of_series(data) else data


def read_given(
    y: Any, X: Any, titles: tuple[str, str], schema: "Schema | None", follows: Clock | bool = False
) -> Given:
    """Validate series and their known inputs, against a fitted model's schema if there is one.

    `follows` is the clock of the rows that these continue, or True if those have no labels.
    """
    names = schema.names if schema else names_of(_first(y))
    known_names = schema.known_names if schema else names_of(_first(X))
    clock = (follows if isinstance(follows, Clock) else None) if follows else schema.clock if schema else None

    def line_up(y: Any, X: Any, suffix: str) -> tuple[Any, Any, Clock | None, list[Any] | None]:
        y, X = by_name(y, names, titles[0] + suffix), by_name(X, known_names, titles[1] + suffix)
        return *on_grid(y, X, clock, bool(follows), titles[0] + suffix), names_of(y)

    if is_list_of_series(y):
        paired, parts = is_list_of_series(X) and len(X) == len(y), []
        for number, item in enumerate(y):
            parts.append(line_up(item, X[number] if paired else None, f"[{number}]"))
            clock = clock or parts[0][2]
        y, X, own_names = [part[0] for part in parts], [part[1] for part in parts] if paired else X, None
        clocks = [part[2] for part in parts]
    else:
        y, X, clock, own_names = line_up(y, X, "")
        clocks = [clock]

    widths = (len(schema.scaling.scale), len(schema.known_scaling.scale)) if schema else (None, None)
    series = read_series(y, titles[0], widths[0], gaps=True)
    known, single = read_known(X, titles[1], series, titles[0], widths[1]), series.form == "one"
    end = (clock or Clock.of_steps(len(series.values))) if own_names else None
    layout = Layout(single, series.flat and single, series.dtype.name, own_names, end, is_tensor(series.values))
    return Given(series, known, layout, clocks)


@dataclass(frozen=True, eq=False)
class Schema:
    """What a forecaster knows of its data: the columns, their scaling, and the step between rows."""

    names: list[Any] | None
    known_names: list[Any] | None
    scaling: Scaling
    known_scaling: Scaling
    clock: Clock | None

    @classmethod
    def of(cls, y: Any, X: Any, given: Given, standardize: bool) -> "Schema":
        names, scalings = [names_of(_first(data)) for data in (y, X)], []
        for values, labels, title in zip((given.series.values, given.known), names, "yX", strict=True):
            for column in np.flatnonzero(np.isnan(to_host(values)).all(0))[:1].tolist():
                raise ValueError(f"Column {labels[column] if labels else column!r} of {title} has no values.")
            scalings.append(Scaling.of(to_host(values), standardize))
        return cls(names[0], names[1], scalings[0], scalings[1], given.clock)

    def scaled(self, given: Given, device: Device, dtype: Any) -> Rows:
        y = self.scaling.apply(device, given.series.values, dtype)
        return Rows(y, self.known_scaling.apply(device, given.known, dtype), given.series.lengths)

    def future(self, X: Any, clocks: list[Clock | None], shape: tuple[int, int], device: Device, dtype: Any) -> Array:
        """The known inputs of the steps to forecast, scaled, as (starts, horizon, k)."""
        (n_starts, horizon), width = shape, len(self.known_scaling.scale)
        known = device.zeros((*shape, width), dtype)
        if X is None and width:
            raise ValueError(f"This model was fitted with {width} known inputs, so X needs their next {horizon} rows.")
        if X is None:
            return known
        if not width:
            raise ValueError("This model was fitted without known inputs, so X must be None.")

        def lined_up(rows: Any, clock: Clock | None, what: str) -> Any:
            return rows_at(by_name(rows, self.known_names, what), clock and clock.labels(1, horizon), what)

        if is_list_of_series(X) and len(X) > 1:
            ends = clocks if len(clocks) == len(X) else [None] * len(X)
            X = [lined_up(rows, clock, f"X[{i}]") for i, (rows, clock) in enumerate(zip(X, ends, strict=True))]
        elif len(clocks) > 1 and is_labelled(_first(X)):  # one table, in which each history finds its own times
            X = [lined_up(_first(X), clock, "X") for clock in clocks]
        else:
            X = lined_up(_first(X), clocks[0], "X")
        given = read_series(X, "X", width)
        if len(given.lengths) not in (1, n_starts):
            raise ValueError(f"X holds {len(given.lengths)} series, but there are {n_starts} histories.")
        for number in np.flatnonzero(given.lengths != horizon)[:1]:
            raise ValueError(
                f"{given.name('X', number)} has {given.lengths[number]} rows, "
                f"but the forecast needs exactly {horizon}: one for each future step, or each lead of a direct model."
            )
        known[...] = self.known_scaling.apply(device, given.values, dtype).reshape(-1, horizon, width)
        return known
