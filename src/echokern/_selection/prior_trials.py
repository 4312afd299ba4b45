"""The candidates that correct a user's prior. They join those without it, so a useless prior only costs time.

Each step of a forecast is a call of the prior, so they are few and fixed in number. They run in this process, since a
prior need not be able to travel to a cluster.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from .._data.prior import Prior
from .._forecasting.state_space import StateSpaceForecaster
from .._forecasting.with_prior import holds_prior
from .._support.functions import PriorError
from .._support.progress import Report
from .candidates import DelayShape
from .search import FAMILIES
from .trial_log import TrialLog
from .trials import Candidate, Problem, Trial, is_conclusive, try_state_space

_SHAPES = ((1, 1), (1, 2), (1, 3), (3, 1))  # lags and degree. What a prior gets wrong is often that simple
_MOST_FEATURES = 600
_ALPHAS = (1e-12, 1e-6, 1e-3, 1e-1, 1e1, 1e4)  # the last leaves little but the prior
_ALPHA_FACTORS = (1e-2, 1.0, 1e2, 1e4)  # on that of a model without the prior, which had more to learn
_MOST_ROWS = 10_000


def try_prior(prior: Prior, log: TrialLog, families: Collection[str], common: dict[str, Any], report: Report) -> None:
    """Add to the log of a finished search, if that is of all the columns and inputs that the prior reads."""
    train = log.scorer.holdout.train
    has_all_inputs = train.known.shape[1] == prior.probe_inputs.shape[1]
    if train.width != prior.probe_rows.shape[1] or (prior.takes_inputs and not has_all_inputs):
        return
    report(0.8, "Correcting the prior; Ctrl-C keeps the best so far")
    common = common | {"prior": prior.function}
    if len(families) == len(FAMILIES) and _state_space_is_conclusive(log, common):
        return
    problem = Problem(None, log.scorer.holdout, log.scorer)
    for candidate in list(_candidates(log, families, common)):
        # The prior has answered for every measured row. If it fails now, this candidate has strayed from them.
        with suppress(PriorError):
            path = problem.run(candidate)
            log.add([replace(trial, problem=problem, point=candidate.point) for trial in path])


def prior_leads(chosen: dict[Trial, float], log: TrialLog) -> bool:
    """Whether a blend rests on the prior, and needs it. It reads all columns, so they are then best kept together."""
    weights = {trial: weight for trial, weight in chosen.items() if holds_prior(trial.fitted)}
    if sum(weights.values()) < sum(chosen.values()) / 2:
        return False
    return min(trial.loss for trial in weights) < min(each.loss for each in log.trials if not holds_prior(each.fitted))


def _state_space_is_conclusive(log: TrialLog, common: dict[str, Any]) -> bool:
    """Try it, however few the rows: there is only a correction to learn."""
    try:
        trial = try_state_space(log.scorer, StateSpaceForecaster(**common))
    except PriorError:
        return False
    if trial is None:
        return False
    trial.luck = 0.0  # it is not the best of many
    log.add([trial])
    return is_conclusive(trial, log.trials)


def _candidates(log: TrialLog, families: Collection[str], common: dict[str, Any]) -> Iterator[Candidate]:
    """Some small delay lines, and the best of each family without the prior."""
    train = log.scorer.holdout.train
    for lags, degree in _SHAPES if "delays" in families else ():
        shape = DelayShape(lags, degree, 0)
        n_features = shape.n_features([train.width + train.known.shape[1]])
        if n_features <= _MOST_FEATURES and 3 * lags <= train.lengths.min():
            yield Candidate("delays", shape.model([None], **common), _ALPHAS, _MOST_ROWS, shape)
    on_the_series = [trial for trial in log.trials if trial.problem and not trial.problem.adjusted]
    for family in sorted(families):
        trials = [trial for trial in on_the_series if trial.kind == family]
        if trials:
            best = min(trials, key=lambda trial: trial.rank_score)
            model = clone(best.learner).set_params(prior=common["prior"])
            alphas = [factor * best.learner.alpha_ for factor in _ALPHA_FACTORS]
            yield Candidate(family, model, alphas, best.n_rows, best.point)
