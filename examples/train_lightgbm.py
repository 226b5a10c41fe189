"""Train LightGBM to call the direction of the next minute: `python examples/train_lightgbm.py LAKE`."""

import sys

import polars as pl
from lightgbm import LGBMClassifier
from sklearn.model_selection import cross_val_score

from depthstore import FeatureStore

FEATURES = [
    "book_state@1:rel_spread",
    "book_state@1:imbalance_1",
    "book_state@1:imbalance_5",
    "book_state@1:weighted_mid_change",
    "trade_flow@1:volume_imbalance",
    "volatility@1:realised_vol_15m",
]

store = FeatureStore(sys.argv[1] if len(sys.argv) > 1 else None)
instrument = store.sql(
    "select venue, symbol from features.bars_1m group by all order by count(*) desc, 1, 2"
).row(0)
everything = store.training_set(FEATURES, ["forward_1m@1:return_1m"], every="1m", instruments=[instrument])
print(*instrument, everything)
print("Saved", everything.save(f"next-minute-{everything.manifest.digest[:8]}"))

moves = everything.filter(pl.col("return_1m") != 0)
several_months = moves.frame["ts"].dt.truncate("1mo").n_unique() > 1
splits = moves.walk_forward(embargo="5m") if several_months else moves.chronological(embargo="5m")
rises = moves.y > 0
model = LGBMClassifier(n_estimators=100, learning_rate=0.05, num_leaves=15, verbose=-1)
for (_, test), accuracy in zip(splits, cross_val_score(model, moves.X, rises, cv=splits), strict=True):
    majority = max(rises[test].mean(), 1 - rises[test].mean())
    first = moves.frame["ts"][int(test[0])]
    print(
        f"From {first:%Y-%m-%d %H:%M}: accuracy {accuracy:.3f} on {len(test):,} rows, majority class {majority:.3f}"
    )
