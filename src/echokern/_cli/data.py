"""A file's rows as the commands use them: the past, its known inputs, and their future."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._files.reading import UnknownColumnError, read_table

if TYPE_CHECKING:
    from .._base import BaseForecaster


def note(text: str) -> None:
    print(text, file=sys.stderr)


def _unnumbered(rows: Any) -> Any:
    return rows.reset_index(drop=True) if isinstance(rows, pd.DataFrame) else rows


class Data(NamedTuple):
    y: Any
    known: Any  # or None
    future: Any  # the known inputs of the rows after y, or None
    timed: bool

    @classmethod
    def read(cls, file: Path, reading: dict[str, Any]) -> "Data":
        frame = read_table(file, **reading)
        summary, inputs, timed = (frame.attrs.pop(key) for key in ("summary", "inputs", "timed"))
        note(summary)
        y = frame.drop(columns=inputs)
        present = np.flatnonzero(y.notna().to_numpy().any(1))
        begin, end = (present[0], present[-1] + 1) if len(present) else (0, 0)
        known, future = (frame[inputs].iloc[part] if inputs else None for part in (slice(begin, end), slice(end, None)))
        return cls(y.iloc[begin:end], known, future, timed)

    def named_as(self, model: "BaseForecaster") -> "Data":
        """With the model's own column names, or as plain arrays if it has none."""

        def renamed(frame: Any, names: list[Any] | None) -> Any:
            if frame is None or names is None:
                return frame if frame is None else frame.to_numpy()
            renamed = len(names) == frame.shape[1] and not set(names) & set(frame.columns)
            return frame.set_axis(names, axis=1) if renamed else frame

        inputs = model.input_columns_
        return Data(
            renamed(self.y, model.columns_), renamed(self.known, inputs), renamed(self.future, inputs), self.timed
        )

    def continues(self, model: "BaseForecaster") -> bool:
        """Whether these rows are too few to warm a state up on, and do not end before the model's own."""
        earlier = self.timed and model.end_ is not None and not len(self.after(model.end_).y)
        return len(self.y) <= model.washout_ and model._has_origin and not (earlier and self.y.index[-1] != model.end_)

    def after(self, end: Any) -> "Data":
        """The rows that a model which has read up to `end` has not seen. Without times, that is all of them."""
        if not self.timed or end is None:
            return self._replace(y=_unnumbered(self.y), known=_unnumbered(self.known))
        try:
            new = self.y.index > end
        except TypeError:
            raise ValueError(f"The file's times, such as {self.y.index[0]}, are not like the model's {end}.") from None
        return self._replace(y=self.y[new], known=None if self.known is None else self.known[new])


def read_for(model: "BaseForecaster", file: Path, reading: dict[str, Any]) -> Data:
    """Read the columns that the model was fitted on, unless options choose others."""
    wanted = {"columns": model.columns_, "inputs": model.input_columns_}
    named = {key: names for key, names in wanted.items() if names and all(isinstance(name, str) for name in names)}
    try:
        return Data.read(file, named | reading).named_as(model)
    except UnknownColumnError:
        if "inputs" not in named or {"columns", "inputs"} & set(reading) or str(file) == "-":
            raise
    only_inputs = Data.read(file, reading | {"columns": named["inputs"]})  # so all its rows are the future
    return Data(only_inputs.y.iloc[:0], None, only_inputs.y, only_inputs.timed)


def new_rows(model: "BaseForecaster", data: Data) -> Data:
    """The rows that follow the model's own data. A few rows after a long gap are more likely a mistyped date."""
    new, clock = data.after(model.end_), model.layout_.clock
    skipped = int(clock.positions(new.y.index[:1])[0]) - 1 if clock and data.timed and len(new.y) else 0
    if skipped > max(model.washout_, 10) >= len(new.y):
        raise ValueError(
            f"The model has read up to {model.end_}, and the file goes on at {new.y.index[0]}, {skipped:,} steps "
            f"later. Check that time. After a gap so long, give more than {max(model.washout_, 10)} rows."
        )
    note(f"{len(new.y):,} rows were new to the model{f', after a gap of {skipped:,}' if skipped else ''}.")
    if len(data.y) and not len(new.y):
        note(f"It has read up to {model.end_}. With --time none, every row counts as new.")
    return new


def horizon_for(horizon: int | None, data: Data | None) -> int:
    if data is None or data.future is None:
        if horizon is None:
            raise ValueError("Give --horizon, the number of steps to forecast.")
        return horizon
    complete = int(np.logical_and.accumulate(~pd.isna(np.asarray(data.future)).any(1)).sum())
    if (horizon or 1) > complete:
        raise ValueError(
            f"The inputs are known for {complete} future rows, and the forecast needs {horizon or 'some'}. "
            "Add rows that have all the inputs and leave the forecast columns empty."
        )
    return horizon or complete
