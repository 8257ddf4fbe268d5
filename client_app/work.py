"""Do the jobs of one task on the silo's own images."""

import math
import time
import zlib
from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np
import torch

from client_app.head import head_job
from client_app.jobs import Trained, Workbench
from client_app.solo import solo_job
from client_app.state import SiloState
from client_app.store import ModelStore
from client_app.trained import adoption_file, ids_at_training, read_ids, record_job
from fudws_core.audit.membership import MembershipTest
from fudws_core.evaluation import AnyEvaluation
from fudws_core.hardware import default_threads, keep_freed_memory
from fudws_core.images import Images
from fudws_core.methods.federaser import keep_history
from fudws_core.methods.table import find_method
from fudws_core.models.norm import estimate_statistics
from fudws_core.patches import compress
from fudws_core.policy import SiloHome
from fudws_core.protocol import Instruction, Membership, Result, Scores
from fudws_core.site import Site
from fudws_core.training.batches import Subset
from fudws_core.training.loop import condensed_outputs
from fudws_core.training.recipe import choose_device
from fudws_core.weights import difference, halve, pack, weights_of


def do_task(
    state: SiloState, task: Instruction, images: Images, blobs: Mapping[str, bytes]
) -> tuple[list[Result], dict[str, Trained]]:
    if not task.jobs:
        return [], {}
    keep_freed_memory()
    device = choose_device(task.settings)
    torch.set_num_threads(task.settings.threads or default_threads())
    torch.backends.cudnn.deterministic = True
    everything = Subset(images, np.arange(len(images.labels)), device, state.refuse_if_withdrawn)
    results, updates = [], {}
    for index, job in enumerate(task.jobs):
        bench = Workbench(state.home, task, job, everything, blobs)
        started, by_the_clock = time.process_time(), time.monotonic()
        result, update = JOBS[job.subject](bench)
        if update:
            updates[str(index)] = update
        account = {
            "parents": sorted(bench.store.parents.difference(job.parents)),
            "seconds": result.seconds or time.process_time() - started,
            "elapsed": time.monotonic() - by_the_clock,
        }
        results.append(result.model_copy(update=account))
    return results, updates


def model_job(bench: Workbench) -> tuple[Result, Trained | None]:
    job = bench.job
    site = Site(
        job=job,
        recipe=bench.recipe,
        received={role: bench.received(role) for role in job.models},
        training=bench.training,
        held_out=bench.held_out,
        store=bench.store,
        erasures=len(bench.task.notices),
        is_adopted=job.lineage == bench.task.adopted,
        is_leaver=bench.task.is_leaver,
    )
    site.load(site.received["model"])
    bench.seed(job.number)
    if bench.is_on_the_current_model:
        whole = pack(site.received["model"]) if job.parcel else bench.blobs[job.models["model"]]
        bench.keep_for_verification(whole)
    if job.action == "train":
        return train_job(bench.home, bench.store, site)
    return evaluate_job(bench.home, site), None


JOBS = {"model": model_job, "solo": solo_job, "head": head_job}


def train_job(home: SiloHome, store: ModelStore, site: Site) -> tuple[Result, Trained]:
    job = site.job
    # Scoring the model as received saves the round a second message.
    scores = evaluate(home, site)[0] if job.options.get("score", True) else None
    record_job(home, job, site.training.ids, site.held_out.ids)
    started = time.process_time()
    if job.method is None:
        loss = site.train_round(site.training, job.number - int(job.options.get("set_back", 0)))
        if math.isfinite(loss):  # the coordinator names weights that have diverged
            site.measures["loss"] = round(loss, 5)
    else:
        run_silo_step(site, job.method)
    seconds = time.process_time() - started
    update = weights = weights_of(site.model)
    if job.keep_as:
        store.keep_local_model(job.keep_as, pack(weights), last_committed=job.local)
        if site.settings.keep_history:
            keep_history(site, weights)
    if job.half or job.parcel:
        update = (halve if job.half else compress)(difference(weights, site.received["model"]))
    images = len(site.training)
    result = Result(
        images=images,
        weight=job.weight_of(images),
        seconds=seconds,
        scores=scores,
        measures=site.measures,
    )
    return result, Trained(update, site.received["model"])


