import re
from pathlib import Path

from typer.testing import CliRunner

from depthstore.cli import make_app


def test_the_reference_page_is_current(lake):
    """To renew it, put the output of `depthstore features` below the page's introduction."""
    page = (Path(__file__).parents[2] / "docs" / "feature-reference.md").read_text()
    printed = CliRunner().invoke(make_app(), ["features", "--lake", lake.address]).stdout
    assert page[re.search("^## ", page, re.MULTILINE).start() :] == printed
