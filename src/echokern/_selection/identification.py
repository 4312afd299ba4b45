"""The search on behalf of a `Regressor`: which features its readout gets, and what feeds outputs back beside it."""

import math
from typing import NamedTuple

from scipy.stats import qmc

from .._data.batch import LabelledBatch
from .._devices.base import to_host
from .._features.transformer import SeriesTransformer
from .._forecasting.base import BaseForecaster
from .._forecasting.ensemble import Ensemble
from .._maths.origins import stays_in_range
from .._maths.strain import strained
from .._support.progress import progress
from . import candidates
from .blend import blend
from .holdout import HoldoutScorer
from .open_loop import OpenLoop
from .refit import on_all_rows
from .search import EFFORTS, FAMILIES, Search
from .selection import Searcher
from .trial_log import TrialLog
from .trials import OUTPUT_ERROR, Trial, newest

_EFFORT = EFFORTS["normal"]._replace(finalists=2, features=1024, work=1e11)
_PLAIN_RESERVOIRS = 32
_PLAIN_UNITS = 128
_STRAINED_ROWS = 5000
_EXACT = math.log(1e-6)  # a loss. Such a model is the system itself, which may well run away under strain


class Identified(NamedTuple):
    """All but the first are fitted on all rows."""

    open_loop: OpenLoop | None  # the best of its kind, or None if none could be fitted
    weights: dict[BaseForecaster, float]  # of those that feed back; the rest is the open loop's
    linear: BaseForecaster | None  # the best linear output-error model


def identify(batch: LabelledBatch, open_loop: OpenLoop, with_feedback: bool, seed: int) -> Identified:
    """The targets are the batch's values. `open_loop` has the settings that every such candidate gets."""
    with progress(False) as report:
        common = {"random_state": seed, "device": open_loop.device}
        holdout = Searcher(None, _EFFORT, FAMILIES, [], common, report).holdout(batch, [])
        log = TrialLog(HoldoutScorer.of_free_runs(holdout))
        search = Search(holdout, log, _EFFORT, FAMILIES, common, report, rival_loss=math.inf)
        best_open = search.run_driven(open_loop, with_feedback)
    learner = best_open.learner if best_open else None
    output_error = log.ranked(None, OUTPUT_ERROR)
    fed_back = [trial for trial in search.finalists() if trial.problem and not trial.problem.open_loop]
    rivals = output_error + [trial for trial in fed_back if _is_sound(trial, trial.fitted, holdout.train)]
    if not rivals:
        return Identified(learner, {}, None)
    chosen = blend([best_open, *rivals] if best_open else rivals, log.scorer)
    shares = {trial: weight / sum(chosen.values()) for trial, weight in chosen.items() if trial is not best_open}
    if not shares:
        return Identified(learner, {}, None)
    linear = output_error[0].point.linear if output_error else None
    weights = _refitted(shares, batch)
    return Identified(learner, weights, linear and linear._refitted(batch))


def plain_reservoirs(n_inputs: int, seed: int) -> list[SeriesTransformer]:
    """The search's first reservoirs, for a regressor that has too few targets for the rest of it."""
    places = qmc.Sobol(candidates.WITHOUT_MEMORY.shape[1], seed=seed).random(_PLAIN_RESERVOIRS)
    points = map(candidates.ReservoirPoint, places)
    models = (candidates.reservoir(point, _PLAIN_UNITS, None, n_inputs, random_state=seed) for point in points)
    return [model._given_features for model in models]


def _is_sound(trial: Trial, model: BaseForecaster, train: LabelledBatch) -> bool:
    """Whether it keeps to the data's range under inputs of a new kind.

    Where a record repeats itself, a model can learn it by heart, and the held-out rows will not show that.
    """
    if trial.kind == OUTPUT_ERROR or trial.loss < _EXACT:  # the first has been strained already
        return True
    series = newest(train, _STRAINED_ROWS).each()[-1]
    inputs = strained(series.known)
    run = to_host(model._run(model._read(None, series), inputs[None], len(inputs)))
    return bool(stays_in_range(run, train.values).all())


def _refitted(shares: dict[Trial, float], batch: LabelledBatch) -> dict[BaseForecaster, float]:
    """With the same total, and with the members of a committee each by itself. None that fails the strain now."""
    refits = on_all_rows(shares, batch)
    models = {trial: model for trial, model in refits.items() if _is_sound(trial, model, batch)}
    if not models:
        return {}
    factor = min(sum(shares.values()), 1) / sum(shares[trial] for trial in models)
    weights: dict[BaseForecaster, float] = {}
    for trial, model in models.items():
        members = zip(model.forecasters_, model.weights_, strict=True) if isinstance(model, Ensemble) else [(model, 1)]
        weights |= {member: factor * shares[trial] * weight for member, weight in members}
    return weights
