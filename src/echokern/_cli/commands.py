"""What the commands do."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from .._files.reading import read_table
from .outputs import Outputs


def note(text: str) -> None:
    print(text, file=sys.stderr)


def forecast(
    file: Path, horizon: int, method: str, seed: int, device: str, output: Path | None, plot: Path | None
) -> None:
    from .. import Delays, Forecaster, RecurrentKernel, Reservoir

    with Outputs([file], output, plot) as outputs:
        data = read_table(file)
        features = {
            "reservoir": Reservoir(random_state=seed),
            "kernel": RecurrentKernel(),
            "delays": Delays(),
        }[method]
        future = Forecaster(features, device=device).fit(data).forecast(horizon)
        note(f"Read {len(data):,} rows of {data.shape[1]} columns.")
        outputs.draw(data, future)
        outputs.write(future)


def simulate(system: str, steps: int, dt: float | None, seed: int, output: Path | None) -> None:
    from .. import datasets

    with Outputs([], output) as outputs:
        if system == "lorenz63":
            dt = 0.02 if dt is None else dt
            frame = pd.DataFrame(datasets.lorenz63(steps, dt, seed), columns=["x", "y", "z"])
        else:
            dt = 0.25 if dt is None else dt
            frame = pd.DataFrame(datasets.kuramoto_sivashinsky(steps, dt=dt, random_state=seed)).add_prefix(
                "u"
            )
        outputs.write(frame.set_index(pd.Index(np.round(np.arange(steps) * dt, 12), name="time")))
