"""Decide whether to obey a task, and let no exception text leave the silo."""

import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from client_app.inventory import refuse_leavers_images, take_inventory
from client_app.jobs import Trained
from client_app.state import Refused, SiloState
from client_app.sums import SiloSums, check_policy
from client_app.work import do_task
from fudws_core.images import ImageProblems
from fudws_core.images.silo import scan_silo
from fudws_core.importing import is_own_code
from fudws_core.keys import fingerprint
from fudws_core.methods.table import METHODS
from fudws_core.policy import Policy
from fudws_core.protocol import Instruction, Inventory, Reply, Result
from fudws_core.sums.contributor import Objection
from fudws_core.sums.messages import Confirm, Mask, ShareKeys, Unmask
from fudws_core.weights import pack


def check_allowed(task: Instruction, policy: Policy) -> None:
    """What a deployed silo refuses, whoever asks."""
    model = task.blueprint.model
    if task.simulated_home or task.simulated_leavers:
        raise Refused("not-allowed", "Only this silo says where its images are.")
    if is_own_code(model) and model not in policy.allowed_models:
        raise Refused("not-allowed", f"Add '{model}' to allowed-models in silo.toml to run it.")
    for job in task.jobs:
        if job.method and job.method not in METHODS:
            raise Refused("not-allowed", f"'{job.method}' is for simulated comparisons only.")


def sum_in_brief(task: Instruction) -> dict[str, object]:
    """For the log: the step, and the silos that the coordinator says are in it."""
    match order := task.sum_step:
        case None:
            return {}
        case ShareKeys():
            silos = {peer.keys.silo: fingerprint(peer.identity) for peer in order.peers}
            return {"sum": order.step, "silos": silos}
        case Mask():
            return {"sum": order.step, "silos": sorted([*order.sealed, task.silo])}
        case _:
            return {"sum": order.step, "silos": order.survivors}


@dataclass
class Visit:
    """One message's work. The inventory is told even if that fails."""

    state: SiloState
    task: Instruction
    blobs: Mapping[str, bytes]
    inventory: Inventory | None = None

    def obey(self) -> tuple[Reply, dict[str, bytes]]:
        task, sums = self.task, SiloSums(self.state.home)
        order = task.sum_step
        if isinstance(order, Mask | Confirm | Unmask):
            answered, masked = sums.follow(order)
            return Reply(era=task.era, sum=answered), masked
        sums.abandon()
        own = order and sums.check_peers(task, order)
        results, made = self.do_jobs()
        reply = Reply(era=task.era, notices=self.state.notices_beyond(task), results=results)
        if order and own:
            held = sums.hold_back(task, self.blobs, own, order, made.pop("0"), results[0].weight)
            reply = reply.model_copy(update={"sum": held})
        if task.wants_keys:
            reply = reply.model_copy(update={"keys": sums.advertise(task)})
        if task.wants_keys and not order:
            reply = reply.model_copy(update={"opened": sums.opened()})
        return reply, {key: pack(trained.reply) for key, trained in made.items()}

    def do_jobs(self) -> tuple[list[Result], dict[str, Trained]]:
        state, task = self.state, self.task
        scan = scan_silo(state.home, task.blueprint)
        self.inventory = take_inventory(state.home, task, scan)
        refuse_leavers_images(task, scan)
        done = do_task(state, task, scan.split(task.settings.seed), self.blobs)
        state.refuse_if_withdrawn()
        if any(job.parcel for job in task.jobs):
            self.inventory = take_inventory(state.home, task, scan)  # it holds other models now
        return done


def answer(
    state: SiloState, task: Instruction, blobs: Mapping[str, bytes], simulated: bool
) -> tuple[Reply, dict[str, bytes]]:
    updates: dict[str, bytes] = {}
    cause, visit = None, Visit(state, task, blobs)
    try:
        with state.locked():
            jobs = [job.model_dump() for job in task.jobs]
            state.log("request", era=task.era, jobs=jobs, **sum_in_brief(task))
            if state.home.withdrawn.exists():
                state.delete_copies()  # `fudws withdraw` may have been killed half-way
            state.refuse_if_withdrawn()
            state.follow(task)
            if not simulated:
                check_allowed(task, state.home.policy)
                check_policy(state.home, task)
            reply, updates = visit.obey()
    except Objection as objection:
        cause = str(objection)
        reply = Reply(refusal="secure-sum", detail=cause[:2000], era=task.era)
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
    reply = reply.model_copy(update={"inventory": visit.inventory})
    # On a full disk the coordinator should still hear why.
    with suppress(OSError):
        sent = sum(map(len, updates.values()))
        # No log may hold a share of a secret.
        unlogged: dict[str, Any] = {"sum": True, "keys": True, "opened": True}
        if simulated:
            # Its log lies in the workspace, and outlives its erasure.
            unlogged["results"] = {"__all__": {"evaluation"}}
        state.log("reply", reply=reply.model_dump(exclude=unlogged), weight_bytes=sent, cause=cause)
    return reply, updates
