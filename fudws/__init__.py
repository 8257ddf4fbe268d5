"""Train one image model across hospitals, and forget any of them on request.

These functions print nothing, raise `FudwsError`, and report progress to `on_event`.
docs/python-api.md describes them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fudws.api.evaluating import evaluate as evaluate
    from fudws.api.evaluating import write_curves as write_curves
    from fudws.api.events import Event as Event
    from fudws.api.events import Remark as Remark
    from fudws.api.forgetting import forget as forget
    from fudws.api.forgetting import plan as plan
    from fudws.api.images import check as check
    from fudws.api.images import predict as predict
    from fudws.api.silos import add_classes as add_classes
    from fudws.api.silos import add_silo as add_silo
    from fudws.api.silos import revoke_silo as revoke_silo
    from fudws.api.training import prepare as prepare
    from fudws.api.training import train as train
    from fudws.api.withdrawing import withdraw_images as withdraw_images
    from fudws.api.workspaces import export as export
    from fudws.api.workspaces import init as init
    from fudws.api.workspaces import status as status
    from fudws.api.workspaces import write_receipt as write_receipt
    from fudws.api.workspaces import write_report as write_report
    from fudws_core.errors import FudwsError as FudwsError
    from fudws_core.tasks.own import OwnTask as OwnTask
    from fudws_core.tasks.own import Samples as Samples
    from server_app.workspace.label_performance import (
        MultilabelPerformance as MultilabelPerformance,
    )
    from server_app.workspace.mask_performance import (
        SegmentationPerformance as SegmentationPerformance,
    )
    from server_app.workspace.performance import Performance as Performance
    from server_app.workspace.plan import Plan as Plan
    from server_app.workspace.progress import Progress as Progress
    from server_app.workspace.status import Status as Status

_MODULES = {
    "fudws.api.evaluating": ("evaluate", "write_curves"),
    "fudws.api.events": ("Event", "Remark"),
    "fudws.api.forgetting": ("forget", "plan"),
    "fudws.api.images": ("check", "predict"),
    "fudws.api.silos": ("add_classes", "add_silo", "revoke_silo"),
    "fudws.api.training": ("prepare", "train"),
    "fudws.api.withdrawing": ("withdraw_images",),
    "fudws.api.workspaces": ("export", "init", "status", "write_receipt", "write_report"),
    "fudws_core.errors": ("FudwsError",),
    "fudws_core.tasks.own": ("OwnTask", "Samples"),
    "server_app.workspace.label_performance": ("MultilabelPerformance",),
    "server_app.workspace.mask_performance": ("SegmentationPerformance",),
    "server_app.workspace.performance": ("Performance",),
    "server_app.workspace.plan": ("Plan",),
    "server_app.workspace.progress": ("Progress",),
    "server_app.workspace.status": ("Status",),
}
__all__ = [name for names in _MODULES.values() for name in names]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Each name is imported when it is first used, so that `fudws --help` starts at once."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'fudws' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
