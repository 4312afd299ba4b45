"""Tell whether a series' next row is so sharp a function of its past that smooth features miss it."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._data.series import NothingToLearnError
from .._forecasting.analogues import AnalogueForecaster
from .._forecasting.base import BaseForecaster
from .holdout import HoldoutScorer
from .trials import ANALOGUES, Trial, newest

_FEWEST_ROWS = 300
_MOST_ROWS = 20_000
_MOST_VARIABLES = 6
_MOST_DIMENSIONS = 12  # of a moment
_PRECISE = 1e-4  # a one-step error that leaves nothing to find, in standard deviations
_ORIGINS = 100
_NEARLY = 1.1  # as good
_LAGS = (1, 2, 3, 4, 6)
_PROBED_LAGS = (1, 2, 4)


def is_sharp(best: Trial, scorer: HoldoutScorer) -> bool:
    """Whether three neighbours predict the next row about as well as the best model so far.

    On a smooth map they are far less exact, and on a noisy one they pass the noise on.
    """
    train = scorer.holdout.train
    is_narrow = train.width + train.known.shape[1] <= _MOST_VARIABLES
    if not is_narrow or train.n_rows < _FEWEST_ROWS or scorer.mean_error(best.forecasts, lead=1) < _PRECISE:
        return False
    origins = scorer.holdout.origins(_ORIGINS, 1)
    one_step = HoldoutScorer(scorer.holdout, origins, (1,), scorer.std, scorer.is_intermittent, _ORIGINS)

    def error(model: BaseForecaster) -> float:
        return one_step.mean_error(one_step.forecasts_by(model, scorer.holdout.whole_series))

    errors = [np.inf]
    for lags in _PROBED_LAGS:
        with suppress(NothingToLearnError):
            errors.append(error(AnalogueForecaster(lags)._fitted(newest(train, _MOST_ROWS))))
    return min(errors) < _NEARLY * error(best.fitted)


def analogues(width: int, device: str) -> Iterator[tuple[str, BaseForecaster]]:
    for lags in _LAGS:
        for n_neighbours in (2, 3, 8) if lags * width <= _MOST_DIMENSIONS else ():
            yield ANALOGUES, AnalogueForecaster(lags, n_neighbours=n_neighbours, device=device)
