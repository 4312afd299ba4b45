import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import echokern as ek

T = np.arange(310)
WAVES = np.column_stack([np.sin(0.3 * T), 5 + np.cos(0.17 * T)])
INDEXES = {
    "range": pd.RangeIndex(310),
    "tens": pd.Index(10 * T + 7, name="n"),
    "seconds": pd.Index(np.round(0.02 * T, 2)),
    "hours across a clock change": pd.date_range("2024-10-14 12:00", periods=310, freq="h", tz="Europe/Paris"),
    "days across a clock change": pd.date_range("2023-12-28", periods=310, freq="D", tz="Europe/Paris"),
    "milliseconds": pd.date_range("2024", periods=310, freq="250ms"),
    "working days": pd.date_range("2024", periods=310, freq="B"),
    "weeks": pd.date_range("2024", periods=310, freq="W"),
    "month starts": pd.date_range("1990", periods=310, freq="MS"),
    "month ends": pd.date_range("1990", periods=310, freq="ME"),
    "quarter ends": pd.date_range("1900", periods=310, freq="QE"),
    "years": pd.date_range("1700", periods=310, freq="YS"),
    "the 30th": pd.DatetimeIndex([pd.Timestamp("1990-03-30") + pd.DateOffset(months=n) for n in range(310)]),
    "periods": pd.period_range("1990-01", periods=310, freq="M"),
    "durations": pd.timedelta_range(0, periods=310, freq="15min"),
}


def exact(**others):
    return ek.Forecaster(ek.Delays(2), alpha=0, **others)


@pytest.fixture
def frame():
    return pd.DataFrame(WAVES, pd.date_range("2020", periods=310, name="day"), ["a", "b"])


@pytest.mark.parametrize("name", INDEXES)
def test_the_index_is_continued_whatever_rows_are_absent(name, tmp_path):
    whole = pd.DataFrame(WAVES, INDEXES[name], ["a", "b"])
    for past in (whole.iloc[:300], whole.iloc[np.delete(np.arange(300), [1, 50, 51, 52, 298])], whole.iloc[299::-1]):
        model = exact().fit(past)
        model.save(tmp_path / "m")
        for forecast in (model.forecast(10), model.forecast(10, history=past), ek.load(tmp_path / "m").forecast(10)):
            pd.testing.assert_frame_equal(forecast, whole.iloc[300:], check_freq=False, atol=1e-8)
    model = exact().fit(whole.iloc[:280]).update(whole.iloc[280:290]).update(WAVES[290:295]).update(whole.iloc[299:300])
    pd.testing.assert_frame_equal(model.forecast(10), whole.iloc[300:], check_freq=False, atol=1e-8)


def test_rounded_and_jittered_times_keep_their_step(rng):
    for times in (np.round(np.arange(3000) / 60, 3), (np.arange(3000) + rng.uniform(-0.05, 0.05, 3000)) / 60):
        forecast = exact().fit(pd.Series(np.sin(np.arange(3000)), times)).forecast(60)
        assert_allclose(forecast.index, np.arange(3000, 3060) / 60, atol=1e-3)


def test_an_index_that_is_not_a_grid_is_refused(frame, rng):
    for index, message in [
        (np.sort(rng.uniform(0, 1, 310)), "uneven"),
        (np.r_[T[:200], T[:110]], "repeated"),
        (frame.index[np.r_[0, 2, 1, 3:310]], "out of order"),
    ]:
        with pytest.raises(ValueError, match=message):
            exact().fit(frame.set_axis(index))
    assert exact().fit(frame).forecast(1, history=frame.iloc[:302:7]).index[0] == frame.index[302]


