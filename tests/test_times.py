import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas import offsets

import echokern as ek
from echokern._data.clock import Clock, as_times
from echokern._data.schema import read_batch
from echokern._data.seasons import calendar_seasons, find_seasons
from echokern._tables.resampling import resampled


def exact():
    return ek.Forecaster(ek.Delays(2), alpha=0)


def wave(index):
    return pd.Series(np.sin(0.3 * np.arange(len(index))), index, name="y")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "in.csv").write_text(text)
        return ek.read_table(tmp_path / "in.csv", **options)

    return read


def as_text(index):
    return index.map(pd.Timestamp.isoformat)


@pytest.mark.parametrize("zone", ["Europe/Paris", "Europe/Lisbon", "America/Toronto", "Australia/Lord_Howe"])
def test_text_with_changing_offsets_foresees_the_next_change(zone, read):
    whole = pd.date_range("2024-03-01", "2024-12-01", freq="30min", tz=zone)
    text = as_text(whole[:2500])
    for index in (as_times(text), read(wave(text).rename_axis("time").to_csv()).index):
        assert list(as_text(Clock.ending(index).labels(1, len(whole) - 2500))) == list(as_text(whole[2500:]))


def test_offsets_that_no_zone_has_go_on_at_the_last():
    index = as_times(pd.Index(["2024-01-10T01:00+01:00", "2024-01-10T04:00+03:00"]))
    assert str(Clock.ending(index).labels(1, 1)[0]) == "2024-01-10 05:00:00+03:00"


