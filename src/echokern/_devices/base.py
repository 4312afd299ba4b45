"""The primitives that a device supplies. Everything above them is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .._support.quotas import free_memory
from .activations import ActivationLike, kernel_of, lookup
from .specs import Fusable

Array = Any  # an array on some device: NumPy's or PyTorch's
DType = np.dtype[Any]


class LinearReadout(NamedTuple):
    """`prediction = on_features @ features + on_inputs @ input + intercept`."""

    on_features: Array  # (c, n_features)
    on_inputs: Array  # (c, d)
    intercept: Array  # (c,)


class PatchReadout(NamedTuple):
    """A linear readout for each patch of a field, or one that all share."""

    on_features: Array  # (readouts, p, n_features)
    on_inputs: Array  # (readouts, p, w)
    intercept: Array  # (c,)
    windows: Array  # (patches, w)
    sources: Array  # (c,): each column's place among all the patches' predictions


class CompilationError(RuntimeError):
    """A device could not build its fused loops. Nothing has been changed, so the general ones can go on."""


class Loops(ABC):
    """Fused code for one feature map. The general loops define what it computes."""

    lanes: int  # how many sequences at once keep the device busy

    @abstractmethod
    def scan(
        self, states: Array, inputs: Array, starts: NDArray[Any], lengths: NDArray[Any], out: Array, column: int
    ) -> Array: ...

    def piece_rows(self, n_rows: int) -> float | None:
        """The length of the pieces that so many rows are best cut into, or None for one piece in each lane."""
        return None

    def advance(self, states: Array, inputs: Array) -> None:
        """Take one step, in place."""
        states[...] = self.scan(states, inputs, np.arange(len(states)), np.ones(len(states), np.int64), None, 0)

    def pool(
        self, names: tuple[str, ...], inputs: Array, lengths: NDArray[Any], thresholds: Array, sums: Array
    ) -> bool:
        """Drive whole sequences from rest straight into their sums, and say so; or leave that to `Device.pool`."""
        return False

    def closed_loop(
        self, readout: LinearReadout | PatchReadout, states: Array, last: Array, known: Array
    ) -> Array | None:
        """The whole closed loop, or None to have the general one call `advance`."""
        return None


class Device(Protocol):
    xp: Any  # array functions, under NumPy's names
    block_rows: tuple[int, int]  # the least and the most rows in a streamed block, memory allowing
    block_bytes: int

    def array(self, values: Any, dtype: Any = None) -> Array:
        """`values` on this device, contiguous. It may share their memory."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array: ...

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array: ...

    def lanes(self, state_size: int) -> int:
        """How many sequences at once keep the general loops busy."""

    def repeat(self, body: Callable[[], None], count: int, replay: bool = True) -> None:
        """Call `body` `count` times. `replay` promises that it only updates the device's arrays in place."""

    def fuse(self, spec: Fusable, dtype: DType) -> Loops | None: ...

    def matmul(self, left: Array, right: Array) -> Array:
        """`left @ right`, to all the digits of their type. Every product that may be float32 goes through this."""

    def kernel(self, activation: ActivationLike, dots: Array, lefts: Array, rights: Array) -> Array:
        """An activation's kernel, given a norm for each row and each column. `dots` may be overwritten."""
        return kernel_of(self.xp, lookup(activation), dots, lefts[:, None], rights, 8 * dots.itemsize)

    def free_memory(self) -> int:
        return free_memory()

    def require(self, size: int, what: str, advice: str) -> None:
        """Refuse work that needs more bytes than are free, before it takes any."""
        if size <= 1 << 26:  # too little to be worth asking the system
            return
        free = self.free_memory()
        if size > free:
            raise MemoryError(f"{what} needs {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free. {advice}")

    def pool(
        self,
        names: tuple[str, ...],
        rows: Array,
        owners: NDArray[Any],
        elapsed: NDArray[Any],
        thresholds: Array,
        sums: Array,
    ) -> None:
        """Take row i of the features into `sums[owners[i]]`, which is (names, thresholds, features)."""

    # Linear algebra, in float64.

    def product(self, left: Array, right: Array, add_to: Array = None) -> Array:
        """`left @ right`, plus an earlier result `add_to`, which may be overwritten."""

    def add_gram(self, gram: Array, rows: Array) -> None:
        """Add `rows.T @ rows` to at least the lower triangle of `gram`."""

    def moments(self, blocks: Iterable[tuple[Array, Array]], width: int, n_targets: int) -> tuple[Array, Array]:
        """`rows.T @ rows`, as `add_gram` leaves it, and `rows.T @ targets`, summed over the blocks."""
        gram = self.zeros((width, width), float)
        cross = self.zeros((width, n_targets), float)
        for rows, targets in blocks:
            self.add_gram(gram, rows)
            cross = self.product(rows.T, targets, cross)
        return gram, cross

    def cholesky(self, gram: Array) -> Array | None:
        """U with `U.T @ U = gram`, or None. Reads the lower triangle, and may overwrite `gram`."""

    def solve_upper(self, upper: Array, right: Array, transpose: bool = False) -> Array: ...

    def svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        return self.xp.linalg.svd(matrix)

    def eigh(self, gram: Array) -> tuple[Array, Array]:
        """Reads the lower triangle."""
        return self.xp.linalg.eigh(gram)

    def qr(self, tall: Array) -> tuple[Array, Array]:
        """The thin QR factors. `tall` may be overwritten."""

    def qr_update(
        self, upper: Array, projected: Array, rows: Array, targets: Array, triangular: bool = False
    ) -> tuple[Array, Array]:
        """Add rows to the least-squares problem `upper @ w = projected`, which may be overwritten.

        `triangular` promises that `rows` is upper triangular too.
        """


def copy_of(values: Array) -> Array:
    """A copy of an array of floats, on its device and in its memory order. NumPy and PyTorch share no name for this."""
    return values * 1.0


def to_host(values: Any) -> Any:
    """A NumPy array for a PyTorch tensor, and anything else as it is."""
    return values.detach().cpu().numpy() if is_tensor(values) else values


def is_tensor(values: Any) -> bool:
    return hasattr(values, "detach") and hasattr(values, "is_cuda")


def as_tensor(values: Array) -> Any:
    import torch

    return torch.as_tensor(values)
