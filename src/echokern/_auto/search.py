"""The search: small candidates first, then more like the best, and last the finalists at full size."""

from collections.abc import Collection, Iterable
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc
from sklearn.base import clone

from .._adjusted import Adjusted
from .._forecaster import Forecaster
from .._holdout import Holdout, Judge
from .._naive import naive_forecasters
from .._progress import Report
from . import spaces
from .describe import describe, settings_of
from .spaces import Rung
from .trials import Track, Trial, plain_trial, strays

FAMILIES = ("reservoir", "kernel", "delays")


class Effort(NamedTuple):
    origins: int
    samples: int  # reservoirs in a round
    rounds: int
    finalists: int
    features: int  # the most in a reservoir
    work: float  # the most rows times features squared in the last fit of a model, and a third of that in the delays' trials


EFFORTS = {
    "quick": Effort(16, 4, 1, 1, 512, 3e10),
    "normal": Effort(32, 8, 3, 2, 2048, 6e11),
    "thorough": Effort(64, 16, 5, 4, 4096, 3e12),
}
_SMALL_UNITS, _SMALL_ROWS, _ROWS_PER_FEATURE = 200, 2000, 16
_MORE_FOR_DELAYS = 1.5  # polynomials come in few sizes, far apart
_WIDE_PATH = (1e-28, 1e-22, 1e-17, 1e-12, 1e-9, 1e-6, 1e-3, 1e-1, 1e1)
_EXACT_KERNEL_ROWS, _LEAST_KERNEL_ALPHA = 2500, 1e-9
# In the loss's units: how far behind the best a family is still worth work, and a lead that needs no adjustment.
_HOPE, _DECISIVE = 0.25, 2.0
_STRIDE = 0.3  # a neighbour that is this much better is taken without a look at the larger ones
_MERIT = attrgetter("merit")
_KEPT = 12  # trials of each family and track that keep their model


