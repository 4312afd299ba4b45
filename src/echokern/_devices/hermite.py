"""The kernel of any activation: the paper's Eq. 31 by Mehler's expansion.

With `h_n(r)` the coefficients of `f(r z)` in orthonormal Hermite polynomials, the double integral
is `sum(h_n(left) h_n(right) cosine**n)`. Each term is a kernel, so the sum is positive
semi-definite wherever it is cut. The terms left out are bounded by the power that they hold.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_TERMS = 256  # of the series
_NODES = 2048  # of the quadrature that gives their coefficients
_MOST_LEFT_OUT = 1e-3  # the share of the activation's power that later terms may hold


@cache
def _quadrature() -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Nodes, the roots of their Gaussian weights, and the polynomials times those roots."""
    z = (np.arange(_NODES) + 0.5 - _NODES / 2) * (32 / _NODES)
    root = np.sqrt(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * (z[1] - z[0]))
    basis = [root, z * root]
    for n in range(1, _TERMS - 1):
        basis.append((z * basis[n] - np.sqrt(n) * basis[n - 1]) / np.sqrt(n + 1))
    return z, root, np.array(basis)


class HermiteSeries:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._kept: tuple[NDArray[Any], NDArray[Any]] = np.empty(0), np.empty(0)

    def _expand(self, norms: NDArray[Any]) -> NDArray[Any]:
        z, root, basis = _quadrature()
        values = self._function(np.outer(norms, z)) * root
        coefficients = basis @ values.T
        power = (values**2).sum(1)
        if not (power - (coefficients**2).sum(0) <= _MOST_LEFT_OUT * power).all():
            raise ValueError(
                f"This activation is too sharp, or not finite, for pre-activations of size {norms.max():.3g}: "
                f"its kernel would be off by over {_MOST_LEFT_OUT:.1%}. "
                "Lower input_scale, or use a built-in activation."
            )
        return coefficients

    def _coefficients(self, norms: NDArray[Any]) -> NDArray[Any]:
        # A sweep brings the same long row of norms at every step.
        kept_norms, kept = self._kept
        if norms.size and np.array_equal(norms, kept_norms):
            return kept
        parts = [self._expand(part) for part in np.array_split(norms.ravel(), 1 + norms.size // 1024)]
        coefficients = np.concatenate(parts, axis=1).reshape(_TERMS, *norms.shape)
        if norms.size >= kept_norms.size:
            self._kept = norms.copy(), coefficients
        return coefficients

    def __call__(self, xp: Any, dot: Any, left: Any, right: Any) -> Any:
        cosine = dot / np.where(left * right > 0, left * right, 1)
        lefts = self._coefficients(left)
        rights = self._coefficients(right)
        sizes = [abs(side).reshape(_TERMS, -1).max(1, initial=0) for side in (lefts, rights)]
        needed = np.flatnonzero(sizes[0] * sizes[1] > 1e-18 * (sizes[0] * sizes[1]).max())
        total = np.zeros(cosine.shape)
        for n in range(needed.max(initial=0), -1, -1):
            total *= cosine
            total += lefts[n] * rights[n]
        return total.astype(dot.dtype, copy=False)
