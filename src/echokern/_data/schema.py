"""The passage between users' data and the scaled arrays that a forecaster computes on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Device, to_host
from .._maths.batch import SeriesBatch
from .._maths.gaps import has_gaps
from .batch import Categories, LabelledBatch, indicators
from .categories import categories_of, encoded
from .clock import Clock
from .labelled import by_name, names_of, on_grid, rows_at
from .scaling import Scaling
from .series import NothingToLearnError, is_labelled, is_list_of_series, read_known, read_series


def _first(data: Any) -> Any:
    return data[0] if is_list_of_series(data) else data


def _flattened(data: Any, grid: tuple[int, ...] | None) -> tuple[Any, bool]:
    """With each 2-D grid of points as one row, and whether there were any."""
    if is_list_of_series(data) and grid:
        items, gridded = zip(*(_flattened(item, grid) for item in data), strict=True)
        return list(items), gridded[0]
    if grid and len(grid) == 2 and not is_labelled(data) and tuple(getattr(data, "shape", ()))[-2:] == grid:
        return data.reshape(*data.shape[:-2], -1), True
    return data, False


def read_batch(
    y: Any, X: Any, titles: tuple[str, str], schema: "Schema | None", follows: Clock | bool = False, grid: Any = None
) -> LabelledBatch:
    """Validate series and their known inputs, against a fitted model's schema if there is one.

    `follows` is the clock of the rows that these continue, or True if those have no labels.
    """
    grid = schema.grid if schema else grid
    y, gridded = _flattened(y, grid)
    names = schema.names if schema else names_of(_first(y))
    known_names = schema.known_names if schema else names_of(_first(X))
    categories = schema.categories if schema else categories_of(list(X) if is_list_of_series(X) else [X])
    clock = (follows if isinstance(follows, Clock) else None) if follows else schema.clock if schema else None

    def line_up(y: Any, X: Any, suffix: str) -> tuple[Any, Any, Clock | None, list[Any] | None]:
        y, X = by_name(y, names, titles[0] + suffix), by_name(X, known_names, titles[1] + suffix)
        X = encoded(X, categories, titles[1] + suffix)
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

    widths = (schema.width, schema.known_width) if schema else (None, None)
    series = read_series(y, titles[0], widths[0], gaps=True)
    known = read_known(X, titles[1], series, titles[0], widths[1])
    layout = series.layout
    if own_names or gridded:
        end = (clock or Clock.of_steps(series.n_rows)) if own_names else None
        layout = replace(layout, names=own_names, clock=end, grid=grid if gridded else None)
    return series.replacing(
        values=to_host(series.values),
        known=to_host(known),
        layout=layout,
        clocks=clocks,
        names=names,
        known_names=known_names,
        categories=categories,
        grid=grid,
    )


@dataclass(frozen=True, eq=False)
class Schema:
    """What a forecaster knows of its data: the columns, their scaling, and the step between rows."""

    names: list[Any] | None
    known_names: list[Any] | None
    scaling: Scaling
    known_scaling: Scaling
    clock: Clock | None
    categories: Categories | None
    grid: tuple[int, ...] | None

    @classmethod
    def of(cls, batch: LabelledBatch, standardize: bool = True, components: int | None = None) -> "Schema":
        known = to_host(batch.known)
        known_names = None if batch.categories else batch.known_names
        for values, labels, title in ((batch.values, batch.names, "y"), (known, known_names, "X")):
            for column in np.flatnonzero(np.isnan(values).all(0))[:1].tolist() if has_gaps(values) else []:
                raise NothingToLearnError(f"Column {labels[column] if labels else column!r} of {title} has no values.")
        scaling, known_scaling = Scaling.of(batch.values, standardize), Scaling.of(known, standardize)
        if batch.categories:  # a rare category must not become a huge input
            known_scaling.scale[indicators(batch.categories)] = 1.0
        if components:
            scaling = scaling.projected(batch.values, components)
        return cls(batch.names, batch.known_names, scaling, known_scaling, batch.clock, batch.categories, batch.grid)

    @property
    def width(self) -> int:
        return len(self.scaling.scale)

    @property
    def known_width(self) -> int:
        return len(self.known_scaling.scale)

    def scaled(self, batch: LabelledBatch, device: Device, dtype: Any) -> SeriesBatch:
        y = self.scaling.apply(device, batch.values, dtype)
        return SeriesBatch(y, self.known_scaling.apply(device, batch.known, dtype), batch.lengths)

    def future(self, X: Any, clocks: Sequence[Clock | None], shape: tuple[int, int]) -> NDArray[Any]:
        """The known inputs of the steps to forecast, as (starts, horizon, k)."""
        (n_starts, horizon), width = shape, self.known_width
        known = np.zeros((*shape, width))
        if X is None and width:
            count = len(self.categories or []) or width
            raise ValueError(f"This model was fitted with {count} known inputs, so X needs their next {horizon} rows.")
        if X is None:
            return known
        if not width:
            raise ValueError("This model was fitted without known inputs, so X must be None.")

        def lined_up(rows: Any, clock: Clock | None, what: str) -> Any:
            rows = rows_at(by_name(rows, self.known_names, what), clock and clock.labels(1, horizon), what)
            return encoded(rows, self.categories, what)

        if is_list_of_series(X) and len(X) > 1:
            ends = clocks if len(clocks) == len(X) else [None] * len(X)
            X = [lined_up(rows, clock, f"X[{i}]") for i, (rows, clock) in enumerate(zip(X, ends, strict=True))]
        elif len(clocks) > 1 and is_labelled(_first(X)):  # one table, in which each history finds its own times
            X = [lined_up(_first(X), clock, "X") for clock in clocks]
        else:
            X = lined_up(_first(X), clocks[0], "X")
        batch = read_series(X, "X", width)
        if len(batch.lengths) not in (1, n_starts):
            raise ValueError(f"X holds {len(batch.lengths)} series, but there are {n_starts} histories.")
        for number in np.flatnonzero(batch.lengths != horizon)[:1]:
            raise ValueError(
                f"{batch.name('X', number)} has {batch.lengths[number]} rows, "
                f"but the forecast needs exactly {horizon}: one for each future step, or each lead of a direct model."
            )
        known[...] = to_host(batch.values).reshape(-1, horizon, width)
        return known
