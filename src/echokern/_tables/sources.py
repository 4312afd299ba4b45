"""Open a file of any supported kind as a table of cells that remembers where each came from."""

import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from . import limits
from .brackets import unbracket
from .cells import MISSING, MONTHS, TIME, decimal_mark, to_numbers
from .last_line import is_half_written
from .layout import COMMENT, SPACES, Layout, count_footer, find_layout, is_time_name, split
from .parquet import find_parts, read_parquet
from .sheets import read_sheet
from .text import CUT_CHARACTER, read_text

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 17, 400
_MOST_PADDING = 10_000_000  # cells that short rows leave out
# Before 3.1, pandas' quick parser keeps 17 digits, and counts the zeros after the mark among them.
_LOSES_DIGITS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)

GRID = (
    "It is laid out as a grid of years by months: one monthly series, not twelve signals. "
    "Reshape it to one row for each month"
)


@dataclass
class Options:
    skip_rows: int
    skip_footer: int
    decimal: str | None
    encoding: str | None
    has_inputs: bool  # so that the last rows may be the future, with empty cells
    has_columns: bool  # so that only some columns are wanted


@dataclass
class Cells:
    frame: Any  # its columns are 0, 1, ..., and its index is the line of each row
    names: list[str]  # empty for a column that has none
    decimal: str = "."
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
    blank: Any = ()  # lines with nothing at all on them
    one_column: bool = False

    def title(self, column: int) -> str:
        return self.names[column] or (f"y{column + 1}" if len(self.names) > 1 else "y")

    def fault(self, line: int, column: int, what: str) -> ValueError:
        return ValueError(f"{self.unit.capitalize()} {line}, column {column + 1} ({self.title(column)!r}): {what}")


def _clean_name(name: Any) -> str:
    """Without control characters, or the apostrophe that guards a formula-like name."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]|^'(?=\s*[=+@-])", "", str(name)).strip()


def _head(data: bytes) -> list[str]:
    """The first lines, of which there are several however long they are."""
    end = _SAMPLE_BYTES
    for _ in range(8):
        end = data.find(b"\n", end) + 1 or len(data)
    lines = data[:end].removesuffix(b"\n").split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    return [line.decode().rstrip("\r") for line in lines]


def _unwrap_names(data: bytes) -> bytes:
    """Join a first row whose quoted names hold line breaks. Blank lines before it keep the line numbers."""
    row = re.match(rb'(?:[^"\n]|"[^"]{0,200}")*+\n', data[:_SAMPLE_BYTES])
    breaks = row[0].count(b"\n") - 1 if row else 0
    return b"\n" * breaks + data.replace(b"\n", b" ", breaks) if breaks else data


def _trim(data: bytes, above: int, below: int) -> bytes:
    begin, end = 0, len(data) - data.endswith(b"\n")
    for _ in range(min(above, len(data))):
        begin = data.find(b"\n", begin) + 1 or len(data)
    for _ in range(min(below, len(data))):
        end = max(data.rfind(b"\n", 0, end), 0)
    return data[begin : end + 1 if end else 0]


def _read_csv(source: Any, layout: Layout, decimal: str, skipped: int = 0) -> Any:
    tiny = _LOSES_DIGITS and any(re.search(r"[.,]0{5}\d{12}", cell) for cells in layout.sample for cell in cells)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)
        return pd.read_csv(
            source,
            sep=r"\s+" if layout.separator == SPACES else layout.separator,
            names=range(layout.width),
            index_col=False,
            decimal=decimal,
            na_values=MISSING,
            skiprows=skipped,
            skip_blank_lines=False,
            skipinitialspace=True,
            compression=None,
            **{"float_precision": "round_trip"} if tiny else {},
        )


def _parse(body: bytes, layout: Layout, decimal: str, first_line: int) -> tuple[Any, Any]:
    """The cells, indexed by line, and the lines that are blank."""
    n_lines = body.count(b"\n")
    if n_lines * layout.width > len(body) + _MOST_PADDING:
        raise limits.TooLargeError(f"Most of its {n_lines:,} lines have far fewer than {layout.width:,} fields.")
    rows, numbers = body, None
    if b"#" in body:  # pandas cannot skip comments itself: it would take a quote in one to go on over the rows below
        kept = {n: line for n, line in enumerate(body.split(b"\n")) if not re.match(COMMENT.encode(), line)}
        rows, numbers = b"\n".join(kept.values()), np.array(list(kept))
    try:
        frame = _read_csv(io.BytesIO(rows), layout, decimal)
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        found = re.search(r"line (\d+)|row (\d+)", str(error))
        row = int(found[1]) - 1 if found and found[1] else int(found[2]) if found else 0
        fault = "opens a quote that never closes" if "EOF" in str(error) else f"has more than {layout.width} fields"
        raise ValueError(f"Line {first_line + (row if numbers is None else numbers[row])} {fault}.") from None
    frame.index = first_line + (np.arange(len(frame)) if numbers is None else numbers[: len(frame)])

    short, blank, spacing = frame.index[frame.iloc[:, -1].isna()], list[int](), list[int]()
    lines = body.split(b"\n") if len(short) else []
    for line in short:
        text = lines[line - first_line].decode()
        if not text.strip():
            (spacing if text else blank).append(line)
        elif layout.separator == SPACES and len(split(text, SPACES)) < layout.width:
            raise ValueError(
                f"Line {line} has fewer than {layout.width} fields, and spaces cannot show which is missing. "
                "Write NaN for a gap, or leave the last lines out with --skip-footer."
            )
    return frame.drop(spacing) if spacing else frame, blank


def _survey(head: list[str], tail: bytes, options: Options) -> tuple[Layout, int, str | None, list[str]]:
    """From a file's two ends: its layout, the length of its footer, its decimal mark, and notes on what is skipped."""
    layout = find_layout(head, options.decimal)
    if len({name.lower()[:3] for name in layout.names} & set(MONTHS)) == 12:
        raise ValueError(f"{GRID}.")
    decimal = options.decimal or decimal_mark(layout.sample, layout.separator)
    last = tail.decode(errors="ignore").removesuffix("\n").split("\n")
    footer = count_footer(last, layout)
    notes = []
    above = [line for number, line in enumerate(head[: layout.first]) if number != layout.header]
    for lines, side in ((above, "above"), (last[len(last) - footer :], "below")):
        if count := sum(bool(re.search(r"\w", line)) for line in lines):
            notes.append(f"Skipped {count} line{'s' * (count > 1)} of text {side} the data.")
    if footer or tail.endswith((b"\n", b"\r")):
        return layout, footer, decimal, notes
    rows = last[layout.first if last[:1] == head[:1] else 1 :]  # the tail of a long file starts within a line
    if rows and is_half_written(rows, layout.separator, decimal or ".", options.has_inputs):
        footer = 1
        shown = rows[-1].removesuffix(CUT_CHARACTER)[-60:]
        notes.append(f"Left out the last line, {shown!r}: it has no line end, and looks half written.")
    return layout, footer, decimal, notes


