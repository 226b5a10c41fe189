"""Permutation nulls: shuffle a layer's added inputs within blocks, refit it, and record its test loss."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from depthstore.models.evaluation.losses import joint_loss
from depthstore.models.liquidity.fold import MONTH, LiquidityFold
from depthstore.models.liquidity.layers import Layer
from depthstore.models.liquidity.state import STATES

KINDS = ("event", "control")
_BLOCKS = {
    "month": [MONTH],
    "state": [MONTH, pl.col("pre_state")],
    "hour": [MONTH, pl.col("pre_state"), pl.col("window_at").dt.hour()],
}


class Shuffler:
    """Permutations of one symbol's windows within blocks.

    Windows at one instant have equal inputs, so they are swapped together with another instant that has as many.
    Shuffled separately, they would act as independent rows and make the null too narrow.
    """

    def __init__(self, windows: pl.DataFrame, blocks: str, seed: Sequence[int]) -> None:
        times = windows["window_at"].dt.epoch("us").to_numpy()
        _, self._first, self._instant, copies = np.unique(times, True, True, True)
        keys = windows[self._first].select(*_BLOCKS[blocks], copies=pl.Series(copies))
        self._block = keys.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()
        self._places, self._seed = np.argsort(self._block, kind="stable"), seed

    def donors(self, shuffle: int) -> np.ndarray:
        """For each window, the window whose inputs it takes."""
        draws = np.random.default_rng([*self._seed, shuffle]).random(len(self._block))
        donors = np.empty_like(self._first)
        donors[self._places] = self._first[np.argsort(self._block + draws)]
        return donors[self._instant]

    @property
    def permutable(self) -> np.ndarray:
        """Whether each window shares its block with another instant."""
        return (np.bincount(self._block)[self._block] > 1)[self._instant]


class Null:
    """One null of one layer on one fold. The inputs are coded once for all its shuffles."""

    def __init__(self, fold: LiquidityFold, layer: Layer, blocks: str, symbol: str) -> None:
        train, test = layer.rows(fold.train), layer.rows(fold.test)
        self.layer, self.blocks, self.split = layer, blocks, len(train)
        self.windows = pl.concat([train, test])
        self.shuffler = Shuffler(self.windows, blocks, (fold.settings.seed, zlib.crc32(symbol.encode())))
        self.added = [layer.inputs.index(name) for name in layer.added]
        inputs = layer.matrix(self.windows)
        self._encoded = layer.estimator.encode(layer.estimator.coding(inputs[: self.split]), inputs)
        self._labels = self.windows["label"].to_numpy()
        self._groups = (
            len(STATES) * (test["kind"] == KINDS[1]).cast(pl.Int64) + test["pre_state"]
        ).to_numpy()

    def probabilities(self, shuffle: int) -> np.ndarray:
        encoded, estimator = self._encoded.copy(), self.layer.estimator
        encoded[:, self.added] = encoded[:, self.added][self.shuffler.donors(shuffle)]
        fitted = estimator.fit(encoded[: self.split], self._labels[: self.split])
        return estimator.predict(fitted, encoded[self.split :])

    def losses(self, shuffle: int) -> np.ndarray:
        return self._sums(joint_loss(self.probabilities(shuffle), self._labels[self.split :]))

    def rows(self, losses: list[np.ndarray]) -> pl.DataFrame:
        groups = pl.DataFrame(
            {
                "kind": np.repeat(KINDS, len(STATES)),
                "regime": np.tile(STATES, len(KINDS)),
                "n": self._sums(None),
                "permutable": self._sums(self.shuffler.permutable[self.split :]).astype(np.int64),
            }
        )
        shuffles = pl.DataFrame(
            {"model": self.layer.name, "blocks": self.blocks, "shuffle": range(len(losses))}
        )
        return shuffles.join(groups, how="cross", maintain_order="left_right").with_columns(
            joint_loss=np.concatenate(losses)
        )

    def _sums(self, values: np.ndarray | None) -> np.ndarray:
        """Sum `values` over the test windows of each kind and regime. With None, count the windows."""
        return np.bincount(self._groups, values, len(KINDS) * len(STATES))


def shuffled_losses(fold: LiquidityFold, symbol: str, shuffles: int) -> Iterator[pl.DataFrame]:
    """Every null of a fold, on a thread for each core. No result depends on how many there are."""
    libraries = ThreadpoolController()
    with (
        libraries.limit(limits=1),
        ThreadPoolExecutor(cpu_count(), initializer=lambda: libraries.limit(limits=1)) as pool,
    ):
        for layer in fold.layers:
            for blocks in layer.blocks if len(layer.rows(fold.test)) else ():
                null = Null(fold, layer, blocks, symbol)
                yield null.rows(list(pool.map(null.losses, range(shuffles))))
