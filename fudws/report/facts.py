"""What a report states. These are the keys of its JSON; docs/evidence.md describes them."""

from datetime import date, datetime
from typing import Any, Literal

from fudws_core.audit.verdict import Verdict
from fudws_core.protocol import Scores
from fudws_core.records import Record
from server_app.workspace.events import Cost
from server_app.workspace.performance import ClassPerformance

FORMAT = 2
Standing = Literal["pending"] | Verdict
Purpose = Literal["training", "standby", "erasure"]
# "superseded": routinely removed, but no erasure has put that on record yet.
ModelState = Literal["held", "superseded", "deleted"]


class StoredModel(Record):
    entry: int
    hash: str
    time: datetime
    purpose: Purpose
    state: ModelState


class ExportToRecall(Record):
    entry: int
    time: datetime
    file: str
    # From beside the ledger. None if the operator named nobody.
    recipient: str | None


class RequestFacts(Record):
    id: str
    label: str
    names: list[str]
    silos: list[str]
    source: str
    requested: datetime
    due: date | None
    # None while it waits in the inbox.
    recorded: datetime | None
    method_asked: str | None
    accept_unverified: bool
    allow_missing: bool
    keep_classes: bool
    erasure: int | None
    # Of the current model, so it can be better or worse than the erasure's verdict.
    standing: Standing
    made_exact_by: int | None
    keys_revoked: dict[str, datetime]
    models_touched: list[StoredModel]
    must_be_told: list[ExportToRecall]


class StandbyFacts(Record):
    name: str
    cost: Cost
    storage_bytes: int | None
    promoted: bool


class Absence(Record):
    silo: str
    reason: str
    steps: int


class TimedNote(Record):
    time: datetime
    text: str


class Work(Record):
    """What was done between one erasure and the next, apart from ordinary training."""

    started: datetime | None
    # One for each attempt.
    methods_tried: list[str]
    # From the last attempt's plan.
    expected_verdict: Verdict | None
    expected_cost: Cost | None
    notes: list[TimedNote]
    missing: list[Absence]
    cost: Cost
    standbys: list[StandbyFacts]
    # Of the silos' compute, spent on solo models before the work began.
    solo_seconds: float


class Estimate(Record):
    auc: float
    low: float
    high: float
    probes: int
    held_out: int


class ProbeTest(Record):
    control: Estimate | None
    candidate: Estimate | None
    accuracy_before: float | None
    accuracy_after: float | None
    accuracy_tolerance: float
    had_signal: bool
    fell: bool
    at_chance: bool
    kept_accuracy: bool
    passed: bool
    # The control had the candidate's recovery, without the cut. Otherwise it is the old model.
    control_recovered: bool = False
    # False for a candidate that was thrown away.
    committed: bool


class Effect(Record):
    silo: str
    domain: str
    before: Scores | None
    after: Scores | None


class Change(Record):
    """On the held-out images of the remaining silos that evaluated both models."""

    name: str
    before: ClassPerformance
    after: ClassPerformance


class Deletion(Record):
    # None is the coordinator.
    silo: str | None
    confirmed: datetime | None


class ErasureFacts(Record):
    entry: int
    time: datetime
    labels: list[str]
    method: str
    fell_back_from: str | None
    verdict: Verdict
    # What its figures of accuracy are: "Accuracy", "AUROC" or "Dice", by the task.
    measure: str = "Accuracy"
    model_before: str
    model_after: str
    # How many classes left the model. Their names could identify the leaver.
    classes_removed: int
    # Silo -> images that it had removed, and that left the model too.
    removed_images: dict[str, int]
    work: Work
    tests: list[ProbeTest]
    # How much the committed candidate was trained after its probe test.
    rounds_after_test: int | None
    effects: list[Effect]
    deletions: list[Deletion]
    # From beside the ledger. A silo's figures are the means over its classes.
    by_silo: list[Change] = []
    by_class: list[Change] = []


class OutsideCopy(Record):
    """A model that has left the coordinator's control."""

    kind: Literal["export", "leaver"]
    # The file, or the silo.
    place: str
    time: datetime
    model: str
    # Labels of the requests whose images it learned from: with no erasure, or an inexact one.
    holds: list[str]
    holds_after_erasure: list[str]
    not_asked: list[str] = []


class Origin(Record):
    weights: Literal["random", "public", "file", "factory"]
    # The operator's word on whose images trained them, if there is any.
    trained_by: Literal["none"] | None


class Report(Record):
    format: int = FORMAT
    written: datetime
    key_fingerprint: str
    created: datetime
    deployed: bool
    architecture: str
    origin: Origin
    # Who had trained the model elsewhere, by the operator's word. Empty if it began here.
    adopted_from: list[str] = []
    model: str
    rounds: int
    remaining_silos: list[str]
    requests: list[RequestFacts]
    erasures: list[ErasureFacts]
    since_last_erasure: Work
    vanished_images: dict[str, int]
    archived_images: dict[str, int]
    outside_copies: list[OutsideCopy]
    meanings: dict[str, str]
    not_tested: list[str]
    ledger: list[dict[str, Any]]


class Receipt(Record):
    format: int = FORMAT
    written: datetime
    key_fingerprint: str
    request: str
    label: str
    # These two are from beside the ledger, and in no report.
    asked_by: str
    case: str
    requested: datetime
    due: date | None
    standing: Standing
    # The ledger that it was written from.
    ledger_entries: int
    ledger_head: str
