"""One self-contained HTML page on what the lake holds and what the studies found."""
