"""Thin Dagster assets and checks. Each module but `step` has `steps(lake) -> list[Step]`."""
