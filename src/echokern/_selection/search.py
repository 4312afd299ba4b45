"""The search: small candidates first, then more like the best, and last the finalists at full size."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import qmc
from sklearn.base import clone

from .._data.seasons import changes_its_clocks, follows_the_wall
from .._forecasting.adjusted import Adjusted
from .._support.progress import Report
from . import candidates as spaces
from .candidates import Rung
from .distribution import distribute
from .holdout import Holdout
from .naive import naive_forecasters
from .trial_log import RANK_SCORE, TrialLog
from .trials import Job, Track, Trial, plain_trial

FAMILIES = ("reservoir", "kernel", "delays")


class Effort(NamedTuple):
    origins: int
    samples: int  # reservoirs in a round
    rounds: int
    finalists: int
    features: int  # the most in a reservoir
    work: float  # the most rows times features squared in a last fit; the delays' trials get a third of it


EFFORTS = {
    "quick": Effort(16, 4, 1, 1, 512, 3e10),
    "normal": Effort(32, 8, 3, 3, 2048, 6e11),
    "thorough": Effort(64, 16, 5, 4, 4096, 3e12),
}
_SMALL_UNITS, _SMALL_FEATURES, _SMALL_ROWS, _ROWS_PER_FEATURE = 200, 600, 2000, 16
_MORE_FOR_DELAYS = 1.5  # polynomials come in few sizes, far apart
_WIDE_PATH = (1e-28, 1e-22, 1e-17, 1e-12, 1e-9, 1e-6, 1e-3, 1e-1, 1e1)
_EXACT_KERNEL_ROWS, _LEAST_KERNEL_ALPHA = 2500, 1e-9
# In the loss's units: how far behind the best a family is still worth work, and a lead that needs no adjustment.
_WORTH_PURSUING, _DECISIVE = 0.25, 2.0
_STRIDE = 0.3  # a neighbour that is this much better is taken without a look at the larger ones
_BATCH = 4


class Search:
    """Trials run in batches, which depend only on earlier batches. So a cluster makes the same choice."""

    def __init__(
        self,
        holdout: Holdout,
        trial_log: TrialLog,
        effort: Effort,
        families: Collection[str],
        common: dict[str, Any],
        report: Report,
        rival: float,
    ) -> None:
        """`common` holds the settings that every `Forecaster` gets. `rival` is the loss of a model found elsewhere."""
        self.holdout, self.trial_log, self.effort, self.families, self.common = (
            holdout,
            trial_log,
            effort,
            families,
            common,
        )
        self._report, self._done, self._tried = report, 0.0, set[tuple[Track, Rung]]()
        self._sampler = qmc.Sobol(spaces.WITHOUT_MEMORY.shape[1], seed=common["random_state"])
        self._seeds = count(common["random_state"])  # reservoirs with different weights make different errors
        self._n_rows = holdout.train.n_rows + sum(holdout.sizes)
        self._rival = rival
        self._unrestricted = len(families) == len(FAMILIES)
        self._components = spaces.projections(holdout.train)
        self._usual = min(len(self._components) - 1, 3)  # the projection that the first trials use

    def run_naive(self, seasons: list[float]) -> None:
        self._run_plain(naive_forecasters(seasons))

    def run(self, seasons: list[float]) -> None:
        naive, tracks = self.trial_log.best_rank_score(), [Track(None, self.holdout, self.trial_log.scorer)]
        self._probe(tracks[0])
        best = self.trial_log.best(tracks[0])
        clock = self.holdout.train.clock
        has_local_season = changes_its_clocks(clock) and follows_the_wall(clock, seasons)
        if has_local_season or not (best and best.loss < naive - _DECISIVE and not best.leaves_range):
            tracks += self._adjust(seasons)
            # A model of the series itself counts rows, so a clock change would put its day out by an hour.
            if has_local_season and any(track.adjusted.local_clock_ for track in tracks if track.adjusted):
                self.trial_log.drop(tracks[0])
            for track in tracks[1:]:
                self._probe(track)
        stages = (0.3, "delays", self._climb), (0.5, "reservoir", self._refine), (0.7, "reservoir", self._grow)
        for done, kind, stage in stages:
            self._done = done
            for track in self._hopeful(tracks, kind):
                stage(track)

    def finalists(self) -> list[Trial]:
        """The models that may be chosen. If the user named some families, only theirs."""
        trial_log, most = self.trial_log, self.effort.finalists
        reach = (
            trial_log.best_rank_score() + _DECISIVE / trial_log.scorer.independent**0.5
            if self._unrestricted
            else np.inf
        )
        groups = dict.fromkeys((t.track, t.kind) for t in trial_log.trials if t.track and t.rank_score < reach)
        learned = [t for track, kind in groups if kind in self.families for t in trial_log.leaders(track, kind, most)]
        return learned + (trial_log.ranked(None) if self._unrestricted or not learned else [])

    def _keep(self, path: list[Trial]) -> None:
        self.trial_log.keep(path)
        self._report(self._done, f"{len(self.trial_log.records)} models tried; Ctrl-C keeps the best so far")

    def _run_plain(self, named: list[tuple[str, Adjusted]]) -> list[Trial]:
        trials = []
        for trial in distribute(plain_trial, (self.holdout, self.trial_log.scorer), named):
            self._keep([trial])
            trials.append(trial)
        return trials

    def _run(self, track: Track, jobs: list[Job]) -> None:
        for job, path in zip(jobs, distribute(Track.run, track, jobs), strict=True):
            self._keep([replace(trial, track=track, point=job.point, sifted=job.sifted) for trial in path])

    def _hopeful(self, tracks: list[Track], kind: str) -> list[Track]:
        """The two tracks on which this family does best, if it has a chance there."""
        rank_scores = {track: best.rank_score for track in tracks if (best := self.trial_log.best(track, kind))}
        if self._unrestricted:
            # Where errors are already tiny, tuning moves them by many digits.
            least = min(self.trial_log.best_rank_score(), self._rival)
            rank_scores = {
                track: rank_score
                for track, rank_score in rank_scores.items()
                if rank_score < least + _WORTH_PURSUING + max(0, -least - 2) / 4
            }
        return sorted(rank_scores, key=rank_scores.__getitem__)[:2]

    def _alphas(self, track: Track, kind: str, steps: Iterable[float]) -> list[float]:
        """So many powers of ten from the alpha of the family's best, if it has one."""
        if not (best := self.trial_log.best(track, kind)):
            return []
        return sorted({float(f"{np.clip(best.inner.alpha_ * 10**step, 1e-30, 1e5):.1g}") for step in steps})

    def _most_features(self, factor: float = 1) -> int:
        return int(min(factor * self.effort.features, max(300, (self.effort.work / self._n_rows) ** 0.5)))

    def _size(self, track: Track, rung: Rung) -> int:
        known = track.train.known.shape[1]
        return rung.n_features([(count or track.train.width) + known for count in self._components])

    def _delay_jobs(self, track: Track, rungs: Iterable[Rung], alphas: Sequence[float], most: int) -> Iterator[Job]:
        """For the rungs that are new, and not too large for the rows or the effort."""
        train, shortest = track.train, min(track.train.lengths.min(), *self.holdout.begins)
        for rung in map(Rung.plain, rungs):
            size = self._size(track, rung)
            fits = size <= min(most, train.n_rows * (0.8 if rung.degree > 1 else np.inf))
            if fits and 3 * rung.lags <= shortest + 1 and (track, rung) not in self._tried:
                self._tried.add((track, rung))
                rows = min(train.n_rows, _rows_for(size) * (1 if rung.degree > 1 else 8))
                yield Job("delays", rung.model(self._components, **self.common), alphas, rows, rung)

    def _reservoir_job(self, track: Track, point: NDArray[Any], alphas: Sequence[float], n_units: int = 0) -> Job:
        components, train = self._components[self._usual], track.train
        width = (3 if components else train.width) + train.known.shape[1]
        small = min(int(np.clip(24 * (components or train.width), _SMALL_UNITS, 512)), 2 * train.n_rows)
        model = spaces.reservoir(
            point, n_units or small, components, width, **self.common | {"random_state": next(self._seeds)}
        )
        return Job(
            "reservoir", model, alphas, _rows_for(self._most_features() if n_units else small), point, not n_units
        )

    # The stages

    def _adjust(self, seasons: list[float]) -> list[Track]:
        """Score each adjustment alone. The best with a quick level and the best with a slow one get inner models."""
        trials = self._run_plain([("smoothing", model) for model in spaces.adjustments(self.holdout.train, seasons)])
        models: list[Any] = [trial.fitted for trial in sorted(trials, key=RANK_SCORE)]
        chosen = (next(each for each in models if (each.level_rate == "auto") == quick) for quick in (True, False))
        return [Track(each, self.holdout, self.trial_log.scorer) for each in chosen]

    def _probe(self, track: Track) -> None:
        plain, jobs, points = track.adjusted is None, list[Job](), list[NDArray[Any]]()
        if "delays" in self.families:
            rungs = spaces.first_rungs(self._usual, len(self._components), nonlinear=plain)
            alphas = [*_WIDE_PATH[1 if plain else 6 :], 1e3]
            jobs += self._delay_jobs(track, rungs, alphas, min(_SMALL_FEATURES, self._most_features()))
        if {"reservoir", "kernel"} & set(self.families):
            points = [
                *spaces.WITHOUT_MEMORY[: None if plain else 0],
                *self._sampler.random(self.effort.samples << plain),
            ]
        # The first few reservoirs find the range of alpha, and so spare the others most of the path.
        wide = _WIDE_PATH[0 if plain else 5 :]
        self._run(track, jobs + [self._reservoir_job(track, point, wide) for point in points[:8]])
        narrow = self._alphas(track, "reservoir", (-4, -2, 0, 2, 4)) or wide
        self._run(track, [self._reservoir_job(track, point, narrow) for point in points[8:]])

    def _climb(self, track: Track) -> None:
        """Move to the best neighbouring delay line until none is better."""
        work, visited, most = 0, set[Rung](), self._most_features(_MORE_FOR_DELAYS)

        def run_some(jobs: Iterator[Job], size: int) -> bool:
            nonlocal work
            batch: list[Job] = []
            while len(batch) < size and work < self.effort.work / 3 and (job := next(jobs, None)):
                work += job.rows * self._size(track, job.point) ** 2
                batch.append(job)
            self._run(track, batch)
            return bool(batch)

        if self._components[self._usual] and not track.adjusted:
            # For a wide field, cubic terms are too many for the first trials, and too far from their best to climb to.
            cubics = (Rung(2, 3, place, False) for place in range(self._usual, -1, -1))
            run_some(self._delay_jobs(track, cubics, _WIDE_PATH[4:7], most), 1)
        while (best := self.trial_log.best(track, "delays")) and best.point not in visited:
            visited.add(best.point)
            rungs = sorted(best.point.neighbours(len(self._components)), key=partial(self._size, track))
            jobs = self._delay_jobs(track, rungs, self._alphas(track, "delays", (-2.5, -1, 0, 1, 2.5)), most)
            while len(visited) <= 3 * self.effort.rounds and run_some(jobs, _BATCH):
                if (now := self.trial_log.best(track, "delays")) and now.loss < best.loss - _STRIDE:
                    break

    def _refine(self, track: Track) -> None:
        """Sample ever smaller boxes around the two best points."""
        for width in np.geomspace(0.6, 0.25, self.effort.rounds):
            for offsets in (self._sampler.random(self.effort.samples) - 0.5).reshape(-1, _BATCH, self._sampler.d):
                leaders = self.trial_log.leaders(track, "reservoir", 2)
                centres = np.array([leaders[0].point] * (_BATCH - 1) + [leaders[-1].point])
                points, alphas = (
                    np.clip(centres + width * offsets, 0, 1),
                    self._alphas(track, "reservoir", (-2, -0.7, 0.7, 2)),
                )
                self._run(track, [self._reservoir_job(track, point, alphas) for point in points])

    def _grow(self, track: Track) -> None:
        n_units = min(self._most_features(), max(512, 1 << (track.train.n_rows // 2).bit_length()))
        alphas, exact = self._alphas(track, "reservoir", (-2, -1, 0, 1, 2)), self._n_rows <= _EXACT_KERNEL_ROWS
        leaders = self.trial_log.leaders(track, "reservoir", self.effort.finalists)
        grown = [self._reservoir_job(track, trial.point, alphas, n_units) for trial in leaders]
        suits = exact and leaders[0].inner.alpha_ > _LEAST_KERNEL_ALPHA
        jobs = grown * ("reservoir" in self.families)
        for job in grown[: int(suits) if jobs else None] * ("kernel" in self.families):
            kernel = job.model.get_params()["features"].to_kernel(landmarks="all" if exact else n_units)
            steadier = sorted({max(alpha, _LEAST_KERNEL_ALPHA) for alpha in alphas[1:]})
            jobs.append(
                job._replace(kind="kernel", model=clone(job.model).set_params(features=kernel), alphas=steadier)
            )
        self._run(track, jobs)


def _rows_for(n_features: int) -> int:
    return max(_SMALL_ROWS, _ROWS_PER_FEATURE * n_features)
