"""One market has one name, whichever vendor supplied it."""

import re

from depthstore.ingest.source_file import SourceFile

MAX_NAME_BYTES = 64


def settle(file: SourceFile, what: str, stated: str | None, given: str | None, remedy: str = "") -> str:
    """The `venue` or `symbol`, from what the file states and what the user gave, which must agree."""
    stated, given = (_spelling(what, name) for name in (stated, given))
    if stated and given and stated != given:
        raise file.error(f"the file says that its {what} is {stated!r}, not {given!r}. Leave out --{what}.")
    name = stated or given
    if not name:
        raise file.error(remedy or f"the file does not say its {what}. Pass --{what}.")
    # DuckDB and Spark read these two folder names as a missing value.
    unusable = name.upper() in ("NULL", "__HIVE_DEFAULT_PARTITION__")
    if unusable or len(name.encode(errors="replace")) > MAX_NAME_BYTES or not name.isprintable():
        raise file.error(
            f"{name[:80]!r} cannot be a {what}: it must be printable text of at most {MAX_NAME_BYTES} bytes, and "
            "not NULL. Correct the file."
        )
    return name


def _spelling(what: str, name: str | None) -> str | None:
    if name is None:
        return None
    return re.sub(r"[\s_]+", "-", name.strip().lower()) if what == "venue" else name.strip().upper()