def _check_shape(n_rows: int, n_columns: int, options: Options) -> None:
    limits.check_width(n_columns)
    if not options.has_columns:
        limits.check_orientation(n_rows, n_columns)


def _text_cells(frame: Any, layout: Layout, decimal: str, notes: list[str], blank: Any = ()) -> Cells:
    return Cells(frame, list(map(_clean_name, layout.names)), decimal, "line", notes, blank, layout.width == 1)


def _read_text(data: bytes, options: Options) -> Cells:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if options.skip_rows or options.skip_footer:
        data = _trim(data, options.skip_rows, options.skip_footer)
    data, bracket_notes = unbracket(_unwrap_names(data), options.decimal)
    head = _head(data)
    tail = data[-max(_SAMPLE_BYTES, 30 * max(map(len, head), default=0)) :]
    layout, footer, decimal, notes = _survey(head, tail, options)
    _check_shape(data.count(b"\n") - layout.first, sum(layout.valued), options)
    first_line = options.skip_rows + layout.first + 1
    frame, blank = _parse(_trim(data, layout.first, footer), layout, decimal or ".", first_line)
    if decimal is None:  # the first rows had no marks, but later ones may
        texts = [column for column, valued in enumerate(layout.valued) if valued and frame[column].dtype.kind == "O"]
        commas = [frame[column].astype(str) for column in texts]
        late = [["0", *cells[cells.str.contains(",", regex=False)][:1000]] for cells in commas]
        decimal = decimal_mark(late, layout.separator) or "."
    return _text_cells(frame, layout, decimal, notes + bracket_notes, blank)


