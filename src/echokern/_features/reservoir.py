"""The reservoir estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._devices import get_device
from .._devices.activations import ActivationLike, lookup
from .._devices.base import Array
from .._devices.specs import HadamardWeights, ReservoirSpec, Weights
from .._maths.batch import SeriesBatch
from .._maths.feature_map import FeatureMap
from .._maths.reservoir import ReservoirMap, mixer
from .._maths.weights import draw_dense, draw_hadamard, draw_sparse
from .._support import settings
from .dynamics import Dynamics, read_dynamics, shared_settings
from .kernel import RecurrentKernel
from .matrices import growth_rate, own_weights, read_array, read_recurrent
from .transformer import SeriesTransformer


class Reservoir(SeriesTransformer):
    """A fixed random recurrent network.

    From `x = 0`, each input row `u` gives the state

        x' = (1 - a) x + a f(W x + W_in u + b) / sqrt(N)

    With the `1 / sqrt(N)`, one set of settings means the same at every size. States have the
    precision of the input: float32 in, float32 out.

    Parameters
    ----------
    n_units : int, default=1024
        N, any size.
    weights : {"hadamard", "sparse", "dense"} or matrix of shape (N, N), default="hadamard"
        The kind of W. "hadamard" costs O(N log N) a step and O(N) memory, "sparse" O(N connections) for both, and
        "dense" O(N^2). Or your own square matrix, an array or a SciPy sparse one, in the usual convention
        `s' = (1 - a) s + a f(W s + W_in u + b)`. It is used as it is, in place of `n_units` and `spectral_radius`, and
        the states are `s / sqrt(N)`.
    input_weights : array-like of shape (N, d), optional
        Your own W_in. It needs your own or dense or sparse weights.
    bias : array-like of shape (N,), optional
        Your own b.
    activation : str or callable, default="erf"
        The function f: "erf", "tanh", "relu", "sign", "heaviside", "fourier" or "linear". "fourier" is a cosine and a
        sine of each of N/2 sums, divided by sqrt(N/2). Your own function of NumPy arrays works too, in a slower loop.
    spectral_radius : float, default=0.9
        The standard deviation of W's entries, which is the spectral radius of `W / sqrt(N)` as N grows. Sparse weights
        are scaled to that radius exactly.
    input_scale : float or "auto", default="auto"
        The standard deviation of W_in's entries. "auto" is 0.8 / sqrt(columns).
    bias_scale : float, default=0.4
        The standard deviation of b's entries.
    leak_rate : float, default=1.0
        The rate a, above 0 and at most 1.
    connections : int, default=10
        Links into each unit, for sparse weights.
    redraw : bool, default=False
        Draw new weights and bias for each step, as the paper's theorems assume. Step t of every series and every call
        gets the same draw. Such a reservoir cannot forecast.
    random_state : int or None, default=0
        The seed of the weights.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns, d.

    Examples
    --------
    >>> reservoir = Reservoir(n_units=50)
    >>> reservoir.fit_transform(np.sin(np.arange(200))).shape
    (200, 50)
    """

    _map_type = ReservoirMap
    _spec_type = ReservoirSpec
    spec_: ReservoirSpec

    def __init__(
        self,
        n_units: int = 1024,
        *,
        weights: Any = "hadamard",
        input_weights: Any = None,
        bias: Any = None,
        activation: ActivationLike = "erf",
        spectral_radius: float = 0.9,
        input_scale: float | str = "auto",
        bias_scale: float = 0.4,
        leak_rate: float = 1.0,
        connections: int = 10,
        redraw: bool = False,
        random_state: int | None = 0,
        device: str = "cpu",
    ) -> None:
        self.n_units = n_units
        self.weights = weights
        self.input_weights = input_weights
        self.bias = bias
        self.activation = activation
        self.spectral_radius = spectral_radius
        self.input_scale = input_scale
        self.bias_scale = bias_scale
        self.leak_rate = leak_rate
        self.connections = connections
        self.redraw = redraw
        self.random_state = random_state
        self.device = device

    def _specify(self, inputs: SeriesBatch, device: str, usable: NDArray[Any]) -> ReservoirSpec:
        rng = settings.generator(self.random_state, "weights")
        if self.redraw and self._has_own_weights:
            raise ValueError("redraw=True draws all weights anew, so it cannot go with your own.")
        draw = self._draw if isinstance(self.weights, str) else self._draw_around_own_matrix
        spec = draw(rng, inputs.width, device)
        self.redraw_seed_ = int(rng.integers(2**63)) if self.redraw else None
        return spec

    @property
    def _has_own_weights(self) -> bool:
        return not isinstance(self.weights, str) or self.input_weights is not None or self.bias is not None

    def _draw_around_own_matrix(self, rng: np.random.Generator, n_inputs: int, device: str) -> ReservoirSpec:
        matrix = read_recurrent(self.weights)
        dynamics = read_dynamics(self, n_inputs, device)
        if len(lookup(dynamics.activation).parts) > 1:
            raise ValueError(f"The {dynamics.activation!r} activation cannot go with your own weights.")
        n_units = matrix.shape[0]
        bias = dynamics.bias_scale * rng.standard_normal(n_units)
        weights = own_weights(matrix, dynamics.input_scale * rng.standard_normal((n_units, n_inputs)))
        return self._spec(weights, bias, dynamics._replace(radius=growth_rate(matrix)), n_units, n_inputs)

    def _spec(self, weights: Weights, bias: Any, dynamics: Dynamics, n_units: int, n_inputs: int) -> ReservoirSpec:
        """With the user's own bias and input weights in place of the drawn ones."""
        if self.bias is not None:
            bias = read_array(self.bias, "bias", bias.shape)
            dynamics = dynamics._replace(bias_scale=0.0)
        if self.input_weights is not None:
            if isinstance(weights, HadamardWeights):
                raise ValueError(
                    'input_weights needs weights="dense", "sparse" or your own: Hadamard ones have no W_in.'
                )
            matrix = read_array(self.input_weights, "input_weights", weights.input_matrix.shape)
            weights = replace(weights, input_matrix=matrix)
        return ReservoirSpec(weights, bias, dynamics.activation, dynamics.leak, n_units, n_inputs, dynamics.stable)

    def _draw(self, rng: np.random.Generator, n_inputs: int, device: str) -> ReservoirSpec:
        n_units = settings.whole("n_units", self.n_units)
        connections = settings.whole("connections", self.connections)
        kind = settings.choice("weights", self.weights, ("hadamard", "dense", "sparse"))
        dynamics = read_dynamics(self, n_inputs, device)
        n_sums, spare = divmod(n_units, len(lookup(dynamics.activation).parts))
        if spare:
            raise ValueError(f"n_units must be even for the {dynamics.activation!r} activation, not {n_units}.")
        unit_bytes = {"hadamard": 64, "dense": 4 * n_units + 16 * n_inputs, "sparse": 32 * connections + 16 * n_inputs}
        get_device("cpu").require(
            n_sums * unit_bytes[kind], f"A {kind} reservoir of {n_units:,} units", "Use fewer, or Hadamard weights."
        )

        bias = dynamics.bias_scale * rng.standard_normal(n_sums)
        weights: Weights
        if kind == "hadamard":
            weights = draw_hadamard(rng, n_units, n_inputs, dynamics.radius, dynamics.input_scale)
        elif kind == "dense":
            weights = draw_dense(rng, (n_sums, n_units), n_inputs, dynamics.radius, dynamics.input_scale)
        else:
            weights = draw_sparse(rng, (n_sums, n_units), n_inputs, dynamics.radius, dynamics.input_scale, connections)
        return self._spec(weights, bias, dynamics, n_units, n_inputs)

    def _drive(self, features: FeatureMap, inputs: Array, lengths: NDArray[Any], states: Array, out: Array) -> Array:
        if self.redraw_seed_ is None:
            return super()._drive(features, inputs, lengths, states, out)
        rng = np.random.default_rng(self.redraw_seed_)
        starts = np.cumsum(lengths) - lengths
        for t in range(lengths.max()):
            step = ReservoirMap(self._draw(rng, inputs.shape[1], self.device), features.device, features.dtype)
            states = step.scan(states, inputs, starts + t, np.clip(lengths - t, 0, 1), out, 0)
        return states

    def to_kernel(self, **others: Any) -> RecurrentKernel:
        """Return the kernel that this reservoir converges to as it grows.

        Parameters
        ----------
        **others : dict
            Further settings of the `RecurrentKernel`, such as `landmarks`.

        Returns
        -------
        RecurrentKernel
            Unfitted, with this reservoir's activation, scales, leak and device.
        """
        if self._has_own_weights:
            raise ValueError("A kernel is the limit of random weights, so a reservoir with your own has none.")
        if self.redraw and self.leak_rate != 1:
            raise ValueError("With a leak, RecurrentKernel is the limit of fixed weights only; set redraw=False.")
        return RecurrentKernel(**shared_settings(self) | others)

    def matrices(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return the weights of the update equation, as dense arrays.

        With the "fourier" activation, each has N/2 rows.

        Returns
        -------
        W : ndarray of shape (N, N)
            The recurrent weights. They take O(N^2) memory.
        W_in : ndarray of shape (N, d)
            The input weights.
        b : ndarray of shape (N,)
            The bias.
        """
        self._require_fit()
        if self.redraw_seed_ is not None:
            raise ValueError("A reservoir with redraw=True has no fixed matrices.")
        spec = self.spec_
        mix = mixer(spec.weights, get_device("cpu"), np.dtype(float))
        basis = np.eye(spec.n_units + spec.n_inputs)
        both = mix(basis[:, : spec.n_units], basis[:, spec.n_units :])[:, : len(spec.bias)].T
        return both[:, : spec.n_units], both[:, spec.n_units :], spec.bias.copy()
