"""Which values of an image with more than 8 bits are shown as black and white.

No rule looks at another image, so a withdrawn patient has shaped nobody else's pixels.
"""

import numpy as np

from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.settings import grey_limits

Scale = tuple[float, float]  # black, white

# The rule of release 0.1.0. Its federations and exports keep it, and image ids come from it.
BRIGHTEST = "brightest"
BIT_DEPTHS = (8, 10, 12, 14, 16)
# From air to bone, eight Hounsfield units to a grey level.
CT_SCALE = (-1000, 1040)
# A PNG file has no negative values, so collections add this to Hounsfield units.
CT_OFFSET = 32768
# Scanners pad with up to -3024, and metal reaches 3071.
CT_REACH = 3100
# So much of an image may be specks of metal, dead pixels or burnt-in text.
OUTLIERS = 0.01


def scale_for(values: np.ndarray, rule: str, bits: int = 16, is_ct: bool = False) -> Scale:
    """`bits` and `is_ct` are what the file's header declares."""
    if rule == BRIGHTEST or values.dtype.kind == "b" or values.dtype == np.uint8:
        return scale_by_brightest(values)
    low, high = _without_outliers(values)
    has_offset = CT_OFFSET - CT_REACH < low < CT_OFFSET - 50 and high < CT_OFFSET + CT_REACH
    offset = CT_OFFSET if has_offset and low < high else 0
    if given := grey_limits(rule):
        return (given[0] + offset, given[1] + offset) if given[1] < CT_REACH else given
    has_air = (-CT_REACH < low < -500 or low == -CT_OFFSET) and high < CT_REACH
    if is_ct or offset or (has_air and _is_whole(values)):
        return CT_SCALE[0] + offset, CT_SCALE[1] + offset
    if 8 < bits < 16 and low >= 0:
        return 0, 2**bits - 1
    return _scale_holding(values, low, high)


def scale_by_brightest(values: np.ndarray) -> Scale:
    if values.dtype == np.uint8:
        return 0, 255
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise ImageRefused(Kind.UNREADABLE, "some values are not finite numbers")
    return _scale_holding(values, low, high)


def white_of_depth(high: float) -> int:
    """The largest value of the smallest usual bit depth that holds `high`."""
    return next((2**bits - 1 for bits in BIT_DEPTHS if high < 2**bits), 2 ** BIT_DEPTHS[-1] - 1)


def spread(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map black..white to 0..255. In place on one copy, since images can be large."""
    scaled = values.astype(np.float32)
    scaled -= black
    scaled *= 255 / ((white - black) or 1)
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def is_nearly_flat(values: np.ndarray) -> bool:
    low, high = _without_outliers(values)
    return high - low <= 1


def _scale_holding(values: np.ndarray, low: float, high: float) -> Scale:
    """Files do not say how many of their 16 bits are in use, so the bright values decide."""
    if values.dtype.kind in "fb" and low >= 0 and high <= 1:
        return 0, 1
    if low >= 0 and high < 2 ** BIT_DEPTHS[-1] and _is_whole(values):
        return 0, white_of_depth(high)
    return low, high


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or np.array_equal(values, values.round())


def _without_outliers(values: np.ndarray) -> Scale:
    skipped = int(values.size * OUTLIERS)
    ordered = np.partition(values, (skipped, values.size - 1 - skipped), axis=None)
    low, high = float(ordered[skipped]), float(ordered[-1 - skipped])
    # In an image of a few spots on black, the spots are no outliers.
    return (low, high) if low < high or values.dtype == np.uint8 else (low, float(values.max()))
