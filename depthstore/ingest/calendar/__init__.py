"""Macro calendars: one file to its releases, and all files to the `calendar` table."""