def _read_clean(path: Path, options: Options) -> Cells | None:
    """A large ASCII table with nothing to tidy, or None. pandas is several times faster when given the path."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES).rpartition(b"\n")[0]
        for place in range(0, path.stat().st_size, limits.LONGEST_LINE // 2):
            file.seek(place)
            if len(file.readline(_SAMPLE_BYTES)) == _SAMPLE_BYTES:
                return None  # pandas would hold a line of any length
        file.seek(-_SAMPLE_BYTES, os.SEEK_END)
        end = file.read()
    if not start.isascii() or b"\0" in start or _unwrap_names(start) != start or len(head := _head(start)) < 10:
        return None
    try:
        layout, footer, decimal, notes = _survey(head, end, options)
        ragged = len(split(end.decode().splitlines()[-1], layout.separator)) < layout.width - 1
        if footer or ragged or any(line.count('"') % 2 for line in head[: layout.first]):
            return None
        frame = _read_csv(path.absolute(), layout, decimal or ".", layout.first)
    except (ValueError, pd.errors.ParserWarning):
        return None  # the full reader copes, or says what is wrong
    last, texts = frame.iloc[:, -1], [column for column in frame if frame[column].dtype.kind == "O"]
    # A comment or a blank line leaves the last column empty, and a bad cell turns its column to text.
    if last.hasnans or not all(TIME.fullmatch(str(frame[column].iloc[0])) for column in texts):
        return None
    frame.index += layout.first + 1
    return _text_cells(frame, layout, decimal or ".", notes)


def _need(package: str, kind: str) -> None:
    if not find_spec(package):
        raise ValueError(f"Reading {kind} files needs the package {package}: pip install {package}")


@contextmanager
def _reporting_damage(path: Path, suffix: str) -> Iterator[None]:
    if not path.is_dir():
        path.open("rb").close()  # an absent file gets the system's own message
    try:
        yield
    except (limits.TooLargeError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"It is not a sound {suffix} file of numbers ({str(error).split('. ')[0]}).") from None


def _from_frame(frame: Any, names: list[Any], options: Options) -> Cells:
    frame = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    if categories := list(frame.select_dtypes("category")):
        frame = frame.astype(dict.fromkeys(categories, object))
    return Cells(frame.iloc[options.skip_rows : len(frame) - options.skip_footer], list(map(_clean_name, names)))


def _read_array(path: Path, options: Options) -> Cells:
    with _reporting_damage(path, ".npy"):
        # Mapping the file checks the size that its header claims without taking any memory.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    if getattr(array, "ndim", 0) not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError("A .npy file must hold real numbers, shaped (T,) or (T, d).")
    width = array.shape[1] if array.ndim == 2 else 1
    _check_shape(len(array), width, options)
    return _from_frame(pd.DataFrame(np.array(array, float)), [""] * width, options)


def _read_parts(path: Path, options: Options) -> Cells:
    _need("pyarrow", "Parquet")
    with _reporting_damage(path, ".parquet"):
        frame = read_parquet(path)
    _check_shape(len(frame), frame.shape[1], options)
    return _from_frame(frame, list(frame.columns), options)


def _settle_durations(cells: Cells, columns: list[int]) -> None:
    """A column of hours that were durations is the time elapsed, or the time of day beside a date, or else a signal."""
    frame = cells.frame.dropna(how="all")
    used = list(frame.dropna(axis=1, how="all"))
    dates = [column for column in used if TIME.fullmatch(str(frame[column].iloc[0]))]
    is_timed = bool(dates) and frame[dates[0]].is_unique
    for column in (column for column in columns if column in used):
        hours, bad = to_numbers(cells.frame[column], cells.decimal)
        if bad.any():
            continue
        times = pd.to_timedelta(hours, "h").dt.round("ms")
        ordered = hours.dropna().is_monotonic_increasing or hours.dropna().is_monotonic_decreasing
        is_placed_as_time = column == used[0] or is_time_name(cells.names[column])
        if not is_timed and dates and hours.max() < 24 and hours.min() >= 0:
            cells.frame[column] = (pd.Timestamp(0) + times).dt.strftime("%H:%M:%S.%f")
            is_timed = True
        elif not (is_timed or dates) and ordered and is_placed_as_time and len(used) > 1:
            cells.frame[column] = times
            is_timed = True
        else:
            cells.notes.append(f"Read the durations in {cells.title(column)!r} as hours.")


def _read_workbook(path: Path, options: Options) -> Cells:
    _need("openpyxl", "Excel")
    decimal = options.decimal or "."
    with _reporting_damage(path, ".xlsx"):
        sheet = read_sheet(path, decimal)
    cells = _read_text(sheet.text, replace(options, decimal=decimal))
    cells.notes += sheet.notes
    if sheet.durations:
        _settle_durations(cells, sheet.durations)
    return cells


def read_cells(path: Path, options: Options) -> Cells:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return _read_array(path, options)
    if suffix == ".xlsx":
        return _read_workbook(path, options)
    if find_parts(path) if path.is_dir() else suffix == ".parquet":
        return _read_parts(path, options)
    large = path.is_file() and path.stat().st_size > 8 * _SAMPLE_BYTES
    as_it_is = not (options.skip_rows or options.skip_footer or options.encoding)
    if large and as_it_is and (cells := _read_clean(path, options)):
        return cells
    return _read_text(read_text(path, options.encoding), options)
