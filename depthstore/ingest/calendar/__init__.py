"""Macro calendars: parse each file into releases, and merge the files into the `calendar` table."""
