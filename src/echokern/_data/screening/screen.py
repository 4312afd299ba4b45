"""The one screen that all rows pass on their way into a forecaster: in a fit, an update or a history.

It turns missing-value codes and lone faults into gaps, and can take changes of level out.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._maths.extremes import column_extremes
from ..batch import LabelledBatch, indicators, input_sources
from ..schema import Schema
from .causal import code_rows, levels_as_known, spike_rows
from .codes import column_in_words, describe_codes, find_codes, suspect_columns
from .levels import Levels
from .spikes import RANGES_BEYOND, ROWS_PER_SPIKE, find_spikes, range_without_extremes, stirred_rows

_QUANTILES = 33
_SAMPLED_ROWS = 512
_FEWEST_ROWS = 20  # that can show a value to be a fault
_MOST_ALLOWED = 2.0


class Screened(NamedTuple):
    """Rows as a model is to read them, with the columns of y and then those of X."""

    table: NDArray[Any]
    screen: Screen  # as these rows leave it
    codes: dict[tuple[int, float], NDArray[Any]]  # for a column and a code, the rows that hold it
    spikes: list[tuple[int, int, float]]  # the row, column and value of each fault
    is_aligned: bool = False  # whether any change of level was taken out

    def applied_to(self, batch: LabelledBatch) -> LabelledBatch:
        is_changed = self.codes or self.spikes or self.is_aligned
        return batch.with_table(self.table) if is_changed else batch

    def since(self, first: int, origin: int) -> Screened:
        """With only what was found from row `first` on, and with rows counted from `origin`."""
        codes = {key: rows[rows >= first] - origin for key, rows in self.codes.items() if rows[-1] >= first}
        spikes = [(row - origin, column, value) for row, column, value in self.spikes if row >= first]
        return self._replace(screen=self.screen.renumbered(origin), codes=codes, spikes=spikes)

    def gap_note(self, batch: LabelledBatch) -> str:
        """A sentence or two on the values that were taken for gaps, or nothing."""
        if not (self.codes or self.spikes):
            return ""
        counts = {(batch.column_name(column), code): len(rows) for (column, code), rows in self.codes.items()}
        sentences = [describe_codes(counts)]
        if self.spikes:
            row, _, value = self.spikes[0]
            count = "1 lone value" if len(self.spikes) == 1 else f"{len(self.spikes)} lone values"
            sentences.append(f"Took {count} far outside the rest for gaps, such as {value:g} in {batch.row_name(row)}.")
        return " ".join(filter(None, sentences))

    def level_note(self, batch: LabelledBatch, first: int = 0) -> str:
        """A sentence on the newest change of level from row `first` on, or nothing."""
        levels = self.screen.levels.levels if self.screen.levels else []
        steps = [level for level in levels if level.row >= first and level.size]
        if not steps:
            return ""
        newest = max(steps)
        name = batch.column_name(newest.column)
        others = f" and followed {len(steps) - 1} more" if len(steps) > 1 else ""
        return f"Followed a change of level in {column_in_words(name)} at {batch.row_name(newest.row)}{others}."


@dataclass(frozen=True, eq=False)
class Screen:
    """What a model remembers of its data, to judge new rows by."""

    reference: NDArray[Any]  # evenly spaced quantiles of the real values in each column of y and X, as they were given
    allowance: NDArray[Any]  # how many more faults each column of y may have before they count as recurring
    levels: Levels | None = None  # if changes of level are followed
    aligned_reference: NDArray[Any] | None = None  # the quantiles of y with its steps taken out

    @classmethod
    def of_scaling(cls, schema: Schema) -> Screen:
        """For a model that has not screened its own data: three standard deviations either way, and codes only."""
        offset = np.concatenate([schema.scaling.offset, schema.known_scaling.offset])
        scale = np.concatenate([schema.scaling.scale, schema.known_scaling.scale])
        reference = offset + scale * np.linspace(-3, 3, _QUANTILES)[:, None]
        reference[:, (offset == 0) & (scale == 1)] = np.nan  # not standardised
        return cls(reference, np.full(schema.width, -np.inf))

    def renumbered(self, first: int) -> Screen:
        """With the rows of its levels counted from `first`."""
        return replace(self, levels=self.levels.renumbered(first)) if self.levels and self.levels.levels else self

    def without_faults(
        self, batch: LabelledBatch, table: NDArray[Any], stated: list[float] | None, first: int = 0
    ) -> Screened:
        """Screen later rows, from row `first` of `table` on. Those before it are only their context."""
        low = self.reference[0]
        high = self.reference[-1]
        least, greatest = column_extremes(table[first:])
        width = len(self.allowance)
        allowance = np.minimum(self.allowance + batch.n_rows / ROWS_PER_SPIKE, _MOST_ALLOWED)
        if stated is None and not ((least < low) | (greatest > high) | np.isnan(low)).any():
            return Screened(table, replace(self, allowance=allowance), {}, [])
        table, codes = _without_codes(batch, table, stated, self.reference)
        spikes = []
        if stated is None:
            reach = RANGES_BEYOND * (high - low)
            is_far = (least < low - reach) | (greatest > high + reach)
            for column in np.flatnonzero(is_far[:width] & (allowance >= 1)).tolist():
                own_low, own_high = range_without_extremes(table[:, column], 1 + len(table) // ROWS_PER_SPIKE)
                ordinary = min(low[column], own_low), max(high[column], own_high)
                spikes += _spikes_in(table, column, width, self.reference[:, column], ordinary)
        table = _without_spikes(table, spikes)
        for row, column, _ in spikes:
            allowance[column] -= row < len(table) - 1  # the last row is judged again when the next one comes
        if codes or spikes:
            least, greatest = column_extremes(table[first:])
        reference = self.reference.copy()
        reference[0] = np.where(least < low, least, low)
        reference[-1] = np.where(greatest > high, greatest, high)
        return Screened(table, replace(self, reference=reference, allowance=allowance), codes, spikes)

    def continuing(
        self, batch: LabelledBatch, table: NDArray[Any], stated: list[float] | None, first: int, floors: NDArray[Any]
    ) -> Screened:
        """Screen the model's own series, whose rows from `first` on are new or may be seen in a new light."""
        screened = self.without_faults(batch, table, stated, first)
        if not self.levels:
            return screened
        width = len(self.allowance)
        levels = self.levels.revised(screened.table[:, :width], first, stirred_rows(screened.table[:, width:]), floors)
        return screened._replace(table=levels.aligned(screened.table), screen=replace(screened.screen, levels=levels))

    def starting(
        self, batch: LabelledBatch, stated: list[float] | None, floors: NDArray[Any]
    ) -> tuple[Screened, list[Levels]]:
        """Screen series that start from rest. Also returns the levels of each, if those are followed."""
        screened = self.without_faults(batch, batch.table, stated)
        if not self.levels or self.aligned_reference is None:
            return screened, []
        width = len(self.allowance)
        tables = batch.split(screened.table)
        is_leap = self.levels.leaps(screened.table[:, :width], 0).any(axis=1) & (batch.positions > 0)
        has_leaps = np.logical_or.reduceat(is_leap, batch.ends - batch.lengths)
        may_start_elsewhere = self.levels.levels or self.levels.is_steady(self.aligned_reference).any()
        each_levels = []
        for table, leaps in zip(tables, has_leaps.tolist(), strict=True):
            values = table[:, :width]
            levels = self.levels.starting(values, self.aligned_reference) if may_start_elsewhere else self.levels
            each_levels.append(levels.revised(values, 0, stirred_rows(table[:, width:]), floors) if leaps else levels)
        if any(levels.levels for levels in each_levels):
            screened = screened._replace(
                table=np.concatenate(list(map(Levels.aligned, each_levels, tables, strict=True))), is_aligned=True
            )
        return screened, each_levels

    def causally(
        self, batch: LabelledBatch, stated: list[float] | None, floors: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None]:
        """Screen one series from rest, so that no row of the results depends on a later one.

        A step is known from its second row on, or from its third if the first was so far out as to be a gap.

        Parameters
        ----------
        batch : LabelledBatch
            The series.
        stated : list of float or None
            The user's codes, or None to find codes and faults.
        floors : ndarray of bool, shape (n_columns,)
            Which columns of y cannot be negative.

        Returns
        -------
        table : ndarray, shape (n_rows, n_columns + n_inputs)
            What a model is to read. Each row of y is aligned by its own gain and offset.
        gains, offsets : ndarray of shape (n_rows, n_columns), or None
            The level that is known once each row is read: a forecast from there is ``gain * forecast + offset``.
            They are None if levels are not followed, or none occur.
        """
        width = batch.width
        table = self._causally_without_faults(batch, stated)
        if not self.levels or self.aligned_reference is None:
            return table, None, None
        values = table[:, :width]
        gains, offsets = levels_as_known(self.levels, self.aligned_reference, values, table[:, width:], floors)
        if (gains == 1).all() and not offsets.any():
            return table, None, None
        table[:, :width] = (values - offsets) / gains
        return table, gains, offsets

    def _causally_without_faults(self, batch: LabelledBatch, stated: list[float] | None) -> NDArray[Any]:
        """A table of its own, which may be written to."""
        if stated is not None:
            return _without_codes(batch, batch.table, stated, None)[0].copy()
        table = batch.table.copy()
        least, greatest = column_extremes(table)
        is_inside = (least >= self.reference[0]) & (greatest <= self.reference[-1])
        outside = np.flatnonzero(~is_inside & ~_is_category(batch)).tolist()
        for column in outside:
            table[code_rows(table[:, column], self.reference[:, column]), column] = np.nan
        known = table[:, batch.width :]
        for column in outside:
            if column < batch.width:
                reference = self.reference[:, column]
                rows = spike_rows(table[:, column], known, reference, self.allowance[column], _MOST_ALLOWED)
                table[rows, column] = np.nan
        return table

    def refuse_codes(self, known: NDArray[Any], schema: Schema, stated: list[float] | None) -> None:
        """A future input cannot be a gap, so a code among them is an error."""
        is_category = indicators(schema.categories) if schema.categories else [False] * schema.known_width
        for column in suspect_columns(known, stated):
            codes = find_codes(known[:, column], stated, self.reference[:, schema.width + column])
            if codes and not is_category[column]:
                source = input_sources(schema.categories, schema.known_width)[column]
                name = schema.known_names[source] if schema.known_names else source
                raise ValueError(
                    f"The future input {name!r} holds the missing-value code {codes[0]:g}, and a forecast needs all "
                    'of its inputs. If that is a real value, set missing="none".'
                )


