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
    summary: Summary  # of the rows before the backlog
    alpha: float
    trace: float  # of the Gram matrix of all rows
    upper: Array  # A's Cholesky factor
    solution: Array  # w
    rows: Array
    targets: Array
    gains: Array  # V.T
    products: Array  # R V, in its lower triangle
    residuals: Array  # Y - R w

    @classmethod
    def empty(cls, device: Device, summary: Summary, alpha: float, upper: Array, solution: Array) -> "Backlog":
        width, n_targets = solution.shape
        return cls(
            device,
            summary,
            alpha,
            trace=float(summary.matrix.diagonal().sum()),
            upper=upper,
            solution=solution,
            rows=device.zeros((0, width), float),
            targets=device.zeros((0, n_targets), float),
            gains=device.zeros((0, width), float),
            products=device.zeros((0, 0), float),
            residuals=device.zeros((0, n_targets), float),
        )

    def added(self, rows: Array, targets: Array) -> "Backlog | None":
        """None if the backlog would be too long, or the normal equations no longer accurate."""
        device = self.device
        concat = self.device.xp.concat
        n_old = len(self.rows)
        trace = self.trace + trace_of(device, rows)
        n_rows = n_old + len(rows)
        if n_rows > longest_backlog(rows.shape[1]) or not cholesky_is_accurate(self.alpha, trace):
            return None
        gains = concat([self.gains, solve_factorised(device, self.upper, rows.T).T])
        products = device.zeros((n_rows, n_rows), float)
        products[:n_old, :n_old] = self.products
        products[n_old:] = device.product(rows, gains.T)
        return replace(
            self,
            trace=trace,
            rows=concat([self.rows, rows]),
            targets=concat([self.targets, targets]),
            gains=gains,
            products=products,
            residuals=concat([self.residuals, targets - device.product(rows, self.solution)]),
        )

    def weights(self) -> Array:
        if not len(self.rows):
            return copy_of(self.solution)
        duals = solve_gram(self.device, copy_of(self.products), self.residuals, alpha=1.0, first_penalised=0)
        return self.solution + self.device.product(self.gains.T, duals)

    def settled(self) -> Summary:
        """The summary of all rows."""
        if not len(self.rows):
            return self.summary
        gram = copy_of(self.summary.matrix)
        self.device.add_gram(gram, self.rows)
        cross = self.summary.right + self.device.product(self.rows.T, self.targets)
        return Summary(is_factor=False, matrix=gram, right=cross)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.settled().__reduce__()
