"""Having the silos train their solo models, and merging those."""

from flwr.app import ArrayRecord

from fudws_core.protocol import Job
from fudws_core.weights import pack
from server_app.rounds.assignments import Assignment, lineage_for
from server_app.strategy import UnlearningStrategy, as_array
from server_app.workspace import events
from server_app.workspace.solo_models import rounds_due, rounds_lacking


def prepare_solo_models(strategy: UnlearningStrategy, score: bool = True) -> None:
    """Until every silo that answers has one. Each message takes a silo at least a round further."""
    workspace, settings, history = strategy.workspace, strategy.settings, strategy.history
    rounds = rounds_due(workspace, settings)
    job = Job(action="evaluate", subject="solo", number=rounds, options={"score": score})
    silos, nothing = history.remaining, ArrayRecord({"model": as_array(pack({}))})
    for _ in range(job.number):
        if not (silos := list(rounds_lacking(workspace, settings, silos))):
            return
        work = Assignment(events.SOLO, history.origin, silos, job, as_parcel=True, quorum=0)
        step = strategy.exchange([work], nothing)[1][0]
        strategy.commit([events.Prepared(**dict(step))])
        silos = list(step.silos)


def merge_solo_models(
    strategy: UnlearningStrategy, track: str, method: str, also_shaped_by: set[str]
) -> int:
    prepare_solo_models(strategy, score=False)
    workspace, origin = strategy.workspace, strategy.history.origin
    job = Job(
        action="train",
        subject="solo",
        method=method,
        lineage=lineage_for(workspace, track, origin),
        number=rounds_due(workspace, strategy.settings),
        # A large silo's model has moved further. Counting its images in full would drown the small.
        weighting="root of images",
    )
    merge = Assignment(
        track,
        origin,
        strategy.history.remaining,
        job,
        as_parcel=True,
        also_shaped_by=also_shaped_by,
    )
    return strategy.run_round([merge])[0]
