"""Counts and lists, as notes and errors spell them."""

from collections.abc import Sequence

_MOST_LISTED = 10


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str]) -> str:
    """The first few names in quotes, and how many more there are."""
    text = ", ".join(map(repr, names[:_MOST_LISTED]))
    if len(names) > _MOST_LISTED:
        text += f" and {len(names) - _MOST_LISTED} more"
    return text
