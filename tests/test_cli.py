import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from numpy.testing import assert_allclose

import echokern as ek

WAVE = np.sin(0.3 * np.arange(410))


@pytest.fixture(autouse=True)
def wave_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"level": WAVE[:400]}).to_csv("wave.csv", index=False)


def table(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


def test_help_loads_no_numerical_library(python):
    code = """
import sys
from echokern._cli import app
for words in (["--help"], ["forecast", "--help"]):
    app(words, standalone_mode=False)
print({"numpy", "scipy", "numba", "pandas", "sklearn", "matplotlib"} & set(sys.modules))
"""
    assert python(code).endswith("set()\n")


@pytest.mark.parametrize("method", ["reservoir", "kernel", "delays"])
def test_forecast_prints_the_next_rows(cli, method):
    forecast = table(cli(f"forecast wave.csv --horizon 10 --method {method}").out)
    assert (forecast.index.name, list(forecast.index), list(forecast)) == (
        "step",
        [*range(400, 410)],
        ["level"],
    )
    assert_allclose(forecast["level"], WAVE[400:], atol=0.01)


@pytest.mark.parametrize("width", [1, 3, 20])
def test_npy_in_and_out_with_a_plot(cli, width):
    np.save("in.npy", np.tile(WAVE[:400, None], width))
    assert cli("forecast in.npy --horizon 10 --output out.npy --plot out.png").out == ""
    assert_allclose(np.load("out.npy"), np.tile(WAVE[400:, None], width), atol=0.01)
    assert image.imread("out.png").std() > 0.05


def test_simulate_then_forecast(cli):
    cli("simulate lorenz63 --steps 2000 --output lorenz.csv")
    forecast = table(cli("forecast lorenz.csv --horizon 20").out)
    assert_allclose(forecast.index, 0.02 * np.arange(2000, 2020))
    assert_allclose(forecast, ek.datasets.lorenz63(2020)[2000:], atol=0.5)
    field = table(cli("simulate kuramoto-sivashinsky --steps 3 --seed 2").out)
    assert_allclose(field, ek.datasets.kuramoto_sivashinsky(3, random_state=2))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv --horizon 3 --output kept.csv", "absent.csv"),
        ("empty.csv --horizon 3 --output kept.csv", "empty.csv"),
        ("wave.csv --horizon 0 --output kept.csv", "horizon"),
        ("wave.csv --horizon 3 --output wave.csv", "overwritten"),
        ("wave.csv --horizon 3 --output kept.csv --plot absent/x.png", "absent"),
        ("wave.csv --horizon 3 --output kept.csv --plot x.doc", ".png"),
        ("wave.csv --horizon 3 --output .", "folder"),
    ],
)
def test_a_mistake_gives_one_message_and_overwrites_nothing(cli, words, message):
    Path("kept.csv").write_text("precious")
    Path("empty.csv").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = cli(f"forecast {words}", status=2)
    assert printed.out == ""
    assert printed.err.count("Error:") == 1
    assert message in printed.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