def test_local_shifts_follow_the_zone_of_the_fit():
    hours = pd.date_range("2024-03-01", "2024-11-30", freq="h", tz="Europe/Paris")
    summer = np.array([each.dst().seconds // 3600 for each in hours])
    named, fixed = Clock.ending(hours[:100]), Clock.ending(as_times(as_text(hours[:100])))
    later = hours[2000:2010]
    for ours, theirs in [(named, later), (named, later.tz_convert("UTC")), (fixed, as_times(as_text(later)))]:
        other = Clock.ending(theirs)
        assert_array_equal(ours.local_shifts(other, -2009, len(hours)), summer)
        assert_array_equal(ours.local_shifts(other, -1290, 9), summer[719:728])
        assert_array_equal(ours.local_shifts(other, 1, 1), [1])
    halves = Clock.ending(pd.date_range("2024-07-01", periods=9, freq="30min", tz="Europe/Paris"))
    assert_array_equal(halves.local_shifts(halves, 9000, 2), [-2, -2])
    for ours, theirs in [
        (hours[:100].tz_convert("UTC"), hours[:200]),
        (as_times(as_text(hours[:100])), hours[:200].tz_convert("UTC")),
        (hours[:100:2], later[::2]),
        (hours[:100].tz_localize(None), later.tz_localize(None)),
    ]:
        assert not Clock.ending(ours).local_shifts(Clock.ending(theirs), -50, 5000).any()


def test_a_zone_outlasts_rows_that_give_only_an_offset():
    hours = pd.date_range("2024-03-20", periods=300, freq="h", tz="Europe/Paris")
    model = exact().fit(wave(hours).iloc[:200]).update(wave(as_text(hours)).iloc[200:202])
    assert list(as_text(model.forecast(98).index)) == list(as_text(hours[202:]))


def test_seasons_are_found_across_clock_changes(rng):
    hours = pd.date_range("2024-02-01", "2024-12-01", freq="h", tz="America/Chicago")
    y = 30.0 * (hours.hour == 8) + 9 * (hours.day_of_week > 4) + rng.normal(size=len(hours))
    assert find_seasons(read_batch(pd.Series(y, hours), None, ("y", "X"), None)) == [24, 168]


def test_rows_that_were_read_and_rows_far_apart():
    y = wave(pd.date_range("2024", periods=100))
    assert_allclose(exact().fit(y.iloc[:80]).update(y.iloc[79:90]).forecast(3), y.iloc[90:93], atol=1e-8)
    assert_allclose(exact().fit(y.iloc[:80]).update(y.iloc[81:90:2]).forecast(3), y.iloc[90:93], atol=1e-8)


def where(freq, keep, zone=None, end="2024-06-30"):
    times = pd.date_range("2024-01-01", end, freq=freq, tz=zone)
    return pd.DatetimeIndex(times[keep(times)], freq=None)


def unnamed(*freqs, zone=None):
    parts = [pd.date_range("2005", "2024", freq=freq, tz=zone) for freq in freqs]
    return pd.DatetimeIndex(parts[0].append(parts[1:]).sort_values(), freq=None)


def unix(index, ticks=1):
    return pd.Index(index.as_unit("ms").asi8 * ticks // 1000)


def shop(t):
    return (t.hour >= 9) & (t.hour < 18)


def office(t):
    return shop(t) & (t.day_of_week < 5)


FIFTEENTHS = unnamed("MS") + pd.Timedelta(days=14)
PATTERNS = {
    "opening hours": (where("h", shop), [9, 63]),
    "closed weekends": (where("h", office), [9, 45]),
    "in a zone": (where("h", office, "America/Denver"), [9, 45]),
    "stored in UTC": (where("h", office, "Europe/Paris").tz_convert("UTC"), [9, 45]),
    "a lunch break": (where("30min", lambda t: office(t) & (t.hour != 12)), [16, 80]),
    "short Saturdays": (where("h", lambda t: office(t) | (shop(t) & (t.day_of_week == 5) & (t.hour < 13))), [49]),
    "nights": (where("h", lambda t: (t.hour > 19) | (t.hour < 2)), [6, 42]),
    "lessons": (where("15min", lambda t: office(t) & ((4 * t.hour + t.minute // 15) % 7 == 1)), [6, 30]),
    "three readings": (where("h", lambda t: t.hour.isin([7, 14, 21])), [3, 21]),
    "every three local hours": (where("h", lambda t: t.hour % 3 == 0, "Europe/Paris"), [8, 56]),
    "Monday to Saturday": (where("D", lambda t: t.day_of_week < 6), [6]),
    "Sunday to Thursday": (where("D", lambda t: ~t.day_of_week.isin([4, 5])), [5]),
    "three days a week": (where("D", lambda t: t.day_of_week.isin([0, 2, 4]), end="2025"), [3]),
    "1st and 15th": (unnamed("SMS"), [2, 24]),
    "15th and last": (unnamed("SME"), [2, 24]),
    "ten days": (where("D", lambda t: t.day.isin([1, 11, 21]), end="2028"), [3, 36]),
    "first working day": (unnamed("BMS"), [12]),
    "last working day": (unnamed("BME", zone="Europe/Paris"), [12]),
    "last working day of a quarter": (unnamed("BQE"), [4]),
    "first working day of a quarter": (unnamed("BQS"), [4]),
    "second Tuesday": (unnamed("WOM-2TUE"), [12]),
    "first and third Monday": (unnamed("WOM-1MON", "WOM-3MON"), [2, 24]),
    "last Friday": (unnamed(offsets.LastWeekOfMonth(weekday=4)), [12]),
    "pay days": (FIFTEENTHS.map(offsets.BDay().rollback).append(unnamed("BME")).sort_values(), [2, 24]),
    "Unix midnights": (unix(where("D", lambda t: t.day > 0, "Europe/Paris", "2024-11-05")), [7]),
    "Unix milliseconds": (unix(where("D", lambda t: t.day > 0, "America/New_York", "2024-11-10"), 1000), [7]),
    "Unix working days": (unix(where("D", lambda t: t.day_of_week < 5, "Australia/Sydney", "2024-10-15")), [5]),
    "Unix opening hours": (unix(where("h", office, "Europe/London")), [9, 45]),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_of_times_is_continued(name, tmp_path, read):
    index, seasons = PATTERNS[name]
    y = wave(index.rename("time"))
    past = y.iloc[:-30].drop(index[[20, 21, 33]])
    exact().fit(past).save(tmp_path / "m")
    model = ek.load(tmp_path / "m")
    clock = model.layout_.clock
    assert calendar_seasons(clock)[: len(seasons)] == seasons
    assert list(clock.labels(31 - len(y), len(y))) == list(index)
    for rows in (slice(None), slice(5, 8), slice(9, 10)):
        assert_array_equal(clock.positions(index[rows]), np.arange(31 - len(y), 31)[rows])
    pd.testing.assert_series_equal(model.forecast(30), y.iloc[-30:], check_freq=False, atol=1e-7)
    pd.testing.assert_series_equal(model.forecast(9, history=y.iloc[40:44]), y.iloc[44:53], check_freq=False, atol=1e-7)
    model.update(y.iloc[-30:-29]).update(y.iloc[[-28, -26]]).update(y.to_numpy()[-25:-20])
    pd.testing.assert_series_equal(model.forecast(20), y.iloc[-20:], check_freq=False, atol=1e-7)
    if getattr(index, "tz", None) is None:
        assert list(read(past.to_csv()).index) == list(index[:-30])
        for rows in ([3, 4, 5, 6], [7, 8, 10], range(11, 31)):
            assert list(read(y.iloc[rows].to_csv()).dropna().index) == list(index[rows])


@pytest.mark.parametrize("freq", ["h", "6h", "D", "W", "2W", "MS"])
def test_random_gaps_are_no_pattern(freq, rng):
    for _ in range(60):
        index = pd.date_range("1990", periods=rng.choice([30, 60, 120, 400]), freq=freq)
        kept = np.repeat(rng.random(len(index)) > rng.choice([0.03, 0.1, 0.3]), rng.choice([1, 4]))[: len(index)]
        kept[:2] = kept[-2:] = True
        clock = Clock.ending(index[kept])
        assert list(clock.labels(1 - len(index), len(index))) == list(index)


def test_holidays_and_late_clocks_do_not_hide_a_pattern(rng):
    hours = where("h", office)
    late = hours + pd.to_timedelta(rng.integers(-40, 90, len(hours)), "s")
    for past in (hours[:-50][~hours[:-50].day_of_year.isin([15, 50, 89])], late[:-50]):
        assert list(Clock.ending(past).labels(1, 50)) == list(hours[-50:])
    six_days = where("h", lambda t: shop(t) & (t.day_of_week < 6))
    assert Clock.ending(six_days[:162]).labels(1, 1)[0] == six_days[162]
    assert Clock.ending(hours[:90]).labels(1, 1)[0] == hours[90]
    ends = unnamed("BME")
    moved = ends.where(ends.month != 12, ends - pd.Timedelta(days=2))
    assert list(Clock.ending(moved[:-12]).labels(1, 12)) == list(ends[-12:])


def test_a_rare_row_outside_the_timetable_is_left_out_and_named(read):
    y = wave(where("h", office).rename("time"))
    extra = pd.concat([y, pd.Series(9.0, pd.to_datetime(["2024-02-04 10:00", "2024-06-15 10:00"]))]).sort_index()
    extra = extra.rename("y").rename_axis("time")
    with pytest.warns(UserWarning, match="2024-02-04 10:00"):
        model = exact().fit(read(extra[:"2024-06-13"].to_csv())["y"])
    with pytest.raises(ValueError, match="no row at times such as 2024-06-15 10:00"):
        model.update(extra["2024-06-15":"2024-06-15"])
    with pytest.warns(UserWarning, match="2024-06-15 10:00"):
        model.update(extra["2024-06-14":"2024-06-17"])
    pd.testing.assert_series_equal(model.forecast(9), y["2024-06-18":"2024-06-18"], check_freq=False, atol=1e-7)


HOLIDAYS = pd.date_range("1990", "2100", freq="YS").append(pd.date_range("1990", "2100", freq="YE"))
OFFSETS = [
    *("B", "3B", "C", "2C", "W-WED", "4W", "30D", "ME", "2MS", "SME"),
    *("SMS-10", "3SME", "BME", "2BMS", "CBME", "CBMS", "QE-FEB", "QS", "BQE", "BQS"),
    *("YE-FEB", "YS", "BYE", "BYS"),
    *(
        "WOM-3FRI",
        "RE-N-DEC-FRI",
        "RE-L-JAN-SAT",
        "REQ-N-DEC-FRI-1",
        "REQ-L-MAR-SAT-4",
        "bh",
        "3bh",
        "cbh",
        "25h",
        "7min",
    ),
    *("us",),
    offsets.Easter(),
    offsets.LastWeekOfMonth(weekday=6),
    offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu", holidays=HOLIDAYS),
    offsets.CustomBusinessDay(calendar=np.busdaycalendar("1111110", ["1990-04-03"])),
    offsets.CustomBusinessMonthBegin(holidays=HOLIDAYS),
    offsets.CustomBusinessMonthEnd(holidays=HOLIDAYS),
    offsets.CustomBusinessHour(start=["08:00", "13:30"], end=["12:00", "17:30"], holidays=["1990-01-12"]),
    offsets.BusinessHour(start="22:00", end="04:00"),
    pd.DateOffset(years=1),
    pd.DateOffset(months=1, day=31),
    pd.DateOffset(weeks=2),
    pd.DateOffset(days=1, hours=2),
]


@pytest.mark.parametrize("freq", OFFSETS, ids=lambda freq: str(freq)[:30])
def test_every_offset_of_pandas_is_continued_both_ways(freq, tmp_path):
    y = wave(pd.date_range("1990-01-31", periods=90, freq=freq))
    exact().fit(y.iloc[:60]).save(tmp_path / "m")
    model = ek.load(tmp_path / "m")
    clock = model.layout_.clock
    for first in range(0, 70, 3):
        assert list(clock.labels(first - 59, 5)) == list(y.index[first : first + 5])
        assert_array_equal(clock.positions(y.index[first : first + 2]), [first - 59, first - 58])
    assert all(length >= 2 for length in calendar_seasons(clock))
    pd.testing.assert_series_equal(model.update(y.iloc[61:63]).forecast(27), y.iloc[63:], check_freq=False, atol=1e-7)


@pytest.mark.parametrize("freq", ["240h", "10D", "W", "B", "MS", "YE", "BME", "SMS"])
@pytest.mark.parametrize("named", [True, False])
def test_nanosecond_dates_go_on_past_2262(freq, named):
    past = pd.date_range(end="2261-12-31", periods=60, freq=freq, unit="ns")
    whole = pd.date_range(past[0].as_unit("us"), periods=200, freq=freq, unit="us")
    model = exact().fit(wave(past if named else pd.DatetimeIndex(past, freq=None)))
    assert list(model.forecast(140).index) == list(whole[60:])
    assert list(model.update(wave(whole).iloc[60:190]).forecast(10).index) == list(whole[190:])


def test_resampling_leaves_out_steps_that_are_partly_covered(rng):
    def days(index, step="1D"):
        notes = []
        frame = resampled(wave(index).to_frame(), step, notes)
        return f"{frame.index[0]:%m-%d} {frame.index[-1]:%m-%d}", " ".join(notes)

    hours = pd.date_range("2024-01-01", "2024-02-09 23:00", freq="h")
    uneven = hours + pd.to_timedelta(rng.integers(0, 3600, len(hours)), "s")
    for index in (hours, hours[office(hours)], uneven):
        assert days(index) == ("01-01 02-09", "")
        span, note = days(index[4:-4])
        assert span == "01-02 02-08"
        assert "first step, at 2024-01-01" in note
        assert "last step, at 2024-02-09" in note
    assert days(pd.bdate_range("2024-01-01", "2024-03-29"), "1MS") == ("01-01 03-01", "")
    assert days(pd.bdate_range("2024-01-01", "2024-03-28"), "1MS")[0] == "01-01 02-01"
    frame = pd.DataFrame({"load": wave(hours).iloc[:-60], "input": 1.0}, hours)
    assert str(resampled(frame, "1D", [])["load"].last_valid_index().date()) == "2024-02-06"


HOURS = pd.date_range("1999-12-25", periods=300, freq="h")
DAYS = pd.date_range("1999-06-01", periods=400)
CALENDARS = [
    ("YY MM DD hh mm", "%Y %m %d %H %M", HOURS),
    ("#YY MM DD hh mm", "%y %m %d %H %M", HOURS + pd.Timedelta(minutes=50)),
    ("YY MM DD hh mm", "%Y %m %d %H %M", pd.date_range("2024-02-28", periods=300, freq="10min")),
    ("Year Mo Da", "%Y %m %d", DAYS),
    ("Day Month Year", "%d %m %Y", DAYS),
    ("YEAR DOY", "%Y %j", DAYS),
    ("year month day doy weekday", "%Y %m %d %j %w", DAYS),
    ("Year Day Hour", "%Y %j %H", HOURS),
    ("year doy hhmm", "%Y %j %H%M", HOURS),
    ("year month day time", "%Y %m %d %H:%M", HOURS),
    ("yr mo dy hr min sec", "%Y %m %d %H %M %S", pd.date_range("2024-02-28 23:50", periods=300, freq="5s")),
    ("year week", "%G %V", pd.date_range("2019-01-07", periods=160, freq="7D")),
    ("year month", "%Y %m", pd.period_range("2005-01", periods=60, freq="M")),
    ("date hour", "%Y-%m-%d %H", HOURS),
    ("date hh mm", "%Y%m%d %H %M", HOURS),
    ("date year month day hour", "%Y-%m-%dT%H:%M %Y %m %d %H", HOURS),
    ("date YY MM DD hh mm", "%Y-%m-%dT%H:%M %y %m %d %H %M", HOURS),
    ("month day hour", "%m %d %H", pd.date_range("2001-12-25", periods=300, freq="h")),
]


@pytest.mark.parametrize(("names", "form", "index"), CALENDARS, ids=[each[0] for each in CALENDARS])
def test_calendar_columns_make_up_the_time(names, form, index, read, rng):
    lines = [f"{time} {rng.normal():.2f}\n" for time in index.strftime(form)]
    for rows in (slice(None), slice(23, 25), slice(5, 6)):
        frame = read(f"{names} wind\n" + "".join(lines[rows]))
        assert list(frame.columns) == ["wind"]
        assert list(frame.index) == list(index[rows])


@pytest.mark.parametrize("name", ["hours", "mm", "min", "days"])
@pytest.mark.parametrize("time", ["year,month,day", "year,month,day,hour", "date"])
def test_measurements_named_like_a_time_stay_signals(name, time, read, rng):
    index = HOURS if "hour" in time else DAYS
    frame = pd.DataFrame({part: getattr(index, part) for part in time.split(",")})
    frame[name] = rng.integers(1, 12, len(index)) * (rng.random(len(index)) < 0.3)
    table = read(frame.to_csv(index=False))
    assert list(table.columns) == [name]
    assert list(table.index) == list(index)


def test_names_alone_do_not_make_a_calendar(read, rng):
    frame = pd.DataFrame(rng.integers(1, 30, (400, 3)), DAYS.rename("date"), ["day", "night", "second"])
    assert list(read(frame.to_csv()).columns) == ["day", "night", "second"]


def test_a_calendar_without_names(read, rng):
    frame = read("".join(f"{time:%Y %m %d %H} {rng.normal():.2f}\n" for time in HOURS[:100]))
    assert (frame.shape[1], list(frame.index)) == (1, list(HOURS[:100]))


def test_a_decimal_year_is_no_signal(read, rng):
    months = pd.period_range("2005-01", periods=60, freq="M")
    decimal = np.round(months.year + (months.month - 0.5) / 12, 4)
    frame = pd.DataFrame({"year": months.year, "month": months.month, "when": decimal, "ppm": rng.normal(size=60)})
    for dropped, index in (([], months), (["month"], decimal)):
        table = read(frame.drop(columns=dropped).to_csv(index=False))
        assert list(table.columns) == ["ppm"]
        assert list(table.index) == list(index)


def test_calendar_columns_that_are_no_date(read):
    with pytest.raises(ValueError, match=r"Line 3.*not a valid year, month, day"):
        read("year,month,day,u\n2023,2,28,1\n2023,2,29,5\n2023,3,1,2\n")


def test_resampling_keeps_closed_times_closed(read):
    text = wave(where("10min", office).rename("time")).to_csv()
    assert list(read(text, resample="1h").index) == list(where("h", office))
    assert list(read(text, resample="1D").index) == list(pd.bdate_range("2024-01-01", "2024-06-28"))


def test_a_short_file_may_span_a_weekend_of_minutes(read):
    minutes = where("min", office)[2660:2740].rename("time")
    assert list(read(wave(minutes).to_csv()).dropna().index) == list(minutes)


def test_one_unix_time_is_not_taken_for_a_date():
    y = wave(pd.Index(2011062000 + 86400 * np.arange(-50, 3)))
    assert_array_equal(exact().fit(y.iloc[:50]).update(y.iloc[50:51]).forecast(2).index, y.index[51:])


@pytest.mark.parametrize(
    ("form", "given"), [("%Y-%m-%dT%H:%M:%SZ", True), ("%d/%m/%Y %H:%M %z", True), ("%d.%m.%Y %H:%M:%S%z", False)]
)
def test_offsets_in_other_formats(form, given, read):
    hours = pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris" if "%z" in form else "UTC")
    frame = read(wave(hours.strftime(form).rename("time")).to_csv(), date_format=form if given else None)
    assert list(as_text(frame.index)) == list(as_text(hours))
