"""The ClientApp for a bare `flwr run .`, which loads this module just before it starts Ray."""

import sys

from client_app.app import app
from fudws.runtime.flower.offline import keep_ray_local

__all__ = ["app"]

# Ray's workers load it too, and start nothing.
if "flwr.simulation.app" in sys.modules:
    keep_ray_local()
