"""Tasks as a user would write them, on a table of a patient and four numbers."""

import numpy as np
from torch import nn

from fudws import OwnTask, Samples


def write_table(folder, seed=0, count=80):
    folder.mkdir(parents=True, exist_ok=True)
    numbers = np.random.default_rng(seed).normal(size=(count, 4))
    rows = np.column_stack([np.arange(count), numbers])
    np.savetxt(folder / "table.csv", rows, delimiter=",")


class Sign(OwnTask):
    sample_shape = (4,)

    def read(self, source):
        table = np.loadtxt(source / "table.csv", delimiter=",")
        return Samples(table[:, 1:], self.target(table[:, 1] + table[:, 2]), table[:, 0])

    def target(self, total):
        return total > 0

    def network(self):
        return nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, self.outputs))


class Total(Sign):
    def target(self, total):
        return total[:, None]

    def losses(self, outputs, targets):
        return (outputs - targets).square().sum(1)

    def score(self, outputs, targets):
        return ((outputs - targets).abs() < 0.5).float().mean()
