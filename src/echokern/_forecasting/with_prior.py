"""What the forecasters that take a prior have in common."""

import copy
from collections.abc import Callable
from typing import Any, Self

from .._data.batch import LabelledBatch
from .._data.prior import Prior
from .._data.schema import Schema
from .base import BaseForecaster


class TakesPrior(BaseForecaster):
    prior: Callable[..., Any] | None = None
    _prior_: Prior | None = None

    def __sklearn_clone__(self) -> Self:
        """Clones share the prior. It is code, and may hold a solver that is large or cannot be copied."""
        bare = copy.copy(self)
        bare.prior = None
        twin: Self = super(TakesPrior, bare).__sklearn_clone__()
        twin.prior = self.prior
        return twin

    def _with_schema(self, batch: LabelledBatch, schema: Schema | None = None) -> Self:
        model = super()._with_schema(batch, schema)
        model._prior_ = None  # of an earlier fit
        return model

    def _checked_prior(self, batch: LabelledBatch) -> Prior | None:
        """For the series that it is being fitted on, once it has their schema."""
        return None if self.prior is None else Prior.of(self.prior, batch, self.schema_)


def holds_prior(model: Any) -> bool:
    """Whether a forecaster, or a member of an ensemble, is set up with one."""
    if isinstance(model, TakesPrior):
        return model.prior is not None
    members = getattr(model, "forecasters", None)
    return isinstance(members, list | tuple) and any(map(holds_prior, members))
