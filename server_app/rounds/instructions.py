"""What the coordinator tells each silo. Importing it does not import torch."""

from collections.abc import Sequence

from fudws_core.protocol import Instruction, Job
from fudws_core.settings import Settings
from server_app.workspace import Workspace


def instruction_for(
    workspace: Workspace, settings: Settings, silo: str, jobs: Sequence[Job] = ()
) -> Instruction:
    history, current = workspace.history, workspace.history.current
    if silo not in history.remaining and not workspace.disposable:
        raise RuntimeError(f"Nothing may be sent to '{silo}': it has asked to be forgotten.")
    leavers = sorted(history.silos.keys() - history.remaining)
    on_one_machine = not workspace.deployed and not workspace.disposable
    return Instruction(
        blueprint=workspace.blueprint,
        # Its files, and who trained them, are the coordinator's own business.
        settings=settings.model_copy(update={"weights": "", "origin": "", "trained_by": ""}),
        silo=silo,
        era=workspace.era,
        notices=history.notices,
        pending=sorted(history.known_requests - {notice.request for notice in history.notices}),
        origin=history.origin.hash,
        lineage=current.lineage,
        lineages=history.lineages,
        adopted=current.lineage if history.is_adopted(current) and silo in current.silos else None,
        jobs=list(jobs),
        is_leaver=silo not in history.remaining,
        simulated_home=None if workspace.deployed else str(workspace.simulated_folder(silo)),
        simulated_leavers=workspace.image_records(leavers if on_one_machine else []),
    )
