"""Features from frames as they arrive, by the readers, replay, timelines and views of a backfill.

`session` is what users call, and `intake` takes the lines of connections and of growing files (`follow`). `market`
has a feed for each instrument's books, trades or series: the lake's rows (`past`) up to its first frame, and its own
from there. `views` computes a view's rows when a read (`reader`) needs them, and again from where a feed has changed.
"""
