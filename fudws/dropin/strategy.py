"""The server's half: FedAvg, with one round in which the remaining nodes cut the model."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result

from fudws.dropin.leavers_file import add_leavers, read_leavers
from fudws.dropin.messages import CUT, KEEP_LOCAL, NOTE, ORIGIN, PREVIOUS, answers_of_mods
from fudws.dropin.names import NODE_ID, NodeNames, listed, parse_names
from fudws_core.errors import FudwsError

# Flower's own logger, so that `flwr run --stream` shows these lines.
log = logging.getLogger("flwr")


class FuDws(FedAvg):
    """Forgets the nodes named in `forget`, such as "partition-id=3", after round `after_round`.

    The next round is the cut, and the rest recover. `leavers_file` lists who has left, so that
    later runs leave them out too. docs/drop-in.md explains the other arguments.
    """

    def __init__(
        self,
        *,
        forget: str,
        leavers_file: str | Path,
        after_round: int = 0,
        origin: ArrayRecord | None = None,
        previous: ArrayRecord | None = None,
        allow_offline: bool = False,
        connect_wait: float = 30,
        **fedavg_options: Any,
    ) -> None:
        super().__init__(**fedavg_options)
        self.leavers, self.leavers_file = parse_names(str(forget)), Path(leavers_file).absolute()
        self.cut_round = after_round + 1 if self.leavers else None
        self.origin, self.previous = origin, previous
        self.allow_offline, self.connect_wait = allow_offline, connect_wait
        self.verdict: str | None = None

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
    ) -> Result:
        if self.cut_round is not None and not 1 <= self.cut_round <= num_rounds:
            raise FudwsError(
                f"The cut would be round {self.cut_round}, but the rounds are 1 to {num_rounds}. "
                "Change after_round or num_rounds, and leave some rounds for recovery."
            )
        earlier = read_leavers(self.leavers_file)
        self.gone = set[str]().union(*earlier)
        self.names = NodeNames(grid, self.gone | self.leavers, earlier, timeout)
        self.names.wait_for(set() if self.allow_offline else self.leavers, self.connect_wait)
        if self.gone:
            log.info("Left out, as %s lists them: %s", self.leavers_file, listed(self.gone))
        result = super().start(
            grid, initial_arrays, num_rounds, timeout, train_config, evaluate_config, evaluate_fn
        )
        if self.leavers:
            self.verdict = "unverified"
            log.warning(
                "FU-DWS surgery for %s is done. Verdict: unverified. It is not an exact erasure, "
                "and nothing has tested what the model still holds.",
                listed(self.leavers),
            )
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if server_round == self.cut_round:
            self.record_leavers()
        # Also before the cut, as this is where FedAvg waits for enough nodes.
        messages = self.without_leavers(super().configure_train(server_round, arrays, config, grid))
        if server_round == self.cut_round:
            return self.configure_cut(arrays, config)
        if self.cut_round and server_round < self.cut_round:
            self.previous = arrays
            self.origin = self.origin or arrays
        if server_round + 1 == self.cut_round:
            for message in messages:
                message.content[NOTE] = ConfigRecord({"step": KEEP_LOCAL})
        return messages

    def configure_cut(self, arrays: ArrayRecord, config: ConfigRecord) -> list[Message]:
        """Not a sample: the cut drops what no node that makes it has a use for."""
        self.cutting = self.remaining()
        if not self.cutting:
            raise FudwsError(
                f"Nothing was forgotten, as no node remains without {listed(self.gone)}. "
                "Connect the nodes that stay, and run again."
            )
        log.info("FU-DWS: %d nodes cut out %s", len(self.cutting), listed(self.leavers))
        content = RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})
        content[NOTE] = ConfigRecord({"step": CUT, "arrays": self.arrayrecord_key})
        for key, record in ((PREVIOUS, self.previous), (ORIGIN, self.origin)):
            if record:
                content[key] = record
        self.previous = None  # the leaver shaped it
        return [Message(content, node, MessageType.TRAIN) for node in self.cutting]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        if server_round == self.cut_round:
            answers_of_mods(self.cutting, replies, "make the cut")
        return super().aggregate_train(server_round, replies)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.without_leavers(super().configure_evaluate(server_round, arrays, config, grid))

    def remaining(self) -> list[int]:
        return [node for node, names in self.names.online().items() if not names & self.gone]

    def without_leavers(self, messages: Iterable[Message]) -> list[Message]:
        """After FedAvg's sampling, whose minimum numbers of nodes may count the leaver."""
        remaining, sampled = set(self.remaining()), list(messages)
        kept = [message for message in sampled if message.metadata.dst_node_id in remaining]
        if len(kept) < len(sampled):
            log.info("FU-DWS: nothing goes to %d of the sampled nodes", len(sampled) - len(kept))
        return kept

    def record_leavers(self) -> None:
        """With their ids: where those outlast the run, the next need not ask a leaver who it is."""
        lines = []
        for name in self.leavers:
            nodes = self.names.matching({name})
            lines += [{name, f"{NODE_ID}={node}"} for node in nodes] or [{name}]
        add_leavers(self.leavers_file, lines)
        self.gone |= self.leavers
