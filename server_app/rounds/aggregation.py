"""From the silos' replies to the next model: weigh at the silo, sum, then take a step."""

import math
from collections.abc import Callable, Mapping

from fudws_core.errors import FudwsError
from fudws_core.methods.local import learned
from fudws_core.patches import compress
from fudws_core.protocol import Job
from fudws_core.sums.fixed_point import Codes, FixedPoint, agree_on_scale, change_in, magnitudes_of
from fudws_core.weights import Weights, fault_in
from server_app.rounds.assignments import Assignment
from server_app.workspace import Workspace, events


class NoQuorum(FudwsError):
    """Too few deployed silos answered."""


def absences(missing: Mapping[str, str]) -> str:
    return "".join(f"Silo '{silo}' {why}.\n" for silo, why in missing.items())


def check_attendance(
    workspace: Workspace, quorum: float, assignment: Assignment, step: events.Step
) -> None:
    absent = absences(step.missing)
    quorum = quorum if assignment.quorum is None else assignment.quorum
    needed = math.ceil(quorum * len(assignment.silos) - 1e-9)
    # A simulated silo has no reason to be missing, and results must be repeatable.
    if step.missing and not workspace.deployed:
        logs = workspace.simulated_folder("NAME") / "state" / "log.jsonl"
        raise FudwsError(f"{absent}The round was discarded. Silos log to {logs}.")
    if len(step.silos) < needed:
        raise NoQuorum(
            f"{absent}The round was discarded: it needs {needed} of {len(assignment.silos)} "
            "silos (the quorum setting). Run the command again when they are back."
        )
    domains_of = workspace.history.domains_of
    if assignment.needs_every_domain and domains_of(step.silos) != domains_of(assignment.silos):
        raise FudwsError(
            f"{absent}Surgery needs every remaining domain. The request stays pending: run "
            "`fudws forget` again when they are back, or add --allow-missing."
        )


def plain_sum(
    start: Weights, job: Job, step: events.Step, reply_of: Callable[[str], Weights]
) -> tuple[FixedPoint, Codes]:
    """The very codes that a secure sum of these replies gives."""

    def change_of(silo: str) -> Weights:
        return change_in(reply_of(silo), start, job)

    weights = {silo: part.weight for silo, part in step.silos.items()}
    bounds = [(weight, magnitudes_of(change_of(silo))) for silo, weight in weights.items()]
    fixed_point = FixedPoint(start, agree_on_scale(start, job, bounds))
    total = fixed_point.zeros()
    for silo, weight in weights.items():
        fixed_point.add(total, fixed_point.encode(change_of(silo), weight))
    return fixed_point, total


def patch_for(
    start: Weights, change: Weights, momentum: float, previous: Weights | None
) -> Weights:
    """The patch from `start` to the next model. It uses `change` up."""
    if previous:
        for name in learned(start):
            change[name].add_(start[name] - previous[name], alpha=momentum)
    return compress(change)


def checked(weights: Weights, like: Weights) -> Weights:
    if fault := fault_in(weights, like):
        raise FudwsError(
            f"The round was discarded: combining the replies gave {fault}. Change the "
            "settings or the method, and run the command again."
        )
    return weights
