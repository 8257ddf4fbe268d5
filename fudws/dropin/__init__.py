"""FU-DWS surgery for a Flower app of your own. docs/drop-in.md shows the lines to add."""

from fudws.dropin.mod import surgery_mod
from fudws.dropin.strategy import FuDws

__all__ = ["FuDws", "surgery_mod"]
