"""Writing the pages that have changed into the lake. If none has, Great Expectations is not imported."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from string import Template
from typing import Any

import jinja2
import polars as pl
from filelock import FileLock

from depthstore.lake import Lake
from depthstore.market.schemas import is_synthetic
from depthstore.quality.data_docs.site import FOLDER, INDEX, Page, Suite, pages_of, stamp_of, suites_of
from depthstore.quality.outcomes import holds_back, results_in
from depthstore.quality.suites import suite_path

_RECORD = f"{FOLDER}/pages.json"
_MOST_LISTED = 1_000
_Entry = dict[str, Any]
"""What the lake records of a page: its stamp, the JSON file beside it, and its counts for the index."""


def publish(lake: Lake) -> list[str]:
    """Bring the Data Docs, and the suites and results as JSON, up to date. Gives the pages, relative to `FOLDER`."""
    storage = lake.storage
    with FileLock(storage.workspace / "data_docs.lock"):
        lake, before = lake.latest(), json.loads(storage.get(_RECORD) or b"{}")
        writer, suites, now = _Writer(lake), suites_of(lake), {}
        present = {each.path.removeprefix(storage.path(f"{FOLDER}/")) for each in storage.list(FOLDER, True)}
        kept = {path: entry for path, entry in before.items() if path in present}
        for suite in suites:
            entry = kept.get(suite.page(), {})
            now[suite.page()] = entry if entry.get("stamp") == stamp_of(lake, suite) else writer.suite(suite)
        pages = pages_of(lake, suites)
        for page in sorted(pages, key=lambda page: page.month):
            entry = kept.get(path := page.suite.page(page.month), {})
            now[path] = entry if entry.get("stamp") == page.stamp else writer.results(page)
        if now != before or INDEX not in present:
            months = sorted({page.month for page in pages}, reverse=True)
            writer.write(INDEX, "index.html", suites=suites, months=months, entries=now)
            for path in before.keys() - now.keys():
                storage.delete(f"{FOLDER}/{path}")
                storage.delete(before[path]["json"])
            storage.put(_RECORD, json.dumps(now).encode())
    return [INDEX, *now]


class _Writer:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        # The built-in suites share one table.
        self._read = lru_cache(1)(lambda table, month: results_in(lake, table, month).collect())

    def suite(self, suite: Suite) -> _Entry:
        from depthstore.quality.data_docs.documents import wording
        from depthstore.quality.expectations import save_suite

        save_suite(self._lake.storage, suite.name, suite.expectations)
        self.write(suite.page(), "suite.html", suite=suite, wording=wording)
        return {"stamp": stamp_of(self._lake, suite), "json": suite_path(suite.name)}

    def results(self, page: Page) -> _Entry:
        from depthstore.quality.data_docs.documents import validation_result, wording

        suite, path = page.suite, f"quality/results/{page.suite.name}/{page.month}.json"
        names = [each.name for each in suite.expectations]
        rows = self._read(suite.results, page.month).filter(
            pl.col("check_name").is_in(names), suite=suite.name
        )
        result = validation_result(page, rows)
        self._lake.storage.put(path, json.dumps(result.to_json_dict(), indent=2).encode())
        failed = rows.filter(~pl.col("passed")).sort("severity", maintain_order=True).to_dicts()
        failed = [row | {"holds_back": holds_back(row)} for row in failed]
        found = {each.result["details"]["name"]: each.result["details"] for each in result.results}
        shown = {"found": found, "failed": failed[:_MOST_LISTED], "unlisted": len(failed[_MOST_LISTED:])}
        self.write(suite.page(page.month), "results.html", suite=suite, page=page, wording=wording, **shown)
        held = sum(row["holds_back"] for row in failed)
        counts = {
            "results": rows.height,
            "held": held,
            "warnings": len(failed) - held,
            "waiting": page.waiting,
        }
        return {"stamp": page.stamp, "json": path, **counts}

    def write(self, path: str, template: str, **values: object) -> None:
        text = _templates().get_template(template).render(values, synthetic=is_synthetic(self._lake))
        self._lake.storage.put(f"{FOLDER}/{path}", text.encode())


@cache
def _templates() -> jinja2.Environment:
    """Great Expectations' own load scripts, styles and a logo from the network, and leave some text unescaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["sentence"] = _sentence
    return environment


def _sentence(template: Mapping[str, Any]) -> str:
    """The plain text of a string template of Great Expectations."""
    return Template(template["template"]).safe_substitute(template.get("params") or {})
