"""Find the table in a text file: its separator, its header, and its first and last rows."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from . import limits
from .cells import MISSING, SHEET_ERROR, is_numeric_in_look, is_value

SPACES = " "  # any run of white space
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_TIME_NAME = re.compile(
    r"(unnamed: 0|index|step|sample|record|t|ds|(.*[ _])?(time|date|epoch).?(s|stamp|time)?|period|elapsed|millis"
    r"|year|month|week|day|hour|seconds?|zeit|datum|jahr|monat)([ _]?[(\[].*|[ _](s|ms|us|ns|sec|min|h|utc))?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"total|sum|mean|av|min|max|count|std|median|gesamt|mittel|.*[ :]", re.IGNORECASE)
# Spreadsheet errors start with a hash too, and are bad cells rather than comments.
COMMENT = rf"[ \t]*#(?!{SHEET_ERROR})"


class Layout(NamedTuple):
    separator: str
    width: int
    first: int  # the number of lines above the data
    header: int | None
    names: list[str]
    valued: list[bool]  # which columns hold numbers or times
    sample: list[list[str]]  # cells of those columns


def is_time_name(name: str) -> bool:
    return _TIME_NAME.fullmatch(name) is not None


def split(line: str, separator: str) -> list[str]:
    try:
        if separator == SPACES:
            cells = re.findall(r'(?:"[^"]*"|\S)+', line) if '"' in line else line.split()
            return [cell.replace('"', "") for cell in cells]
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def _commonest(counts: list[int]) -> int:
    return max(Counter(counts).items(), key=lambda pair: pair[::-1])[0]


def _separator(lines: list[str], above: list[str], decimal: str | None) -> str:
    """The separator that leaves the most characters inside valid cells."""
    best, score = ";", 0  # a single column, which may have decimal commas
    for separator in _SEPARATORS:
        rows = [split(line, separator) for line in lines]
        covered = sum(len(cell) for row in rows for cell in row if is_value(cell))
        if _commonest([len(row) for row in rows]) > 1 and covered > score:
            best, score = separator, covered
    if best == SPACES and above and len(split(above[-1], SPACES)) != _commonest([len(line.split()) for line in lines]):
        # The spaces are within labels, if another mark splits the header and every row alike.
        for separator in _SEPARATORS[:-1]:
            rows = [split(line, separator) for line in (above[-1], *lines)]
            if len({len(row) for row in rows}) == 1 < len(rows[0]) and any(map(is_value, rows[-1])):
                return separator
    if not all(is_value(line.strip()) for line in lines) or not score:
        return best
    # Each line is also one valid cell, as in `12,5`, `1,234.5` or `31 Jan 2024`. The header decides.
    if above or best != ",":
        return best if not above or len(split(above[-1], best)) > 1 else ";"
    if decimal == "," or any(re.fullmatch(r"-?\d+(,0\d+)?", line.strip()) for line in lines):
        return ";"
    if decimal is None and all(re.fullmatch(r"-?\d+,\d+", line.strip()) for line in lines):
        raise ValueError(
            f"{lines[0].strip()!r} may be two columns, or one with a decimal comma. Give --decimal . or --decimal ,"
        )
    return best


def _is_words(row: list[str], valued: list[bool]) -> bool:
    cells = [cell for cell, wanted in zip(row, valued, strict=False) if wanted and cell not in MISSING]
    return not any(map(is_value, cells)) and not all(map(is_numeric_in_look, cells))


def _spoilt_under_a_name(rows: dict[int, list[str]], number: int, valued: list[bool]) -> bool:
    """In a table of one number a row, `about 86` below a name is a bad cell, not a second name."""
    lone = sum(valued) == 1 and len(rows.get(number - 1, [])) == len(valued)
    return lone and any(map(is_value, rows[number][valued.index(True)].split()))


def _header(rows: dict[int, list[str]], first: int, valued: list[bool], spaced: bool) -> tuple[int | None, int]:
    """The line of the header, and that of the first data row, which spoilt rows above `first` move up."""
    width, candidates, spoilt = len(valued), [], []
    for number in (number for number in reversed(rows) if number < first):
        row, adjacent = rows[number], number == first - 1
        # R leaves its row numbers unnamed, and a date and time split by a space share one name.
        unnamed = adjacent and len(row) == width - 1 == len(set(row)) > 0 and (spaced or rows[first][0] in ("0", "1"))
        if adjacent and 1 < len(row) < width and not (unnamed or spaced or any(map(is_value, row))):
            raise ValueError(
                f"The header has {len(row)} names, but the rows have {width} fields. Decimal commas need "
                "quotes or another separator. If that line is a title, give --skip-rows."
            )
        if (len(row) < width and not unnamed) or (any(row[width + 1 :]) and (spaced or not adjacent)):
            break
        if len(row) < width or (_is_words(row, valued) and not _spoilt_under_a_name(rows, number, valued)):
            candidates += [number] * (2 * sum(map(bool, row)) >= width)
        elif candidates:
            break
        else:
            spoilt.append(number)
        if len(candidates) == 3 or (candidates and number - 1 not in rows):
            break
    top = rows[spoilt[-1]] if spoilt and not candidates else None
    if top and not (is_numeric_in_look(top[0]) and any(map(is_value, top))):
        candidates.append(spoilt.pop())  # names that are numbers, such as years or wavelengths

    def merit(number: int) -> tuple[bool, int, int]:
        """Beside a title, group names or units, the real names are the most telling and the most varied."""
        names = {name for name in rows[number] if name and name[0] not in "(["}
        return any(map(is_time_name, names)), len(names), number

    return max(candidates, key=merit, default=None), min(spoilt, default=first)


def find_layout(lines: list[str], decimal: str | None) -> Layout:
    """From the first lines of a file."""
    comments = {number for number, line in enumerate(lines) if re.match(COMMENT, line)}
    live = {number: line for number, line in enumerate(lines) if number not in comments and re.search(r"\w", line)}
    numeric = [number for number, line in live.items() if is_numeric_in_look(line)]
    unnamed_series = lines[:1] == [",0"] and len(numeric) > 1  # the header that pandas gives one
    numeric = numeric[unnamed_series:]
    numeric = numeric or [number for number, line in live.items() if re.search(r"\d", line)]
    if not numeric:
        raise ValueError("It holds no rows of numbers.")
    typical = [live[number] for number in numeric[len(numeric) // 4 :]]
    typical = typical[:: 1 + sum(map(len, typical)) // 2000]
    limits.check_width(max(len(typical[0].split()), *map(typical[0].count, _SEPARATORS[:-1])))
    separator = _separator(typical, [line for number, line in live.items() if number < numeric[0]], decimal)

    sample = [split(line, separator) for line in typical]
    width = _commonest([len(row) for row in sample])
    columns = [[row[i] for row in sample if len(row) == width and row[i] not in MISSING] for i in range(width)]
    valued = [2 * sum(map(is_value, cells)) > len(cells) for cells in columns]
    if not any(valued):
        raise ValueError(f"It has no column of numbers: a typical line is {typical[0][:60]!r}.")

    rows: dict[int, list[str]] = {}
    for first, line in live.items():
        rows[first] = row = split(line, separator)
        cells = [cell for cell, wanted in zip(row, valued, strict=False) if wanted and cell not in MISSING]
        if len(row) >= width and all(map(is_value, cells)) and (cells or MISSING.issuperset(row)):
            break
    else:
        first = numeric[0]
    used = max(i for i, cells in enumerate(columns) if cells) + 1  # without trailing separators
    header, start = _header(rows, first, valued[:used], separator == SPACES)
    names = rows[header] if header is not None else []
    counting = [str(i) for i in range(width)]
    likely = unnamed_series or "." in typical[-1]
    if header is None and width > 1 and rows[first] in (counting, ["", *counting[:-1]]) and likely:
        header, start, names = first, first + 1, rows[first]  # pandas' default names
    elif header is None and start - 1 in comments:  # as numpy.savetxt writes a header
        commented = split(lines[start - 1].strip().lstrip("#"), separator)
        header, names = (start - 1, commented) if len(commented) == width else (None, [])
    names = [""] * (used - len(names)) + names
    names += [""] * (width - len(names))
    kept = [column for column, wanted in zip(columns, valued, strict=True) if wanted]
    return Layout(separator, len(names), start, header, names, valued, kept)


def count_footer(lines: list[str], layout: Layout) -> int:
    """How many of a file's last lines are not data: notes, totals, rules and empty rows."""
    first_valued, count = layout.valued.index(True), 0
    for line in reversed(lines):
        row = split(line, layout.separator)
        label = row[first_valued] if first_valued < len(row) else "?"
        spoilt = len(row) == len(layout.valued) and any(map(is_value, row)) and not _SUMMARY.match(label)
        if (
            re.search(r"\w", line)
            and not re.match(COMMENT, line)
            and (label in MISSING or is_numeric_in_look(label) or spoilt)
        ):
            break
        count += 1
    return count
