"""Data Docs: a page for each suite, and for each month of its results. Only the pages that changed are written."""
