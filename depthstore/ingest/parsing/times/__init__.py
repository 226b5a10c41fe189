"""Times as tables and calendars write them: counts since 1970, or a date, a time of day and a zone."""
