"""Which ways to smooth are tried on some rows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.schema import Schema
from .._data.seasons import find_seasons, follows_the_wall
from .._data.series import NothingToLearnError
from .._forecasting.state_space import StateSpaceForecaster, suits_state_space
from . import smoothers
from .validation import Candidate, Conclusive, Smoother

_WINDOWS = (16, 64, 256, 1024)
_FEWEST_FOR_DYNAMICS = 100  # steps
_FEWEST_COLUMNS = 3  # for principal components


def standardised(batch: LabelledBatch, schema: Schema) -> LabelledBatch:
    return batch.replacing(
        values=(batch.values - schema.scaling.offset) / schema.scaling.scale,
        known=(batch.known - schema.known_scaling.offset) / schema.known_scaling.scale,
    )


def _in_own_units(schema: Schema, fit: Callable[[LabelledBatch], Smoother], batch: LabelledBatch) -> Smoother:
    smoother = fit(standardised(batch, schema))

    def smooth(batch: LabelledBatch) -> NDArray[Any]:
        return schema.scaling.offset + schema.scaling.scale * smoother(standardised(batch, schema))

    return smooth


def _clock_shifts(batch: LabelledBatch) -> NDArray[Any]:
    """The rows by which changes of the clocks have moved each row's local time."""
    ends = zip(batch.clocks, batch.lengths.tolist(), strict=True)
    return np.concatenate([clock.local_shifts(clock, 1 - n, n) if clock else np.zeros(n, int) for clock, n in ends])


def _learned_dynamics(batch: LabelledBatch) -> Smoother:
    """It says nothing where they turn out linear, since the other candidates do that with far fewer weights."""
    with suppress(NothingToLearnError):
        model = StateSpaceForecaster()._fitted(batch)
        if not model.dynamics_.basis.is_linear:
            return Conclusive(model._smoothed) if model.is_deterministic_ else model._smoothed
    return lambda rows: np.full(rows.values.shape, np.nan)


def candidates(batch: LabelledBatch, schema: Schema) -> list[Candidate]:
    """The spline comes first, because a column keeps the first unless another is shown to be better."""
    standard = standardised(batch, schema)
    splines = smoothers.Splines.of(standard)
    fits: dict[str, Callable[[LabelledBatch], Smoother]] = {
        "smoothing spline": lambda _: splines,
        "steps": partial(smoothers.steps, splines),
    }
    for window in _WINDOWS:
        if window <= batch.lengths.max():
            fits[f"spectra of {window} rows"] = partial(smoothers.local_spectra, splines, window)
    if batch.known.shape[1]:
        fits["inputs"] = partial(smoothers.regression, splines, [], batch.positions)
    periods = find_seasons(batch)
    if periods:
        name = f"seasons of {' and '.join(f'{period:.4g}' for period in periods)} rows"
        name += " with inputs" if batch.known.shape[1] else ""
        fits[name] = partial(smoothers.regression, splines, periods, batch.positions)
        shifts = _clock_shifts(batch) if follows_the_wall(batch.clock, periods) else np.zeros(1)
        if shifts.any():  # people keep to the local clock, and the sun does not
            fits[f"{name} by local time"] = partial(smoothers.regression, splines, periods, batch.positions + shifts)
    if min(batch.width, batch.n_rows) >= _FEWEST_COLUMNS:
        fits["principal components"] = partial(smoothers.components, splines)
    tried = [Candidate(name, partial(_in_own_units, schema, fit)) for name, fit in fits.items()]
    if batch.n_rows - len(batch.lengths) >= _FEWEST_FOR_DYNAMICS and suits_state_space(batch):
        tried.append(Candidate("learned dynamics", _learned_dynamics, is_costly=True))
    return tried
