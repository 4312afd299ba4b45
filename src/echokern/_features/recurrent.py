"""A reservoir, and the recurrent kernel that it tends to as it grows. Each makes the other."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .._data.batch import LabelledBatch
from .._data.labelled import by_name
from .._data.series import read_sequences, read_series
from .._devices import get_device
from .._devices.activations import ActivationLike, lookup
from .._devices.base import Array, to_host
from .._devices.specs import HadamardWeights, KernelSpec, Recursion, ReservoirSpec, Weights
from .._maths.batch import SeriesBatch
from .._maths.feature_map import FeatureMap
from .._maths.gram import Sequences, all_states, final_states
from .._maths.kernel import KernelMap, memory_of
from .._maths.landmarks import landmarks_within, select
from .._maths.reservoir import ReservoirMap, mixer
from .._maths.weights import draw_dense, draw_hadamard, draw_sparse
from .._support import settings
from .dynamics import Dynamics, read_dynamics, shared_settings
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


class RecurrentKernel(SeriesTransformer):
    """The limit of a `Reservoir` with infinitely many units.

    The product of two states then follows a recursion with no randomness in it. Without a leak,

        K[t + 1, s + 1] = k(spectral_radius^2 K[t, s] + input_scale^2 u_t . v_s + bias_scale^2)

    where k is the activation's kernel. `gram`, `windowed_gram` and calling the kernel need no fit.
    In a `Forecaster`, n training rows cost O(n^3) time and 8 n^2 bytes, and a forecast step O(n).
    As a transformer it gives a feature for each landmark, whose products approximate `gram`.

    Parameters
    ----------
    activation : str or callable, default="erf"
        As for `Reservoir`. The kernel of "tanh" is within 1.1e-8 at each step, and costs about 25 times that of "erf".
        That of your own function is within 0.1% of the states' squared norms, or it is refused.
    spectral_radius : float, default=0.9
        As for `Reservoir`.
    input_scale : float or "auto", default="auto"
        As for `Reservoir`.
    bias_scale : float, default=0.4
        As for `Reservoir`.
    leak_rate : float, default=1.0
        As for `Reservoir`.
    landmarks : int, "auto" or "all", default="auto"
        How many training steps the readout is built on. With fewer than there are, it is the Nystrom approximation, and
        still learns from every row. "auto" takes all if they fit in `memory`, and "all" insists.
    memory : float, default=2e9
        The bytes that "auto" may spend on square matrices.
    device : str, default="cpu"
        Where it computes: "cpu", or "cuda" or "cuda:N" for a GPU.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns.
    n_landmarks_ : int
        How many landmarks were taken.

    Examples
    --------
    >>> RecurrentKernel("fourier").gram([0.0, 1.0]).round(2)
    array([[1.  , 0.48],
           [0.48, 1.  ]])
    """

    _map_type = KernelMap
    _spec_type = KernelSpec

    def __init__(
        self,
        activation: ActivationLike = "erf",
        *,
        spectral_radius: float = 0.9,
        input_scale: float | str = "auto",
        bias_scale: float = 0.4,
        leak_rate: float = 1.0,
        landmarks: int | str = "auto",
        memory: float = 2e9,
        device: str = "cpu",
    ) -> None:
        self.activation = activation
        self.spectral_radius = spectral_radius
        self.input_scale = input_scale
        self.bias_scale = bias_scale
        self.leak_rate = leak_rate
        self.landmarks = landmarks
        self.memory = memory
        self.device = device

    def _recursion(self, n_inputs: int, device: str) -> Recursion:
        dynamics = read_dynamics(self, n_inputs, device)
        return Recursion(*dynamics, dynamics.stable, memory_of(dynamics.leak))

    def _specify(self, inputs: SeriesBatch, device: str, usable: NDArray[Any]) -> KernelSpec:
        recursion = self._recursion(inputs.width, device)
        n_rows = int(usable.sum())
        if not isinstance(self.landmarks, str):
            count = settings.whole("landmarks", self.landmarks)
        elif settings.choice("landmarks", self.landmarks, ("auto", "all")) == "all":
            count = n_rows
        else:
            count = landmarks_within(settings.number("memory", self.memory, positive=True), n_rows)
        count = min(count, n_rows)
        self.n_landmarks_ = count
        get_device(device).require(
            (8 if count == n_rows else 32) * count**2,
            f"A kernel on {count:,} training steps",
            'Use fewer landmarks, or landmarks="auto" with less memory: the model still learns from every row.',
        )
        return select(recursion, to_host(inputs.values).copy(), inputs.lengths, usable, count)

    def _matrix(
        self,
        compute: Callable[..., Array],
        shape: tuple[int, int],
        left: LabelledBatch,
        right: LabelledBatch,
        initial: float,
    ) -> Any:
        device = get_device(self.device)
        dtype = np.promote_types(left.dtype, right.dtype)
        recursion = self._recursion(left.width, self.device)
        initial = settings.number("initial", initial)
        device.require(
            shape[0] * shape[1] * dtype.itemsize,
            f"A {shape[0]:,} by {shape[1]:,} Gram matrix",
            "Use fewer rows, or landmarks, as transform and Forecaster do.",
        )
        sides = (Sequences(device.array(side.values, dtype), side.lengths) for side in (left, right))
        return left.returned(compute(recursion, device, *sides, initial))

    def gram(self, X: ArrayLike, Y: ArrayLike | None = None, *, initial: float = 0.0) -> Any:
        """Return the limit of `transform(X) @ transform(Y).T` for a reservoir, in O(T S d) time.

        Parameters
        ----------
        X : array-like of shape (T,) or (T, d), or several series
            Several series give their rows one after another, each from rest.
        Y : array-like of shape (S,) or (S, d), or several series, optional
            The default is `X`.
        initial : float, default=0.0
            The squared norm of a random state that all series start from, in place of rest.

        Returns
        -------
        array of shape (T, S)
            The product of the states after each row of `X` and each row of `Y`.
        """
        left = read_series(X, "X")
        names = list(X.columns) if isinstance(X, pd.DataFrame) else None
        right = left if Y is None else read_series(by_name(Y, names, "Y"), "Y", left.width)
        return self._matrix(all_states, (left.n_rows, right.n_rows), left, right, initial)

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None, *, initial: float = 0.0) -> Any:
        """Return the products between the final states of two sets of sequences.

        A pair costs the shorter length, or with a leak the product of the lengths.

        Parameters
        ----------
        A : array-like of shape (n, T) or (n, T, d), or list of n sequences
            Those in a list may have any lengths.
        B : array-like of shape (m, T) or (m, T, d), or list of m sequences, optional
            The default is `A`.
        initial : float, default=0.0
            The squared norm of a random state that all series start from, in place of rest.

        Returns
        -------
        array of shape (n, m)
            It serves scikit-learn's `SVC(kernel="precomputed")`.
        """
        left = read_sequences(A, "A")
        right = left if B is None else read_sequences(B, "B", left.width)
        return self._matrix(final_states, (len(left.lengths), len(right.lengths)), left, right, initial)

    def windowed_gram(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, tau: int = 50, stride: int = 1, initial: float = 0.0
    ) -> Any:
        """Return the kernel between windows of `tau` rows: the paper's Algorithm 1.

        Window i is `X[i * stride : i * stride + tau]`. For a stable kernel, `gram` has the same
        values, for every row and about `tau` times sooner.

        Parameters
        ----------
        X : array-like of shape (T,) or (T, d), or several series
            No window crosses from one series to the next.
        Y : array-like of shape (S,) or (S, d), or several series, optional
            The default is `X`.
        tau : int, default=50
            The rows in a window.
        stride : int, default=1
            The rows from the start of one window to the start of the next.
        initial : float, default=0.0
            The value that the recursion starts from in each window.

        Returns
        -------
        array of shape (windows of X, windows of Y)
            The product of the states at the ends of each pair of windows.
        """
        tau = settings.whole("tau", tau)
        stride = settings.whole("stride", stride)

        def windows(data: ArrayLike, name: str) -> Array:
            series = read_series(data, name)
            ends = np.flatnonzero((series.positions >= tau - 1) & ((series.positions + 1 - tau) % stride == 0))
            if not len(ends):
                raise ValueError(f"{name} has {series.lengths.max()} rows, too few for a window of tau={tau}.")
            return series.values[ends[:, None] + np.arange(1 - tau, 1)]

        return self(windows(X, "X"), None if Y is None else windows(Y, "Y"), initial=initial)

    def to_reservoir(self, n_units: int = 1024, **others: Any) -> Reservoir:
        """Return a reservoir that converges to this kernel as it grows.

        Parameters
        ----------
        n_units : int, default=1024
            Its size.
        **others : dict
            Further settings of the `Reservoir`, such as `weights`.

        Returns
        -------
        Reservoir
            Unfitted, with this kernel's activation, scales, leak and device.
        """
        return Reservoir(n_units, **shared_settings(self) | others)
