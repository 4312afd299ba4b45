"""The passage between users' data and the scaled arrays that a forecaster computes on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._categories import Categories, categories_of, encoded, encoded_columns, indicators, input_sources
from ._clock import Clock
from ._devices import get_device
from ._devices.base import Array, Device, as_tensor, is_tensor, to_host
from ._labelled import by_name, names_of, on_grid, rows_at
from ._maths.gaps import has_gaps
from ._maths.training import Rows
from ._scaling import Scaling
from ._series import NothingToLearnError, Series, is_labelled, is_list_of_series, read_known, read_series


@dataclass(frozen=True, eq=False)
class Layout:
    """The form in which series came, and in which their forecasts go back."""

    single: bool
    flat: bool
    dtype: str
    names: list[Any] | None
    clock: Clock | None  # at the last row read
    grid: tuple[int, ...] | None = None  # the shape that each row came in, if not flat
    tensors: bool = field(default=False, metadata={"saved": False})

    def restore(self, forecasts: Array, device: str) -> Any:
        """From (n, horizon, d). Tensors come back on `device`."""
        forecasts = as_tensor(get_device(device).array(forecasts)) if self.tensors else to_host(forecasts)
        forecasts = forecasts.reshape(*forecasts.shape[:2], *self.grid) if self.grid else forecasts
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
    names: list[Any] | None = None
    known_names: list[Any] | None = None
    categories: Categories | None = None  # what `known` was encoded from
    places: list[int] | None = None  # of the series' first rows, if they were cut from one series
    grid: tuple[int, ...] | None = None
    floors: NDArray[Any] | None = None  # which columns cannot be negative, once that is known

    @property
    def clock(self) -> Clock | None:
        return self.clocks[0]

    @property
    def values(self) -> NDArray[Any]:
        return to_host(self.series.values)

    @property
    def n_rows(self) -> int:
        return len(self.series.values)

    @property
    def table(self) -> NDArray[Any]:
        """The columns of y, and then those of X."""
        return np.concatenate([self.values, to_host(self.known)], axis=1) if self.known.shape[1] else self.values

    def table_name(self, column: int) -> Any:
        """The name of a column of the table, or its number."""
        if column < self.series.width:
            return self.names[column] if self.names and self.names[column] is not None else column
        source = input_sources(self.categories, self.known.shape[1])[column - self.series.width]
        return self.known_names[source] if self.known_names else f"X[{source}]"

    def place(self, row: int) -> str:
        """A row in words: by its time if it has one."""
        clock = self.clock if self.layout.single else None
        if clock is None or clock.origin.dtype.kind == "i":
            return f"row {row if clock is None else clock.labels(row + 1 - self.n_rows, 1)[0]}"
        return f"the row of {clock.labels(row + 1 - self.n_rows, 1).astype(str)[0]}"

    def with_table(self, table: NDArray[Any]) -> "Given":
        """With other values in the same rows."""
        values = table[:, : self.series.width].astype(self.series.dtype, order="C")
        return self._replace(series=replace(self.series, values=values), known=table[:, self.series.width :].copy())

    def continuation(self, table: NDArray[Any], clock: Clock | None) -> "Given":
        """Other rows of one series with these columns, whose last is at `clock`."""
        width = self.series.width
        series = Series(table[:, :width].astype(self.series.dtype), np.array([len(table)]), "one", self.series.flat, [])
        return self._replace(series=series, known=table[:, width:].copy(), clocks=[clock])

    def select(self, columns: list[int], inputs: list[int]) -> "Given":
        """Some columns of y and some of X, by their numbers. X's are counted before categories are encoded."""
        if columns == list(range(self.series.width)) and inputs == list(range(self.n_inputs)):
            return self

        def chosen(items: list[Any] | None, numbers: list[int]) -> list[Any] | None:
            return [items[number] for number in numbers] if items and numbers else None

        categories = chosen(self.categories, inputs)
        return self._replace(
            series=replace(self.series, values=self.values[:, columns], flat=False, items=[]),
            known=to_host(self.known)[:, encoded_columns(self.categories, inputs)],
            layout=replace(self.layout, flat=False, names=chosen(self.layout.names, columns), grid=None),
            names=chosen(self.names, columns),
            known_names=chosen(self.known_names, inputs),
            categories=categories if any(categories or []) else None,
            grid=None,
            floors=None if self.floors is None else self.floors[columns],
        )

    @property
    def n_inputs(self) -> int:
        return len(self.categories) if self.categories else int(self.known.shape[1])

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(rows, self.series.ends[:-1])

    def derived(self, values: NDArray[Any], known: NDArray[Any]) -> "Given":
        """Other series of the same lengths, without labels. Their known inputs are ours, and perhaps more."""
        layout = replace(self.layout, dtype="float64", names=None, clock=None, grid=None, tensors=False)
        categories = self.categories and self.categories + [None] * (known.shape[1] - self.known.shape[1])
        return Given(
            replace(self.series, values=values), known, layout, [None], categories=categories, places=self.places
        )

    def firsts(self, schema: "Schema") -> list[int] | None:
        """How many steps after the schema's clock each series starts, unless its labels cannot say."""
        if schema.clock is None or len(self.clocks) < len(self.series.lengths):
            return None
        firsts = []
        for clock, length in zip(self.clocks, self.series.lengths.tolist(), strict=True):
            numbered = clock is not None and clock.counts_rows and clock.origin[0] == length - 1
            if clock is None or numbered or not schema.clock.understands(clock.origin):
                return None
            firsts.append(schema.clock.distance(clock.origin) - length + 1)
        return firsts

    def pieces(self, spans: Sequence[tuple[int, int, int]]) -> "Given":
        """Rows `begin` to `end` of series `number`, for each `(number, begin, end)`."""
        series, starts = self.series, self.series.ends - self.series.lengths
        parts = [slice(starts[number] + begin, starts[number] + end) for number, begin, end in spans]
        values, known = (
            rows[parts[0]] if len(parts) == 1 else np.concatenate([rows[part] for part in parts])
            for rows in (self.values, to_host(self.known))
        )

        def moved(clock: Clock | None, number: int, end: int) -> Clock | None:
            back = end - int(series.lengths[number])
            return clock.at(clock.labels(back, 1)) if clock and back else clock

        clocks = [moved(self.clocks[min(number, len(self.clocks) - 1)], number, end) for number, _, end in spans]
        lengths, single = np.array([end - begin for _, begin, end in spans]), len(spans) == 1
        return self._replace(
            series=replace(series, values=values, lengths=lengths, form="one" if single else "list", items=[]),
            known=known,
            layout=replace(
                self.layout, single=single, clock=self.layout.clock and moved(self.layout.clock, *spans[0][::2])
            ),
            clocks=clocks,
            places=self.places and [self.places[number] + begin for number, begin, _ in spans],
        )

    def part(self, begin: int, end: int) -> "Given":
        """Some rows of a single series."""
        return self.pieces([(0, begin, end)])

    def each(self) -> list["Given"]:
        return [self.pieces([(number, 0, length)]) for number, length in enumerate(self.series.lengths.tolist())]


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


