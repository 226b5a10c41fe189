"""The parts of the report. Each module has `blocks(lake)`, which yields its content."""
