"""Switches that keep Flower and Ray from calling out."""

import os

QUIET_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this binds Ray to loopback on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Workers keep seeing the GPUs although they reserve none.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # By default any other busy process on the machine starves the silos.
    "RAY_worker_niceness": "0",
}


def keep_ray_local() -> None:
    """In a process that is about to start Ray, leave out its dashboard process.

    That process asks cloud metadata addresses even with usage statistics off, and no setting
    stops it. Flower uses nothing that it offers.
    """
    os.environ.update(QUIET_ENVIRONMENT)
    from ray._private.node import Node

    from fudws.runtime.flower.patches import replace

    # Nor does it use the autoscaler's or the logs' monitor, which slow every start.
    for starter in ("start_api_server", "start_monitor", "start_log_monitor"):
        replace(Node, starter, lambda *_, **__: None)
