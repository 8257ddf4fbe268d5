"""The wait for a surgery and for Retrain, on the deployments of benchmarks/erasure."""

from pathlib import Path

from erasing.cases import TUNED, write_sites
from erasing.runs import federation_of

from cutting.records import Wait
from fudws.report.work import cost_of
from server_app.workspace import events

CASES = {f"wait-{name}": TUNED[name] for name in ("office", "digits-from-scratch")}


def measure(name: str, data: Path, scratch: Path, seed: int) -> Wait:
    """The leaver joins for one round after Retrain. A longer stay would not change the work."""
    case = CASES[name]
    sites, classes = write_sites(case, data, scratch, seed, case.most_images)
    images = sites.pop(leaver := case.leavers[0])
    with federation_of(case, scratch, sites, classes, seed) as bench:
        retrain = bench.timed("train")
        bench.join(leaver, images)
        bench.command("train", "--rounds", 1)
        known = len(bench.workspace.ledger.entries)
        ours = bench.timed("forget", leaver, "--method=fudws", "--accept-unverified", "--yes")
        return Wait(
            method=bench.workspace.history.forgotten[leaver].method,
            pretrained=bench.workspace.blueprint.pretrained,
            rounds=cost_of(bench.steps(events.Step, known)).rounds,
            seconds=ours.seconds,
            retrain_seconds=retrain.seconds,
            bytes=ours.bytes,
            retrain_bytes=retrain.bytes,
        )
