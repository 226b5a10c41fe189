"""Each instrument's summaries and outcomes at the event windows."""

from depthstore.features.events.derivations import EVENT_MEASURES

__all__ = ["EVENT_MEASURES"]
