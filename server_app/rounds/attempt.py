"""One attempt at an erasure: the federation that a method drives, resumable call by call."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, cast

from fudws_core.audit.verdict import BySilo
from fudws_core.errors import FudwsError
from fudws_core.methods.base import Combine, GiveUp, HeadFit, ModelVersion
from fudws_core.methods.table import find_method
from fudws_core.protocol import Job, Result
from fudws_core.settings import Weighting
from fudws_core.weights import Weights, pack, unpack
from server_app.rounds.assignments import Assignment, evaluation, lineage_for, ordinary_round
from server_app.rounds.conversation import Interrupted
from server_app.rounds.head import agree_on_head, score, score_head
from server_app.rounds.solo import merge_solo_models
from server_app.strategy import UnlearningStrategy, log
from server_app.workspace import events
from server_app.workspace.erasure import TESTED_BEFORE, absence_in, begin, commit, erase_at_once
from server_app.workspace.history import History, attempt_track
from server_app.workspace.plan import Plan, make_plan
from server_app.workspace.requests import inbox_lock
from server_app.workspace.summary import scores_in

# Keeps the random numbers of a method's rounds apart from those of ordinary rounds.
METHOD_ROUNDS_FROM = 1_000_000


class Attempt:
    """Implements `fudws_core.methods.base.Federation`."""

    def __init__(self, strategy: UnlearningStrategy, plan: Plan) -> None:
        self.strategy, self.workspace, self.plan = strategy, strategy.workspace, plan
        history = self.history = strategy.history
        self.settings, self.blueprint = strategy.settings, self.workspace.blueprint
        self.number = begin(self.workspace, plan, self.settings)
        self.track = attempt_track(self.number)
        self.origin, self.current, self.previous = history.origin, history.current, history.previous
        self.standby = history.usable_standby(plan.silos)
        self.remaining, self.leavers = history.remaining, plan.silos
        self.accept_unverified = plan.accept_unverified
        self.is_adopted = history.is_adopted(history.current)
        self.is_tested = plan.verdict == "passed"
        self.keeps_unverified = plan.accept_unverified or self.is_adopted
        self.scores_before = scores_of_remaining(history)
        self.flaw_in_test = TESTED_BEFORE if history.was_tested_before else ""
        self._needs_every_domain = not all(request.allow_missing for request in plan.requests)
        self._finished = deque(entry.number for entry in history.attempt_steps)
        self._rounds = 0
        # Whoever shaped what the method has looked at shapes all that it makes from then on.
        self._seen: set[str] = set()

    def _once(self, work: Callable[[], int]) -> int:
        """The ledger number of this call's result. Before a crash it may have been made already."""
        number = self._finished.popleft() if self._finished else work()
        self.flaw_in_test = self.flaw_in_test or absence_in(self.workspace.ledger.entries[number])
        return number

    def _run(self, assignment: Assignment) -> int:
        return self._once(lambda: self.strategy.run_round([assignment])[0])

    def train(self, model: ModelVersion) -> ModelVersion:
        usual = ordinary_round(self.workspace, self.settings, self.track, model, self.remaining)
        return self.history.models[self._run(usual)]

    @property
    def has_head(self) -> bool:
        return bool(self.workspace.head)

    def _next_job(
        self, model: ModelVersion, options: Mapping[str, float], weighting: Weighting
    ) -> Job:
        self._rounds += 1
        return Job(
            action="train",
            lineage=lineage_for(self.workspace, self.track, model),
            method=self.plan.method,
            options=dict(options),
            weighting=weighting,
            number=METHOD_ROUNDS_FROM + self._rounds,
            attempt=self.track,
        )

    def round(
        self,
        model: ModelVersion,
        options: Mapping[str, float] | None = None,
        send: Mapping[str, ModelVersion | None] | None = None,
        silos: Sequence[str] | None = None,
        combine: Combine | None = None,
        weighting: Weighting | None = None,
    ) -> ModelVersion:
        job = self._next_job(model, options or {}, weighting or self.settings.site_weights)
        assignment = Assignment(
            self.track,
            model,
            silos or self.remaining,
            job.model_copy(update={"head": self.workspace.head}),
            send={role: other for role, other in (send or {}).items() if other},
            combine=combine,
            needs_every_domain=self._needs_every_domain,
            also_shaped_by=self._seen,
        )
        return self.history.models[self._run(assignment)]

    def merge_solo_models(self) -> ModelVersion:
        merge = partial(merge_solo_models, self.strategy, self.track, self.plan.method, self._seen)
        return self.history.models[self._once(merge)]

    def patch_round(
        self,
        model: ModelVersion,
        options: Mapping[str, float],
        previous: ModelVersion | None = None,
        momentum: float = 0,
        send: Mapping[str, ModelVersion | None] | None = None,
        weighting: Weighting = "root of images",
    ) -> ModelVersion:
        others = {role: other for role, other in (send or {}).items() if other}
        # A change to the origin that is made from θ holds whatever θ held.
        ancestor = next((one for one in (model, *others.values()) if one.lineage), model)
        is_surgery = ancestor.lineage == self.current.lineage
        assignment = Assignment(
            self.track,
            model,
            self.remaining,
            self._next_job(ancestor, options, weighting),
            send=others,
            as_parcel=True,
            momentum=momentum,
            previous=previous,
            needs_every_domain=self._needs_every_domain and is_surgery,
            also_shaped_by=self._seen.union(previous.silos if previous else ()),
        )
        return self.history.models[self._run(assignment)]

    def fit_head(self, model: ModelVersion, without_probes: bool = False) -> HeadFit:
        fit = partial(agree_on_head, self.strategy, self.track, model, self.plan.method, self._seen)
        fitted = self.history.models[self._once(partial(fit, without_probes))]
        test = partial(score_head, self.strategy, self.track, fitted, model, attempt=self.track)
        parts = self._parts_of_test(self._once(test))
        right = sum(cast(float, part.measures["right_in_training"]) for part in parts.values())
        images = sum(part.images for part in parts.values())
        return HeadFit(fitted, right / images, scores_in(parts))

    def edit(self, model: ModelVersion, change: Callable[[Weights], Weights]) -> ModelVersion:
        def work() -> int:
            edited = events.Round(
                track=self.track,
                parent=model.number,
                hash=self.workspace.store(pack(change(self.weights(model)))),
                lineage=lineage_for(self.workspace, self.track, model),
                method=self.plan.method,
                also_shaped_by=sorted(self._seen - model.silos),
            )
            return self.workspace.record(edited)

        return self.history.models[self._once(work)]

    def _evaluate(
        self, model: ModelVersion, silos: Sequence[str], **job: object
    ) -> Mapping[str, events.Part]:
        test = evaluation(self.track, model, silos, attempt=self.track, **job)
        return self._parts_of_test(self._run(test))

    def _parts_of_test(self, number: int) -> Mapping[str, events.Part]:
        step = self.workspace.ledger.entries[number].event
        if not isinstance(step, events.Evaluated):
            raise FudwsError(
                f"'{self.plan.method}' made other calls when it was resumed. Take the request up "
                "again with --method retrain."
            )
        return step.silos

    def ask(
        self,
        model: ModelVersion,
        options: Mapping[str, float] | None = None,
        silos: Sequence[str] | None = None,
    ) -> Mapping[str, Result]:
        silos = silos or self.remaining
        results = self._evaluate(model, silos, method=self.plan.method, options=options or {})
        read = [number for result in results.values() for number in result.parents]
        self._seen.update(silos, self.history.shapers_of([model.number, *read]))
        return results

    def probe(self, model: ModelVersion, when: Literal["before", "after"] | None) -> BySilo:
        return scores_in(self._evaluate(model, self.remaining, probes=when))

    def weights(self, model: ModelVersion) -> Weights:
        self._seen.update(model.silos)
        return unpack(self.workspace.load(model))

    def note(self, text: str) -> None:
        log.info("%s", text)
        self._once(lambda: self.workspace.record(events.Note(track=self.track, text=text)))


