"""Tiny sites that are laid out as public medical collections are. Every value is made up."""

from sites import by_folder, by_table, pixel_values  # noqa: F401  (they register their sites)
from sites.writer import SITES, Writer

__all__ = ["SITES", "Writer"]
