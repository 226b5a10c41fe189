"""The measures of event windows, as a derivation."""

from depthstore.feature_store.events.measures import EVENT_MEASURES
from depthstore.lake import Derivation, Lake


def derivations(lake: Lake) -> list[Derivation]:
    return [EVENT_MEASURES]
