"""The Dagster UI against `depthstore status`."""

import json
import os
import random
from pathlib import Path

import dagster as dg
import pytest
from typer.testing import CliRunner

from depthstore import FeatureStore
from depthstore.cli import make_app
from tests.orchestration.daemon import check_of, month_states, problems_of

DAYS = ["2016-11-30", "2016-12-01", "2016-12-31", "2017-01-01", "2017-03-15"]
ASSET_OF = {"quality": "quality_results", "source file (changed)": "books"}


def run(daemon, *arguments):
    return CliRunner().invoke(make_app(), [*map(str, arguments), "--lake", daemon.address])


def status(daemon, part):
    return json.loads(run(daemon, "status", "--show", part, "--format", "json").stdout)


def assert_agreement(daemon):
    assets, rows = daemon.assets(), {row["month"]: row for row in status(daemon, "months")}
    monthly = {name: month_states(node) for name, node in assets.items() if node["isPartitioned"]}
    months = assets["books"]["partitionKeys"]
    assert months == sorted(months)
    assert {month for month, row in rows.items() if row["books"]} <= set(months) <= set(rows)
    for month in months:
        row, behind = rows[month], {name for name, states in monthly.items() if states[month] != "FRESH"}
        if (after := next_month(month)) in rows and after not in months:
            # The month's last bar closes in the next one.
            row = {name: row[name] + rows[after][name] for name in ("stale", "unbuilt", "studies", "why")}
        assert bool(behind) == bool(row["stale"] or row["unbuilt"] or row["studies"]), (month, behind, row)
    for row in status(daemon, "tables"):
        node = assets[
            ASSET_OF.get(
                row["name"], row["name"].partition("@")[0].replace("measures", "outcomes").replace(".", "_")
            )
        ]
        shown = month_states(node)[row["month"]] if row["month"] else node["staleStatus"]
        # Dagster cannot take a materialization back, so a month that was empty and is now unbuilt is Unsynced.
        assert (
            shown
            in {"up to date": ["FRESH"], "stale": ["STALE"], "unbuilt": ["MISSING", "STALE"]}[row["state"]]
        ), row
        if row["month"] and shown == "FRESH":
            assert row["month"] not in node["assetPartitionStatuses"]["failedPartitions"]
    structure = check_of(assets["quality_results"], "book_structure")["partitionStatuses"]
    assert set(structure["failedPartitions"]) == {month for month in months if rows[month]["held_back"]}
    judged = {month for month, state in monthly["quality_results"].items() if state != "MISSING"}
    assert {*structure["succeededPartitions"], *structure["failedPartitions"]} == judged
    refused = [row["problem"] for row in status(daemon, "sources") if row["problem"]]
    assert problems_of(assets["sources"], "every_file_is_readable") == refused
    listed = {text[:7] for text in problems_of(assets["sources"], "no_month_is_stale")}
    assert {
        row["month"] for row in status(daemon, "tables") if row["month"] and row["state"] == "stale"
    } == listed


def next_month(month):
    year, number = divmod(int(month[:4]) * 12 + int(month[5:]), 12)
    return f"{year}-{number + 1:02}"


