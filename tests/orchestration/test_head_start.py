import subprocess
import sys

from depthstore.market.verdicts import Verdicts
from tests.quality.days import add, changed, day, minute_books, take, with_settings

CODE = """
import sys
from pathlib import Path
from depthstore.lake import Lake
from depthstore.lake.reconcile import reconcile
from depthstore.quality import head_start
from depthstore.quality.derivations import QUALITY

head_start._LARGE_BYTES = 1
with head_start.head_start(lake := Lake(sys.argv[1]), [Path(sys.argv[2])]):
    assert not reconcile(QUALITY, lake).problems
assert "great_expectations" not in sys.modules
"""


def test_a_second_process_judges_the_days_of_a_large_file(lake):
    path = add(lake, "a", "A", changed(minute_books(), [3], ask_size_1=0.0))
    lake = with_settings(take(lake, path), "[build]\nworkers = 2\n")
    subprocess.run([sys.executable, "-c", CODE, lake.address, path], check=True, timeout=300)
    assert Verdicts.of(lake.latest()).held_back() == {day("A"): ("positive_levels",)}
    assert lake.storage.exists("quality/suites/book_structure.json")
