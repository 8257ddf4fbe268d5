"""Test an export against a silo's own images. It sends nothing and changes none of its records."""

import hashlib
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from client_app.state import VERIFY_SCRATCH, SiloState
from client_app.store import LAST_GLOBAL, ModelStore
from client_app.trained import ever_trained_ids
from fudws_core.audit.leaver import Figure, Finding, auc_figure, judge, patients, true_positives
from fudws_core.audit.membership import MembershipTest
from fudws_core.errors import FudwsError
from fudws_core.exported import load_export, model_hash
from fudws_core.files import scratch_folder
from fudws_core.images import Images
from fudws_core.images.classes import class_key
from fudws_core.images.layout import classes_in, list_source
from fudws_core.images.load import scan_images
from fudws_core.images.silo import resize_of
from fudws_core.images.split import read_record
from fudws_core.models.build import build_model
from fudws_core.models.norm import batch_norms, estimate_statistics
from fudws_core.policy import SiloHome
from fudws_core.protocol import Blueprint, Membership
from fudws_core.records import Record
from fudws_core.tasks import task_of
from fudws_core.training.batches import Subset
from fudws_core.training.loop import condensed_outputs
from fudws_core.weights import unpack

UNCHANGED_FOLDER = (
    "Without the silo's state, the split is drawn again from the export's seed. That assumes that "
    "the folder is unchanged since training, and that one silo trained on all of it."
)
UNKNOWN_SPLIT = (
    "The model was first trained elsewhere, perhaps on your held-out images too. What it remembers "
    "from then would not show in this test."
)


class Side(Record):
    images: int
    # An image without a patient id counts as one patient.
    patients: int


class Measured(Record):
    file: str
    sha256: str
    auc: Figure
    true_positives_at_1_percent: Figure | None
    held_out_accuracy: float


class OnRecord(Record):
    """What the coordinator's signed report says of the very weights that were tested."""

    key_fingerprint: str
    model: str
    # The names of each request -> `exact`, `passed`, `unverified`, or `pending` if still in them.
    requests: dict[str, str]
    # The same for the silo that is testing, if it is known and the model learned from it.
    own_standing: str | None


class Verification(Record):
    verdict: Finding
    reason: str
    assumptions: list[str]
    trained_on: Side
    held_out: Side
    model: Measured | None
    control: Measured | None
    report: OnRecord | None = None


@dataclass(frozen=True)
class Subject:
    """A model to measure. Of an export's card, only how to feed the model is used."""

    file: Path
    network: nn.Module
    blueprint: Blueprint
    seed: int
    sha256: str

    @property
    def ledger_hash(self) -> str:
        return model_hash(self.file, self.network)

    def positions(self, classes: list[str]) -> np.ndarray:
        """Of these classes among its outputs. -1 for one that it lacks."""
        own = self.blueprint.classes
        return np.array([own.index(name) if name in own else -1 for name in classes])


def exported(path: Path, trust_code: bool) -> Subject:
    if path.suffix == ".pt2" and not trust_code:
        raise FudwsError(
            f"{path} is a program, and would run beside your images. Ask the coordinator for a "
            ".safetensors export or, if you trust this one, add --trust-code."
        )
    network, card = load_export(path, trust_code)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if card.blueprint.norm == "per-silo" and path.suffix == ".pt2":
        raise FudwsError(f"{path} cannot take this silo's statistics. Use a .safetensors export.")
    return Subject(path, network, card.blueprint, card.seed, digest)


def last_received(state: SiloState, blueprint: Blueprint) -> Subject | None:
    if (blob := ModelStore(state.home).read(LAST_GLOBAL)) is None:
        return None
    file, digest = (
        state.home.models / f"{LAST_GLOBAL}.safetensors",
        hashlib.sha256(blob).hexdigest(),
    )
    # It lacks any class that has been added since it came.
    for count in range(len(blueprint.classes), 0, -1):
        own = blueprint.model_copy(update={"classes": blueprint.classes[:count]})
        with suppress(SafetensorError, RuntimeError):
            weights, network = unpack(blob), build_model(own)
            network.load_state_dict(weights)
            return Subject(file, network, own, state.memory.seed, digest)
    raise FudwsError(f"{file} is damaged. Give an earlier export with --before.")


