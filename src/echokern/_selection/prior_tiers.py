"""A prior reads every column, and a state-space model can give it the sparse ones too."""

from .._data.batch import LabelledBatch
from .._data.series import NothingToLearnError
from .._forecasting.with_prior import holds_prior
from .columns import ColumnChoice
from .selection import Searcher
from .trials import is_conclusive


def choose_across_tiers(searcher: Searcher, batch: LabelledBatch) -> ColumnChoice | None:
    """One choice for columns that cover different rows, if a corrected prior leaves only noise in them all."""
    if searcher.prior is None:
        return None
    columns = list(range(batch.width))
    try:
        choice = ColumnChoice(searcher, batch, columns, [batch.column_name(column) for column in columns])
    except NothingToLearnError:
        return None
    chosen = list(choice.joint.chosen)
    return choice if any(holds_prior(trial.fitted) and is_conclusive(trial, chosen) for trial in chosen) else None
