"""Write a table of results."""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".gz", "")


def _as_text(name: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{name}" if isinstance(name, str) and re.match(r"\s*[=+@-]", name) else name


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    """Write CSV with the index first, by default to standard output. `.npy` takes the values alone."""
    suffixes = [suffix.lower() for suffix in path.suffixes] if path else []
    if path and suffixes[-1:] == [".npy"]:
        with path.open("wb") as file:
            np.save(file, frame.to_numpy())
        return
    frame = frame.rename(columns=_as_text).rename_axis(_as_text(frame.index.name))
    frame.to_csv(path or sys.stdout, sep="\t" if ".tsv" in suffixes[-2:] else ",", lineterminator="\n")
