"""FedEraser (Liu et al., 2021): replay training with new directions and the old step lengths.

Each silo keeps its own history, beside its models, and so deletes it with them.
"""

import math

from fudws_core.methods.base import Federation, Method, Outcome, finish
from fudws_core.methods.local import learned
from fudws_core.models.norm import estimate_statistics
from fudws_core.settings import MethodSettings, setting
from fudws_core.site import Site
from fudws_core.weights import Weights, difference, pack, unpack, weights_of

CALIBRATION_RATIO = 0.5


class FedEraserSettings(MethodSettings):
    federaser_interval: int = setting(2, "Replay one round in this many.", ge=1)


def keep_history(site: Site, local: Weights) -> None:
    """After an ordinary round: the first round's local model, and later rounds' step lengths."""
    update = difference(local, site.received["model"])
    lengths = {name: update[name].norm() for name in learned(update)}
    site.store.write(f"history-{site.job.number}", pack(local if site.job.number == 1 else lengths))
    site.measures["history"] = 1


def calibrate(start: Weights, trained: Weights, lengths: Weights) -> Weights:
    """Each tensor's new direction, at its old length. BatchNorm's statistics are not rescaled."""
    calibrated = dict(trained)
    for name, length in lengths.items():
        step = trained[name] - start[name]
        if step.any():
            calibrated[name] = start[name] + length * step / step.norm()
    return calibrated


def server(federation: Federation) -> Outcome:
    # The old lengths were shaped by the leaver, so the ledger must not call the result exact.
    model = federation.edit(federation.current, lambda _: federation.weights(federation.origin))
    interval = FedEraserSettings.of(federation.settings).federaser_interval
    for number in range(1, federation.current.rounds + 1, interval):
        model = federation.round(model, {"replay": number})
    if federation.blueprint.norm == "batch":
        model = federation.round(model)
    return Outcome(finish(federation, model))


def silo(site: Site) -> None:
    if "replay" not in site.options:
        estimate_statistics(site.model, site.training.at_least_two().shuffled().inputs())
        return
    number, epochs = int(site.options["replay"]), site.settings.local_epochs
    kept = site.store.read(f"history-{number}")
    if kept is None:  # the silo missed that round, so it has no step to add
        return
    if number == 1:  # it began at the origin, so it needs no calibration
        site.load(unpack(kept))
        return
    epochs = min(epochs, math.ceil(CALIBRATION_RATIO * epochs))
    site.train_round(site.training, number, epochs)
    site.load(calibrate(site.received["model"], weights_of(site.model), unpack(kept)))


METHOD = Method(server, silo, settings=FedEraserSettings, needs_history=True)
