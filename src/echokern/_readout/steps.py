"""Make scaled series ready for a forecaster to learn from: choose the steps, bridge the gaps and add the noise."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.series import NothingToLearnError
from .._devices import get_device
from .._devices.base import Array, to_host
from .._features.transformer import SeriesTransformer
from .._maths.backlog import Backlog
from .._maths.batch import SeriesBatch
from .._maths.feature_map import FeatureMap
from .._maths.gaps import NEVER, bridged, has_gaps, lacks_targets, recovery, steps_since_gaps
from .._maths.normal_equations import Summary
from .._maths.predictor import Origin, largest_value
from .._maths.prior import Step, iterated
from .._maths.training import TrainingSet, later_rows, step_inputs, usable_steps
from .learning import FitSettings, NormalSums


@dataclass(frozen=True, eq=False)
class FitSetup:
    """All that a forecaster's fit depends on, but for the rows and alpha."""

    features: SeriesTransformer
    settings: FitSettings
    device_name: str
    prior: Step | None = None

    @property
    def feature_map(self) -> FeatureMap:
        return self.features._map(self.device_name, np.dtype(self.settings.dtype))

    @property
    def is_noisy(self) -> bool:
        return bool(self.settings.noise.any())


class TrainingSteps(NamedTuple):
    """Series that are ready to learn from, and what must be known of them to go on afterwards."""

    rows: SeriesBatch  # on the device, with their gaps bridged
    inputs: Array  # what each step reads, with the training noise
    usable: NDArray[Any]  # the steps to learn from
    start_state: Array  # of a single series, if it does not start from rest
    # The rest is for `NormalSums`.
    steps: int
    recovery: int
    steps_since_gap: int
    noise_state: dict[str, Any]

    @property
    def largest_value(self) -> float:
        return largest_value(self.rows.values, self.rows.known)

    def training_set(self, setup: FitSetup) -> TrainingSet:
        leads = setup.settings.leads or 1
        input_weight = setup.settings.input_weight
        features = setup.feature_map
        expected = features.device.array(self._forecasts_by(setup.prior, leads)) if setup.prior else None
        return TrainingSet(
            features, self.rows, self.inputs, self.usable, input_weight, leads, self.start_state, expected=expected
        )

    def _forecasts_by(self, prior: Step, leads: int) -> NDArray[Any]:
        """From the rows as the usable steps read them, so that the readout learns to undo the training noise too."""
        width = self.rows.width
        predicted = later_rows(self.rows.lengths)[self.usable, None] + np.arange(leads)
        rows = to_host(self.inputs)[self.usable, :width]
        forecasts = np.zeros((len(self.usable), leads, width))
        forecasts[self.usable] = iterated(prior, rows, to_host(self.rows.known)[predicted], is_strict=True)
        return forecasts.reshape(len(forecasts), leads * width)

    def sums(
        self, summary: Summary | Backlog, noisy_state: Array, prior_errors: NDArray[Any] | None = None
    ) -> NormalSums:
        return NormalSums(
            summary, self.steps, self.recovery, self.steps_since_gap, self.noise_state, noisy_state, prior_errors
        )


def training_steps(
    setup: FitSetup, rows: SeriesBatch, sums: NormalSums | None = None, origin: Origin | None = None
) -> TrainingSteps:
    """For a first fit; or with `sums`, for rows that are new series or that follow on from `origin`."""
    device = get_device(setup.device_name)
    rows = rows.on_device(device)
    rng = np.random.default_rng(setup.settings.seed)
    steps_before = 0
    start_state = None
    if sums:
        rng.bit_generator.state = sums.noise_state
    if sums and origin:
        steps_before = sums.steps
        rows = rows.after(device, origin.last)
        start_state = device.array(origin.states if sums.noisy_state is None else sums.noisy_state)

    usable, n_left_out, steps_since_gap = _choose_steps(setup, rows, sums, follows=origin is not None)
    if not (sums or usable.any()):
        raise NothingToLearnError("There is nothing to learn from: every step after the washout touches a gap.")
    values = bridged(device, rows.values, rows.lengths)
    known = bridged(device, rows.known, rows.lengths)
    filled = SeriesBatch(values, known, rows.lengths)
    inputs = step_inputs(device, filled)
    if setup.is_noisy:
        noise = setup.settings.noise * rng.standard_normal((len(inputs), rows.width))
        inputs[:, : rows.width] += device.array(noise)
    return TrainingSteps(
        filled,
        inputs,
        usable,
        start_state,
        steps=steps_before + len(inputs),
        recovery=n_left_out,
        steps_since_gap=steps_since_gap,
        noise_state=dict(rng.bit_generator.state),
    )


def _choose_steps(
    setup: FitSetup, rows: SeriesBatch, sums: NormalSums | None, follows: bool
) -> tuple[NDArray[Any], int, int]:
    """The steps to learn from, how many are left out after a gap, and how long ago the last gap was."""
    washout = setup.settings.washout
    leads = setup.settings.leads or 1
    n_left_out = sums.recovery if sums else washout
    steps_since_gap = NEVER
    if sums and follows:
        washout -= sums.steps
        steps_since_gap = sums.steps_since_gap
    usable = usable_steps(rows.lengths, washout, leads, setup.settings.stride)
    if steps_since_gap > n_left_out and not (has_gaps(rows.values) or has_gaps(rows.known)):
        return usable, n_left_out, NEVER
    since_gap, steps_since_gap = steps_since_gaps(rows, steps_since_gap)
    usable &= ~lacks_targets(rows, leads)
    # The first fit's recovery stands, unless it would cost a long stretch most of its steps.
    if not sums or (len(usable) > 4 * n_left_out and (since_gap <= n_left_out).mean() > 0.5):
        n_left_out = recovery(since_gap[usable], setup.features._min_history, n_left_out)
    return usable & (since_gap > n_left_out), n_left_out, steps_since_gap
