"""What was chosen, and how it did beside the naive forecasts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data.screening.codes import column_in_words
from .._forecasting.base import BaseForecaster
from .blend import NAIVE
from .columns import ColumnChoice
from .describe import describe_blend
from .selection import Selection

_MOST_NAMED = 4


class Scores(NamedTuple):
    """Errors on the held-out rows of one tier, for each column that it serves."""

    names: list[Any]
    errors: NDArray[Any]
    naive_errors: NDArray[Any]  # of the naive forecast that is best over all of them
    naive_kind: str

    @classmethod
    def of(cls, choice: ColumnChoice, model: BaseForecaster) -> Scores:
        trial_log = choice.joint.trial_log
        served = choice.served
        scorer = trial_log.scorer
        naive = min(
            (trial for trial in trial_log.trials if trial.kind in NAIVE),
            key=lambda trial: scorer.errors_by_column(trial.forecasts)[served].mean(),
        )
        errors = scorer.errors_by_column(scorer.forecasts_by(model, choice.holdout.whole_series))
        names = [choice.names[column] for column in served]
        return cls(names, errors[served], scorer.errors_by_column(naive.forecasts)[served], naive.kind)


class Outcome(NamedTuple):
    text: str
    error: float
    naive_error: float
    is_naive: bool
    lost_to_naive: bool


def outcome_of(choices: list[ColumnChoice], scores: list[Scores]) -> Outcome:
    errors = np.concatenate([each.errors for each in scores])
    naive_errors = np.concatenate([each.naive_errors for each in scores])
    error = float(errors.mean())
    naive_error = float(naive_errors.mean())
    used = [(choice, selection) for choice in choices for selection in choice.used]
    is_naive = all(trial.kind in NAIVE and len(each.chosen) == 1 for _, each in used for trial in each.chosen)
    lost = error > naive_error * (1 + 1e-9)
    words = _choice_in_words(used, len(errors))
    if is_naive:
        naive = words if len({trial.kind for _, each in used for trial in each.chosen}) == 1 else "a naive forecast"
        text = f"No model beat {naive} on the held-out rows, so that is used."
        if lost:
            text += f" The {scores[0].naive_kind} forecast did better there, by no more than chance can explain."
        return Outcome(text, error, naive_error, True, lost)
    horizon = choices[0].joint.trial_log.scorer.horizon
    text = (
        f"Chose {words}. Its mean error over {horizon} held-out steps was {error:.2g} "
        f"standard deviations, and that of the {scores[0].naive_kind} forecast {naive_error:.2g}."
    )
    names = [name for each in scores for name in each.names]
    losers = [name for name, is_worse in zip(names, errors > 1.02 * naive_errors + 1e-9, strict=True) if is_worse]
    if lost:
        text += " So it did worse than that naive forecast there, though not clearly enough to give way to it."
    elif losers:
        text += f" It did worse than that forecast in {_listed(losers)}."
    return Outcome(text, error, naive_error, False, lost)


def trial_records(choices: list[ColumnChoice]) -> list[dict[str, Any]]:
    """The rows of `trials_`: each search's, best first, with its columns if there were several searches."""
    searches = {}
    for choice in choices:
        for selection in choice.selections:
            searches[selection.trial_log] = [choice.names[column] for column in selection.columns]
    records = []
    for trial_log, names in searches.items():
        span = ", ".join(map(str, names)) if len(names) <= _MOST_NAMED else f"{names[0]}, ..., {names[-1]}"
        label = {"columns": span} if len(searches) > 1 else {}
        records += [record | label for record in sorted(trial_log.records, key=lambda record: record["loss"])]
    return records


def _choice_in_words(used: list[tuple[ColumnChoice, Selection]], width: int) -> str:
    alike = {describe_blend(selection.chosen) for _, selection in used}
    if len(alike) == 1:
        return alike.pop()
    if len(used) > _MOST_NAMED:
        return f"a model or a blend for each of {width} columns"
    phrases = []
    for choice, selection in used:
        names = [
            choice.names[column] for column, share in zip(selection.columns, selection.shares, strict=True) if share
        ]
        phrases.append(f"for {_listed(names)}, {describe_blend(selection.chosen)}")
    return f"by column ({'; '.join(phrases)})"


def _listed(names: list[Any]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{len(names)} columns"
    return ", ".join(map(column_in_words, names))
