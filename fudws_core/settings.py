"""A federation's settings: one model for `fudws.toml` and for `flwr run --run-config`."""

import re
import textwrap
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from fudws_core.errors import FudwsError, suggest
from fudws_core.importing import is_own_code


def kebab(name: str) -> str:
    return name.replace("_", "-")


class Options(BaseModel):
    """Values that a person typed, with errors that name the key and the remedy."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=kebab,
        validate_by_name=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: object) -> Self:
        by_key = {kebab(key): value for key, value in values.items()}
        if twice := [key for key in values if "_" in key and kebab(key) in values]:
            raise FudwsError(f"{source} gives '{kebab(twice[0])}' twice. Remove '{twice[0]}'.")
        try:
            return cls.model_validate(by_key)
        except ValidationError as error:
            lines = [f"Wrong setting in {source}:"]
            for problem in error.errors():
                key = ".".join(map(str, problem["loc"]))
                if problem["type"] == "extra_forbidden":
                    lines.append(cls.unknown(key))
                elif problem["type"] == "missing":
                    lines.append(f"'{key}' is missing. Add it.")
                elif not key:
                    lines.append(f"{problem['msg']}.")
                else:
                    lines.append(f"{key} = {problem['input']!r}: {problem['msg']}.")
            raise FudwsError("\n  ".join(lines)) from None

    @classmethod
    def unknown(cls, key: str) -> str:
        return f"'{key}' is unknown. {suggest(key, map(kebab, cls.model_fields))}"

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_toml(path), path)

    def changed(self, values: Mapping[str, Any], source: object = "the options") -> Self:
        return self.parse(
            self.model_dump(by_alias=True) | {kebab(key): v for key, v in values.items()}, source
        )

    def to_toml(self) -> str:
        """Every value under its description."""
        blocks = []
        for name, value in self.model_dump(mode="json", exclude_none=True).items():
            field = type(self).model_fields.get(name)
            if field and name in UNLISTED and value == field.default:
                continue
            description = (field and field.description) or ""
            comment = "".join(f"# {line}\n" for line in textwrap.wrap(description, 96))
            blocks.append(comment + tomli_w.dumps({kebab(name): value}))
        return "\n".join(blocks)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FudwsError(f"{path} is not valid TOML in UTF-8: {error}. Correct the file.") from None


def grey_limits(rule: str) -> tuple[float, float] | None:
    """The black and the white of a rule such as "-160..240"."""
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)", rule)
    return (float(found[1]), float(found[2])) if found else None


def must_be_a_grey_rule(rule: str) -> str:
    rule = rule.replace(" ", "").lower()
    limits = grey_limits(rule)
    if rule not in ("auto", "brightest") and not (limits and limits[0] < limits[1]):
        raise ValueError('write "auto", or black and white as in "0..4095"')
    return rule


GreyRule = Annotated[str, AfterValidator(must_be_a_grey_rule)]
# Task -> what its figures of accuracy are. The user's own task gives a score.
MEASURES = {"classification": "Accuracy", "multilabel": "AUROC", "segmentation": "Dice"}


def must_be_a_task(name: str) -> str:
    if name not in MEASURES and not is_own_code(name):
        raise ValueError(f"give {', '.join(MEASURES)} or module:factory")
    return name


TaskName = Annotated[str, AfterValidator(must_be_a_task)]
# What a silo counts for in an average.
Weighting = Literal["images", "root of images", "alike"]


def setting(default: Any, description: str, **limits: Any) -> Any:
    """Numbers are strict, or `true` would pass for 1."""
    strict: dict[str, Any] = {"strict": True} if type(default) in (int, float) else {}
    return Field(default, description=description, **(strict | limits))


FIXED_AT_INIT = (
    *("model", "pretrained", "weights", "image_size", "interpolation", "mean", "std", "norm"),
    *("task", "grey", "origin", "frozen_backbone", "seed", "silos_per_domain"),
)


# Written only if they are set: two that baselines share, two of a site for segmentation, and a
# silo's rules for secure sums. An older app bundle could not obey those, and fails on reading them.
UNLISTED = (
    *("recovery_rounds", "keep_history"),
    *("masks", "mask_values"),
    *("require_secure_sums", "least_contributors", "pinned_peers"),
)
# A key that starts like this is a method's own. Its MethodSettings class declares and checks it.
METHOD_PREFIXES = (
    *("paper-", "federaser-", "rapid-retrain-"),
    *("increase-loss-", "class-pruning-", "fedsalun-", "fedosd-"),
)


class MethodSettings(Options):
    """Subclassed beside a method. Every field starts with that method's prefix."""

    @classmethod
    def of(cls, settings: "Settings") -> Self:
        first = kebab(next(iter(cls.model_fields)))
        prefix = next(prefix for prefix in METHOD_PREFIXES if first.startswith(prefix))
        given = (settings.model_extra or {}).items()
        return cls.parse({k: v for k, v in given if k.startswith(prefix)}, "the settings")


