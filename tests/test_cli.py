import io
from pathlib import Path

import matplotlib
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


@pytest.mark.parametrize("method", ["auto", "reservoir", "kernel", "delays"])
def test_forecast_prints_the_next_rows(cli, method):
    forecast = table(cli(f"forecast wave.csv --horizon 10 --method {method}").out)
    assert (forecast.index.name, list(forecast.index), list(forecast)) == ("step", [*range(400, 410)], ["level"])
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


def daily(n_rows=410):
    days = pd.date_range("2020", periods=n_rows, name="day")
    push = np.sin(np.arange(n_rows) ** 2.0)
    return pd.DataFrame({"level": WAVE[:n_rows] + push, "push": push}, days)


def test_trailing_rows_with_inputs_are_the_future(cli):
    frame = daily()
    frame.assign(level=frame.level[:400]).to_csv("in.csv")
    forecast = table(cli("forecast in.csv --inputs push --method delays").out)
    assert list(forecast.index) == list(frame.index[400:].strftime("%Y-%m-%d"))
    assert_allclose(forecast["level"], frame.level[400:], atol=0.01)
    assert "10 future rows" in cli("forecast in.csv --inputs push --horizon 11", status=2).err


def test_fit_then_forecast_and_update(cli):
    frame = daily().assign(level=WAVE)[["level"]]
    for name, rows in {"old": frame[:300], "all": frame[:400], "new": frame[300:303], "early": frame[70:100]}.items():
        rows.to_csv(f"{name}.csv")
    cli("fit old.csv --horizon 5 --output m.ekm --keep-learning")
    assert cli("forecast --model m.ekm --horizon 5 --plot m.png").out == cli("forecast old.csv --horizon 5").out

    def starts_at(row, file=""):
        forecast = table(cli(f"forecast --model m.ekm --horizon 5 {file}").out)
        assert forecast.index[0] == str(frame.index[row].date())
        assert_allclose(forecast["level"], WAVE[row : row + 5], atol=0.01)

    starts_at(400, "all.csv")
    starts_at(303, "new.csv")
    starts_at(100, "early.csv")
    cli("update m.ekm new.csv")
    starts_at(303)
    assert "97 rows were new" in cli("update m.ekm all.csv --learn").err
    assert "0 rows were new" in cli("update m.ekm all.csv").err
    starts_at(400)


def test_a_saved_model_takes_its_future_inputs_from_a_file(cli):
    frame = daily()
    frame[:400].to_csv("past.csv")
    frame[400:].assign(level=np.nan)[["push", "level"]].to_csv("future.csv")
    cli("fit past.csv --inputs push --method delays --output m.ekm")
    assert_allclose(table(cli("forecast --model m.ekm future.csv").out)["level"], frame.level[400:], atol=0.01)
    assert "push" in cli("forecast --model m.ekm --horizon 3", status=2).err
    assert "--keep-learning" in cli("update m.ekm past.csv --learn", status=2).err
    assert "overwritten" in cli("fit past.csv --output past.csv", status=2).err
    assert "not an echokern model" in cli("forecast --model past.csv --horizon 3", status=2).err


def test_a_model_fitted_on_arrays_serves_the_command_line(cli):
    ek.Forecaster().fit(WAVE[:300]).save("m.ekm")
    assert_allclose(table(cli("forecast --model m.ekm wave.csv --horizon 10").out)["y1"], WAVE[400:], atol=0.01)


