"""Draw the README's picture from the README's own example: `python scripts/draw_readme.py`."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import echokern as ek

ROOT = Path(__file__).parents[1]
names = {}
exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], names)

per_step = 0.02 * ek.datasets.LYAPUNOV_EXPONENTS["lorenz63"]
times = per_step * np.arange(1, len(names["future"]) + 1)
figure = Figure((10, 2.8), layout="constrained")
ax = figure.subplots()
ax.plot(times, names["y"][2000:, 0], "0.6", linewidth=2.5, label="truth")
ax.plot(times, names["future"][:, 0], "C1", linewidth=1, label="forecast")
ax.axvline(per_step * names["steps"], color="black", linestyle=":", label="end of valid time")
ax.set(xlabel="time after the last training row (Lyapunov times)", ylabel="Lorenz x", xlim=(0, times[-1]))
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig(ROOT / "docs" / "images" / "lorenz.png", dpi=100)
