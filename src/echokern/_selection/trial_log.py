"""The record of a search's trials, and their ranking."""

from operator import attrgetter
from typing import Any

from .describe import describe, settings_of
from .holdout import HoldoutScorer
from .trials import Track, Trial, leaves_range

RANK_SCORE = attrgetter("rank_score")
_KEPT = 12  # trials of each family and track that keep their model


class TrialLog:
    def __init__(self, scorer: HoldoutScorer) -> None:
        self.scorer = scorer
        self.trials: list[Trial] = []
        self.records: list[dict[str, Any]] = []

    def keep(self, path: list[Trial]) -> None:
        """Record the best of one path of alphas, and keep the models that may yet be chosen."""
        if not path:
            return
        best = min(path, key=lambda trial: trial.loss)
        record = {"kind": best.kind, "loss": best.loss, "error": self.scorer.error(best.forecasts), "rows": best.rows}
        self.records.append(record | {"model": describe(best.fitted)} | settings_of(best.fitted))
        others = [trial for trial in self.trials if (trial.track, trial.kind) != (best.track, best.kind)]
        family = self.ranked(best.track, best.kind) + path
        self.trials = others + sorted(family, key=RANK_SCORE)[: _KEPT if best.track else None]

    def drop(self, track: Track) -> None:
        self.trials = [trial for trial in self.trials if trial.track is not track]

    def ranked(self, track: Track | None, kind: str | None = None) -> list[Trial]:
        return sorted((t for t in self.trials if t.track is track and kind in (None, t.kind)), key=RANK_SCORE)

    def leaders(self, track: Track, kind: str | None, count: int) -> list[Trial]:
        """The best of different candidates. Long forecasts are run only for those that would otherwise lead."""
        while True:
            distinct = {id(trial.point): trial for trial in reversed(self.ranked(track, kind))}
            top = sorted(distinct.values(), key=RANK_SCORE)[:count]
            if not (unchecked := [trial for trial in top if trial.leaves_range is None]):
                return top
            unchecked[0].leaves_range = leaves_range(unchecked[0].inner, track.train)

    def best(self, track: Track, kind: str | None = None) -> Trial | None:
        return next(iter(self.leaders(track, kind, 1)), None)

    def best_rank_score(self) -> float:
        tracks = dict.fromkeys(trial.track for trial in self.trials if trial.track)
        return min(each.rank_score for each in (*self.ranked(None), *map(self.best, tracks)) if each)
