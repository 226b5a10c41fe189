"""The `[direction]` settings, and the grid of arms that they give."""

from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import Field, field_validator, model_validator

from depthstore.lake import Lake
from depthstore.lake.settings import Section

Model = Literal["logistic", "lightgbm", "xgboost", "deeplob", "cnn_lstm", "cnn_xgboost", "cnn_catboost"]
Inputs = Literal["features", "book"]
Smoother = Literal["raw", "kalman", "savgol_lagged", "savgol_edge", "savgol_centered"]
Task = Literal["binary", "ternary"]
Variance = Annotated[float, Field(gt=0, allow_inf_nan=False)] | None

BASELINE: Model = "logistic"
LEAKY: Smoother = "savgol_centered"
FEATURE_DEPTH = 5
"""The hand-built features read this many levels."""
MOST_VALUES = 500_000_000
"""The most values in one input matrix: 2 GB, which a fit copies about once."""


class Design(NamedTuple):
    """A model's inputs: their kind, smoother, number of levels and number of snapshots."""

    inputs: str
    smoother: str
    depth: int
    history: int

    @property
    def leaky(self) -> bool:
        return self.smoother == LEAKY

    @property
    def width(self) -> int:
        return 4 * self.history * (self.depth if self.inputs == "book" else 1)


class Target(NamedTuple):
    """What a model predicts: the classes of the move, and its horizon."""

    task: str
    horizon_ms: int


class DirectionSettings(Section):
    grid: Literal["compact", "full"] = "compact"
    rows_a_month: int = Field(60_000, ge=1_000, le=5_000_000)
    models: tuple[Model, ...] = ("logistic", "lightgbm")
    inputs: tuple[Inputs, ...] = get_args(Inputs)
    smoothers: tuple[Smoother, ...] = get_args(Smoother)
    tasks: tuple[Task, ...] = get_args(Task)
    horizons_ms: tuple[Annotated[int, Field(ge=100, le=60_000, multiple_of=100)], ...] = (100, 500, 1000)
    depths: tuple[Annotated[int, Field(ge=1, le=200)], ...] = (5, 10, 40)
    histories: tuple[Annotated[int, Field(ge=1, le=100)], ...] = (1, 10)
    rounds: int = Field(60, ge=1, le=10_000)
    epochs: int = Field(10, ge=1, le=1_000)
    entry_latency_ms: float = Field(10, ge=0, le=60_000)
    fee_bps: float = Field(5, ge=-100, le=1_000)
    maker_fee_bps: float = Field(2, ge=-100, le=1_000)
    refit_days: int = Field(7, ge=1, le=31)
    complete_books_only: bool = False
    kalman_q: Variance = None
    kalman_r: Variance = None
    kalman_size_q: Variance = None
    kalman_size_r: Variance = None
    seed: int = Field(0, ge=0, lt=2**31)

    @field_validator("models", "inputs", "smoothers", "tasks", "horizons_ms", "depths", "histories")
    @classmethod
    def _in_standard_order(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if not values:
            raise ValueError("list at least one value")
        names = [name for kind in (Model, Inputs, Smoother, Task) for name in get_args(kind)]
        return tuple(sorted(set(values), key=names.index if values[0] in names else None))

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        width = max(design.width for design in self.cells())
        if width * self.rows_a_month > MOST_VALUES:
            raise ValueError(
                f"the widest input has {width:,} columns, so rows_a_month can be at most {MOST_VALUES // width:,}"
            )
        return self

    @model_validator(mode="after")
    def _has_whole_pairs(self) -> Self:
        for q, r in (("kalman_q", "kalman_r"), ("kalman_size_q", "kalman_size_r")):
            if (getattr(self, q) is None) != (getattr(self, r) is None):
                raise ValueError(f"give both {q} and {r}, or neither to have them fitted")
        return self

    @property
    def fitting(self) -> dict[str, Any]:
        """The settings that the fitted models depend on."""
        return self.choices(
            "grid rows_a_month models inputs smoothers tasks horizons_ms depths histories rounds epochs "
            "entry_latency_ms seed",
            leave_out=["fee_bps", "maker_fee_bps"],
        )

    @property
    def fitted_models(self) -> tuple[str, ...]:
        """The baseline is always fitted, since the others are scored against it."""
        return tuple(dict.fromkeys((BASELINE, *self.models)))

    def cells(self) -> dict[Design, list[Target]]:
        """Each design with its targets. Every model is fitted on every such pair.

        `full` crosses all axes. `compact` starts from the smallest input and varies one thing at a time: the
        smoother for all targets, and the input's shape for all horizons. It also has the article's headline cell.
        """
        shapes = [
            (inputs, depth, history)
            for inputs in self.inputs
            for depth in (self.depths if inputs == "book" else [FEATURE_DEPTH])
            for history in self.histories
        ]
        smallest_book = ("book", self.depths[0], self.histories[0])
        headline = (LEAKY, ("book", self.depths[-1], self.histories[0]))
        middle_horizon = self.horizons_ms[len(self.horizons_ms) // 2]
        cells: dict[Design, list[Target]] = {}
        for smoother, shape, task, horizon in product(self.smoothers, shapes, self.tasks, self.horizons_ms):
            inputs, depth, history = shape
            deep_and_long = inputs == "book" and depth > self.depths[0] and history > self.histories[0]
            varies_shape = smoother == self.smoothers[0] and not deep_and_long
            smooths_book = (
                shape == smallest_book or (smoother, shape) == headline
            ) and horizon == middle_horizon
            compact = shape == shapes[0] or (task == self.tasks[0] and (varies_shape or smooths_book))
            if compact or self.grid == "full":
                cells.setdefault(Design(inputs, smoother, depth, history), []).append(Target(task, horizon))
        return cells


def settings_of(lake: Lake) -> DirectionSettings:
    return lake.settings.section("direction", DirectionSettings)
