"""Rewrite a table whose numbers are in brackets, as vectors or as an accountant's negatives, with one to a cell."""

import csv
import io
import re
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from .cells import MISSING, TIME, is_number, is_value
from .layout import COMMENT, SPACES, Layout, find_layout
from .text import CUT_CHARACTER

_OPEN = r"[(\[{<]"
_CLOSE = r"[)\]}>]"
_PLAIN = r"[^()\[\]{}<>\n]"
_PREFIX = r"(?:\b(?:array|tensor|POINT ?|np\.[a-z]+\d*))?"
_BRACKET = re.compile(rf"{_PREFIX}{_OPEN}|{_CLOSE}")
_OPENS_A_NUMBER = re.compile(rf"{_OPEN}[ '\"]*[-+$]?\.?\d".encode())
_GROUP = rf"{_OPEN}{_PLAIN}*+{_CLOSE}"
for _ in range(3):  # a tensor is a group of groups
    _GROUP = rf"{_OPEN}(?:{_PLAIN}|{_GROUP})*+{_CLOSE}"
_NAMED_GROUP = re.compile(_PREFIX + _GROUP)
_SAMPLE_LINES = 400
_SAMPLE_SIZE = 1 << 20


class _Column(NamedTuple):
    """How to read a column that has brackets."""

    size: int  # of its vectors
    commas_split: bool  # as opposed to being within numbers
    negative: bool


def _unclosed(text: str) -> int:
    """How many more brackets it opens than it closes."""
    return sum(map(text.count, "([{<")) - sum(map(text.count, ")]}>"))


def _items(cell: str, commas_split: bool) -> list[str] | None:
    """The values in a cell, whatever brackets are among them, or None if it holds anything else."""
    if _unclosed(cell):
        return None
    inner = _BRACKET.sub(" ", cell).strip()
    if TIME.fullmatch(inner):
        return [inner]
    items = re.split(r"\s*[,;]\s*|\s+" if commas_split else r"\s*;\s*|,?\s+", inner.removesuffix(","))
    return items if all(item in MISSING or is_value(item) for item in items) else None


def _is_bracketed(cell: str) -> bool:
    return _BRACKET.search(cell) is not None and any(_items(cell, True) or [])


def _masked(line: str) -> str:
    return _NAMED_GROUP.sub(lambda group: "0.5" if _is_bracketed(group[0]) else group[0], line)


def _fields(line: str, separator: str) -> list[str]:
    """Split a line, but not within brackets or quotes."""
    if separator == SPACES:
        fields = re.findall(rf'(?:"[^"]*"|{_NAMED_GROUP.pattern}|\S)+', line)
    else:
        fields = re.findall(rf'((?:"[^"]*"|{_GROUP}|[^{separator}])*)[{separator}]', line + separator)
    return [field.strip().strip('"').strip() for field in fields]


def _commas_split(cells: list[str], bracketed: list[str], layout: Layout, decimal: str | None) -> bool:
    """Whether (1,250) is two numbers or one."""
    inner = [_BRACKET.sub("", cell).strip() for cell in bracketed]
    marks = decimal or ".,"
    if not all(any(is_number(each, mark) for mark in marks) for each in inner):
        listed = [item for cell in bracketed for item in _items(cell, False) or ["?"]]
        return not ("," in marks and all(is_number(item, ",") for item in listed) and _spaced_or_listed(inner))
    always_a_pair = len(bracketed) == len(cells) and all("," in each and "." not in each for each in inner)
    return always_a_pair and decimal != "," and not (layout.separator == ";" and layout.width > 1)


def _spaced_or_listed(vectors: list[str]) -> bool:
    """Whether something other than a bare comma parts the numbers, so that a comma is a decimal mark."""
    return all(re.search(r"[\s;]", vector) for vector in vectors)