def screen_training(batch: LabelledBatch, stated: list[float] | None) -> Screened:
    """Screen the series of a fit, each column by its own values."""
    table, codes = _without_codes(batch, batch.table, stated, None)
    width = batch.width
    reference = _quantiles(table)
    spikes = []
    allowance = np.where((~np.isnan(table[:, :width])).sum(axis=0) >= _FEWEST_ROWS, _MOST_ALLOWED, -np.inf)
    if stated is None:
        least, low, high, greatest = reference[[0, _QUANTILES // 8, -1 - _QUANTILES // 8, -1], :width]
        is_far = np.maximum(low - least, greatest - high) > RANGES_BEYOND * (high - low)
        for column in np.flatnonzero(is_far & (allowance > 0)).tolist():
            ordinary = range_without_extremes(table[:, column], 1 + len(table) // ROWS_PER_SPIKE)
            spikes += _spikes_in(table, column, width, reference[:, column], ordinary)
    if spikes:
        table = _without_spikes(table, spikes)
        reference = _quantiles(table)
    return Screened(table, Screen(reference, allowance), codes, spikes)


def with_levels_aligned(screened: Screened, batch: LabelledBatch, floors: NDArray[Any]) -> Screened:
    """The screened series of a fit, each with its past brought to its present level."""
    width = batch.width
    tables = batch.split(screened.table)
    longest = max(tables, key=len)
    levels = Levels.of(longest[:, :width], stirred_rows(longest[:, width:]), floors)
    if len(tables) == 1:
        table = levels.aligned(longest)
    else:
        levels = replace(levels, levels=[])
        aligned = []
        for each in tables:
            values = each[:, :width]
            stirred = stirred_rows(each[:, width:])
            own = levels.revised(values, 0, stirred, floors)
            if own.levels:  # they may be only the habits of a series that is livelier than the longest
                own = Levels.of(values, stirred, floors)
                levels = levels.tolerating(own)
            aligned.append(own.aligned(each))
        table = np.concatenate(aligned)
    screen = replace(screened.screen, levels=levels, aligned_reference=_quantiles(table[:, :width]))
    return screened._replace(table=table, screen=screen, is_aligned=bool(levels.levels) or len(tables) > 1)


def without_codes(batch: LabelledBatch, stated: list[float] | None) -> LabelledBatch:
    """With gaps for the codes alone. That is what a forecast is to be measured against."""
    table, codes = _without_codes(batch, batch.table, stated, None)
    return batch.with_table(table) if codes else batch


def _without_codes(
    batch: LabelledBatch, table: NDArray[Any], stated: list[float] | None, reference: NDArray[Any] | None
) -> tuple[NDArray[Any], dict[tuple[int, float], NDArray[Any]]]:
    found: dict[tuple[int, float], NDArray[Any]] = {}
    for column in suspect_columns(table, stated):
        if _is_category(batch)[column]:
            continue
        for code in find_codes(table[:, column], stated, None if reference is None else reference[:, column]):
            table = table if found else table.copy()
            found[column, code] = np.flatnonzero(table[:, column] == code)
            table[found[column, code], column] = np.nan
    return table, found


def _is_category(batch: LabelledBatch) -> NDArray[Any]:
    """Which columns of y and X mark a category."""
    is_category = np.zeros(batch.width + batch.known.shape[1], bool)
    if batch.categories:
        is_category[batch.width :] = indicators(batch.categories)
    return is_category


def _spikes_in(
    table: NDArray[Any], column: int, width: int, quantiles: NDArray[Any], ordinary: tuple[float, float]
) -> list[tuple[int, int, float]]:
    rows = find_spikes(table[:, column], quantiles, ordinary)
    stirred = stirred_rows(table[:, width:])
    return [(row, column, float(table[row, column])) for row in rows if not stirred[row]]


def _without_spikes(table: NDArray[Any], spikes: list[tuple[int, int, float]]) -> NDArray[Any]:
    table = table.copy() if spikes else table
    for row, column, _ in spikes:
        table[row, column] = np.nan
    return table


def _quantiles(table: NDArray[Any]) -> NDArray[Any]:
    """From the least value of each column to the greatest, or NaN if it has none."""
    least, greatest = column_extremes(table)
    has_gaps = np.isnan(table.max(initial=0))
    sample = np.sort(table if has_gaps else table[:: 1 + len(table) // _SAMPLED_ROWS], axis=0)
    last = np.maximum((~np.isnan(sample)).sum(axis=0) - 1, 0)
    places = np.round(np.linspace(0, 1, _QUANTILES)[:, None] * last).astype(int)
    quantiles = np.take_along_axis(sample, places, axis=0).astype(float)
    quantiles[0] = least
    quantiles[-1] = greatest
    return quantiles
