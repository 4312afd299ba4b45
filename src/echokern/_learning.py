"""Fit a forecaster's readout on scaled series, and keep what further learning needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ._devices import get_device
from ._devices.base import Array, to_host
from ._maths.backlog import Backlog
from ._maths.gaps import NEVER, bridged, has_gaps, lacks_targets, recovery, steps_since_gaps
from ._maths.normal_equations import Summary
from ._maths.predictor import Origin, reach_of
from ._maths.training import Rows, TrainingSet, step_inputs, usable_steps
from ._readouts import Fitted, RegressorReadout, fit_ridge
from ._series import NothingToLearnError
from ._transformer import Inputs, SeriesTransformer


@dataclass(frozen=True, eq=False)
class Recipe:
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
class Sums:
    """The rows so far, reduced to a square matrix. More rows are simply added."""

    summary: Summary | Backlog
    steps: int  # how far along its series the newest row is
    recovery: int  # steps left out after a gap
    quiet: int  # steps since the last gap
    noise_state: dict[str, Any]
    noisy_state: Array  # the origin's state as the training noise left it, or None

    def passing(self, rows: Rows, recipe: Recipe) -> "Sums":
        """After rows that were read and not learned from."""
        quiet = min(self.quiet + len(rows.y), NEVER)
        if has_gaps(rows.y) or has_gaps(rows.known):
            quiet = steps_since_gaps(rows, self.quiet + 1)[1]
        return Sums(self.summary, self.steps + len(rows.y), self.recovery, quiet, self.noise_state, None)


@dataclass(frozen=True, eq=False)
class Archive:
    """The rows themselves, for the models that must start again: kernels, dual and direct fits, regressors."""

    rows: Rows
    recent: Rows | None = None  # if rows were read since and not learned from, enough of them for a washout

    def passing(self, rows: Rows, recipe: Recipe) -> "Archive":
        before = self.recent or self.rows.part(len(self.rows.y) - int(self.rows.lengths[-1]), len(self.rows.y))
        joined = before.tail(recipe.washout + 1).joined(rows.on_host(), same_series=True)
        return replace(self, recent=joined.tail(recipe.washout + 1))

    def with_rows(self, rows: Rows, follows: bool) -> Rows:
        if follows and self.recent:
            return self.rows.joined(self.recent.joined(rows.on_host(), same_series=True), same_series=False)
        return self.rows.joined(rows.on_host(), same_series=follows)


class Learned(NamedTuple):
    features: SeriesTransformer
    fitted: Fitted
    memory: Sums | Archive
    reach: float
    last_state: Array  # of a single series, before its last row; None if noise or gaps have touched it


def _usable(
    rows: Rows, recipe: Recipe, min_history: int, sums: Sums | None, follows: bool
) -> tuple[NDArray[Any], int, int]:
    """The steps to learn from, how many are left out after a gap, and how long ago the last gap was."""
    done, quiet = (sums.steps, sums.quiet) if sums and follows else (0, NEVER)
    usable = usable_steps(rows.lengths, recipe.washout - done, recipe.leads or 1, recipe.stride)
    left_out = sums.recovery if sums else recipe.washout
    if quiet > left_out and not (has_gaps(rows.y) or has_gaps(rows.known)):
        return usable, left_out, NEVER
    since, quiet = steps_since_gaps(rows, quiet)
    usable &= ~lacks_targets(rows, recipe.leads or 1)
    if not sums or (len(usable) > 4 * left_out and (since <= left_out).mean() > 0.5):
        left_out = recovery(since[usable], min_history, left_out)
    return usable & (since > left_out), left_out, quiet


class Prepared(NamedTuple):
    """Series made ready to learn from, and what must be known of them to go on afterwards."""

    rows: Rows  # on the device, with their gaps bridged
    inputs: Array  # with the training noise
    usable: NDArray[Any]
    start: Array  # the state that they start from, if not rest
    steps: int
    recovery: int
    quiet: int
    noise_state: dict[str, Any]

    def problem(self, features: SeriesTransformer, device_name: str, recipe: Recipe) -> TrainingSet:
        feature_map, leads = features._map(device_name, np.dtype(recipe.dtype)), recipe.leads or 1
        return TrainingSet(feature_map, self.rows, self.inputs, self.usable, recipe.input_weight, leads, self.start)

    def sums(self, summary: Summary | Backlog, noisy_state: Array) -> Sums:
        return Sums(summary, self.steps, self.recovery, self.quiet, self.noise_state, noisy_state)


def prepare(
    recipe: Recipe,
    min_history: int,
    device_name: str,
    rows: Rows,
    sums: Sums | None = None,
    origin: Origin | None = None,
) -> Prepared:
    """For a first fit; or with `sums`, as rows that are new series or that follow on from `origin`."""
    device, rng = get_device(device_name), np.random.default_rng(recipe.seed)
    rows, done, start = Rows(device.array(rows.y), device.array(rows.known), rows.lengths), 0, None
    if sums:
        rng.bit_generator.state = sums.noise_state
    if sums and origin:
        done, rows = sums.steps, rows.after(device, origin.last)
        start = device.array(origin.states if sums.noisy_state is None else sums.noisy_state)

    usable, left_out, quiet = _usable(rows, recipe, min_history, sums, origin is not None)
    if not (sums or usable.any()):
        raise NothingToLearnError("There is nothing to learn from: every step after the washout touches a gap.")
    filled = Rows(bridged(device, rows.y, rows.lengths), bridged(device, rows.known, rows.lengths), rows.lengths)
    inputs, width = step_inputs(device, filled), len(recipe.noise)
    if recipe.noise.any():
        inputs[:, :width] += device.array(recipe.noise * rng.standard_normal((len(inputs), width)))
    return Prepared(filled, inputs, usable, start, done + len(inputs), left_out, quiet, dict(rng.bit_generator.state))


def learn(
    recipe: Recipe,
    features: SeriesTransformer,
    device_name: str,
    rows: Rows,
    alphas: Sequence[float] | None,
    regressor: Any = None,
    sums: Sums | None = None,
    origin: Origin | None = None,
) -> Learned:
    """Fit from the start, or add to `sums`, as `prepare` describes."""
    prepared, noisy = prepare(recipe, features._min_history, device_name, rows, sums, origin), bool(recipe.noise.any())
    if not sums:
        features = clone(features)._fit(Inputs(prepared.inputs, rows.lengths - 1, prepared.usable, device_name))
    training = prepared.problem(features, device_name, recipe)
    if regressor is None:
        fitted = fit_ridge(training, alphas, sums.summary if sums else None, recipe.iterative)
    else:
        fitted = Fitted([RegressorReadout.fit(regressor, training, recipe.seed % 2**31)], [None], "readout")
    memory: Sums | Archive
    if fitted.summary is None or recipe.leads or training.features.whitens:
        memory = Archive(rows.on_host())
    else:
        memory = prepared.sums(fitted.summary, to_host(training.last) if noisy else None)
    clean, reach = not (noisy or has_gaps(rows.y)), reach_of(prepared.rows.y, prepared.rows.known)
    return Learned(features, fitted, memory, reach, training.last if clean else None)
