"""Add a few rows to a solved ridge problem in O(F^2), where solving it again would take O(F^3).

With A the penalised Gram matrix that was solved, w its solution, and R and Y the rows and targets
since, Woodbury's identity gives the solution on all rows as

    w + V inverse(I + R V) (Y - R w),  where V = inverse(A) R.T

A is only read. Once the backlog is long, it is added to the Gram matrix and A is factorised again.
"""

from dataclasses import dataclass, replace
from typing import Any

from .._devices.base import Array, Device, copy_of
from .normal_equations import Summary, cholesky_is_accurate, solve_factorised, solve_gram, trace_of


def longest_backlog(width: int) -> int:
    """Past this, carrying the rows costs more than the factorisations that it spares."""
    return width // 16 if width >= 200 else 0


@dataclass(frozen=True, eq=False)
class Backlog:
    device: Device
    summary_before: Summary  # of the rows before the backlog
    alpha: float
    trace: float  # of the Gram matrix of all rows
    cholesky_factor: Array  # of A
    weights_before: Array  # w
    rows: Array
    targets: Array
    gains: Array  # V.T
    rows_times_gains: Array  # R V, in its lower triangle
    residuals: Array  # Y - R w

    @classmethod
    def empty(cls, device: Device, summary: Summary, alpha: float, upper: Array, solution: Array) -> Backlog:
        width, n_targets = solution.shape
        return cls(
            device,
            summary,
            alpha,
            trace=float(summary.matrix.diagonal().sum()),
            cholesky_factor=upper,
            weights_before=solution,
            rows=device.zeros((0, width), float),
            targets=device.zeros((0, n_targets), float),
            gains=device.zeros((0, width), float),
            rows_times_gains=device.zeros((0, 0), float),
            residuals=device.zeros((0, n_targets), float),
        )

    def try_adding(self, rows: Array, targets: Array) -> Backlog | None:
        """None if the backlog would be too long, or the normal equations no longer accurate."""
        device = self.device
        concat = self.device.xp.concat
        n_old = len(self.rows)
        trace = self.trace + trace_of(device, rows)
        n_rows = n_old + len(rows)
        if n_rows > longest_backlog(rows.shape[1]) or not cholesky_is_accurate(self.alpha, trace):
            return None
        gains = concat([self.gains, solve_factorised(device, self.cholesky_factor, rows.T).T])
        products = device.zeros((n_rows, n_rows), float)
        products[:n_old, :n_old] = self.rows_times_gains
        products[n_old:] = device.product(rows, gains.T)
        return replace(
            self,
            trace=trace,
            rows=concat([self.rows, rows]),
            targets=concat([self.targets, targets]),
            gains=gains,
            rows_times_gains=products,
            residuals=concat([self.residuals, targets - device.product(rows, self.weights_before)]),
        )

    def weights(self) -> Array:
        if not len(self.rows):
            return copy_of(self.weights_before)
        duals = solve_gram(self.device, copy_of(self.rows_times_gains), self.residuals, alpha=1.0, first_penalised=0)
        return self.weights_before + self.device.product(self.gains.T, duals)

    def of_all_rows(self) -> Summary:
        """The summary of all rows."""
        if not len(self.rows):
            return self.summary_before
        gram = copy_of(self.summary_before.matrix)
        self.device.add_gram(gram, self.rows)
        cross = self.summary_before.right + self.device.product(self.rows.T, self.targets)
        return Summary(is_factor=False, matrix=gram, right=cross)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of_all_rows().__reduce__()