def test_column_names_stay_text(cli):
    names = ["=1+1", "$x_1$", "[red]", r"$\oops$"]
    pd.DataFrame(dict.fromkeys(names, WAVE)).to_csv("in.csv", index=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        printed = cli("forecast in.csv --horizon 3 --output out.csv --plot out.svg")
    assert Path("out.csv").read_text().startswith("step,'=1+1,$x_1$,[red],")
    assert list(ek.read_table("out.csv").columns) == names
    assert all(f">{name}</text>" in Path("out.svg").read_text() for name in names)
    assert "'=1+1', '$x_1$', '[red]'" in printed.err


def test_a_noisy_file_gets_a_steady_forecast(cli, rng):
    hours = np.arange(3100)
    counts = 100 * np.maximum(np.sin(hours * np.pi / 12), 0.05) ** 2
    pd.DataFrame({"count": rng.poisson(counts * rng.uniform(0.6, 1.4, 3100))[:3000]}).to_csv("in.csv", index=False)
    assert ek.metrics.rmse(counts[3000:], table(cli("forecast in.csv --horizon 100").out)["count"]) < 10


def test_a_saved_model_goes_by_names_and_dates(cli):
    frame = daily().assign(other=lambda frame: 2 * frame.level + 5)
    frame[:400].to_csv("past.csv")
    frame[["push"]][400:].to_csv("future.csv")
    frame[["push"]][403:].to_csv("late.csv")
    frame.assign(level=frame.level[:400], other=frame.other[:400]).to_csv("all.csv")
    cli("fit past.csv --inputs push --method delays --output m.ekm")
    for words in ("future.csv", "all.csv --columns other,level"):
        forecast = table(cli(f"forecast --model m.ekm {words}").out)
        assert_allclose(forecast[["level", "other"]], frame[["level", "other"]][400:], atol=0.01)
    assert "no single row for 2021-02-04" in cli("forecast --model m.ekm late.csv", status=2).err


def test_update_places_a_single_row_and_doubts_a_long_gap(cli):
    pd.DataFrame({"t": np.arange(400) / 2, "u": WAVE[:400]}).to_csv("in.csv", index=False)
    cli("fit in.csv --output m.ekm")
    assert "data file" in cli("fit in.csv --output wave.csv", status=2).err
    Path("row.csv").write_text("t,u\n500,0.5\n")
    assert "Check that time" in cli("update m.ekm row.csv", status=2).err
    Path("row.csv").write_text(f"t,u\n201.5,{WAVE[403]}\n")
    assert "gap of 3" in cli("update m.ekm row.csv").err
    forecast = table(cli("forecast --model m.ekm --horizon 2").out)
    assert_allclose(forecast.reset_index(), [[202, WAVE[404]], [202.5, WAVE[405]]], atol=0.01)


def shop(rng, n_rows=240):
    days = pd.date_range("2022", periods=n_rows, name="day")
    sky = rng.choice(["sun", "rain", "snow"], n_rows)
    sales = 100 + 0.1 * np.arange(n_rows) + 20 * (days.day_of_week == 5) + 30 * (sky == "sun") - 10 * (sky == "snow")
    return pd.DataFrame({"sales": sales + rng.normal(size=n_rows), "sky": sky}, days)


def test_coverage_adds_and_shades_an_interval(cli, rng):
    shop(rng)[["sales"]].to_csv("in.csv")
    printed = cli("forecast in.csv --horizon 14 --coverage 0.9 --effort quick --plot out.svg")
    forecast = table(printed.out)
    assert list(forecast) == ["sales", "sales_lower", "sales_upper"]
    assert ((forecast.sales_lower < forecast.sales) & (forecast.sales < forecast.sales_upper)).all()
    assert "Chose" in printed.err
    assert "PolyCollection" in Path("out.svg").read_text()
    cli("fit in.csv --horizon 14 --effort quick --output m.ekm")
    assert cli("forecast --model m.ekm --horizon 14 --coverage 0.9").out == printed.out
    assert "--horizon 15" in cli("forecast --model m.ekm --horizon 15 --coverage 0.9", status=2).err
    assert "--seasons" in cli("forecast in.csv --horizon 2 --seasons weekly", status=2).err


@pytest.mark.parametrize("option", ["--inputs", "--categories"])
def test_inputs_may_be_categories(option, cli, rng):
    frame = shop(rng)
    if option == "--categories":
        frame["sky"] = frame.sky.map({"rain": 1, "sun": 2, "snow": 3})
    frame.assign(sales=frame.sales[:230]).to_csv("in.csv")
    printed = cli(f"forecast in.csv {option} sky --effort quick")
    assert "'sky' has 3 categories" in printed.err
    assert abs(table(printed.out).sales.to_numpy() - frame.sales[230:]).mean() < 4
    cli(f"fit in.csv {option} sky --horizon 10 --effort quick --output m.ekm")
    assert_allclose(table(cli("forecast --model m.ekm in.csv").out), table(printed.out))


def test_backtest(cli, rng):
    shop(rng)[["sales"]].to_csv("in.csv")
    printed = cli("backtest in.csv --horizon 7 --origins 4 --effort quick --plot out.png")
    errors = table(printed.out)
    assert list(errors) == ["model", "persistence", "seasonal naive", "coverage"]
    assert list(errors.index) == [*range(1, 8)]
    assert "From 4 origins, the first at 2022-08-01" in printed.err
    assert image.imread("out.png").std() > 0.02
    assert "fewer origins" in cli("backtest in.csv --horizon 235", status=2).err


def test_noise_gets_a_naive_forecast_and_a_word(cli, rng):
    np.save("in.npy", rng.normal(size=500))
    assert cli("forecast in.npy --horizon 5 --effort quick").err.count("No model beat the mean forecast") == 1


@pytest.fixture
def drawn(monkeypatch):
    """The points of each line on the first axes of the newest plot."""
    lines = []

    def keep(figure, path, **_):
        Path(path).touch()
        lines[:] = [line.get_xydata() for line in figure.axes[0].lines]

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", keep)
    return lines


def tank(setting, n_rows=60, start=0.0):
    """It settles at ten times the setting."""
    level = 10 * setting + (start - 10 * setting) * 0.9 ** np.arange(n_rows)
    return pd.DataFrame({"level": level, "valve": setting}, pd.Index(np.arange(n_rows) / 2, name="time"))


def linear(y, X=None):
    return ek.Forecaster(ek.Delays(2), alpha=0).fit(y, X)


def test_several_files_are_runs_and_the_forecast_follows_the_last(cli, monkeypatch):
    fitted = []

    def fit(model, y, X):
        fitted.append((model.objective, [len(run) for run in y], [run.valve.iloc[0] for run in X]))
        model = linear(y, X)
        model.summary_ = ""
        return model

    tank(1).to_csv("a.csv")
    tank(3, 70, start=50)[["valve", "level"]].to_csv("b.csv")
    tank(2, 50).to_csv("c.csv")
    cli("fit a.csv b.csv c.csv --inputs valve --method delays --effort quick --horizon 5 --output m.ekm")
    forecast = table(cli("forecast --model m.ekm a.csv --hold valve=1 --horizon 5").out)
    assert_allclose(forecast.level, tank(1, 65).level.iloc[60:], atol=0.05)
    assert "needs a FILE" in cli("forecast --model m.ekm --hold 1 --horizon 5", status=2).err
    assert "--learn" in cli("update m.ekm a.csv", status=2).err

    monkeypatch.setattr(ek.AutoForecaster, "fit", fit)
    printed = cli("forecast a.csv b.csv c.csv --inputs valve --hold 2 --horizon 5 --objective simulation")
    assert fitted == [("simulation", [60, 70, 50], [1, 3, 2])]
    assert "starts at the end of c.csv" in printed.err
    assert_allclose(table(printed.out).reset_index(), tank(2, 55).reset_index().iloc[50:, :2])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.csv a.csv", "Give each run once"),
        ("a.csv wave.csv", "same columns, but a.csv has 'level'"),
        ("a.csv slow.csv", "same step"),
        ("a.csv slow.csv --model m.ekm", "from one FILE"),
        ("--model m.ekm --objective simulation", "for a fit"),
        ("a.csv --hold valve=1", "--hold needs known inputs"),
        ("a.csv --inputs valve --hold tap=1", "the known inputs are 'valve', not 'tap'"),
        ("a.csv --inputs valve --hold valve=1,2", "one number"),
        ("a.csv --inputs valve --hold valve=1 --hold VALVE=2", "twice"),
        ("a.csv --truth a.csv", "no values for the forecast, which starts at 30"),
        ("a.csv --truth slow.csv --output slow.csv", "overwritten"),
        ("a.csv --columns level,valve --truth wave.csv", "wave.csv: "),
    ],
)
def test_runs_truths_and_held_inputs_that_do_not_fit(cli, words, message):
    tank(1).to_csv("a.csv")
    tank(2).iloc[::2].to_csv("slow.csv")
    assert message in cli(f"forecast {words} --horizon 3", status=2).err


