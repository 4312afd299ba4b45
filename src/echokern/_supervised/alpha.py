"""Choose the alpha of a regressor's features by cross-validation."""

import numpy as np

from .._features.transformer import SeriesTransformer
from .._maths.batch import SeriesBatch
from .._readout.regression import fit_features, validation_errors

_ALPHAS = tuple(10.0 ** np.arange(-15, 4, 1.5))


def best_alpha(rows: SeriesBatch, features: SeriesTransformer, input_weight: float, device_name: str) -> float:
    """On these rows, whose inputs are scaled."""
    feature_map = fit_features(features, rows, device_name)._map(device_name, np.dtype(float))
    return float(_ALPHAS[validation_errors(feature_map, rows, _ALPHAS, input_weight).argmin()])