def evaluate_job(home: SiloHome, site: Site) -> Result:
    started = time.process_time()
    scores, evaluation = evaluate(home, site)
    if site.job.method:
        run_silo_step(site, site.job.method)
    seconds = time.process_time() - started
    return Result(
        images=len(site.training),
        seconds=seconds,
        scores=scores,
        evaluation=evaluation,
        measures=site.measures,
    )


def run_silo_step(site: Site, method: str) -> None:
    step = find_method(method).silo
    if step is None:
        raise ValueError(f"'{method}' has no silo step.")
    step(site)


def evaluate(home: SiloHome, site: Site) -> tuple[Scores | None, AnyEvaluation | None]:
    held_out, task, is_training = site.held_out, site.recipe.task, site.job.action == "train"
    if not len(held_out):
        return None, None
    own_statistics = site.recipe.blueprint.norm == "per-silo"
    if own_statistics:
        estimate_statistics(site.model, site.without_probes.at_least_two().inputs())
    in_full = not (is_training or site.job.method)
    # Progress may be rough. Figures that go on record are of the model as it is exported.
    with site.recipe.autocast() if is_training else nullcontext():
        logits = condensed_outputs(site.model.eval(), held_out, task, in_full)
    probes = probe_test(home, site, logits) if site.job.probes else None
    if own_statistics:
        site.load(site.received["model"])
    scores = task.scores(logits, held_out.labels).model_copy(update={"probes": probes})
    if not (in_full and logits.isfinite().all()):
        return scores, None
    return scores, task.evaluation(logits, held_out.labels, held_out.groups)


def probe_test(home: SiloHome, site: Site, held_out_logits: torch.Tensor) -> Membership | None:
    job = site.job
    # A split by date or scanner differs from the training images whatever the model remembers.
    is_given, is_random = site.held_out.source.split_given, site.settings.given_split_is_random
    if is_given and not is_random:
        return None
    # A split that was drawn here means nothing to a training that was done elsewhere.
    if site.is_adopted and not is_given:
        return None
    testable = testable_ids(home, site)
    probes = site.probes.where(np.isin(site.probes.ids, testable))
    others = site.held_out.where(as_old := np.isin(site.held_out.ids, testable))
    if not len(probes) or not len(others):
        return None
    of_probes = condensed_outputs(site.model.eval(), probes, site.recipe.task)
    logits = torch.cat([of_probes, held_out_logits[torch.from_numpy(as_old)]])
    values = site.recipe.task.membership_scores(logits, torch.cat([probes.labels, others.labels]))
    groups = np.concatenate([probes.groups, others.groups])
    test = MembershipTest(np.arange(len(values)) < len(probes), groups)
    # Named after the images, so that only a test of the very same ones is paired with it.
    name = f"margins-{zlib.crc32(probes.ids.tobytes() + others.ids.tobytes())}"
    if job.probes == "before":
        if job.attempt:
            site.remember(name, {"margins": values})
        return test.measure(values.numpy())
    before = site.recall(name)
    return test.measure(values.numpy(), before["margins"].numpy()) if before else None


def testable_ids(home: SiloHome, site: Site) -> np.ndarray:
    """The images that were here while the old model trained, fixed at the attempt's first test.

    A newer probe would pass for forgotten, and newer held-out images may be of another kind.
    """
    if site.job.attempt and (kept := site.recall("testable")):
        return kept["ids"].numpy()
    lineage = site.job.lineage
    ids = read_ids(adoption_file(home)) if site.is_adopted else ids_at_training(home, lineage)
    if site.job.attempt and site.job.probes == "before":
        site.remember("testable", {"ids": torch.tensor(ids)})
    return ids