def read_given(
    y: Any, X: Any, titles: tuple[str, str], schema: "Schema | None", follows: Clock | bool = False, grid: Any = None
) -> Given:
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
    known, single = read_known(X, titles[1], series, titles[0], widths[1]), series.form == "one"
    end = (clock or Clock.of_steps(len(series.values))) if own_names else None
    layout = Layout(
        single,
        series.flat and single,
        series.dtype.name,
        own_names,
        end,
        grid if gridded else None,
        is_tensor(series.values),
    )
    return Given(series, known, layout, clocks, names, known_names, categories, grid=grid)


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
    def of(cls, given: Given, standardize: bool = True, components: int | None = None) -> "Schema":
        known = to_host(given.known)
        known_names = None if given.categories else given.known_names
        for values, labels, title in ((given.values, given.names, "y"), (known, known_names, "X")):
            for column in np.flatnonzero(np.isnan(values).all(0))[:1].tolist() if has_gaps(values) else []:
                raise NothingToLearnError(f"Column {labels[column] if labels else column!r} of {title} has no values.")
        scaling, known_scaling = Scaling.of(given.values, standardize), Scaling.of(known, standardize)
        if given.categories:  # a rare category must not become a huge input
            known_scaling.scale[indicators(given.categories)] = 1.0
        if components:
            scaling = scaling.projected(given.values, components)
        return cls(given.names, given.known_names, scaling, known_scaling, given.clock, given.categories, given.grid)

    @property
    def width(self) -> int:
        return len(self.scaling.scale)

    @property
    def known_width(self) -> int:
        return len(self.known_scaling.scale)

    def scaled(self, given: Given, device: Device, dtype: Any) -> Rows:
        y = self.scaling.apply(device, given.series.values, dtype)
        return Rows(y, self.known_scaling.apply(device, given.known, dtype), given.series.lengths)

    def future(self, X: Any, clocks: list[Clock | None], shape: tuple[int, int]) -> NDArray[Any]:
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
        given = read_series(X, "X", width)
        if len(given.lengths) not in (1, n_starts):
            raise ValueError(f"X holds {len(given.lengths)} series, but there are {n_starts} histories.")
        for number in np.flatnonzero(given.lengths != horizon)[:1]:
            raise ValueError(
                f"{given.name('X', number)} has {given.lengths[number]} rows, "
                f"but the forecast needs exactly {horizon}: one for each future step, or each lead of a direct model."
            )
        known[...] = to_host(given.values).reshape(-1, horizon, width)
        return known
