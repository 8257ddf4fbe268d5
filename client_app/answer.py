"""Decide whether to obey a task, and let no exception text leave the silo."""

import traceback
from collections.abc import Mapping
from contextlib import suppress

from client_app.inventory import refuse_leavers_images, take_inventory
from client_app.state import Refused, SiloState
from client_app.work import do_task
from fudws_core.images import ImageProblems
from fudws_core.images.silo import scan_silo
from fudws_core.methods.table import METHODS
from fudws_core.models.build import is_user_model
from fudws_core.policy import Policy
from fudws_core.protocol import Instruction, Reply


def check_allowed(task: Instruction, policy: Policy) -> None:
    """What a deployed silo refuses, whoever asks."""
    model = task.blueprint.model
    if task.simulated_home or task.simulated_leavers:
        raise Refused("not-allowed", "Only this silo says where its images are.")
    if is_user_model(model) and model not in policy.allowed_models:
        raise Refused("not-allowed", f"Add '{model}' to allowed-models in silo.toml to run it.")
    for job in task.jobs:
        if job.method and job.method not in METHODS:
            raise Refused("not-allowed", f"'{job.method}' is for simulated comparisons only.")


def answer(
    state: SiloState, task: Instruction, blobs: Mapping[str, bytes], simulated: bool
) -> tuple[Reply, dict[str, bytes]]:
    updates: dict[str, bytes] = {}
    cause = inventory = None
    try:
        with state.locked():
            state.log("request", era=task.era, jobs=[job.model_dump() for job in task.jobs])
            if state.home.withdrawn.exists():
                state.delete_copies()  # `fudws withdraw` may have been killed half-way
            state.refuse_if_withdrawn()
            state.follow(task)
            if not simulated:
                check_allowed(task, state.home.policy)
            scan = scan_silo(state.home, task.blueprint)
            inventory = take_inventory(state.home, task, scan)
            refuse_leavers_images(task, scan)
            results, made = do_task(state, task, scan.split(task.settings.seed), blobs)
            state.refuse_if_withdrawn()
            if any(job.parcel for job in task.jobs):
                inventory = take_inventory(state.home, task, scan)  # it holds other models now
            reply = Reply(era=task.era, notices=state.notices_beyond(task), results=results)
            updates = made
    except Refused as refused:
        notices = state.notices_beyond(task) if refused.code == "stale-ledger" else []
        reply = Reply(refusal=refused.code, notices=notices, era=state.memory.era)
        cause = str(refused)
    except ImageProblems as problems:
        reply = Reply(refusal="images", detail=problems.public[:2000], era=task.era)
        cause = str(problems)
    except Exception:
        # A full disk or a damaged record must not hide a withdrawal.
        reply = Reply(refusal="withdrawn" if state.home.withdrawn.exists() else "failed")
        cause = traceback.format_exc()
    reply = reply.model_copy(update={"inventory": inventory})
    # On a full disk the coordinator should still hear why.
    with suppress(OSError):
        sent = sum(map(len, updates.values()))
        # A simulated silo's log lies in the workspace, and outlives its erasure.
        unlogged = {"results": {"__all__": {"evaluation"}}} if simulated else None
        state.log("reply", reply=reply.model_dump(exclude=unlogged), weight_bytes=sent, cause=cause)
    return reply, updates