class Settings(Options):
    model_config = ConfigDict(extra="allow")

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: object) -> Self:
        settings = super().parse(values, source)
        for key in settings.model_extra or {}:
            if not key.startswith(METHOD_PREFIXES):
                raise FudwsError(f"Wrong setting in {source}:\n  {cls.unknown(key)}")
        return settings

    task: TaskName = setting(
        "classification",
        "Fixed at init. classification gives an image one class, multilabel any number, and "
        "segmentation gives each pixel one. module:factory is a task of your own.",
    )
    model: str = setting(
        "small-cnn",
        "Fixed at init. small-cnn, digit-cnn, vgg16, resnet18, resnet50, vit, dinov2, any timm "
        "name, or module:factory. Segmentation takes unet, or module:factory.",
    )
    pretrained: bool = setting(False, "Fixed at init. Start from the model's public weights.")
    weights: str = setting(
        "", "Fixed at init. A safetensors or PyTorch file, or a model folder: see `trained-by`."
    )
    origin: str = setting(
        "", "Fixed at init. With an adopted model: the file that its training started from."
    )
    frozen_backbone: bool = setting(
        False,
        "Fixed at init. Train only the last layer of a pretrained model. Silos keep their images' "
        "features, and only that layer travels.",
    )
    trained_by: str = setting(
        "",
        'Who trained `weights`, or those that a factory loads. "none" declares that no image of '
        'any silo did, and training starts from them. "A,B,C" adopts them as a trained model.',
    )
    image_size: int = setting(
        0,
        "Fixed at init. Images become squares of this many pixels; 0 is the model's own size.",
        ge=0,
        le=1024,
    )
    grey: GreyRule = setting(
        "auto", 'Black and white in images of over 8 bits: "auto", or values as in "-160..240".'
    )
    interpolation: Literal["auto", "bilinear", "bicubic"] = setting(
        "auto",
        "Fixed at init. How images are resized. auto is what a pretrained timm model was trained "
        "with, or else bilinear.",
    )
    mean: list[Annotated[float, Field(ge=0, le=1)]] = setting(
        [],
        "Fixed at init. The model gets (RGB / 255 - mean) / std. One number, or three; none is a "
        "pretrained timm model's own, or else 0.5.",
    )
    std: list[Annotated[float, Field(gt=0, le=1)]] = setting(
        [], "Fixed at init. As `mean`; none is a pretrained timm model's own, or else 0.25."
    )
    norm: Literal["auto", "group", "frozen", "batch", "per-silo"] = setting(
        "auto",
        "Fixed at init. What becomes of BatchNorm layers: group (GroupNorm), frozen (the origin's "
        "statistics), batch (averaged statistics) or per-silo (each silo's own statistics). auto "
        "is frozen for pretrained weights and group otherwise.",
    )
    seed: int = setting(
        0, "Fixed at init. Decides the origin, the split and every batch.", ge=0, lt=2**32
    )
    silos_per_domain: int = setting(
        1, "Fixed at init. Simulation: deal each domain's images to this many silos.", ge=1, le=100
    )

    rounds: int = setting(
        30, "Length of the schedule, and how far `fudws train` goes without --rounds.", ge=1
    )
    local_epochs: float = setting(1.0, "Passes over a silo's images in a round.", gt=0, le=1000)
    batch_size: int = setting(
        32,
        "Images in a training step. A small silo takes fewer, to make more steps.",
        ge=2,
        le=65536,
    )
    optimizer: Literal["auto", "sgd", "adamw"] = setting(
        "auto", "sgd, adamw, or auto to suit the model."
    )
    learning_rate: float = setting(0.0, "In the first round; 0 suits it to the model.", ge=0)
    schedule: Literal["cosine", "constant"] = setting(
        "cosine", "cosine falls to a floor over `rounds` and stays there; constant does not fall."
    )
    momentum: float = setting(0.9, "For sgd.", ge=0, lt=1)
    weight_decay: float = setting(5e-4, "Pull of the weights toward zero.", ge=0)
    clip_norm: float = setting(2.0, "Longest gradient in a step; 0 is no limit.", ge=0)
    augment: Literal["none", "shift", "shift-flip"] = setting(
        "shift", "none, shift, or shift-flip where left and right mean the same."
    )
    class_weights: Literal["auto", "none", "balanced"] = setting(
        "auto",
        "auto gives rare classes more weight when the last layer is fitted. none counts every "
        "image alike. balanced counts each of a silo's classes alike, in every loss.",
    )
    site_weights: Weighting = setting(
        "root of images",
        'What a silo counts for in the average: "root of images", "images" as in plain FedAvg, or '
        '"alike".',
    )
    fit_head: bool = setting(
        True,
        "After the last round, the silos agree on a calibrated last layer that serves them all.",
    )
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "auto is cuda where a silo has it.")
    precision: Literal["auto", "float32"] = setting(
        "auto", "auto trains in bfloat16 where the hardware has it; float32 never does."
    )
    half_traffic: bool = setting(True, "Ordinary rounds travel in 16 bits.")
    threads: int = setting(0, "CPU threads for each silo; 0 is all that it is allowed.", ge=0)

    keep_solo_models: bool = setting(
        True, "`train` has each silo prepare the solo model that makes an exact erasure quick."
    )
    keep_standbys: bool = setting(False, "`train` keeps every domain's standby model current.")
    probe_share: float = setting(
        0.2, "Share of the training images that test a surgery.", ge=0.1, le=0.5
    )
    given_split_is_random: bool = setting(
        False,
        "Silos that bring their own train/test split drew it at random, and an adopted model was "
        "not trained on its test side. It can then test surgery.",
    )
    accuracy_tolerance: float = setting(
        0.03, "Accuracy that a surgery may cost any silo, and all together.", ge=0, le=1
    )
    recovery_epochs: float = setting(
        0.0,
        "Passes over the images after merging solo models, or after surgery; 0 suits it to the "
        "model.",
        ge=0,
    )
    recovery_rounds: int = setting(5, "Other methods: rounds of recovery.", ge=1)
    keep_history: bool = setting(
        False, "federaser: silos keep their updates. It must be on from the first round."
    )

    secure_sums: Literal["auto", "on", "off"] = setting(
        "auto",
        "Deployment: the coordinator sees only sums of the silos' weights. auto is on once three "
        "silos have been enrolled.",
    )
    round_deadline: float = setting(
        3600, "Deployment: seconds that a round waits for a silo.", gt=0
    )
    connect_wait: float = setting(
        60, "Deployment: seconds that an operation waits for offline silos.", ge=0
    )
    quorum: float = setting(0.6, "Deployment: share of the silos that a round needs.", gt=0, le=1)

    @property
    def trainers(self) -> list[str]:
        """Who trained the model that is to be adopted. Empty if there is no such model."""
        names = [name.strip() for name in self.trained_by.split(",") if name.strip()]
        return [] if names == ["none"] else list(dict.fromkeys(names))

    @model_validator(mode="before")
    @classmethod
    def give_the_task_its_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        task, model = str(given.get("task")), given.get("model", "small-cnn")
        # A silo approves code by the model's name, so that must be the task's.
        if is_own_code(task):
            if model not in ("small-cnn", task):
                raise ValueError("your own task brings its network, so leave out the model")
            return {**given, "model": task}
        return (
            {**given, "model": "unet"} if (task, model) == ("segmentation", "small-cnn") else given
        )

    @field_validator("trained_by", mode="before")
    @classmethod
    def names_in_one_text(cls, given: object) -> object:
        names = given.split(",") if isinstance(given, str) else given
        if not isinstance(names, list | tuple):
            return given
        names = [name for name in (str(name).strip() for name in names) if name]
        if "none" not in map(str.lower, names):
            return ",".join(names)
        if len(names) > 1:
            raise ValueError('give "none" or names, not both')
        return "none"

    @field_validator("mean", "std", mode="before")
    @classmethod
    def one_for_each_colour(cls, given: object) -> object:
        """The command line and --run-config have no lists, so "0.4,0.5,0.6" is one too."""
        values = given.replace(",", " ").split() if isinstance(given, str) else given
        values = list(values) if isinstance(values, list | tuple) else [values]
        if len(values) not in (0, 1, 3):
            raise ValueError("give one number, or three for red, green and blue")
        return values * 3 if len(values) == 1 else values