def test_runs_may_follow_opening_hours(cli):
    hours = pd.date_range("2024-03-01", periods=24 * 22, freq="h", name="time")
    frame = pd.DataFrame({"level": WAVE[:132]}, hours[(hours.hour > 8) & (hours.hour < 15)])
    frame[:50].to_csv("a.csv")
    frame[50:120].to_csv("b.csv")
    forecast = table(cli("forecast a.csv b.csv --horizon 12 --method delays --effort quick --seasons none").out)
    assert list(forecast.index) == list(frame.index[120:].astype(str))
    assert_allclose(forecast.level, WAVE[120:132], atol=0.01)


def scores(printed):
    rows = printed.err.split("steps:\n")[1].splitlines()[1:]
    return {row.split()[0]: float(row.split()[1]) for row in rows}


@pytest.mark.filterwarnings("always:The input")
def test_the_truth_is_scored_by_time_and_gives_the_inputs(cli, drawn):
    frame = daily()
    linear(frame.push[:400].rename("level") * 2, frame[["push"]][:400]).save("m.ekm")
    truth = frame.assign(level=2 * frame.push + 1)
    truth.loc[truth.index[403], "level"] = np.nan
    truth[390:][::-1].to_csv("truth.csv")
    printed = cli("forecast --model m.ekm --truth truth.csv --plot out.png")
    assert_allclose(table(printed.out).level, 2 * frame.push[400:], atol=1e-9)
    assert "at 9 of 10 steps" in printed.err
    assert scores(printed)["model"] == pytest.approx(1)
    persistence = abs(truth.level[400:] - 2 * frame.push.iloc[399]).mean()
    assert scores(printed)["persistence"] == pytest.approx(persistence, rel=1e-3)
    assert_allclose(drawn[2][:, 1], truth.level[400:])

    printed = cli("forecast --model m.ekm --hold push=20 --horizon 3")
    assert_allclose(table(printed.out).level, 40)
    assert printed.err.count("Warning: The input 'push' reaches 20") == 1


