"""Read a Parquet file, or a folder of its parts, with the index among the columns."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from . import limits
from .cell_table import with_index_as_columns


def _natural_order(path: Path) -> list[str | int]:
    """part.2 comes before part.10."""
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def find_parts(folder: Path) -> list[Path]:
    """The parts in a folder and its subfolders, without the markers and checksums that writers leave beside them."""
    pattern = "*" if folder.suffix.lower() == ".parquet" else "*.parquet"
    parts = [
        path
        for path in folder.rglob(pattern)
        if path.is_file() and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    ]
    return sorted(parts, key=_natural_order)


def _stated_size(part: Path) -> int:
    """The bytes that a part takes once it is read, from its footer, and apart from repeats of its strings."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(part)
    limits.check_width(metadata.num_columns)
    size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in range(metadata.num_columns):
            chunk = group.column(column)
            value_size = max(8, metadata.schema.column(column).length)
            size += max(chunk.total_uncompressed_size, value_size * chunk.num_values)
    return size


def _size_of_strings(part: Path) -> int:
    """A string is stored once, however many rows hold it, so the footer does not show this."""
    from pyarrow import compute, parquet

    schema = parquet.read_metadata(part).schema
    names = [column.path for column in schema if column.physical_type == "BYTE_ARRAY" and column.path == column.name]
    if not names:
        return 0
    with parquet.ParquetFile(part, read_dictionary=names) as file:
        chunks = [chunk for column in file.read(names).columns for chunk in column.chunks]
    lengths = [
        compute.binary_length(chunk.dictionary).take(chunk.indices) for chunk in chunks if hasattr(chunk, "dictionary")
    ]
    return sum(compute.sum(each, min_count=0).as_py() for each in lengths)


def _read_part(part: Path, root: Path) -> Any:
    with part.open("rb") as file:  # given a path, pyarrow would look for keys in every folder above it
        frame = with_index_as_columns(pd.read_parquet(file))
    # A folder named like day=2024-01-31 stands for a column that its parts leave out.
    for folder in part.relative_to(root).parts[:-1]:
        name, equals, value = unquote(folder).partition("=")
        if equals and name not in frame:
            frame[name] = int(value) if value.isdecimal() else value
    return frame


def read_parquet(path: Path) -> Any:
    parts = find_parts(path) if path.is_dir() else [path]
    packed = sum(part.stat().st_size for part in parts)
    remedy = "load it with pandas, and fit in Python"
    size = sum(map(_stated_size, parts))
    limits.check_expansion(packed, size, remedy)
    limits.check_expansion(packed, size + sum(map(_size_of_strings, parts)), remedy)
    frames = [_read_part(part, path) for part in parts]
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
