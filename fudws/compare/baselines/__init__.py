"""Methods that need the leaver's images, and so run only in a comparison."""

from fudws_core.methods.table import NEED_THE_LEAVER

REFERENCES = {name: f"{__name__}.{name.replace('-', '_')}:METHOD" for name in NEED_THE_LEAVER}
