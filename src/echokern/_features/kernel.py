"""The recurrent kernel estimator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.batch import LabelledBatch
from .._data.labelled import by_name
from .._data.series import read_sequences, read_series
from .._devices import get_device
from .._devices.activations import ActivationLike
from .._devices.base import Array, to_host
from .._devices.specs import KernelSpec, Recursion
from .._maths.gram import Sequences, all_states, final_states
from .._maths.kernel import KernelMap, memory_of
from .._maths.landmarks import landmarks_within, select
from .._support import settings
from .dynamics import DYNAMICS, read_dynamics
from .transformer import Inputs, SeriesTransformer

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
    activation, spectral_radius, input_scale, bias_scale, leak_rate
        As for `Reservoir`. The kernel of "tanh" is within 1.1e-8 at each step, and costs about 25 times that of "erf".
        That of your own function is within 0.1% of the states' squared norms, or it is refused.
    landmarks
        How many training steps the readout is built on. With fewer than there are, it is the Nystrom approximation, and
        still learns from every row. "auto" takes all if they fit in `memory`, and "all" insists.
    memory
        The bytes that "auto" may spend on square matrices.
    device
        "cpu", or "cuda" or "cuda:N" for a GPU.

    Examples
    --------
    >>> RecurrentKernel("fourier").gram([0.0, 1.0]).round(2)
    array([[1.  , 0.48],
           [0.48, 1.  ]])
    """

    _map_type, _spec_type = KernelMap, KernelSpec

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

    def _specify(self, inputs: Inputs) -> KernelSpec:
        rule, n_rows = self._recursion(inputs.width, inputs.device), int(inputs.usable.sum())
        if not isinstance(self.landmarks, str):
            count = settings.whole("landmarks", self.landmarks)
        elif settings.choice("landmarks", self.landmarks, ("auto", "all")) == "all":
            count = n_rows
        else:
            count = landmarks_within(settings.number("memory", self.memory, positive=True), n_rows)
        self.n_landmarks_ = count = min(count, n_rows)
        get_device(inputs.device).require(
            (8 if count == n_rows else 32) * count**2,
            f"A kernel on {count:,} training steps",
            'Use fewer landmarks, or landmarks="auto" with less memory: the model still learns from every row.',
        )
        return select(rule, to_host(inputs.values).copy(), inputs.lengths, inputs.usable, count)

    def _matrix(
        self,
        compute: Callable[..., Array],
        shape: tuple[int, int],
        left: LabelledBatch,
        right: LabelledBatch,
        initial: float,
    ) -> Any:
        device, dtype = get_device(self.device), np.promote_types(left.dtype, right.dtype)
        rule, initial = self._recursion(left.width, self.device), settings.number("initial", initial)
        device.require(
            shape[0] * shape[1] * dtype.itemsize,
            f"A {shape[0]:,} by {shape[1]:,} Gram matrix",
            "Use fewer rows, or landmarks, as transform and Forecaster do.",
        )
        sides = (Sequences(device.array(side.values, dtype), side.lengths) for side in (left, right))
        return left.returned(compute(rule, device, *sides, initial))

    def gram(self, X: ArrayLike, Y: ArrayLike | None = None, *, initial: float = 0.0) -> Any:
        """The limit of `transform(X) @ transform(Y).T` for a reservoir: (len(X), len(Y)), in O(len(X) len(Y) d).

        `Y` defaults to `X`. Several series give their rows one after another, each from rest.
        `initial` is the squared norm of a random state that all series start from instead.
        """
        left = read_series(X, "X")
        right = (
            left
            if Y is None
            else read_series(by_name(Y, list(X.columns) if isinstance(X, pd.DataFrame) else None, "Y"), "Y", left.width)
        )
        return self._matrix(all_states, (len(left.values), len(right.values)), left, right, initial)

    def __call__(self, A: ArrayLike, B: ArrayLike | None = None, *, initial: float = 0.0) -> Any:
        """The products between the final states of two sets of sequences: (len(A), len(B)).

        A set is (n, T), (n, T, d), or a list of sequences of any lengths. `B` defaults to `A`. A pair
        costs the shorter length, or with a leak the product of the lengths. The result serves
        scikit-learn's `SVC(kernel="precomputed")`.
        """
        left = read_sequences(A, "A")
        right = left if B is None else read_sequences(B, "B", left.width)
        return self._matrix(final_states, (len(left.lengths), len(right.lengths)), left, right, initial)

    def windowed_gram(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, tau: int = 50, stride: int = 1, initial: float = 0.0
    ) -> Any:
        """The paper's Algorithm 1: the kernel between windows of `tau` rows, one every `stride` rows.

        Window i is `X[i * stride : i * stride + tau]`, and the recursion starts from `initial`. For a
        stable kernel, `gram` has the same values, for every row and about `tau` times sooner.
        """
        tau, stride = settings.whole("tau", tau), settings.whole("stride", stride)

        def windows(data: ArrayLike, name: str) -> Array:
            series = read_series(data, name)
            ends = np.flatnonzero((series.positions >= tau - 1) & ((series.positions + 1 - tau) % stride == 0))
            if not len(ends):
                raise ValueError(f"{name} has {series.lengths.max()} rows, too few for a window of tau={tau}.")
            return series.values[ends[:, None] + np.arange(1 - tau, 1)]

        return self(windows(X, "X"), None if Y is None else windows(Y, "Y"), initial=initial)

    def to_reservoir(self, n_units: int = 1024, **others: Any) -> "Reservoir":
        """A reservoir that converges to this kernel. `others` go to `Reservoir`, such as `weights`."""
        from .reservoir import Reservoir

        return Reservoir(n_units, **{name: getattr(self, name) for name in DYNAMICS} | others)
