"""Everything that passes between the coordinator and a silo, besides the weights themselves."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fudws_core.evaluation import AnyEvaluation
from fudws_core.importing import is_own_code
from fudws_core.records import Count, Fraction, Record
from fudws_core.settings import MEASURES, GreyRule, Settings, TaskName, Weighting
from fudws_core.sums.messages import RoundKeys, SumReply, SumStep

# Silos name files after keys.
Key = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,80}$")]
ModelHash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Blueprint(Record):
    """Enough to build the network and feed it, without its weights."""

    model: str
    classes: list[str]
    image_size: int = Field(ge=8, le=1024)
    norm: Literal["group", "frozen", "batch", "per-silo"]
    pretrained: bool = False
    mean: tuple[float, float, float] = (0.5, 0.5, 0.5)
    std: tuple[float, float, float] = (0.25, 0.25, 0.25)
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    # The default is the rule of release 0.1.0, whose workspaces and exports do not name one.
    grey: GreyRule = "brightest"
    # The federation began from a model that was trained elsewhere, on an unknown split.
    adopted: bool = False
    task: TaskName = "classification"
    # The user's own task: the shape of one sample, and whether it keeps the usual loss and score.
    sample_shape: list[int] = []
    classifies: bool = True

    @model_validator(mode="after")
    def own_task_must_be_the_model(self) -> Self:
        """A silo approves code by the model's name."""
        if self.model != self.task if self.has_own_task else not self.classifies:
            raise ValueError("the user's own task must be the model too")
        return self

    @property
    def measure(self) -> str:
        """What `Scores.accuracy` holds, as a heading."""
        return MEASURES.get(self.task, "Accuracy" if self.classifies else "Score")

    @property
    def has_own_task(self) -> bool:
        return is_own_code(self.task)


class Notice(Record):
    """A finished request, as silos remember it. The seal shows that the coordinator issued it."""

    request: Key
    names: list[str]
    silos: list[str]
    seal: str


class Parcel(Record):
    """A model that the silo keeps, so that later messages need not carry it."""

    hash: ModelHash
    # The message holds a patch to this model, which the silo has. Without one it holds the whole.
    base: ModelHash | None = None


class Job(Record):
    """One piece of work on one model."""

    action: Literal["train", "evaluate"]
    # The global model, the silo's solo model, or the head of the model that is sent as "body".
    subject: Literal["model", "solo", "head"] = "model"
    # The name of the last layer. Solo models and their recovery do not single it out.
    head: str = ""
    # Role -> name of an array in the message. The job works on "model".
    models: dict[str, str] = {}
    # Their numbers in the ledger. Whatever the silo stores in this job descends from them.
    parents: list[int] = []
    weighting: Weighting = "images"
    # The run of training from the origin that the model descends from.
    lineage: int = 0
    # Whose silo step runs; None is an ordinary round.
    method: str | None = None
    options: dict[str, float] = {}
    number: int = 0
    # The model came in 16 bits, and the reply is a 16-bit difference from it.
    half: bool = False
    # How the body came, or else the model. A trained model is then returned as a patch.
    parcel: Parcel | None = None
    # The silo's last local model, and where to keep the one that this job makes.
    local: Key | None = None
    keep_as: Key | None = None
    attempt: Key | None = None
    probes: Literal["before", "after"] | None = None

    def weight_of(self, images: int) -> float:
        return {"images": images, "root of images": math.sqrt(images), "alike": 1}[self.weighting]

    @property
    def parcel_role(self) -> str:
        return "body" if self.subject == "head" else "model"

    @property
    def returns_patch(self) -> bool:
        return self.parcel is not None and self.subject != "head"


class Instruction(Record):
    """One message to one silo. Without jobs it only asks how things stand."""

    blueprint: Blueprint
    settings: Settings
    silo: str
    # Changes with each erasure; a silo then deletes every model that it holds.
    era: str
    notices: list[Notice]
    # The ids of the other requests that the ledger knows.
    pending: list[str]
    origin: ModelHash
    # The current model's lineage, and that of every stored model.
    lineage: int
    lineages: list[int] = []
    # The lineage of a model that was trained elsewhere, perhaps on any of this silo's images.
    adopted: int | None = None
    jobs: list[Job] = []
    # A step of a secure sum. The first comes with one job, and the others alone.
    sum_step: SumStep | None = None
    # The silo is to make round keys for the next secure sum.
    wants_keys: bool = False
    # Simulation only: the folder of the silo that this node is to play.
    simulated_home: str | None = None
    # Simulation only: each leaver's record of its images. This silo must hold none of them.
    simulated_leavers: dict[str, str] = {}
    # Simulated comparisons only: this silo has asked to be forgotten.
    is_leaver: bool = False


class Membership(Record):
    """How well a model tells images that it trained on from others (0.5 is chance)."""

    auc: Fraction
    variance: Fraction
    members: Count
    others: Count
    # Of the fall in AUC since the control, measured on the same images.
    drop_variance: Fraction | None = None


class Scores(Record):
    """`accuracy` holds the task's own measure, as MEASURES names it."""

    images: Count
    accuracy: Fraction
    balanced_accuracy: Fraction
    probes: Membership | None = None


class Result(Record):
    """A silo's summary of one job. `scores` are of the model that it received."""

    images: Count
    # Of processor time, which other work on the machine does not inflate.
    seconds: float = Field(ge=0)
    # By the clock, for estimates of a wait.
    elapsed: float = Field(default=0, ge=0)
    # Its factor in the average of a training job.
    weight: float = Field(default=0, ge=0, le=10**9)
    # Further models behind it: the parents of what it read from the silo's store.
    parents: list[int] = []
    scores: Scores | None = None
    # Of a job that only evaluates.
    evaluation: AnyEvaluation | None = None
    # Lists come only from steps that a deployed silo refuses.
    measures: dict[str, float | list[float]] = {}


class SoloModel(Record):
    """What a silo says of its solo model."""

    # Names the origin and the settings that it was trained with.
    recipe: str = Field(max_length=64)
    rounds: Count


class Inventory(Record):
    """What a silo holds now, against what the stored models learned from."""

    # By lineage: images that the silo no longer has, without and with its word that they may stay.
    removed: dict[int, Count]
    archived: dict[int, Count]
    # Positions in the class list of those that it has images of. Unknown while it has problems.
    classes: list[Count] | None
    # The lineages that still hold images which a patient has withdrawn.
    withdrawn_from: list[int] = []
    # The parcels that it has kept.
    models: list[ModelHash] = []
    solo: SoloModel | None = None


Refusal = Literal[
    "withdrawn",
    "stale-ledger",
    "images",
    "leavers-images",
    "not-allowed",
    "secure-sum",
    "bad-task",
    "failed",
]


class Reply(Record):
    refusal: Refusal | None = None
    # Counts of image problems by kind, or an objection to a sum. Never a file's or patient's name.
    detail: str = Field(default="", max_length=2000)
    # Erasures that the silo remembers and the task does not list as finished.
    notices: list[Notice] = []
    era: str = ""
    inventory: Inventory | None = None
    results: list[Result] = []
    sum: SumReply | None = None
    keys: RoundKeys | None = None
    # Round -> who was in its secure sum, for the latest that the silo has helped to open.
    opened: dict[str, list[str]] = {}
