"""FU-DWS surgery: cut toward the origin, recover in few rounds, and test. See docs/method.md."""

from fudws_core.audit.guard import clear_losses
from fudws_core.audit.verdict import BySilo, CandidateTest, has_signal, pooled_probes
from fudws_core.methods.base import Federation, GiveUp, Method, ModelVersion, Outcome
from fudws_core.methods.recovery import calibration_batch, recover, short_round
from fudws_core.methods.schedule import Recovery, mending, surgery_recovery
from fudws_core.site import Site
from fudws_core.surgery.cut import cut

# An adopted model may have trained on the held-out images, and so seem better by about this much.
FLATTERY = 0.1


def server(federation: Federation) -> Outcome:
    pretrained, rounds = federation.blueprint.pretrained, federation.current.rounds
    length = surgery_recovery(federation.settings, pretrained, rounds)
    control = run_control(federation, length) if federation.is_tested else None
    model, scores = operate(federation, length, without_probes=control is not None)
    looks = [look_at(federation, model, control)] if control else []
    if losses := losses_in(federation, scores):
        if not federation.keeps_unverified:
            raise GiveUp(f"Surgery cost too much accuracy: {losses}.", looks)
        # Its test was of the model before this, so it ends untested.
        return Outcome(mend(federation, model, mending(length), losses))
    if unguarded := ", ".join(sorted(scores.keys() - federation.scores_before.keys())):
        federation.note(f"The old model has no score at {unguarded}, so a loss there is not seen.")
        looks = []
    has_passed = looks and looks[0].passed and not federation.flaw_in_test
    if not (has_passed or federation.keeps_unverified):
        reason = federation.flaw_in_test or "it did not pass its test"
        raise GiveUp(f"Surgery cannot be vouched for: {reason}.", looks)
    return Outcome(model, looks)


def run_control(federation: Federation, length: Recovery) -> BySilo | None:
    """The control. Unless the probes still stand out in it, their test says nothing of a cut."""
    if not federation.flaw_in_test:
        federation.note("First the control: the same recovery without the cut, which must fail.")
        options = {**length.options(0), "without_probes": True}
        model = federation.patch_round(federation.current, options)
        # One round often wipes the memory already, and the others can then be spared.
        if has_signal(pooled_probes(federation.probe(model, "before").values())):
            model = recover(federation, model, length, first=1, without_probes=True)
            model, _ = with_head(federation, model, without_probes=True)
            control = federation.probe(model, "before")
            if has_signal(pooled_probes(control.values())) and not federation.flaw_in_test:
                return control
    reason = federation.flaw_in_test or "recovery without the cut would pass the test too"
    if not federation.keeps_unverified:
        raise GiveUp(f"Surgery cannot be tested: {reason}.")
    federation.note(f"Surgery cannot be tested: {reason}.")
    return None


def operate(
    federation: Federation, length: Recovery, without_probes: bool
) -> tuple[ModelVersion, BySilo]:
    """Little is left of θ after the cut, so the silos reply with a change to the origin."""
    send = {"current": federation.current, "previous": federation.previous}
    options = {**length.options(0), "without_probes": without_probes}
    model = federation.patch_round(federation.origin, options, send=send)
    model = recover(federation, model, length, first=1, without_probes=without_probes)
    return with_head(federation, model, without_probes)


def with_head(
    federation: Federation, model: ModelVersion, without_probes: bool
) -> tuple[ModelVersion, BySilo]:
    if not federation.has_head:
        return model, federation.probe(model, None)
    fit = federation.fit_head(model, without_probes)
    return fit.model, fit.scores


def look_at(federation: Federation, model: ModelVersion, control: BySilo) -> CandidateTest:
    after, tolerance = federation.probe(model, "after"), tolerance_of(federation)
    look = CandidateTest.against_control(federation.scores_before, control, after, tolerance)
    if look.still_remembers:
        raise GiveUp("After surgery, the test images still stand out as memorised.", [look])
    return look


def tolerance_of(federation: Federation) -> float:
    settings = federation.settings
    is_flattered = federation.is_adopted and not settings.given_split_is_random
    return settings.accuracy_tolerance + FLATTERY * is_flattered


def losses_in(federation: Federation, scores: BySilo) -> str:
    losses = clear_losses(federation.scores_before, scores, tolerance_of(federation))
    return ", ".join(f"{name} {old:.1%} to {new:.1%}" for name, (old, new) in losses.items())


def mend(
    federation: Federation, model: ModelVersion, length: Recovery, losses: str
) -> ModelVersion:
    federation.note(f"Accuracy is still short: {losses}. Recovery goes on, with all silos alike.")
    model = recover(federation, model, length)
    model, scores = with_head(federation, model, without_probes=False)
    if losses := losses_in(federation, scores):
        # Nothing says that a rebuild here could match a training that was done elsewhere.
        if not federation.is_adopted:
            raise GiveUp(f"Surgery cost too much accuracy: {losses}.")
        federation.note(f"Accuracy remains short: {losses}. `fudws train --rounds N` may help.")
    return model


def silo(site: Site) -> None:
    images, trainable = site.training_for_job, None
    site.suit_recipe()
    if "current" in site.received:
        pixels, labels = calibration_batch(images)
        with site.recipe.autocast():
            trainable = cut(
                site.model,
                current=site.received["current"],
                previous=site.received.get("previous"),
                local=site.local_weights(),
                origin=site.received["model"],
                images=pixels,
                labels=labels,
            )
    short_round(site, images, trainable)


METHOD = Method(server, silo, gives_evidence=True)
