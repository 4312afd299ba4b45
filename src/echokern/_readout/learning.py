"""Fit a forecaster's readout on scaled series, and keep what further learning needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._data.series import NothingToLearnError
from .._devices import get_device
from .._devices.base import Array, to_host
from .._features.transformer import Inputs, SeriesTransformer
from .._maths.backlog import Backlog
from .._maths.batch import SeriesBatch
from .._maths.gaps import NEVER, bridged, has_gaps, lacks_targets, recovery, steps_since_gaps
from .._maths.normal_equations import Summary
from .._maths.predictor import Origin, largest_value
from .._maths.training import TrainingSet, step_inputs, usable_steps
from .fitting import Fitted, RegressorReadout, fit_ridge


@dataclass(frozen=True, eq=False)
class FitSettings:
    """A forecaster's settings as they stood when it was fitted."""

    washout: int
    input_weight: float
    leads: int | None  # for the direct strategy
    stride: int
    noise: NDArray[Any]  # its standard deviation in each scaled column
    seed: int
    dtype: str
    iterative: bool = False


@dataclass(frozen=True, eq=False)
class NormalSums:
    """The rows so far, reduced to a square matrix. More rows are simply added."""

    summary: Summary | Backlog
    steps: int  # how far along its series the newest row is
    recovery: int  # steps left out after a gap
    steps_since_gap: int  # steps since the last gap
    noise_state: dict[str, Any]
    noisy_state: Array  # the origin's state as the training noise left it, or None

    def passing(self, rows: SeriesBatch, fit_settings: FitSettings) -> "NormalSums":
        """After rows that were read and not learned from."""
        steps_since_gap = min(self.steps_since_gap + len(rows.values), NEVER)
        if has_gaps(rows.values) or has_gaps(rows.known):
            steps_since_gap = steps_since_gaps(rows, self.steps_since_gap + 1)[1]
        return NormalSums(
            self.summary, self.steps + len(rows.values), self.recovery, steps_since_gap, self.noise_state, None
        )


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows themselves, for the models that must start again: kernels, dual and direct fits, regressors."""

    rows: SeriesBatch
    recent: SeriesBatch | None = None  # if rows were read since and not learned from, enough of them for a washout

    def passing(self, rows: SeriesBatch, fit_settings: FitSettings) -> "KeptRows":
        before = self.recent or self.rows.part(
            len(self.rows.values) - int(self.rows.lengths[-1]), len(self.rows.values)
        )
        joined = before.tail(fit_settings.washout + 1).joined(rows.on_host(), same_series=True)
        return replace(self, recent=joined.tail(fit_settings.washout + 1))

    def with_rows(self, rows: SeriesBatch, follows: bool) -> SeriesBatch:
        if follows and self.recent:
            return self.rows.joined(self.recent.joined(rows.on_host(), same_series=True), same_series=False)
        return self.rows.joined(rows.on_host(), same_series=follows)


class Learned(NamedTuple):
    features: SeriesTransformer
    fitted: Fitted
    memory: NormalSums | KeptRows
    reach: float
    last_state: Array  # of a single series, before its last row; None if noise or gaps have touched it


def _usable(
    rows: SeriesBatch, fit_settings: FitSettings, min_history: int, sums: NormalSums | None, follows: bool
) -> tuple[NDArray[Any], int, int]:
    """The steps to learn from, how many are left out after a gap, and how long ago the last gap was."""
    done, steps_since_gap = (sums.steps, sums.steps_since_gap) if sums and follows else (0, NEVER)
    usable = usable_steps(rows.lengths, fit_settings.washout - done, fit_settings.leads or 1, fit_settings.stride)
    left_out = sums.recovery if sums else fit_settings.washout
    if steps_since_gap > left_out and not (has_gaps(rows.values) or has_gaps(rows.known)):
        return usable, left_out, NEVER
    since, steps_since_gap = steps_since_gaps(rows, steps_since_gap)
    usable &= ~lacks_targets(rows, fit_settings.leads or 1)
    if not sums or (len(usable) > 4 * left_out and (since <= left_out).mean() > 0.5):
        left_out = recovery(since[usable], min_history, left_out)
    return usable & (since > left_out), left_out, steps_since_gap


class Prepared(NamedTuple):
    """Series made ready to learn from, and what must be known of them to go on afterwards."""

    rows: SeriesBatch  # on the device, with their gaps bridged
    inputs: Array  # with the training noise
    usable: NDArray[Any]
    start: Array  # the state that they start from, if not rest
    steps: int
    recovery: int
    steps_since_gap: int
    noise_state: dict[str, Any]

    def problem(self, features: SeriesTransformer, device_name: str, fit_settings: FitSettings) -> TrainingSet:
        feature_map, leads = features._map(device_name, np.dtype(fit_settings.dtype)), fit_settings.leads or 1
        return TrainingSet(
            feature_map, self.rows, self.inputs, self.usable, fit_settings.input_weight, leads, self.start
        )

    def sums(self, summary: Summary | Backlog, noisy_state: Array) -> NormalSums:
        return NormalSums(summary, self.steps, self.recovery, self.steps_since_gap, self.noise_state, noisy_state)


def prepare(
    fit_settings: FitSettings,
    min_history: int,
    device_name: str,
    rows: SeriesBatch,
    sums: NormalSums | None = None,
    origin: Origin | None = None,
) -> Prepared:
    """For a first fit; or with `sums`, as rows that are new series or that follow on from `origin`."""
    device, rng = get_device(device_name), np.random.default_rng(fit_settings.seed)
    rows, done, start = SeriesBatch(device.array(rows.values), device.array(rows.known), rows.lengths), 0, None
    if sums:
        rng.bit_generator.state = sums.noise_state
    if sums and origin:
        done, rows = sums.steps, rows.after(device, origin.last)
        start = device.array(origin.states if sums.noisy_state is None else sums.noisy_state)

    usable, left_out, steps_since_gap = _usable(rows, fit_settings, min_history, sums, origin is not None)
    if not (sums or usable.any()):
        raise NothingToLearnError("There is nothing to learn from: every step after the washout touches a gap.")
    filled = SeriesBatch(
        bridged(device, rows.values, rows.lengths), bridged(device, rows.known, rows.lengths), rows.lengths
    )
    inputs, width = step_inputs(device, filled), len(fit_settings.noise)
    if fit_settings.noise.any():
        inputs[:, :width] += device.array(fit_settings.noise * rng.standard_normal((len(inputs), width)))
    return Prepared(
        filled, inputs, usable, start, done + len(inputs), left_out, steps_since_gap, dict(rng.bit_generator.state)
    )


def learn(
    fit_settings: FitSettings,
    features: SeriesTransformer,
    device_name: str,
    rows: SeriesBatch,
    alphas: Sequence[float] | None,
    regressor: Any = None,
    sums: NormalSums | None = None,
    origin: Origin | None = None,
) -> Learned:
    """Fit from the start, or add to `sums`, as `prepare` describes."""
    prepared, noisy = (
        prepare(fit_settings, features._min_history, device_name, rows, sums, origin),
        bool(fit_settings.noise.any()),
    )
    if not sums:
        features = clone(features)._fit(Inputs(prepared.inputs, rows.lengths - 1, prepared.usable, device_name))
    training = prepared.problem(features, device_name, fit_settings)
    if regressor is None:
        fitted = fit_ridge(training, alphas, sums.summary if sums else None, fit_settings.iterative)
    else:
        fitted = Fitted([RegressorReadout.fit(regressor, training, fit_settings.seed % 2**31)], [None], "readout")
    memory: NormalSums | KeptRows
    if fitted.summary is None or fit_settings.leads or training.features.whitens:
        memory = KeptRows(rows.on_host())
    else:
        memory = prepared.sums(fitted.summary, to_host(training.last) if noisy else None)
    clean, reach = not (noisy or has_gaps(rows.values)), largest_value(prepared.rows.values, prepared.rows.known)
    return Learned(features, fitted, memory, reach, training.last if clean else None)
