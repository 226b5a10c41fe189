"""Vendor files to market tables. One reader a vendor format, all yielding the same batches."""
