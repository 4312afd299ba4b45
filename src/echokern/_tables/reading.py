"""Read a series from a file, as people really save it."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data.screening.codes import describe_codes, find_codes, parse_missing, suspect_columns
from .._support import settings
from .cells import as_text, to_numbers
from .layout import is_time_name
from .sampling import regular, resampled
from .sources import GRID, Cells, Options, read_cells
from .times import find_time, is_counter, numbers_in, read_time

Names = str | Sequence[str] | None

_EDGE_COLUMNS = 50  # of a wide table, where a time or a counter without a telling name may be
_MOST_SPANS_NAMED = 5


class UnknownColumnError(ValueError):
    pass


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:10])) + f" and {len(names) - 10} more" * (len(names) > 10)


def _choose(cells: Cells, wanted: Names) -> list[int]:
    """Columns by name, in any letter case, or by their number from 1. Text may list several with commas."""
    if wanted is None:
        return []
    titles = [cells.title(column) for column in range(len(cells.names))]
    exact = defaultdict(list)
    folded = defaultdict(list)
    for column, title in enumerate(titles):
        exact[title].append(column)
        folded[title.casefold()].append(column)
    numbered = {str(column + 1): [column] for column in range(len(titles))}
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in exact else [name.strip() for name in wanted.split(",")]
    chosen = []
    for name in map(str, wanted):
        found = exact.get(name) or folded.get(name.casefold()) or numbered.get(name, [])
        if len(found) != 1:
            fault = "Several columns are" if found else "No column is"
            raise UnknownColumnError(
                f"{fault} named {name!r}. The columns are {_listed(titles)}; numbers from 1 work too."
            )
        chosen += found
    return chosen


def _may_keep_time(cells: Cells, column: int) -> bool:
    """Whether to look for a time or a counter in it, which would take minutes in each column of a wide field."""
    at_an_edge = min(column, len(cells.names) - 1 - column) < _EDGE_COLUMNS
    return at_an_edge or is_time_name(cells.names[column]) or cells.frame[column].dtype.kind not in "iuf"


def _drop_empty_rows(cells: Cells, timed: bool, empty_rows: str | None) -> None:
    """Without times, only its position says when a row was measured, so an empty one may be a gap."""
    frame = cells.frame
    empty = frame.isna().to_numpy().all(1) if frame.iloc[:, -1].hasnans else np.zeros(0, bool)
    if not empty.any():
        return
    blank = frame.index.isin(cells.blank)
    double_spaced = 3 * blank.sum() >= len(frame)
    if cells.one_column and blank.any() and not (empty_rows or double_spaced):
        raise ValueError(
            f"Line {cells.blank[0]} is empty, and in a file of one column that may be a missing value or only "
            "spacing. Give --empty-rows gaps or --empty-rows skip."
        )
    dropped = empty if timed or empty_rows == "skip" else blank & (empty_rows is None)
    cells.frame = frame[~dropped]


def _is_numeric(cells: Cells, column: int) -> bool:
    """Whether it is meant to hold numbers: a few cells may be bad."""
    values = cells.frame[column]
    if values.dtype.kind != "O":
        return values.dtype.kind in "biuf"
    values = values.dropna()
    return bool(values.empty or to_numbers(values.iloc[:: 1 + len(values) // 1000], cells.decimal)[1].mean() < 0.5)


def _signals(cells: Cells, taken: list[int]) -> list[int]:
    """The columns that hold numbers and are not counters. A note names the others."""
    signals, left_out = [], []
    for column in (column for column in cells.frame if column not in taken):
        count = cells.frame[column].count()
        if (
            count >= min(2, len(cells.frame))
            and _is_numeric(cells, column)
            and not (taken and _may_keep_time(cells, column) and is_counter(cells, column))
        ):
            signals.append(column)
        elif count or cells.names[column]:
            left_out.append(cells.names[column] or f"column {column + 1}")
    if left_out:
        cells.notes.append(f"Left out {_listed(left_out)}: not signals.")
        cells.notes += ["If one is the time, give --time and --date-format."] * (not taken)
    return signals


def _blank_codes(values: dict[str, Any], titles: list[str], stated: list[float] | None) -> dict[tuple[str, float], int]:
    """Turn the missing-value codes in the columns named by `titles` into NaN, and count them."""
    counts = {}
    for title in titles:
        column = values[title]
        if suspect_columns(column[:, None], stated):
            codes = find_codes(column, stated)
            counts.update({(title, code): int((column == code).sum()) for code in codes})
            values[title] = np.where(np.isin(column, codes), np.nan, column)
    return counts


def _without_dead_signals(cells: Cells, signals: list[int], values: dict[str, Any]) -> list[int]:
    """The signals that held more than codes. The others are taken out of `values`."""
    live = [column for column in signals if not np.isnan(values[cells.title(column)]).all()]
    if not live:
        raise ValueError("Its signals hold nothing but missing-value codes. If these are real, give --missing none.")
    dead = [cells.title(column) for column in sorted(set(signals) - set(live))]
    for title in dead:
        del values[title]
    if dead:
        cells.notes.append(f"Left out {_listed(dead)}: nothing but codes.")
    return live


def _without_totals(frame: Any, notes: list[str]) -> Any:
    """Without times, only its values give a row of totals away."""
    ends = frame.iloc[-2:].to_numpy()
    if (
        len(frame) > 4
        and (abs(ends[1]) > 2.5 * abs(ends[0])).any()
        and np.allclose(ends[1], frame.iloc[:-1].sum(), 1e-4, 0)
    ):
        notes.append("Skipped the last row, which is the total of the others.")
        return frame.iloc[:-1]
    return frame


def _describe_spans(present: Any, index: Any, names: list[str]) -> list[str]:
    """Sentences on the columns that start late or stop early, by more than their own gaps would explain."""
    if not len(present):
        return []
    sentences = []
    for column in np.flatnonzero(~(present[0] & present[-1])):
        rows = np.flatnonzero(present[:, column])
        if not len(rows):
            continue
        longest_step = np.diff(rows).max(initial=1)
        events = []
        if rows[0] > 2 * longest_step:
            events.append(f"starts at {_spell_time(index, rows[0])}")
        if len(present) - 1 - rows[-1] > 2 * longest_step:
            events.append(f"stops at {_spell_time(index, rows[-1])}")
        if events:
            sentences.append(f"{names[column]!r} {' and '.join(events)}.")
    if len(sentences) > _MOST_SPANS_NAMED:
        sentences[_MOST_SPANS_NAMED:] = [f"{len(sentences) - _MOST_SPANS_NAMED:,} more start late or stop early."]
    return sentences


def _spell_time(index: Any, row: int) -> str:
    if index.dtype.kind in "iuf":
        return f"{index.name} {index[row]:.12g}"
    return str(index[row]).removesuffix(" 00:00:00")


def _count_past(signals: Any, end: Any) -> int:
    """The rows up to the last that has a signal, or up to the label `end`."""
    if end is not None:
        return int((signals.index <= end).sum())
    if signals.iloc[-1].notna().any():
        return len(signals)
    return int(np.flatnonzero(signals.notna().to_numpy().any(1)).max(initial=-1)) + 1


def _describe(frame: Any, n_signals: int, n_rows: int, timing: str, notes: list[str]) -> str:
    names = list(frame.columns)
    missing = frame.isna().to_numpy()
    gaps = int(missing[:n_rows].any(1).sum()) if missing.any() else 0
    text = f"Read {n_rows:,} row{'s' * (n_rows != 1)} of {_listed(names[:n_signals])}, {timing}"
    text += f", with the inputs {_listed(names[n_signals:])}." if names[n_signals:] else "."
    if gaps:
        text += f" {gaps:,} row{'s have gaps' if gaps > 1 else ' has a gap'}."
    if n_rows < len(frame):
        what = "with only inputs, which are the future" if names[n_signals:] else "with nothing to forecast from"
        text += f" After them come {len(frame) - n_rows:,} {what}."
    spans = _describe_spans(~missing[:n_rows], frame.index, names) if gaps else []
    return " ".join([text, *spans, *notes])


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Names = None,
    inputs: Names = None,
    categories: Names = None,
    time: Names = None,
    date_format: str | None = None,
    time_zone: str | None = None,
    resample: str | None = None,
    skip_rows: int = 0,
    skip_footer: int = 0,
    empty_rows: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    missing: str | float | Sequence[float] = "auto",
) -> pd.DataFrame:
    """Read a text, gzip, `.npy`, `.xlsx` or Parquet file, or "-" for standard input, as the command line does.

    The result has a regular time index, oldest first, with NaN in the gaps. Its columns are the
    signals, then the `inputs`, of which those of text and the `categories` have pandas' category type.
    `attrs["summary"]` says what was understood, `attrs["inputs"]` names the
    inputs, `attrs["timed"]` is whether the index came from the file, and `attrs["n_past"]` counts the
    rows up to the last that has a signal. Each argument is the
    command line's option of that name. What is ambiguous raises a ValueError that names the option.

    Missing-value codes such as -999 become NaN. `missing` is "auto" to find them, "none", or the codes.
    """
    for name, value, options in (("empty_rows", empty_rows, ("gaps", "skip")), ("decimal", decimal, (".", ","))):
        if value is not None:
            settings.choice(name, value, options)
    stated_codes = parse_missing(missing)
    layout_options = Options(
        skip_rows=settings.whole("skip_rows", skip_rows, 0),
        skip_footer=settings.whole("skip_footer", skip_footer, 0),
        decimal=decimal,
        encoding=encoding,
        has_inputs=inputs is not None or categories is not None,
        has_columns=columns is not None,
    )
    try:
        cells = read_cells(Path(path), layout_options)
        if cells.frame.empty:
            raise ValueError("It holds no rows of numbers.")
        signals, known = _choose(cells, columns), _choose(cells, inputs)
        known += [column for column in _choose(cells, categories) if column not in known]
        times = _choose(cells, None if time == "none" else time)
        if time is None:
            chosen = {*signals, *known}
            others = [column for column in cells.frame if column not in chosen]
            times = find_time(cells, [column for column in others if _may_keep_time(cells, column)])
        _drop_empty_rows(cells, bool(times), empty_rows)
        signals = signals or _signals(cells, times + known)
        titles = [cells.title(column) for column in signals + known]
        if not signals:
            raise ValueError("It has no column of numbers to forecast. Choose one with --columns.")
        if repeated := [title for title, count in Counter(titles).items() if count > 1]:
            raise ValueError(f"The column name {repeated[0]!r} is used twice. Choose columns with --columns.")

        # Until the rows are on their grid, a category is its number.
        named = _choose(cells, categories)
        coded = {
            column: pd.factorize(as_text(cells.frame[column]) if text else numbers_in(cells, column))
            for column in known
            if (text := not _is_numeric(cells, column)) or column in named
        }
        if coded and resample:
            raise ValueError(f"{cells.title(next(iter(coded)))!r} holds categories, which cannot be resampled.")
        values = {
            title: np.where(coded[column][0] < 0, np.nan, coded[column][0])
            if column in coded
            else numbers_in(cells, column).to_numpy()
            for title, column in zip(titles, signals + known, strict=True)
        }
        numeric = [cells.title(column) for column in signals + known if column not in coded]
        written = [values[title] for title in titles[: len(signals)]]
        if counts := _blank_codes(values, numeric, stated_codes):
            cells.notes.append(describe_codes(counts))
        if counts and columns is None:
            signals = _without_dead_signals(cells, signals, values)
            titles = list(values)
        frame, timing = pd.DataFrame(values, copy=False).rename_axis("step"), "in the order of the file"
        if times:
            frame.index = read_time(cells, times, date_format, time_zone)
        # A code is a measurement that failed, and the past goes on to it. With inputs, such rows are the future.
        end = frame.index[~np.isnan(written).all(axis=0)].max() if counts and not (known or resample) else None
        if times:
            lines, index = cells.frame.index, frame.index
            years = index.dtype.kind == "i" and 1500 < index.min() < index.max() < 2200
            if years and index.is_unique and columns is None and len(signals) in (12, 13):
                raise ValueError(f"{GRID}, or name the signals with --columns.")
            if resample:
                frame = resampled(frame, resample, cells.notes)
                lines = np.zeros(len(frame), int)
            frame, step = regular(frame, lines, cells.unit)
            timing = f"{'resampled to' if resample else 'with'} a step of {step} in {frame.index.name!r}"
        elif resample or time_zone or date_format:
            raise ValueError("No time column was found. Name it with --time.")
        else:
            frame = _without_totals(frame, cells.notes)
        for column, (_, labels) in coded.items():
            title = cells.title(column)
            frame[title] = pd.Categorical.from_codes(frame[title].fillna(-1).astype(int), list(labels))
            cells.notes.append(f"{title!r} has {len(labels)} categories.")
    except ValueError as error:
        kind = UnknownColumnError if isinstance(error, UnknownColumnError) else ValueError
        raise kind(f"{'Standard input' if str(path) == '-' else os.fspath(path)}: {error}") from None
    n_past = _count_past(frame.iloc[:, : len(signals)], end)
    summary = _describe(frame, len(signals), n_past, timing, cells.notes)
    frame.attrs.update(summary=summary, inputs=titles[len(signals) :], timed=bool(times), n_past=n_past)
    return frame
