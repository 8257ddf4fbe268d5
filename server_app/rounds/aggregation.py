"""From the silos' replies to the next model: weigh at the silo, sum, then take a step."""

import math
from collections.abc import Callable

from fudws_core.errors import FudwsError
from fudws_core.methods.base import Update
from fudws_core.methods.local import learned
from fudws_core.patches import compress, expand
from fudws_core.weights import Weights, add, average, fault_in, mean_from, weighted_sum
from server_app.rounds.assignments import Assignment
from server_app.workspace import Workspace, events


class NoQuorum(FudwsError):
    """Too few deployed silos answered."""


def check_attendance(
    workspace: Workspace, quorum: float, assignment: Assignment, step: events.Step
) -> None:
    absences = "".join(f"Silo '{silo}' {why}.\n" for silo, why in step.missing.items())
    quorum = quorum if assignment.quorum is None else assignment.quorum
    needed = math.ceil(quorum * len(assignment.silos) - 1e-9)
    # A simulated silo has no reason to be missing, and results must be repeatable.
    if step.missing and not workspace.deployed:
        logs = workspace.simulated_folder("NAME") / "state" / "log.jsonl"
        raise FudwsError(f"{absences}The round was discarded. Silos log to {logs}.")
    if len(step.silos) < needed:
        raise NoQuorum(
            f"{absences}The round was discarded: it needs {needed} of {len(assignment.silos)} "
            "silos (the quorum setting). Run the command again when they are back."
        )
    domains_of = workspace.history.domains_of
    if assignment.needs_every_domain and domains_of(step.silos) != domains_of(assignment.silos):
        raise FudwsError(
            f"{absences}Surgery needs every remaining domain. The request stays pending: run "
            "`fudws forget` again when they are back, or add --allow-missing."
        )


def server_step(start: Weights, sums: Weights, total: float, replies_are_changes: bool) -> Weights:
    """It sees the sum alone, and never one silo's reply."""
    mean = mean_from(sums, total, like=start)
    return add(start, mean) if replies_are_changes else mean


def mean_patch(
    start: Weights,
    step: events.Step,
    reply_of: Callable[[str], Weights],
    momentum: float,
    previous: Weights | None,
) -> Weights:
    """The patch from `start` to the next model."""
    changes = ((expand(reply_of(silo), start), part.weight) for silo, part in step.silos.items())
    change = average(changes, like=start)
    if previous:
        for name in learned(start):
            change[name].add_(start[name] - previous[name], alpha=momentum)
    return compress(change)


def aggregate(
    assignment: Assignment, start: Weights, step: events.Step, reply_of: Callable[[str], Weights]
) -> Weights:
    parts = step.silos.items()
    if assignment.combine:
        updates = (Update(silo, part.images, reply_of(silo)) for silo, part in parts)
        weights = assignment.combine(start, updates)
    else:
        sums, total = weighted_sum(((reply_of(silo), part.weight) for silo, part in parts), start)
        weights = server_step(start, sums, total, assignment.job.half)
    return checked(weights, like=start)


def checked(weights: Weights, like: Weights) -> Weights:
    if fault := fault_in(weights, like):
        raise FudwsError(
            f"The round was discarded: combining the replies gave {fault}. Change the "
            "settings or the method, and run the command again."
        )
    return weights