def test_columns_are_matched_by_name(frame, rng):
    known = pd.DataFrame(rng.normal(size=(310, 2)), frame.index, ["p", "q"])
    y = frame.assign(a=frame.a + known.p)
    model = ek.Forecaster(ek.Delays(3), alpha=0).fit(y.iloc[:300], known)
    assert_allclose(model.forecast(10, known), y.iloc[300:], atol=1e-8)
    shuffled = y.iloc[:300][["b", "a"]].assign(other="text")
    forecast = model.forecast(10, known.iloc[300:, ::-1], history=shuffled, history_X=known[["q", "p"]])
    pd.testing.assert_frame_equal(forecast, y.iloc[300:], atol=1e-8)
    assert_allclose(model.update(y.iloc[300][::-1], known.iloc[300]).forecast(9, known), y.iloc[301:], atol=1e-8)
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        model.forecast(1, known, history=y[["a"]], history_X=known)
    with pytest.raises(ValueError, match="no single row for 2020-10-28"):
        model.forecast(5, known.iloc[:5])
    both = exact().fit([frame.iloc[:150], frame.iloc[150:300, ::-1]])
    assert_allclose(both.forecast(10, history=frame.iloc[:300]), frame.iloc[300:], atol=1e-8)


@pytest.mark.parametrize("strategy", [{}, {"strategy": "direct", "horizon": 10}])
@pytest.mark.parametrize("seed", range(5))
def test_gaps_are_never_learned_from_and_do_not_shift_time(seed, strategy, device):
    y, rng = WAVES[:300].copy(), np.random.default_rng(seed)
    y[rng.integers(0, 300, 8), rng.integers(0, 2, 8)] = np.nan
    y[:seed], y[100:130], y[300 - seed :] = np.nan, np.nan, np.nan
    model = exact(device=device, **strategy).fit(y)
    assert_allclose(model.forecast(10), WAVES[300:], atol=1e-7)
    assert_allclose(model.forecast(10, history=[y, WAVES[:300]]), [WAVES[300:]] * 2, atol=1e-7)


@pytest.mark.parametrize("features", [ek.Reservoir(300), ek.RecurrentKernel()])
def test_a_few_gaps_cost_little(features, lorenz):
    y = lorenz[:2000].copy()
    y[[300, 301, 900, 1500, 1501, 1502, 1990, 1999]] = np.nan
    assert_allclose(ek.Forecaster(features, alpha=1e-6).fit(y).forecast(20), lorenz[2000:2020], atol=0.5)


def test_what_gaps_leave_no_way_to_do(rng):
    with pytest.raises(ValueError, match="Column 1 of y has no values"):
        exact().fit(WAVES * [1, np.nan])
    with pytest.raises(ValueError, match="every step"):
        exact().fit(np.where(T % 2, np.nan, T))
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        exact().fit(WAVES, rng.normal(size=310)).forecast(2, [0, np.nan])
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        ek.Reservoir().fit([0, np.nan])


@pytest.mark.parametrize(("rule", "zone"), [("BME", None), ("SMS", None), ("bh", None), ("24h", "Europe/Paris")])
def test_an_index_that_names_its_calendar_keeps_it(rule, zone):
    whole = pd.Series(WAVES[:, 0], pd.date_range("2023-12-28 09:00", periods=310, freq=rule, tz=zone))
    model = exact().fit(whole.iloc[:280]).update(whole.iloc[283:300])
    pd.testing.assert_series_equal(model.forecast(10), whole.iloc[300:], check_freq=False, atol=1e-8)


def test_whole_numbers_that_are_months_go_on_as_months():
    months = pd.period_range("2012-01", "2013-12", freq="M").strftime("%Y%m").astype(int)
    assert str(exact().fit(pd.Series(WAVES[:24, 0], months)).forecast(1).index[0]) == "2014-01"


def test_labels_that_cannot_be_placed_are_refused(frame):
    for y in (frame.set_axis(frame.index.strftime("%d %b %Y")), pd.concat({"p": frame, "q": frame})):
        with pytest.raises(ValueError, match="not one of times"):
            exact().fit(y)
    with pytest.raises(ValueError, match="already read up to 299"):
        exact().fit(pd.DataFrame(WAVES[:300])).update(pd.DataFrame(WAVES))
    with pytest.raises(ValueError, match="1 values between its gaps"):
        exact().fit(WAVES[:, 0]).forecast(1, history=[np.nan, np.nan, 1.0])


