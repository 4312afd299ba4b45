"""The search on behalf of a `Regressor`: which features its readout gets, and what feeds outputs back beside it."""

import math
from typing import NamedTuple

from .._data.batch import LabelledBatch
from .._forecasting.base import BaseForecaster
from .._support.progress import progress
from .blend import blend
from .holdout import HoldoutScorer
from .open_loop import OpenLoop
from .refit import on_all_rows
from .search import EFFORTS, FAMILIES, Search
from .selection import Searcher
from .trial_log import RANK_SCORE, TrialLog


class Identified(NamedTuple):
    open_loop: OpenLoop | None  # the best of its kind, or None if none could be fitted
    weights: dict[BaseForecaster, float]  # of those that feed back, fitted on all rows; the rest is the open loop's


def identify(batch: LabelledBatch, open_loop: OpenLoop, with_feedback: bool, seed: int) -> Identified:
    """The targets are the batch's values. `open_loop` has the settings that every such candidate gets."""
    with progress(False) as report:
        common = {"random_state": seed, "device": open_loop.device}
        searcher = Searcher(None, EFFORTS["normal"], FAMILIES, [], common, report)
        holdout = searcher.holdout(batch, [])
        log = TrialLog(HoldoutScorer.of_free_runs(holdout))
        search = Search(holdout, log, searcher.effort, FAMILIES, common, report, rival_loss=math.inf)
        best_open = search.run_driven(open_loop, with_feedback)
    feeding_back = [trial for trial in search.finalists() if not isinstance(trial.fitted, OpenLoop)]
    learner = best_open.learner if best_open else None
    if not feeding_back:
        return Identified(learner, {})
    chosen = blend(sorted(filter(None, [best_open, *feeding_back]), key=RANK_SCORE), log.scorer)
    members = {trial: weight for trial, weight in chosen.items() if trial is not best_open}
    models = on_all_rows(members, batch) if members else {}
    share = sum(members.values()) / sum(chosen.values())
    total = sum(members[trial] for trial in models)
    weights = {model: share * members[trial] / total for trial, model in models.items()}
    return Identified(learner, weights)
