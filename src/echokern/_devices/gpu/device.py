"""PyTorch's primitives. The linear algebra is float64, which neither `autocast` nor TF32 touches."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
import torch

from ..base import Array, CompilationError, Device, DType, Loops, is_tensor, to_host
from ..pooling import GREATEST, term
from ..specs import Fusable, MeasuredKernel

_WORTH_A_GRAPH = 12  # steps
# PyTorch allows one capture at a time in a process. Its streams come from a small pool, so threads may share one too.
_CAPTURE_LOCK = threading.Lock()


def _torch_dtype(dtype: Any) -> Any:
    return dtype if dtype is None or isinstance(dtype, torch.dtype) else getattr(torch, np.dtype(dtype).name)


class Torch(Device):
    xp: Any = torch

    def __init__(self, name: str) -> None:
        self.place = torch.device(name)
        self.block_rows = (4096, 32768)
        self.block_bytes = 256 << 20
        self._has_triton = self.place.type == "cuda" and find_spec("triton") is not None
        if self.place.type == "cuda":
            count = torch.cuda.device_count()
            if (self.place.index or 0) >= count:
                raise ValueError(f"device {name!r} is not available: PyTorch {torch.__version__} sees {count} GPUs.")
            self.block_rows = 32768, 262144
            self.block_bytes = torch.cuda.get_device_properties(self.place).total_memory // 16
            self._capturing = threading.local()

    def array(self, values: Any, dtype: Any = None) -> Array:
        if not is_tensor(values):
            values = np.require(values, requirements=("C", "W"))
            # NumPy calls an axis of length 1 contiguous even if it runs backwards, and PyTorch refuses that.
            values = torch.from_numpy(values.copy() if min(values.strides, default=0) < 0 else values)
        return values.to(self.place).to(dtype=_torch_dtype(dtype)).contiguous()

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return torch.empty(shape, dtype=_torch_dtype(dtype), device=self.place)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return torch.zeros(shape, dtype=_torch_dtype(dtype), device=self.place)

    def lanes(self, state_size: int) -> int:
        return max(128, min(2048, (1 << 21) // state_size)) if self.place.type == "cuda" else 16

    def repeat(self, body: Callable[[], None], count: int, replay: bool = True) -> None:
        if self.place.type != "cuda" or not replay or count < _WORTH_A_GRAPH:
            for _ in range(count):
                body()
            return
        # A step is many small kernels. Replaying them as a graph saves launching each from Python.
        with torch.cuda.device(self.place):
            graph = self._run_and_capture(body)
            for _ in range(count - 1):
                graph.replay()

    def _run_and_capture(self, body: Callable[[], None]) -> Any:
        per_thread = vars(self._capturing)
        with _CAPTURE_LOCK:
            graph = torch.cuda.CUDAGraph()
            side = per_thread.setdefault("stream", torch.cuda.Stream())
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                body()  # also compiles and allocates, which a capture may not
                graph.capture_begin(per_thread["graph"].pool() if "graph" in per_thread else None, "thread_local")
                try:
                    body()
                finally:
                    graph.capture_end()
            torch.cuda.current_stream().wait_stream(side)
            per_thread["graph"] = graph  # keeps its memory for the next one
        return graph

    def fuse(self, spec: Fusable, dtype: DType) -> Loops | None:
        if not self._has_triton:
            return None
        try:
            from .hadamard import fuse
            from .kernel import KernelLoops
        except Exception as error:  # a Triton that does not match this PyTorch or Python can raise anything
            self._give_up_triton(error)
            return None
        if isinstance(spec, MeasuredKernel):
            return KernelLoops(self, spec, dtype) if spec.spec.recursion.leak == 1 else None
        return fuse(self, spec, dtype)

    @contextmanager
    def launching(self) -> Iterator[None]:
        """Around the call of a Triton kernel, which compiles it if its arguments are of a new kind."""
        with torch.cuda.device(self.place):
            try:
                yield
            except Exception as error:  # no C compiler, too old a card and an unwritable cache share no class
                self._give_up_triton(error)
                raise CompilationError from error

    def _give_up_triton(self, error: Exception) -> None:
        if self._has_triton:
            self._has_triton = False
            logging.getLogger("echokern").warning(
                "Triton cannot compile here, so the loops run as PyTorch operations, which is slower. %r", error
            )

    def matmul(self, left: Array, right: Array) -> Array:
        backend = torch.backends.cuda if self.place.type == "cuda" else torch.backends.mkldnn
        if left.dtype == torch.float32 and backend.matmul.fp32_precision in ("tf32", "bf16"):
            # That setting is the whole process's, so changing it would reach the caller's other threads.
            return (left.double() @ right.double()).float()
        if torch.is_autocast_enabled(self.place.type):
            with torch.autocast(self.place.type, enabled=False):
                return left @ right
        return left @ right

    def free_memory(self) -> int:
        if self.place.type != "cuda":
            return super().free_memory()
        cached = torch.cuda.memory_reserved(self.place) - torch.cuda.memory_allocated(self.place)
        return int(torch.cuda.mem_get_info(self.place)[0] + cached)

    def pool(
        self,
        names: tuple[str, ...],
        rows: Array,
        owners: Any,
        elapsed: Any,
        thresholds: Array,
        sums: Array,
    ) -> None:
        places = self.array(owners)
        shares = self.array(elapsed[:, None], to_host(thresholds[:0]).dtype)
        for (number, name), (level, threshold) in product(enumerate(names), enumerate(thresholds)):
            totals = sums[:, number, level]
            if name == GREATEST:
                totals.scatter_reduce_(0, places[:, None].expand_as(rows), rows, "amax")
            else:
                totals.index_add_(0, places, term(torch, name, rows, threshold, shares).to(rows.dtype))

    def product(self, left: Array, right: Array, add_to: Array = None) -> Array:
        return left @ right if add_to is None else add_to.addmm_(left, right)

    def add_gram(self, gram: Array, rows: Array) -> None:
        # There is no `syrk`, but strips of the lower triangle skip most of the other half.
        strip = max(1024, len(gram) // 8)
        for top in range(0, len(gram), strip):
            gram[top : top + strip, : top + strip].addmm_(rows[:, top : top + strip].T, rows[:, : top + strip])

    def cholesky(self, gram: Array) -> Array | None:
        lower, failed = torch.linalg.cholesky_ex(gram)
        return None if failed else lower.T

    def solve_upper(self, upper: Array, right: Array, transpose: bool = False) -> Array:
        return torch.linalg.solve_triangular(upper.T if transpose else upper, right, upper=not transpose)

    def qr(self, tall: Array) -> tuple[Array, Array]:
        return torch.linalg.qr(tall)

    def qr_update(
        self, upper: Array, projected: Array, rows: Array, targets: Array, triangular: bool = False
    ) -> tuple[Array, Array]:
        packed, factors = torch.geqrf(torch.cat([upper, rows]))
        rotated = torch.ormqr(packed, factors, torch.cat([projected, targets]), transpose=True)
        return packed[: len(upper)].triu(), rotated[: len(upper)]
