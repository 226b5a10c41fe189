import base64
import re
from xml.etree import ElementTree

from depthstore.report.page import render
from tests.minute_lake import with_settings


def test_the_report_has_the_whole_study_and_loads_nothing(planted):
    page = render(planted)
    for words in (
        "Synthetic data",
        "ladder of gains",
        "Transitions",
        "Calibration",
        "Different data",
        "under 1/20",
        "Verdicts",
        "cells are robust",
        "by importance",
        "have no control",
    ):
        assert words in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    pictures = [link.partition(",")[2] for link in links if link.startswith("data:")]
    assert len(pictures) == 7 and "<script" not in page
    assert [link for link in links if not link.startswith(("#", "data:"))] == ["quality/data_docs/index.html"]
    assert all(ElementTree.fromstring(base64.b64decode(each)).tag.endswith("svg") for each in pictures)
    assert page.index('class="conclusion"') < page.index("Verdicts")
    assert not re.findall(r"<t[hd]\b[^>]*>\w+_\w+<", page)
    # A phone is given a chart whose points are no smaller than its pixels.
    narrow = [
        ElementTree.fromstring(base64.b64decode(each)) for each in re.findall(r'srcset="[^,]*,([^"]*)', page)
    ]
    assert len(narrow) == 7 and all(
        float(each.get("width").removesuffix("pt")) < 390 * 0.75 for each in narrow
    )


def test_stale_scores_are_not_shown(copied):
    page = render(with_settings(copied, "[liquidity]\nseed = 1\n"))
    assert "have changed since the study was built" in page and "ladder of gains" not in page
