"""The parts of the report. Each module has `section(lake) -> Section`."""

NAMES: tuple[str, ...] = ("direction",)
