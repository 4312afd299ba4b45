"""Learn a forecaster's readout from series that lie in pieces. Nothing here knows where a piece is, or runs."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._devices import get_device
from .._devices.base import Array, to_host
from .._maths.batch import SeriesBatch
from .._maths.drive import drive
from .._maths.gaps import NEVER
from .._maths.normal_equations import Summary, cholesky_is_accurate
from .._maths.predictor import Origin
from .._maths.ridge import merged, summarise
from .._maths.training import TrainingSet, step_inputs, unexplained
from .fitting import fit_ridge
from .forecasting import ForecasterFit
from .learning import NormalSums
from .steps import FitSetup, training_steps


@dataclass(frozen=True, eq=False)
class CarriedState:
    """What one piece hands to the next: the noise's generator and, within a series, the states."""

    sums: NormalSums  # with an empty summary
    origin: Origin | None
    largest_value: float

    @classmethod
    def first(cls, setup: FitSetup) -> CarriedState:
        noise_state = dict(np.random.default_rng(setup.settings.seed).bit_generator.state)
        sums = NormalSums(Summary.of_nothing(0, 0), 0, setup.settings.washout, NEVER, noise_state, None)
        return cls(sums, None, 0.0)

    def training_set(self, setup: FitSetup, rows: SeriesBatch) -> TrainingSet:
        """Of the piece that this state is handed to."""
        return training_steps(setup, rows, self.sums, self.origin).training_set(setup)

    def after(self, setup: FitSetup, rows: SeriesBatch, same_series: bool) -> CarriedState:
        """The state after a piece. This only drives the features, which is a small part of the piece's work."""
        steps = training_steps(setup, rows, self.sums, self.origin)
        largest_value = max(self.largest_value, steps.largest_value)
        if not same_series:
            return CarriedState(replace(self.sums, noise_state=steps.noise_state), None, largest_value)
        features = setup.feature_map

        def last_state(inputs: Array, start: Array) -> NDArray[Any]:
            start = features.rest(1) if start is None else features.device.array(start)
            return to_host(drive(features, inputs, steps.rows.lengths - 1, start))

        state = last_state(step_inputs(features.device, steps.rows), self.origin.states if self.origin else None)
        noisy_state = last_state(steps.inputs, steps.start_state) if setup.is_noisy else None
        origin = Origin(state, to_host(steps.rows.values[-1:]).copy(), largest_value)
        return CarriedState(steps.sums(self.sums.summary, noisy_state), origin, largest_value)


class Pieces(Protocol):
    """Scaled series in pieces, each of which has been handed its `CarriedState`."""

    n_rows: int
    variances: NDArray[Any]  # of the scaled columns, over all pieces

    def total[Total](self, measure: Callable[[TrainingSet], Total], add: Callable[[Total, Total], Total]) -> Total:
        """Measure each piece's training set where it lies, and add up the results."""

    def last_carried(self) -> CarriedState:
        """The state after the last piece."""


def learn_in_pieces(
    setup: FitSetup, pieces: Pieces, alphas: Sequence[float] | None
) -> tuple[ForecasterFit, Origin | None]:
    """What `learn` gives on all the rows, and a single series' origin. The features must be fitted already."""
    fit = fit_ridge(_PiecewiseTrainingSet(setup, pieces), alphas)
    assert fit.summary is not None
    last = pieces.last_carried()
    sums = replace(last.sums, summary=fit.summary)
    return ForecasterFit(setup.features, fit, sums, last.largest_value, last_state=None), last.origin


class _PiecewiseTrainingSet:
    """The pieces as `fit_ridge` takes them: a `RemoteTrainingSet`."""

    def __init__(self, setup: FitSetup, pieces: Pieces) -> None:
        self.features = setup.feature_map
        self.n_inputs = setup.features.n_features_in_
        self.input_weight = setup.settings.input_weight
        self._pieces = pieces
        self._merge = partial(_merged, setup.device_name)

    def summary(self, least_alpha: float) -> Summary:
        # The Gram matrix is the quicker form. The column of ones alone makes its trace at least the number of rows.
        if cholesky_is_accurate(least_alpha, self._pieces.n_rows):
            gram = self._pieces.total(partial(_summary, as_factor=False), self._merge)
            if cholesky_is_accurate(least_alpha, float(gram.matrix.trace())):
                return gram
        return self._pieces.total(partial(_summary, as_factor=True), self._merge)

    def unexplained(self, weights: Array) -> float:
        errors = self._pieces.total(partial(_SquaredErrors.of, weights=to_host(weights)), _SquaredErrors.plus)
        return unexplained(errors.sums / errors.n_steps, self._pieces.variances)


def _summary(training: TrainingSet, as_factor: bool) -> Summary:
    summary = summarise(training.features.device, training.blocks(), training.width, training.rows.width, as_factor)
    return copy.copy(summary)  # a copy is on the host


def _merged(device_name: str, first: Summary, second: Summary) -> Summary:
    return merged(get_device(device_name), first, second)


class _SquaredErrors(NamedTuple):
    sums: NDArray[Any]  # for each column
    n_steps: int

    @classmethod
    def of(cls, training: TrainingSet, weights: NDArray[Any]) -> _SquaredErrors:
        return cls(training.squared_errors(training.features.device.array(weights)), training.n_steps)

    def plus(self, other: _SquaredErrors) -> _SquaredErrors:
        return _SquaredErrors(self.sums + other.sums, self.n_steps + other.n_steps)
