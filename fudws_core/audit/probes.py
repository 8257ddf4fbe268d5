"""Probes: training images that surgery and recovery never see, just like the leaver's."""

import hashlib

import numpy as np


def is_probe(groups: np.ndarray, share: float, draw: int) -> np.ndarray:
    """Whole patients, drawn afresh for each erasure, as earlier probes are forgotten already."""
    draws = [
        int.from_bytes(hashlib.blake2b(f"{draw}/{group}".encode(), digest_size=4).digest())
        for group in groups.tolist()
    ]
    chosen = np.array(draws) < share * 2**32
    # A tiny silo needs its images for the surgery itself.
    return np.zeros_like(chosen) if chosen.all() else chosen
