"""Cut a user's data into pieces that workers can make or fetch, and run work on them."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import dask
import dask.array
import numpy as np
from distributed import Client
from numpy.typing import NDArray

from .._data.batch import LabelledBatch
from .._data.schema import Schema, read_batch
from .._devices import get_device
from .._maths.batch import SeriesBatch
from .._maths.training import TrainingSet
from .._readout.pieces import CarriedState
from .._readout.steps import FitSetup
from .client import compute, on_worker, task

_PIECES_PER_THREAD = 2
_ADDED_AT_ONCE = 4

Piece = tuple[Any, Any]  # some rows of one series, or some whole series; and their known inputs


def read_piece(piece: Piece, schema: Schema | None) -> LabelledBatch:
    y, X = piece
    return read_batch(y, X, ("y", "X"), schema)


def cut(client: Client, y: Any, X: Any) -> tuple[list[Piece], bool]:
    """The pieces, and whether they are one series."""
    if isinstance(y, dask.array.Array):
        return _cut_array(y, X), y.ndim < 3
    inputs_match = X is None or (isinstance(X, list | tuple) and isinstance(y, list | tuple) and len(X) == len(y))
    if not (isinstance(y, list | tuple) and y and inputs_match):
        raise ValueError("y must be a Dask array or a list of series, and X None or the same.")
    return _cut_list(client, y, X), len(y) == 1


def _cut_array(y: Any, X: Any) -> list[Piece]:
    """Along the first axis, where `y` has its chunks."""
    n_row_axes = max(1, y.ndim - 1)
    if X is not None and np.shape(X)[:n_row_axes] != y.shape[:n_row_axes]:
        raise ValueError(f"X has shape {np.shape(X)}, but needs a row for each row of y, whose shape is {y.shape}.")
    sizes = tuple(size for size in y.chunks[0] if size)

    def chunks(array: Any) -> Any:
        array = dask.array.asarray(array)
        # A chunk of one row of a one-column series could not be told from a row, so all get a column axis.
        array = array[:, None] if array.ndim == 1 else array
        return array.rechunk((sizes, *array.shape[1:])).to_delayed().ravel()

    return list(zip(chunks(y), [None] * len(sizes) if X is None else chunks(X), strict=True))


def _cut_list(client: Client, y: Any, X: Any) -> list[Piece]:
    """Into groups of whole series."""

    def lazy(item: Any) -> Any:
        return item if dask.is_dask_collection(item) or hasattr(item, "key") else on_worker(client, item)

    def grouped(items: Any, group: NDArray[Any]) -> Any:
        return task(list, [lazy(items[number]) for number in group])

    n_threads = max(1, sum(client.nthreads().values()))
    groups = np.array_split(np.arange(len(y)), min(len(y), _PIECES_PER_THREAD * n_threads))
    return [(grouped(y, group), None if X is None else grouped(X, group)) for group in groups]


class DaskPieces:
    """The `Pieces` that a readout is learned from. Making this starts handing the state from each to the next."""

    def __init__(
        self,
        client: Client,
        pieces: list[Piece],
        setup: FitSetup,
        schema: Schema,
        *,
        same_series: bool,
        n_rows: int,
        variances: NDArray[Any],
    ) -> None:
        self.n_rows = n_rows
        self.variances = variances
        self._client = client
        self._pieces = pieces
        self._setup = on_worker(client, setup)
        self._schema = on_worker(client, schema)
        carried = [on_worker(client, CarriedState.first(setup))]
        for piece in pieces:
            carried.append(task(_carried_past, self._setup, self._schema, piece, carried[-1], same_series))
        self._carried = [carried[0], *client.persist(carried[1:])]

    def total[Total](self, measure: Callable[[TrainingSet], Total], add: Callable[[Total, Total], Total]) -> Total:
        measure_future = on_worker(self._client, measure)
        totals = [
            task(_measured, measure_future, self._setup, self._schema, piece, carried)
            for piece, carried in zip(self._pieces, self._carried[:-1], strict=True)
        ]
        # In a tree, so that no worker holds many results at once.
        while len(totals) > 1:
            begins = range(0, len(totals), _ADDED_AT_ONCE)
            totals = [task(reduce, add, totals[begin : begin + _ADDED_AT_ONCE]) for begin in begins]
        return compute(self._client, totals[0])

    def last_carried(self) -> CarriedState:
        return compute(self._client, self._carried[-1])


def _scaled(setup: FitSetup, schema: Schema, piece: Piece) -> SeriesBatch:
    return schema.scaled(read_piece(piece, schema), get_device(setup.device_name), setup.settings.dtype)


def _carried_past(
    setup: FitSetup, schema: Schema, piece: Piece, carried: CarriedState, same_series: bool
) -> CarriedState:
    return carried.after(setup, _scaled(setup, schema, piece), same_series)


def _measured[Total](
    measure: Callable[[TrainingSet], Total], setup: FitSetup, schema: Schema, piece: Piece, carried: CarriedState
) -> Total:
    return measure(carried.training_set(setup, _scaled(setup, schema, piece)))
