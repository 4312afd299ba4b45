"""The map in docs/contributing.md is the rule: imports point down its table."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/echokern"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts): path
    for path in SOURCE.rglob("*.py")
    if path.parent != SOURCE or not path.name.startswith("__")
}


def imported(name, nodes):
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom) and node.level):
        base = resolve_name("." * node.level + (node.module or ""), f"echokern.{name}".rpartition(".")[0])
        for alias in node.names:
            options = (f"{base}.{alias.name}", base, f"{base}.__init__")
            yield next(each for option in options if (each := option.removeprefix("echokern.")) in MODULES)


def test_every_module_is_on_the_map_and_imports_nothing_above_it():
    page = (ROOT / "docs/contributing.md").read_text()
    rows = re.findall(r"^\|[^|]*\| (`.*?) \|", page[page.index("| Layer") :], re.MULTILINE)
    depth = {name: number for number, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    assert set(depth) == {name.split(".")[0] for name in MODULES}
    upward = [
        (name, other)
        for name, path in MODULES.items()
        for other in imported(name, ast.walk(ast.parse(path.read_text())))
        if depth[other.split(".")[0]] < depth[name.split(".")[0]]
    ]
    assert upward == []


def test_imports_have_no_cycle():
    graph = {name: set(imported(name, ast.parse(path.read_text()).body)) for name, path in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)
