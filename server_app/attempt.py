"""One attempt at an erasure: the federation that a method drives, resumable call by call."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from fudws_core.audit.verdict import BySilo
from fudws_core.errors import FudwsError
from fudws_core.methods.base import Combine, Model
from fudws_core.methods.table import find_method
from fudws_core.protocol import Job, Result
from fudws_core.weights import Weights, pack
from server_app import events
from server_app.erasure import Erasure, begin, commit, erase_at_once
from server_app.history import attempt_track
from server_app.plans import Plan, evaluation, lineage_for, ordinary_round
from server_app.requests import inbox_lock
from server_app.strategy import UnlearningStrategy, log
from server_app.summary import scores_in

# Keeps the random numbers of a method's rounds apart from those of ordinary rounds.
METHOD_ROUNDS_FROM = 1_000_000


class Attempt:
    """Implements `fudws_core.methods.base.Federation`."""

    def __init__(self, strategy: UnlearningStrategy, erasure: Erasure) -> None:
        self.strategy, self.workspace = strategy, strategy.workspace
        history = self.history = strategy.history
        self.settings, self.blueprint = strategy.settings, self.workspace.blueprint
        self.number = begin(self.workspace, erasure, self.settings)
        self.track = attempt_track(self.number)
        self.method = erasure.method
        self.origin, self.current, self.previous = history.origin, history.current, history.previous
        self.standby = erasure.standby
        self.remaining, self.leavers = history.remaining, sorted(erasure.leavers)
        self.accept_unverified = erasure.accept_unverified
        self.needs_every_domain = not all(request.allow_missing for request in erasure.requests)
        self._finished = deque(entry.number for entry in history.attempt_steps)
        self._rounds = 0

    def _once(self, work: Callable[[], int]) -> int:
        """The ledger number of this call's result. Before a crash it may have been made already."""
        return self._finished.popleft() if self._finished else work()

    def _run(self, plan: Plan) -> int:
        return self._once(lambda: self.strategy.run_round([plan])[0])

    def train(self, model: Model) -> Model:
        plan = ordinary_round(self.workspace, self.settings, self.track, model, self.remaining)
        return self.history.models[self._run(plan)]

    def round(
        self,
        model: Model,
        options: Mapping[str, float] | None = None,
        send: Mapping[str, Model | None] | None = None,
        silos: Sequence[str] | None = None,
        combine: Combine | None = None,
    ) -> Model:
        self._rounds += 1
        job = Job(
            action="train",
            lineage=lineage_for(self.workspace, self.track, model),
            method=self.method,
            options=dict(options or {}),
            number=METHOD_ROUNDS_FROM + self._rounds,
            attempt=self.track,
        )
        extra = {role: other for role, other in (send or {}).items() if other}
        silos = silos or self.remaining
        plan = Plan(self.track, model, silos, job, extra, combine, self.needs_every_domain)
        return self.history.models[self._run(plan)]

    def edit(self, model: Model, change: Callable[[Weights], Weights]) -> Model:
        def work() -> int:
            edited = events.Round(
                track=self.track,
                parent=model.number,
                hash=self.workspace.store(pack(change(self.weights(model)))),
                lineage=lineage_for(self.workspace, self.track, model),
                method=self.method,
            )
            return self.workspace.record(edited)

        return self.history.models[self._once(work)]

    def _evaluate(
        self, model: Model, silos: Sequence[str], **job: object
    ) -> Mapping[str, events.Part]:
        plan = evaluation(self.track, model, silos, attempt=self.track, **job)
        step = self.workspace.ledger.entries[self._run(plan)].event
        if not isinstance(step, events.Evaluated):
            raise FudwsError(
                f"'{self.method}' made other calls when it was resumed. Take the request up again "
                "with --method retrain."
            )
        return step.silos

    def ask(
        self,
        model: Model,
        options: Mapping[str, float] | None = None,
        silos: Sequence[str] | None = None,
    ) -> Mapping[str, Result]:
        silos = silos or self.remaining
        return self._evaluate(model, silos, method=self.method, options=options or {})

    def probe(self, model: Model, when: Literal["before", "after"]) -> BySilo:
        return scores_in(self._evaluate(model, self.remaining, probes=when))

    def weights(self, model: Model) -> Weights:
        return self.strategy.weights(model)

    def note(self, text: str) -> None:
        log.info("%s", text)
        self._once(lambda: self.workspace.record(events.Note(track=self.track, text=text)))


def carry_out_requests(strategy: UnlearningStrategy) -> None:
    workspace, history = strategy.workspace, strategy.history
    if not erase_at_once(workspace, strategy.settings, asked=True):
        erasure = Erasure(history, history.pending)
        attempt = Attempt(strategy, erasure)
        outcome = find_method(erasure.method).server(attempt)
        # The old model is about to go, and the report compares the two.
        for model in (history.current, outcome.model):
            if not history.scores[model.number]:
                strategy.run_round(
                    [evaluation(events.MAIN, model, history.remaining, probes="before")]
                )
        # Or a change to a pending request could slip in, and count as carried out.
        with inbox_lock(workspace):
            strategy.look_for_requests()
            commit(workspace, erasure, attempt.number, attempt.method, outcome)
    for record in history.forgotten.values():
        log.info(
            "Forgotten: %s (method %s, verdict %s)", record.name, record.method, record.verdict
        )
    strategy.ask_around()
