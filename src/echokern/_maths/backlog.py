"""Add a few rows to a solved ridge problem in O(F^2), where solving it again would take O(F^3).

With A the penalised Gram matrix that was solved, w its solution, and R and Y the rows and targets
since, Woodbury's identity gives the solution on all rows as

    w + V inverse(I + R V) (Y - R w),  where V = inverse(A) R.T

A is only read. Once the backlog is long, it is added to the Gram matrix and A is factorised again.
"""

from dataclasses import dataclass, replace
from typing import Any

from .._devices.base import Array, Device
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
    misses: Array  # Y - R w

    @classmethod
    def empty(cls, device: Device, summary: Summary, alpha: float, upper: Array, solution: Array) -> "Backlog":
        rows, targets, products = (device.zeros((0, width), float) for width in (*solution.shape, 0))
        trace = float(summary.matrix.diagonal().sum())
        return cls(device, summary, alpha, trace, upper, solution, rows, targets, rows, products, targets)

    def added(self, rows: Array, targets: Array) -> "Backlog | None":
        """None if the backlog would be too long, or the normal equations no longer accurate."""
        device = self.device
        concat = self.device.xp.concat
        old = len(self.rows)
        trace = self.trace + trace_of(device, rows)
        count = old + len(rows)
        if count > longest_backlog(rows.shape[1]) or not cholesky_is_accurate(self.alpha, trace):
            return None
        gains = concat([self.gains, solve_factorised(device, self.upper, rows.T).T])
        products = device.zeros((count, count), float)
        products[:old, :old] = self.products
        products[old:] = device.product(rows, gains.T)
        return replace(
            self,
            trace=trace,
            rows=concat([self.rows, rows]),
            targets=concat([self.targets, targets]),
            gains=gains,
            products=products,
            misses=concat([self.misses, targets - device.product(rows, self.solution)]),
        )

    def weights(self) -> Array:
        if not len(self.rows):
            return self.solution * 1.0
        shares = solve_gram(self.device, self.products * 1.0, self.misses, 1.0, 0)
        return self.solution + self.device.product(self.gains.T, shares)

    def settled(self) -> Summary:
        """The summary of all rows."""
        if not len(self.rows):
            return self.summary
        gram = self.summary.matrix * 1.0
        self.device.add_gram(gram, self.rows)
        return Summary(False, gram, self.summary.right + self.device.product(self.rows.T, self.targets))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.settled().__reduce__()
