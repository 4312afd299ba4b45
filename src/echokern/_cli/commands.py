"""What the commands do."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._files.atomic import replacing
from .._files.writing import SUFFIXES
from .data import Data, horizon_for, new_rows, note, read_for
from .outputs import Outputs, refuse_overwriting

if TYPE_CHECKING:
    from .._forecaster import Forecaster


_FEWEST_ROWS = 10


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
        model = steadied(
            Forecaster(maps[self.method or "reservoir"], random_state=self.seed, device=self.device), data.y, data.known
        )
        return model.fit(data.y, data.known)


def _load(path: Path, device: str) -> "Forecaster":
    from .. import Forecaster, load

    model = load(path, device)
    if not (isinstance(model, Forecaster) and hasattr(model, "readout_")):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a fitted forecaster.")
    return model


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
            horizon, model = horizon_for(horizon, data), fitting.fit(data)
        else:
            model = _load(saved, fitting.device)
            data = read_for(model, file, reading) if file else None
            horizon = horizon_for(horizon, data)
            if data is None and model.input_columns_:
                raise ValueError(f"This model needs a FILE with the future of its inputs {model.input_columns_}.")
            if data and len(data.y) and not data.continues(model):
                history = {"history": data.y, "history_X": data.known}
            elif data and len(data.y) and len((new := new_rows(model, data)).y):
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
    note(f"Saved the model to {output}.")


def update(saved: Path, file: Path, reading: dict[str, Any], learn: bool, device: str) -> None:
    model = _load(saved, device)
    if learn and model.memory_ is None:
        raise ValueError(f"{saved} cannot learn more. Fit it again with --keep-learning.")
    new = new_rows(model, read_for(model, file, reading))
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
