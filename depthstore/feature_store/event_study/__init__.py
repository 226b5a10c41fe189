"""Event studies: features around chosen times, against the same times in other weeks."""
