from pathlib import Path

import pytest

from depthstore.ingest.calendar import derivations, releases
from depthstore.ingest.calendar.derivations import problems
from tests.deriving import derive, left_to_do
from tests.ingest.calendar.reading import utc
from tests.ingest.calendar.test_tables import table, written
from tests.streams import load

HEADER = "date,time,currency,impact,event,actual,forecast"
CLAIMS = "2025-03-06,13:30,USD,High,Unemployment Claims,,230K"


def reported(lake):
    return {Path(path).name: sentence for path, sentence in problems(lake.latest())}


@pytest.mark.parametrize(("clock", "known"), [("07:00", "09:00:01"), ("11:00", "11:00:01")])
def test_the_file_whose_zone_was_checked_gives_the_time(lake, tmp_path, caplog, clock, known):
    checked = written(tmp_path, "checked.csv", HEADER, "2025-03-06,09:00,EUR,High,Orders,,1.0%", CLAIMS)
    other = written(tmp_path, "other.csv", HEADER, f"2025-03-06,{clock},EUR,High,Orders,1.5%,1.1%")
    load(lake, checked, other, tz="UTC")
    assert table(lake).filter(name="Orders")[
        "release_at", "available_at", "actual", "forecast", "file"
    ].rows() == [(utc("2025-03-06 09:00"), utc(f"2025-03-06 {known}"), 1.5, 1.0, "checked.csv")]
    ((name, sentence),) = reported(lake).items()
    assert name == "other.csv" and f"{clock} UTC against 2025-03-06 09:00 UTC" in sentence
    assert sentence in caplog.text


def test_a_second_release_of_one_name_is_no_disagreement(lake, tmp_path):
    speech = "USD,Low,Governor Speaks,,"
    paths = [
        written(tmp_path, "checked.csv", HEADER, CLAIMS, f"2025-03-06,20:00,{speech}"),
        written(tmp_path, "next.csv", HEADER, f"2025-03-07,08:00,{speech}"),
        written(tmp_path, "fuller.csv", HEADER, f"2025-03-06,15:00,{speech}", f"2025-03-06,20:00,{speech}"),
    ]
    load(lake, *paths, tz="UTC")
    assert table(lake)["release_at"].dt.hour().to_list() == [13, 15, 20, 8]
    assert not reported(lake)


def test_actuals_that_differ_are_all_kept_and_reported(lake, tmp_path):
    row = "2025-03-06,09:00,EUR,High,CPI"
    paths = [
        written(tmp_path, "a.csv", HEADER, f"{row},0.4%,0.3%", f"{row},3.1%,2.9%"),
        written(tmp_path, "b.csv", HEADER, f"{row},0.40%,0.3%"),
    ]
    load(lake, *paths, tz="UTC")
    assert table(lake)["actual"].to_list() == [0.4, 3.1] and not reported(lake)
    load(lake, written(tmp_path, "c.csv", HEADER, f"{row},0.5%,0.3%"), tz="UTC")
    assert sorted(table(lake)["actual"]) == [0.4, 0.5, 3.1]
    assert any("c.csv" in each and "on the actual of 'CPI'" in each for each in reported(lake).values())


def test_rows_that_an_earlier_reader_stored_are_restated_or_kept(lake, tmp_path, monkeypatch):
    twins = [f"2025-03-06,09:00,EUR,High,{{}},{actual}," for actual in (0.4, 3.1)]
    here, gone = (
        written(tmp_path, name, HEADER, *(each.format(name) for each in twins)) for name in ("here", "gone")
    )
    late = written(tmp_path, "late", HEADER, "2025-03-08,13:30,USD,High,Nonfarm Payrolls,1,")
    with monkeypatch.context() as earlier:
        earlier.setattr(derivations, "_READING", "calendar_sources@1")
        earlier.setattr(releases, "without_repeats", lambda rows: rows.head(1))
        earlier.setattr(releases, "check_weekdays", lambda table, rows: None)
        load(lake, here, gone, late, tz="UTC")
    gone.unlink()
    derive(lake, "market")
    assert table(lake)["file", "actual"].rows() == [("gone", 0.4), ("here", 0.4), ("here", 3.1), ("late", 1)]
    assert not left_to_do(lake, "market")
    assert "1 day late" in reported(lake)["late"]
