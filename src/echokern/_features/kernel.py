"""The recurrent kernel estimator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .._data.batch import LabelledBatch
from .._data.labelled import by_name
from .._data.series import read_sequences, read_series
from .._devices import get_device
from .._devices.activations import ActivationLike
from .._devices.base import Array, to_host
from .._devices.specs import KernelSpec, Recursion
from .._maths.batch import SeriesBatch
from .._maths.gram import Sequences, all_states, final_states
from .._maths.kernel import KernelMap, memory_of
from .._maths.landmarks import landmarks_within, select
from .._support import settings
from .dynamics import read_dynamics, shared_settings
from .transformer import SeriesTransformer

if TYPE_CHECKING:
    from .reservoir import Reservoir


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

    def to_reservoir(self, n_units: int = 1024, **others: Any) -> "Reservoir":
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
        from .reservoir import Reservoir  # not at the top, since each of the two classes makes the other

        return Reservoir(n_units, **shared_settings(self) | others)
