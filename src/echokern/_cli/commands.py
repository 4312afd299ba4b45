"""What the commands do."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._persistence.atomic import locked, replacing
from .._tables.writing import SUFFIXES
from .data import Data, horizon_for, note, read_for, rows_to_take
from .outputs import Outputs, draw_forecast, refuse_overwriting

if TYPE_CHECKING:
    from .._forecasting.base import BaseForecaster
    from .._selection.auto import AutoForecaster

_COPIES_TO_WRITE = 4  # a forecast, its bounds and their table


class Fitting(NamedTuple):
    method: str | None
    effort: str | None
    seasons: str | None
    nonnegative: bool | None
    seed: int
    device: str
    scheduler: str | None

    @contextmanager
    def on_cluster(self) -> Iterator[None]:
        if not self.scheduler:
            yield
            return
        from ..cluster import connected, using

        with connected(self.scheduler) as client, using(client):
            yield

    def model(self, data: Data, horizon: int | None) -> "AutoForecaster":
        from .._selection.auto import AutoForecaster
        from .._selection.holdout import FEWEST_ROWS

        if len(data.y) < FEWEST_ROWS:
            hint = " Time must run down the rows: transpose the file." * (data.y.shape[1] > FEWEST_ROWS)
            raise ValueError(f"{len(data.y)} rows are too few to learn from; {FEWEST_ROWS} are needed.{hint}")
        model = AutoForecaster(horizon, effort=str(self.effort or "normal"), random_state=self.seed, device=self.device)
        model.missing = data.missing
        if self.nonnegative is not None:
            model.nonnegative = self.nonnegative
        if self.method not in (None, "auto"):
            model.models = [str(self.method)]
        if self.seasons:
            try:
                model.seasons = [] if self.seasons == "none" else [float(each) for each in self.seasons.split(",")]
            except ValueError:
                raise ValueError(f"--seasons takes lengths such as 24,168, or none, not {self.seasons!r}.") from None
        return model

    def fit(self, data: Data, horizon: int | None) -> "AutoForecaster":
        with self.on_cluster(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(Stopped early|No model beat|Chose )")  # the summary says it all
            model = self.model(data, horizon).fit(data.y, data.known)
        note(model.summary_)
        return model


def _load(path: Path, device: str) -> "BaseForecaster":
    from .._forecasting.base import BaseForecaster
    from .._model_files.models import load

    model = load(path, device)
    if not (isinstance(model, BaseForecaster) and hasattr(model, "schema_")):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a fitted forecaster.")
    return model


def forecast(
    file: Path | None,
    reading: dict[str, Any],
    horizon: int | None,
    coverage: float | None,
    saved: Path | None,
    fitting: Fitting,
    output: Path | None,
    plot: Path | None,
) -> None:
    from .._forecasting.base import require_room

    with Outputs([*filter(None, (file, saved))], output, plot) as outputs:
        data: Data | None
        model: BaseForecaster
        history = {}
        if saved is None:
            assert file is not None
            data = Data.read(file, reading)
            horizon = horizon_for(horizon, data)
            require_room(horizon, _COPIES_TO_WRITE * data.y.shape[1])
            model = fitting.fit(data, horizon)
        else:
            model = _load(saved, fitting.device)
            data = read_for(model, file, reading) if file else None
            horizon = horizon_for(horizon, data)
            require_room(horizon, _COPIES_TO_WRITE * model.schema_.width)
            model.missing = reading.get("missing", model.missing)
            if data is None and model.input_columns_:
                raise ValueError(f"This model needs a FILE with the future of its inputs {model.input_columns_}.")
            if data and len(data.y) and not data.continues(model):
                history = {"history": data.y, "history_X": data.known}
            elif data and len(data.y):
                _move_past(model, data, learn=False)
        known = None if data is None or data.future is None else data.future[:horizon]
        if data and known is not None and not (data.timed and model.columns_):
            known = np.asarray(known[model.input_columns_] if model.input_columns_ else known)
        if coverage and horizon > model.calibrated_horizon_:
            remedy = f"run `fit` with --horizon {horizon}" if saved else "give a longer file"
            raise ValueError(
                f"The model's errors are measured for {model.calibrated_horizon_} steps, so there is no interval for "
                f"{horizon}. Shorten --horizon, or {remedy}."
            )
        results = [model.forecast(horizon, known, **history)]
        results += model.forecast_interval(horizon, known, coverage=coverage, **history) if coverage else ()
        frames = [pd.DataFrame(each) for each in results]
        if model.columns_ is None:  # fitted in Python, on arrays
            frames = [
                each.rename(columns=lambda column: f"y{column + 1}", index=lambda row: row + 1) for each in frames
            ]
            frames, data = [each.rename_axis("steps ahead") for each in frames], None
        future, *bounds = frames
        outputs.draw(partial(draw_forecast, future.iloc[:0] if data is None else data.y, future, bounds))
        named = [each.add_suffix(suffix) for each, suffix in zip(bounds, ("_lower", "_upper"), strict=False)]
        for name in (name for each in named for name in each if name in future):
            raise ValueError(f"An interval's column would be named {name!r}, as one of the file's is. Rename that one.")
        outputs.write(pd.concat([future, *named], axis=1).rename_axis(future.index.name or "time"))


def backtest(
    file: Path,
    reading: dict[str, Any],
    horizon: int,
    origins: int,
    refit: str,
    coverage: float,
    fitting: Fitting,
    output: Path | None,
    plot: Path | None,
) -> None:
    from .._selection.backtest import backtest

    with Outputs([file], output, plot) as outputs:
        data = Data.read(file, reading)
        model = fitting.model(data, horizon)
        with fitting.on_cluster():
            result = backtest(model, data.y, horizon, data.known, origins, refit=str(refit), coverage=coverage)
        note(getattr(result.model, "summary_", ""))
        season = f", with a season of {result.season} rows" * bool(result.season)
        note(f"From {origins} origins, the first at {result.origins[0]}{season}:")
        note(result.summary.rename_axis(None).to_string(float_format="{:.4g}".format, na_rep=""))
        outputs.draw(lambda figure: result.plot(figure.subplots()))
        outputs.write(result.by_horizon)


def fit(
    file: Path, reading: dict[str, Any], horizon: int | None, fitting: Fitting, output: Path, keep_learning: bool
) -> None:
    refuse_overwriting([file, output])
    if output.suffix.lower() in (*filter(None, SUFFIXES), ".dat", ".xlsx", ".parquet"):
        raise ValueError(f"{output} is named like a data file, but this writes a model. Call it {output.stem}.ekm.")
    with replacing(output) as scratch:  # finds a bad path before the fit, not after
        fitting.fit(Data.read(file, reading), horizon).save(scratch, keep_learning=keep_learning)
    note(f"Saved the model to {output}.")


def update(saved: Path, file: Path, reading: dict[str, Any], learn: bool, device: str) -> None:
    saved.stat()  # an absent model gets the system's own message, and no lock
    with locked(saved):
        model = _load(saved, device)
        if learn and not model._can_learn:
            raise ValueError(f"{saved} cannot learn more. Fit it again with --keep-learning.")
        data = read_for(model, file, reading)
        own_codes = model.missing
        model.missing = reading.get("missing", own_codes)
        if _move_past(model, data, learn):
            model.missing = own_codes
            model.save(saved, keep_learning=True)


def _move_past(model: "BaseForecaster", data: Data, learn: bool) -> bool:
    """Give the model a file's new and corrected rows. Returns whether there were any to give."""
    rows = rows_to_take(model, data)
    if len(rows.y) and (remarks := model._take(rows.y, rows.known, learn).remarks):
        note(remarks)
    return len(rows.y) > 0


def simulate(system: str, steps: int, dt: float | None, seed: int, output: Path | None) -> None:
    from .. import datasets

    with Outputs([], output) as outputs:
        generate = getattr(datasets, system.replace("-", "_"))
        if system == "narma":
            if dt:
                raise ValueError("narma goes in whole steps, so it takes no --dt.")
            dt, frame = 1, pd.DataFrame(dict(zip("uy", generate(steps, random_state=seed), strict=True)))
        else:
            dt = inspect.signature(generate).parameters["dt"].default if dt is None else dt
            frame = pd.DataFrame(generate(steps, dt=dt, random_state=seed))
            frame = frame.add_prefix("u") if frame.shape[1] > 3 else frame.rename(columns=dict(enumerate("xyz")))
        outputs.write(frame.set_index(pd.Index(np.round(np.arange(steps) * dt, 12), name="time")))
