from pathlib import Path

from depthstore.market import venues


def test_every_entry_has_a_fact_and_a_source():
    assert all(entry.facts and entry.source for _, entry in venues.table())


def test_the_page_has_the_table():
    assert (Path(__file__).parents[2] / "docs" / "venues.md").read_text().endswith(venues.reference())
