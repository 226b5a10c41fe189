"""Event studies on a synthetic market, against plain loops over `get_features` and the known truth."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from statistics import fmean, stdev

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

from depthstore import DepthstoreError, FeatureStore
from depthstore.cli import make_app
from depthstore.ingest.pipeline import ingest
from depthstore.lake import Day, Lake
from depthstore.times import from_micros
from tests.deriving import give_verdicts
from tests.feature_store.event_study.markets import WINDOW, coverage, designs, event_lake, study_of
from tests.feature_store.lakes import VENUE, build_views

DAYS, SYMBOL, EFFECT = 112, "ABCUSDT", 2.0
DESIGNS = designs(DAYS, 0)
FEATURE = ["sizes:bid_size_1"]
WEEK, MINUTE = timedelta(weeks=1), timedelta(minutes=1)
SURVEYS = list(map(from_micros, DESIGNS["monthly"]))
OTHERS = [
    # At the end of the window that is a week after the first survey, and beyond that a week before the second.
    (SURVEYS[0] + WEEK + 45 * MINUTE, "GB", "Retail Sales", "low"),
    (SURVEYS[1] - WEEK + 55 * MINUTE, "JP", "Tankan", "high"),
    (SURVEYS[2], "CA", "Employment", "medium"),
    (datetime(2024, 1, 1, 0, tzinfo=UTC), "US", "Opening", "low"),
    (datetime(2024, 4, 21, 23, tzinfo=UTC), "US", "Closing", "low"),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    lake = event_lake(folder, DAYS, {SYMBOL: np.concatenate(list(DESIGNS.values()))}, EFFECT)
    rows = [*((each, "US", "Factory Survey", "high") for each in SURVEYS), *OTHERS]
    calendar = pl.DataFrame(rows, ["time", "country", "name", "importance"], orient="row")
    calendar.write_csv(folder / "calendar.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
    ingest(lake, [folder / "calendar.csv"])
    return FeatureStore(lake.address)


def shifts(study):
    controls = study.windows.filter(kind="control").group_by("event_at", maintain_order=True)
    return controls.agg("week_shift")["week_shift"].to_list()


def test_the_means_and_the_interval_are_those_of_a_plain_loop(store):
    study = store.event_study("factory survey", FEATURE, **WINDOW)
    weeks = [[2, 3], [-1, 1], [-1, 1], [-1, 1]]
    assert shifts(study) == weeks

    def size(at):
        return store.get_features([{"venue": VENUE, "symbol": SYMBOL, "ts": at}], FEATURE)[0, "bid_size_1"]

    assert study.frame["offset"].to_list() == [n * MINUTE for n in (-40, -20, 0, 20, 40)]
    for row in study.frame.iter_rows(named=True):
        times = [each + row["offset"] for each in SURVEYS]
        events = list(map(size, times))
        controls = [fmean(size(at + n * WEEK) for n in own) for at, own in zip(times, weeks, strict=True)]
        reach = stats.t.ppf(0.975, 3) * stdev(events) / 2
        assert (row["event_low"], row["event_high"]) == pytest.approx(
            fmean(events) + reach * np.array([-1, 1])
        )
        assert (row["event"], row["control"], row["events"]) == pytest.approx(
            (fmean(events), fmean(controls), 4)
        )
        assert row["difference"] == pytest.approx(fmean(events) - fmean(controls))
    assert study.summary["difference"].to_list() == pytest.approx(
        [study.frame["difference"][:3].mean(), study.frame["difference"][3:].mean()]
    )


def test_a_control_is_clean_over_the_whole_window(store):
    def second(**options):
        return shifts(store.event_study("Factory Survey", FEATURE, every="20m", **options))[1]

    assert second(window=("-40m", "40m")) == [-1, 1]
    assert second(window=("-40m", "60m")) == [-2, 1]
    assert second(window=("-40m", "60m"), avoid="medium") == [-1, 1]


def test_releases_are_chosen_by_name_country_and_importance(store):
    def events(*names, **options):
        study = store.event_study(list(names) or None, FEATURE, **WINDOW, **options)
        return study.windows.filter(kind="event")["at"].to_list()

    assert events("Factory Survey", "Employment") == SURVEYS
    assert events(country="USD", importance="high") == SURVEYS
    assert events(country=["Japan", "GB"]) == [OTHERS[0][0], OTHERS[1][0]]
    assert events(importance="high", start=SURVEYS[1], end=SURVEYS[3]) == SURVEYS[1:3]


def test_own_times_come_in_any_form_and_are_no_controls_of_each_other(store):
    times = [SURVEYS[1] + WEEK * n + 300 * MINUTE + n * MINUTE for n in range(3)]
    forms = times, pl.Series(times), pd.DatetimeIndex(times).tz_convert("Asia/Tokyo"), list(map(str, times))
    for form in forms:
        assert shifts(store.event_study(form, FEATURE, **WINDOW)) == [[-2, -1], [-2, 2], [1, 2]]


def test_it_says_what_it_left_out(store):
    alone = store.event_study([SURVEYS[1], "2030-01-01"], FEATURE, **WINDOW, start=SURVEYS[1], controls=0)
    assert alone.frame["event"].null_count() == 0 and alone.frame["difference"].count() == 0
    assert "1 of 2 events have no data" in repr(alone) and "no interval" in repr(alone)
    weekly = store.event_study([SURVEYS[0] + WEEK * n for n in range(16)], FEATURE, **WINDOW)
    assert "no event has a clean control" in repr(weekly) and weekly.frame["events"].to_list() == [16] * 5


def test_a_held_back_day_is_neither_event_nor_control(store, tmp_path):
    lake = Lake(shutil.copytree(store.address, tmp_path / "lake"))
    give_verdicts(lake, hold=[Day(VENUE, SYMBOL, each.date()) for each in (SURVEYS[0], SURVEYS[2] + WEEK)])
    build_views(lake, "sizes")
    study = FeatureStore(lake.address).event_study("Factory Survey", FEATURE, **WINDOW)
    assert shifts(study) == [[-1, 1], [-2, -1], [-1, 1]] and study.frame["events"].to_list() == [3] * 5


def test_intervals_cover_and_a_planted_effect_is_found(store):
    """Forty seeds of each design. `benchmarks/event_coverage.py` has more."""
    results = {name: coverage(study_of(store, SYMBOL, times), EFFECT) for name, times in DESIGNS.items()}
    for kind in ("event", "control", "difference"):
        assert 0.9 <= np.mean([each[kind] for each in results.values()]) <= 0.99
    assert results["irregular"]["found"].mean() >= 0.8 and results["two a weekday"]["found"].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": "survey"}, "no timed release named 'survey'. Nearest: Factory Survey"),
        ({"events": [datetime(2024, 2, 2)]}, "with a time zone"),
        ({"events": []}, "at least one time"),
        ({"events": ["2031-01-01"]}, "none of those features around any"),
        ({"events": SURVEYS, "country": "US"}, "Leave them out"),
        ({"country": "Narnia"}, "'Narnia' is not a country"),
        ({"country": "FR"}, "No such release"),
        ({"importance": "huge"}, "importance must be any of"),
        ({"window": ("5m", "-5m")}, "must run forward"),
        ({"window": "30m"}, "two offsets"),
        ({"every": "1us"}, "at most 100,000 offsets"),
        ({"every": "40ms", "features": ["sizes"], "controls": 52}, "more than a study holds"),
        ({"level": 95}, "between 0 and 1"),
        ({"features": ["sizes:word"]}, "is not a number"),
        ({"instruments": [(VENUE, "ABC")]}, "never seen"),
    ],
)
def test_mistakes(store, options, message):
    with pytest.raises(DepthstoreError, match=message):
        store.event_study(**{"events": "Factory Survey", "features": FEATURE} | options)


def test_the_plot_draws_the_frame(store):
    study = store.event_study("Factory Survey", [*FEATURE, "sizes:ask_size_1"], **WINDOW)
    drawn = {line.get_label(): line.get_xydata() for axes in study.plot().axes[2:] for line in axes.lines}
    for kind in ("event", "control", "difference"):
        assert drawn[kind].T.tolist() == [[-40, -20, 0, 20, 40], study.frame[kind][5:].to_list()]
    page = study._repr_html_()
    assert f"<td>{study.summary['difference'][-1]:.6g}</td>" in page and 'src="data:image/png' in page


def test_the_command_gives_the_same_study(store, tmp_path):
    study = store.event_study(SURVEYS, FEATURE, **WINDOW)
    (tmp_path / "times.txt").write_text("\r\n".join(map(str, SURVEYS)))
    common = ["--feature", *FEATURE, "--window", "-40m", "40m", "--every", "20m", "--lake", store.address]
    files = ["--plot", tmp_path / "a.png", "--output", tmp_path / "a.csv", "--format", "json"]
    for events in (["Factory Survey"], ["--times", tmp_path / "times.txt"]):
        result = CliRunner().invoke(make_app(), list(map(str, ["events", *events, *common, *files])))
        assert result.exit_code == 0, result.exception
        assert [row["difference"] for row in json.loads(result.stdout)] == study.summary[
            "difference"
        ].to_list()
        written = pl.read_csv(tmp_path / "a.csv")
        assert written["offset_seconds"][0] == -2400 and written["event"].equals(study.frame["event"])
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_study_imports_nothing_heavy(store):
    script = (
        "import sys, depthstore\n"
        f"depthstore.FeatureStore({store.address!r}).event_study(None, {FEATURE!r}, country='US')\n"
        "print({'dagster', 'great_expectations', 'numba', 'lightgbm', 'matplotlib', 'sklearn'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
