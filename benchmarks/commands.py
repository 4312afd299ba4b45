"""Time the command line from start to exit: `python -m benchmarks.commands`.

The floor is a process that imports the libraries that the command needs, and then does the unavoidable part.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial

import pandas as pd

from .timing import best_time, machine, seconds, signal, table

IMPORTS = "import numpy, scipy.linalg, numba, pandas, sklearn.base, typer"
SEARCH = "import echokern as ek; y = pandas.read_csv('{}.csv', index_col=0, parse_dates=True); {}"
FILES = {"small": (50, 1), "usual": (5000, 7), "wide": (5000, 500), "long": (1_000_000, 1)}
# The command, its floor in words and in code, and the target.
COMMANDS = [
    ("--help", "Importing Typer", None, 3),
    *(
        (f"forecast --model {name}.ekm --horizon 10 {name}.csv", words, code, most)
        for name, words, code, most in (
            ("small", "The imports", "", 1.5),
            ("usual", "The imports", "", 1.5),
            ("wide", "Those and `read_csv`", "pandas.read_csv('wide.csv')", 3),
            ("long", "Those and `read_csv`", "pandas.read_csv('long.csv')", 3),
        )
    ),
    ("forecast --model usual.ekm --horizon 10 --coverage 0.9", "The imports", "", 1.5),
    ("forecast --model usual.ekm --horizon 10 --plot f.png", "Those and Matplotlib", "import matplotlib.figure", 3),
    ("update usual.ekm row.csv --time none --columns " + ",".join(f"y{i}" for i in range(7)), "The imports", "", 3),
    (
        "simulate lorenz63 --steps 1000000",
        "Those and `to_csv`",
        "pandas.DataFrame(numpy.random.rand(10**6, 4)).to_csv()",
        3,
    ),
    *(
        (
            f"forecast {name}.csv --horizon 10",
            "The same in Python",
            SEARCH.format(name, "ek.AutoForecaster(10).fit(y)"),
            3,
        )
        for name in ("small", "usual")
    ),
    (
        "backtest usual.csv --horizon 10",
        "The same in Python",
        SEARCH.format("usual", "ek.backtest(ek.AutoForecaster(), y, 10)"),
        3,
    ),
]


def run(*arguments, **environment):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment)


def echokern(words, **environment):
    run("-m", "echokern", *shlex.split(words), **environment)


def first_run(words):
    with tempfile.TemporaryDirectory() as empty:
        echokern(words, NUMBA_CACHE_DIR=empty)


def main():
    print(machine("pandas", "scikit-learn"), end="\n\n")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, shape in FILES.items():
            times = pd.date_range("2000", periods=shape[0], freq="min", name="time")
            pd.DataFrame(signal(*shape), times).add_prefix("y").round(6).to_csv(f"{name}.csv")
            echokern(
                f"fit {name}.csv --horizon 10 --output {name}.ekm" + " --effort quick" * (name in ("wide", "long"))
            )
        pd.read_csv("usual.csv", nrows=1).to_csv("row.csv", index=False)
        print(table(["Command", "Time", "Floor", "Its time", "Ratio", "Target"], []))
        for words, name, code, most in COMMANDS:
            floor = partial(run, "-c", "import typer" if code is None else f"{IMPORTS}; {code}")
            ours, theirs = (best_time(work, 2, 5) for work in (partial(echokern, words), floor))
            cells = f"`{words.split(' --time')[0]}`", seconds(ours), name, seconds(theirs), f"{ours / theirs:.2f}", most
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        cold = [COMMANDS[2][0], "forecast small.csv --horizon 10", "simulate lorenz63"]
        rows = [
            [f"`{words}`", *(seconds(best_time(partial(each, words), 1, 0)) for each in (first_run, echokern))]
            for words in cold
        ]
        print("\n" + table(["Command", "First run, which compiles", "Later"], rows))


if __name__ == "__main__":
    main()
