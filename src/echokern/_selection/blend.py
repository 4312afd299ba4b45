"""Choose which finalists to average, and their weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .holdout import HoldoutScorer
from .trials import Trial, is_conclusive

NAIVE = ("mean", "persistence", "seasonal naive")
_TRUST = 2.0  # the log-odds that one independent forecast gives to a lead of 1 in the loss
_MOST_TO_ADD_FROM = 16  # the best trials, which may be added to a blend
_EXACT = np.log(1e-12)  # a loss that is rounding alone
_LEAST_WEIGHT = 0.04
_MOST_LEARNED = 5  # members with a learned readout, each of which must be fitted again
_WORTH_A_MEMBER = 0.004  # in the loss
_ENOUGH_TO_GIVE_UP = 4  # independent forecasts
_HEDGE = 0.25  # the weight of a naive forecast that won, on too little evidence to take over
_FAR_BEHIND = 1.0  # in the loss


def blend(trials: list[Trial], scorer: HoldoutScorer) -> dict[Trial, float]:
    """Weights fall with the loss, the faster the more rows were held out. Then members are added while that helps."""
    for trial in trials:
        if is_conclusive(trial, trials):
            return {trial: 1.0}
    if scorer.is_intermittent.all() and not scorer.holdout.train.n_inputs:
        # A few held-out sales tell models apart less surely than all the rows show that there is no pattern.
        for trial in trials:
            if trial.kind == "mean" and _leaves_noise(trial, scorer):
                return {trial: 1.0}
    if scorer.is_intermittent.any():  # the last row is no estimate of such demand, however well it did in a lull
        trials = [trial for trial in trials if trial.kind != "persistence"]
    best = min(trial.rank_score for trial in trials)
    trials = [trial for trial in trials if not trial.share_out_of_range or trial.rank_score == best]
    mixer = _Mixer(trials, scorer)
    weights = mixer.checked_against_naive(mixer.improved(mixer.first_weights()))
    return {trials[i]: round(float(weights[i]), 3) for i in np.argsort(-weights, kind="stable") if weights[i]}


def weights_by_column(trials: list[Trial], scorer: HoldoutScorer) -> NDArray[Any]:
    """For models that keep columns apart, each column's own weights, as (trials, columns)."""
    losses = np.log([scorer.errors_by_column(trial.forecasts) + 1e-15 for trial in trials])
    odds = _odds(trials, losses.T, scorer).T
    odds[odds < 0.25 * odds.max(axis=0)] = 0
    return odds / odds.sum(axis=0)


class _Mixer:
    """Works on vectors of weights, one for each trial."""

    def __init__(self, trials: list[Trial], scorer: HoldoutScorer) -> None:
        self._trials = trials
        self._scorer = scorer
        self._handicaps = np.array([trial.handicap for trial in trials])
        self._scores = np.array([trial.rank_score for trial in trials])
        self._is_naive = np.array([trial.kind in NAIVE for trial in trials])
        self._alone = np.eye(len(trials))

    def first_weights(self) -> NDArray[Any]:
        weights = self._pruned(_odds(self._trials, self._scores, self._scorer))
        if self._loss(weights) > self._scores.min() + 1 / self._scorer.n_independent**2:
            return self._alone[self._scores.argmin()]
        return weights

    def improved(self, weights: NDArray[Any]) -> NDArray[Any]:
        """By one more member at a time."""
        additions = self._alone[self._is_naive | (self._scores.argsort().argsort() < _MOST_TO_ADD_FROM)]
        for _ in range(min(8, int(self._scorer.n_independent) - 2)):
            options = [self._mixed(weights, addition, share) for share in (0.2, 0.5) for addition in additions]
            better = min(options, key=self._loss)
            if self._loss(better) > self._loss(weights) - _WORTH_A_MEMBER:
                break
            weights = better
        return weights

    def checked_against_naive(self, weights: NDArray[Any]) -> NDArray[Any]:
        """A naive forecast in their place if they do not clearly beat it, or beside them where that cannot be told."""
        if not self._is_naive.any():
            return weights
        least = self._scores[self._is_naive].min()
        is_white = np.array([trial.kind in NAIVE and _leaves_noise(trial, self._scorer) for trial in self._trials])
        is_white &= self._scores < least + _FAR_BEHIND
        rivals = is_white if is_white.any() and least > _EXACT else self._is_naive
        rival = int(np.where(rivals, self._scores, np.inf).argmin())
        if self._scores[rival] < _EXACT:
            return self._alone[rival]
        forecasts = self._mean(weights)
        margin = 3.0 if is_white[rival] else 0.5
        can_tell = self._scorer.n_independent >= _ENOUGH_TO_GIVE_UP
        if can_tell and not self._scorer.beats(forecasts, self._trials[rival].forecasts, margin):
            return self._alone[rival]
        errors = [self._scorer.mean_error(trial.forecasts) if trial.kind in NAIVE else np.inf for trial in self._trials]
        if self._scorer.mean_error(forecasts) > min(errors):
            return self._mixed(weights, self._alone[np.argmin(errors)], _HEDGE)
        return weights

    def _mean(self, weights: NDArray[Any]) -> NDArray[Any]:
        return np.sum([weights[i] * self._trials[i].forecasts for i in np.flatnonzero(weights)], axis=0)

    def _loss(self, weights: NDArray[Any]) -> float:
        return self._scorer.loss(self._mean(weights)) + weights @ self._handicaps

    def _mixed(self, weights: NDArray[Any], addition: NDArray[Any], share: float) -> NDArray[Any]:
        return self._pruned((1 - share) * weights + share * addition)

    def _pruned(self, weights: NDArray[Any]) -> NDArray[Any]:
        """`weights` is overwritten."""
        learned = [i for i in np.argsort(-weights, kind="stable") if self._trials[i].problem]
        weights[learned[_MOST_LEARNED:]] = 0
        weights[weights < min(_LEAST_WEIGHT * weights.sum(), weights.max())] = 0
        return weights / weights.sum()


def _odds(trials: list[Trial], losses: NDArray[Any], scorer: HoldoutScorer) -> NDArray[Any]:
    """`losses` has a last axis for the trials."""
    behind = losses - losses.min(axis=-1, keepdims=True)
    return np.exp(-_TRUST * (scorer.n_independent - 0.75) * behind) * [_prior(trial) for trial in trials]


def _prior(trial: Trial) -> float:
    """Where few rows can be held out, weights stay near these odds. They favour what suits most short series."""
    if trial.kind != "smoothing":
        return 0.1 if trial.kind in NAIVE else 0.3
    model: Any = trial.fitted
    has_slow_level = model.level_rate != "auto"
    doubts = [not np.any(model.log), not model.seasons, has_slow_level, has_slow_level, np.max(model.damping) == 1]
    return float(0.3 ** sum(doubts))


def _leaves_noise(naive: Trial, scorer: HoldoutScorer) -> bool:
    """Whether its errors have no mean, and no correlation at short lags or its season, by Box and Pierce's test.

    All rows count here, so this is far surer than the held-out ones that a lucky model may have won on.
    """
    model: Any = naive.fitted
    errors = np.nan_to_num(model._residuals_of(scorer.holdout.whole_series[0]).values / scorer.std)
    errors = errors / np.maximum(np.sqrt((errors**2).mean(axis=0)), 1e-300)
    products = [(errors[lag:] * errors[:-lag]).sum(axis=0) for lag in {*range(1, 11), *model.seasons}]
    terms = [errors.sum(axis=0), *products]
    return bool(special.chdtrc(np.size(terms), np.square(terms).sum() / len(errors)) > 0.01)
