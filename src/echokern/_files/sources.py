"""Open a file of any supported kind as a table of cells that remembers where each came from."""

import encodings
import gzip
import io
import os
import re
import sys
import warnings
import zlib
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from .cells import MISSING, MONTHS, TIME, decimal_mark
from .layout import COMMENT, SPACES, Layout, count_footer, find_layout, split

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 17, 400
_ENCODINGS = ["utf-8", "cp1252"]  # in this order, where no byte-order mark says otherwise
# Before 3.1, pandas' quick parser keeps 17 digits, and counts the zeros after the mark among them.
_LOSES_DIGITS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)

GRID = (
    "It is laid out as a grid of years by months: one monthly series, not twelve signals. "
    "Reshape it to one row for each month"
)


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
    size = max(_SAMPLE_BYTES, 8 * data.find(b"\n"))
    lines = data[:size].split(b"\n", _SAMPLE_LINES)
    return [
        line.decode().rstrip("\r")
        for line in (lines if len(data) <= size and len(lines) <= _SAMPLE_LINES else lines[:-1])
    ]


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


def _survey(head: list[str], tail: bytes, decimal: str | None) -> tuple[Layout, int, str | None, list[str]]:
    """From a file's two ends: its layout, the length of its footer, its decimal mark, and notes on what is skipped."""
    layout, last = find_layout(head, decimal), tail.decode(errors="ignore").removesuffix("\n").split("\n")
    if len({name.lower()[:3] for name in layout.names} & set(MONTHS)) == 12:
        raise ValueError(f"{GRID}.")
    footer, notes = count_footer(last, layout), []
    above = [line for number, line in enumerate(head[: layout.first]) if number != layout.header]
    for lines, side in ((above, "above"), (last[len(last) - footer :], "below")):
        if count := sum(bool(re.search(r"\w", line)) for line in lines):
            notes.append(f"Skipped {count} line{'s' * (count > 1)} of text {side} the data.")
    return layout, footer, decimal or decimal_mark(layout.sample, layout.separator), notes


def _text_cells(frame: Any, layout: Layout, decimal: str, notes: list[str], blank: Any = ()) -> Cells:
    return Cells(frame, list(map(_clean_name, layout.names)), decimal, "line", notes, blank, layout.width == 1)


def _read_text(data: bytes, skip_rows: int, skip_footer: int, decimal: str | None) -> Cells:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = _unwrap_names(_trim(data, skip_rows, skip_footer) if skip_rows or skip_footer else data)
    layout, footer, decimal, notes = _survey(_head(data), data[-_SAMPLE_BYTES:], decimal)
    frame, blank = _parse(_trim(data, layout.first, footer), layout, decimal or ".", skip_rows + layout.first + 1)
    if decimal is None:  # the first rows had no marks, but later ones may
        texts = [column for column, valued in enumerate(layout.valued) if valued and frame[column].dtype.kind == "O"]
        commas = [frame[column].astype(str) for column in texts]
        late = [["0", *cells[cells.str.contains(",", regex=False)][:1000]] for cells in commas]
        decimal = decimal_mark(late, layout.separator) or "."
    return _text_cells(frame, layout, decimal, notes, blank)


def _read_clean(path: Path, decimal: str | None) -> Cells | None:
    """A large ASCII table with nothing to tidy, or None. pandas is several times faster when given the path."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES + 1)
        file.seek(-_SAMPLE_BYTES // 8, os.SEEK_END)
        end = file.read()
    if not start.isascii() or b"\0" in start or _unwrap_names(start) != start or len(head := _head(start)) < 10:
        return None
    try:
        layout, footer, decimal, notes = _survey(head, end, decimal)
        if footer or any(line.count('"') % 2 for line in head[: layout.first]):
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


def _read_binary(path: Path, suffix: str) -> Any:
    path.open("rb").close()  # an absent file gets the system's own message
    if suffix != ".npy":
        _need(*{".xlsx": ("openpyxl", "Excel"), ".parquet": ("pyarrow", "Parquet")}[suffix])
    try:
        if suffix == ".xlsx":
            return pd.read_excel(path, header=None, dtype=object, engine="openpyxl", keep_default_na=False)
        # Mapping a .npy file checks the size that its header claims without taking any memory.
        return pd.read_parquet(path) if suffix == ".parquet" else np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"It is not a sound {suffix} file of numbers ({str(error).split('. ')[0]}).") from None


def _from_frame(frame: Any, names: list[Any], skip_rows: int, skip_footer: int) -> Cells:
    frame = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))
    return Cells(frame.iloc[skip_rows : len(frame) - skip_footer], list(map(_clean_name, names)))


def read_cells(path: Path, skip_rows: int, skip_footer: int, decimal: str | None, encoding: str | None) -> Cells:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = _read_binary(path, suffix)
        if getattr(array, "ndim", 0) not in (1, 2) or array.dtype.kind not in "biuf":
            raise ValueError("A .npy file must hold real numbers, shaped (T,) or (T, d).")
        frame = pd.DataFrame(np.array(array, float))
        return _from_frame(frame, [""] * frame.shape[1], skip_rows, skip_footer)
    if suffix == ".parquet":
        frame = _read_binary(path, suffix)
        frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex), allow_duplicates=True)
        return _from_frame(frame, list(frame.columns), skip_rows, skip_footer)
    if suffix == ".xlsx":  # a sheet has titles and footers just as text does
        sheet = _read_binary(path, suffix).replace(r"[\r\n]+", " ", regex=True)
        text = sheet.to_csv(sep=";", header=False, index=False, lineterminator="\n")
        return _read_text(text.encode(), skip_rows, skip_footer, decimal or ".")

    large = path.is_file() and path.stat().st_size > 8 * _SAMPLE_BYTES
    if large and not (skip_rows or skip_footer or encoding) and (cells := _read_clean(path, decimal)):
        return cells
    data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"It is not a sound gzip file ({error}).") from None
    if not data.strip():
        raise ValueError("It is empty.")
    if encoding and not encodings.search_function(encoding.lower()):
        raise ValueError(f"--encoding {encoding} is not an encoding that Python knows.")
    text = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=_ENCODINGS).unicode_markup
    if text is None or "\0" in text[:_SAMPLE_BYTES]:
        raise ValueError("It is not text. Give --encoding, or name it .xlsx, .parquet or .npy if it is one.")
    return _read_text(text.encode(), skip_rows, skip_footer, decimal)
