"""The parts of the report. Each module has `section(lake) -> Section`."""

NAMES = ("coverage", "liquidity", "direction")
