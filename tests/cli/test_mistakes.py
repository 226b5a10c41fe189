"""A newcomer's mistakes get a message that names the remedy."""

import pytest
from typer.testing import CliRunner

from depthstore import DepthstoreError, FeatureStore
from depthstore.cli import make_app
from depthstore.lake import Lake, settings
from depthstore.operations.settings_check import MODELS
from tests.quality.days import with_settings


def run(*arguments):
    return CliRunner().invoke(make_app(), list(arguments))


def test_sql_on_an_unbuilt_view_says_to_build(lake):
    query = "select mid from features.book_state"
    assert "Run `depthstore build`" in str(run("sql", query, "--lake", lake.address).exception)
    with pytest.raises(DepthstoreError, match=r"no table features\.book_state\. Run `depthstore build`"):
        FeatureStore(lake.address).sql(query)


def test_working_inside_the_lake_makes_no_second_one(lake, monkeypatch):
    monkeypatch.chdir(lake.address)
    for opening in (Lake, Lake.create):
        with pytest.raises(DepthstoreError, match=r"--lake \."):
            opening("lake")


@pytest.mark.parametrize("command", ["build", "check"])
def test_every_section_is_validated_though_nothing_reads_it(lake, command):
    assert set(MODELS) == set(settings.SECTIONS)
    for section in settings.SECTIONS:
        with_settings(lake, f"[{section}{'.kraken' * (section == 'venues')}]\nmisspelt = 1")
        problem = str(run(command, "--lake", lake.address).exception)
        assert section in problem and ".misspelt is not a setting (there are: " in problem


def test_settings_that_name_nothing_are_pointed_out(lake):
    with_settings(
        lake, '[[ingest.sources]]\npath = "../nowhere"\n[quality]\naccept = ["bybit-spt A 2025-01-30"]'
    )
    done = run("build", "--lake", lake.address)
    assert done.exit_code == 0
    assert "nowhere does not exist" in done.stderr
    assert "accept names bybit-spt A 2025-01-30, which the lake lacks" in done.stderr
