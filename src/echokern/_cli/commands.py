"""What the commands do. `reading` holds the reader's options that were given, by their names in `ReadOptions`."""

import inspect
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._persistence.atomic import locked, replacing
from .._tables.formats import READERS
from .data import Data, horizon_for, note, read_for, rows_to_take
from .fitting import FitOptions
from .outputs import Outputs, draw_denoised, draw_forecast, refuse_overwriting

if TYPE_CHECKING:
    from .._forecasting.base import BaseForecaster

_COPIES_TO_WRITE = 4  # a forecast, its bounds and their table


def _load(path: Path, device: str) -> BaseForecaster:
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
    fitting: FitOptions,
    output: Path | None,
    plot: Path | None,
) -> None:
    """Forecast with the `saved` model, or else with one that is fitted on `file`."""
    sources = [path for path in (file, saved) if path]
    with Outputs(sources, output, plot) as outputs:
        data: Data | None
        model: BaseForecaster
        history = {}
        if saved is None:
            assert file is not None
            data = Data.read(file, reading)
            horizon = _checked_horizon(horizon, data, data.y.shape[1])
            model = fitting.fit(data, horizon)
        else:
            model = _load(saved, fitting.device)
            data = read_for(model, file, reading) if file else None
            horizon = _checked_horizon(horizon, data, model.schema_.width)
            model.missing = reading.get("missing", model.missing)
            history = _start_from(model, data)

        known = _future_inputs(model, data, horizon)
        if coverage:
            _require_calibration(model, horizon, is_saved=saved is not None)
        future = _as_frame(model.forecast(horizon, known, **history), model)
        bounds = []
        if coverage:
            interval = model.forecast_interval(horizon, known, coverage=coverage, **history)
            bounds = [_as_frame(bound, model) for bound in interval]

        past = future.iloc[:0] if data is None or model.columns_ is None else data.y
        outputs.draw(partial(draw_forecast, past, future, bounds))
        outputs.write(_with_bounds(future, bounds))


def _checked_horizon(horizon: int | None, data: Data | None, n_columns: int) -> int:
    """The steps to forecast, if there is the memory to write them."""
    from .._forecasting.base import require_room

    horizon = horizon_for(horizon, data)
    require_room(horizon, _COPIES_TO_WRITE * n_columns)
    return horizon


def _start_from(model: BaseForecaster, data: Data | None) -> dict[str, Any]:
    """Move a saved model past a few new rows. More are a history, which is returned as arguments for `forecast`."""
    if data is None and model.input_columns_:
        raise ValueError(f"This model needs a FILE with the future of its inputs {model.input_columns_}.")
    if data is None or not len(data.y):
        return {}
    if data.continues(model):
        _move_past(model, data, learn=False)
        return {}
    return {"history": data.y, "history_X": data.known}


def _future_inputs(model: BaseForecaster, data: Data | None, horizon: int) -> Any:
    if data is None or data.future is None:
        return None
    known = data.future[:horizon]
    if data.timed and model.columns_:
        return known
    return np.asarray(known[model.input_columns_] if model.input_columns_ else known)  # to go by position


def _require_calibration(model: BaseForecaster, horizon: int, is_saved: bool) -> None:
    if not model._has_intervals(horizon):
        remedy = f"run `fit` with --horizon {horizon}" if is_saved else "give a longer file"
        raise ValueError(
            f"The model's errors are measured for {model.calibrated_horizon_} steps, so there is no interval for "
            f"{horizon}. Shorten --horizon, or {remedy}."
        )


def _as_frame(rows: Any, model: BaseForecaster) -> pd.DataFrame:
    """A model that was fitted in Python, on arrays, has no names or times, so its rows and columns are numbered."""
    frame = pd.DataFrame(rows)
    if model.columns_ is not None:
        return frame
    return frame.rename(columns=lambda column: f"y{column + 1}", index=lambda row: row + 1).rename_axis("steps ahead")


