"""Time the reader beside pandas on clean files of a million rows: `python -m benchmarks.reading`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import echokern as ek

from .timing import best_time, machine, seconds, table

ROWS = 1_000_000


def main():
    values = pd.DataFrame(ek.datasets.lorenz63(ROWS), columns=["x", "y", "z"])
    dated = values.set_axis(pd.date_range("2020", periods=ROWS, freq="min", name="date"))
    files = {
        "Three columns": (values, False),
        "One column": (values[["x"]], False),
        "Seconds and three columns": (values.set_axis(pd.Index(np.arange(ROWS) / 50, name="time")), True),
        "Dates and three columns": (dated, True),
        "Dates and one column of 2 decimals": (dated[["x"]].round(2), True),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for title, (frame, index) in files.items():
            frame.to_csv(path := Path(folder, "clean.csv"), index=index)
            parsing = {"parse_dates": ["date"]} if frame.index.name == "date" else {}
            ours, theirs = (best_time(partial(ek.read_table, path)), best_time(partial(pd.read_csv, path, **parsing)))
            bare = (
                f" ({ours / best_time(partial(pd.read_csv, path)):.2f} if it leaves dates as text)" if parsing else ""
            )
            rows.append([title, seconds(ours), seconds(theirs), f"{ours / theirs:.2f}{bare}"])
    print(
        machine("pandas"),
        table(["File", "echokern", "`pandas.read_csv`", "Ratio; the target is 1.5"], rows),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
