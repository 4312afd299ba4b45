"""Read a series from a file."""

from pathlib import Path

import numpy as np
import pandas as pd


def read_table(path: Path) -> pd.DataFrame:
    """The file's columns, with a first column of dates or times as the index."""
    if path.suffix == ".npy":
        array = np.load(path, allow_pickle=False)
        if array.ndim not in (1, 2):
            raise ValueError(f"{path} has shape {array.shape}; a series is (T,) or (T, d).")
        frame = pd.DataFrame(array)
        return frame.set_axis([f"y{i}" for i in frame.columns], axis=1).rename_axis("step")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    first = pd.read_csv(path, header=None, nrows=1)
    headed = first.select_dtypes("number").empty
    frame = pd.read_csv(path, header=0 if headed else None, skip_blank_lines=False).rename_axis("step")
    if not headed:
        frame.columns = [f"y{i}" for i in frame.columns]
    if frame.shape[1] > 1 and frame.iloc[:, 0].dtype.kind == "O":
        return frame.iloc[:, 1:].set_index(pd.to_datetime(frame.iloc[:, 0], format="ISO8601"))
    if frame.shape[1] > 1 and frame.columns[0].lower() in ("time", "step", "date"):
        return frame.set_index(frame.columns[0])
    return frame