class Search:
    def __init__(
        self,
        holdout: Holdout,
        judge: Judge,
        effort: Effort,
        families: Collection[str],
        common: dict[str, Any],
        report: Report,
    ) -> None:
        """`common` holds the settings that every `Forecaster` gets."""
        self.holdout, self.judge, self.effort, self.families, self.common = holdout, judge, effort, families, common
        self.trials: list[Trial] = []
        self.records: list[dict[str, Any]] = []
        self._report, self._done, self._tried = report, 0.0, set[tuple[Track, Rung]]()
        self._sampler = qmc.Sobol(spaces.WITHOUT_MEMORY.shape[1], seed=common["random_state"])
        self._n_rows = holdout.train.n_rows + sum(holdout.sizes)
        self._unrestricted = len(families) == len(FAMILIES)
        self._components = spaces.projections(holdout.train)
        self._usual = min(len(self._components) - 1, 3)  # the projection that the first trials use

    def run(self, seasons: list[float]) -> None:
        for name, model in naive_forecasters(seasons):
            self._keep([plain_trial(name, model, self.holdout, self.judge)])
        naive, tracks = self._best_loss(), [Track(None, self.holdout, self.judge)]
        self._probe(tracks[0])
        best = self.best(tracks[0])
        if not (best and best.loss < naive - _DECISIVE and not best.strays):
            tracks += self._adjust(seasons)
            for track in tracks[1:]:
                self._probe(track)
        self._done = 0.3
        for track in self._hopeful(tracks, "delays"):
            self._climb(track)
        self._done = 0.5
        for track in self._hopeful(tracks, "reservoir"):
            self._refine(track)
        self._done = 0.7
        for track in self._hopeful(tracks, "reservoir"):
            self._grow(track)

    # The record of trials

    def _keep(self, path: list[Trial]) -> None:
        """Record the best of one path, and keep the models that may yet be chosen."""
        if not path:
            return
        best = min(path, key=lambda trial: trial.loss)
        record = {"kind": best.kind, "loss": best.loss, "error": self.judge.error(best.forecasts), "rows": best.rows}
        self.records.append(record | {"model": describe(best.fitted)} | settings_of(best.fitted))
        others = [trial for trial in self.trials if (trial.track, trial.kind) != (best.track, best.kind)]
        family = self._ranked(best.track, best.kind) + path
        self.trials = others + sorted(family, key=_MERIT)[: _KEPT if best.track else None]
        self._report(self._done, f"{len(self.records)} models tried; Ctrl-C keeps the best so far")

    def _ranked(self, track: Track | None, kind: str | None) -> list[Trial]:
        return sorted((t for t in self.trials if t.track is track and kind in (None, t.kind)), key=_MERIT)

    def leaders(self, track: Track, kind: str | None, count: int) -> list[Trial]:
        """The best of different candidates. Long forecasts are run only for those that would otherwise lead."""
        while True:
            distinct = {id(trial.point): trial for trial in reversed(self._ranked(track, kind))}
            top = sorted(distinct.values(), key=_MERIT)[:count]
            if not (unchecked := [trial for trial in top if trial.strays is None]):
                return top
            unchecked[0].strays = strays(unchecked[0].inner, track.train)

    def best(self, track: Track, kind: str | None = None) -> Trial | None:
        return next(iter(self.leaders(track, kind, 1)), None)

    def _best_loss(self) -> float:
        tracks = dict.fromkeys(trial.track for trial in self.trials if trial.track)
        return min(each.merit for each in (*self._ranked(None, None), *map(self.best, tracks)) if each)

    def _hopeful(self, tracks: list[Track], kind: str) -> list[Track]:
        """The two tracks on which this family does best, if it has a chance there."""
        merits = {track: best.merit for track in tracks if (best := self.best(track, kind))}
        if self._unrestricted:
            # Where errors are already tiny, tuning moves them by many digits.
            best_loss = self._best_loss()
            reach = best_loss + _HOPE + max(0, -best_loss - 2) / 4
            merits = {track: merit for track, merit in merits.items() if merit < reach}
        return sorted(merits, key=merits.__getitem__)[:2]

    def _alphas(self, track: Track, kind: str, steps: Iterable[float]) -> list[float]:
        """So many powers of ten from the alpha of the family's best, if it has one."""
        if not (best := self.best(track, kind)):
            return []
        return sorted({float(f"{np.clip(best.inner.alpha_ * 10**step, 1e-30, 1e5):.1g}") for step in steps})

    def _most_features(self, factor: float = 1) -> int:
        return int(min(factor * self.effort.features, max(300, (self.effort.work / self._n_rows) ** 0.5)))

    def _rows(self, n_features: int) -> int:
        return max(_SMALL_ROWS, _ROWS_PER_FEATURE * n_features)

    # The stages

    def _adjust(self, seasons: list[float]) -> list[Track]:
        """Score each adjustment alone. The best with a quick level and the best with a slow one get inner models."""
        found: dict[bool, list[Trial]] = {True: [], False: []}
        for model, quick in spaces.adjustments(self.holdout.train, seasons):
            found[quick].append(plain_trial("smoothing", model, self.holdout, self.judge))
            self._keep(found[quick][-1:])
        chosen = [min(trials, key=_MERIT).fitted for trials in found.values()]
        return [Track(each, self.holdout, self.judge) for each in chosen if isinstance(each, Adjusted)]

    def _probe(self, track: Track) -> None:
        if "delays" in self.families:
            for rung in spaces.first_rungs(self._usual, len(self._components), nonlinear=track.adjusted is None):
                self._try_delays(
                    track, rung, [*_WIDE_PATH[6 if track.adjusted else 1 :], 1e3], min(600, self._most_features())
                )
        if {"reservoir", "kernel"} & set(self.families):
            points = list(self._sampler.random(self.effort.samples * (1 if track.adjusted else 2)))
            for number, point in enumerate(points if track.adjusted else [*spaces.WITHOUT_MEMORY, *points]):
                narrow = self._alphas(track, "reservoir", (-4, -2, 0, 2, 4)) if number > 5 else None
                self._try_reservoir(track, point, narrow or _WIDE_PATH[5 if track.adjusted else 0 :])

    def _size(self, track: Track, rung: Rung) -> int:
        known = track.train.known.shape[1]
        return rung.n_features([(count or track.train.series.width) + known for count in self._components])

    def _try_delays(self, track: Track, rung: Rung, alphas: Iterable[float], most: int) -> float:
        """Return the work done: none if it was tried before, or is too large for the rows or the effort."""
        train, rung, size = track.train, rung.plain(), self._size(track, rung)
        shortest = min(train.series.lengths.min(), *self.holdout.begins)
        fits = size <= min(most, train.n_rows * (0.8 if rung.degree > 1 else np.inf))
        if (track, rung) in self._tried or not fits or 3 * rung.lags > shortest + 1:
            return 0
        self._tried.add((track, rung))
        rows = min(train.n_rows, self._rows(size) * (1 if rung.degree > 1 else 8))
        self._keep(track.run("delays", rung.model(self._components, **self.common), list(alphas), rows, rung))
        return rows * size**2

    def _climb(self, track: Track) -> None:
        """Move to the best neighbouring delay line until none is better."""
        work, visited, most = 0.0, set[Rung](), self._most_features(_MORE_FOR_DELAYS)
        if self._components[self._usual] and not track.adjusted:
            # For a wide field, cubic terms are too many for the first trials, and too far from their best to climb to.
            for place in range(self._usual, -1, -1):
                work = work or self._try_delays(track, Rung(2, 3, place, False), _WIDE_PATH[4:7], most)
        while (
            (best := self.best(track, "delays")) and best.point not in visited and len(visited) < 3 * self.effort.rounds
        ):
            visited.add(best.point)
            for rung in sorted(best.point.neighbours(len(self._components)), key=partial(self._size, track)):
                if work < self.effort.work / 3:
                    alphas = self._alphas(track, "delays", (-2.5, -1, 0, 1, 2.5))
                    work += self._try_delays(track, rung, alphas, most)
                if (now := self.best(track, "delays")) and now.loss < best.loss - _STRIDE:
                    break

    def _reservoir(self, track: Track, point: NDArray[Any], n_units: int | None = None) -> Forecaster:
        components, train = self._components[self._usual], track.train
        width = (3 if components else train.series.width) + train.known.shape[1]
        small = int(np.clip(24 * (components or train.series.width), _SMALL_UNITS, 512))
        return spaces.reservoir(point, n_units or min(small, 2 * train.n_rows), components, width, **self.common)

    def _try_reservoir(self, track: Track, point: NDArray[Any], alphas: Iterable[float]) -> None:
        model: Any = self._reservoir(track, point)
        self._keep(track.run("reservoir", model, list(alphas), self._rows(model.features.n_units), point))

    def _refine(self, track: Track) -> None:
        """Sample ever smaller boxes around the two best points."""
        for width in np.geomspace(0.6, 0.25, self.effort.rounds):
            for number, offset in enumerate(self._sampler.random(self.effort.samples) - 0.5):
                leaders = self.leaders(track, "reservoir", 2)
                point = np.clip(leaders[-(number % 3 == 2)].point + width * offset, 0, 1)
                self._try_reservoir(track, point, self._alphas(track, "reservoir", (-2, -0.7, 0.7, 2)))

    def _grow(self, track: Track) -> None:
        rows = min(track.train.n_rows, self._rows(self._most_features()))
        n_units = min(self._most_features(), max(512, 1 << (track.train.n_rows // 2).bit_length()))
        alphas = self._alphas(track, "reservoir", (-2, -1, 0, 1, 2))
        for number, trial in enumerate(self.leaders(track, "reservoir", self.effort.finalists)):
            model: Any = self._reservoir(track, trial.point, n_units)
            if "reservoir" in self.families:
                self._keep(track.run("reservoir", model, alphas, rows, trial.point))
            exact = self._n_rows <= _EXACT_KERNEL_ROWS
            suits = exact and trial.inner.alpha_ > _LEAST_KERNEL_ALPHA and not number
            if "kernel" in self.families and (suits or "reservoir" not in self.families):
                kernel = clone(model).set_params(
                    features=model.features.to_kernel(landmarks="all" if exact else n_units)
                )
                steadier = sorted({max(alpha, _LEAST_KERNEL_ALPHA) for alpha in alphas[1:]})
                self._keep(track.run("kernel", kernel, steadier, rows, trial.point))

    def finalists(self) -> list[Trial]:
        """The models that may be chosen. If the user named some families, only theirs."""
        reach = self._best_loss() + _DECISIVE / self.judge.independent**0.5 if self._unrestricted else np.inf
        groups = dict.fromkeys(
            (trial.track, trial.kind) for trial in self.trials if trial.track and trial.merit < reach
        )
        learned = [
            trial
            for track, kind in groups
            if kind in self.families
            for trial in self.leaders(track, kind, self.effort.finalists)
        ]
        return learned + (self._ranked(None, None) if self._unrestricted or not learned else [])
