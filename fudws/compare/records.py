"""What a comparison keeps of each finished piece of work."""

from dataclasses import dataclass, field

from fudws.compare.measures.bootstrap import Measured
from fudws_core.audit.verdict import CandidateTest, Verdict
from fudws_core.records import Record


class RunCost(Record):
    """Summed over silos, with probes and retries."""

    seconds: float = 0
    rounds: float = 0
    bytes: float = 0
    # Not summed: the seconds that a deployment would take, by `accounts.wait_for`.
    wait: float = 0


class Point(Record):
    """A model that was scored: the rounds and silo seconds so far, and its held-out accuracy."""

    round: int
    seconds: float
    accuracy: float
    by_domain: dict[str, float]


class ErasureSummary(Record):
    # Not the method that was asked for, if that fell back to retraining.
    method: str
    verdict: Verdict
    looks: list[CandidateTest]
    notes: list[str]


class Run(Record):
    """One method on one seed, as its ledger tells it."""

    cost: RunCost
    curve: list[Point]
    erasures: list[ErasureSummary] = []
    fell_back: bool = False
    up_front: RunCost | None = None
    stored_bytes: int = 0


class Shortest(Record):
    """The cheapest retrain that reached an accuracy, or the full one if none did."""

    method: str
    cost: RunCost
    reached: bool


@dataclass
class Trial:
    """Everything about one row of the table on one seed. Extras that were skipped are empty."""

    seed: int
    run: Run
    final: Measured
    durability: Measured = field(default_factory=dict)
    relearning: Measured = field(default_factory=dict)
    last_rounds: list[Measured] = field(default_factory=list)
    shortest: Shortest | None = None


class Roles(Record):
    """Which silos play which part."""

    remaining: dict[str, list[str]]
    leavers: dict[str, list[str]]
    triggers: list[str]
    # The class that the backdoors give.
    target: int

    @property
    def remaining_silos(self) -> list[str]:
        return [silo for silos in self.remaining.values() for silo in silos]

    @property
    def leaver_silos(self) -> list[str]:
        return [silo for silos in self.leavers.values() for silo in silos]
