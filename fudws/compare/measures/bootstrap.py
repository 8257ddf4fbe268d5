"""Figures from what silos measured, each as an array: the estimate, then bootstrap replicates.

Whole patients are resampled. The draws depend on the seed and the silo alone, so the replicates
of two models are paired and can be subtracted.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

REPLICATES = 400
Series = Mapping[str, Sequence[float]]
# Silo -> what its measuring step reported.
Measured = Mapping[str, Series]


@dataclass(frozen=True)
class Sample:
    """One side of one silo's split."""

    series: Series
    side: str
    draw: str

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self.series[f"{self.side}/{name}"])

    def weights(self) -> np.ndarray:
        """Replicates x images. The first row is the sample as it is."""
        groups = self["group"].astype(int)
        count = groups.max() + 1
        random = np.random.default_rng(zlib.crc32(self.draw.encode()))
        drawn = random.multinomial(count, np.full(count, 1 / count), REPLICATES)
        return np.vstack([np.ones(count), drawn])[:, groups]


def samples(
    measured: Measured, silos: Iterable[str], side: str, seed: int, draw: str = ""
) -> list[Sample]:
    """Two sides that hold the same images are paired by giving them one `draw`."""
    return [Sample(measured[silo], side, f"{seed}/{silo}/{draw or side}") for silo in silos]


def pooled(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Sums over sums. A replicate that drew none of the images in question keeps the estimate."""
    above, below = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    return np.divide(above, below, out=np.full(len(above), above[0] / below[0]), where=below > 0)


def accuracy(silos: Sequence[Sample], predicted: str = "predicted") -> np.ndarray:
    pairs = ((silo.weights(), silo[predicted] == silo["label"]) for silo in silos)
    return pooled((weights @ right, weights.sum(1)) for weights, right in pairs)


def lift(silos: Sequence[Sample], trigger: str, target: int) -> np.ndarray:
    """Among other classes: the share given the target with the trigger, less the share without."""
    parts = []
    for silo in silos:
        weights = silo.weights() * (silo["label"] != target)
        gain = (silo[trigger] == target).astype(int) - (silo["predicted"] == target)
        parts.append((weights @ gain, weights.sum(1)))
    return pooled(parts)


def auc(members: Sequence[Sample], others: Sequence[Sample], left_out: int | None) -> np.ndarray:
    """Within silos. Poisoned images all bear the target class, which is left out on both sides."""
    parts = []
    for inside, outside in zip(members, others, strict=True):
        inner, outer = (side.weights() * (side["label"] != left_out) for side in (inside, outside))
        order = outside["margin"].argsort()
        ordered = outside["margin"][order]
        below = np.pad(outer[:, order].cumsum(1), ((0, 0), (1, 0)))
        ends = (ordered.searchsorted(inside["margin"], end) for end in ("left", "right"))
        wins = sum(below[:, end] for end in ends) / 2
        parts.append(((inner * wins).sum(1), inner.sum(1) * outer.sum(1)))
    return pooled(parts)


def over_seeds(by_seed: Sequence[np.ndarray]) -> np.ndarray:
    """The mean. Replicates also resample the seeds, as training is itself random."""
    count = len(by_seed)
    drawn = np.random.default_rng(0).integers(0, count, (count, REPLICATES + 1))
    drawn[:, 0] = np.arange(count)
    return np.take_along_axis(np.array(by_seed), drawn, 0).mean(0)


def interval(replicates: np.ndarray) -> tuple[float, float]:
    """95%."""
    low, high = np.quantile(replicates[1:], [0.025, 0.975])
    return float(low), float(high)
