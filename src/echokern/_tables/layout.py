"""Find the table in a text file: its separator, its header, and its first and last rows."""

import csv
import re
from statistics import multimode
from typing import NamedTuple

from . import limits
from .cells import MISSING, SHEET_ERROR, is_value, looks_numeric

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
    """Of those that are equally common, the largest."""
    return max(multimode(counts))


def _separator(lines: list[str], above: list[str], decimal: str | None) -> str:
    """The separator that leaves the most characters inside valid cells."""
    best = ";"  # a single column, which may have decimal commas
    score = 0
    for separator in _SEPARATORS:
        rows = [split(line, separator) for line in lines]
        covered = sum(len(cell) for row in rows for cell in row if is_value(cell))
        if _commonest([len(row) for row in rows]) > 1 and covered > score:
            best = separator
            score = covered
    if best == SPACES and above and len(split(above[-1], SPACES)) != _commonest([len(line.split()) for line in lines]):
        # The spaces are within labels, if another mark splits the header and every row alike.
        for separator in _SEPARATORS[:-1]:
            rows = [split(line, separator) for line in (above[-1], *lines)]
            widths = {len(row) for row in rows}
            if len(widths) == 1 and min(widths) > 1 and any(map(is_value, rows[-1])):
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


def _valued_cells(row: list[str], valued: list[bool]) -> list[str]:
    """The cells that are not empty, in the columns that hold numbers or times."""
    return [cell for cell, wanted in zip(row, valued, strict=False) if wanted and cell not in MISSING]


def _is_data(row: list[str], valued: list[bool]) -> bool:
    cells = _valued_cells(row, valued)
    return len(row) >= len(valued) and all(map(is_value, cells)) and (bool(cells) or MISSING.issuperset(row))


def _split_to_first_data(lines: dict[int, str], separator: str, valued: list[bool]) -> dict[int, list[str]]:
    """The cells of each line, up to the first that is a whole row of data."""
    rows = {}
    for number, line in lines.items():
        rows[number] = split(line, separator)
        if _is_data(rows[number], valued):
            break
    return rows


def _are_default_names(row: list[str], width: int) -> bool:
    """Whether it is the 0, 1, 2 that pandas writes over columns without names, perhaps after one for the index."""
    counting = [str(column) for column in range(width)]
    return width > 1 and row in (counting, ["", *counting[:-1]])


def _is_words(row: list[str], valued: list[bool]) -> bool:
    cells = _valued_cells(row, valued)
    return not any(map(is_value, cells)) and not all(map(looks_numeric, cells))


def _damaged_under_a_name(rows: dict[int, list[str]], number: int, valued: list[bool]) -> bool:
    """In a table of one number a row, `about 86` below a name is a bad cell, not a second name."""
    lone = sum(valued) == 1 and len(rows.get(number - 1, [])) == len(valued)
    return lone and any(map(is_value, rows[number][valued.index(True)].split()))


def _header(rows: dict[int, list[str]], first: int, valued: list[bool], spaced: bool) -> tuple[int | None, int]:
    """The line of the header, and that of the first data row, which damaged rows above `first` move up."""
    width = len(valued)
    candidates = []
    damaged = []
    above = [number for number in reversed(rows) if number < first]
    for number in above:
        row = rows[number]
        adjacent = number == first - 1
        # R leaves its row numbers unnamed, and a date and time split by a space share one name.
        lacks_one_name = 0 < len(row) == width - 1 and len(set(row)) == len(row)
        unnamed = adjacent and lacks_one_name and (spaced or rows[first][0] in ("0", "1"))
        if adjacent and 1 < len(row) < width and not (unnamed or spaced or any(map(is_value, row))):
            raise ValueError(
                f"The header has {len(row)} names, but the rows have {width} fields. Decimal commas need "
                "quotes or another separator. If that line is a title, give --skip-rows."
            )
        if (len(row) < width and not unnamed) or (any(row[width + 1 :]) and (spaced or not adjacent)):
            break
        if len(row) < width or (_is_words(row, valued) and not _damaged_under_a_name(rows, number, valued)):
            if 2 * sum(map(bool, row)) >= width:
                candidates.append(number)
        elif candidates:
            break
        else:
            damaged.append(number)
        if len(candidates) == 3 or (candidates and number - 1 not in rows):
            break
    top = rows[damaged[-1]] if damaged and not candidates else None
    if top and not (looks_numeric(top[0]) and any(map(is_value, top))):
        candidates.append(damaged.pop())  # names that are numbers, such as years or wavelengths

    def rank(number: int) -> tuple[bool, int, int]:
        """Beside a title, group names or units, the real names are the most telling and the most varied."""
        names = {name for name in rows[number] if name and name[0] not in "(["}
        return any(map(is_time_name, names)), len(names), number

    return max(candidates, key=rank, default=None), min(damaged, default=first)


