"""Learn a forecaster's readout from scaled series: one for whole rows, or one for each patch of a field."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._devices.base import Array, LinearReadout, to_host
from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._maths.gaps import has_gaps
from .._maths.patches import Tiling, by_patch
from .._maths.predictor import Origin
from .._maths.training import TrainingSet, without_known
from .._support.progress import progress
from .fitting import ReadoutFit, fit_regressor, fit_ridge
from .learning import KeptRows, NormalSums
from .steps import FitSetup, TrainingSteps, training_steps

_LEAST_PATCH_ALPHA = 1e-7  # weak inputs make small features


class ForecasterFit(NamedTuple):
    features: SeriesTransformer
    readout_fit: ReadoutFit
    learning_state: NormalSums | KeptRows
    largest_value: float
    last_state: Array  # of a single series, before its last row; None if noise or gaps have touched it


class PatchFit(NamedTuple):
    readout: LinearReadout  # with a first axis for the readouts
    alphas: list[float | None]
    largest_value: float


def learn(
    setup: FitSetup,
    rows: SeriesBatch,
    alphas: Sequence[float] | None,
    *,
    regressor: Any = None,
    sums: NormalSums | None = None,
    origin: Origin | None = None,
) -> ForecasterFit:
    """Fit a copy of the features and a readout; or with `sums`, add rows that are new series or follow `origin`."""
    steps = training_steps(setup, rows, sums, origin)
    if not sums:
        inputs = without_known(steps.inputs, rows.lengths - 1)
        setup = replace(setup, features=clone(setup.features)._fit(inputs, setup.device_name, steps.usable))
    training = steps.training_set(setup)
    if regressor is None:
        earlier = sums.summary if sums else None
        fit = fit_ridge(training, alphas, earlier=earlier, iterative=setup.settings.iterative)
    else:
        fit = fit_regressor(training, regressor, setup.settings.seed % 2**31)
    prior_errors = None
    if setup.prior and regressor is None:
        prior_errors = training.target_sums()
        if sums and sums.prior_errors is not None:
            prior_errors += sums.prior_errors
        fit = _with_mean_penalised(fit, prior_errors)

    learning_state: NormalSums | KeptRows
    if fit.summary is None or setup.settings.leads or training.features.whitens:
        learning_state = KeptRows(rows.on_host())
    else:
        learning_state = steps.sums(fit.summary, to_host(training.last_state) if setup.is_noisy else None, prior_errors)
    last_state = None if setup.is_noisy or has_gaps(rows.values) else training.last_state
    return ForecasterFit(setup.features, fit, learning_state, steps.largest_value, last_state)


def _with_mean_penalised(fit: ReadoutFit, prior_errors: NDArray[Any]) -> ReadoutFit:
    """Ridge leaves the intercept free, so a large alpha would still add the prior's mean error at every step.

    This is the ridge on centred features in which that mean has the same penalty as any weight.
    """
    n_steps = prior_errors[0]
    mean = prior_errors[1:] / n_steps
    readouts = []
    for readout, alpha in zip(fit.readouts, fit.alphas, strict=True):
        assert alpha is not None
        readouts.append(readout._replace(intercept=readout.intercept - mean * alpha / (n_steps + alpha)))
    return fit._replace(readouts=readouts)


def learn_patches(setup: FitSetup, tiling: Tiling, rows: SeriesBatch, alphas: Sequence[float | None]) -> PatchFit:
    """A readout for each alpha: one that all patches share, or one for each. The features are those of a patch."""
    steps = training_steps(setup, rows)
    readouts = []
    used_alphas = []
    with progress(True) as report:
        for number, alpha in enumerate(alphas):
            report(number / len(alphas), f"Readout {number + 1} of {len(alphas)}")
            patches = slice(None) if len(alphas) == 1 else slice(number, number + 1)
            training = _patch_training_set(setup, steps, Tiling(tiling.windows[patches], tiling.cores[patches]))
            fit = fit_ridge(training, None if alpha is None else [alpha], least_alpha=_LEAST_PATCH_ALPHA)
            readouts.append(fit.readouts[0])
            used_alphas.append(fit.alphas[0])
            del training, fit  # the next fit needs the room of these rows and sums
    stacked = LinearReadout(*(np.stack(parts) for parts in zip(*readouts, strict=True)))
    return PatchFit(stacked, used_alphas, steps.largest_value)


def _patch_training_set(setup: FitSetup, steps: TrainingSteps, tiling: Tiling) -> TrainingSet:
    """The field's steps cut down to these patches, each of which counts as series of its own."""
    features = setup.feature_map
    n_patches = len(tiling.cores)
    targets = by_patch(features, steps.rows.values, features.device.array(tiling.cores))
    inputs = by_patch(features, steps.inputs, features.device.array(tiling.windows, np.int64))
    rows = without_known(targets, np.tile(steps.rows.lengths, n_patches))
    return TrainingSet(features, rows, inputs, np.tile(steps.usable, n_patches), setup.settings.input_weight)