def _with_bounds(future: pd.DataFrame, bounds: list[pd.DataFrame]) -> pd.DataFrame:
    """The table to write: the forecast, then any lower bounds, then any upper."""
    named = [bound.add_suffix(suffix) for bound, suffix in zip(bounds, ("_lower", "_upper"), strict=False)]
    clashes = [name for bound in named for name in bound if name in future]
    if clashes:
        raise ValueError(
            f"An interval's column would be named {clashes[0]!r}, as one of the file's is. Rename that one."
        )
    return pd.concat([future, *named], axis=1).rename_axis(future.index.name or "time")


def backtest(
    file: Path,
    reading: dict[str, Any],
    horizon: int,
    origins: int,
    refit: str,
    coverage: float,
    fitting: FitOptions,
    output: Path | None,
    plot: Path | None,
) -> None:
    """Write the errors of forecasts of the file's own last rows."""
    from .._selection.backtest import backtest

    with Outputs([file], output, plot) as outputs:
        data = Data.read(file, reading)
        model = fitting.model(data, horizon)
        with fitting.on_cluster():
            result = backtest(model, data.y, horizon, data.known, origins, refit=str(refit), coverage=coverage)
        note(getattr(result.model, "summary_", ""))
        season = f", with a season of {result.season} rows" if result.season else ""
        note(f"From {origins} origins, the first at {result.origins[0]}{season}:")
        note(result.summary.rename_axis(None).to_string(float_format="{:.4g}".format, na_rep=""))
        outputs.draw(lambda figure: result.plot(figure.subplots()))
        outputs.write(result.by_horizon)


def fit(
    file: Path, reading: dict[str, Any], horizon: int | None, fitting: FitOptions, output: Path, keep_learning: bool
) -> None:
    """Fit a model on the file, and save it."""
    refuse_overwriting([file, output])
    if output.suffix.lower() in READERS:
        raise ValueError(f"{output} is named like a data file, but this writes a model. Call it {output.stem}.ekm.")
    with replacing(output) as scratch:  # finds a bad path before the fit, not after
        model = fitting.fit(Data.read(file, reading), horizon)
        model.save(scratch, keep_learning=keep_learning)
    note(f"Saved the model to {output}.")


def update(saved: Path, file: Path, reading: dict[str, Any], learn: bool, device: str) -> None:
    """Move the saved model past the file's rows, and save it again if it took any."""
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


def _move_past(model: BaseForecaster, data: Data, learn: bool) -> bool:
    """Give the model a file's new and corrected rows. Returns whether there were any to give."""
    rows = rows_to_take(model, data)
    if not len(rows.y):
        return False
    remarks = model._take(rows.y, rows.known, learn).remarks
    if remarks:
        note(remarks)
    return True


def denoise(
    file: Path, reading: dict[str, Any], nonnegative: bool | None, seed: int, output: Path | None, plot: Path | None
) -> None:
    """Write the file's rows, denoised."""
    from .._denoising.denoise import denoised

    with Outputs([file], output, plot) as outputs:
        data = Data.read_whole(file, reading)
        result = denoised(data.y, data.known, data.missing, "auto" if nonnegative is None else nonnegative, seed)
        note(result.summary)
        outputs.draw(partial(draw_denoised, data.y, result.rows))
        outputs.write(result.rows.rename_axis(data.y.index.name or "time"))


def simulate(system: str, steps: int, dt: float | None, seed: int, output: Path | None) -> None:
    """Write a trajectory of one of `echokern.datasets`."""
    from .. import datasets

    with Outputs([], output) as outputs:
        if system == "narma":
            if dt:
                raise ValueError("narma goes in whole steps, so it takes no --dt.")
            dt = 1
            inputs, targets = datasets.narma(steps, random_state=seed)
            frame = pd.DataFrame({"u": inputs, "y": targets})
        else:
            generate = getattr(datasets, system.replace("-", "_"))
            if dt is None:
                dt = inspect.signature(generate).parameters["dt"].default
            frame = pd.DataFrame(generate(steps, dt=dt, random_state=seed))
            frame = frame.add_prefix("u") if frame.shape[1] > 3 else frame.rename(columns=dict(enumerate("xyz")))
        times = pd.Index(np.round(np.arange(steps) * dt, 12), name="time")
        outputs.write(frame.set_index(times))