def read_images(source: Path, blueprint: Blueprint, seed: int, home: SiloHome | None) -> Images:
    """Through a cache that is deleted at once. The memory map outlives its file's name."""
    with scratch_folder(
        home.state if home else Path(tempfile.gettempdir()), VERIFY_SCRATCH
    ) as cache:
        if home and (split := home.cache / "split.npz").exists():
            shutil.copy(split, cache)
        return scan_images(source, cache, blueprint.classes, resize_of(blueprint)).split(seed)


def silo_images(home: SiloHome, data: Path | None, blueprint: Blueprint, seed: int) -> Images:
    if data is None and not home.images.exists():
        raise FudwsError(f"The silo's images, {home.images}, are gone. Give a copy with --data.")
    images = read_images(data or home.images, blueprint, seed, home)
    if not (split := home.cache / "split.npz").exists():
        return images
    # Later images may differ by date or scanner, which would pass for the model's memory.
    recorded = np.fromiter(read_record(split).held_out, np.uint64)
    return replace(images, held_out=images.held_out & np.isin(images.ids, recorded))


def has_one_class(blueprint: Blueprint) -> bool:
    return blueprint.task == "classification" or (blueprint.has_own_task and blueprint.classifies)


def finite(values: Tensor, subject: Subject) -> Tensor:
    if not values.isfinite().all():
        raise FudwsError(f"{subject.file} gives NaN or infinity. Ask for another export.")
    return values


def logits_for(subject: Subject, images: Subset) -> Tensor:
    if subject.blueprint.norm == "per-silo" and batch_norms(subject.network):
        # From both sides alike, so that the statistics favour neither.
        estimate_statistics(subject.network, images.at_least_two().inputs())
    # A .pt2 program refuses `eval()`, and every subject is in that mode already.
    return finite(condensed_outputs(subject.network, images, task_of(subject.blueprint)), subject)


def measure(
    subject: Subject,
    images: Subset,
    classes: list[str],
    known: np.ndarray,
    test: MembershipTest,
    before: np.ndarray | None = None,
) -> tuple[Measured, Membership, np.ndarray]:
    logits, held_out = logits_for(subject, images), ~test.is_member
    labels = images.labels
    positions = torch.from_numpy(subject.positions(classes))
    if subject.blueprint.task == "multilabel":
        # Or a label that has left the model would count as memory that has gone.
        logits, labels = logits[:, positions[known]], labels[:, known]
    elif has_one_class(subject.blueprint):
        labels = positions[labels]
    task = task_of(subject.blueprint)
    # The user's own loss may give NaN for finite outputs.
    values = finite(task.membership_scores(logits, labels), subject).numpy()
    membership = test.measure(values, before)
    measured = Measured(
        file=str(subject.file),
        sha256=subject.sha256,
        auc=auc_figure(membership),
        true_positives_at_1_percent=true_positives(test, values),
        held_out_accuracy=task.scores(logits[held_out], labels[held_out]).accuracy,
    )
    return measured, membership, values


