"""The `[liquidity]` section of `depthstore.toml`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from depthstore.lake import Lake
from depthstore.lake.settings import Section


class TreeSettings(Section):
    depth: int = Field(3, ge=1, le=8)
    rounds: int = Field(60, ge=1, le=2000)
    rate: float = Field(0.05, gt=0, le=1)
    l2: float = Field(1.0, ge=0, le=1e6)


class LayerSettings(Section):
    """A user's scikit-learn classifier."""

    classifier: str = Field(pattern=r"^\w+(\.\w+)*:\w+$")
    """`module:name` of its class, or of a function that returns it."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    inputs: Literal["book", "flow", "book+flow"] = "book"
    baseline: str = "tree"


class FitSettings(Section):
    """The settings that the fitted folds depend on."""

    severe_quantile: float = Field(2 / 3, gt=0, lt=1)
    smoothing: float = Field(1.0, gt=0, le=1e6)
    """Added to each count of a frequency table."""
    logit_l2: float = Field(1.0, gt=0, le=1e6)
    min_training_windows: int = Field(200, ge=10)
    seed: int = Field(0, ge=0, lt=2**32)
    tree: TreeSettings = Field(default_factory=lambda: TreeSettings.model_validate({}))
    layers: dict[Annotated[str, Field(pattern=r"^\w+$")], LayerSettings] = Field(default_factory=dict)


class LiquiditySettings(FitSettings):
    shuffles: int = Field(64, ge=1, le=10_000)
    draws: int = Field(500, ge=20, le=10_000)
    interval: float = Field(0.9, ge=0.5, lt=1)
    false_discovery_rate: float = Field(0.05, gt=0, lt=1)
    min_scored_events: int = Field(30, ge=2)
    """A cell with fewer distinct events gets no score."""

    @property
    def scoring(self) -> dict[str, Any]:
        """The settings that the scores depend on."""
        return self.choices(
            "severe_quantile smoothing logit_l2 min_training_windows seed tree layers shuffles draws interval "
            "false_discovery_rate min_scored_events"
        )

    @property
    def fitting(self) -> dict[str, Any]:
        return {name: value for name, value in self.scoring.items() if name in FitSettings.model_fields}

    @classmethod
    def of(cls, lake: Lake) -> "LiquiditySettings":
        return lake.settings.section("liquidity", cls)
