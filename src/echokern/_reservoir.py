"""The reservoir estimator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from . import _settings as settings
from ._devices import get_device
from ._devices.activations import ACTIVATIONS
from ._devices.specs import ReservoirSpec, Weights
from ._maths.reservoir import ReservoirMap, mixer
from ._maths.weights import always_forgets, draw_dense, draw_hadamard, draw_sparse
from ._transformer import SeriesTransformer


def input_scale_for(value: Any, n_inputs: int) -> float:
    """ "auto" keeps the drive of standardised inputs the same, however many columns they have."""
    return (
        0.8 / n_inputs**0.5
        if isinstance(value, str) and value == "auto"
        else settings.number("input_scale", value)
    )


class Reservoir(SeriesTransformer):
    """A fixed random recurrent network.

    From `x = 0`, each input row `u` gives the state

        x' = (1 - a) x + a f(W x + W_in u + b) / sqrt(N)

    With the `1 / sqrt(N)`, one set of settings means the same at every size. States have the
    precision of the input: float32 in, float32 out.

    Parameters
    ----------
    n_units : N, any size.
    weights : "hadamard" costs O(N log N) a step and O(N) memory, "sparse" O(N connections) for
        both, and "dense" O(N^2).
    activation : f, one of "erf", "tanh", "relu", "sign", "heaviside", "fourier" and "linear".
        "fourier" is a cosine and a sine of each of N/2 sums, divided by sqrt(N/2).
    spectral_radius : the standard deviation of W's entries, which is the spectral radius of
        `W / sqrt(N)` as N grows. Sparse weights are scaled to that radius exactly.
    input_scale : the standard deviation of W_in's entries. "auto" is 0.8 / sqrt(columns).
    bias_scale : the standard deviation of b's entries.
    leak_rate : a, above 0 and at most 1.
    connections : links into each unit, for sparse weights.
    random_state : the seed of the weights.
    device : "cpu", or "cuda" or "cuda:N" for a GPU.

    Examples
    --------
    >>> reservoir = Reservoir(n_units=50)
    >>> reservoir.fit_transform(np.sin(np.arange(200))).shape
    (200, 50)
    """

    _map_type = ReservoirMap
    spec_: ReservoirSpec

    def __init__(
        self,
        n_units: int = 1024,
        *,
        weights: str = "hadamard",
        activation: str = "erf",
        spectral_radius: float = 0.9,
        input_scale: float | str = "auto",
        bias_scale: float = 0.4,
        leak_rate: float = 1.0,
        connections: int = 10,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.n_units = n_units
        self.weights = weights
        self.activation = activation
        self.spectral_radius = spectral_radius
        self.input_scale = input_scale
        self.bias_scale = bias_scale
        self.leak_rate = leak_rate
        self.connections = connections
        self.random_state = random_state
        self.device = device

    def _specify(self, n_inputs: int) -> ReservoirSpec:
        n_units = settings.whole("n_units", self.n_units)
        kind = settings.choice("weights", self.weights, ("hadamard", "dense", "sparse"))
        activation = settings.choice("activation", self.activation, ACTIVATIONS)
        radius = settings.number("spectral_radius", self.spectral_radius)
        input_scale = input_scale_for(self.input_scale, n_inputs)
        bias_scale = settings.number("bias_scale", self.bias_scale)
        leak = settings.number("leak_rate", self.leak_rate, positive=True, most=1)
        connections = settings.whole("connections", self.connections)
        n_sums, spare = divmod(n_units, len(ACTIVATIONS[activation].parts))
        if spare:
            raise ValueError(f"n_units must be even for the {activation!r} activation, not {n_units}.")

        rng = settings.generator(self.random_state, "weights")
        bias = bias_scale * rng.standard_normal(n_sums)
        weights: Weights
        if kind == "hadamard":
            weights = draw_hadamard(rng, n_units, n_inputs, radius, input_scale)
        elif kind == "dense":
            weights = draw_dense(rng, (n_sums, n_units), n_inputs, radius, input_scale)
        else:
            weights = draw_sparse(rng, (n_sums, n_units), n_inputs, radius, input_scale, connections)
        stable = always_forgets(activation, radius, bias_scale)
        return ReservoirSpec(weights, bias, activation, leak, n_units, n_inputs, stable)

    def matrices(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """W, W_in and b of the update equation, as dense arrays. W takes O(N^2) memory."""
        check_is_fitted(self)
        spec = self.spec_
        mix, basis = (
            mixer(spec.weights, get_device("cpu"), np.dtype(float)),
            np.eye(spec.n_units + spec.n_inputs),
        )
        both = mix(basis[:, : spec.n_units], basis[:, spec.n_units :])[:, : len(spec.bias)].T
        return both[:, : spec.n_units], both[:, spec.n_units :], spec.bias.copy()
