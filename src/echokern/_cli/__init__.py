"""The command line's grammar. The work is imported late, so that `--help` answers at once."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Forecast dynamical systems with reservoir computing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class System(StrEnum):
    lorenz63 = "lorenz63"
    kuramoto_sivashinsky = "kuramoto-sivashinsky"


class Method(StrEnum):
    reservoir = "reservoir"
    kernel = "kernel"
    delays = "delays"


Output = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write to this .csv, .tsv or .npy file, not to standard output."),
]
Seed = Annotated[int, typer.Option(min=0, help="The seed of everything random.")]


@app.command()
def forecast(
    file: Annotated[Path, typer.Argument(help="A CSV or .npy file, with a row for each time step.")],
    horizon: Annotated[int, typer.Option(min=1, help="How many steps to forecast.")],
    method: Annotated[Method, typer.Option(help="The model.")] = Method.reservoir,
    seed: Seed = 0,
    device: Annotated[str, typer.Option(help="Where to compute: cpu, cuda or cuda:N.")] = "cpu",
    output: Output = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw to this .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Fit a model to FILE, and print the rows that come next as CSV."""
    from . import commands

    commands.forecast(file, horizon, method, seed, device, output, plot)


@app.command()
def simulate(
    system: Annotated[System, typer.Argument(help="The system.")],
    steps: Annotated[int, typer.Option(min=1, help="How many rows to make.")] = 2000,
    dt: Annotated[float | None, typer.Option(help="The time between rows: by default 0.02 and 0.25.")] = None,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Print a trajectory of a chaotic system as CSV."""
    from . import commands

    commands.simulate(system, steps, dt, seed, output)


def main() -> None:
    try:
        app(prog_name="echokern")
    except (ValueError, ArithmeticError, OSError, MemoryError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{os.fsdecode(error.filename)}: {error.strerror}." if named else error  # type: ignore[union-attr]
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