@pytest.mark.parametrize("seed", range(int(os.environ.get("DEPTHSTORE_TEST_SEEDS", "1"))))
def test_they_agree_after_every_step(daemon, drop, seed, tmp_path):
    rng = random.Random(seed)

    def some_months():
        months = daemon.assets()["books"]["partitionKeys"]
        return sorted(rng.sample(months, min(2, len(months))))

    def correct():
        return drop(
            rng.choice(sorted(path.stem for path in (tmp_path / "files").glob("20*"))), rng.random() < 0.5
        )

    steps = [
        lambda: run(daemon, "ingest", drop(rng.choice(DAYS))),
        lambda: run(daemon, "ingest", correct()),
        correct,
        lambda: (tmp_path / "files" / "notes.csv").write_text(f"not,a\nmarket,{rng.random()}\n"),
        lambda: run(daemon, "build", "--from", (month := some_months()[0]), "--to", month),
        lambda: daemon.backfill(some_months()[:1], ["volatility"]),
        lambda: daemon.backfill(some_months(), ["books", "forward_1m"], cancel_after=1),
        lambda: (daemon.tick(), daemon.tick(cancel=True)),
        daemon.tick,
    ]
    run(daemon, "ingest", drop(DAYS[3]), drop(DAYS[2], corrupt=True))
    for step in [lambda: None, *rng.sample(steps, len(steps)), lambda: run(daemon, "build")]:
        step()
        assert_agreement(daemon)
    assert {
        state for node in daemon.assets().values() for state in node.get("staleStatusByPartition", ())
    } == {"FRESH"}


def test_a_backfill_runs_the_chosen_months_and_builds_the_days_around_them(daemon, drop):
    days = [
        "2023-11-15",
        "2023-12-15",
        "2023-12-31",
        "2024-01-01",
        "2024-02-29",
        "2024-03-01",
        "2024-03-15",
        "2024-06-15",
    ]
    run(daemon, "ingest", *map(drop, days))
    assert [month for month in daemon.backfill(["2024-01", "2024-02"]) if month] == ["2024-01", "2024-02"]
    assets = daemon.assets()
    assert month_states(assets["volatility"]) == {
        **dict.fromkeys(["2023-11", "2023-12", "2024-03", "2024-06"], "MISSING"),
        **dict.fromkeys(["2024-01", "2024-02"], "FRESH"),
    }
    # A liquidity fold trains on all earlier months, but nothing needs more of March than its first day.
    assert [month_states(assets["quality_results"])[month] for month in ("2024-03", "2024-06")] == [
        "STALE",
        "MISSING",
    ]
    first_hour = "from features.volatility where date = '2024-01-01' and hour(ts) = 0"
    assert FeatureStore(daemon.address).sql(first_hour)["realised_vol_60m"].null_count() == 0
    assert_agreement(daemon)


def test_a_correction_marks_its_own_month_and_a_failed_check_says_what_to_do(daemon, drop):
    run(daemon, "ingest", drop("2024-01-15"), drop("2024-02-15"), drop("2024-03-15"))
    run(daemon, "build")
    daemon.assets()
    run(daemon, "ingest", path := drop("2024-02-15", corrupt=True))
    assets = daemon.assets()
    assert month_states(assets["bars_1m"]) == {"2024-01": "FRESH", "2024-02": "STALE", "2024-03": "FRESH"}
    assert set(month_states(assets["books"]).values()) == {"FRESH"}
    assert [text[:7] for text in problems_of(assets["sources"], "no_month_is_stale")] == ["2024-02"]
    run(daemon, "build")
    assets = daemon.assets()
    assert set(month_states(assets["bars_1m"]).values()) == {"FRESH"}
    (text,) = problems_of(assets["quality_results"], "book_structure")
    assert all(part in text for part in ("A 2024-02-15 is held back", str(path), "`accept` under [quality]"))
    assert all(
        check["description"] for node in assets.values() for check in node["assetChecksOrError"]["checks"]
    )
    shown = daemon.instance.get_latest_materialization_event(dg.AssetKey("level_completeness"))
    metadata = shown.asset_materialization.metadata
    assert [metadata[f"share_with_{k}_levels"].value for k in (5, 10, 20, 40)] == [1, 1, 0, 0]


def test_a_mistyped_source_path_is_a_failed_check(daemon):
    assert problems_of(daemon.assets()["sources"], "every_source_path_exists") == []
    settings = Path(daemon.address, "depthstore.toml")
    settings.write_text(settings.read_text().replace("../files", "../fiels"))
    (text,) = problems_of(daemon.assets()["sources"], "every_source_path_exists")
    assert "fiels does not exist" in text and "fiels does not exist" in run(daemon, "status").output
