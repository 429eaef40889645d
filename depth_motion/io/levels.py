"""From pixels of more than 8 bits, or of floats, to bytes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8

Values = Shaped[np.ndarray, "*shape"]
_FEWEST_LEVELS = 16  # A signal that would get fewer, as a thermal camera's does, is stretched.


class Levels(NamedTuple):
    """A value v becomes the byte below (v - black) * gain."""

    black: float
    gain: float

    def apply(self, values: Values) -> UInt8[np.ndarray, "*shape"]:
        """Bytes stay as they are."""
        if values.dtype == np.uint8:
            return values
        scaled = (np.nan_to_num(values.astype(np.float32)) - self.black) * self.gain
        return scaled.clip(0, 255).astype(np.uint8)


def common_levels(pictures: Iterable[Values]) -> Levels:
    """One scale for all. Files do not say that their 16 bits hold only 10 or 12; the values do."""
    lows, highs, is_widened, is_float = [], [], True, False
    for values in pictures:
        if values.dtype != np.uint8 and (finite := values[np.isfinite(values)]).size:
            lows.append(float(finite.min()))
            highs.append(float(finite.max()))
            is_float |= values.dtype.kind == "f"
            is_widened &= values.dtype == np.uint16 and not (finite % 257).any()
    low, high = min(lows, default=0), max(highs, default=0)
    if is_widened:  # From bytes, however dark.
        return Levels(0, 1 / 256)
    if is_float and high < 2:
        nominal = Levels(-0.5 / 255, 255)
    else:
        bits = max(int(high).bit_length(), 8)
        nominal = Levels(0, 2.0 ** (8 - bits - bits % 2))
    if high > low and (low * nominal.gain < -16 or (high - low) * nominal.gain < _FEWEST_LEVELS):
        return Levels(low, 255 / (high - low))
    return nominal
