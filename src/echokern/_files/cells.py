"""What a cell of text can mean: a number, in either style of decimal mark, a time, or nothing."""

import re
from typing import Any

import numpy as np

MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "<NA>"])
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SPACES = " \u00a0\u202f'\u2019"


def _number_pattern(decimal: str, groups: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?")


_GROUPS = {".": "," + _SPACES, ",": "." + _SPACES}
_NUMBERS = {decimal: _number_pattern(decimal, groups) for decimal, groups in _GROUPS.items()}
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = (
    rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{4}}[-/]\d\d?|\d\d?[-/]\d{{4}}|\d{{4}}[- ]?q[1-4]|\d{{8}}(?=[t ])"
    rf"|(?:\d{{1,4}}[-/ ])?{_MONTH}[-/ ](?:\d\d?,? )?\d{{2,4}}"
)
CLOCK = re.compile(_CLOCK, re.IGNORECASE)
TIME = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY})(?:(?:,? +|t)(?:{_CLOCK}|\d{{2,6}})"
    rf"(?: ?(?:z|utc|gmt|[-+]\d\d:?(?:\d\d)?))?)?|{_CLOCK}",
    re.IGNORECASE,
)


def is_number(cell: str, decimal: str) -> bool:
    return _NUMBERS[decimal].fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    return is_number(cell, ".") or is_number(cell, ",") or TIME.fullmatch(cell) is not None


def is_numeric_in_look(cell: str) -> bool:
    """A value, or what is more likely a spoilt value than a word."""
    return is_value(cell) or sum(map(str.isdigit, cell)) > sum(map(str.isalpha, cell))


def decimal_mark(cells: list[str], separator: str) -> str:
    """The mark that more cells need. Only `1,234` on its own is ambiguous: no one writes 1.234 for 1234 alone."""
    styles = [(is_number(cell, "."), is_number(cell, ",")) for cell in cells if "." in cell or "," in cell]
    points, commas = styles.count((True, False)), styles.count((False, True))
    if points or commas:
        return "." if points >= commas else ","
    example = next((cell for cell in cells if "," in cell and is_number(cell, ",")), None)
    if example and separator != ";":
        raise ValueError(f"The comma in {example!r} may mark decimals or thousands. Give --decimal , or --decimal .")
    return "," if example else "."


def as_text(column: Any) -> Any:
    """Stripped text, with NaN for whatever spells a missing value."""
    text = column.astype("string").str.strip()
    return text.mask(text.isin(MISSING))


def to_numbers(column: Any, decimal: str) -> tuple[Any, Any]:
    """A column as floats, and which of its cells hold something else."""
    if column.dtype.kind in "biuf":
        numbers = column.astype(float)
        return numbers, np.isinf(numbers)
    # pandas reads in chunks, so a column with text in it may hold some numbers already.
    parsed = column.map(lambda cell: isinstance(cell, int | float))
    text = as_text(column.mask(parsed))
    plain = text.where(text.str.fullmatch(_NUMBERS[decimal].pattern.replace(r"\u2212", "\u2212")).fillna(False))
    plain = (
        plain.str.replace(f"[{_GROUPS[decimal]}]", "", regex=True).str.replace(decimal, ".").str.replace("\u2212", "-")
    )
    numbers = plain.astype(object).fillna(np.nan).astype(float).mask(parsed, column.where(parsed).astype(float))
    return numbers, np.isinf(numbers) | (text.notna() & plain.isna())
