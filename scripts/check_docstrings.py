"""Validate the numpydoc of every public name: `python scripts/check_docstrings.py`."""

import inspect
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from numpydoc.validate import validate

import echokern as ek

# Not asked for: the summary on a line of its own, and an extended summary, See Also or examples for every name.
WAIVED = {"GL01", "ES01", "SA01", "EX01"}
ADAPTERS = {"cluster": "distributed", "sktime": "sktime"}


def public_names() -> Iterator[str]:
    """Every class and function in the package's and its modules' `__all__`, and the methods that we wrote."""
    adapters = [name for name, extra in ADAPTERS.items() if find_spec(extra)]
    for name in [*ek.__all__, *adapters]:
        value = getattr(ek, name)
        members = {f"{name}.{each}": getattr(value, each) for each in value.__all__} if inspect.ismodule(value) else {}
        for path, member in (members or {name: value}).items():
            if callable(member):
                yield f"echokern.{path}"
            for method, function in inspect.getmembers(member, inspect.isfunction) if inspect.isclass(member) else []:
                if not method.startswith("_") and function.__module__.startswith("echokern"):
                    yield f"echokern.{path}.{method}"


def main() -> int:
    faults = [
        f"{name}: {code} {message}"
        for name in public_names()
        for code, message in validate(name)["errors"]
        if code not in WAIVED
    ]
    print("\n".join(faults) or "Every public name has valid numpydoc.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