def find_layout(lines: list[str], decimal: str | None) -> Layout:
    """From the first lines of a file."""
    comments = {number for number, line in enumerate(lines) if re.match(COMMENT, line)}
    filled = {number: line for number, line in enumerate(lines) if number not in comments and re.search(r"\w", line)}
    numeric = [number for number, line in filled.items() if looks_numeric(line)]
    unnamed_series = lines[:1] == [",0"] and len(numeric) > 1  # the header that pandas gives one
    if unnamed_series:
        numeric = numeric[1:]
    numeric = numeric or [number for number, line in filled.items() if re.search(r"\d", line)]
    if not numeric:
        raise ValueError("It holds no rows of numbers.")
    typical = [filled[number] for number in numeric[len(numeric) // 4 :]]
    typical = typical[:: 1 + sum(map(len, typical)) // 2000]
    limits.check_width(max(len(typical[0].split()), *map(typical[0].count, _SEPARATORS[:-1])))
    separator = _separator(typical, [line for number, line in filled.items() if number < numeric[0]], decimal)

    sample = [split(line, separator) for line in typical]
    width = _commonest([len(row) for row in sample])
    columns = [[row[i] for row in sample if len(row) == width and row[i] not in MISSING] for i in range(width)]
    valued = [2 * sum(map(is_value, cells)) > len(cells) for cells in columns]
    if not any(valued):
        raise ValueError(f"It has no column of numbers: a typical line is {typical[0][:60]!r}.")

    rows = _split_to_first_data(filled, separator, valued)
    first = max(rows) if _is_data(rows[max(rows)], valued) else numeric[0]
    used = max(i for i, cells in enumerate(columns) if cells) + 1  # without trailing separators
    header, start = _header(rows, first, valued[:used], separator == SPACES)
    names = rows[header] if header is not None else []
    if header is None and _are_default_names(rows[first], width) and (unnamed_series or "." in typical[-1]):
        header = first
        start = first + 1
        names = rows[first]
    elif header is None and start - 1 in comments:  # as numpy.savetxt writes a header
        commented = split(lines[start - 1].strip().lstrip("#"), separator)
        if len(commented) == width:
            header = start - 1
            names = commented
    names = [""] * (used - len(names)) + names
    names += [""] * (width - len(names))
    kept = [column for column, wanted in zip(columns, valued, strict=True) if wanted]
    return Layout(separator, len(names), start, header, names, valued, kept)


def count_footer(lines: list[str], layout: Layout) -> int:
    """How many of a file's last lines are not data: notes, totals, rules and empty rows."""
    first_valued = layout.valued.index(True)
    count = 0
    for line in reversed(lines):
        row = split(line, layout.separator)
        label = row[first_valued] if first_valued < len(row) else "?"
        damaged = len(row) == len(layout.valued) and any(map(is_value, row)) and not _SUMMARY.match(label)
        has_content = re.search(r"\w", line) and not re.match(COMMENT, line)
        if has_content and (label in MISSING or looks_numeric(label) or damaged):
            break
        count += 1
    return count
