"""What a forecaster keeps of its fit, so that it can go on learning."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from .._devices.base import Array
from .._maths.backlog import Backlog
from .._maths.batch import SeriesBatch
from .._maths.gaps import NEVER, has_gaps, steps_since_gaps
from .._maths.normal_equations import Summary


@dataclass(frozen=True, eq=False)
class FitSettings:
    """A forecaster's settings as they stood when it was fitted."""

    washout: int
    input_weight: float
    leads: int | None  # for the direct strategy
    stride: int
    noise: NDArray[Any]  # its standard deviation in each scaled column
    seed: int
    dtype: str
    iterative: bool = False


@dataclass(frozen=True, eq=False)
class NormalSums:
    """The rows so far, reduced to a square matrix. More rows are simply added."""

    summary: Summary | Backlog
    steps: int  # how far along its series the newest row is
    recovery: int  # steps left out after a gap
    steps_since_gap: int
    noise_state: dict[str, Any]  # of the training noise's generator
    noisy_state: Array  # the origin's state as the training noise left it, or None
    prior_errors: NDArray[Any] | None = None  # with a prior: the steps learned from, and then the sums of its errors

    def passing(self, rows: SeriesBatch, washout: int) -> NormalSums:
        """After rows that were read and not learned from."""
        if has_gaps(rows.values) or has_gaps(rows.known):
            _, steps_since_gap = steps_since_gaps(rows, self.steps_since_gap + 1)
        else:
            steps_since_gap = min(self.steps_since_gap + rows.n_rows, NEVER)
        steps = self.steps + rows.n_rows
        return replace(self, steps=steps, steps_since_gap=steps_since_gap, noisy_state=None)


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows themselves, for the models that must start again: kernels, dual and direct fits, regressors."""

    rows: SeriesBatch
    recent: SeriesBatch | None = None  # if rows were read since and not learned from, enough of them for a washout

    def passing(self, rows: SeriesBatch, washout: int) -> KeptRows:
        """After rows that were read and not learned from."""
        n_kept = washout + 1
        before = self.recent or last_series(self.rows)
        joined = before.tail(n_kept).joined(rows.on_host(), same_series=True)
        return replace(self, recent=joined.tail(n_kept))

    def with_rows(self, rows: SeriesBatch, follows: bool) -> SeriesBatch:
        """All rows to learn from. With `follows`, the new ones continue the newest that were read."""
        if follows and self.recent:
            return self.rows.joined(self.recent.joined(rows.on_host(), same_series=True), same_series=False)
        return self.rows.joined(rows.on_host(), same_series=follows)


def last_series(rows: SeriesBatch) -> SeriesBatch:
    return rows.tail(int(rows.lengths[-1]))
