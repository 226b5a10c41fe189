"""Dagster definitions, jobs, sensors and runs."""
