"""What a Flower run can do. Every operation gives way to a request to forget."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from fudws_core.errors import FudwsError
from server_app.rounds.aggregation import NoQuorum
from server_app.rounds.assignments import evaluation, ordinary_round, standby_rounds
from server_app.rounds.attempt import carry_out_requests
from server_app.rounds.conversation import Interrupted
from server_app.rounds.finishing import finish_training
from server_app.rounds.head import agree_on_head, score
from server_app.rounds.solo import prepare_solo_models
from server_app.strategy import UnlearningStrategy
from server_app.workspace import events
from server_app.workspace.erasure import erase_at_once
from server_app.workspace.events import MAIN
from server_app.workspace.history import STANDBY
from server_app.workspace.standbys import standby_names


def requests_first(strategy: UnlearningStrategy, work: Callable[[], None]) -> None:
    """Do `work`, which picks up where it stopped, with every request carried out before it."""
    wait = strategy.settings.connect_wait
    while True:
        with suppress(Interrupted):
            # Deployed silos may be away for long. Simulated ones can first say what they hold.
            if strategy.workspace.deployed:
                erase_at_once(strategy.workspace, strategy.settings)
            strategy.silos.ask_around(wait)
            wait = 0
            if strategy.history.pending:
                carry_out_requests(strategy)
            return work()


def evaluate(strategy: UnlearningStrategy) -> None:
    history = strategy.history
    if not history.remaining:
        raise FudwsError("No silo remains in this federation. Add one with `fudws silo add`.")
    score(strategy, history.current)


def forget(strategy: UnlearningStrategy) -> None:
    requests_first(strategy, lambda: None)


def train(strategy: UnlearningStrategy, rounds: int | None) -> None:
    workspace, history, settings = strategy.workspace, strategy.history, strategy.settings
    target = history.target_rounds(settings.rounds, rounds)
    if target > history.current.rounds:
        workspace.record(events.Planned(rounds=target))

    def fit_head() -> None:
        """From the origin each time, which takes in every silo and image that has come since."""
        if rounds != 0 and history.remaining:
            agree_on_head(strategy, MAIN, history.origin, events.HEAD)
        evaluate(strategy)

    def train_rounds() -> None:
        standbys = history.domains_of(history.remaining) if settings.keep_standbys else []
        while history.remaining and history.current.rounds < target:
            main = ordinary_round(workspace, settings, MAIN, history.current, history.remaining)
            others = standby_rounds(workspace, settings, standbys, history.current.rounds + 1)
            strategy.run_round([main, *others])
        # `--rounds 0` is the way to finish an erasure, and must not keep anyone waiting.
        if rounds != 0:
            finish_training(strategy, MAIN, history.remaining)
        evaluate(strategy)
        if settings.keep_solo_models and rounds != 0 and history.current.rounds > 1:
            prepare_solo_models(strategy)
        for name in standbys:
            with suppress(NoQuorum):  # the standby lags, and `status` says so
                update_standbys(strategy, [name])

    requests_first(strategy, fit_head if history.has_frozen_backbone else train_rounds)


def prepare(strategy: UnlearningStrategy, names: Sequence[str], solo_only: bool = False) -> None:
    chosen = standby_names(strategy.history, names, solo_only)

    def work() -> None:
        if not names:
            prepare_solo_models(strategy)
        update_standbys(strategy, chosen)

    requests_first(strategy, work)


def update_standbys(strategy: UnlearningStrategy, names: Sequence[str]) -> None:
    """One at a time, so that a stopped run leaves finished standbys."""
    workspace, history = strategy.workspace, strategy.history
    for name in names:
        while work := standby_rounds(workspace, strategy.settings, [name], history.current.rounds):
            strategy.run_round(work)
        if name not in history.standbys:
            continue
        # Finished and scored now, because its promotion waits for no silo.
        track, silos = STANDBY + name, history.standby_silos(name)
        finish_training(strategy, track, silos)
        if not history.scores[(model := history.standbys[name]).number]:
            strategy.run_round([evaluation(track, model, silos, probes="before")])


def contact(strategy: UnlearningStrategy, wait: float) -> list[str]:
    """Hear of withdrawals and confirm deletions, but start no erasure. Returns who answered."""
    while True:
        with suppress(Interrupted):
            return strategy.silos.ask_around(wait)
