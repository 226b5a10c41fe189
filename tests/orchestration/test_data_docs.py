import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from great_expectations.core.expectation_validation_result import ExpectationSuiteValidationResultSchema

from depthstore.orchestration.data_docs import serving_data_docs
from depthstore.quality.data_docs.publish import publish
from tests.deriving import judge
from tests.quality.days import add, changed, expectation, minute_books, take, with_settings

MARKUP = "<script>alert(1)</script> $column $$ {{ 7 * 7 }} <img src=x>"
OWN = expectation(
    MARKUP, "level_completeness", expect="ExpectColumnValuesToBeInSet", column="books", value_set=[1, MARKUP]
) + expectation(
    "worded",
    "level_completeness",
    expect="ExpectTableRowCountToEqual",
    value=24,
    description=f"Worded {MARKUP}",
)


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.pieces = set(), [], []
        self.feed(path.read_text())
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture
def judged(lake):
    files = (
        add(lake, "a", "A", minute_books()),
        add(lake, "b", "B", changed(minute_books(), [3], ask_size_1=0.0)),
    )
    judge(lake := with_settings(take(lake, *files), OWN))
    return lake


def folder(lake):
    return Path(lake.address, "quality", "data_docs")


def test_pages_name_each_failure_need_no_network_and_keep_the_users_text_as_text(judged):
    pages = {name: Parsed(folder(judged) / name) for name in publish(judged)}
    for name, page in pages.items():
        assert page.tags.isdisjoint({"script", "img", "link"})
        assert all(
            link == "#failures" or (folder(judged) / name).parent.joinpath(link).is_file()
            for link in page.links
        )
    assert all(
        each in pages["index.html"].text
        for each in ("structure: 1 error", "book_timing: passed", "expectations: 2 warnings")
    )
    structure = pages["book_structure/2025-01.html"].text
    assert (
        "failed positive_levels At most 0% of books have a price or size that is not positive." in structure
    )
    assert "bybit-linear B 2025-01-30 positive_levels held back 0.0694444% of books" in structure
    for name in ("suite", "2025-01"):
        own = pages[f"hourly_expectations/{name}.html"].text
        assert f"must belong to this set: 1 {MARKUP}" in own and f"Worded {MARKUP}" in own

    stored = json.loads(judged.storage.get("quality/results/book_structure/2025-01.json"))
    failed = [
        each for each in ExpectationSuiteValidationResultSchema().load(stored).results if not each.success
    ]
    assert [[*each.result["details"]["failed"]] for each in failed] == [["bybit-linear B 2025-01-30"]]


def test_only_changed_pages_are_written_and_an_unchanged_lake_is_spared_the_import(judged):
    def written():
        return {
            str(path.relative_to(folder(judged))): path.stat().st_ino
            for path in folder(judged).rglob("*.html")
        }

    publish(judged)
    before = written()
    code = (
        "import sys; from depthstore.lake import Lake; from depthstore.quality.data_docs.publish import publish; "
        "publish(Lake(sys.argv[1])); assert 'great_expectations' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, judged.address], check=True)
    assert written() == before

    publish(lake := with_settings(judged, ""))
    assert "2 instrument-days have not been judged" in Parsed(folder(lake) / "book_timing/2025-01.html").text
    assert written()["book_timing/suite.html"] == before["book_timing/suite.html"]
    assert not [path for path in Path(lake.address, "quality").rglob("*.*") if "hourly" in str(path)]


def test_the_server_writes_pages_when_they_are_asked_for_and_serves_nothing_else(judged):
    fetch = build_opener(ProxyHandler({})).open
    with serving_data_docs(judged, "127.0.0.1", 0) as address:
        assert not folder(judged).exists()
        assert b"positive_levels" in fetch(f"{address}/book_structure/2025-01.html").read()
        with pytest.raises(HTTPError, match="404"):
            fetch(f"{address}/../../depthstore.toml")