def scores_of_remaining(history: History) -> BySilo:
    scores = history.scores[history.current.number]
    return {silo: scores[silo] for silo in history.remaining if silo in scores}


def needs_scores(history: History) -> bool:
    """An attempt that is resumed must find the scores that it began with."""
    scored = len(scores_of_remaining(history))
    return not scored or (scored < len(history.remaining) and not history.attempt_steps)


def carry_out_requests(strategy: UnlearningStrategy) -> None:
    workspace, history = strategy.workspace, strategy.history
    if not erase_at_once(workspace, strategy.settings, asked=True):
        plan = make_plan(workspace, strategy.settings, history.pending)
        # Surgery guards each silo's accuracy, and its plan rests on the old model's test.
        if plan.method == "fudws" and needs_scores(history):
            score(strategy, history.current)
            plan = make_plan(workspace, strategy.settings, history.pending)
        attempt = Attempt(strategy, plan)
        try:
            outcome = find_method(plan.method).server(attempt)
        except GiveUp as reason:
            log.info("%s", text := f"{reason} The model is rebuilt exactly instead.")
            workspace.record(events.GaveUp(track=attempt.track, text=text, looks=reason.looks))
            raise Interrupted from None
        # The old model is about to go, and the report compares the two.
        for model in (history.current, outcome.model):
            if not history.scores[model.number]:
                score(strategy, model)
        # Images were removed meanwhile, and removing them was the point. `begin` starts afresh.
        if not all(r.names for r in plan.requests) and history.removed_from(outcome.model):
            raise Interrupted
        # Or a change to a pending request could slip in, and count as carried out.
        with inbox_lock(workspace):
            strategy.silos.look_for_requests()
            commit(workspace, plan, attempt.number, outcome)
    for record in history.forgotten.values():
        log.info(
            "Forgotten: %s (method %s, verdict %s)", record.name, record.method, record.verdict
        )
    strategy.silos.ask_around()
