"""Finding mistakes in `depthstore.toml` at once, and not only when the part that reads them next runs."""

from pathlib import Path

from depthstore.features.events.settings import EventSettings
from depthstore.features.settings import FeatureSettings
from depthstore.ingest.calendar.derivations import CalendarSettings
from depthstore.ingest.days.unknown_facts import unknown_facts
from depthstore.ingest.fetch.archives import FetchSettings
from depthstore.ingest.sources.options import IngestSettings
from depthstore.ingest.sources.scanner import SourceScanner
from depthstore.lake import Lake
from depthstore.lake.settings import Section
from depthstore.lake.workers import BuildSettings
from depthstore.market.thresholds import QualitySettings
from depthstore.market.venues import VenueSettings
from depthstore.market.verdicts import Verdicts
from depthstore.models.direction.settings import DirectionSettings
from depthstore.models.liquidity.settings import LiquiditySettings

MODELS: dict[str, type[Section]] = {
    "ingest": IngestSettings,
    "venues": VenueSettings,
    "calendar": CalendarSettings,
    "quality": QualitySettings,
    "features": FeatureSettings,
    "events": EventSettings,
    "liquidity": LiquiditySettings,
    "direction": DirectionSettings,
    "fetch": FetchSettings,
    "build": BuildSettings,
}


def validate(lake: Lake) -> None:
    for name, model in MODELS.items():
        lake.settings.section(name, model)


def idle_settings(lake: Lake) -> list[str]:
    """Settings that are valid but name nothing, which may be a typo or only early."""
    verdicts = Verdicts.of(lake)
    days = {*map(str, verdicts.days())} if verdicts.settings.accept else set()
    unknown = [day for day in verdicts.settings.accept if day not in days]
    return [
        *missing_sources(lake),
        *unknown_facts(lake),
        *(f"{lake.settings.place}: accept names {day}, which the lake lacks." for day in unknown),
    ]


def missing_sources(lake: Lake) -> list[str]:
    return [
        f"{lake.settings.place}: the source {path} does not exist. Correct its `path` under [[ingest.sources]], or "
        "mount its drive."
        for path in SourceScanner(lake, {}).configured
        if not Path(path).exists()
    ]
