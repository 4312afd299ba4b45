"""Turn what was chosen for each tier of columns into one fitted, calibrated model."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._adjusted import Adjusted
from .._base import BaseForecaster
from .._devices.base import to_host
from .._ensemble import Ensemble
from .._holdout import FEWEST_ROWS, held_out_calibration
from .._maths.intervals import Calibration
from .._schema import Given
from .._series import NothingToLearnError
from .._tiers import Tier, rows_since_last
from .columns import ColumnChoice
from .refit import on_all_rows
from .selection import Selection
from .trials import Trial

_USUAL_CALIBRATION = 1000


class Member(NamedTuple):
    model: BaseForecaster
    columns: list[int]
    inputs: list[int]
    weights: NDArray[Any]  # for each of its columns


def members_of(selection: Selection, models: dict[Trial, BaseForecaster]) -> list[Member]:
    total = sum(selection.chosen.values())
    return [
        Member(models[trial], selection.columns, selection.inputs, selection.shares * weight / total)
        for trial, weight in selection.chosen.items()
    ]


def refitted(choice: ColumnChoice) -> list[Member]:
    """Fitted on all rows. A trial whose refit strays leaves its selection."""
    refits = [on_all_rows(each.chosen, choice.given.select(each.columns, each.inputs)) for each in choice.used]
    members = []
    for selection, models in zip(choice.used, refits, strict=True):
        selection.chosen = {trial: selection.chosen[trial] for trial in models}
        members += members_of(selection, models)
    return members


def only_moved_on(choice: ColumnChoice) -> list[Member]:
    """As they were fitted for the search, having read the held-out rows since. This is quick, for after Ctrl-C."""
    given, train = choice.given, choice.holdout.train
    assert given.places
    assert train.places
    rest = given.part(train.places[0] - given.places[0] + train.n_rows, given.n_rows)
    return [
        member._replace(model=member.model._passed(rest.select(member.columns, member.inputs)))
        for member in _as_searched(choice)
    ]


def _as_searched(choice: ColumnChoice) -> list[Member]:
    return [
        member for each in choice.used for member in members_of(each, {trial: trial.fitted for trial in each.chosen})
    ]


def validated(choice: ColumnChoice) -> BaseForecaster:
    """The model of all the columns that a tier reads, without the held-out rows."""
    members = _as_searched(choice)
    unserved = ~np.isin(choice.joint.columns, choice.served)
    if unserved.any():
        members.append(Member(choice.joint.validated(), choice.joint.columns, choice.joint.inputs, 1.0 * unserved))
    # An input that none of them reads may have no values so early.
    train = choice.holdout.train
    return assembled(members, train._replace(known=np.nan_to_num(to_host(train.known))))


def unsearched(given: Given, tier: Tier) -> Member:
    """For columns with too few values to hold any out."""
    model = Adjusted()._fitted(given.select(tier.columns, []))
    return Member(model, tier.columns, [], np.ones(len(tier.columns)))


def assembled(members: list[Member], given: Given) -> BaseForecaster:
    """The plainest model that holds these members, which are fitted on `given`."""
    sees_all_columns = all(len(member.columns) == given.series.width for member in members)
    sees_all_inputs = all(len(member.inputs) == given.n_inputs for member in members)
    if len(members) == 1 and sees_all_columns and sees_all_inputs:
        return members[0].model
    ensemble = Ensemble(
        [clone(member.model) for member in members],
        [member.weights.tolist() if np.ptp(member.weights) else float(member.weights[0]) for member in members],
        columns=None if sees_all_columns else [member.columns for member in members],
        inputs=None if sees_all_inputs else [member.inputs for member in members],
    )
    return ensemble._of(given, [member.model for member in members])


def calibration_of(choice: ColumnChoice, model: BaseForecaster, wanted: int | None) -> Calibration:
    """From the held-out errors of `model`, as far as `wanted` if those rows reach."""
    held = max(choice.holdout.sizes)
    return choice.holdout.calibration(model, wanted or min(_USUAL_CALIBRATION, -(-held * 2 // 3)))


def calibrated_further(calibration: Calibration, model: BaseForecaster, given: Given, horizon: int) -> Calibration:
    """Where the search left too few rows to see so far, a copy of the model is fitted on fewer."""
    if len(calibration.scale) < horizon <= given.series.lengths.max() - FEWEST_ROWS:
        with suppress(NothingToLearnError):
            further = held_out_calibration(model, given, horizon)
            return further if len(further.scale) > len(calibration.scale) else calibration
    return calibration


def joined_calibration(given: Given, tiers: list[Tier], calibrations: list[Calibration | None]) -> Calibration:
    """One for all columns, as far ahead as the fullest tier's reaches."""
    first = calibrations[0]
    assert first is not None
    if len(tiers) == 1:
        return first
    n_absent = rows_since_last(given.values) if given.layout.single else np.zeros(given.series.width, int)
    joined = first.for_columns(given.values)
    for tier, calibration in zip(tiers, calibrations, strict=True):
        for column in tier.columns if calibration else []:
            assert calibration is not None
            skipped = int(n_absent[column] - n_absent.min())
            joined = joined.with_column(column, calibration, tier.read.index(column), skipped, given.values[:, column])
    return joined
