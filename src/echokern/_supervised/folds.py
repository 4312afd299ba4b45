"""Choose a regressor's features and alpha by cross-validation, where there are too few targets to hold some out."""

from collections.abc import Sequence

import numpy as np

from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._readout.regression import fit_features, validation_errors

ALPHAS = tuple(10.0 ** np.arange(-15, 4, 1.5))


def best_by_folds(
    rows: SeriesBatch, options: Sequence[SeriesTransformer], alphas: Sequence[float], input_weight: float, device: str
) -> tuple[SeriesTransformer, float]:
    """On these rows, whose inputs are scaled."""
    if len(options) == len(alphas) == 1:
        return options[0], alphas[0]
    maps = (fit_features(features, rows, device)._map(device, np.dtype(float)) for features in options)
    errors = np.array([validation_errors(feature_map, rows, alphas, input_weight) for feature_map in maps])
    option, alpha = divmod(int(errors.argmin()), len(alphas))
    return options[option], float(alphas[alpha])
