"""The file formats. To add one, write a function from a path to its `Cells`, and list it in `READERS`.

`from_frame` makes cells of a DataFrame. A compressed format calls `limits.check_expansion` before it unpacks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from . import limits
from .cell_table import Cells, FormatOptions, check_shape, from_frame
from .delimited import parse_text, read_delimited
from .durations import settle_durations
from .parquet import find_parts, read_parquet
from .sheets import read_sheet


def _require_package(package: str, kind: str) -> None:
    if not find_spec(package):
        raise ValueError(f"Reading {kind} files needs the package {package}: pip install {package}")


@contextmanager
def _reporting_damage(path: Path, suffix: str) -> Iterator[None]:
    if not (path.is_dir() and find_parts(path)):
        path.open("rb").close()  # an absent file, or a folder with no table, gets the system's own message
    try:
        yield
    except limits.TooLargeError, MemoryError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"It is not a sound {suffix} file of numbers ({str(error).split('. ')[0]}).") from None


def _read_npy(path: Path, options: FormatOptions) -> Cells:
    with _reporting_damage(path, ".npy"):
        # Mapping the file checks the size that its header claims without taking any memory.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    if getattr(array, "ndim", 0) not in (1, 2) or array.dtype.kind not in "biuf":
        raise ValueError("A .npy file must hold real numbers, shaped (T,) or (T, d).")
    width = array.shape[1] if array.ndim == 2 else 1
    check_shape(len(array), width, options)  # before the array is copied
    return from_frame(pd.DataFrame(np.array(array, float), columns=[""] * width), options)


def _read_parquet(path: Path, options: FormatOptions) -> Cells:
    _require_package("pyarrow", "Parquet")
    with _reporting_damage(path, ".parquet"):
        frame = read_parquet(path)
    return from_frame(frame, options)


def _read_xlsx(path: Path, options: FormatOptions) -> Cells:
    _require_package("openpyxl", "Excel")
    decimal = options.decimal or "."
    with _reporting_damage(path, ".xlsx"):
        sheet = read_sheet(path, decimal)
    cells = parse_text(sheet.text, replace(options, decimal=decimal))
    cells.notes += sheet.notes
    if sheet.durations:
        settle_durations(cells, sheet.durations)
    return cells


# A file with any other suffix, or none, is read as text too.
READERS: dict[str, Callable[[Path, FormatOptions], Cells]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".dat": read_delimited,
    ".gz": read_delimited,
    ".npy": _read_npy,
    ".parquet": _read_parquet,
    ".xlsx": _read_xlsx,
}


def read_cells(path: Path, options: FormatOptions) -> Cells:
    """Read a file by its suffix. A folder is read if it holds the parts of a Parquet table."""
    if path.is_dir() and find_parts(path):
        return _read_parquet(path, options)
    reader = READERS.get(path.suffix.lower(), read_delimited)
    return reader(path, options)
