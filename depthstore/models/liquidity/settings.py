"""The `[liquidity]` section of `depthstore.toml`."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from depthstore.lake import Lake
from depthstore.lake.settings import Section


class TreeSettings(Section):
    depth: int = Field(3, ge=1, le=8)
    rounds: int = Field(60, ge=1, le=2000)
    rate: float = Field(0.05, gt=0, le=1)
    l2: float = Field(1.0, ge=0, le=1e6)


_Name = Annotated[str, Field(pattern=r"^\w+$")]
INPUT_GROUPS = ("book", "flow", "release")
RELEASE_TYPES = {
    "us": ("US *",),
    "inflation": (
        "*CPI*",
        "*Consumer Price*",
        "*PCE*",
        "*Personal Consumption*",
        "*PPI *",
        "*Producer Price*",
    ),
    "jobs": ("*Payrolls*", "*Employment*", "*Jobless*"),
    "central_bank": ("*Rate Decision*", "*Funds Rate*", "*FOMC*", "*Monetary Policy*"),
    "activity": ("*GDP*", "*Gross Domestic*", "*PMI*", "*Retail Sales*"),
}


class LayerSettings(Section):
    """A user's layer: other inputs, another classifier, or both."""

    classifier: str | None = Field(None, pattern=r"^\w+(\.\w+)*:\w+$")
    """`module:name` of a scikit-learn class, or of a function that returns one. By default, the study's tree."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    inputs: str | list[str] = Field("book", min_length=1)
    """Of `INPUT_GROUPS`, `view` and `view:feature`: a list, or text with `+` between them."""
    baseline: str = "tree"

    @property
    def references(self) -> list[str]:
        return [
            each.strip() for each in (self.inputs.split("+") if isinstance(self.inputs, str) else self.inputs)
        ]

    @model_validator(mode="after")
    def _parameters_need_a_classifier(self) -> "LayerSettings":
        if self.parameters and not self.classifier:
            raise ValueError(
                "parameters need a classifier; the study's own tree is set under [liquidity.tree]"
            )
        return self


class FitSettings(Section):
    """The settings that the fitted folds depend on."""

    severe_quantile: float = Field(2 / 3, gt=0, lt=1)
    smoothing: float = Field(1.0, gt=0, le=1e6)
    """Added to each count of a frequency table."""
    logit_l2: float = Field(1.0, gt=0, le=1e6)
    min_training_windows: int = Field(200, ge=10)
    seed: int = Field(0, ge=0, lt=2**32)
    tree: TreeSettings = Field(default_factory=lambda: TreeSettings.model_validate({}))
    layers: dict[_Name, LayerSettings] = Field(default_factory=dict)
    release_types: dict[_Name, tuple[str, ...]] = Field(default_factory=RELEASE_TYPES.copy)
    """Patterns for a release's country and name, such as `US *CPI*`."""

    @property
    def features(self) -> list[str]:
        """The views and features that the user's layers read."""
        references = {each for layer in self.layers.values() for each in layer.references}
        return sorted(references - {*INPUT_GROUPS})


class LiquiditySettings(FitSettings):
    shuffles: int = Field(64, ge=1, le=10_000)
    draws: int = Field(500, ge=20, le=10_000)
    interval: float = Field(0.9, ge=0.5, lt=1)
    surviving_share: float = Field(0.1, ge=0, le=1)
    """A layer is robust if the interval of its gain over the context is above this share of its joint gain."""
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
