"""The one container for series."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._devices.base import Array, Device, to_host


@dataclass(eq=False)
class SeriesBatch:
    """One series or several, laid end to end, with NaN in their gaps. Nothing changes a batch once it is made."""

    values: Array  # (rows, columns)
    known: Array  # (rows, inputs): the known inputs of each row; there may be no columns
    lengths: NDArray[Any]  # the rows in each series

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def ends(self) -> NDArray[Any]:
        return self.lengths.cumsum()

    @property
    def starts(self) -> NDArray[Any]:
        return self.ends - self.lengths

    @property
    def positions(self) -> NDArray[Any]:
        """Each row's number within its own series."""
        return np.arange(self.n_rows) - np.repeat(self.starts, self.lengths)

    def replacing(self, **changes: Any) -> Self:
        """A copy with some fields changed. This is several times quicker than `dataclasses.replace`."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, **changes)
        return twin

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """An array that has a row for each of ours, cut into one for each series."""
        return np.split(rows, self.ends[:-1]) if len(self.lengths) > 1 else [rows]

    def part(self, begin: int, end: int) -> SeriesBatch:
        """Some rows, as a single series."""
        return SeriesBatch(self.values[begin:end], self.known[begin:end], np.array([end - begin]))

    def tail(self, count: int) -> SeriesBatch:
        return self.part(max(0, self.n_rows - count), self.n_rows)

    def heads(self, count: int) -> SeriesBatch:
        """Up to so many first rows of each series."""
        is_kept = self.positions < count
        return SeriesBatch(self.values[is_kept], self.known[is_kept], np.minimum(self.lengths, count))

    def newest(self, count: int) -> SeriesBatch:
        """Up to so many last rows, as the series that they belong to."""
        begin = max(0, self.n_rows - count)
        lengths = np.diff(self.ends[self.ends > begin], prepend=begin)
        return SeriesBatch(self.values[begin:], self.known[begin:], lengths)

    def on_host(self) -> SeriesBatch:
        return SeriesBatch(to_host(self.values), to_host(self.known), self.lengths)

    def on_device(self, device: Device) -> SeriesBatch:
        return SeriesBatch(device.array(self.values), device.array(self.known), self.lengths)

    def after(self, device: Device, last: Array) -> SeriesBatch:
        """With the row that came before each series put in front of it. No step reads that row's known inputs."""
        if len(self.lengths) == 1:
            values = device.xp.concat([device.array(last), self.values])
            return SeriesBatch(values, device.xp.concat([self.known[:1], self.known]), self.lengths + 1)
        rows = np.insert(np.arange(self.n_rows), self.starts, self.starts)
        values = self.values[device.array(rows)]
        values[device.array(self.starts + np.arange(len(self.lengths)))] = device.array(last)
        return SeriesBatch(values, self.known[device.array(rows)], self.lengths + 1)

    def joined(self, other: SeriesBatch, same_series: bool) -> SeriesBatch:
        """On the host. With `same_series`, the other's first series continues our last."""
        ends = np.concatenate([self.ends[:-1] if same_series else self.ends, self.n_rows + other.ends])
        values = np.concatenate([self.values, other.values])
        return SeriesBatch(values, np.concatenate([self.known, other.known]), np.diff(ends, prepend=0))
