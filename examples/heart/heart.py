"""Heart disease from a table: the four hospitals of the UCI Heart Disease data (CC BY 4.0).

PYTHONPATH=examples/heart fudws init ws --data DIR --task heart:Heart --classes healthy,disease
"""

from pathlib import Path

import numpy as np
from torch import nn

from fudws import OwnTask, Samples

# Column -> a usual value and a usual spread. They are fixed here: a mean that was taken over the
# hospitals would keep something of one that has left.
NUMBERS = {
    0: (55, 10),  # age
    1: (0.5, 0.5),  # sex
    3: (130, 20),  # blood pressure at rest
    4: (240, 50),  # cholesterol
    5: (0.5, 0.5),  # high blood sugar
    7: (140, 25),  # highest heart rate
    8: (0.5, 0.5),  # angina under exercise
    9: (1, 1),  # ST depression
}
# Column -> its values: the kind of chest pain, and the ECG at rest.
KINDS = {2: (1, 2, 3, 4), 6: (0, 1, 2)}
CHOLESTEROL, DIAGNOSIS = 4, 13


class Heart(OwnTask):
    sample_shape = (len(NUMBERS) + sum(map(len, KINDS.values())),)

    def read(self, source: Path) -> Samples:
        # A question mark becomes NaN. Some hospitals write 0 for a cholesterol that is missing.
        table = np.genfromtxt(source, delimiter=",", ndmin=2)
        table[table[:, CHOLESTEROL] == 0, CHOLESTEROL] = np.nan
        numbers = [(table[:, at] - usual) / spread for at, (usual, spread) in NUMBERS.items()]
        kinds = [table[:, at] == value for at, values in KINDS.items() for value in values]
        inputs = np.nan_to_num(np.stack(numbers + kinds, axis=1))
        return Samples(inputs, targets=np.sign(table[:, DIAGNOSIS]))

    def network(self) -> nn.Module:
        hidden = 32
        return nn.Sequential(
            nn.Linear(self.sample_shape[0], hidden), nn.ReLU(), nn.Linear(hidden, self.outputs)
        )
