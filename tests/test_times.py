import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import echokern as ek
from echokern._clock import Clock, as_times
from echokern._labelled import AlreadyReadError
from echokern._schema import read_given
from echokern._seasons import find_seasons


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
    assert find_seasons(read_given(pd.Series(y, hours), None, ("y", "X"), None)) == [24, 168]


def test_rows_that_were_read_and_rows_far_apart():
    y = wave(pd.date_range("2024", periods=100))
    with pytest.raises(AlreadyReadError):
        exact().fit(y.iloc[:80]).update(y.iloc[79:])
    assert_allclose(exact().fit(y.iloc[:80]).update(y.iloc[81:90:2]).forecast(3), y.iloc[90:93], atol=1e-8)
