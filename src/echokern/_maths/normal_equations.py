"""Rows reduced to a square matrix, and its solution by Cholesky's method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._devices.base import Array, Device, to_host

EPS = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Summary:
    """Rows reduced to a square: their Gram matrix and its right-hand side, or their QR factor and its."""

    is_factor: bool
    matrix: Array
    right: Array

    @classmethod
    def of_nothing(cls, width: int, n_targets: int) -> Summary:
        return cls(is_factor=False, matrix=np.zeros((width, width)), right=np.zeros((width, n_targets)))

    def of_targets(self, columns: list[int]) -> Summary:
        return Summary(self.is_factor, self.matrix, self.right[:, columns])

    def faded(self, weight: float) -> Summary:
        """With every row's squared error multiplied by `weight`."""
        factor = weight**0.5 if self.is_factor else weight
        return self if weight == 1 else Summary(self.is_factor, self.matrix * factor, self.right * factor)

    def of_all_rows(self) -> Summary:
        """Itself. A `Backlog`, which can stand in for it, has rows still to add."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Summary, (self.is_factor, to_host(self.matrix), to_host(self.right))


def cholesky_is_accurate(alpha: float, trace: float) -> bool:
    """Whether `alpha` stands well clear of the rounding in a Gram matrix with this trace."""
    return alpha >= 100 * EPS * trace


def trace_of(device: Device, rows: Array) -> float:
    return float(device.xp.einsum("ij,ij->", rows, rows))


def factorised(device: Device, gram: Array, alpha: float, first_penalised: int) -> Array:
    """The Cholesky factor of `gram`, which is overwritten, with `alpha` added along its diagonal."""
    diagonal = device.array(np.arange(first_penalised, len(gram)))
    gram[diagonal, diagonal] += alpha
    upper = device.cholesky(gram)
    if upper is None:
        raise np.linalg.LinAlgError("The Gram matrix is not positive definite.")
    return upper


def solve_factorised(device: Device, upper: Array, right: Array) -> Array:
    return device.solve_upper(upper, device.solve_upper(upper, right, transpose=True))


def solve_gram(device: Device, gram: Array, right: Array, alpha: float, first_penalised: int) -> Array:
    return solve_factorised(device, factorised(device, gram, alpha, first_penalised), right)
