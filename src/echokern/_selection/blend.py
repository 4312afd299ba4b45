"""Choose which finalists to average, and their weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .holdout import HoldoutScorer
from .trials import Trial

NAIVE = ("mean", "persistence", "seasonal naive")
_TRUST = 2.0  # the log-odds that one independent forecast gives to a lead of 1 in the loss
_MOST_OPTIONS = 16
_EXACT = np.log(1e-12)
_LEAST_WEIGHT, _MOST_LEARNED, _WORTH_A_MEMBER = 0.04, 5, 0.004
_ENOUGH_TO_GIVE_UP = 4  # independent forecasts
_HEDGE = 0.25  # the weight of a naive forecast that won, on too little evidence to take over


def _prior(trial: Trial) -> float:
    """Where few rows can be held out, weights stay near these odds. They favour what suits most short series."""
    model: Any = trial.fitted
    if trial.kind != "smoothing":
        return 0.3 if trial.track else 0.1
    plain, slow, straight = not np.any(model.log), model.level_rate != "auto", model.damping == 1
    return float(0.3 ** (plain + (not model.seasons) + 2 * slow + straight))


def _leaves_noise(naive: Any, scorer: HoldoutScorer) -> bool:
    """Whether its errors have no mean, and no correlation at short lags or its season, by Box and Pierce's test.

    All rows count here, so this is far surer than the held-out ones that a lucky model may have won on.
    """
    errors = np.nan_to_num(naive._left_of(scorer.plan[0][0])[0].values / scorer.std)
    errors = errors / np.maximum(np.sqrt((errors**2).mean(0)), 1e-300)
    terms = [errors.sum(0), *((errors[lag:] * errors[:-lag]).sum(0) for lag in {*range(1, 11), *naive.seasons})]
    return bool(special.chdtrc(np.size(terms), np.square(terms).sum() / len(errors)) > 0.01)


def _odds(trials: list[Trial], losses: NDArray[Any], scorer: HoldoutScorer) -> NDArray[Any]:
    """`losses` has a last axis for the trials."""
    behind = losses - losses.min(axis=-1, keepdims=True)
    return np.exp(-_TRUST * (scorer.independent - 0.75) * behind) * [*map(_prior, trials)]


def plain_weights(trials: list[Trial], scorer: HoldoutScorer) -> NDArray[Any]:
    """For models that keep columns apart, each column's own weights, as (trials, columns)."""
    odds = _odds(trials, np.log([scorer.errors(trial.forecasts) + 1e-15 for trial in trials]).T, scorer).T
    odds[odds < 0.25 * odds.max(axis=0)] = 0
    return odds / odds.sum(axis=0)


def blend(trials: list[Trial], scorer: HoldoutScorer) -> dict[Trial, float]:
    """Weights fall with the loss, the faster the more rows were held out. Then members are added while that helps."""
    if scorer.squared.all():
        # A few held-out sales tell models apart less surely than all the rows show that there is no pattern.
        for trial in trials:
            if trial.kind == "mean" and not scorer.plan[0][0].n_inputs and _leaves_noise(trial.fitted, scorer):
                return {trial: 1.0}
    if scorer.squared.any():  # the last row is no estimate of such demand, however well it did in a lull
        trials = [trial for trial in trials if trial.kind != "persistence"]
    best = min(trial.rank_score for trial in trials)
    trials = [trial for trial in trials if not trial.leaves_range or trial.rank_score == best]
    handicaps, losses = np.array([(trial.handicap, trial.rank_score) for trial in trials]).T
    naive = np.array([trial.kind in NAIVE for trial in trials])

    def mean(weights: NDArray[Any]) -> NDArray[Any]:
        return np.sum([weights[i] * trials[i].forecasts for i in np.flatnonzero(weights)], 0)

    def loss(weights: NDArray[Any]) -> float:
        return scorer.loss(mean(weights)) + weights @ handicaps

    def pruned(weights: NDArray[Any]) -> NDArray[Any]:
        learned = [i for i in np.argsort(-weights, kind="stable") if trials[i].track]
        weights[learned[_MOST_LEARNED:]] = 0
        weights[weights < min(_LEAST_WEIGHT * weights.sum(), weights.max())] = 0
        return weights / weights.sum()

    alone = np.eye(len(trials))
    promising = alone[naive | (losses.argsort().argsort() < _MOST_OPTIONS)]
    weights = pruned(_odds(trials, losses, scorer))
    if loss(weights) > losses.min() + 1 / scorer.independent**2:
        weights = alone[losses.argmin()]
    for _ in range(min(8, int(scorer.independent) - 2)):
        options = [pruned((1 - share) * weights + share * each) for share in (0.2, 0.5) for each in promising]
        better = min(options, key=loss)
        if loss(better) > loss(weights) - _WORTH_A_MEMBER:
            break
        weights = better
    if naive.any():
        white = np.array([trial.kind in NAIVE and _leaves_noise(trial.fitted, scorer) for trial in trials])
        simplest = np.where(white if white.any() and losses[naive].min() > _EXACT else naive, losses, np.inf).argmin()
        tested = scorer.independent >= _ENOUGH_TO_GIVE_UP
        margin = 3.0 if white[simplest] else 0.5
        if losses[simplest] < _EXACT or (
            tested and not scorer.beats(mean(weights), trials[simplest].forecasts, margin)
        ):
            weights = alone[simplest]
        else:
            errors = np.array([scorer.error(trial.forecasts) if trial.kind in NAIVE else np.inf for trial in trials])
            if scorer.error(mean(weights)) > errors.min():
                weights = pruned((1 - _HEDGE) * weights + _HEDGE * alone[errors.argmin()])
    return {trials[i]: round(float(weights[i]), 3) for i in np.argsort(-weights, kind="stable") if weights[i]}