def test_known_inputs_are_found_by_time_for_absent_rows_and_for_each_history(frame, rng):
    known = pd.Series(rng.normal(size=310), frame.index)
    y = known.shift(3, fill_value=0)
    model = ek.Forecaster(ek.Delays(4), alpha=0).fit(y.iloc[np.r_[:297, 299]], known)
    assert_allclose(model.forecast(3, known), y.iloc[300:303], atol=1e-8)
    histories = {"history": [y.iloc[:100], y.iloc[:200]], "history_X": [known, known]}
    for future in (known, [known, known]):
        assert_allclose(model.forecast(3, future, **histories)[..., 0], [y.iloc[100:103], y.iloc[200:203]], atol=1e-8)
    with pytest.raises(ValueError, match="no single row"):
        model.forecast(3, known.iloc[:3], **histories)


def test_names_count_in_metrics_and_feature_maps_too(frame):
    swapped, reservoir, kernel = frame[["b", "a"]], ek.Reservoir(9).fit(frame), ek.RecurrentKernel()
    assert ek.metrics.rmse(frame, swapped) == 0
    assert_allclose(reservoir.transform(swapped), reservoir.transform(frame))
    assert_allclose(kernel.gram(frame, swapped), kernel.gram(frame))
    with pytest.raises(ValueError, match="no single row"):
        ek.metrics.rmse(frame.iloc[:10], frame.iloc[5:15])
    with pytest.raises(ValueError, match="transpose"):
        ek.Reservoir().fit(np.ones((3, 5000)))


def test_a_plot_puts_the_forecast_after_the_newest_row(frame):
    history = frame.set_axis(frame.index.strftime("%Y-%m-%d")).iloc[::-1]
    forecast = exact().fit(history).forecast(5)
    for future in (forecast, forecast.to_numpy()):
        past, ahead = ek.plot.forecast(history, future, Figure().subplots()).lines[:2]
        assert (past.get_xdata()[-1], ahead.get_xdata()[0]) == (frame.index[-1], forecast.index[0])


@pytest.mark.parametrize(
    "freq",
    [
        pd.DateOffset(months=1),
        pd.DateOffset(days=1),
        "2B",
        "cbh",
        pd.offsets.LastWeekOfMonth(weekday=4),
        pd.offsets.BusinessHour(start="08:00", end="16:00"),
    ],
    ids=str,
)
def test_an_unusual_calendar_is_continued(freq):
    whole = pd.DataFrame(WAVES, pd.date_range("1990-01-08", periods=310, freq=freq))
    forecast = exact().fit(whole.iloc[:290]).update(whole.iloc[290:300]).forecast(10)
    pd.testing.assert_frame_equal(forecast, whole.iloc[300:], check_freq=False, check_column_type=False, atol=1e-8)


def test_arrow_times_and_text_with_changing_offsets_are_times():
    hours, days = INDEXES["hours across a clock change"], pd.date_range("2020", periods=310)
    for given, meant in (
        (pd.Index(days.astype("timestamp[ns][pyarrow]")), days),
        (pd.Index(days.date, dtype="date32[pyarrow]"), days),
        (hours.map(pd.Timestamp.isoformat), hours),
    ):
        forecast = exact().fit(pd.DataFrame(WAVES, given).iloc[:305]).forecast(5)
        assert list(forecast.index) == list(meant[305:])
        assert_allclose(forecast, WAVES[305:], atol=1e-8)


@pytest.mark.parametrize("freq", ["D", "MS"])
def test_days_as_text_keep_their_midnights_across_clock_changes(freq):
    days = pd.date_range("2000-01-01", periods=310, freq=freq, tz="Europe/Berlin")
    forecast = exact().fit(pd.DataFrame(WAVES, days.astype(str)).iloc[:200]).forecast(2)
    assert list(forecast.index) == list(days[200:202])


@pytest.mark.parametrize("kind", ["Int64", "UInt8", "int64[pyarrow]", "Float64", pd.SparseDtype(int), object])
def test_any_kind_of_numeric_column_is_numbers(kind):
    plain = pd.DataFrame({"count": T % 7})
    for y, X in ((plain.astype(kind), None), (plain["count"].astype(kind), None), (plain, (plain // 2).astype(kind))):
        model = ek.Forecaster(ek.Delays(7), alpha=0).fit(y, X)
        forecast = model.forecast(7, None if X is None else np.arange(310, 317) % 7 // 2)
        assert_allclose(np.ravel(forecast), np.arange(310, 317) % 7, atol=1e-8)
