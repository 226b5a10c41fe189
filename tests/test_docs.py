"""Runs the examples of the README and the docs, each page in order, on a copy of the small demo lake."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from depthstore import FeatureStore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (not run|add to \S+) -->\n)?```(\w*)\n(.*?)```", re.DOTALL)
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ENVIRONMENT.pop("DEPTHSTORE_LAKE", None)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def script_of(page):
    """One Python program, so that later blocks see the names of earlier ones."""
    steps = []
    for note, language, code in BLOCK.findall(page.read_text()):
        if note == "not run":
            continue
        if note:
            steps.append(
                f"with open({note.split()[-1]!r}, 'a') as file: print('\\n' + {code!r}, file=file)\n"
            )
        elif language == "python":
            steps.append(code)
        elif language == "sql":
            steps.append(f"__import__('depthstore').FeatureStore('lake').sql({code!r})\n")
        elif language == "sh":
            commands = re.findall(r"^depthstore (?:\"[^\"]*\"|\\\n|[^\n])*", code, re.MULTILINE)
            steps += [
                f"__import__('subprocess').run({each!r}, shell=True, check=True)\n" for each in commands
            ]
    return "".join(steps)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder / "demo-lake", run(["depthstore", "demo"], folder)


def test_the_demo_builds_both_studies_and_says_that_it_is_synthetic(demo):
    lake, output = demo
    store = FeatureStore(lake)
    assert all(store.sql(f"from {name}_scores").height for name in ("liquidity", "direction"))
    assert "synthetic" in output and "synthetic" in (lake / "report.html").read_text().lower()
    assert run(["depthstore", "build", "--lake", lake], lake) == "Everything is up to date.\n"


def test_the_demo_shows_a_gap_a_leak_and_a_held_back_day(demo):
    lake, output = demo
    gap, leak, held_back = re.split(r"^\d\. ", output, flags=re.MULTILINE)[1:4]
    assert "sequence_break" in gap and [line.endswith("NULL") for line in re.findall(r".*BTC .*", gap)] == [
        0,
        1,
        0,
    ]
    assert "smooth_mid@1 failed the leakage audit" in leak
    assert "one_sided_trades" in held_back and "NULL" in held_back
    assert (lake / "gap.png").read_bytes().startswith(b"\x89PNG")


def test_a_query_is_told_when_a_study_is_behind_the_lake(demo, tmp_path):
    lake = shutil.copytree(demo[0], tmp_path / "lake")
    query = ["depthstore", "sql", "from direction_scores limit 1"]
    told = partial(subprocess.run, query, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, check=True)
    assert b"warning" not in told().stderr
    run(["depthstore", "forget", max((demo[0] / "synthetic-files/bybit").glob("*.zip"))], lake.parent)
    assert b"the direction study ran before" in told().stderr


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_examples(demo, page, tmp_path):
    shutil.copytree(demo[0], tmp_path / "lake")
    (tmp_path / "demo-lake").symlink_to("lake")
    (tmp_path / "page.py").write_text(script_of(page))
    run([sys.executable, "page.py"], tmp_path)


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("train*.py")), ids=lambda path: path.name)
def test_the_example_training_jobs(demo, example, tmp_path):
    if "import torch" in example.read_text() and not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    assert run([sys.executable, example, shutil.copytree(demo[0], tmp_path / "lake")], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading else [""]
        assert heading in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles], file
