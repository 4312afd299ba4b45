"""Choose a regressor's reservoirs and its alpha by validation."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._features.composite import Parallel
from .._features.recurrent import Reservoir
from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._readout.regression import fit_features, validation_errors
from .._support import settings

_ALPHAS = tuple(10.0 ** np.arange(-15, 4, 1.5))
# The default reservoirs are the best few of these, tried small.
_LEAK_RATES = (1.0, 0.3, 0.1, 0.03)
_INPUT_SCALES = (0.015, 0.1, 0.6)  # for one input column
_RADII = (0.65, 0.9, 1.15)
_TRIAL_UNITS = 100
_KEPT_RESERVOIRS = 4
_KEPT_UNITS = 256
_KEPT_ERROR = 1.3  # at most, over the best one's

Validator = Callable[[SeriesTransformer, Sequence[float]], NDArray[Any]]  # gives the error of each alpha


def tune(
    rows: SeriesBatch,
    features: SeriesTransformer | None,
    alpha: float | None,
    *,
    input_weight: float,
    random_state: int | None,
    device_name: str,
) -> tuple[SeriesTransformer, float]:
    """The features and the alpha: each as it is given, or if None the best on these rows, whose inputs are scaled."""

    def validate(features: SeriesTransformer, alphas: Sequence[float]) -> NDArray[Any]:
        feature_map = fit_features(features, rows, device_name)._map(device_name, np.dtype(float))
        return validation_errors(feature_map, rows, alphas, input_weight)

    alphas: Sequence[float] = _ALPHAS if alpha is None else [alpha]
    if features is None:
        seed = int(settings.generator(random_state, "regressor").integers(2**31))
        features, alphas = _best_reservoirs(validate, alphas, rows.known.shape[1], seed)
    best = int(validate(features, alphas).argmin()) if len(alphas) > 1 else 0
    return features, float(alphas[best])


def _best_reservoirs(
    validate: Validator, alphas: Sequence[float], n_inputs: int, seed: int
) -> tuple[Parallel, Sequence[float]]:
    """The best few side by side, and the alphas near the best one's. The trials take every second alpha."""
    trials = [
        Reservoir(
            _TRIAL_UNITS, leak_rate=leak, input_scale=scale / n_inputs**0.5, spectral_radius=radius, random_state=seed
        )
        for leak, scale, radius in product(_LEAK_RATES, _INPUT_SCALES, _RADII)
    ]
    errors = np.array([validate(trial, alphas[::2]) for trial in trials])
    least_errors = errors.min(1)
    ranking = least_errors.argsort(kind="stable")
    good = [trials[i] for i in ranking if least_errors[i] <= _KEPT_ERROR * least_errors.min()]
    parts = [
        clone(trial).set_params(n_units=_KEPT_UNITS, random_state=seed + number)
        for number, trial in enumerate(islice(cycle(good), _KEPT_RESERVOIRS))
    ]
    best_alpha = 2 * int(errors[ranking[0]].argmin())
    return Parallel(parts), alphas[max(0, best_alpha - 2) : best_alpha + 3]
