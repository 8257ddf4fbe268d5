"""Changes as integers, whose sum has the same bits in any order, masked or not.

The steps follow from a bound on every silo's change, so no sum can overflow and nothing is clipped.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch

from fudws_core.patches import expand, is_rounded
from fudws_core.protocol import Job
from fudws_core.sums.messages import SMALLEST_MAGNITUDE, Scale
from fudws_core.weights import Weights, difference, largest_in

# The codes that each silo gets at least, from zero to the bound, in place of 4 or 16 bits.
LEVELS_FOR_PATCH, LEVELS_FOR_HALF = 24, 256
# Sums of the codes, which follow them. They add up too, unless something has gone wrong.
CHECKSUMS = 64

Codes = bytearray


def change_in(reply: Weights, start: Weights, job: Job) -> Weights:
    """`reply` is what a silo sends when the sum is not secure."""
    if job.returns_patch:
        return expand(reply, start)
    return reply if job.half else difference(reply, start)


def magnitudes_of(change: Weights) -> list[int]:
    least = 2.0 ** (SMALLEST_MAGNITUDE - 1)
    return [math.frexp(max(largest_in(change[name]), least))[1] for name in sorted(change)]


def bits_for(job: Job, silos: int) -> Literal[8, 16, 32]:
    if job.returns_patch and silos * LEVELS_FOR_PATCH <= 2**7:
        return 8
    return 16 if (job.returns_patch or job.half) and silos * LEVELS_FOR_HALF <= 2**15 else 32


def widths_of(like: Weights, bits: int) -> dict[str, int]:
    return {name: bits if is_rounded(like[name]) else 32 for name in sorted(like)}


def agree_on_scale(like: Weights, job: Job, silos: Sequence[tuple[float, list[int]]]) -> Scale:
    """From each silo's weight and magnitudes."""
    bits, steps = bits_for(job, len(silos)), []
    for index, width in enumerate(widths_of(like, bits).values()):
        bound = math.fsum(math.ldexp(weight, magnitudes[index]) for weight, magnitudes in silos)
        # Each silo's rounding adds less than 1.
        steps.append(bound / (2 ** (width - 1) - 1 - len(silos)))
    return Scale(bits=bits, steps=steps)


class FixedPoint:
    """Lays the codes out in one buffer: those of 32 bits, then the rest, each with checksums."""

    def __init__(self, like: Weights, scale: Scale) -> None:
        self.like, self.widths = like, widths_of(like, scale.bits)
        self.steps = dict(zip(self.widths, scale.steps, strict=True))
        self.counts: dict[int, int] = {32: CHECKSUMS, scale.bits: CHECKSUMS}
        for name, width in self.widths.items():
            self.counts[width] += like[name].numel()
        self.counts = {width: count + -count % CHECKSUMS for width, count in self.counts.items()}
        self.size = sum(count * width // 8 for width, count in self.counts.items())

    def zeros(self) -> Codes:
        return Codes(self.size)

    def add(self, total: Codes, codes: Codes | bytes, sign: int = 1) -> None:
        """In place. Each word wraps around, as masks need."""
        for own, other in zip(self._words(total), self._words(codes), strict=True):
            (np.add if sign > 0 else np.subtract)(own, other, out=own)

    def encode(self, change: Weights, weight: float) -> Codes:
        codes = self.zeros()
        for name, place in self._places(codes):
            scaled = change[name].flatten().to(self._precision(name), copy=True)
            place.copy_(scaled.mul_(weight / self.steps[name]).round_())
        for words in self._words(codes):
            words[-CHECKSUMS:] = checksums_of(words)
        return codes

    def is_sound(self, codes: Codes) -> bool:
        return all((w[-CHECKSUMS:] == checksums_of(w)).all() for w in self._words(codes))

    def mean(self, codes: Codes, total_weight: float) -> Weights:
        means = {}
        for name, place in self._places(codes):
            like, values = self.like[name], place.to(self._precision(name))
            values.mul_(self.steps[name] / total_weight)
            values = values if like.is_floating_point() else values.round_()
            means[name] = values.to(like.dtype).view(like.shape)
        return means

    def _precision(self, name: str) -> torch.dtype:
        return torch.float64 if self.widths[name] == 32 else torch.float32

    def _words(self, codes: Codes | bytes) -> Iterator[np.ndarray]:
        offset = 0
        for width, count in self.counts.items():
            yield np.frombuffer(codes, f"<i{width // 8}", count, offset)
            offset += count * width // 8

    def _places(self, codes: Codes) -> Iterator[tuple[str, torch.Tensor]]:
        free = dict(zip(self.counts, map(torch.from_numpy, self._words(codes)), strict=True))
        for name, width in self.widths.items():
            count = self.like[name].numel()
            yield name, free[width][:count]
            free[width] = free[width][count:]


def checksums_of(words: np.ndarray) -> np.ndarray:
    return words[:-CHECKSUMS].reshape(-1, CHECKSUMS).sum(0, dtype=words.dtype)
