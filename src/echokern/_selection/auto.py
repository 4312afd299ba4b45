"""The forecaster that chooses its own model."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from .._data.batch import LabelledBatch
from .._data.series import NothingToLearnError, require_rows
from .._devices import get_device
from .._devices.base import Array
from .._devices.cpu.blas_threads import blas_threads_for
from .._forecasting import intake
from .._forecasting.base import BaseForecaster, read_training
from .._forecasting.intake import Notes
from .._forecasting.tiers import Tier, find_tiers
from .._support import settings
from .._support.progress import Report, progress
from .holdout import FEWEST_ROWS

if TYPE_CHECKING:
    from .columns import ColumnChoice
    from .selection import Searcher


class AutoForecaster(BaseForecaster):
    """Choose a model and its settings by closed-loop forecasts of held-out rows, then fit it on all rows.

    The candidates are reservoirs, recurrent kernels and polynomial delay lines, on the series itself or
    after a logarithm, seasons and a trend are taken out; smoothing alone; and blends of them. Where none
    beats a naive forecast, that is used, with a warning. Columns that do better apart are forecast apart, and a
    sudden change of level is followed. The held-out errors calibrate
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
    missing, nonnegative
        As for `Forecaster`.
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
    is_naive_, lost_to_naive_
        Whether that forecast is used, and whether it did better there than what is. Each gives a warning.
    interrupted_, has_outliers_
        Whether Ctrl-C was pressed, and whether codes or lone faults were taken for gaps. Each gives a warning.
    seasons_, horizon_
        The seasons and the horizon that the search used.

    Examples
    --------
    >>> y = 0.5 * np.arange(130) + 10 * (np.arange(130) % 7 == 0)
    >>> np.allclose(AutoForecaster().fit(y[:100]).forecast(30), y[100:], atol=1e-3)
    True
    """

    _follows_levels = True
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
        missing: Any = "auto",
        nonnegative: bool | str = "auto",
        random_state: int | None = 0,
        verbose: bool = True,
        device: str = "cpu",
    ) -> None:
        self.horizon = horizon
        self.effort = effort
        self.seasons = seasons
        self.models = models
        self.missing = missing
        self.nonnegative = nonnegative
        self.random_state = random_state
        self.verbose = verbose
        self.device = device

    def fit(self, y: ArrayLike, X: ArrayLike | None = None) -> Self:
        """Search, fit and calibrate on a series, or on several. `X` holds known inputs, row for row."""
        with self._lock:
            self._become(self._fit(read_training(y, X, self))[0])
        if self.is_naive_ or self.lost_to_naive_ or self.interrupted_ or self.has_outliers_:
            warnings.warn(self.summary_, stacklevel=2)
        return self

    def _fit(self, batch: LabelledBatch) -> tuple[Self, Notes]:
        model, notes = super()._fit(batch)
        model.summary_ = " ".join(filter(None, [model.summary_, *notes]))
        model.has_outliers_ = bool(notes.gaps)
        return model, notes

    def _fitted(self, batch: LabelledBatch) -> Self:
        require_rows(batch, "y", FEWEST_ROWS if batch.layout.single else 2, "a search")
        batch = batch.replacing(first_rows=batch.first_rows or ([0] if batch.layout.single else None))
        model = self._with_schema(batch)
        with progress(self.verbose) as report, blas_threads_for(0):  # large solves take their threads back
            model._choose(batch, report)
        return model

    def _without_search(self, batch: LabelledBatch) -> Self:
        """Fitted on other rows, with the same choice and calibration."""
        read, screened = intake.screened_for_fit(self, batch)
        model = self._with_schema(read)
        model.best_estimator_ = clone(self.best_estimator_)._fitted(read)
        model.calibration_ = self.calibration_
        return intake.with_journal(model, batch, read, screened)

    def _searcher(self, n_rows: int, report: Report) -> "Searcher":
        from .search import EFFORTS, FAMILIES  # SciPy's samplers are slow to import
        from .selection import Searcher

        names = [self.models] if isinstance(self.models, str) else self.models
        get_device(self.device)
        seed = int(settings.generator(self.random_state, "search").integers(2**31))
        return Searcher(
            horizon=None if self.horizon is None else settings.horizon(self.horizon),
            effort=EFFORTS[settings.choice("effort", self.effort, EFFORTS)],
            families={settings.choice("Each of models", name, FAMILIES) for name in names or [""]},
            seasons=None if settings.is_auto(self.seasons) else settings.seasons(self.seasons, n_rows),
            common={"random_state": seed, "device": self.device},
            report=report,
        )

    def _choose(self, batch: LabelledBatch, report: Report) -> None:
        from . import assembly

        searcher = self._searcher(batch.n_rows, report)
        tiers = find_tiers(batch)
        choices = [_choice_for(searcher, batch, tier, is_fullest=tier is tiers[0]) for tier in tiers]
        report(0.85, "Fitting on all rows, and measuring the errors")
        members: list[assembly.Member] = []
        remark = ""
        for tier, choice in zip(tiers, choices, strict=True):
            if choice is None:
                members.append(assembly.unsearched(batch, tier))
                continue
            try:
                own = assembly.only_moved_on(choice) if remark else assembly.refitted(choice)
            except KeyboardInterrupt:
                if not batch.layout.single:
                    raise
                own = assembly.only_moved_on(choice)
                remark = " The last fit was interrupted, so it has not learned from the held-out rows."
            members += [member._replace(columns=[tier.read[column] for column in member.columns]) for member in own]
        self.best_estimator_ = assembly.assembled(members, batch)

        # What is reported and calibrated is the blend that is left.
        validated = {choice: assembly.validated(choice) for choice in choices if choice}
        self._record(validated, searcher.interrupted)
        self.best_estimator_.missing = self.missing
        self.best_estimator_.nonnegative = self.nonnegative
        calibrations = [
            assembly.calibration_of(choice, validated[choice], searcher.horizon) if choice else None
            for choice in choices
        ]
        fullest, first = choices[0], calibrations[0]
        assert fullest is not None
        assert first is not None
        try:
            if searcher.horizon and not remark:
                calibrations[0] = assembly.calibrated_further(
                    first, validated[fullest], fullest.batch, searcher.horizon
                )
        except KeyboardInterrupt:
            remark = f" Interrupted, so its intervals reach only {len(first.scale)} steps."
        self.calibration_ = assembly.joined_calibration(batch, tiers, calibrations)
        self.interrupted_ = searcher.interrupted or bool(remark)
        self.summary_ += remark

    def _record(self, validated: dict["ColumnChoice", BaseForecaster], interrupted: bool) -> None:
        from .summary import Scores, summarise

        choices = list(validated)
        summary = summarise(choices, [Scores.of(choice, model) for choice, model in validated.items()])
        self.validation_error_ = summary.error
        self.naive_error_ = summary.naive_error
        self.is_naive_ = summary.is_naive
        self.lost_to_naive_ = summary.lost_to_naive
        self.horizon_ = choices[0].joint.trial_log.scorer.horizon
        self.seasons_ = sorted({season for selection in choices[0].used for season in selection.seasons})
        searches = {
            each.trial_log: [choice.names[c] for c in each.columns] for choice in choices for each in choice.selections
        }
        self._records_ = []
        for trial_log, names in searches.items():
            records = sorted(trial_log.records, key=lambda record: record["loss"])
            self._records_ += (
                [record | {"columns": _span(names)} for record in records] if len(searches) > 1 else records
            )
        self.summary_ = summary.text
        if interrupted:
            self.summary_ = f"Stopped early, after {len(self._records_)} trials. {summary.text}"

    @property
    def trials_(self) -> pd.DataFrame:
        return pd.DataFrame(self._records_)

    def _with(self, batch: LabelledBatch, best: BaseForecaster) -> Self:
        model = self._moved(batch)
        model.best_estimator_ = best
        return model

    def _update(self, batch: LabelledBatch) -> Self:
        return self._with(batch, self.best_estimator_._update(batch))

    def _rewound(self, batch: LabelledBatch, n_back: int) -> Self:
        model = self._moved_back(batch)
        model.best_estimator_ = self.best_estimator_._rewound(batch, n_back)
        return model

    def _partial_fit(self, batch: LabelledBatch) -> Self:
        return self._with(batch, self.best_estimator_._partial_fit(batch))

    def _ahead(self, horizon: int, known: Array, history: LabelledBatch | None) -> Array:
        return self.best_estimator_._ahead(horizon, known, history)

    def _forecast_along(self, batch: LabelledBatch, cuts: NDArray[Any], horizon: int) -> NDArray[Any]:
        return self.best_estimator_._forecast_along(batch, cuts, horizon)

    def _calibration_advice(self, horizon: int) -> str:
        remedy = f"Or fit with horizon={horizon}, on well over {horizon + FEWEST_ROWS} rows."
        return f"{super()._calibration_advice(horizon)} {remedy}"

    @property
    def _device(self) -> str:
        return self.device

    @property
    def _parts(self) -> list[BaseForecaster]:
        return [self.best_estimator_]


def _choice_for(searcher: "Searcher", batch: LabelledBatch, tier: Tier, is_fullest: bool) -> "ColumnChoice | None":
    """None for a sparse tier that has too few values to search on."""
    from .columns import ColumnChoice

    rows = batch.select(tier.read, list(range(batch.n_inputs)))
    served = [tier.read.index(column) for column in tier.columns]
    if not is_fullest and (~np.isnan(rows.values[:, served])).sum(axis=0).min() < FEWEST_ROWS:
        return None
    try:
        choice = ColumnChoice(searcher, rows, served, [batch.column_name(column) for column in tier.read])
    except NothingToLearnError:
        if is_fullest:
            raise
        return None
    choice.refine()
    return choice


def _span(names: list[Any]) -> str:
    return ", ".join(map(str, names)) if len(names) <= 4 else f"{names[0]}, ..., {names[-1]} ({len(names)})"
