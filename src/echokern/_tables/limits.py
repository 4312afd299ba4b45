"""The sizes past which a file is refused, before it takes the time and the memory that it asks for."""

MEGABYTE = 10**6
LONGEST_LINE = 8 * MEGABYTE
LARGEST_STREAM = 500 * MEGABYTE  # a pipe's size cannot be known until it has been kept in memory
ALWAYS_UNPACKED = 100 * MEGABYTE
_LARGEST_UNPACKED = 2000 * MEGABYTE
_MOST_EXPANSION = 200  # measured data packs 2 to 20 times, and one row repeated about 1,000 times
_MOST_COLUMNS = 250_000
_MANY_COLUMNS = 10_000
_MOST_COLUMNS_PER_ROW = 100
_TRANSPOSE = "Time must run down the rows: transpose the file"


class TooLargeError(ValueError):
    """A file is past one of the limits, as opposed to damaged."""


def unpacking_limit(packed: int) -> int:
    """The most bytes that a file of `packed` bytes may expand to."""
    return min(max(ALWAYS_UNPACKED, _MOST_EXPANSION * packed), _LARGEST_UNPACKED)


def check_expansion(packed: int, unpacked: int, remedy: str) -> None:
    limit = unpacking_limit(packed)
    if unpacked > limit:
        raise TooLargeError(
            f"It expands to more than {limit // MEGABYTE:,} MB, the limit for a compressed file of "
            f"{packed / MEGABYTE:,.1f} MB. If it really holds so much, {remedy}."
        )


def check_width(n_columns: int) -> None:
    if n_columns > _MOST_COLUMNS:
        raise TooLargeError(f"It has {n_columns:,} columns, and the limit is {_MOST_COLUMNS:,}. {_TRANSPOSE}.")


def check_orientation(n_rows: int, n_columns: int) -> None:
    """Refuse a table whose columns are far more likely to be times than signals."""
    if n_columns > max(_MANY_COLUMNS, _MOST_COLUMNS_PER_ROW * n_rows):
        raise TooLargeError(
            f"It has {n_columns:,} columns and only {n_rows:,} rows. {_TRANSPOSE}, or choose signals with --columns."
        )
