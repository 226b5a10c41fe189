"""The article's networks. Each takes [row, snapshot, column], with four columns a level."""

import torch
from torch import Tensor, nn

EMBEDDING = 64


class Network(nn.Module):
    """An embedding of `width` numbers under a linear layer that scores the classes."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.head = nn.Linear(width, classes)

    def embed(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.embed(inputs))


def _unit(before: int, after: int, snapshots: int = 1, columns: int = 1) -> nn.Module:
    """A convolution that merges `columns` neighbours into one and keeps the number of snapshots.

    It starts out nearly linear and reading mostly the newest snapshot. From a plain random start, eleven such
    layers scramble the book, and a training set of some thousands of rows never gets them to learn.
    """
    convolution = nn.Conv2d(before, after, (snapshots, columns), stride=(1, columns))
    with torch.no_grad():
        convolution.weight[:, :, :-1] *= 0.1
        convolution.weight[:, :, -1] = nn.init.orthogonal_(torch.empty(after, before, columns))
        assert convolution.bias is not None
        convolution.bias.fill_(2.0)
    padding = nn.ZeroPad2d((0, 0, snapshots - 1, 0))
    return nn.Sequential(padding, convolution, nn.LeakyReLU(), nn.BatchNorm2d(after))


class DeepLob(Network):
    """Zhang, Zohren and Roberts (2019): three convolutional blocks, an inception module and an LSTM of 64.

    The blocks merge each price with its size, then each bid with its ask, then all levels.
    """

    def __init__(self, snapshots: int, columns: int, classes: int) -> None:
        super().__init__(64, classes)
        merges = [(1, 2), (16, 2), (16, columns // 4)]
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(_unit(before, 16, columns=merged), _unit(16, 16, 4), _unit(16, 16, 4))
                for before, merged in merges
            )
        )
        self.inception = nn.ModuleList(
            [
                nn.Sequential(_unit(16, 32), _unit(32, 32, 3)),
                nn.Sequential(_unit(16, 32), _unit(32, 32, 5)),
                nn.Sequential(nn.MaxPool2d((3, 1), 1, (1, 0)), _unit(16, 32)),
            ]
        )
        self.lstm = nn.LSTM(96, 64, batch_first=True)

    def embed(self, inputs: Tensor) -> Tensor:
        merged = self.blocks(inputs.unsqueeze(1))
        scales = torch.cat([branch(merged) for branch in self.inception], dim=1)
        return self.lstm(scales.squeeze(3).transpose(1, 2))[0][:, -1]


class CnnLstm(Network):
    """One convolutional layer and a bidirectional LSTM of 32. Both directions read past snapshots only."""

    def __init__(self, snapshots: int, columns: int, classes: int) -> None:
        super().__init__(64, classes)
        self.convolution = nn.Sequential(nn.Conv1d(columns, 32, 3, padding=1), nn.ReLU())
        self.lstm = nn.LSTM(32, 32, batch_first=True, bidirectional=True)

    def embed(self, inputs: Tensor) -> Tensor:
        _, (states, _) = self.lstm(self.convolution(inputs.transpose(1, 2)).transpose(1, 2))
        return torch.cat([states[0], states[1]], dim=1)


class Cnn(Network):
    """Two convolutional layers and an embedding of 64, for a boosted tree to read."""

    def __init__(self, snapshots: int, columns: int, classes: int) -> None:
        super().__init__(EMBEDDING, classes)
        self.layers = nn.Sequential(
            nn.Conv1d(columns, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * snapshots, EMBEDDING),
            nn.ReLU(),
        )

    def embed(self, inputs: Tensor) -> Tensor:
        return self.layers(inputs.transpose(1, 2))