def _survey(cells: list[str], layout: Layout, decimal: str | None) -> _Column | None:
    cells = [cell for cell in cells if cell not in MISSING]
    marked = [cell for cell in cells if _BRACKET.search(cell)]
    bracketed = [cell for cell in marked[:: 1 + len(marked) // _SAMPLE_LINES] if _is_bracketed(cell)]
    if not bracketed:
        return None
    plain = [cell for cell in cells if not _BRACKET.search(cell) and is_value(cell)]
    if 2 * (len(marked) + len(plain)) <= len(cells):
        return None  # a column of text
    commas_split = _commas_split(bracketed + plain, bracketed, layout, decimal)
    sizes = Counter(len(_items(cell, commas_split) or []) for cell in bracketed)
    size = max(1, sizes.most_common(1)[0][0]) if len(marked) > len(plain) else 1
    # Accounts come from spreadsheets. Between spaces, brackets round a whole column only set it apart.
    unsigned = all(re.match(r"\(\s*[\d.,]", cell) and not TIME.fullmatch(cell[1:-1]) for cell in bracketed)
    in_accounts = bool(plain) or layout.separator != SPACES
    return _Column(size, commas_split, size == 1 and unsigned and in_accounts)


def _spread(cell: str, column: _Column | None) -> list[str]:
    """A cell that is unlike its column stays as it is, and is reported later with its line."""
    if column is None:
        return [cell]
    if cell in MISSING or not _BRACKET.sub("", cell).strip():
        return ["NaN"] * column.size
    items = _items(cell, column.commas_split)
    if items is None or len(items) != column.size:
        return [cell if column.size == 1 or _BRACKET.search(cell) else f"({cell})"] * column.size
    if column.negative and cell.startswith("("):
        return ["-" + items[0]]
    return [item or "NaN" for item in items]


def _names(name: str, column: _Column | None) -> list[str]:
    if column is None or column.size == 1:
        return [name]
    listed = re.findall(r"[^\s,;]+", _BRACKET.sub(" ", name))
    if len(listed) == column.size and re.fullmatch(_GROUP, name):
        return listed
    return [f"{name}_{number}" if name else "" for number in range(1, column.size + 1)]


def _joined(cells: list[str], separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="").writerow(cells)
    return line.getvalue()


def _is_whole_row(line: str) -> bool:
    """Whether it is one row of a printed list or matrix, such as `[[1, 2],`."""
    row = line.strip().removesuffix(",")
    if not re.fullmatch(rf"{_PREFIX}{_OPEN}.*{_CLOSE}", row) or is_value(row[1:-1]):
        return False
    brackets = _BRACKET.findall(row)
    n_closed_at_the_end = max(1, 1 - _unclosed(row))
    return all(depth > 0 for depth in accumulate(map(_unclosed, brackets[:-n_closed_at_the_end])))


def _without_brackets(line: str) -> str:
    if not re.match(rf"\s*{_PREFIX}({_OPEN}|{_CLOSE})", line):
        return line
    return _BRACKET.sub("", line).strip().removesuffix(",").replace("'", '"')


def unbracket(data: bytes, decimal: str | None) -> tuple[bytes, list[str]]:
    """The same lines without brackets round their numbers, and notes on what these were taken to mean."""
    if not (any(bracket in data for bracket in b"([{<") and _OPENS_A_NUMBER.search(data)):
        return data, []
    lines = data.decode().split("\n")
    head = lines[: min(_SAMPLE_LINES, 10 + _SAMPLE_SIZE * len(lines) // len(data))]
    if _unclosed(lines[-1]) > 0:
        lines[-1] += CUT_CHARACTER  # it must still look half written once the brackets are gone
    numeric = [line for line in head if re.search(r"\d", line) and not re.match(COMMENT, line)]
    if 2 * sum(map(_is_whole_row, numeric)) > len(numeric):
        return "\n".join(map(_without_brackets, lines)).encode(), []

    layout = find_layout(list(map(_masked, head)), decimal)
    separator = layout.separator
    rows = {
        number: _fields(line, separator)
        for number, line in enumerate(lines)
        if number >= layout.first and line.strip() and not re.match(COMMENT, line)
    }
    if rows and not any(map(is_value, _fields(_masked(lines[min(rows)]), separator)[:1])) and layout.valued[0]:
        del rows[min(rows)]  # units, some of which look like numbers: [s],[1]
    columns = [
        _survey([row[place] for row in rows.values() if place < len(row)], layout, decimal)
        for place in range(len(layout.valued))
    ]
    if not any(columns):
        return data, []

    for number, row in rows.items():
        is_cut = lines[number].count('"') % 2 or lines[number].endswith(CUT_CHARACTER)
        if not is_cut and (len(row) == len(columns) or any(map(_is_bracketed, row))):
            spread = [item for cell, column in zip(row, columns, strict=False) for item in _spread(cell, column)]
            lines[number] = _joined(spread + row[len(columns) :], separator)
    start = min(rows)
    for number in range(max(start - 3, 0), start):
        mark = "# " if re.match(COMMENT, lines[number]) else ""
        names = _fields(lines[number].lstrip(" \t#") if mark else lines[number], separator)
        if len(names) == len(columns) and any(names):
            spread = [each for name, column in zip(names, columns, strict=True) for each in _names(name, column)]
            lines[number] = mark + _joined(spread, separator)
    notes = []
    if any(column and column.negative for column in columns):
        notes.append("Read numbers in round brackets as negative, as in accounts.")
    return "\n".join(lines).encode(), notes
