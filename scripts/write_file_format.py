"""Write the tables of docs/file-format.md from the schema. The text above them is written by hand."""

import json
from pathlib import Path

from echokern._persistence.schema import GROUPS, RECORDS, REQUIRED

PAGE = Path(__file__).parents[1] / "docs" / "file-format.md"
MARK = "<!-- scripts/write_file_format.py writes the rest. -->"


def default_of(field):
    return "" if field.default is REQUIRED else f"`{json.dumps(field.default)}`"


def section(name, record):
    lines = ["", f"### `{name}`", "", f"{record.meaning}.", ""]
    if record.settings is not None:
        settings = [
            f"`{field.name}`" if field.default is REQUIRED else f"`{field.name}` (default {default_of(field)})"
            for field in record.settings
        ]
        lines += [f"Settings: {', '.join(settings)}.", ""]
    lines += ["| Field | Type | Meaning | Default |", "| --- | --- | --- | --- |"]
    for field in record.fields:
        meaning = f"{field.meaning}; null without `keep_learning`" if field.only_for_learning else field.meaning
        lines.append(f"| `{field.name}` | {field.type} | {meaning} | {default_of(field)} |")
    return lines


def page():
    by_hand, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    lines = [by_hand + MARK, "", "## Groups of records", "", "| Group | Stands for |", "| --- | --- |"]
    lines += [f"| {name} | {members} |" for name, members in GROUPS.items()]
    lines += ["", "## Records"]
    for name, record in RECORDS.items():
        lines += section(name, record)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