@pytest.mark.parametrize("y", [pd.DataFrame({"level": WAVE[:400]}), WAVE[:400]], ids=["labelled", "array"])
def test_a_truth_without_times_goes_by_position(cli, y):
    linear(y).save("m.ekm")
    pd.DataFrame({"level": WAVE[400:] + 0.5}).to_csv("next.csv", index=False)
    np.save("next.npy", WAVE[400:] + 0.5)
    pd.DataFrame({"level": np.append(WAVE[:400], WAVE[400:] + 0.5)}).to_csv("whole.csv", index=False)
    for name in ("next.csv", "next.npy", "whole.csv"):
        printed = cli(f"forecast --model m.ekm wave.csv --truth {name}")
        assert len(table(printed.out)) == 10
        assert scores(printed)["model"] == pytest.approx(0.5)


def test_a_saved_models_forecast_is_drawn_straight_after_its_data(cli, drawn):
    linear(pd.DataFrame({"level": WAVE[:400]})).save("m.ekm")
    pd.DataFrame({"level": WAVE[400:405]}).to_csv("new.csv", index=False)
    for file, end in (("", 400), ("new.csv", 405)):
        cli(f"forecast --model m.ekm {file} --horizon 5 --plot out.png")
        steps = np.arange(end - 50, end + 5)
        assert_allclose(np.concatenate(drawn[:2]), np.column_stack([steps, WAVE[steps]]), atol=1e-9)
