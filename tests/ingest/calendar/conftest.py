import pytest

from tests.ingest.calendar.reading import read


@pytest.fixture
def calendar(tmp_path):
    """Reads the given lines as a calendar file."""

    def read_lines(*lines, name="calendar.csv", **options):
        path = tmp_path / name
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return read(path, **options)

    return read_lines