def conclude(
    model: Subject,
    control: Subject | None,
    images: Images,
    classes: list[str],
    trained: np.ndarray,
    split_is_random: bool,
    assumptions: list[str],
) -> Verification:
    known = np.all([each.positions(classes) >= 0 for each in (model, control) if each], axis=0)
    is_testable = (
        known[images.labels] if has_one_class(model.blueprint) else np.ones(len(trained), bool)
    )
    if untested := int((~is_testable).sum()):
        assumptions = [
            *assumptions,
            f"{untested} images are of a class that has left the model, or came later.",
        ]
    # Images that came after the silo left are on neither side.
    rows = np.flatnonzero((trained | images.held_out) & is_testable)
    tested = Subset(images, rows, torch.device("cpu"))
    test = MembershipTest(trained[rows], tested.groups)
    sides = patients(test)
    new = old = after = before = margins_before = None
    if all(sides):
        if control:
            old, before, margins_before = measure(control, tested, classes, known, test)
        new, after, _ = measure(model, tested, classes, known, test, margins_before)
    verdict, reason = judge(test, after, before, split_is_random or not images.split_given)
    is_known_split = images.split_given and split_is_random
    if verdict == "passed" and model.blueprint.adopted and not is_known_split:
        verdict, reason = "unverified", UNKNOWN_SPLIT
    if is_known_split:
        assumptions = [*assumptions, "You say that the given train/test split is random."]
    return Verification(
        verdict=verdict,
        reason=reason,
        assumptions=assumptions,
        trained_on=Side(images=test.is_member.sum(), patients=sides[0]),
        held_out=Side(images=(~test.is_member).sum(), patients=sides[1]),
        model=new,
        control=old,
    )


def check_same_federation(subject: Subject | None, blueprint: Blueprint, seed: int) -> None:
    """With another class order or image size, any model would seem to know nothing."""
    if subject is None:
        return
    one, other = subject.blueprint.classes, blueprint.classes
    shared = [name for name in one if name in other]
    but_for_classes = subject.blueprint.model_copy(update={"classes": blueprint.classes})
    # Classes leave from anywhere in the list, and are added at its end.
    in_order = shared == [name for name in other if name in one]
    in_order &= bool(shared) and shared in (one[: len(shared)], other[: len(shared)])
    if not in_order or (but_for_classes, subject.seed) != (blueprint, seed):
        raise FudwsError(
            f"{subject.file} is from another federation: its network, classes, image size or seed "
            "differ. Give an export of the federation that these images trained in."
        )


def verify_at_silo(
    home: SiloHome,
    model: Subject,
    control: Subject | None = None,
    data: Path | None = None,
    split_is_random: bool = False,
) -> Verification:
    state, known = SiloState(home), ever_trained_ids(home)
    memory = state.memory
    if memory.blueprint is None or not len(known):
        raise FudwsError(
            f"{home.state} has no record of training. If the record is lost, test without --silo: "
            "give --data DIR and --before EXPORT."
        )
    for subject in (model, control):
        check_same_federation(subject, memory.blueprint, memory.seed)
    images, classes = (
        silo_images(home, data, memory.blueprint, memory.seed),
        memory.blueprint.classes,
    )
    trained = np.isin(images.ids, known)
    if not trained.any():
        raise FudwsError(
            f"This silo trained on none of the images in {data or home.images}. Give the ones "
            "that it did with --data."
        )
    gone = len(np.setdiff1d(known, images.ids))
    assumptions = [f"{gone} training images are gone, and were not tested."] if gone else []
    control = control or last_received(state, memory.blueprint)
    return conclude(model, control, images, classes, trained, split_is_random, assumptions)


def verify_on_folder(
    data: Path, model: Subject, control: Subject | None = None, split_is_random: bool = False
) -> Verification:
    # With a false seed the control would show no signal, so a false seed cannot earn a pass.
    check_same_federation(control, model.blueprint, model.seed)
    classes = list(dict.fromkeys((control or model).blueprint.classes + model.blueprint.classes))
    if control is None and (task := model.blueprint.task) in ("classification", "multilabel"):
        known, own = set(map(class_key, classes)), classes_in(list_source(data, task=task))
        classes = classes + [name for name in own if class_key(name) not in known]
    blueprint = model.blueprint.model_copy(update={"classes": classes})
    images = read_images(data, blueprint, model.seed, None)
    trained = ~images.held_out
    return conclude(model, control, images, classes, trained, split_is_random, [UNCHANGED_FOLDER])
