"""Train a small network on two seconds of book history to predict a markout: `python examples/train_torch.py LAKE`."""

import sys
from datetime import timedelta

import numpy as np
import torch
from torch import nn

from depthstore import FeatureStore
from depthstore.labels import Markout

FEATURES = ["book_state@1:imbalance_1", "book_state@1:imbalance_5", "book_state@1:rel_spread"]
HISTORY = 20

store = FeatureStore(sys.argv[1] if len(sys.argv) > 1 else None)
venue, symbol, last = store.sql(
    "select venue, symbol, max(available_at) from book_messages group by all order by count(*) desc, 1, 2"
).row(0)
data = store.training_set(
    FEATURES,
    [Markout("500ms", side="buy", latency="5ms", fee_bps=2)],
    every="100ms",
    history=HISTORY,
    start=last - timedelta(minutes=20),
    instruments=[(venue, symbol)],
)
print(venue, symbol, data, data.X)
((train, test),) = data.chronological(embargo="10s")

# Whatever is fitted, scales too, sees only the training rows.
latest = data.X[train, -1]
centre, scale = np.nanmean(latest, axis=0), np.nanstd(latest, axis=0) + 1e-9
baseline, spread = data.y[train].mean(), data.y[train].std() + 1e-9


def tensors(rows, seed=None):
    """Only one batch at a time is a copy. A null, as in a gap, becomes the mean."""
    for X, y in data.batches(256, rows, seed=seed):
        scaled = np.nan_to_num((X - centre) / scale).clip(-5, 5)
        yield (
            torch.from_numpy(scaled).float().transpose(1, 2),
            torch.from_numpy((y - baseline) / spread).float(),
        )


torch.manual_seed(0)
torch.set_num_threads(1)
network = nn.Sequential(
    nn.Conv1d(len(FEATURES), 8, 5), nn.ReLU(), nn.Flatten(), nn.Linear(8 * (HISTORY - 4), 1), nn.Flatten(0)
)
optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
for epoch in range(5):
    for X, y in tensors(train, seed=epoch):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(X), y).backward()
        optimizer.step()
    with torch.no_grad():
        error = sum(float((network(X) - y).square().sum()) for X, y in tensors(test))
    score = 1 - error / np.square((data.y[test] - baseline) / spread).sum()
    print(f"Epoch {epoch + 1}: R2 {score:.3f} against the training mean, on {len(test):,} test rows")
