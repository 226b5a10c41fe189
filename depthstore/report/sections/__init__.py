"""The parts of the report. Each module has `section(lake) -> ReportSection`."""

NAMES = ("coverage", "liquidity", "direction")
