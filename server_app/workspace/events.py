"""Everything that the ledger records. docs/storage.md describes the format."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from fudws_core.audit.verdict import CandidateTest, Verdict
from fudws_core.evaluation import AnyEvaluation
from fudws_core.protocol import Blueprint, Notice, Result
from fudws_core.records import Record

FORMAT = 2
MAIN, SOLO = "main", "solo"
# The method of a model that was trained elsewhere. Its `also_shaped_by` says by whom.
ADOPTED = "adopted"
# The method of the head that ends a training.
HEAD = "head"


class Created(Record):
    kind: Literal["created"] = "created"
    format: int = FORMAT
    # From format 2 on, its classes are codes. Their names, which can be erased, lie beside it.
    blueprint: Blueprint
    origin: str
    fixed: dict[str, Any]
    deployed: bool
    # The name of the network's last layer, or "" if it has no plain one. Format 1 does not say.
    head: str | None = None


class Declared(Record):
    """The operator's word on whose images trained the weights that the origin was given."""

    kind: Literal["declared"] = "declared"
    trained_by: Literal["none"]


class Enrolled(Record):
    """A new silo, or a new key for one. A deployed silo without a key has had it revoked."""

    kind: Literal["enrolled"] = "enrolled"
    silo: str
    domain: str
    public_key: str | None = None


class Planned(Record):
    """Training is to go on until the model has had this many rounds."""

    kind: Literal["planned"] = "planned"
    rounds: int


class Part(Result):
    """One silo's share of a round, with the bytes of weights that it received and sent."""

    # Counts by class can identify a site, and every report carries the ledger.
    evaluation: AnyEvaluation | None = Field(default=None, exclude=True)
    received: int
    sent: int


class Step(Record):
    """Work on model `parent`, in the main line, a standby's or an attempt's."""

    track: str
    parent: int
    silos: dict[str, Part] = {}
    missing: dict[str, str] = {}
    # The coordinator got the silos' weights only as a secure sum.
    secure: bool = False


class Round(Step):
    """A new model. Its number is this entry's."""

    kind: Literal["round"] = "round"
    hash: str
    lineage: int
    # None for an ordinary round.
    method: str | None = None
    # Silos behind other models than its parent that went into it, at the coordinator or a silo.
    also_shaped_by: list[str] = []
    # If only the head changed: in how many exchanges the silos agreed on it.
    head_exchanges: int = 0


class Evaluated(Step):
    kind: Literal["evaluated"] = "evaluated"


class Prepared(Step):
    """Silos trained their solo models, which stay with them."""

    kind: Literal["prepared"] = "prepared"


class Note(Record):
    kind: Literal["note"] = "note"
    track: str
    text: str


class GaveUp(Record):
    """An attempt has ended without a model. The pending requests now take an exact route."""

    kind: Literal["gave-up"] = "gave-up"
    track: str
    text: str
    looks: list[CandidateTest]


class Request(Record):
    """To forget `names`. Without names, to forget images that have left their silos."""

    kind: Literal["request"] = "request"
    id: str
    time: datetime
    source: Literal["operator", "silo", "restored"] = "operator"
    names: list[str]
    silos: list[str]
    method: str | None = None
    accept_unverified: bool = False
    allow_missing: bool = False
    keep_classes: bool = False
    # The ids of finished requests that a restored backup had lost, and that this one stands for.
    repeats: list[str] = []
    # Format 1 has none. Who asked, and the case reference, lie beside the ledger: see cases.py.
    due: date | None = None


class Cost(Record):
    rounds: int
    silo_seconds: float
    traffic_bytes: int
    # Only a plan estimates it.
    wait_seconds: float | None = None


class AttemptStarted(Record):
    """Work on requests begins. It resumes only under the same fingerprint."""

    kind: Literal["attempt"] = "attempt"
    requests: list[str]
    method: str
    fingerprint: str
    # From its plan.
    expected_verdict: Verdict | None = None
    expected_cost: Cost | None = None


class FewerClasses(Record):
    """The classes that stay, and the hashes of the model and the origin without the others."""

    kept: list[str]
    model: str
    origin: str


class ClassesAdded(Record):
    """Every stored model has gained an output for each of these codes."""

    kind: Literal["classes-added"] = "classes-added"
    codes: list[str]
    # The number of each -> its new hash.
    models: dict[int, str]


class Erased(Record):
    """The commit: from here on, `model` is the federation's."""

    kind: Literal["erased"] = "erased"
    attempt: int
    before: int
    model: int
    method: str
    verdict: Verdict
    looks: list[CandidateTest]
    notices: list[Notice]
    classes: FewerClasses | None = None
    # Silo -> images that it had removed, which the old model held and this one does not.
    removed_images: dict[str, int] = {}


class Deleted(Record):
    """The coordinator holds no model from before this erasure."""

    kind: Literal["deleted"] = "deleted"
    erasure: int
    models: list[str]


class Confirmed(Record):
    """Nor does this silo."""

    kind: Literal["confirmed"] = "confirmed"
    erasure: int
    silo: str


class Revoked(Record):
    kind: Literal["revoked"] = "revoked"
    silo: str


class Vanished(Record):
    """Images that the models of a lineage trained on and that the silo no longer has."""

    kind: Literal["vanished"] = "vanished"
    silo: str
    images: int
    # Others, which the silo has said may stay in the model.
    archived: int = 0
    # Format 1 names none.
    lineage: int | None = None


class Exported(Record):
    kind: Literal["exported"] = "exported"
    model: int
    file: str
    # Silos that could not be asked whether they have withdrawn.
    not_asked: list[str] = []


Event = Annotated[
    Created
    | Declared
    | Enrolled
    | Planned
    | Round
    | Evaluated
    | Prepared
    | Note
    | GaveUp
    | Request
    | AttemptStarted
    | ClassesAdded
    | Erased
    | Deleted
    | Confirmed
    | Revoked
    | Vanished
    | Exported,
    Field(discriminator="kind"),
]
