"""What a fitted feature map consists of: plain arrays and numbers, the same for every device."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .activations import ActivationLike


@dataclass(frozen=True, eq=False)
class HadamardWeights:
    """`W x + W_in u = sqrt(p) H D3 H D2 H D1 v`, with H orthonormal and the result cut to size.

    `v` has length p. It holds `radius * x` at its start, plus `input_gains * u` at its end.
    """

    signs: NDArray[Any]  # (3, p), the diagonals of D1, D2 and D3
    radius: float
    input_gains: NDArray[Any]  # (d,)


@dataclass(frozen=True, eq=False)
class DenseWeights:
    """`W = radius * matrix`. Our own draws are kept in float32, which halves the memory traffic."""

    matrix: NDArray[Any]  # (M, N)
    radius: float
    input_matrix: NDArray[Any]  # (M, d)


@dataclass(frozen=True, eq=False)
class SparseWeights:
    """`W[i, sources[i, k]] = values[i, k]`."""

    sources: NDArray[Any]  # (M, connections)
    values: NDArray[Any]  # (M, connections)
    input_matrix: NDArray[Any]  # (M, d)


Weights = HadamardWeights | DenseWeights | SparseWeights


@dataclass(frozen=True, eq=False)
class ReservoirSpec:
    """`x' = (1 - leak) x + leak f(W x + W_in u + bias) / sqrt(M)`, with M pre-activations."""

    weights: Weights
    bias: NDArray[Any]  # (M,)
    activation: ActivationLike
    leak: float
    n_units: int
    n_inputs: int
    stable: bool  # whether it forgets its state under every input

    @property
    def gain(self) -> float:
        return self.leak / len(self.bias) ** 0.5


@dataclass(frozen=True, eq=False)
class DelaySpec:
    """Feature i is the product of `window[factors[i]]`.

    The window is the last `span` input rows, newest first, followed by a constant 1.
    """

    factors: NDArray[Any]  # (n_features, degree)
    span: int
    n_inputs: int


@dataclass(frozen=True, eq=False)
class OscillatorSpec:
    """N filters: `v = u @ input_weights`, each mode's `z' = pole z + v`, and the output `direct v + gains . z'`."""

    poles: NDArray[Any]  # (modes, 2, N): real parts and imaginary
    gains: NDArray[Any]  # (modes, 2, N): on those of z
    direct: NDArray[Any]  # (N,)
    input_weights: NDArray[Any]  # (d, N)

    @property
    def n_inputs(self) -> int:
        return len(self.input_weights)


@dataclass(frozen=True)
class Recursion:
    """A recurrent kernel's settings."""

    activation: ActivationLike
    radius: float
    input_scale: float
    bias_scale: float
    leak: float
    stable: bool
    window: int  # how many of its own past steps a series' norm depends on; 0 without a leak


@dataclass(frozen=True, eq=False)
class KernelSpec:
    """A recurrent kernel, and the series whose steps are its units."""

    recursion: Recursion
    units: NDArray[Any]  # (n, d), the series end to end
    lengths: NDArray[Any]
    landmarks: NDArray[Any]  # the units that a readout sees, in order; none means all
    exact: bool = False  # whether the landmarks are all the rows that the readout is fitted on

    @property
    def linked(self) -> NDArray[Any]:
        """Whether each unit continues the one before it."""
        linked = np.ones(len(self.units), bool)
        linked[np.cumsum(self.lengths) - self.lengths] = False
        return linked


class MeasuredKernel(NamedTuple):
    """A kernel's units on a device, with the norms of their pre-activations and of their states."""

    spec: KernelSpec
    units: Any
    norms: Any
    sizes: Any


@dataclass(frozen=True, eq=False)
class CompositeSpec:
    parts: list[Any]  # of any but kernels
    layered: bool  # whether each part reads the one before it, and not the input


Part = ReservoirSpec | DelaySpec | OscillatorSpec | CompositeSpec


def unit_gains(spec: Part) -> NDArray[Any]:
    """For each feature, the factor that undoes a reservoir's `1 / sqrt(N)`. The next layer reads it times that."""
    if isinstance(spec, CompositeSpec):
        return np.concatenate([unit_gains(part) for part in spec.parts])
    if isinstance(spec, DelaySpec):
        return np.ones(len(spec.factors))
    if isinstance(spec, OscillatorSpec):
        return np.full(len(spec.direct), len(spec.direct) ** 0.5)
    return np.full(spec.n_units, len(spec.bias) ** 0.5)


class PatchSpec(NamedTuple):
    """One map on each patch of a field. The state is the patches' states, one after another."""

    inner: Part
    state_size: int  # of one patch
    windows: NDArray[Any]  # (patches, w): the input columns that each reads


Spec = Part | KernelSpec
Fusable = Part | MeasuredKernel | PatchSpec
