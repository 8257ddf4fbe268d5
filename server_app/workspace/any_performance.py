"""The current model's performance, whatever the task."""

from server_app.workspace import Workspace
from server_app.workspace.label_performance import MultilabelPerformance, read_label_performance
from server_app.workspace.mask_performance import SegmentationPerformance, read_mask_performance
from server_app.workspace.performance import Performance, read_performance

AnyPerformance = Performance | MultilabelPerformance | SegmentationPerformance


def read_any_performance(workspace: Workspace) -> AnyPerformance | None:
    """None unless the current model has been evaluated with today's classes."""
    if workspace.blueprint.task == "segmentation":
        return read_mask_performance(workspace)
    if workspace.blueprint.task == "multilabel":
        return read_label_performance(workspace)
    return read_performance(workspace)
