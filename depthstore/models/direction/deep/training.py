"""Training a network on the CPU, alone or as the front of a boosted tree."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import update_bn

from depthstore.models.direction.deep.boosters import CATBOOST, XGBOOST
from depthstore.models.direction.deep.networks import Cnn, CnnLstm, DeepLob, Network
from depthstore.models.direction.interface import Learner, Predictor, TrainingData
from depthstore.models.evaluation.storage import Arrays

Architecture = Callable[[int, int, int], Network]
BATCH = 128
PATIENCE = 2
_FORWARD_BATCH = 2_048
_PREFIX = "network."


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run PyTorch on one thread for a while, so that sums do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _forward(layer: Callable[[Tensor], Tensor], inputs: np.ndarray) -> Tensor:
    with torch.no_grad(), _one_thread():
        return torch.cat([layer(batch) for batch in torch.from_numpy(inputs).split(_FORWARD_BATCH)])


def _train(architecture: Architecture, data: TrainingData) -> Arrays:
    """Adam on cross-entropy. The latest tenth of the training rows chooses the epoch to keep."""
    inputs, codes = torch.from_numpy(data.inputs), torch.from_numpy(data.codes)
    shape, cut = (*data.inputs.shape[1:], data.classes), len(inputs) * 9 // 10

    def loss(scores: Tensor, rows: Tensor | slice) -> Tensor:
        return torch.nn.functional.cross_entropy(scores, codes[rows])

    with torch.random.fork_rng(devices=[]), _one_thread():
        torch.manual_seed(data.seed)
        network = architecture(*shape)
        optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
        losses: list[float] = []
        for epoch in range(data.epochs):
            network.train()
            # Even batches, as batch normalisation cannot take a last one of a single row.
            batches = torch.randperm(cut).tensor_split(max(1, cut // BATCH))
            for rows in batches:
                optimizer.zero_grad()
                loss(network(inputs[rows]), rows).backward()
                optimizer.step()
            # Recompute batch-norm statistics, which after a short epoch still reflect earlier weights.
            update_bn((inputs[rows] for rows in batches[:8]), network)
            losses.append(float(loss(_forward(network.eval(), data.inputs[cut:]), slice(cut, None))))
            waited = epoch - int(np.argmin(losses))
            if not waited:
                best = {_PREFIX + name: each.numpy().copy() for name, each in network.state_dict().items()}
            if waited == PATIENCE:
                break
    return best | {"shape": np.array(shape)}


def _load(architecture: Architecture, weights: Arrays) -> Network:
    with torch.random.fork_rng(devices=[]):
        network = architecture(*weights["shape"].tolist())
    network.load_state_dict({name: torch.tensor(weights[_PREFIX + name]) for name in network.state_dict()})
    return network.eval()


def _alone(architecture: Architecture) -> Learner:
    def restore(weights: Arrays) -> Predictor:
        network = _load(architecture, weights)
        return lambda inputs: _forward(network, inputs).softmax(dim=1).numpy()

    return Learner(lambda data: _train(architecture, data), restore)


def _feeding(booster: Learner) -> Learner:
    def fit(data: TrainingData) -> Arrays:
        weights = _train(Cnn, data)
        embedded = _forward(_load(Cnn, weights).embed, data.inputs).numpy()
        return weights | booster.fit(data._replace(inputs=embedded))

    def restore(weights: Arrays) -> Predictor:
        network, trees = _load(Cnn, weights), booster.restore(weights)
        return lambda inputs: trees(_forward(network.embed, inputs).numpy())

    return Learner(fit, restore)


LEARNERS = {
    "deeplob": _alone(DeepLob),
    "cnn_lstm": _alone(CnnLstm),
    "cnn_xgboost": _feeding(XGBOOST),
    "cnn_catboost": _feeding(CATBOOST),
}
