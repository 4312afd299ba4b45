"""The forecaster that chooses its own model."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from .. import _settings as settings
from .._base import BaseForecaster
from .._devices import get_device
from .._devices.base import Array
from .._devices.cpu.threads import blas_threads_for
from .._ensemble import Ensemble
from .._holdout import FEWEST_ROWS, Holdout, Judge, held_out_calibration
from .._progress import Report, progress
from .._schema import Given
from .._seasons import find_seasons
from .._series import NothingToLearnError, require_rows
from .blend import NAIVE, blend
from .describe import describe
from .ledger import Ledger
from .outliers import without_outliers
from .refit import combined, on_all_rows
from .trials import SEARCHED_ROWS, Trial, newest

if TYPE_CHECKING:
    from .search import Search

_USUAL_HORIZON, _LONGEST_JUDGED, _USUAL_CALIBRATION = 150, 500, 1000


class AutoForecaster(BaseForecaster):
    """Choose a model and its settings by closed-loop forecasts of held-out rows, then fit it on all rows.

    The candidates are reservoirs, recurrent kernels and polynomial delay lines, on the series itself or
    after a logarithm, seasons and a trend are taken out; smoothing alone; and blends of them. Where none
    beats a naive forecast, that is used, with a warning. The held-out errors calibrate
    `forecast_interval`. Ctrl-C ends the search and keeps the best model so far.

    Parameters
    ----------
    horizon
        How many steps ahead to optimise and to calibrate. By default the search looks up to 150 steps ahead, and the
        intervals reach as far as the held-out rows allow.
    effort
        "quick", "normal" or "thorough". It bounds the work, never the time, so a seed gives the same choice on every
        run.
    seasons
        Their lengths in rows, `[]` for none, or "auto" to find them from the dates and the data.
    models
        The families to choose from, of "reservoir", "kernel" and "delays". If any is left out, so are smoothing alone
        and the naive forecasts.
    random_state
        The seed of the search and of the models.
    verbose
        Whether to show progress on standard error.
    device
        "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    best_estimator_
        A fitted `Forecaster`, `Adjusted` or `Ensemble`. Refitting it skips the search.
    summary_
        What was chosen, and how it did, in a sentence or two.
    trials_
        A table of the candidates, best first.
    validation_error_, naive_error_
        The mean absolute errors on the held-out rows, in standard deviations, of the chosen model and of the best naive
        forecast.
    is_naive_, interrupted_, has_outliers_
        Whether nothing beat that forecast, Ctrl-C was pressed, or values far outside the rest were taken for gaps. Each
        gives a warning.
    seasons_, horizon_
        The seasons and the horizon that the search used.

    Examples
    --------
    >>> y = 0.5 * np.arange(130) + 10 * (np.arange(130) % 7 == 0)
    >>> np.allclose(AutoForecaster().fit(y[:100]).forecast(30), y[100:], atol=1e-3)
    True
    """

    best_estimator_: BaseForecaster
    summary_: str
    _records_: list[dict[str, Any]]

    def __init__(
        self,
        horizon: int | None = None,
        *,
        effort: str = "normal",
        seasons: Sequence[float] | str = "auto",
        models: Sequence[str] = ("reservoir", "kernel", "delays"),
        random_state: int | None = 0,
        verbose: bool = True,
        device: str = "cpu",
    ) -> None:
        self.horizon = horizon
        self.effort = effort
        self.seasons = seasons
        self.models = models
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    def fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Search, fit and calibrate on a series, or on several. `X` holds known inputs, row for row."""
        super().fit(y, X)
        if self.is_naive_ or self.interrupted_ or self.has_outliers_:
            warnings.warn(self.summary_, stacklevel=2)
        return self

    def _fitted(self, given: Given) -> Self:
        require_rows(given.series, "y", FEWEST_ROWS if given.layout.single else 2, "a search")
        given = given._replace(places=given.places or ([0] if given.layout.single else None))
        model, (given, remark) = self._begun(given), without_outliers(given)
        with progress(self.verbose) as report, blas_threads_for(0):  # large solves take their threads back
            model._choose(given, report)
        model.summary_, model.has_outliers_ = model.summary_ + remark, bool(remark)
        return model

    def _without_search(self, given: Given) -> Self:
        """Fitted on other rows, with the same choice and calibration."""
        model = self._begun(given)
        model.best_estimator_ = clone(self.best_estimator_)._fitted(without_outliers(given)[0])
        model.calibration_ = self.calibration_
        return model

    def _search(self, given: Given, wanted: int | None, report: Report) -> "Search":
        from .search import EFFORTS, FAMILIES, Search  # SciPy's samplers are slow to import

        effort = EFFORTS[settings.choice("effort", self.effort, EFFORTS)]
        names = [self.models] if isinstance(self.models, str) else self.models
        families = {settings.choice("Each of models", name, FAMILIES) for name in names or [""]}
        get_device(self.device)
        seed = int(settings.generator(self.random_state, "search").integers(2**31))
        self.seasons_ = find_seasons(given) if settings.is_auto(self.seasons) else settings.seasons(self.seasons)

        searched = newest(given, max(SEARCHED_ROWS, int(4 * max(self.seasons_, default=0))))
        length = int(searched.series.lengths.max())
        holdout = Holdout.of(searched, min(3 * wanted, length // 3) if wanted and wanted < 2 * length // 3 else 0)
        self.horizon_, self.interrupted_ = _judged_horizon(wanted, max(holdout.sizes)), False
        judge = Judge.of(holdout, self.horizon_, effort.origins, also_short=not wanted or wanted > _USUAL_HORIZON)
        search = Search(holdout, Ledger(judge), effort, families, {"random_state": seed, "device": self.device}, report)
        try:
            search.run(self.seasons_)
        except KeyboardInterrupt:
            if not search.ledger.trials:
                raise
            self.interrupted_ = True
        return search

    def _choose(self, given: Given, report: Report) -> None:
        wanted = None if self.horizon is None else settings.whole("horizon", self.horizon)
        search = self._search(given, wanted, report)
        holdout, chosen = search.holdout, blend(search.finalists(), search.ledger.judge)
        report(0.85, "Fitting on all rows, and measuring the errors")
        try:
            refits = on_all_rows(chosen, given)
        except KeyboardInterrupt:
            if not (given.places and holdout.train.places and given.layout.single):
                raise
            learned = holdout.train.places[0] - given.places[0] + holdout.train.n_rows
            refits = {}

        # What is reported and calibrated is the blend that is left.
        chosen, held = {trial: chosen[trial] for trial in refits or chosen}, max(holdout.sizes)
        self._record(search.ledger, chosen)
        validated = combined({trial.fitted: weight for trial, weight in chosen.items()}, holdout.train)
        self.calibration_ = holdout.calibration(validated, wanted or min(_USUAL_CALIBRATION, -(-held * 2 // 3)))
        if not refits:
            self.best_estimator_, self.interrupted_ = validated._passed(given.part(learned, given.n_rows)), True
            self.summary_ += " The last fit was interrupted, so it has not learned from the held-out rows."
            return
        self.best_estimator_ = combined({refits[trial]: weight for trial, weight in chosen.items()}, given)
        try:
            if wanted and held < wanted <= given.series.lengths.max() - FEWEST_ROWS:
                self._calibrate_further(given, wanted)
        except KeyboardInterrupt:
            self.interrupted_ = True
            self.summary_ += f" Interrupted, so its intervals reach only {self.calibrated_horizon_} steps."

    def _calibrate_further(self, given: Given, horizon: int) -> None:
        """The search left too few rows to see this far, so a copy is fitted on fewer."""
        with suppress(NothingToLearnError):
            further = held_out_calibration(self.best_estimator_, given, horizon)
            self.calibration_ = further if len(further.scale) > self.calibrated_horizon_ else self.calibration_

    def _record(self, ledger: Ledger, chosen: dict[Trial, float]) -> None:
        records, trials, judge = ledger.records, ledger.trials, ledger.judge
        naive = min((trial for trial in trials if trial.kind in NAIVE), key=lambda trial: judge.error(trial.forecasts))
        forecasts = np.average([trial.forecasts for trial in chosen], 0, list(chosen.values()))
        self.validation_error_, self.naive_error_ = judge.error(forecasts), judge.error(naive.forecasts)
        self.is_naive_ = len(chosen) == 1 and next(iter(chosen)).kind in NAIVE
        self._records_ = sorted(records, key=lambda record: record["loss"])
        models = [trial.fitted for trial in chosen]
        words = describe(Ensemble(models, list(chosen.values())) if len(models) > 1 else models[0])
        self.summary_ = f"Stopped early, after {len(records)} trials. " * self.interrupted_ + (
            f"No model beat {words} on the held-out rows, so that is used."
            if self.is_naive_
            else f"Chose {words}. Its mean error over {judge.horizon} held-out steps was {self.validation_error_:.2g} "
            f"standard deviations, and that of the {naive.kind} forecast {self.naive_error_:.2g}."
        )

    @property
    def trials_(self) -> pd.DataFrame:
        return pd.DataFrame(self._records_)

    def _with(self, given: Given, best: BaseForecaster) -> Self:
        model = self._moved(given)
        model.best_estimator_ = best
        return model

    def _passed(self, given: Given) -> Self:
        return self._with(given, self.best_estimator_._passed(given))

    def _taught(self, given: Given) -> Self:
        return self._with(given, self.best_estimator_._taught(given))

    def _ahead(self, horizon: int, known: Array, history: Given | None) -> Array:
        return self.best_estimator_._ahead(horizon, known, history)

    def _along(self, given: Given, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        return self.best_estimator_._along(given, cuts, horizon)

    def _calibration_advice(self, horizon: int) -> str:
        remedy = f"Or fit with horizon={horizon}, on well over {horizon + FEWEST_ROWS} rows."
        return f"{super()._calibration_advice(horizon)} {remedy}"

    @property
    def _parts(self) -> list[BaseForecaster]:
        return [self.best_estimator_]


def _judged_horizon(wanted: int | None, held: int) -> int:
    """A long horizon is cut to leave room for several origins in the held-out rows."""
    if wanted and wanted <= min(_USUAL_HORIZON, 2 * held):
        return min(wanted, held)
    return max(1, min(wanted or _USUAL_HORIZON, held // 2, _LONGEST_JUDGED))
