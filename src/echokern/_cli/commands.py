"""What the commands do."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._files.atomic import replacing
from .._files.reading import UnknownColumnError, read_table
from .._files.writing import SUFFIXES
from .outputs import Outputs, refuse_overwriting

if TYPE_CHECKING:
    from .._forecaster import Forecaster


_FEWEST_ROWS = 10


def _note(text: str) -> None:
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
        _note(summary)
        y = frame.drop(columns=inputs)
        present = np.flatnonzero(y.notna().to_numpy().any(1))
        begin, end = (present[0], present[-1] + 1) if len(present) else (0, 0)
        known, future = (frame[inputs].iloc[part] if inputs else None for part in (slice(begin, end), slice(end, None)))
        return cls(y.iloc[begin:end], known, future, timed)

    def named_as(self, model: "Forecaster") -> "Data":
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

    def after(self, end: Any) -> "Data":
        """The rows that a model which has read up to `end` has not seen. Without times, that is all of them."""
        if not self.timed or end is None:
            return self._replace(y=_unnumbered(self.y), known=_unnumbered(self.known))
        try:
            new = self.y.index > end
        except TypeError:
            raise ValueError(f"The file's times, such as {self.y.index[0]}, are not like the model's {end}.") from None
        return self._replace(y=self.y[new], known=None if self.known is None else self.known[new])


class Fitting(NamedTuple):
    method: str | None
    seed: int
    device: str

    def fit(self, data: Data) -> "Forecaster":
        from .. import Delays, Forecaster, RecurrentKernel, Reservoir
        from .steadying import steadied

        if len(data.y) < _FEWEST_ROWS:
            hint = " Time must run down the rows: transpose the file." * (data.y.shape[1] > _FEWEST_ROWS)
            raise ValueError(f"{len(data.y)} rows are too few to learn from; {_FEWEST_ROWS} are needed.{hint}")
        maps = {"reservoir": Reservoir(random_state=self.seed), "kernel": RecurrentKernel(), "delays": Delays()}
        model = steadied(Forecaster(maps[self.method or "reservoir"], device=self.device), data.y, data.known)
        return model.fit(data.y, data.known)


def _load(path: Path, device: str) -> "Forecaster":
    from .. import Forecaster, load

    model = load(path, device)
    if not (isinstance(model, Forecaster) and hasattr(model, "readout_")):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a fitted forecaster.")
    return model


def _read_for(model: "Forecaster", file: Path, reading: dict[str, Any]) -> Data:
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


def _new_rows(model: "Forecaster", data: Data) -> Data:
    """The rows that follow the model's own data. A few rows after a long gap are more likely a mistyped date."""
    new, clock = data.after(model.end_), model.layout_.clock
    skipped = int(clock.positions(new.y.index[:1])[0]) - 1 if clock and data.timed and len(new.y) else 0
    if skipped > max(model.washout_, 10) >= len(new.y):
        raise ValueError(
            f"The model has read up to {model.end_}, and the file goes on at {new.y.index[0]}, {skipped:,} steps "
            f"later. Check that time. After a gap so long, give more than {max(model.washout_, 10)} rows."
        )
    _note(f"{len(new.y):,} rows were new to the model{f', after a gap of {skipped:,}' if skipped else ''}.")
    if len(data.y) and not len(new.y):
        _note(f"It has read up to {model.end_}. With --time none, every row counts as new.")
    return new


def _horizon(horizon: int | None, data: Data | None) -> int:
    if data is None or data.future is None:
        if horizon is None:
            raise ValueError("Give --horizon, the number of steps to forecast.")
        return horizon
    complete = int(np.logical_and.accumulate(~np.isnan(np.asarray(data.future)).any(1)).sum())
    if (horizon or 1) > complete:
        raise ValueError(
            f"The inputs are known for {complete} future rows, and the forecast needs {horizon or 'some'}. "
            "Add rows that have all the inputs and leave the forecast columns empty."
        )
    return horizon or complete


def forecast(
    file: Path | None,
    reading: dict[str, Any],
    horizon: int | None,
    saved: Path | None,
    fitting: Fitting,
    output: Path | None,
    plot: Path | None,
) -> None:
    with Outputs([*filter(None, (file, saved))], output, plot) as outputs:
        data: Data | None
        history = {}
        if saved is None:
            assert file is not None
            data = Data.read(file, reading)
            horizon, model = _horizon(horizon, data), fitting.fit(data)
        else:
            model = _load(saved, fitting.device)
            data = _read_for(model, file, reading) if file else None
            horizon = _horizon(horizon, data)
            if data is None and model.input_columns_:
                raise ValueError(f"This model needs a FILE with the future of its inputs {model.input_columns_}.")
            if data and len(data.y) > model.washout_:
                history = {"history": data.y, "history_X": data.known}
            elif data and len(data.y) and len((new := _new_rows(model, data)).y):  # too few rows to warm up on
                model.update(new.y, new.known)
        known = None if data is None or data.future is None else data.future[:horizon]
        if data and known is not None and not (data.timed and model.columns_):
            known = np.asarray(known[model.input_columns_] if model.input_columns_ else known)
        future = model.forecast(horizon, known, **history)
        future = pd.DataFrame(future)
        if model.columns_ is None:  # fitted in Python, on arrays
            future = future.rename(columns=lambda column: f"y{column + 1}", index=lambda row: row + 1)
            future, data = future.rename_axis("steps ahead"), None
        outputs.draw(future.iloc[:0] if data is None else data.y, future)
        outputs.write(future.rename_axis(future.index.name or "time"))


def fit(file: Path, reading: dict[str, Any], fitting: Fitting, output: Path, keep_learning: bool) -> None:
    refuse_overwriting([file, output])
    if output.suffix.lower() in (*filter(None, SUFFIXES), ".dat", ".xlsx", ".parquet"):
        raise ValueError(f"{output} is named like a data file, but this writes a model. Call it {output.stem}.ekm.")
    with replacing(output) as scratch:  # finds a bad path before the fit, not after
        fitting.fit(Data.read(file, reading)).save(scratch, keep_learning=keep_learning)
    _note(f"Saved the model to {output}.")


def update(saved: Path, file: Path, reading: dict[str, Any], learn: bool, device: str) -> None:
    model = _load(saved, device)
    if learn and model.memory_ is None:
        raise ValueError(f"{saved} cannot learn more. Fit it again with --keep-learning.")
    new = _new_rows(model, _read_for(model, file, reading))
    if len(new.y):
        (model.partial_fit if learn else model.update)(new.y, new.known).save(saved, keep_learning=True)


def simulate(system: str, steps: int, dt: float | None, seed: int, output: Path | None) -> None:
    from .. import datasets

    with Outputs([], output) as outputs:
        if system == "lorenz63":
            dt = 0.02 if dt is None else dt
            frame = pd.DataFrame(datasets.lorenz63(steps, dt, seed), columns=["x", "y", "z"])
        else:
            dt = 0.25 if dt is None else dt
            frame = pd.DataFrame(datasets.kuramoto_sivashinsky(steps, dt=dt, random_state=seed)).add_prefix("u")
        outputs.write(frame.set_index(pd.Index(np.round(np.arange(steps) * dt, 12), name="time")))
