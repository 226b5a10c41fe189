"""Derivations as Dagster assets, and the reports that keep Dagster's record equal to the lake."""
